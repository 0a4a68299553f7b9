"""Sampling: from logits to a token (chapter 13)."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from numpy import ndarray as Array

from minitransformer.config.sampling import Sampling
from minitransformer.reference.attention import softmax
from minitransformer.reference.precision import at_least_float32


def next_token_probabilities(
    logits: Float[Array, "*rows vocab"], sampling: Sampling
) -> Float[Array, "*rows vocab"]:
    """Return the probabilities after temperature, top-k and top-p."""
    logits = at_least_float32(logits)
    if sampling.greedy:
        best = logits.argmax(axis=-1, keepdims=True)
        return (np.arange(logits.shape[-1]) == best).astype(logits.dtype)
    probabilities = softmax(logits / sampling.temperature)
    if sampling.top_k is None and sampling.top_p == 1:
        return probabilities
    order = np.argsort(-probabilities, axis=-1, stable=True)[..., : sampling.top_k]
    ranked = np.take_along_axis(probabilities, order, axis=-1)
    mass_before = (ranked.cumsum(axis=-1) - ranked) / ranked.sum(axis=-1, keepdims=True)
    # The 1e-6 lets 0.5 + 0.3 reach 0.8.
    in_nucleus = (mass_before < sampling.top_p - 1e-6) | (mass_before == 0)
    kept = np.zeros_like(probabilities)
    np.put_along_axis(kept, order, ranked * in_nucleus, axis=-1)
    return kept / kept.sum(axis=-1, keepdims=True)


def sample(
    weights: Float[Array, "*rows vocab"], rng: np.random.Generator
) -> Array | np.integer:
    """Lay the weights end to end, and see which one a random point falls on.

    All rows get the same point, so a text gets in a batch what it gets alone.
    """
    cumulative = weights.cumsum(axis=-1)
    return (cumulative < (1 - rng.random()) * cumulative[..., -1:]).sum(axis=-1)


def verify(
    draft: list[int],
    draft_probabilities: Sequence[Array] | None,
    probabilities: Float[Array, "draft_and_one vocab"],
    rng: np.random.Generator,
) -> list[int]:
    """Return the draft tokens up to the first rejection, and one more.

    Without `draft_probabilities`, each draft token had probability 1.
    """
    for index, token in enumerate(draft):
        p = probabilities[index]
        q = (
            draft_probabilities[index]
            if draft_probabilities
            else np.arange(len(p)) == token
        )
        if rng.random() * q[token] >= p[token]:  # accepted with probability p / q
            residual = (p - q).clip(min=0)
            return [*draft[:index], int(sample(residual, rng))]
    return [*draft, int(sample(probabilities[-1], rng))]
