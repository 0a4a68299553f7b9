from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from minitransformer import pytorch, reference, text
from tests.twins.common import CAUSAL, assert_close, both, give, randomized, take

SOURCES, TARGETS = [[5, 6, 7, 8], [9, 4]], [[10, 11], [12, 13, 14]]
KINDS = {
    "LSTM": lambda twin: twin.RecurrentTranslator(23, 6, attention=False),
    "attention": lambda twin: twin.RecurrentTranslator(23, 6, attention=True),
    "Transformer": lambda twin: twin.build(replace(CAUSAL, encoder_depth=1)),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


@both
def test_an_lstm_step_is_pytorchs(twin):
    layer, cell = (
        randomized(twin, twin.lstm.LSTM(3, 5)),
        torch.nn.LSTMCell(3, 5).double(),
    )
    weight, bias = twin.get_weights(layer).values()
    keep = np.repeat([0.0, 1, 0, 0], 5)
    for theirs, ours in zip(
        cell.parameters(), (weight[:, :3], weight[:, 3:], bias, keep), strict=True
    ):
        theirs.data = torch.tensor(ours)
    inputs = [
        np.random.default_rng(n).normal(size=(2, size))
        for n, size in enumerate((3, 5, 5))
    ]
    x, *state = map(torch.tensor, inputs)
    for ours, theirs in zip(
        layer(*(give(twin, each) for each in inputs)), cell(x, state), strict=True
    ):
        assert_close(ours, theirs)


@both
def test_additive_attention_is_its_formula_on_the_real_words(twin):
    layer = randomized(twin, twin.lstm.AdditiveAttention(4))
    w, rng = twin.get_weights(layer), np.random.default_rng(0)
    hidden, keys = rng.normal(size=(1, 4)), rng.normal(size=(1, 3, 4))
    exps = [
        np.exp(w["score.weight"][0] @ np.tanh(w["query.weight"] @ hidden[0] + k))
        for k in keys[0, :2]
    ]
    weights = layer(
        *(give(twin, each) for each in (hidden, keys, np.array([[True, True, False]])))
    )
    assert_close(weights, np.array([[*exps, 0]]) / sum(exps))


@both
def test_label_smoothing_is_pytorchs(twin):
    logits, targets = (
        np.random.default_rng(0).normal(size=(4, 7)),
        np.array([0, 6, 3, 3]),
    )
    assert_close(
        twin.translation.smoothed_cross_entropy(
            give(twin, logits), give(twin, targets), 0.2
        ),
        F.cross_entropy(
            torch.tensor(logits), torch.tensor(targets), label_smoothing=0.2
        ),
    )


@each_kind
def test_the_twins_agree_and_padding_changes_nothing(kind):
    results = []
    for twin in reference, pytorch:
        model = randomized(twin, KINDS[kind](twin))
        together = take(twin.translation_loss(model, SOURCES, TARGETS))
        alone = [
            take(twin.translation_loss(model, [s], [t]))
            for s, t in zip(SOURCES, TARGETS, strict=True)
        ]
        assert together == pytest.approx(np.average(alone, weights=[3, 4]), abs=1e-10)
        results.append((together, twin.translate(model, SOURCES, 5)))
    assert results[0][0] == pytest.approx(results[1][0], abs=1e-10)
    assert results[0][1] == results[1][1]


@each_kind
@pytest.mark.slow
def test_a_translator_learns_two_sentences_and_when_to_stop(kind):
    torch.manual_seed(0)
    model = KINDS[kind](pytorch)
    pytorch.fit(
        model,
        lambda: pytorch.translation_loss(model, SOURCES, TARGETS),
        steps=80,
        warmup=5,
        learning_rate=0.04,
        progress=False,
    )
    twin = KINDS[kind](reference)
    reference.set_weights(twin, pytorch.get_weights(model))
    assert (
        pytorch.translate(model, SOURCES, 9)
        == reference.translate(twin, SOURCES, 9)
        == TARGETS
    )
    assert pytorch.translate(model, SOURCES, 1) == [[10], [12]]


def test_a_vocabulary_gives_words_ids_after_the_special_ones():
    words = text.Vocabulary(["b a", "a <mask>"])
    assert words.encode("a <mask> b") == [4, 3, 5] and len(words) == 6
    assert words.decode([5, 2]) == "b <end>"
    with pytest.raises(ValueError, match="'c' is not in"):
        words.encode("c")
