"""Sampling: from logits to a token (chapter 13)."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from minitransformer.config.sampling import Sampling
from minitransformer.pytorch.attention import softmax
from minitransformer.pytorch.precision import at_least_float32


def next_token_probabilities(
    logits: Float[Tensor, "*rows vocab"], sampling: Sampling
) -> Float[Tensor, "*rows vocab"]:
    """Return the probabilities after temperature, top-k and top-p."""
    logits = at_least_float32(logits)
    if sampling.greedy:
        best = logits.argmax(dim=-1, keepdim=True)
        return torch.zeros_like(logits).scatter_(-1, best, 1)
    probabilities = softmax(logits / sampling.temperature)
    if sampling.top_k is None and sampling.top_p == 1:
        return probabilities
    order = torch.argsort(-probabilities, dim=-1, stable=True)[..., : sampling.top_k]
    ranked = probabilities.gather(-1, order)
    mass_before = (ranked.cumsum(dim=-1) - ranked) / ranked.sum(dim=-1, keepdim=True)
    # The 1e-6 lets 0.5 + 0.3 reach 0.8.
    in_nucleus = (mass_before < sampling.top_p - 1e-6) | (mass_before == 0)
    kept = torch.zeros_like(probabilities).scatter_(-1, order, ranked * in_nucleus)
    return kept / kept.sum(dim=-1, keepdim=True)


def sample(weights: Float[Tensor, "*rows vocab"], rng: np.random.Generator) -> Tensor:
    """Lay the weights end to end, and see which one a random point falls on.

    All rows get the same point, so a text gets in a batch what it gets alone. It
    comes from NumPy, whose random numbers are the same on every device.
    """
    cumulative = weights.cumsum(dim=-1)
    return (cumulative < (1 - rng.random()) * cumulative[..., -1:]).sum(dim=-1)


def verify(
    draft: list[int],
    draft_probabilities: Sequence[Tensor] | None,
    probabilities: Float[Tensor, "draft_and_one vocab"],
    rng: np.random.Generator,
) -> list[int]:
    """Return the draft tokens up to the first rejection, and one more.

    Without `draft_probabilities`, each draft token had probability 1.
    """
    for index, token in enumerate(draft):
        p = probabilities[index]
        if draft_probabilities:
            q = draft_probabilities[index]
        else:
            q = 1.0 * (torch.arange(len(p), device=p.device) == token)
        if rng.random() * q[token] >= p[token]:  # accepted with probability p / q
            residual = (p - q).clamp(min=0)
            return [*draft[:index], int(sample(residual, rng))]
    return [*draft, int(sample(probabilities[-1], rng))]
