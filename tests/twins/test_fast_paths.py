"""Each faster form equals the formula, and is really taken."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from minitransformer import pytorch, reference
from minitransformer.config import MLPConfig, NormConfig, PositionConfig, ReadoutConfig
from minitransformer.pytorch.fast import matvec
from minitransformer.pytorch.fast.spans import (
    hides_nothing,
    is_triangle,
    span_of,
    unpadded_layout,
)
from minitransformer.reference.erf import erf
from tests.twins.common import (
    CAUSAL,
    EVERY_PART,
    HYBRID,
    PRIMER,
    SMALL,
    assert_close,
    randomized,
)

IDS = torch.arange(14).view(2, 7)
LLAMA = replace(
    CAUSAL,
    mlp=MLPConfig(hidden=7, activation="silu", gated=True),
    norm=NormConfig(kind="rms", placement="pre"),
    positions=PositionConfig(kind="rope", interleaved=False),
)


class Calls(TorchFunctionMode):
    """Notes each call of PyTorch, by name."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.seen.append((function.__name__, args))
        return function(*args, **(kwargs or {}))

    @property
    def names(self):
        return {name for name, _ in self.seen}

    @property
    def masks(self):
        """What PyTorch's attention was told to hide."""
        calls = [a for name, a in self.seen if name == "scaled_dot_product_attention"]
        return {
            "matrix" if a[3] is not None else "causal" if a[5] else "" for a in calls
        }


def fused(config):
    model = randomized(pytorch, pytorch.build(config))
    pytorch.use_kernel(model, "fused")
    return model


@pytest.mark.parametrize(
    ("dtype", "error"), [(np.float64, 0), (np.float32, 7e-7), (np.float16, 5e-4)]
)
def test_erf_is_as_exact_as_its_dtype(dtype, error):
    huge = np.finfo(dtype).max
    x = np.array([*np.linspace(-7, 7, 20_001), -np.inf, -huge, huge, np.inf], dtype)
    assert erf(x).dtype == dtype and np.isnan(erf(np.full(1, np.nan, dtype)))
    assert np.abs(erf(x) - [math.erf(each) for each in x]).max() <= error


@pytest.mark.parametrize(
    ("config", "used"),
    [
        (SMALL, {"layer_norm", "gelu"}),
        (replace(SMALL, mlp=MLPConfig(hidden=7, activation="gelu_tanh")), {"gelu"}),
        (LLAMA, {"rms_norm", "silu", "addcmul"}),
        (PRIMER, {"conv2d"}),
        (HYBRID, {"conv2d"}),
    ],
)
def test_fused_norms_and_activations_equal_the_formulas_and_switch_back(config, used):
    model, results = fused(config), []
    for name in "fused", "plain":
        pytorch.use_kernel(model, name)
        with Calls() as calls:
            logits = model(IDS).logits
        assert calls.names & used == (used if name == "fused" else set())
        results.append([logits, *torch.autograd.grad(logits.sum(), model.parameters())])
    for fast, written_out in zip(*results, strict=True):
        assert_close(fast, written_out, 1e-9)


def test_a_mask_claims_a_simple_form_exactly_when_its_matrix_has_it():
    whole = unpadded_layout(2, 6, torch.device("cpu"))
    parts = [whole[a:b] for a in range(4) for b in range(a + 1, 5)] + [
        whole[:2].shift(3)
    ]
    for q, k, causal, window in itertools.product(parts, parts, [0, 1], [None, 1, 3]):
        mask = pytorch.Mask(q, k, bool(causal), window)
        matrix = mask.matrix()[0, 0]
        assert hides_nothing(mask) == matrix.all()
        if causal and span_of(q) == span_of(k):
            assert is_triangle(mask) == torch.equal(
                matrix, torch.ones_like(matrix).tril()
            )
        else:
            assert not is_triangle(mask)


def test_a_layout_with_other_positions_forgets_its_span():
    layout = unpadded_layout(1, 6, torch.device("cpu"))
    assert (
        list(span_of(layout[2:].shift(5))) == layout[2:].shift(5).positions[0].tolist()
    )
    changed = replace(layout, positions=layout.positions.flip(1))
    for each in (
        changed,
        changed.shift(1),
        layout[::2],
        layout.shift(torch.ones(1, 1, dtype=int)),
    ):
        assert span_of(each) is None
    part = layout[:4]
    layout.documents[:, 2:] = 2
    assert not any(map(span_of, [layout, part, layout[:4], layout.shift(1)]))


@pytest.mark.parametrize(
    ("config", "options", "masks"),
    [
        (SMALL, {}, {""}),
        (CAUSAL, {}, {"causal"}),
        (CAUSAL, {"mask": IDS >= 0}, {"causal"}),
        (CAUSAL, {"mask": IDS > 0}, {"matrix"}),
        (CAUSAL, {"documents": 1 + IDS // 3}, {"matrix"}),
        (replace(CAUSAL, positions=PositionConfig(kind="alibi")), {}, {"matrix"}),
        (EVERY_PART, {"target": IDS}, {"", "matrix"}),  # a window of 3
    ],
)
def test_pytorchs_attention_gets_a_matrix_only_if_it_needs_one(config, options, masks):
    model = fused(config)
    with Calls() as calls:
        logits = model(IDS, **options).logits
    pytorch.use_kernel(model, "plain")
    assert calls.masks == masks
    assert_close(logits, model(IDS, **options).logits)


@pytest.mark.parametrize(
    ("prompts", "masks"),
    [([[1, 2], [3, 4]], {"causal", ""}), ([[1, 2], [3]], {"matrix"})],
)
def test_decoding_needs_a_matrix_only_after_padding(prompts, masks):
    model = fused(LLAMA)
    with Calls() as calls:
        written = pytorch.generate_batch(model, prompts, max_tokens=4)
    twin = randomized(reference, reference.build(LLAMA))
    assert calls.masks == masks
    assert written == reference.generate_batch(twin, prompts, max_tokens=4)


@pytest.mark.parametrize("threads", [1, 2, 4, 7])
@pytest.mark.parametrize("tokens", [(), (1, 1), (2, 3), (9,)])
def test_the_sum_of_columns_is_the_matrix_product(monkeypatch, threads, tokens):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    rng = np.random.default_rng(0)
    x, columns, bias = (
        torch.tensor(rng.normal(size=s)) for s in [(*tokens, 6), (6, 5), 5]
    )
    assert_close(matvec.linear(x, columns.T, bias), F.linear(x, columns.T, bias))


@pytest.mark.parametrize("tied", [True, False])
def test_a_loaded_model_decodes_by_sums_of_columns_and_still_trains_and_saves(
    monkeypatch, tmp_path, tied
):
    monkeypatch.setattr(matvec, "HAS_MKL", True)
    sizes = {"width": 256, "vocab_size": 256, "depth": 1, "mlp": MLPConfig(hidden=256)}
    config = replace(CAUSAL, **sizes, readout=ReadoutConfig(tied=tied))
    pytorch.save(pytorch.build(config, seed=0), tmp_path / "first")
    model = pytorch.load(tmp_path / "first", "cpu")
    with Calls() as calls, pytorch.watch(model, "*.mlp.up") as watched:
        logits = pytorch.CachedDecoder(model, 4)(IDS[:, :4])
    assert [name for name, _ in calls.seen].count("embedding_bag") == 3 and watched
    assert_close(logits, model(IDS[:, :4]).logits, 1e-4)
    model(IDS[:, :1]).logits.sum().backward()
    assert model.stack.blocks[0].mlp.up.weight.grad is not None
    pytorch.save(model, tmp_path / "second")


def test_a_loaded_model_takes_adapters_and_int8_like_a_built_one(tmp_path):
    built = pytorch.build(LLAMA, seed=0)
    pytorch.save(built, tmp_path)
    loaded = pytorch.load(tmp_path, "cpu")
    for change in pytorch.add_lora, pytorch.quantise:
        assert change(loaded).state_dict().keys() == change(built).state_dict().keys()
        assert_close(change(loaded)(IDS).logits, change(built)(IDS).logits, 0.02)


def test_the_fused_kernel_computes_the_angles_once_for_all_blocks():
    model = fused(LLAMA)
    with Calls() as calls:
        model(IDS)
    assert [name for name, _ in calls.seen].count("cos") == 1 < LLAMA.depth
