import weakref
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
import torch
from torch import nn

from minitransformer import checkpoints, pytorch, reference, text
from minitransformer.checkpoints.hub import GPT2, SMOLLM2
from minitransformer.config import ExpertsConfig, ReadoutConfig
from minitransformer.errors import InputError
from tests.checkpoints.folders import save_tiny
from tests.downloads import fetch
from tests.twins import common
from tests.twins.common import assert_close, both, give, randomized, take

UNTIED = replace(common.CAUSAL, readout=ReadoutConfig(tied=False))
CONFIGS = {
    "tied": common.CAUSAL,
    "untied": UNTIED,
    "encoder": common.SMALL,
    "every part": common.EVERY_PART,
    "latent": common.LATENT,
    "hybrid": common.HYBRID,
    "vision": common.VISION,
}
IDS = np.random.default_rng(0).integers(23, size=(2, 7))


def model_of(twin, config=common.CAUSAL):
    return randomized(twin, twin.build(config))


def logits_of(model):
    config = model.config
    inputs = (
        [common.PIXELS] if config.image else [IDS] * (1 + bool(config.encoder_depth))
    )
    return take(model(*inputs).logits)


@both
def test_a_rows_largest_weight_becomes_127(twin):
    weight = np.array([[0.5, -1.27, 0.016], [0, 0, 0], [254, 3.2, -101.2]])
    with np.errstate(invalid="raise"):  # a row of zeros is not divided by 0
        integers, scale = map(
            take, twin.quantisation.absmax_quantise(give(twin, weight))
        )
    assert integers.dtype == np.int8
    assert integers.tolist() == [[50, -127, 2], [0, 0, 0], [127, 2, -51]]
    assert_close(scale, np.array([0.01, 0, 2]))


@both
def test_a_scale_that_is_rounded_down_cannot_turn_a_sign(twin):
    tiny = give(twin, np.array([[1e-5, -1e-5]], np.float16))  # 168 of its scale
    assert twin.quantisation.absmax_quantise(tiny)[0].tolist() == [[127, -127]]


@both
def test_a_layer_equals_pytorchs_fake_quantisation_per_channel(twin):
    rng = np.random.default_rng(0)
    weight, bias, x = (rng.standard_normal(s, np.float32) for s in [(5, 9), 5, (3, 9)])
    scale = torch.tensor(np.abs(weight).max(axis=1) / 127)
    rounded = torch.fake_quantize_per_channel_affine(
        torch.tensor(weight), scale, torch.zeros(5, dtype=torch.int32), 0, -127, 127
    ).numpy()
    layer = twin.quantisation.Int8Linear(give(twin, weight), give(twin, bias))
    assert_close(layer.weight, rounded, 1e-6)
    assert_close(layer(give(twin, x)), x @ rounded.T + bias, 1e-5)


@both
def test_a_column_with_an_outlier_stays_exact_and_does_not_coarsen_its_row(twin):
    weight = np.random.default_rng(0).uniform(-1, 1, (90, 80))
    weight[3, 7], weight[5, 9] = -21, 11  # 32 and 17 standard deviations
    layer = twin.quantisation.Int8Linear(give(twin, weight))
    assert take(layer.columns).tolist() == [7]
    error = np.abs(take(layer.weight) - weight)
    assert error[:, 7].max() == 0 and error[3].max() < 0.5 / 127 < error[5].max()
    assert_close(layer(give(twin, np.eye(80))), take(layer.weight).T)


@both
def test_each_column_of_a_table_is_rounded_to_its_own_spread(twin):
    spread = np.array([1e-3, 1, 50, 0])
    table = 7 + np.random.default_rng(0).uniform(-1, 1, (30, 4)) * spread
    layer = twin.quantisation.Int8Embedding(give(twin, table))
    assert (np.abs(take(layer.weight) - table) <= spread / 150).all()
    assert_close(layer.unembed(give(twin, np.eye(4))), take(layer.weight).T)


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_the_twins_agree_and_stay_near_a_model_that_is_left_as_it_was(config):
    results = []
    for twin in reference, pytorch:
        model = model_of(twin, config)
        before, quantised = logits_of(model), twin.quantise(model)
        results.append((logits_of(quantised), twin.get_weights(quantised)))
        for weight in twin.parameters(quantised).values():
            weight[...] = 0
        assert np.array_equal(logits_of(model), before)
        assert 0 < np.median(np.abs(results[-1][0] - before)) < 0.03 * before.std()
    (logits, weights), (other_logits, other_weights) = results
    assert_close(logits, other_logits)
    assert weights.keys() == other_weights.keys()
    for name, weight in weights.items():
        assert weight.dtype == other_weights[name].dtype
        assert_close(weight, other_weights[name])


@both
@pytest.mark.parametrize("name", ["tied", "untied", "latent", "hybrid"])
def test_a_quantised_model_decodes_with_a_cache(twin, name):
    model = twin.quantise(model_of(twin, CONFIGS[name]))
    decoder = twin.CachedDecoder(model, 7)
    steps = [take(decoder(IDS[:, [index]])) for index in range(7)]
    assert decoder.caches
    assert_close(np.concatenate(steps, axis=1), logits_of(model))


@both
def test_only_routers_and_positions_keep_matrices_of_floats(twin):
    config = replace(UNTIED, depth=1, experts=ExpertsConfig(count=2))
    weights = twin.get_weights(twin.quantise(model_of(twin, config)))
    matrices = {n: w for n, w in weights.items() if w.ndim == 2 and w.size}
    assert {name for name, w in matrices.items() if w.dtype != np.int8} == {
        "stack.positions.table.weight",
        "stack.blocks.0.mlp.router.score.weight",
    }


@both
def test_adapters_are_merged_first(twin):
    adapted = randomized(twin, twin.add_lora(model_of(twin), rank=2))
    expected = logits_of(twin.quantise(twin.merge_lora(adapted)))
    assert_close(logits_of(twin.quantise(adapted)), expected)


@both
def test_quantising_twice_changes_nothing_and_saving_is_refused(twin, tmp_path):
    once = twin.quantise(model_of(twin))
    assert np.array_equal(logits_of(twin.quantise(once)), logits_of(once))
    with pytest.raises(InputError, match="Int8"):
        twin.save(once, tmp_path)


@pytest.mark.parametrize(
    ("twin", "job"),
    [
        (pytorch, lambda model: pytorch.train(model, IDS.repeat(9), length=4)),
        (pytorch, lambda model: pytorch.fit(model, lambda: model(IDS).logits.sum())),
        (pytorch, lambda model: pytorch.gradients(model, IDS)),
        (reference, lambda model: reference.gradients(model, IDS)),
        *((t, job) for t in (reference, pytorch) for job in (t.add_lora, t.merge_lora)),
    ],
)
def test_what_needs_floats_refuses_a_quantised_model(twin, job):
    with pytest.raises(InputError, match="quantised to int8"):
        job(twin.quantise(model_of(twin)))


def load_int8(twin, folder):
    return import_module(f"{twin.__name__}.int8_loading").load_int8(folder)


@both
@pytest.mark.parametrize(
    "kind",
    ["own", "GPT2LMHeadModel", "MixtralForCausalLM", "T5ForConditionalGeneration"],
)
def test_loading_in_int8_gives_what_quantise_gives(twin, kind, tmp_path):
    if kind == "own":
        twin.save(model_of(twin, UNTIED), tmp_path)
    else:
        save_tiny(tmp_path, kind)
    found, expected = load_int8(twin, tmp_path), twin.quantise(twin.load(tmp_path))
    assert twin.get_weights(found).keys() == twin.get_weights(expected).keys()
    assert_close(logits_of(found), logits_of(expected), 1e-4)


@both
def test_loading_in_int8_never_holds_all_the_blocks_in_floats(
    twin, tmp_path, monkeypatch
):
    twin.save(model_of(twin, replace(common.CAUSAL, depth=4)), tmp_path)
    read, seen, most = checkpoints.tensors.Tensors.__getitem__, [], []

    def read_and_count(tensors, name):
        tensor = read(tensors, name)
        if name.endswith("mlp.up.weight"):
            seen.append(weakref.ref(tensor))
            most.append(sum(each() is not None for each in seen))
        return tensor

    monkeypatch.setattr(checkpoints.tensors.Tensors, "__getitem__", read_and_count)
    load_int8(twin, tmp_path)
    assert len(most) == 4 and max(most) <= 2


@both
def test_loading_in_int8_refuses_a_checkpoint_that_lacks_a_block(twin, tmp_path):
    model = model_of(twin)
    weights = {n: w for n, w in twin.get_weights(model).items() if ".1." not in n}
    checkpoints.own.write_checkpoint(tmp_path, model.config, weights)
    with pytest.raises(InputError, match="missing, such as stack.blocks.1"):
        load_int8(twin, tmp_path)


@both
def test_a_table_is_rounded_alike_in_blocks_of_any_size(twin, monkeypatch):
    table = give(twin, np.random.default_rng(0).normal(size=(7, 4)))
    whole = twin.quantisation.Int8Embedding(table).weight
    monkeypatch.setattr(twin.quantisation, "ROWS", 3)
    assert_close(twin.quantisation.Int8Embedding(table).weight, whole)


def test_a_users_own_table_and_subclass_stay_as_they_are():
    class Doubling(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    class Table(pytorch.Embedding):
        pass

    model = pytorch.build(common.CAUSAL, seed=0)
    model.tokens, model.stack.blocks[0].mlp.up = Table(23, 12), Doubling(12, 17)
    quantised = pytorch.quantise(model)
    assert type(quantised.stack.blocks[0].mlp.up) is Doubling
    assert type(quantised.tokens) is Table
    assert_close(logits_of(quantised), logits_of(model), 0.2)


@pytest.mark.parametrize(
    ("shape", "gradients", "fast"),
    [((1, 1, 256), False, True), ((2, 16, 272), False, True)]
    + [((33, 256), False, False), ((1, 264), False, False), ((1, 240), False, False)]
    + [((1, 256), True, False), ((0, 256), False, False)],
)
def test_pytorchs_kernel_runs_where_it_helps_and_may_be_missing(
    monkeypatch, shape, gradients, fast
):
    rng = np.random.default_rng(0)
    layer = pytorch.quantisation.Int8Linear(
        torch.tensor(rng.normal(size=(256, shape[-1]))).float()
    )
    x = torch.tensor(rng.normal(size=shape) / 16).float().requires_grad_(gradients)
    result = layer(x)
    monkeypatch.delattr(torch, "_weight_int8pack_mm")
    assert_close(layer(x), x @ layer.weight.T, 1e-5)
    assert_close(result, layer(x), 0.02)
    assert torch.equal(result, layer(x)) != fast and result.requires_grad == gradients


@pytest.mark.slow
@pytest.mark.parametrize("name", [GPT2, SMOLLM2])
def test_a_real_model_decodes_within_2_percent_of_its_perplexity_in_a_third_of_the_bytes(
    name,
):
    fetch(name)
    ids = torch.tensor(
        [checkpoints.load_tokenizer(name).ids(text.read_corpus()[:4000])]
    )
    model = pytorch.load(name, "cpu")
    losses, sizes = [], []
    for each in model, pytorch.quantise(model):
        decoder = pytorch.CachedDecoder(each, 512)
        logits = torch.cat([decoder(part) for part in ids[:, :512].split(32, 1)], 1)
        losses.append(pytorch.cross_entropy(logits, ids[:, 1:513]))
        sizes.append(sum(weight.nbytes for weight in each.parameters()))
    assert abs(torch.exp(losses[1] - losses[0]) - 1) < 0.02 and sizes[1] < sizes[0] / 3
