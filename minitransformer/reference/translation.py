"""Training and running a translator of either kind (chapter 11).

A sentence is a list of ids, without the START and END that are added here.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Integer
from numpy import ndarray as Array

from minitransformer.common.generation.translation import greedy_translation
from minitransformer.reference.losses import cross_entropy
from minitransformer.reference.lstm import RecurrentTranslator
from minitransformer.reference.models import EncoderDecoder
from minitransformer.text.batching import pad
from minitransformer.text.words import END, START

Translator = EncoderDecoder | RecurrentTranslator
Sentences = Sequence[Sequence[int]]


def smoothed_cross_entropy(
    logits: Float[Array, "*shape vocab"],
    targets: Integer[Array, "*shape"],
    smoothing: float,
) -> np.floating:
    """Compute the loss with a fraction of each target spread over the vocabulary."""
    chosen = np.take_along_axis(logits, targets[..., None], -1)
    return cross_entropy(logits, targets) + smoothing * (chosen.mean() - logits.mean())


def translation_loss(
    model: Translator, sources: Sentences, targets: Sentences, smoothing: float = 0.1
) -> np.floating:
    """Return the loss under teacher forcing: the decoder reads the true translation."""
    ids, real = pad([[START, *each, END] for each in targets])
    logits = model.decode(model.encode(*pad(sources)), ids[:, :-1]).logits
    assert logits is not None
    scored = real[:, 1:]
    return smoothed_cross_entropy(logits[scored], ids[:, 1:][scored], smoothing)


def translate(
    model: Translator, sources: Sentences, max_tokens: int
) -> list[list[int]]:
    """Translate a batch greedily."""
    return greedy_translation(model, sources, max_tokens)
