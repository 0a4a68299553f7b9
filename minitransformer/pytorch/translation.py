"""Training and running a translator of either kind (chapter 11).

A sentence is a list of ids, without the START and END that are added here.
"""

from collections.abc import Sequence

import torch
from jaxtyping import Float, Integer
from torch import Tensor

from minitransformer.common.generation.translation import greedy_translation
from minitransformer.pytorch.lstm import RecurrentTranslator
from minitransformer.pytorch.models import EncoderDecoder
from minitransformer.pytorch.precision import at_least_float32
from minitransformer.pytorch.regularisation import evaluating
from minitransformer.text.batching import pad
from minitransformer.text.words import END, START

Translator = EncoderDecoder | RecurrentTranslator
Sentences = Sequence[Sequence[int]]


def smoothed_cross_entropy(
    logits: Float[Tensor, "*shape vocab"],
    targets: Integer[Tensor, "*shape"],
    smoothing: float,
) -> Float[Tensor, ""]:
    """Compute the loss with a fraction of each target spread over the vocabulary."""
    nll = -at_least_float32(logits).log_softmax(dim=-1)
    chosen = nll.gather(-1, targets[..., None])
    return (1 - smoothing) * chosen.mean() + smoothing * nll.mean()


def translation_loss(
    model: Translator, sources: Sentences, targets: Sentences, smoothing: float = 0.1
) -> Float[Tensor, ""]:
    """Return the loss under teacher forcing: the decoder reads the true translation."""
    padded = pad([[START, *each, END] for each in targets])
    logits = model.decode(model.encode(*pad(sources)), padded[0][:, :-1]).logits
    assert logits is not None
    ids, real = (torch.as_tensor(each[:, 1:], device=logits.device) for each in padded)
    scored = real.flatten().nonzero()[:, 0]
    logits = logits.flatten(0, 1).index_select(0, scored)
    return smoothed_cross_entropy(logits, ids[real], smoothing)


def translate(
    model: Translator, sources: Sentences, max_tokens: int
) -> list[list[int]]:
    """Translate a batch greedily."""
    with evaluating(model):
        return greedy_translation(model, sources, max_tokens)
