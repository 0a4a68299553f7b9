"""Only exercise files of version 1 hold these tasks of chapter 12."""

from itertools import product

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Task
from minitransformer.grading.tasks.ch12_vision import cut_patches
from minitransformer.grading.tasks.common import drawn

score_factor = Task(
    name="score_factor",
    points=1,
    oracle=lambda: round((28 * 28 + 1) ** 2 / (14 * 14 + 1) ** 2),
    misconceptions={
        "That is how the tokens grow. Attention scores every pair of them.": lambda: 4,
        "The patches get smaller in both directions.": lambda: 2,
    },
)


def _table(rows: Array, columns: Array) -> Array:
    return np.array([np.concatenate(pair) for pair in product(rows, columns)])


def _down_the_columns(rows: Array, columns: Array) -> Array:
    return np.roll(_table(columns, rows), rows.shape[1], axis=1)


grid_table = Task(
    name="grid_table",
    points=2,
    cases=drawn(
        {"rows": (2, 1), "columns": (3, 1)},
        {"rows": (3, 3), "columns": (3, 3)},
        {"rows": (4, 2), "columns": (3, 2)},
    ),
    oracle=_table,
    buggy=_down_the_columns,
    misconceptions={
        "The row still changes fastest. In reading order, the column does.": _down_the_columns,
        "The halves are swapped: the row's features come first.": (
            lambda rows, columns: np.roll(_table(rows, columns), rows.shape[1], axis=1)
        ),
    },
)


def _map(weights: Array, columns: int, patches: slice = slice(1, None)) -> Array:
    return weights.mean(axis=0)[patches].reshape(-1, columns)


class_map = Task(
    name="class_map",
    points=2,
    cases=lambda rng: [
        {"weights": rng.dirichlet(np.ones(n), (heads, n)), "columns": columns}
        for heads, n, columns in ((1, 3, 2), (3, 5, 2), (2, 13, 4))
    ],
    oracle=lambda weights, columns: _map(weights[:, 0], columns),
    misconceptions={
        "That is how much each patch attends to the class token. We want the reverse.": (
            lambda weights, columns: _map(weights[:, :, 0], columns)
        ),
        "You drop the last patch and keep the class token, which comes first.": (
            lambda weights, columns: _map(weights[:, 0], columns, slice(-1))
        ),
        "Leave the weights as they are; they need not sum to 1 over the patches.": (
            lambda weights, columns: (
                _map(weights[:, 0], columns) / _map(weights[:, 0], columns).sum()
            )
        ),
    },
)


def _tokens(patches: Array, weight: Array, class_token: Array, at: int = 0) -> Array:
    return np.insert(patches @ weight.T, at, class_token, axis=1)


vision_tokens = Task(
    name="vision_tokens",
    points=2,
    torch=True,
    cases=drawn(
        {
            "patches": (1, 2, 1),
            "weight": (4, 1),
            "class_token": (4,),
            "positions": (3, 4),
        },
        {
            "patches": (2, 3, 5),
            "weight": (6, 5),
            "class_token": (6,),
            "positions": (4, 6),
        },
    ),
    oracle=lambda patches, weight, first, positions: (
        _tokens(patches, weight, first) + positions
    ),
    misconceptions={
        "The class token should come first.": lambda patches, weight, first, positions: (
            _tokens(patches, weight, first, patches.shape[1]) + positions
        ),
        "The class token has a position too.": lambda patches, weight, first, positions: (
            _tokens(patches, weight, first - positions[0]) + positions
        ),
    },
)


EARLIER = {1: [cut_patches, score_factor, grid_table, class_map, vision_tokens]}
