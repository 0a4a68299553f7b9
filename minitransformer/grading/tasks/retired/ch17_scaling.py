"""Only exercise files of version 1 hold these tasks of chapter 17."""

from functools import partial

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Case, Task
from minitransformer.grading.tasks.ch17_scaling import law_misfit, training_hours


def _flops(
    width: int, depth: int, vocab: int, length: int, tables: int = 1, mixing: float = 2
) -> float:
    return 6 * (depth * width * (12 * width + mixing * length) + tables * vocab * width)


token_flops = Task(
    name="token_flops",
    points=2,
    cases=lambda rng: [
        {"width": 2, "depth": 1, "vocab": 5, "length": 3},
        {"width": int(rng.integers(20, 90)), "depth": 3, "vocab": 101, "length": 17},
    ],
    oracle=_flops,
    misconceptions={
        "That is the forward pass alone.": lambda *given: _flops(*given) // 3,
        "The embeddings are looked up, and not multiplied.": partial(_flops, tables=2),
        "The LM head is a matrix product too.": partial(_flops, tables=0),
        "Attention has two products that use no weights. You count neither.": partial(
            _flops, mixing=0
        ),
        "Attention has two products that use no weights. You count one.": partial(
            _flops, mixing=1
        ),
        "Attention's own products have a backward pass too.": partial(
            _flops, mixing=2 / 3
        ),
    },
)


def _split(flops: float, ratio: float) -> Array:
    return np.sqrt(flops / (6 * ratio)) * np.array([1, ratio])


def _no_six(flops: float, ratio: float) -> Array:
    return _split(6 * flops, ratio)


def _upside_down(flops: float, ratio: float) -> Array:
    return _split(flops, ratio)[::-1]


split_budget = Task(
    name="split_budget",
    points=2,
    cases=lambda rng: [
        {"flops": 12_000.0, "ratio": 20},
        {
            "flops": float(rng.integers(1, 99)) * 1e19,
            "ratio": int(rng.integers(30, 900)),
        },
    ],
    oracle=_split,
    buggy=lambda flops, ratio: np.sqrt(flops * ratio) / np.array([1, ratio]),
    misconceptions={
        "The ratio is right now, but this plan costs six times the budget.": _no_six,
        "The cost is right now, but there are more parameters than tokens.": _upside_down,
    },
)


def _runs(rng: np.random.Generator) -> list[Case]:
    cases = []
    for count, floor in (3, 1.0), (7, 1.5):
        flops = 10.0 ** np.arange(1, count + 1)
        noise = np.exp(rng.normal(0, 0.05, count))
        losses = floor + rng.uniform(3, 9) * flops ** -rng.uniform(0.1, 0.3) * noise
        cases.append({"flops": flops, "losses": losses.round(3), "floor": floor})
    return cases


def _law(flops: Array, losses: Array, floor: float) -> Array:
    x, y = np.log(flops), np.log(losses - floor)
    slope = np.cov(x, y)[0, 1] / x.var(ddof=1)
    return np.array([np.exp(y.mean() - slope * x.mean()), -slope])


def _no_floor(flops: Array, losses: Array, floor: float) -> Array:
    return _law(flops, losses, 0)


def _logged(flops: Array, losses: Array, floor: float) -> Array:
    scale, exponent = _law(flops, losses, floor)
    return np.array([np.log(scale), exponent])


power_law = Task(
    name="power_law",
    points=2,
    cases=_runs,
    oracle=_law,
    misconceptions={
        "Only what is above the irreducible loss follows the power law.": _no_floor,
        "The line falls, and the exponent is defined to be positive then.": (
            lambda *given: _law(*given) * [1, -1]
        ),
        "The line's intercept is the logarithm of the scale.": _logged,
    },
)


EARLIER = {1: [training_hours, token_flops, split_budget, power_law, law_misfit]}
