from dataclasses import replace

import numpy as np
import pytest
import torch

from minitransformer import InputError, pytorch, reference
from minitransformer.config import ExpertsConfig
from tests.checkpoints.folders import save_tiny
from tests.twins.common import (
    CAUSAL,
    LATENT,
    assert_close,
    both,
    randomized,
    slope,
    take,
)

IDS = np.array([[3, 1, 4, 1, 5], [9, 2, 6, 5, 3]])
EXPERTS = replace(CAUSAL, experts=ExpertsConfig(count=3))


def base_model(twin, config=CAUSAL):
    return randomized(twin, twin.build(config))


def adapters(twin, model):
    named = twin.parameters(model).items()
    return {name: weight for name, weight in named if name.endswith((".A", ".B"))}


def trained(twin, base):
    """Adapters on every linear layer, with a B that is no longer 0."""
    model, rng = twin.add_lora(base, "*", rank=3, alpha=5.0), np.random.default_rng(1)
    for _, weight in sorted(adapters(twin, model).items()):
        take(weight)[:] += rng.normal(0, 0.2, weight.shape)
    return model


@both
def test_new_adapters_change_nothing_and_sit_on_the_queries_and_values(twin):
    base = base_model(twin)
    model = twin.add_lora(base, rank=3)
    assert_close(model(IDS).logits, base(IDS).logits)
    shapes = {
        "query.A": (3, 12),
        "query.B": (24, 3),
        "value.A": (3, 12),
        "value.B": (12, 3),
    }
    assert {name: w.shape for name, w in adapters(twin, model).items()} == {
        f"stack.blocks.{block}.mixer.{name}": shapes[name]
        for block in (0, 1)
        for name in shapes
    }


def test_one_seed_gives_both_twins_the_same_adapters():
    def first(twin, seed):
        model = twin.add_lora(base_model(twin), "*", seed=seed)
        return take(model.stack.blocks[1].mlp.down.A)

    assert_close(first(reference, 4), first(pytorch, 4))
    assert not np.allclose(first(reference, 4), first(reference, 5))
    assert 0.9 < np.abs(first(reference, 4)).max() * 17**0.5 <= 1


@pytest.mark.parametrize("config", [CAUSAL, EXPERTS], ids=["dense", "experts"])
def test_the_gradient_by_hand_equals_autograd(config):
    ours, theirs = (trained(t, base_model(t, config)) for t in (reference, pytorch))
    assert_close(ours(IDS).logits, theirs(IDS).logits)
    for weight in reference.parameters(ours).values():
        weight.flags.writeable = True
    expected = pytorch.gradients(theirs.requires_grad_(), IDS)
    found = reference.gradients(ours, IDS)
    assert found.keys() == expected.keys()
    for name in expected:
        assert_close(found[name], expected[name])


@pytest.mark.parametrize("name", ["A", "B"])
def test_the_gradient_by_hand_equals_finite_differences(name):
    model = trained(reference, base_model(reference))
    gradient = reference.gradients(model, IDS)[f"stack.blocks.0.mixer.value.{name}"]
    layer = model.stack.blocks[0].mixer.value
    direction = np.random.default_rng(2).normal(size=gradient.shape)

    def loss(weight):
        setattr(layer, name, weight)
        return reference.next_token_loss(model, IDS)

    expected = slope(loss, getattr(layer, name), direction)
    assert abs(expected) > 1e-4
    assert np.sum(gradient * direction) == pytest.approx(expected, rel=1e-5)


@both
def test_a_merged_model_has_the_same_logits_and_can_be_saved(twin, tmp_path):
    base = base_model(twin)
    before, model = take(base(IDS).logits), trained(twin, base)
    merged = twin.merge_lora(model)
    assert_close(merged(IDS).logits, model(IDS).logits)
    assert not np.allclose(take(merged(IDS).logits), before, atol=0.01)
    with pytest.raises(InputError, match="LoRA"):
        twin.save(model, tmp_path)
    twin.save(merged, tmp_path)
    assert_close(reference.load(tmp_path)(IDS).logits, model(IDS).logits, 2e-4)
    for weight in twin.parameters(merged).values():
        take(weight)[:] = 0
    assert_close(base(IDS).logits, before)


@both
@pytest.mark.parametrize("config", [CAUSAL, LATENT], ids=["heads", "latent"])
def test_the_cache_sees_the_adapters(twin, config):
    model = trained(twin, base_model(twin, config))
    decoder = twin.CachedDecoder(model, 5)
    decoder(IDS[:, :4])
    assert_close(decoder(IDS[:, 4:]), model(IDS).logits[:, 4:])


@both
def test_a_change_to_the_old_model_or_to_the_new_one_leaves_the_other(twin):
    base = base_model(twin)
    model, other = twin.add_lora(base), twin.add_lora(base)
    before = take(base(IDS).logits)
    twin.set_weights(other, {n: 0 * w for n, w in twin.get_weights(other).items()})
    assert_close(base(IDS).logits, before)
    for weight in twin.parameters(base).values():
        take(weight)[:] = 0
    assert_close(model(IDS).logits, before)


@both
def test_only_the_adapters_are_trainable_and_get_gradients(twin):
    model = twin.add_lora(base_model(twin))
    twin.set_weights(model, twin.get_weights(model))
    gradients, weights = twin.gradients(model, IDS), twin.trainable(model)
    assert gradients.keys() == weights.keys() == adapters(twin, model).keys()
    before = float(take(twin.next_token_loss(model, IDS)))
    twin.AdamW(weights, 0.001).step(gradients)
    assert take(twin.next_token_loss(model, IDS)) < before


@both
def test_a_layer_that_is_used_twice_gives_the_same_logits_when_merged(twin):
    base = base_model(twin)
    base.stack.blocks[1].mlp.up = base.stack.blocks[0].mlp.up
    model = trained(twin, base)
    assert_close(twin.merge_lora(model)(IDS).logits, model(IDS).logits)


def test_training_changes_the_adapters_alone():
    base = base_model(pytorch)
    before, model = pytorch.get_weights(base), pytorch.add_lora(base)
    losses = pytorch.fit(
        model, lambda: pytorch.next_token_loss(model, IDS), steps=3, progress=False
    )
    assert losses[-1] < losses[0]
    for name, weight in pytorch.parameters(base).items():
        assert weight.requires_grad and np.array_equal(take(weight), before[name])
    assert all(w.requires_grad for w in pytorch.merge_lora(model).parameters())


def test_numpy_refuses_to_change_a_frozen_weight():
    model = reference.add_lora(base_model(reference))
    with pytest.raises(ValueError, match="read-only"):
        model.tokens.weight += 1


def test_adapters_are_made_on_the_models_device():
    model = pytorch.add_lora(pytorch.build(CAUSAL).to("meta", torch.bfloat16))
    assert {(w.device.type, w.dtype) for w in model.parameters()} == {
        ("meta", torch.bfloat16)
    }


@pytest.mark.parametrize("training", [True, False])
def test_an_interrupted_fit_leaves_the_model_in_the_mode_that_it_had(training):
    def loss():
        raise KeyboardInterrupt

    model = pytorch.build(CAUSAL).train(training)
    with pytest.raises(KeyboardInterrupt):
        pytorch.fit(model, loss, progress=False)
    assert {module.training for module in model.modules()} == {training}


@both
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rank": 0}, "rank must be"),
        ({"alpha": float("nan")}, "alpha must be"),
        ({"seed": -1}, "seed must be"),
        ({"layers": "*.q_proj"}, "No layer's name fits"),
        ({"layers": "tokens"}, "has the type Embedding"),
    ],
)
def test_bad_options_are_refused(twin, options, cause):
    with pytest.raises(InputError, match=cause):
        twin.add_lora(twin.build(CAUSAL), **options)


@both
def test_adapters_are_not_stacked(twin):
    with pytest.raises(InputError, match="merge_lora"):
        twin.add_lora(twin.add_lora(twin.build(CAUSAL)))


@pytest.mark.slow
@both
def test_logits_and_gradients_equal_those_of_peft(twin, tmp_path):
    import peft
    import transformers

    folder = save_tiny(tmp_path, "LlamaForCausalLM")
    ours = trained(twin, twin.load(folder))
    theirs = peft.get_peft_model(
        transformers.AutoModelForCausalLM.from_pretrained(folder),
        peft.LoraConfig(r=3, lora_alpha=5, target_modules="all-linear"),
    )
    pairs = {}
    for name, weight in adapters(twin, ours).items():
        *_, block, part, layer, matrix = name.split(".")
        place = f"self_attn.{layer[0]}" if part == "mixer" else f"mlp.{layer}"
        pairs[name] = theirs.get_parameter(
            f"base_model.model.model.layers.{block}.{place}_proj.lora_{matrix}.default.weight"
        )
        pairs[name].data = torch.tensor(take(weight))
    assert len(pairs) == sum(w.requires_grad for w in theirs.parameters()) == 28

    result = theirs(torch.tensor(IDS), labels=torch.tensor(IDS))
    result.loss.backward()
    assert_close(ours(IDS).logits, result.logits, 1e-4)
    found = twin.gradients(ours, IDS)
    for name, weight in pairs.items():
        assert_close(found[name], weight.grad, 1e-4)
    merged = theirs.merge_and_unload().model.layers[1].mlp.down_proj.weight
    assert_close(twin.merge_lora(ours).stack.blocks[1].mlp.down.weight, merged, 1e-5)
