"""These are the tasks of chapter 15: the online softmax, and tiles."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Case, Chapter, Task
from minitransformer.grading.tasks.common import draw, softmax

Summary = tuple[Any, Any, Any]

_JOINING = "concatenate", "concat", "vstack", "hstack"
_STARTS_AT_ZERO = (
    "Your running maximum starts at 0. "
    "If all the scores are far below that, every exponential underflows."
)


def _quarters(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Return numbers that float32 holds exactly, even beside 1000."""
    return rng.integers(-6, 7, shape) / 4


def _summary_cases(rng: np.random.Generator) -> list[Case]:
    def summary(top: float) -> Summary:
        return (
            top + rng.integers(1, 9) / 10,
            1 + rng.integers(1, 9) / 4,
            draw(rng, (3,)),
        )

    tops = (1, 2), (3, 0), (0, 900), (900, 0), (-900, -901)
    cases = [{"a": summary(a), "b": summary(b)} for a, b in tops]
    return [*cases, {"a": (2.0, *summary(0)[1:]), "b": (2.0, *summary(0)[1:])}]


def _merged(a: Summary, b: Summary, totals: int = 1, sums: int = 1) -> Summary:
    """Merge two states. A factor's power of 1 applies it, 0 forgets it, -1 inverts it."""
    top = max(a[0], b[0])
    first, second = np.exp(a[0] - top), np.exp(b[0] - top)
    return (
        top,
        a[1] * first**totals + b[1] * second**totals,
        a[2] * first**sums + b[2] * second**sums,
    )


def _second_not_rescaled(a: Summary, b: Summary) -> Summary:
    return _merged(a, (max(a[0], b[0]), *b[1:]))


def _divided(summary: Summary) -> Summary:
    return summary[0], summary[1], summary[2] / summary[1]


merge_summaries = Task(
    name="merge_summaries",
    points=2,
    cases=_summary_cases,
    oracle=_merged,
    misconceptions={
        "You add the two as they are, but they were measured from different maxima.": (
            lambda a, b: _merged(a, b, totals=0, sums=0)
        ),
        "row_sum is right. But acc was made with the old maximum too.": (
            lambda a, b: _merged(a, b, sums=0)
        ),
        "Your factor is above 1. Under a higher maximum, the old terms must shrink.": (
            lambda a, b: _merged(a, b, totals=-1, sums=-1)
        ),
        "Only a is rescaled. Either of the two may have the lower maximum.": _second_not_rescaled,
        "Only b is rescaled. Either of the two may have the lower maximum.": (
            lambda a, b: _second_not_rescaled(b, a)
        ),
        "acc is right. But row_sum was made with the old maximum too.": (
            lambda a, b: _merged(a, b, totals=0)
        ),
        "Each state is rescaled by the other one's factor.": (
            lambda a, b: _merged((b[0], *a[1:]), (a[0], *b[1:]))
        ),
        "You divide by row_sum. That waits until the last piece is in.": (
            lambda a, b: _divided(_merged(a, b))
        ),
    },
)

tiles_visited = Task(
    name="tiles_visited",
    points=1,
    oracle=lambda: sum(min(row + 1, 5) for row in range(32)),
    misconceptions={
        "That is every tile. Most hold no pair that the mask allows.": lambda: 32 * 32,
        "That is the causal triangle. The window hides more.": lambda: 32 * 33 // 2,
        "The first rows of tiles have fewer tiles to their left.": lambda: 32 * 5,
        "How far back does the first query of a tile see?": (
            lambda: sum(min(row + 1, 4) for row in range(32))
        ),
        "A window as wide as four tiles can touch more, and the first rows have fewer.": (
            lambda: 32 * 4
        ),
        "Your rows reach too far. Which is the first key that a tile's first query reads?": (
            lambda: sum(min(row + 1, 6) for row in range(32))
        ),
        "The window is causal: no tile above the diagonal is needed.": lambda: (
            2 * 150 - 32
        ),
        "That is one row of tiles.": lambda: 5,
    },
)


def _gaps(row: int, column: int, size: int) -> Array:
    return np.subtract.outer(np.arange(size) + row, np.arange(size) + column)


def _allowed(gaps: Array, window: int) -> Array:
    return (gaps >= 0) & (gaps < window)


tile_mask = Task(
    name="tile_mask",
    points=2,
    cases=lambda rng: [
        {"row": row, "column": column, "size": size, "window": window}
        for row, column, size, window in (
            (2, 0, 2, 9),
            (6, 3, 3, 4),
            (4, 4, 4, int(rng.integers(1, 4))),
            (0, 3, 3, 5),
            (9, 0, 3, 4),
        )
    ],
    oracle=lambda row, column, size, window: _allowed(_gaps(row, column, size), window),
    buggy=lambda row, column, size, window: _allowed(_gaps(0, 0, size), window),
    misconceptions={
        "Every tile gets the same mask, as if it stood on the diagonal.": (
            lambda row, column, size, window: _allowed(_gaps(0, 0, size), window)
        ),
        "The queries have their true positions now. What about the keys?": (
            lambda row, column, size, window: _allowed(_gaps(row, 0, size), window)
        ),
        "The keys have their true positions now. What about the queries?": (
            lambda row, column, size, window: _allowed(_gaps(0, column, size), window)
        ),
        "row belongs to the queries, and column to the keys. You have exchanged them.": (
            lambda row, column, size, window: _allowed(_gaps(column, row, size), window)
        ),
        "Tiles below the diagonal are all in the past, "
        "but the window can still hide a part of them.": (
            lambda row, column, size, window: (
                _allowed(_gaps(0, 0, size), window)
                if row == column
                else np.full((size, size), row > column)
            )
        ),
        "row and column count tokens already. Do not multiply them by the size.": (
            lambda row, column, size, w: _allowed(
                _gaps(row * size, column * size, size), w
            )
        ),
    },
)


def _mixed(outputs: Array, weights: Array) -> Array:
    return ((weights / weights.sum(axis=0))[..., None] * outputs).sum(axis=0)


join_parts = Task(
    name="join_parts",
    points=2,
    torch=True,
    gradients=False,
    tolerance=1e-3,
    cases=lambda rng: [
        {
            "outputs": draw(rng, shape),
            "log_totals": rng.permutation(shape[0] * shape[1]).reshape(shape[:2]) / 4
            + level,
        }
        for shape, level in (
            ((2, 1, 3), 1),
            ((3, 3, 3), 1),
            ((3, 4, 5), 1),
            ((3, 4, 5), 200),
            ((4, 2, 3), np.array([200, 0])),
        )
    ],
    oracle=lambda outputs, logs: (softmax(logs, 0)[..., None] * outputs).sum(axis=0),
    misconceptions={
        "The parts count equally. A part with a larger logsumexp should count for more.": (
            lambda outputs, logs: outputs.mean(axis=0)
        ),
        "You weigh by the logs themselves. "
        "A part's weight goes by its sum of exponentials.": _mixed,
        "Your weights sum to 1 over the queries. They should do so over the parts.": (
            lambda outputs, logs: (softmax(logs, 1)[..., None] * outputs).sum(axis=0)
        ),
        "Each query needs its own maximum: with one for all, others underflow.": (
            lambda outputs, logs: _mixed(outputs, np.exp(logs - logs.max()))
        ),
        "The weights are not divided by their sum over the parts.": (
            lambda outputs, logs: (np.exp(logs - logs.max(0))[..., None] * outputs).sum(
                0
            )
        ),
        "The weights already sum to 1, so the parts are added, and not averaged.": (
            lambda outputs, logs: _mixed(outputs, softmax(logs, 0)) / len(logs)
        ),
        "Small logsumexps work, but exp(200) overflows in float32.": (
            lambda outputs, logs: _mixed(outputs, np.exp(logs))
        ),
    },
)


def _vocabularies(rng: np.random.Generator) -> list[Case]:
    cases = []
    # A last feature adds levels[token] * signs[tile] to each logit.
    for sizes, targets, levels, signs in (
        ((2, 1), [0], [1], (0, 3)),
        ((3, 3), [3, 2, 5], [1, 1, 1], (1, 0)),
        ((2, 5, 1), [7, 0, 2, 6], [1, 1, -1, -1], (0, 2, 4)),
        ((2, 3), [1, 4], [-2000, -2000], (1, 1)),
        ((2, 3, 2), [0, 1, 5], [1000, -1000, -1000], (1, 0, -1)),
    ):
        tiles = [
            np.c_[_quarters(rng, (size, 2)), np.full(size, sign)]
            for size, sign in zip(sizes, signs, strict=True)
        ]
        hidden = np.c_[_quarters(rng, (len(targets), 2)), levels]
        cases.append({"hidden": hidden, "tiles": tiles, "targets": np.array(targets)})
    return cases


def _logsumexp(logits: Array, top: Any = None) -> Array:
    top = logits.max(axis=-1) if top is None else top
    return top + np.log(np.exp(logits.T - top).sum(axis=0))


def _tiled_loss(
    hidden: Array,
    tiles: list[Array],
    targets: Array,
    total: Callable[[list[Array]], Array] = lambda parts: _logsumexp(np.hstack(parts)),
) -> Array:
    """Compute the loss. `total` makes each token's logsumexp from the tiles of logits."""
    chosen = np.sum(hidden * np.vstack(tiles)[targets], axis=-1)
    return total([hidden @ tile.T for tile in tiles]) - chosen


def _subtracting(top: Callable[[Array], Any]) -> Callable[..., Array]:
    return partial(
        _tiled_loss, total=lambda parts: _logsumexp(z := np.hstack(parts), top(z))
    )


def _never_rescaled(parts: list[Array]) -> Array:
    tops = np.maximum.accumulate([part.max(axis=-1) for part in parts])
    sums = [
        np.exp(part.T - top).sum(axis=0) for part, top in zip(parts, tops, strict=True)
    ]
    return tops[-1] + np.log(sum(sums))


def _own_tile(hidden: Array, tiles: list[Array], targets: Array) -> Array:
    owner = np.searchsorted(np.cumsum([len(tile) for tile in tiles]), targets, "right")
    return _tiled_loss(
        hidden,
        tiles,
        targets,
        lambda parts: np.choose(owner, list(map(_logsumexp, parts))),
    )


tiled_cross_entropy = Task(
    name="tiled_cross_entropy",
    points=3,
    forbidden=_JOINING,
    tolerance=1e-3,
    cases=_vocabularies,
    oracle=_tiled_loss,
    misconceptions={
        "When the maximum rises, the sum so far was made with the old one, and must be rescaled.": (
            partial(_tiled_loss, total=_never_rescaled)
        ),
        "The maximum was subtracted inside the sum, and is missing from your logsumexp.": partial(
            _tiled_loss,
            total=lambda parts: _logsumexp(z := np.hstack(parts)) - z.max(-1),
        ),
        "You add the tiles' logsumexps. It is their sums of exponentials that add.": (
            partial(
                _tiled_loss,
                total=lambda parts: np.sum(list(map(_logsumexp, parts)), axis=0),
            )
        ),
        "Your softmax covers only the target's own tile. "
        "It must cover the whole vocabulary.": _own_tile,
        "Only the last tile is in your logsumexp.": partial(
            _tiled_loss, total=lambda parts: _logsumexp(parts[-1])
        ),
        "Small logits work, and large ones overflow. Keep a running maximum.": _subtracting(
            lambda z: 0
        ),
        _STARTS_AT_ZERO: _subtracting(lambda z: z.max(axis=-1, initial=0)),
        "These are logits, and not attention scores: nothing is divided by a square root.": (
            lambda hidden, *rest: _tiled_loss(hidden / hidden.shape[1] ** 0.5, *rest)
        ),
        "You return the mean. The task asks for each token's own loss.": lambda *given: (
            _tiled_loss(*given).mean()
        ),
        "You take the log of a probability, which can underflow to 0. "
        "Stay with logits and their logsumexp.": (
            lambda *given: -np.log(np.exp(-_tiled_loss(*given)))
        ),
    },
)


CHAPTER = Chapter(
    number=15,
    version=2,
    tasks=[merge_summaries, tiles_visited, tile_mask, join_parts, tiled_cross_entropy],
)
