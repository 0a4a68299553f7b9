from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from transformers.models.mamba2.modeling_mamba2 import Mamba2Mixer
from transformers.models.qwen3_next import modeling_qwen3_next as qwen

from minitransformer import pytorch, reference, text
from minitransformer.errors import InputError
from tests.twins.common import (
    HYBRID,
    SMALL,
    assert_close,
    both,
    give,
    randomized,
    take,
)
from tests.twins.configs import seeded

X = np.random.default_rng(0).normal(size=(2, 11, 12)).astype(np.float32)


def draw(rule, time):
    """q, k, v, the gates and a state. Some decays wipe the state."""
    rng = np.random.default_rng(time)
    q, k, v = (rng.normal(size=(2, 3, time, dim)) for dim in (4, 4, 5))
    log_decay, beta = np.log(rng.random((2, 3, time))) / 4, rng.random((2, 3, time))
    log_decay[rng.random(log_decay.shape) < 0.05] = -np.inf
    k /= np.linalg.norm(k, axis=-1, keepdims=True)
    gates = [log_decay, beta] if rule == "delta" else [log_decay]
    return [q, k, v, *gates, rng.normal(size=(2, 3, 4, 5))]


def run(twin, name, inputs, **options):
    return getattr(twin, name)(*(give(twin, each) for each in inputs), **options)


@pytest.mark.parametrize("rule", ["linear", "delta"])
@seeded(20)
@given(st.integers(1, 70), st.sampled_from([1, 3, 16, 64]))
def test_steps_and_chunks_agree_in_both_twins_at_any_length(rule, time, chunk):
    inputs = draw(rule, time)
    expected = run(reference, f"{rule}_steps", inputs)
    for found in (
        run(pytorch, f"{rule}_steps", inputs),
        run(reference, f"{rule}_chunks", inputs, chunk=chunk),
        run(pytorch, f"{rule}_chunks", inputs, chunk=chunk),
    ):
        assert_close(found[0], expected[0])
        assert_close(found[1], expected[1])


@pytest.mark.parametrize("rule", ["linear", "delta"])
def test_steps_and_chunks_have_the_same_gradients(rule):
    inputs = [torch.tensor(each, requires_grad=True) for each in draw(rule, 70)]
    found = []
    for form in "steps", "chunks":
        y, state = getattr(pytorch, f"{rule}_{form}")(*inputs)
        found.append(torch.autograd.grad(y.sin().sum() + state.cos().sum(), inputs))
    for left, right in zip(*found, strict=True):
        assert_close(left, right)


def mixer(twin, kind):
    """A layer in float32, its weights, and its output for X."""
    model = twin.build(replace(HYBRID, pattern=(kind,)))
    layer = randomized(twin, model.stack.blocks[0].mixer, dtype=np.float32)
    weights = {n: torch.tensor(w) for n, w in twin.get_weights(layer).items()}
    layout = twin.make_layout(give(twin, np.ones(X.shape[:2], bool)))
    return weights, layer(give(twin, X), layout)


def as_conv1d(weight):
    return weight.flip(0).T[:, None]


@both
def test_mamba2_matches_transformers(twin):
    w, output = mixer(twin, "mamba2")
    shape = {"num_heads": 4, "head_dim": 6, "state_size": 5, "n_groups": 2}
    config = transformers.Mamba2Config(hidden_size=12, chunk_size=8, **shape)
    order = [*range(20, 44), *range(10, 20), *range(10)]  # v, k, q
    inward = [w["gate.weight"], w["project.weight"][order], w["clock.step.weight"]]
    oracle = Mamba2Mixer(config, 0).eval()
    oracle.load_state_dict(
        {
            "in_proj.weight": torch.cat(inward),
            "conv1d.weight": as_conv1d(w["convolution.weight"])[order],
            "conv1d.bias": w["bias"][order],
            "dt_bias": w["clock.step.bias"],
            "A_log": w["clock.log_rate"],
            "D": w["skip"],
            "norm.weight": w["gain"],
            "out_proj.weight": w["output.weight"],
        }
    )
    assert_close(output, oracle(torch.tensor(X)), 2e-5)


@both
def test_the_gated_delta_layer_matches_transformers(twin):
    w, output = mixer(twin, "delta")
    config = transformers.Qwen3NextConfig(
        hidden_size=12,
        linear_num_key_heads=2,
        linear_num_value_heads=4,
        linear_key_head_dim=5,
        linear_value_head_dim=6,
        rms_norm_eps=1e-5,
    )

    def by_key_head(*parts):
        return torch.cat([each.reshape(2, -1, 12) for each in parts], 1).flatten(0, 1)

    qkv = w["project.weight"].split([10, 10, 24])
    oracle = qwen.Qwen3NextGatedDeltaNet(config, 0).eval()
    oracle.load_state_dict(
        {
            "in_proj_qkvz.weight": by_key_head(*qkv, w["gate.weight"]),
            "in_proj_ba.weight": by_key_head(w["beta.weight"], w["clock.step.weight"]),
            "conv1d.weight": as_conv1d(w["convolution.weight"]),
            "dt_bias": w["clock.step.bias"],
            "A_log": w["clock.log_rate"],
            "norm.weight": w["gain"],
            "out_proj.weight": w["output.weight"],
        }
    )
    assert_close(output, oracle(torch.tensor(X)), 2e-5)


@both
def test_linear_attention_is_attention_with_other_scores(twin):
    w, output = mixer(twin, "linear")
    qkv = torch.nn.functional.conv1d(
        (torch.tensor(X) @ w["project.weight"].T).mT,
        as_conv1d(w["convolution.weight"]),
        padding=3,
        groups=44,
    )[..., :11].mT
    q, k, v = qkv.split([10, 10, 24], dim=-1)
    q, k = (torch.nn.functional.elu(e.reshape(2, 11, 2, 5)) + 1 for e in (q, k))
    scores = torch.einsum("btgd,bsgd->bgts", q, k).tril()[:, [0, 0, 1, 1]]
    weights = scores / scores.sum(-1, keepdim=True)
    mixed = torch.einsum("bhts,bshd->bthd", weights, v.reshape(2, 11, 4, 6))
    assert_close(output, mixed.flatten(2) @ w["output.weight"].T, 2e-5)


@both
@pytest.mark.parametrize("kind", ["linear", "mamba2", "delta"])
def test_the_state_does_not_grow(twin, kind):
    decoder = twin.CachedDecoder(twin.build(replace(HYBRID, pattern=(kind,))), 11)
    decoder([[1, 2, 3]])
    early = decoder.nbytes
    decoder([[4] * 8])
    assert decoder.nbytes == early > 0


@pytest.mark.slow
def test_a_hybrid_trains_and_both_twins_then_write_alike():
    ids = np.tile(np.arange(7), 100)
    model = pytorch.train(
        HYBRID, ids, steps=40, length=8, warmup=5, progress=False
    ).model
    ours = reference.build(HYBRID)
    reference.set_weights(ours, pytorch.get_weights(model))
    for twin, each in (reference, ours), (pytorch, model):
        written = twin.generate_batch(each, [[2, 3], [6, 0, 1, 2]], max_tokens=4)
        assert written == [[4, 5, 6, 0], [3, 4, 5, 6]]


@both
def test_what_a_summary_cannot_do_is_refused(twin):
    model = randomized(twin, twin.build(HYBRID))
    decoder = twin.CachedDecoder(model, 9, rolling=False)
    decoder([[1, 2, 3]])
    with pytest.raises(InputError, match="cannot rewind"):
        decoder.rewind(2)
    assert_close(decoder([[4]]), take(model([[1, 2, 3, 4]]).logits)[:, -1:])
    with pytest.raises(InputError, match="cannot rewind"):
        next(twin.speculate(model, [1, 2], max_tokens=3))
    with pytest.raises(InputError, match="no attention weights"):
        twin.trace(model, [[1, 2]])
    with pytest.raises(InputError, match="inside a text"):
        model([[1, 2, 3]], mask=[[True, False, True]])
    with pytest.raises(InputError, match="at least one token"):
        run(twin, "linear_chunks", draw("linear", 0))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pattern": ("mamba",)}, "'mamba' is not implemented"),
        ({"pattern": "delta"}, "tuple of names"),
        ({"depth": 6}, "6 blocks evenly"),
        ({"linear": None}, "go together"),
        ({"pattern": ("attention",)}, "go together"),
        ({"attention": SMALL.attention}, "decoders alone"),
    ],
)
def test_a_bad_pattern_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        replace(HYBRID, **change)


def test_a_quiz_asks_for_each_pair_once():
    for row in text.associative_recall(9, 5, np.random.default_rng(0)):
        told, asked = row.reshape(2, 9, 2).tolist()
        assert told != asked and dict(told) == dict(asked) and len(dict(told)) == 9
        assert row[::2].max() < 32 <= row[1::2].min()


def test_the_twins_of_a_hybrid_agree_in_float64():
    ours, twins = (randomized(t, t.build(HYBRID)) for t in (reference, pytorch))
    assert_close(ours([[3, 1, 4, 1, 5]]).logits, twins([[3, 1, 4, 1, 5]]).logits)
