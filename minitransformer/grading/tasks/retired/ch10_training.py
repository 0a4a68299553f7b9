"""Only exercise files of version 1 hold these tasks of chapter 10."""

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Task
from minitransformer.grading.tasks.ch10_training import (
    adam_steps,
    first_adam_step,
    packed_loss,
    packed_row,
)
from minitransformer.grading.tasks.common import draw


def _clipped(gradients: list[Array], limit: float, grow: bool = False) -> list[Array]:
    factor = limit / np.sqrt(sum(np.sum(each**2) for each in gradients))
    return [each * (factor if grow else min(factor, 1)) for each in gradients]


def _each_clipped(gradients: list[Array], limit: float) -> list[Array]:
    return [_clipped([each], limit)[0] for each in gradients]


clip_together = Task(
    name="clip_together",
    points=2,
    tolerance=1e-5,
    cases=lambda rng: (
        [
            {"gradients": [draw(rng, (2,)) + 3, draw(rng, shape) / 9], "limit": limit}
            for shape, limit in (((1,), 1.0), ((3, 4), 99.0), ((3, 4), 0.5))
        ]
        + [
            {
                "gradients": [np.full(shape, 0.9) for shape in (1, 1, (1, 1))],
                "limit": 1.0,
            }
        ]
    ),
    oracle=_clipped,
    buggy=_each_clipped,
    misconceptions={
        "Each array is still clipped by its own norm, which changes the direction.": _each_clipped,
        "A gradient whose norm is below the limit should be left alone.": (
            lambda gradients, limit: _clipped(gradients, limit, grow=True)
        ),
        "Norms do not add up; their squares do.": lambda gradients, limit: [
            each * min(1, limit / sum(float(np.linalg.norm(g)) for g in gradients))
            for each in gradients
        ],
    },
)


EARLIER = {1: [adam_steps, first_adam_step, clip_together, packed_row, packed_loss]}
