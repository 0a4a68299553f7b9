"""Only exercise files of version 1 hold these tasks of chapter 14."""

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Task
from minitransformer.grading.tasks.ch14_smaller_cache import cache_megabytes
from minitransformer.grading.tasks.common import FUSED_ATTENTION, draw, drawn, softmax


def _heads(weight: Array, groups: int, size: int) -> Array:
    """Return the weight as (groups, heads in a group, size, width)."""
    return np.array(np.split(weight, len(weight) // size)).reshape(
        groups, -1, size, weight.shape[1]
    )


def _neighbouring_rows(weight: Array, groups: int, size: int) -> Array:
    return weight.reshape(groups * size, -1, weight.shape[1]).mean(axis=1)


def _every_other(weight: Array, groups: int, size: int) -> Array:
    return weight.reshape(-1, groups * size, weight.shape[1]).mean(axis=0)


pool_kv = Task(
    name="pool_kv",
    points=2,
    cases=lambda rng: [
        {
            "weight": draw(rng, (heads * size, width)),
            "groups": groups,
            "head_size": size,
        }
        for heads, size, width, groups in ((2, 2, 1, 1), (6, 4, 5, 2), (3, 2, 6, 3))
    ],
    oracle=lambda *given: np.vstack(_heads(*given).mean(axis=1)),
    misconceptions={
        "You add the heads up. The new head should be their mean.": (
            lambda *given: np.vstack(_heads(*given).sum(axis=1))
        ),
        "You average neighbouring rows, which are different features of one head.": (
            _neighbouring_rows
        ),
        "You group every other head. A group's heads are neighbours.": (_every_other),
    },
)


def _slots(tokens: int, window: int) -> Array:
    held = np.full(window, -1)
    for position in range(tokens):
        held[position % window] = position
    return held


slot_positions = Task(
    name="slot_positions",
    integers=True,
    points=2,
    cases=lambda rng: [
        {"tokens": tokens, "window": window}
        for tokens, window in ((4, 3), (2, 4), (6, 3), (int(rng.integers(21, 25)), 5))
    ],
    oracle=_slots,
    misconceptions={
        "Those are the right tokens, in order. But a rolling cache never moves a key.": (
            lambda tokens, window: np.sort(_slots(tokens, window))
        ),
        "Those are the slots' own numbers. Which token was written there last?": (
            lambda tokens, window: np.arange(window)
        ),
        "Positions count from 0, so the newest is tokens - 1.": (
            lambda tokens, window: _slots(tokens + 1, window)
        ),
        "An empty slot holds -1, since 0 is a real position.": lambda tokens, window: (
            _slots(tokens, window).clip(min=0)
        ),
    },
)


def _band(length: int, low: int, high: int) -> Array:
    gap = np.subtract.outer(np.arange(length), np.arange(length))
    return (low <= gap) & (gap < high)


sliding_mask = Task(
    name="sliding_mask",
    points=2,
    cases=lambda rng: [
        {"length": length, "window": window}
        for length, window in ((3, 2), (4, 9), (7, int(rng.integers(1, 5))))
    ],
    oracle=lambda length, window: _band(length, 0, window),
    buggy=lambda length, window: _band(length, -window, window + 1),
    misconceptions={
        "The future is hidden now. Count the keys in the last row.": (
            lambda length, window: _band(length, 0, window + 1)
        ),
        "The window reaches back correctly now, but it also reaches forward.": (
            lambda length, window: _band(length, 1 - window, window)
        ),
        "Negative gaps are the future, and they pass your test too.": lambda length, window: (
            _band(length, -length, window)
        ),
    },
)


def _grouped(
    q: Array, keys: Array, values: Array, owner: Array, scale: float = 1
) -> Array:
    scores = np.einsum("hd,htd->ht", q, keys[owner]) * scale / np.sqrt(q.shape[-1])
    return np.einsum("ht,htd->hd", softmax(scores), values[owner])


def _owners(q: Array, keys: Array) -> Array:
    return np.arange(len(q)) // (len(q) // len(keys))


grouped_step = Task(
    name="grouped_step",
    points=3,
    torch=True,
    gradients=False,
    forbidden=(*FUSED_ATTENTION, "repeat", "repeat_interleave", "tile"),
    cases=drawn(
        {"q": (4, 2), "keys": (2, 3, 2), "values": (2, 3, 2)},
        {"q": (6, 4), "keys": (2, 5, 4), "values": (2, 5, 4)},
        {"q": (3, 2), "keys": (1, 4, 2), "values": (1, 4, 2)},
        {"q": (3, 3), "keys": (3, 3, 3), "values": (3, 3, 3)},
    ),
    oracle=lambda q, keys, values: _grouped(q, keys, values, _owners(q, keys)),
    misconceptions={
        "Your query heads take the KV heads in turn: 0, 1, 0, 1. It should be 0, 0, 1, 1.": (
            lambda q, keys, values: _grouped(
                q, keys, values, np.arange(len(q)) % len(keys)
            )
        ),
        "The scores are not divided by the square root of dim.": (
            lambda q, keys, values: _grouped(
                q, keys, values, _owners(q, keys), q.shape[-1] ** 0.5
            )
        ),
        "Right numbers; merge the groups back into (heads, dim).": lambda q, keys, values: (
            _grouped(q, keys, values, _owners(q, keys)).reshape(
                len(keys), -1, q.shape[-1]
            )
        ),
    },
)


EARLIER = {1: [cache_megabytes, sliding_mask, pool_kv, slot_positions, grouped_step]}
