import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from minitransformer import InputError, checkpoints, pytorch, reference, text
from minitransformer.checkpoints.hub import GPT2, SMOLLM2
from minitransformer.common.validation.patching import Patch
from minitransformer.common.validation.rebuilding import first_difference
from tests.checkpoints.folders import save_tiny
from tests.downloads import fetch
from tests.twins.common import (
    CAUSAL,
    EVERY_PART,
    HYBRID,
    LATENT,
    PIXELS,
    SMALL,
    VISION,
    assert_close,
    both,
    give,
    randomized,
    slope,
    take,
)

IDS = np.array([[3, 1, 4, 1, 5], [9, 2, 6, 5, 3]])
MLP, HEADS = "stack.blocks.1.mlp", "stack.blocks.0.mixer.output"


def built(twin, config=CAUSAL):
    return randomized(twin, twin.build(config))


def halve(value):
    if isinstance(value, tuple):
        return tuple(map(halve, value))
    if hasattr(value, "gates"):
        return replace(value, gates=value.gates / 2)
    return value / 2 + 0.1


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


QK_NORM = replace(CAUSAL, attention=replace(CAUSAL.attention, qk_norm=True), depth=1)


@pytest.mark.parametrize(
    ("make", "inputs"),
    [
        (lambda twin: twin.build(QK_NORM), [IDS]),
        slow(lambda twin: twin.build(SMALL), [IDS]),
        slow(lambda twin: twin.build(EVERY_PART), [IDS, IDS]),
        slow(lambda twin: twin.build(LATENT), [IDS]),
        slow(lambda twin: twin.build(HYBRID), [IDS]),
        slow(lambda twin: twin.build(VISION), [PIXELS]),
        slow(lambda twin: twin.RecurrentTranslator(23, 6, True), None),
    ],
)
def test_a_patch_of_any_layer_changes_both_twins_alike(make, inputs):
    def result(model):
        if inputs is None:
            return take(model.decode(model.encode(IDS, IDS > 0), IDS).logits)
        output = model(*inputs)
        return take(output.hidden if output.logits is None else output.logits)

    ours, theirs = (randomized(twin, make(twin)) for twin in (reference, pytorch))
    before, names = result(ours), pytorch.hooks._patchable(theirs)
    assert sorted(names) == sorted(reference.hooks._patchable(ours))
    for name in set(names) - {"segments", "readout.table"}:  # only read, never called
        with reference.patch(ours, name, halve), pytorch.patch(theirs, name, halve):
            assert_close(result(ours), result(theirs))
            assert np.abs(result(ours) - before).max() > 1e-9, name
    assert_close(result(ours), before)
    assert_close(result(theirs), before)


@both
def test_a_head_patched_to_zero_is_a_head_without_its_output_weights(twin):
    def without_head_2(heads):
        heads[..., 12:18] = 0
        return heads

    model = built(twin)
    with twin.patch(model, HEADS, without_head_2, at="input"):
        patched = model(IDS).logits
    weights = twin.get_weights(model)
    weights[f"{HEADS}.weight"][:, 12:18] = 0
    twin.set_weights(model, weights)
    assert_close(patched, model(IDS).logits)


@both
@pytest.mark.parametrize("at", ["input", "output"])
def test_patches_act_in_the_order_in_which_they_were_entered(twin, at):
    model = built(twin)
    with twin.patch(model, MLP, lambda x: 2 * (x + 1), at=at):
        expected = model(IDS).logits
    with twin.patch(model, MLP, lambda x: x + 1, at=at):
        alone = model(IDS).logits
        with twin.patch(model, MLP, lambda x: 2 * x, at=at):
            assert_close(model(IDS).logits, expected)
        assert_close(model(IDS).logits, alone)


@both
def test_a_change_in_place_leaves_what_was_watched_before_it(twin):
    def add_one(x):
        x += 1
        return x

    model = built(twin)
    with (
        twin.watch(model, MLP) as outer,
        twin.patch(model, MLP, add_one),
        twin.watch(model, MLP) as inner,
    ):
        model(IDS)
    assert_close(inner[0].output, outer[0].output + 1)


@both
def test_trace_shows_the_patched_attention(twin):
    model = built(twin)
    first = twin.trace(model, IDS)[0]
    with twin.patch(model, "*.1.mixer.query", lambda q: 0 * q):
        traces = twin.trace(model, IDS)
    assert_close(traces[0].weights, first.weights)
    assert_close(traces[1].weights[:, :, -1], np.full((2, 4, 5), 0.2))


def greedy(model, ids, count):
    for _ in range(count):
        ids = [*ids, int(model([ids]).logits[0, -1].argmax())]
    return ids[-count:]


@both
@pytest.mark.parametrize("cacheable", [False, True])
def test_generation_follows_a_patch_and_keeps_its_cache_only_if_told(twin, cacheable):
    lengths = []

    def change(x):
        lengths.append(x.shape[1])
        return -x if cacheable else x - x.cumsum(1)

    model = built(twin)
    unpatched = twin.generate(model, [3, 1, 4], max_tokens=3)
    with twin.patch(model, "stack", change, cacheable=cacheable):
        written = twin.generate(model, [3, 1, 4], max_tokens=3)
        assert lengths == ([3, 1, 1] if cacheable else [3, 4, 5])
        assert written == greedy(model, [3, 1, 4], 3) != unpatched
    assert twin.CachedDecoder(model, 4).caches


def test_gradients_pass_through_a_patch_and_reach_what_it_adds():
    def loss(twin, model, vector):
        with twin.patch(model, "*.0.mlp", lambda x: 3 * x + vector):
            return twin.next_token_loss(model, IDS)

    start, direction = np.random.default_rng(0).normal(size=(2, 12))
    model, vector = built(pytorch), torch.tensor(start, requires_grad=True)
    loss(pytorch, model, vector).backward()
    expected = slope(lambda v: loss(reference, built(reference), v), start, direction)
    assert take(vector.grad) @ direction == pytest.approx(expected, rel=1e-5)
    assert_close(model.stack.blocks[0].mlp.down.bias.grad, 3 * vector.grad)


def test_the_backward_pass_by_hand_refuses_a_patched_model():
    model = built(reference)
    with (
        reference.patch(model, MLP, reference.softmax),
        pytest.raises(InputError, match="by hand for Patch"),
    ):
        reference.gradients(model, IDS)


@both
def test_a_patched_model_is_not_saved_as_if_it_had_no_patch(twin, tmp_path):
    model = twin.build(CAUSAL)
    with twin.patch(model, MLP, halve), pytest.raises(InputError, match="Cannot save"):
        twin.save(model, tmp_path / "model")
    twin.save(model, tmp_path / "model")


COPIES = {
    "deepcopy": lambda twin, model: copy.deepcopy(model),
    "quantise": lambda twin, model: twin.quantise(model),
    "add_lora": lambda twin, model: randomized(twin, twin.add_lora(model, "*")),
    "merge_lora": lambda twin, model: twin.merge_lora(model),
    "twice": lambda twin, model: twin.merge_lora(twin.add_lora(model, "*")),
}


@both
@pytest.mark.parametrize("job", COPIES)
@pytest.mark.parametrize(
    ("name", "at"), [(MLP, "output"), (HEADS, "input"), (HEADS, "output")]
)
def test_a_model_that_is_made_in_a_block_is_patched_until_it_ends(twin, job, name, at):
    model = built(twin)
    if job == "merge_lora":
        model = randomized(twin, twin.add_lora(model, "*"))
    outside = COPIES[job](twin, model)
    with twin.patch(outside, name, halve, at=at):
        expected = outside(IDS).logits
    with twin.patch(model, name, halve, at=at):
        inside = COPIES[job](twin, model)
        assert_close(inside(IDS).logits, expected)
    assert_close(inside(IDS).logits, outside(IDS).logits)
    assert first_difference(inside, outside) is None
    assert twin.CachedDecoder(inside, 4).caches


@both
def test_a_copy_is_watched_until_the_block_ends(twin):
    model = built(twin)
    with twin.watch(model, HEADS) as calls:
        (small := twin.quantise(model))(IDS)
    small(IDS)
    assert len(calls) == 1
    assert first_difference(small, twin.quantise(model)) is None


@both
def test_a_copy_of_one_layer_is_not_patched_after_the_block(twin):
    model, x = built(twin), give(twin, np.ones((1, 2, 12)))
    with twin.patch(model, f"{MLP}.up", halve):
        mlp = copy.deepcopy(model.stack.blocks[1].mlp)
    assert_close(mlp(x), model.stack.blocks[1].mlp(x))


@both
def test_a_decoder_from_before_the_block_follows_a_patch_that_mixes_tokens(twin):
    model = built(twin)
    decoder = twin.CachedDecoder(model, 5)
    decoder(IDS[:, :3])
    with twin.patch(model, MLP, lambda x: x.cumsum(1)):
        assert_close(decoder(IDS[:, 3:4]), model(IDS).logits[:, 3:4])
    assert_close(decoder(IDS[:, 4:]), model(IDS).logits[:, 4:])


@both
def test_the_result_of_a_change_gets_the_models_dtype(twin):
    model = twin.build(CAUSAL)
    with twin.patch(model, MLP, lambda x: x + give(twin, np.ones(12))):
        assert take(model(IDS).logits).dtype == np.float32


@both
@pytest.mark.parametrize(
    ("name", "change", "at", "cause"),
    [
        ("stack.blocks.2.mlp", halve, "output", "No layer's name fits"),
        ("stack.blocks", halve, "output", "No layer's name fits"),
        ("stack.positions", halve, "output", "No layer's name fits"),
        ("*.activation", halve, "output", "No layer's name fits"),
        (MLP, halve, "before", "not 'before'"),
        (MLP, lambda x: x[:1], "output", r"1.mlp is .*\(2, 5, 12\).*\(1, 5, 12\)"),
        (MLP, lambda x: None, "output", "returned None"),
        (MLP, lambda x: 0.0, "input", "The input of .* returned a float"),
        ("*.mixer", halve, "input", "one input, and stack.blocks.0.mixer has 3"),
    ],
)
def test_a_bad_patch_is_refused_and_leaves_no_trace(twin, name, change, at, cause):
    model = twin.build(CAUSAL)
    before, members = model(IDS).logits, set(vars(model))
    with pytest.raises(InputError, match=cause), twin.patch(model, name, change, at=at):
        model(IDS)
    assert_close(model(IDS).logits, before)
    assert set(vars(model)) == members


def test_pytorch_refuses_an_array_in_place_of_a_tensor():
    model = pytorch.build(CAUSAL)
    with (
        pytorch.patch(model, MLP, take),
        pytest.raises(InputError, match="is a tensor .* returned an array"),
    ):
        model(IDS)


def test_a_value_in_place_of_a_function_is_refused():
    # Not through `patch`, whose annotations are enforced in the tests.
    patch = Patch(reference.build(CAUSAL), MLP, np.zeros(3), "output", False)
    with pytest.raises(InputError, match="must be a function, not an array"), patch:
        pass


THEIR_NAMES = {  # of block 1, its MLP, and its attention's output projection
    "gpt2": ("transformer.h.1", ".mlp", ".attn.c_proj"),
    "llama": ("model.layers.1", ".mlp", ".self_attn.o_proj"),
}


def assert_patches_equal_hooks(twin, folder, ids, tolerance):
    theirs = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32
    ).eval()
    model = reference.load(folder) if twin is reference else pytorch.load(folder, "cpu")
    size = model.config.attention.head_size

    def copy_head_1(x):  # or the same features of any other activation
        x[0, -3:, size : 2 * size] = x[1, -3:, size : 2 * size]
        return x

    block, mlp, projection = THEIR_NAMES[theirs.config.model_type]
    unpatched = take(model(ids).logits)
    for ours, name, at in [
        ("stack.blocks.1", block, "output"),
        ("stack.blocks.1.mlp", block + mlp, "output"),
        ("stack.blocks.1.mixer.output", block + projection, "input"),
    ]:
        layer = theirs.get_submodule(name)
        hook = (
            layer.register_forward_pre_hook(lambda _, inputs: copy_head_1(*inputs))
            if at == "input"
            else layer.register_forward_hook(lambda _, __, output: copy_head_1(output))
        )
        with hook, twin.patch(model, ours, copy_head_1, at=at), torch.no_grad():
            expected = take(theirs(torch.tensor(ids)).logits)
            assert_close(model(ids).logits, expected, tolerance)
        assert np.abs(expected - unpatched).max() > 50 * tolerance


@both
@pytest.mark.parametrize("kind", ["GPT2LMHeadModel", slow("LlamaForCausalLM")])
def test_a_patch_equals_a_hook_in_transformers(twin, kind, tmp_path):
    assert_patches_equal_hooks(twin, save_tiny(tmp_path, kind), IDS, 1e-4)


@pytest.mark.slow
@both
@pytest.mark.parametrize("name", [GPT2, SMOLLM2])
def test_a_patch_of_a_real_model_equals_a_hook_in_transformers(twin, name):
    folder = fetch(name)
    ids = checkpoints.load_tokenizer(folder).ids(text.SENTENCE)
    assert_patches_equal_hooks(twin, folder, np.array([ids, ids[::-1]]), 5e-4)
