"""Only exercise files of version 1 hold these tasks of chapter 09."""

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Task
from minitransformer.grading.tasks.ch09_backward import (
    _AUTOGRAD,
    linear_backward,
    target_gradient,
)
from minitransformer.grading.tasks.common import draw, drawn, softmax


def _scattered(d_y: Array, ids: Array, rows: int) -> Array:
    return np.eye(rows)[ids].T @ d_y


def _last_only(d_y: Array, ids: Array, rows: int) -> Array:
    d_table = np.zeros((rows, d_y.shape[1]))
    d_table[ids] = d_y
    return d_table


embedding_backward = Task(
    name="embedding_backward",
    points=2,
    cases=lambda rng: [
        {"d_y": draw(rng, (len(ids), 2)) + 0.05, "ids": np.array(ids), "rows": rows}
        for ids, rows in (
            ([1, 0, 1], 4),
            ([1, 1, 1], 2),
            ([*rng.integers(5, size=6), 2], 6),
        )
    ],
    oracle=_scattered,
    buggy=_last_only,
    misconceptions={
        "A token that occurs twice still gets only the gradient of its last use.": _last_only,
        "You average the uses of a token. The gradients of its uses add up.": (
            lambda d_y, ids, rows: (
                _scattered(d_y, ids, rows)
                / np.bincount(ids, minlength=rows).clip(1)[:, None]
            )
        ),
    },
)


def _unit(
    d_y: Array, x: Array, along: float = 1, power: int = 1, eps: float = 0
) -> Array:
    length = np.sqrt(np.sum(x**2, axis=-1, keepdims=True) + eps)
    return (
        d_y - along * x * np.sum(d_y * x, -1, keepdims=True) / length**2
    ) / length**power


unit_backward = Task(
    name="unit_backward",
    points=3,
    cases=lambda rng: [
        {"d_y": draw(rng, shape) + 0.05, "x": (draw(rng, shape) + 0.04) * size}
        for shape, size in (((1, 2), 0.25), ((3, 3), 0.25), ((3, 5), 0.02))
    ],
    oracle=_unit,
    misconceptions={
        "You treat the length as a constant. It depends on x too.": (
            lambda d_y, x: _unit(d_y, x, along=0)
        ),
        "That is RMSNorm's mean. A length is made from a sum.": (
            lambda d_y, x: _unit(d_y, x, along=1 / x.shape[-1])
        ),
        "The direction is right. But a long x turns less for the same small change.": (
            lambda d_y, x: _unit(d_y, x, power=0)
        ),
        "Nearly: this length has no epsilon.": lambda d_y, x: _unit(d_y, x, eps=1e-5),
        "The part along x should be taken out, and you add it.": (
            lambda d_y, x: _unit(d_y, x, along=-1)
        ),
    },
)


def _d_q(
    d_y: Array, q: Array, k: Array, v: Array, *, average: float = 1, scalings: int = 1
) -> Array:
    scale = q.shape[-1] ** -0.5
    weights, d_weights = softmax(q @ k.T * scale), d_y @ v.T
    mean = np.sum(weights * d_weights, axis=-1, keepdims=True)
    return weights * (d_weights - average * mean) @ k * scale**scalings


def _own_slopes(d_y: Array, q: Array, k: Array, v: Array) -> Array:
    weights = softmax(q @ k.T / np.sqrt(q.shape[-1]))
    return weights * (1 - weights) * (d_y @ v.T) @ k / np.sqrt(q.shape[-1])


query_backward = Task(
    name="query_backward",
    points=2,
    torch=True,
    gradients=False,
    forbidden=_AUTOGRAD,
    cases=drawn(
        {"d_y": (1, 1), "q": (1, 2), "k": (3, 2), "v": (3, 1)},
        {"d_y": (3, 3), "q": (3, 3), "k": (3, 3), "v": (3, 3)},
        {"d_y": (2, 3), "q": (2, 4), "k": (5, 4), "v": (5, 3)},
    ),
    oracle=_d_q,
    misconceptions={
        "The scores were divided by the square root of dim, and so is their gradient.": (
            lambda *arrays: _d_q(*arrays, scalings=0)
        ),
        "Raising one score lowers the other weights. Your softmax step leaves that out.": (
            lambda *arrays: _d_q(*arrays, average=0)
        ),
        "That is each weight's derivative for its own score. It moves the others too.": _own_slopes,
    },
)


EARLIER = {
    1: [
        linear_backward,
        target_gradient,
        embedding_backward,
        unit_backward,
        query_backward,
    ]
}
