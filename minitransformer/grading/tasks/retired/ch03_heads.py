"""Only exercise files of version 1 hold these tasks of chapter 03."""

import math

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Case, Task
from minitransformer.grading.tasks.ch03_heads import (
    _bare_merge,
    _merge,
    _split,
    grouped_weight_count,
    split_heads,
)
from minitransformer.grading.tasks.common import (
    FUSED_ATTENTION,
    draw,
    drawn,
    scores_of,
    softmax,
)

merge_heads = Task(
    name="merge_heads",
    points=1,
    cases=drawn({"x": (1, 2, 3, 2)}, {"x": (2, 3, 5, 4)}),
    oracle=_merge,
    buggy=_bare_merge,
    misconceptions={
        "The shape is right, but a row holds pieces of several tokens. Try it on "
        "np.arange, and see where each number goes.": _bare_merge,
        "Each row now holds one token, but its heads are interleaved, not end to end.": (
            lambda x: x.transpose(0, 2, 3, 1).reshape(len(x), x.shape[2], -1)
        ),
        "Swap the axes first, and reshape afterwards.": lambda x: x.reshape(
            len(x), x.shape[2], -1
        ).swapaxes(1, 2),
    },
)


def _cross(
    x: Array,
    source: Array,
    w_q: Array,
    w_k: Array,
    w_v: Array,
    heads: int,
    scale: float = 1,
) -> Array:
    q, k, v = (_split(each, heads) for each in (x @ w_q, source @ w_k, source @ w_v))
    return _merge(softmax(scores_of(q, k) * scale) @ v)


def _cross_cases(rng: np.random.Generator) -> list[Case]:
    return [
        {
            "x": draw(rng, (batch, time, width)),
            "source": draw(rng, (batch, keys, width)),
        }
        | {name: draw(rng, (width, width)) / 2 for name in ("w_q", "w_k", "w_v", "w_o")}
        | {"heads": heads}
        for batch, time, keys, width, heads in ((1, 2, 3, 4, 2), (2, 5, 7, 12, 3))
    ]


cross_attention = Task(
    name="cross_attention",
    points=3,
    builds_on=("split_heads", "merge_heads"),
    forbidden=FUSED_ATTENTION,
    cases=_cross_cases,
    oracle=lambda x, s, q, k, v, o, heads: _cross(x, s, q, k, v, heads) @ o,
    misconceptions={
        "The source is never read: this is self-attention.": (
            lambda x, s, q, k, v, o, heads: _cross(x, x, q, k, v, heads) @ o
        ),
        "You get one row for each source token, so your queries come from the source.": (
            lambda x, s, q, k, v, o, heads: _cross(s, x, q, k, v, heads) @ o
        ),
        "The heads are right, but the output projection is missing.": (
            lambda x, s, q, k, v, o, heads: _cross(x, s, q, k, v, heads)
        ),
        "You transpose the matrices, as the lesson did. Here each is used as tokens @ w.": (
            lambda x, s, q, k, v, o, heads: _cross(x, s, q.T, k.T, v.T, heads) @ o.T
        ),
        "You scale by the model's width. A head's dot products have only d_k terms.": (
            lambda x, s, q, k, v, o, heads: (
                _cross(x, s, q, k, v, heads, heads**-0.5) @ o
            )
        ),
        "This is one wide head: there is a single softmax where there should be several.": (
            lambda x, s, q, k, v, o, heads: _cross(x, s, q, k, v, 1) @ o
        ),
    },
)


def _best(weights: Array, offset: int) -> tuple[int, int]:
    scores = np.diagonal(weights, offset, axis1=2, axis2=3).mean(axis=-1)
    return divmod(int(scores.argmax()), weights.shape[1])


def _offset_cases(rng: np.random.Generator) -> list[Case]:
    cases = []
    for layers, heads, time, offset in ((2, 3, 4, -1), (3, 4, 6, 2), (4, 5, 7, -3)):
        scores = draw(rng, (layers * heads, time, time)) / 2
        steady, opposite, spiky, wrapping = rng.choice(layers * heads, 4, replace=False)
        scores[steady] += 5 * np.eye(time, k=offset)
        scores[opposite] += 4 * np.eye(time, k=-offset)
        scores[wrapping] += 3 * np.eye(time, k=offset)
        scores[wrapping] += 9 * np.eye(time, k=offset - np.sign(offset) * time)
        scores[spiky] -= 4 * np.eye(time, k=offset)
        scores[spiky, 3, 3 + offset] = 12
        weights = softmax(scores).reshape(layers, heads, time, time)
        cases.append({"weights": weights, "offset": offset})
    return cases


find_offset_head = Task(
    name="find_offset_head",
    points=2,
    cases=_offset_cases,
    oracle=_best,
    misconceptions={
        "You found the head that looks the other way. The query is the row.": (
            lambda weights, offset: _best(weights, -offset)
        ),
        "That is the head's place in a flattened table. Return (layer, head).": (
            lambda w, offset: np.diagonal(w, offset, 2, 3).mean(axis=-1).argmax()
        ),
        "Your keys wrap round from one end of the text to the other. Leave out the "
        "queries that have no key at this offset; note that index -1 is no error.": (
            lambda weights, offset: _best(np.roll(weights, -offset, axis=-1), 0)
        ),
        "You rank heads by their single largest weight, not by their mean.": (
            lambda w, offset: divmod(
                np.diagonal(w, offset, 2, 3).max(-1).argmax(), w.shape[1]
            )
        ),
    },
)


def _grouped(q: Array, k: Array, v: Array, reads: Array, scale: float = 1) -> Array:
    return softmax(scores_of(q, k[:, reads]) * scale) @ v[:, reads]


def _groups(q: Array, k: Array) -> Array:
    return np.arange(q.shape[1]) // (q.shape[1] // k.shape[1])


grouped_attention = Task(
    name="grouped_attention",
    points=3,
    torch=True,
    forbidden=FUSED_ATTENTION,
    cases=drawn(
        {"q": (1, 4, 1, 2), "k": (1, 2, 3, 2), "v": (1, 2, 3, 2)},
        {"q": (1, 3, 2, 4), "k": (1, 1, 5, 4), "v": (1, 1, 5, 4)},
        {"q": (2, 6, 5, 4), "k": (2, 3, 7, 4), "v": (2, 3, 7, 4)},
    ),
    oracle=lambda q, k, v: _grouped(q, k, v, _groups(q, k)),
    misconceptions={
        "Your query heads read the KV heads in turns (0, 1, 0, 1). Neighbours should "
        "share: 0, 0, 1, 1.": (
            lambda q, k, v: _grouped(q, k, v, np.arange(q.shape[1]) % k.shape[1])
        ),
        "Every query head reads the first KV head.": (
            lambda q, k, v: _grouped(q, k, v, 0 * _groups(q, k))
        ),
        "The sharing is right, but the dot products are not scaled.": (
            lambda q, k, v: _grouped(q, k, v, _groups(q, k), math.sqrt(q.shape[-1]))
        ),
    },
)


EARLIER = {
    1: [
        split_heads,
        merge_heads,
        cross_attention,
        grouped_weight_count,
        find_offset_head,
        grouped_attention,
    ]
}
