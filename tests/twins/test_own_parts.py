"""Any part can be replaced. Each job is then done right, or refused by name."""

import inspect
from dataclasses import replace

import numpy as np
import pytest
import torch

from minitransformer import InputError, pytorch, reference
from minitransformer.config import ExpertsConfig, MLPConfig, NormConfig, PositionConfig
from tests.twins import own_parts
from tests.twins.common import (
    CAUSAL,
    EVERY_PART,
    HYBRID,
    assert_close,
    both,
    randomized,
    take,
)
from tests.twins.own_parts import FOREIGN, layer, library

IDS = np.random.default_rng(0).integers(23, size=(2, 7))
ROPE = replace(CAUSAL, positions=PositionConfig(kind="rope"))
each_foreign_part = pytest.mark.parametrize("change", FOREIGN, ids=lambda f: f.__name__)


def changed(twin, change, config=CAUSAL):
    model = twin.build(config)
    change(twin, model)
    return randomized(twin, model)


def greedy(model, prompt, count):
    ids = list(prompt)
    for _ in range(count):
        ids.append(int(model([ids]).logits[0, -1].argmax()))
    return ids[len(prompt) :]


def not_causal(twin, model):
    unmasked = replace(CAUSAL.attention, causal=False)
    model.stack.blocks[0].mixer = twin.MultiHeadAttention(12, unmasked)


def a_window(twin, model):
    windowed = replace(CAUSAL.attention, window=2)
    model.stack.blocks[0].mixer = twin.MultiHeadAttention(12, windowed)


def a_linear_mixer(twin, model):
    model.stack.blocks[0].mixer = twin.build(HYBRID).stack.blocks[1].mixer


def experts_with_a_capacity(twin, model):
    experts = ExpertsConfig(count=3, capacity=2)
    model.stack.blocks[0].mlp = twin.MixtureOfExperts(12, CAUSAL.mlp, experts)


@both
@pytest.mark.parametrize(
    "change",
    [*FOREIGN, not_causal, a_window, a_linear_mixer, experts_with_a_capacity],
    ids=lambda f: f.__name__,
)
def test_generation_gives_what_uncached_calls_give(twin, change):
    model, prompts = changed(twin, change), [[3, 1, 4, 1], [5]]
    expected = [greedy(model, each, 5) for each in prompts]
    assert twin.generate_batch(model, prompts, max_tokens=5, chunk=2) == expected

    decoder = twin.CachedDecoder(model, 7)
    decoder(IDS[:, :4])
    assert_close(decoder(IDS[:, 4:]), model(IDS).logits[:, 4:])


@both
def test_speculation_rewinds_a_model_that_has_no_cache(twin):
    model = changed(twin, own_parts.ignores_its_state)
    draft = randomized(twin, twin.build(CAUSAL), seed=1)
    passes = twin.speculate(model, [3, 1], max_tokens=8, draft=draft, ahead=3)
    assert sum(passes, []) == greedy(model, [3, 1], 8)


@both
def test_a_mixer_with_its_own_state_is_fed_one_token_at_a_time(twin):
    lengths = []

    def call(self, x, layout, state=None):
        lengths.append(x.shape[1])
        total = x.cumsum(1)
        if state is not None:
            total = total + state.get("total", 0)
            state["total"] = total[:, -1:]
        return library(x).tanh(total)

    model = randomized(twin, twin.build(CAUSAL))
    model.stack.blocks[0].mixer = layer(twin, call, new_state=lambda *_: {})()
    written = twin.generate(model, [3, 1, 4], max_tokens=4)
    assert lengths == [3, 1, 1, 1] and written == greedy(model, [3, 1, 4], 4)
    with pytest.raises(InputError, match="dict, cannot rewind"):
        next(twin.speculate(model, [3, 1, 4], max_tokens=4))


@both
def test_a_layer_keeps_the_cache_if_its_own_class_says_so(twin):
    model = twin.build(CAUSAL)
    double = layer(twin, lambda self, x: 2 * x, cacheable=True)
    model.stack.blocks[0].mlp = double()
    assert twin.CachedDecoder(model, 4).caches
    model.stack.blocks[0].mlp = type("Child", (double,), {})()
    assert not twin.CachedDecoder(model, 4).caches


def test_pytorchs_own_per_token_layers_keep_the_cache():
    model = pytorch.build(CAUSAL)
    model.stack.blocks[0].mlp = torch.nn.Sequential(
        torch.nn.Linear(12, 12), torch.nn.GELU()
    )
    model.stack.blocks[0].mlp_norm = torch.nn.LayerNorm(12)
    assert pytorch.CachedDecoder(model, 4).caches


@both
def test_watching_a_model_leaves_its_cache_in_use(twin):
    model = twin.build(replace(CAUSAL, experts=ExpertsConfig(count=3)), seed=0)
    with twin.watch(model, "*.0.m*r") as calls, twin.watch(model, "*.mlp"):
        twin.generate(model, [3, 1, 4], max_tokens=2)
    assert {call.inputs[0].shape[1] for call in calls} == {3, 1}


@both
def test_an_encoder_decoder_generates_around_a_foreign_part(twin):
    model = randomized(twin, twin.build(replace(EVERY_PART, experts=None)))
    model.decoder.blocks[0].mlp = layer(
        twin, lambda self, x: own_parts.running_sum(x)
    )()
    sources, expected = [[3, 1, 4], [5]], []
    for source in sources:
        ids = [0]
        for _ in range(4):
            ids.append(int(model([source], [ids]).logits[0, -1].argmax()))
        expected.append(ids[1:])
    assert twin.generate_batch(model, sources, max_tokens=4) == expected


@each_foreign_part
def test_the_backward_pass_by_hand_refuses_a_foreign_part_by_name(change):
    with pytest.raises(InputError, match="by hand for (Mine|running_sum|<lambda>)"):
        reference.gradients(changed(reference, change), IDS)


@pytest.mark.parametrize(
    "place", ["mlp", "mlp_norm", "mixer", "mixer.query", "mixer.positions"]
)
def test_a_subclass_inherits_no_backward_rule(place):
    model = reference.build(ROPE, seed=0)
    part = model.stack.blocks[1]
    for name in place.split("."):
        part = getattr(part, name)
    part.__class__ = type("Child", (type(part),), {})
    with pytest.raises(InputError, match="by hand for Child"):
        reference.gradients(model, IDS)


def test_gradients_follow_the_parts_and_not_the_config():
    def swap(twin, model):
        first, second = model.stack.blocks
        first.mixer_norm, first.norm_first = twin.RMSNorm(12, NormConfig(eps=0.1)), True
        first.mlp = twin.MixtureOfExperts(12, CAUSAL.mlp, ExpertsConfig(count=3))
        second.mlp = twin.GatedMLP(12, MLPConfig(hidden=5, activation="silu"))
        second.mixer = twin.MultiHeadAttention(
            12, replace(CAUSAL.attention, qk_norm=True)
        )

    models = {twin: changed(twin, swap, ROPE) for twin in (reference, pytorch)}
    ours, autograd = (t.gradients(m, IDS, balance=0.5) for t, m in models.items())
    assert ours.keys() == autograd.keys()
    for name in ours:
        assert_close(ours[name], autograd[name])
    losses = [
        reference.next_token_loss(models[reference], IDS, balance=b) for b in (0.0, 1.0)
    ]
    assert losses[1] > losses[0] + 0.5


@both
def test_a_new_position_scheme_reaches_the_attention_layers(twin):
    model = randomized(
        twin, twin.build(replace(CAUSAL, positions=PositionConfig(kind="none")))
    )
    rotary = randomized(twin, twin.build(ROPE))
    model.stack.positions = rotary.stack.positions
    assert_close(model(IDS).logits, rotary(IDS).logits)


@both
def test_a_new_activation_is_added_in_one_place(twin, monkeypatch):
    config = replace(CAUSAL, mlp=MLPConfig(hidden=5, activation="cube"))
    with pytest.raises(InputError, match="'cube' is not implemented"):
        twin.build(config)
    monkeypatch.setitem(twin.ACTIVATIONS, "cube", lambda x: x**3)
    assert twin.build(config).stack.blocks[0].mlp.activation(2) == 8


@both
@each_foreign_part
def test_grouping_heads_refuses_to_drop_a_replaced_part(twin, change):
    with pytest.raises(InputError, match=r"but model\.stack\.blocks\.0"):
        twin.group_heads(changed(twin, change), 1)


@both
def test_a_trace_shows_what_a_subclass_or_another_kernel_really_did(twin):
    model = changed(twin, own_parts.subclass_of_attention)
    model.stack.blocks[1].mixer.kernel = lambda q, k, v, *_: (
        twin.scaled_dot_product_attention(3 * q, k, v, causal=True)
    )
    with twin.watch(model, "*.mixer.output") as calls:
        model(IDS)
    for call, seen in zip(calls, twin.trace(model, IDS), strict=True):
        assert_close(twin.merge_heads(seen.weights @ seen.v), call.inputs[0])
    with pytest.raises(InputError, match="Mine calls no attention kernel"):
        twin.trace(changed(twin, own_parts.ignores_its_state), IDS)


@both
def test_a_setting_that_is_called_kernel_is_no_attention_kernel(twin):
    model = changed(twin, own_parts.ignores_its_state)
    model.stack.blocks[0].mixer.kernel = 3
    twin.use_kernel(model, "flash")
    assert model.stack.blocks[0].mixer.kernel == 3
    with pytest.raises(InputError, match="calls no attention kernel"):
        twin.trace(model, IDS)


@both
def test_a_convolution_that_was_swapped_in_refuses_padding_inside_a_text(twin):
    with pytest.raises(InputError, match="inside a text"):
        changed(twin, a_linear_mixer)([[1, 2, 3]], mask=[[1, 0, 1]])


def test_a_seed_gives_both_twins_first_weights_of_the_same_size():
    config = replace(HYBRID, width=128)
    ours, theirs = (
        t.get_weights(t.build(config, seed=0)) for t in (reference, pytorch)
    )
    for name, weight in ours.items():
        assert weight.dtype == np.float32
        if weight.size > 200 or "clock" in name or "convolution" in name:
            sizes = [np.sqrt(np.mean(each**2)) for each in (weight, theirs[name])]
            assert sizes[0] == pytest.approx(sizes[1], rel=0.15), name


@both
def test_a_seed_fixes_the_first_weights(twin):
    logits = [take(twin.build(CAUSAL, seed)(IDS).logits) for seed in (0, 0, 1)]
    assert (logits[0] == logits[1]).all() and not np.allclose(logits[0], logits[2])


def test_train_takes_a_model_with_a_layer_of_its_own():
    model, ids = pytorch.build(CAUSAL, seed=0), np.arange(700) % 7
    own_parts.ignores_its_state(pytorch, model)
    run = pytorch.train(
        model, ids, steps=100, warmup=4, length=8, device="cpu", progress=False
    )
    assert run.model is model and run.losses[-1] < 0.2 < run.losses[0]
    with pytest.raises(InputError, match="PyTorch twin"):
        # Unwrapped, since the tests check types at every call.
        inspect.unwrap(pytorch.train)(reference.build(CAUSAL), ids, length=8)


def test_get_weights_keeps_the_running_statistics_of_a_layer():
    used, new = torch.nn.BatchNorm1d(3), torch.nn.BatchNorm1d(3)
    used(x := torch.arange(12.0).view(4, 3))
    pytorch.set_weights(new, pytorch.get_weights(used))
    assert torch.equal(new.eval()(x), used.eval()(x))
