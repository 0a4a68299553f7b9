"""Several chapters' tasks share these. Oracles do not use the twins that they rival."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Case

Shape = tuple[int, ...]

FUSED_ATTENTION = (
    "scaled_dot_product_attention",
    "scaled_dot_product_attention_math",
    "scaled_dot_product_flash_attention_for_cpu",
    "multi_head_attention_forward",
    "native_multi_head_attention",
    "flex_attention",
)


def draw(rng: np.random.Generator, shape: Shape) -> Array:
    """Return numbers with one decimal, which a student can follow by hand."""
    return rng.integers(-20, 21, shape) / 10


def drawn(*shapes: dict[str, Shape]) -> Callable[[np.random.Generator], list[Case]]:
    """Return a function that draws one case for each dict of shapes."""
    return lambda rng: [
        {name: draw(rng, shape) for name, shape in each.items()} for each in shapes
    ]


def softmax(scores: Array, axis: int = -1) -> Array:
    exps = np.exp(scores - np.max(scores, axis=axis, keepdims=True))
    return exps / exps.sum(axis=axis, keepdims=True)


def scores_of(q: Array, k: Array) -> Array:
    return q @ k.mT / np.sqrt(q.shape[-1])


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def gelu_tanh(x: Array) -> Array:
    return x * sigmoid(np.sqrt(8 / np.pi) * (x + 0.044715 * x**3))


def standardise(
    x: Array, eps: float = 1e-5, axis: int | None = -1, ddof: int = 0
) -> Array:
    spread = np.sqrt(x.var(axis, ddof=ddof, keepdims=True) + eps)
    return (x - x.mean(axis, keepdims=True)) / spread
