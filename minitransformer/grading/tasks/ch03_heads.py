"""These are the tasks of chapter 03: splitting, measuring and switching off heads."""

import math
from typing import Any

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.drivers import Flaw, run_module
from minitransformer.grading.task import Case, Chapter, Task
from minitransformer.grading.tasks.common import (
    FUSED_ATTENTION,
    draw,
    drawn,
    scores_of,
    softmax,
)


def _split(x: Array, heads: int) -> Array:
    return np.stack(np.split(x, heads, axis=-1), axis=1)


def _merge(x: Array) -> Array:
    return np.concatenate(list(x.swapaxes(0, 1)), axis=-1)


def _bare_split(x: Array, heads: int) -> Array:
    return x.reshape(len(x), heads, x.shape[1], -1)


def _bare_merge(x: Array) -> Array:
    return x.reshape(len(x), x.shape[2], -1)


split_heads = Task(
    name="split_heads",
    points=2,
    cases=lambda rng: [
        {"x": draw(rng, shape), "heads": heads}
        for shape, heads in (
            ((1, 3, 4), 2),
            ((1, 2, 4), 2),
            ((2, 1, 3), 1),
            ((2, 5, 12), 3),
        )
    ],
    oracle=_split,
    misconceptions={
        "The shape is right, but a bare reshape cut the tokens up: a head gets all of "
        "some tokens, instead of a slice of each.": _bare_split,
        "The slices are right, but the heads axis still comes after the time axis.": (
            lambda x, heads: x.reshape(*x.shape[:2], heads, -1)
        ),
        "Your heads take features in turns (0, 2, 4, ...). Each should get one unbroken "
        "slice.": lambda x, heads: x.reshape(*x.shape[:2], -1, heads).transpose(
            0, 3, 1, 2
        ),
        "The heads axis is first. It belongs after the batch axis.": (
            lambda x, heads: _split(x, heads).swapaxes(0, 1)
        ),
        "You swapped the last two axes, so the features come before the heads.": (
            lambda x, heads: x.reshape(*x.shape[:2], heads, -1).mT
        ),
    },
)

grouped_weight_count = Task(
    name="grouped_weight_count",
    points=1,
    oracle=lambda: 2 * 512 * 512 + 2 * 512 * 128,
    misconceptions={
        "That is the count with 8 KV heads. Two of the four matrices shrink.": (
            lambda: 4 * 512 * 512
        ),
        "You have counted queries, keys and values. One matrix is missing.": (
            lambda: 512 * 512 + 2 * 512 * 128
        ),
        "The output projection does not shrink: each query head still has an output.": (
            lambda: 512 * 512 + 3 * 512 * 128
        ),
        "Only keys and values are shared; there are still 8 query heads.": (
            lambda: 4 * 512 * 128
        ),
        "You have half of the key and value parameters. There are 2 KV heads, and each "
        "has a key and a value projection.": (lambda: 2 * 512 * 512 + 512 * 128),
        "You gave the layer 4 KV heads. That is the size of a group; there are 2 groups.": (
            lambda: 2 * 512 * 512 + 2 * 512 * 256
        ),
        "The key and value matrices have fewer outputs, but still read the whole width.": (
            lambda: 2 * 512 * 512 + 2 * 128 * 128
        ),
        "You have counted the biases too.": lambda: 2 * 513 * 512 + 2 * 513 * 128,
    },
)


def _back(weights: Array) -> Array:
    """Return how far each key (column) lies behind each query (row)."""
    position = np.arange(weights.shape[-1])
    return position[:, None] - position


def _per_query(weights: Array) -> Array:
    return (weights * abs(_back(weights))).sum(axis=-1)


attention_distance = Task(
    name="attention_distance",
    points=2,
    cases=lambda rng: [
        {"weights": softmax(draw(rng, (*front, time, time)))}
        for front, time in (((2,), 3), ((3,), 1), ((4,), 4), ((2, 3), 5))
    ],
    oracle=lambda weights: _per_query(weights).mean(axis=-1),
    misconceptions={
        "Looking back and looking ahead cancel. A distance has no sign.": (
            lambda w: (w * _back(w)).sum(axis=-1).mean(axis=-1)
        ),
        "Looking ahead and looking back cancel. A distance is never negative.": (
            lambda w: -(w * _back(w)).sum(axis=-1).mean(axis=-1)
        ),
        "You take the mean over the keys too. A row's weights already sum to 1, so its "
        "weighted average is a sum.": lambda w: (w * abs(_back(w))).mean(axis=(-2, -1)),
        "You sum over the queries, where a mean is wanted.": (
            lambda w: _per_query(w).sum(axis=-1)
        ),
        "That is one distance for each query. They are still to be averaged.": _per_query,
        "That is one number for all heads together. Each head has its own.": (
            lambda w: _per_query(w).mean()
        ),
        "You count only each query's top key. Every key counts, by its weight.": (
            lambda w: abs(w.argmax(axis=-1) - np.arange(w.shape[-1])).mean(axis=-1)
        ),
        "You average the keys' positions, not their distances from the query.": (
            lambda w: (w @ np.arange(w.shape[-1])).mean(axis=-1)
        ),
        "You use @ where each weight should meet only its own distance.": (
            lambda w: (w @ abs(_back(w))).sum(axis=-1).mean(axis=-1)
        ),
    },
)


def _cut(qkv: Array, heads: int, kv_heads: int) -> tuple[Array, ...]:
    every = _split(qkv, heads + 2 * kv_heads)
    return tuple(np.split(every, [heads, heads + kv_heads], axis=1))


def _resplit(parts: Any, *counts: int) -> tuple[Array, ...]:
    return tuple(_split(part, n) for part, n in zip(parts, counts, strict=True))


def _sizes_for_places(qkv: Array, heads: int, kv_heads: int) -> tuple[Array, ...]:
    dim = qkv.shape[-1] // (heads + 2 * kv_heads)
    parts = np.split(qkv, [heads * dim, kv_heads * dim], axis=-1)
    return _resplit(parts, heads, kv_heads, kv_heads)


split_qkv = Task(
    name="split_qkv",
    points=2,
    builds_on=("split_heads",),
    cases=lambda rng: [
        {
            "qkv": draw(rng, (batch, time, (h + 2 * kv) * dim)),
            "heads": h,
            "kv_heads": kv,
        }
        for batch, time, h, kv, dim in (
            (1, 1, 2, 1, 2),
            (1, 3, 4, 1, 2),
            (1, 3, 2, 2, 4),
            (2, 5, 9, 3, 4),
        )
    ],
    oracle=_cut,
    buggy=lambda qkv, h, kv: _resplit(np.split(qkv, 3, axis=-1), h, kv, kv),
    misconceptions={
        "You still cut into three equal parts, so the heads differ in size. The queries "
        "take more of the features than the keys do.": (
            lambda qkv, h, kv: _resplit(np.split(qkv, 3, axis=-1), kv, kv, kv)
        ),
        "Your keys are empty. np.split takes the places at which to cut, not the sizes "
        "of the parts.": _sizes_for_places,
        "The cuts are right, but keys and values are split into too many heads.": (
            lambda qkv, h, kv: _resplit(map(_merge, _cut(qkv, h, kv)), h, h, h)
        ),
        "You repeat each KV head for its group. Return each one once.": (
            lambda qkv, h, kv: tuple(
                part.repeat(h // part.shape[1], axis=1) for part in _cut(qkv, h, kv)
            )
        ),
        "Your keys and values have changed places.": (
            lambda qkv, h, kv: tuple(_cut(qkv, h, kv)[part] for part in (0, 2, 1))
        ),
        "The cuts are right, but the parts are no longer split into heads.": (
            lambda qkv, h, kv: tuple(map(_merge, _cut(qkv, h, kv)))
        ),
    },
)


def _contributions(heads: Array, weight: Array) -> Array:
    return heads @ np.stack(np.split(weight, heads.shape[1], axis=1)).mT


head_contributions = Task(
    name="head_contributions",
    points=2,
    cases=drawn(
        {"heads": (1, 2, 1, 2), "weight": (4, 4)},
        {"heads": (1, 2, 3, 4), "weight": (5, 8)},
        {"heads": (2, 3, 5, 4), "weight": (7, 12)},
    ),
    oracle=_contributions,
    misconceptions={
        "That is the sum over the heads, the layer's usual output. Keep them apart.": (
            lambda heads, w: _merge(heads) @ w.T
        ),
        "You cut the matrix by rows. It is stored as (outputs, inputs), and a head is a "
        "slice of the inputs.": lambda heads, w: _contributions(heads, w.T),
        "You reshaped the matrix straight to (heads, width, dim). A reshape keeps the "
        "numbers in order, so a head gets rows and not its columns.": (
            lambda heads, w: heads @ w.reshape(heads.shape[1], len(w), -1).mT
        ),
        "You reshaped the matrix straight to (heads, dim, width). That cuts up its "
        "rows, which are the outputs; a head owns columns.": (
            lambda heads, w: heads @ w.reshape(heads.shape[1], -1, len(w))
        ),
        "Your heads take the columns in turns. Each owns one unbroken slice.": (
            lambda heads, w: heads @ w.reshape(len(w), -1, heads.shape[1]).T
        ),
        "Every head goes through the first head's columns.": (
            lambda heads, w: heads @ w[:, : heads.shape[-1]].T
        ),
        "The numbers are right, but the heads axis comes after the time axis.": (
            lambda heads, w: _contributions(heads, w).swapaxes(1, 2)
        ),
        "The numbers are right, but the heads axis comes before the batch axis.": (
            lambda heads, w: _contributions(heads, w).swapaxes(0, 1)
        ),
    },
)


def _run_gated(answer: Any, x: Any, heads: int, weights: Case) -> Any:
    module = answer(x.shape[-1], heads)
    output = run_module(module, weights, x)
    if module.gates.tolist() != [1] * heads:
        raise Flaw("Your gates must start at 1, so that a new layer uses every head.")
    return output


def _gated_cases(rng: np.random.Generator) -> list[Case]:
    cases = []
    for shape, gates in (
        ((1, 3, 4), [1, 0]),
        ((1, 2, 4), [0.5, 2]),
        ((2, 5, 12), [1, 0, 0.5]),
    ):
        weights = {"gates": np.array(gates, float)}
        for name in ("query", "key", "value", "output"):
            weights[f"{name}.weight"] = draw(rng, (shape[-1], shape[-1])) / 2
            weights[f"{name}.bias"] = draw(rng, shape[-1:])
        cases.append({"x": draw(rng, shape), "heads": len(gates), "weights": weights})
    return cases


def _linear(x: Array, weights: Case, name: str) -> Array:
    return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


def _heads(
    x: Array,
    count: int,
    weights: Case,
    scale: Any = 1,
    axis: int = -1,
    split: Any = _split,
) -> Array:
    q, k, v = (split(_linear(x, weights, n), count) for n in ("query", "key", "value"))
    return softmax(scores_of(q, k) * scale, axis) @ v


def _gate(heads: Array, weights: Case, merge: Any = _merge) -> Array:
    return _linear(merge(heads * weights["gates"][:, None, None]), weights, "output")


def _ungated(heads: Array, weights: Case) -> Array:
    return _linear(_merge(heads), weights, "output")


gated_heads = Task(
    name="GatedHeads",
    points=3,
    torch=True,
    forbidden=FUSED_ATTENTION,
    driver=_run_gated,
    cases=_gated_cases,
    oracle=lambda x, h, w: _gate(_heads(x, h, w), w),
    misconceptions={
        "The attention is right, but the gates have no effect.": (
            lambda x, h, w: _ungated(_heads(x, h, w), w)
        ),
        "You gate the scores. A head whose scores are all 0 still writes the plain "
        "average of its values.": lambda x, h, w: _ungated(
            _heads(x, h, w, scale=w["gates"][:, None, None]), w
        ),
        "You gate slices of the layer's output. After the output projection, the heads "
        "are already mixed.": lambda x, h, w: (
            _ungated(_heads(x, h, w), w) * w["gates"].repeat(x.shape[-1] // h)
        ),
        "Your gates line up with the features, not with the heads. Print both shapes.": (
            lambda x, h, w: _ungated(_heads(x, h, w) * w["gates"], w)
        ),
        "The output projection is not used.": (
            lambda x, h, w: _merge(_heads(x, h, w) * w["gates"][:, None, None])
        ),
        "You scale by the model's width. A head's dot products have only d_k terms.": (
            lambda x, h, w: _gate(_heads(x, h, w, scale=h**-0.5), w)
        ),
        "The dot products are not scaled.": (
            lambda x, h, w: _gate(_heads(x, h, w, scale=math.sqrt(x.shape[-1] / h)), w)
        ),
        "Your softmax runs over the queries, not over the keys.": (
            lambda x, h, w: _gate(_heads(x, h, w, axis=-2), w)
        ),
        "You merge the heads by a bare reshape, so a row holds pieces of several tokens.": (
            lambda x, h, w: _gate(_heads(x, h, w), w, merge=_bare_merge)
        ),
        "You split and merge by bare reshapes, so a head gets all of some tokens, "
        "instead of a slice of each.": (
            lambda x, h, w: _gate(_heads(x, h, w, split=_bare_split), w, _bare_merge)
        ),
    },
)


CHAPTER = Chapter(
    number=3,
    version=2,
    tasks=[
        split_heads,
        grouped_weight_count,
        attention_distance,
        split_qkv,
        head_contributions,
        gated_heads,
    ],
)
