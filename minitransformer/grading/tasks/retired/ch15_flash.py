"""Only exercise files of version 1 hold these tasks of chapter 15."""

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Case, Task
from minitransformer.grading.tasks.ch15_flash import (
    _JOINING,
    _STARTS_AT_ZERO,
    _quarters,
    join_parts,
    merge_summaries,
    tile_mask,
    tiles_visited,
)
from minitransformer.grading.tasks.common import draw, scores_of, softmax


def _stream_cases(rng: np.random.Generator) -> list[Case]:
    cases = []
    for queries, sizes, scale in (
        (1, (1, 2), 1),
        (3, (2, 5, 1), 1),
        (3, (2, 2, 5), 900),
    ):
        tiles = [(draw(rng, (size, 4)), draw(rng, (size, 6))) for size in sizes]
        q = draw(rng, (queries, 4)) * scale
        tiles[-1][0][-1] = 3 * np.sign(q[0]) + 0.1  # the best key comes last
        cases.append({"q": q, "tiles": tiles})
    # All scores near -2000; and a first tile far above the second.
    for levels in (-1000, -1000), (1000, -1000):
        tiles = [
            (level + _quarters(rng, (2, 4)), draw(rng, (2, 6))) for level in levels
        ]
        cases.append({"q": np.ones((1, 4)), "tiles": tiles})
    return cases


def _so_far(q: Array, tiles: list[tuple[Array, Array]]) -> list[Array]:
    keys, values = zip(*tiles, strict=True)
    return [
        softmax(scores_of(q, np.vstack(keys[:count]))) @ np.vstack(values[:count])
        for count in range(1, len(tiles) + 1)
    ]


def _each_alone(q: Array, tiles: list[tuple[Array, Array]]) -> Array:
    return np.array([softmax(scores_of(q, k)) @ v for k, v in tiles])


def _naive(q: Array, tiles: list[tuple[Array, Array]]) -> Array:
    exps = [np.exp(scores_of(q, k)) for k, _ in tiles]
    sums = np.cumsum([e @ v for e, (_, v) in zip(exps, tiles, strict=True)], axis=0)
    return sums / np.cumsum([e.sum(axis=-1, keepdims=True) for e in exps], axis=0)


def _one_maximum(q: Array, tiles: list[tuple[Array, Array]]) -> Array:
    outputs = []
    for count in range(1, len(tiles) + 1):
        k, v = (np.vstack(each) for each in zip(*tiles[:count], strict=True))
        exps = np.exp(scores_of(q, k) - scores_of(q, k).max())
        outputs.append(exps @ v / exps.sum(axis=-1, keepdims=True))
    return np.array(outputs)


def _from_zero(q: Array, tiles: list[tuple[Array, Array]]) -> Array:
    outputs = []
    for count in range(1, len(tiles) + 1):
        k, v = (np.vstack(each) for each in zip(*tiles[:count], strict=True))
        scores = scores_of(q, k)
        exps = np.exp(scores - scores.max(axis=-1, keepdims=True, initial=0))
        outputs.append(exps @ v / exps.sum(axis=-1, keepdims=True))
    return np.array(outputs)


running_attention = Task(
    name="running_attention",
    points=3,
    forbidden=_JOINING,
    cases=_stream_cases,
    oracle=lambda q, tiles: np.array(_so_far(q, tiles)),
    misconceptions={
        "Each result uses one tile alone. It should cover all the tiles so far.": _each_alone,
        "You average the tiles' outputs equally, but high scores should count for more.": (
            lambda q, tiles: (
                _each_alone(q, tiles).cumsum(axis=0)
                / np.arange(1, len(tiles) + 1)[:, None, None]
            )
        ),
        "The scores are not divided by the square root of dim.": (
            lambda q, tiles: np.array(_so_far(2 * q, tiles))
        ),
        "Each query needs its own maximum: with one for all, others underflow.": _one_maximum,
        "Small scores work, and large ones overflow. Keep a running maximum.": _naive,
        _STARTS_AT_ZERO: _from_zero,
    },
)


EARLIER = {
    1: [merge_summaries, tiles_visited, running_attention, tile_mask, join_parts]
}
