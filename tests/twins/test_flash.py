import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from minitransformer import pytorch, reference
from minitransformer.config import PositionConfig
from minitransformer.config.model import POSITIONS
from minitransformer.errors import InputError
from minitransformer.reference import flash, tiles
from minitransformer.reference.layout import Layout, Mask
from tests.twins.attention_cases import Problem, problems, runs
from tests.twins.common import (
    CAUSAL,
    EVERY_PART,
    SMALL,
    TOLERANCE,
    assert_close,
    both,
    call,
    randomized,
    take,
)
from tests.twins.configs import configs, inputs, seeded

TILE = 8
PROBLEMS = problems(TILE)


def solve(twin, problem, dtype=np.float64, tile=TILE):
    options = problem.options(twin)
    if twin is pytorch:
        attend = partial(pytorch.flash_attention, **options, tile=tile)
        return problem.solve(attend, getattr(torch, dtype.__name__))
    q, k, v, d_output = (each.astype(dtype) for each in problem.arrays())
    mask = flash.self_mask(q, k, **{"layout": None} | options)
    results = flash.flash_forward(q, k, v, mask, tile=tile)
    gradients = flash.flash_backward(d_output, (q, k, v), results, mask, tile=tile)[:3]
    solved = [reference.flash_attention(q, k, v, **options, tile=tile), *gradients]
    assert {each.dtype for each in solved} == {np.dtype(dtype)}
    return solved


@both
@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", PROBLEMS)
def test_outputs_and_gradients_are_pytorchs(twin, name, dtype):
    problem = PROBLEMS[name]
    for ours, exact in zip(solve(twin, problem, dtype), problem.exact(), strict=True):
        assert_close(ours, exact, TOLERANCE[dtype])


@both
def test_the_default_tile_gives_plain_attention(twin):
    q, k, v, _ = Problem(flash.TILE + 1, flash.TILE + 9, heads=4).arrays()
    assert_close(
        call(twin, "flash_attention", q, k, v[..., :5], causal=True),
        reference.scaled_dot_product_attention(q, k, v[..., :5], causal=True),
    )


@seeded(60)
@given(
    st.integers(0, 999),
    st.integers(1, 5),
    st.integers(1, 5),
    st.sampled_from([0, 1, 4]),
)
def test_the_survey_is_never_wrong_about_a_tile(seed, rows, columns, window):
    rng = np.random.default_rng(seed)
    queries, keys = (
        Layout(rng.integers(9, size=(2, n)), np.sort(rng.integers(3, size=(2, n))))
        for n in (11, 13)
    )
    mask = Mask(queries, keys, bool(seed % 2), window or None)
    needed, whole = tiles.block_mask(mask, rows, columns)
    for text, down, across in np.ndindex(needed.shape):
        tile = mask.matrix()[text, 0, down * rows :, across * columns :][
            :rows, :columns
        ]
        assert needed[text, down, across] or not tile.any()
        assert tile.all() == whole[text, down, across]


@both
@pytest.mark.parametrize(
    ("options", "visited", "masked"),
    [
        ({}, 64, 0),
        ({"causal": True}, 36, 8),
        ({"window": 17}, 21, 14),
        ({"documents": (runs(32, 32),)}, 32, 0),
    ],
)
def test_hidden_tiles_are_skipped_and_whole_ones_are_not_masked(
    twin, options, visited, masked
):
    given = {"layout": None} | Problem(64, 64, **options).options(twin)
    x = (torch if twin is pytorch else np).ones((1, 1, 64, 1))
    rows = twin.tiles.tiles(twin.flash.self_mask(x, x, **given), TILE)
    found = [is_masked for _, row in rows for _, is_masked in row]
    assert (len(found), sum(found)) == (visited, masked)


@both
@pytest.mark.parametrize(
    ("dtype", "scale"), [(np.float16, 1e4), (np.float32, 1e4), (np.float32, 1e37)]
)
def test_large_scores_do_not_overflow(twin, dtype, scale):
    problem = Problem(20, 20, causal=True, scale=scale)
    output, *gradients = solve(twin, problem, dtype)
    q, k, v, _ = (each.astype(dtype) for each in problem.arrays())
    plain = reference.scaled_dot_product_attention(q, k, v, causal=True)
    if scale < 1e17:  # past the cap, scores tie, and rounding picks the winner
        assert_close(output, plain, 1e-3)
    assert all(np.isfinite(each).all() for each in [output, *gradients])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", ["causal, grouped", "a tile and one", "packed, all"])
def test_half_precision_is_within_twice_the_error_of_plain_attention(name, dtype):
    problem = PROBLEMS[name]
    attend = partial(pytorch.flash_attention, **problem.options(), tile=TILE)
    problem.assert_half_is_accurate(attend, dtype)


def test_autocast_does_not_narrow_the_tiles():
    problem = PROBLEMS["causal, grouped"]
    with torch.autocast("cpu", torch.bfloat16):
        results = solve(pytorch, problem, np.float32)
    for ours, exact in zip(results, problem.exact(), strict=True):
        assert_close(ours, exact, TOLERANCE[np.float32])


LONG = Problem(1024, 1024, 2, 1, 1, causal=True, documents=(runs(1000, 24),))


def test_numpy_makes_no_square_array():
    tracemalloc.start()
    solve(reference, LONG, tile=64)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1024**2  # what the mask alone would take


def test_pytorch_makes_no_square_tensor():
    sizes = []

    class Sizes(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            sizes.extend(t.numel() for t in tree_leaves(result) if torch.is_tensor(t))
            return result

    with Sizes():
        solve(pytorch, LONG, tile=256)
    assert max(sizes) == 256**2


def test_the_gradient_of_a_bias_agrees_with_plain_attention():
    q, k, v, d_output = PROBLEMS["causal, grouped"].arrays()
    bias = np.random.default_rng(1).normal(size=(*q.shape[:3], k.shape[2]))
    mask = flash.self_mask(q, k, True, None, None)
    results = flash.flash_forward(q, k, v, mask, bias, TILE)
    ours = flash.flash_backward(d_output, (q, k, v), results, mask, bias, TILE)[3]
    q, k, v, bias = (torch.tensor(x, requires_grad=True) for x in (q, k, v, bias))
    output = pytorch.scaled_dot_product_attention(q, k, v, causal=True, bias=bias)
    assert_close(ours, torch.autograd.grad(output, bias, torch.tensor(d_output))[0])


@seeded(25)
@given(configs())
def test_every_model_gives_the_same_on_every_kernel(config):
    ids = np.random.default_rng(0).integers(23, size=(3, 9))
    mask = (
        np.array([[1] * 9, [0, 0, 1, 1, 1, 1, 1, 1, 0], [1, 1, 0, 1, 1, 1, 1, 1, 1]])
        > 0
    )
    if config.linear or config.attention.convolution:
        mask[2] = True  # they take no padding inside a text
    arguments, masks = inputs(config, ids, mask)
    for twin, kernel in (reference, "flash"), (pytorch, "flash"), (pytorch, "fused"):
        model = randomized(twin, twin.build(config))
        expected = model(*arguments, **masks).hidden
        twin.use_kernel(model, kernel)
        assert_close(model(*arguments, **masks).hidden, expected)


@pytest.mark.parametrize("kernel", ["flash", "fused"])
@pytest.mark.parametrize("kind", POSITIONS)
def test_every_kernel_trains_a_model_alike(kind, kernel):
    config = replace(EVERY_PART, positions=PositionConfig(kind=kind))
    model, ids = randomized(pytorch, pytorch.build(config)), torch.arange(14).view(2, 7)
    gradients = []
    for name in "plain", kernel:
        pytorch.use_kernel(model, name)
        loss = pytorch.cross_entropy(model(ids[:, :5], ids).logits, ids)
        gradients.append(torch.autograd.grad(loss, list(model.parameters())))
    for plain, other in zip(*gradients, strict=True):
        assert_close(other, plain)


@both
def test_the_chosen_kernel_is_the_one_that_runs_and_weights_can_still_be_seen(
    twin, monkeypatch
):
    model, ids, calls = randomized(twin, twin.build(CAUSAL)), [[1, 2, 3]], []
    expected = take(twin.trace(model, ids)[1].weights)
    tile_scores = twin.flash.tile_scores
    monkeypatch.setattr(
        twin.flash, "tile_scores", lambda *a: calls.append(a) or tile_scores(*a)
    )
    twin.use_kernel(model, "flash")
    assert_close(twin.trace(model, ids)[1].weights, expected)
    assert len(calls) == CAUSAL.depth


@both
def test_an_unknown_kernel_is_refused(twin):
    with pytest.raises(InputError, match="no kernel 'fast', but plain, flash"):
        twin.use_kernel(twin.build(SMALL), "fast")


@both
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"window": 0}, "window must be"),
        ({"window": -1}, "window"),
        ({"tile": 0}, "tile"),
    ],
)
def test_bad_options_are_refused(twin, options, cause):
    with pytest.raises(InputError, match=cause):
        call(twin, "flash_attention", *Problem(3, 3).arrays()[:3], **options)


@both
def test_a_layout_of_another_length_is_refused(twin):
    options = Problem(4, 4, documents=(runs(4),)).options(twin)
    with pytest.raises(InputError, match="that of the keys"):
        call(twin, "flash_attention", *Problem(3, 3).arrays()[:3], **options)
