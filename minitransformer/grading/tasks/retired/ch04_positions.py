"""Only exercise files of version 1 hold these tasks of chapter 04."""

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Task
from minitransformer.grading.tasks.ch04_positions import (
    _angles,
    _interleave,
    distance_bias,
    latest_scores,
    rope,
    turned_score,
)


def _waves(length: int, width: int, start: int = 0, stride: int = 2) -> list[Array]:
    angles = _angles(np.arange(length) + start, width, stride)
    return [np.sin(angles), np.cos(angles)]


sinusoid_table = Task(
    name="sinusoid_table",
    points=2,
    cases=lambda rng: [
        {"length": 2, "width": 4},
        {"length": int(rng.integers(11, 20)), "width": 2 * int(rng.integers(3, 6))},
    ],
    oracle=lambda n, w: _interleave(*_waves(n, w)),
    misconceptions={
        "All your sines come first, and then all the cosines. They should alternate.": (
            lambda n, w: np.hstack(_waves(n, w))
        ),
        "Your sines and cosines have changed places.": (
            lambda n, w: _interleave(*_waves(n, w)[::-1])
        ),
        "Your frequencies fall too slowly. Pair i has 2i in its exponent, not i.": (
            lambda n, w: _interleave(*_waves(n, w, stride=1))
        ),
        "Your frequencies fall too fast. i counts pairs: 0, 1, 2, not 0, 2, 4.": (
            lambda n, w: _interleave(*_waves(n, w, stride=4))
        ),
        "Your first row is position 1. Positions start at 0.": (
            lambda n, w: _interleave(*_waves(n, w, start=1))
        ),
    },
)


EARLIER = {1: [sinusoid_table, turned_score, rope, latest_scores, distance_bias]}
