from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given

from minitransformer import pytorch, reference
from minitransformer.config import (
    ExpertsConfig,
    MLPConfig,
    PositionConfig,
    ReadoutConfig,
)
from minitransformer.errors import InputError
from minitransformer.reference.backward.mlp import DERIVATIVES
from tests.twins.common import (
    CAUSAL,
    EVERY_PART,
    assert_close,
    randomized,
    slope,
)
from tests.twins.configs import configs, seeded

IDS = np.random.default_rng(0).integers(23, size=(2, 9))
DOCUMENTS = np.array([[1, 1, 1, 1, 2, 2, 2, 0, 0], [1] * 9])
MODERN = replace(
    EVERY_PART,
    encoder_depth=0,
    positions=PositionConfig(kind="rope"),
    readout=ReadoutConfig(),
)


def derived(config):
    """The nearest config that has a backward pass."""
    kind = {"relative": "rope", "buckets": "learned"}.get(config.positions.kind)
    return replace(
        config,
        encoder_depth=0,
        segments=0,
        pattern=("attention",),
        linear=None,
        attention=replace(config.attention, causal=True, head_size=4, convolution=None),
        positions=replace(config.positions, kind=kind or config.positions.kind),
        readout=ReadoutConfig(tied=config.readout is None or config.readout.tied),
    )


@seeded(40)
@given(configs().map(derived))
def test_every_gradient_is_autograds(config):
    ours, autograds = (
        twin.gradients(
            randomized(twin, twin.build(config)), IDS, DOCUMENTS, balance=0.3
        )
        for twin in (reference, pytorch)
    )
    assert ours.keys() == autograds.keys()
    for name in ours:
        assert_close(ours[name], autograds[name])


@pytest.mark.parametrize(
    "config", [CAUSAL, replace(MODERN, depth=1)], ids=["2017", "modern"]
)
def test_every_gradient_is_the_slope_of_the_loss(config):
    model, rng = (
        randomized(reference, reference.build(config)),
        np.random.default_rng(0),
    )
    weights = reference.get_weights(model)
    for name, gradient in reference.gradients(
        model, IDS, DOCUMENTS, balance=0.3
    ).items():

        def loss(weight, name=name):
            reference.set_weights(model, weights | {name: weight})
            return reference.next_token_loss(model, IDS, DOCUMENTS, balance=0.3)

        direction = rng.normal(size=gradient.shape)
        expected = slope(loss, weights[name], direction)
        assert np.sum(gradient * direction) == pytest.approx(expected, abs=1e-7), name


@pytest.mark.parametrize("name", reference.ACTIVATIONS)
def test_each_activation_has_its_slope(name):
    x, activation = np.linspace(-4, 4, 20), reference.ACTIVATIONS[name]
    assert_close(1.0 * DERIVATIVES[activation](x), slope(activation, x, 1), 1e-8)


@pytest.mark.parametrize("config", [CAUSAL, MODERN])
def test_float32_weights_get_float32_gradients(config):
    model = randomized(reference, reference.build(config), dtype=np.float32)
    logits = model(IDS).logits[0]
    d_logits = reference.backward.layers.cross_entropy_backward(logits, IDS[0])
    grads = [d_logits, *reference.gradients(model, IDS, balance=0.1).values()]
    assert {each.dtype for each in grads} == {np.dtype(np.float32)}


def test_a_switch_router_learns_from_the_task_alone():
    config = replace(CAUSAL, experts=ExpertsConfig(count=3, top_k=1))
    grads = reference.gradients(randomized(reference, reference.build(config)), IDS)
    assert abs(grads["stack.blocks.0.mlp.router.score.weight"]).max() > 1e-3


@pytest.mark.parametrize("muon", [False, True], ids=["AdamW", "Muon"])
@pytest.mark.slow
def test_the_twins_losses_agree_for_fifty_steps(muon):
    config = replace(
        MODERN, depth=1, mlp=MLPConfig(hidden=7, activation="silu", gated=True)
    )
    curves = []
    for twin in reference, pytorch:
        model, rng = randomized(twin, twin.build(config)), np.random.default_rng(0)
        weights = twin.parameters(model)
        inner = {
            n: w for n, w in weights.items() if muon and "blocks" in n and w.ndim == 2
        }
        outer = {n: w for n, w in weights.items() if n not in inner}
        optimisers = (
            twin.AdamW(outer, 0.01, weight_decay=0.1),
            twin.Muon(inner, 0.02, weight_decay=0.1),
        )
        curves.append([])
        for _ in range(50):
            ids = (rng.integers(23, size=(2, 1)) + np.arange(9)) % 23
            with torch.no_grad():
                curves[-1].append(
                    float(twin.next_token_loss(model, ids, DOCUMENTS, 0.01))
                )
            grads = twin.clip_gradients(
                twin.gradients(model, ids, DOCUMENTS, 0.01), 1.0
            )
            for optimiser in optimisers:
                optimiser.step(grads)
    np.testing.assert_allclose(*curves, rtol=0, atol=1e-8)
    assert curves[0][-1] < curves[0][0] - 0.5


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (replace(CAUSAL, readout=None), "with an LM head"),
        (replace(CAUSAL, positions=PositionConfig(kind="buckets")), "by hand"),
        (replace(CAUSAL, readout=ReadoutConfig(refine=True)), "by hand"),
    ],
)
def test_a_part_without_a_backward_pass_is_refused(config, cause):
    with pytest.raises(InputError, match=cause):
        reference.gradients(reference.build(config), IDS)
