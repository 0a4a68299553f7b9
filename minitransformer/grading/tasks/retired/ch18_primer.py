"""Only exercise files of version 1 hold these tasks of chapter 18."""

from functools import partial

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Case, Task
from minitransformer.grading.tasks.ch18_primer import (
    _blend,
    candidates_tried,
    evolution_step,
    short_convolution,
)
from minitransformer.grading.tasks.common import draw


def _curves(rng: np.random.Generator) -> list[Case]:
    cases = []
    for losses in [3.0, 2.0], [3.0, 2.6, 2.0, 2.5, 1.9], [3.0, 2.5]:
        steps = 100 * np.arange(1, len(losses) + 1)
        target = int(rng.integers(210, 240)) / 100
        cases.append({"steps": steps, "losses": np.array(losses), "target": target})
    return [*cases, cases[-1] | {"target": 2.5}]  # reached exactly, at the last step


def _reached(
    steps: Array, losses: Array, target: float, which: int = 0, between: bool = True
) -> float:
    crossings = np.flatnonzero((losses[:-1] > target) & (losses[1:] <= target))
    if not len(crossings):
        return np.inf
    pair = [crossings[which] + 1, crossings[which]]
    return np.interp(target, losses[pair], steps[pair]) if between else steps[pair[0]]


def _or_the_last(steps: Array, losses: Array, target: float) -> float:
    return min(_reached(steps, losses, target), steps[-1])


steps_to_reach = Task(
    name="steps_to_reach",
    points=2,
    cases=_curves,
    oracle=_reached,
    misconceptions={
        "That is the first measurement below the target. The line crosses it earlier. "
        "(np.interp needs its x values to rise.)": (partial(_reached, between=False)),
        "A noisy curve can cross more than once, and the first time counts.": (
            partial(_reached, which=-1)
        ),
        "A run that never gets there must not look as if it did at its last step.": (
            _or_the_last
        ),
    },
)


def _packed(rng: np.random.Generator) -> list[Case]:
    return [
        {
            "x": draw(rng, (len(positions), channels)),
            "weight": draw(rng, (3, channels)),
            "positions": np.array(positions),
        }
        for positions, channels in (([0, 1, 0, 1], 1), ([0, 1, 2, 3, 0, 0, 1, 2], 5))
    ]


def _apart(x: Array, weight: Array, positions: Array) -> Array:
    texts = np.split(x, np.flatnonzero(positions == 0)[1:])
    return np.vstack([_blend(text, weight) for text in texts])


def _joined(x: Array, weight: Array, positions: Array) -> Array:
    return _blend(x, weight)


def _first_only(x: Array, weight: Array, positions: Array) -> Array:
    return np.where(positions[:, None] == 0, weight[0] * x, _blend(x, weight))


def _too_strict(x: Array, weight: Array, positions: Array) -> Array:
    shifted = [np.roll(x, n, 0) * (positions[:, None] > n) for n in range(len(weight))]
    return np.einsum("nc,ntc->tc", weight, shifted)


packed_convolution = Task(
    name="packed_convolution",
    points=3,
    torch=True,
    cases=_packed,
    oracle=_apart,
    misconceptions={
        "The end of one document leaks into the start of the next.": _joined,
        "A document's first token is safe, but its second still reads two back.": (
            _first_only
        ),
        "A token at position n may read n back, and itself.": _too_strict,
    },
)


EARLIER = {
    1: [
        candidates_tried,
        short_convolution,
        steps_to_reach,
        evolution_step,
        packed_convolution,
    ]
}
