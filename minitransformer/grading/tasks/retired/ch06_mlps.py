"""Only exercise files of version 1 hold these tasks of chapter 06."""

import math

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Case, Task
from minitransformer.grading.tasks.ch06_mlps import (
    _GATED_CASES,
    fair_hidden,
    fused_gate,
    swiglu,
)
from minitransformer.grading.tasks.common import (
    draw,
    gelu_tanh,
)


def _jacobian_cases(rng: np.random.Generator) -> list[Case]:
    cases = []
    for time, width in ((2, 2), (5, 3)):
        reaches = np.tril(rng.random((time, time)) < 0.6) | np.eye(time, dtype=bool)
        jacobian = reaches[:, None, :, None] * np.abs(draw(rng, (time, width) * 2))
        jacobian[-1, :, 0, :] = 0
        jacobian[-1, 0, 0, :2] = [1, -1]  # a link whose slopes sum to 0
        jacobian[0, :, 0, :] = -1  # one with none above 0
        jacobian[1, :, 1, :] = np.eye(width)  # and one with some of 0
        jacobian[1, -1, -1, -1] = 0.1  # in the larger case, from a later token
        cases.append({"jacobian": jacobian})
    return cases


who_reaches_whom = Task(
    name="who_reaches_whom",
    points=2,
    cases=_jacobian_cases,
    oracle=lambda j: j.any(axis=(1, 3)),
    misconceptions={
        "Derivatives of opposite sign cancel in your sum, and hide a link.": (
            lambda j: j.sum(axis=(1, 3)) != 0
        ),
        "A negative derivative is a link too.": lambda j: (j > 0).any(axis=(1, 3)),
        "You ask for all derivatives between two tokens to be non-zero. One is enough.": (
            lambda j: j.all(axis=(1, 3))
        ),
        "Your table is transposed: a row is an output token.": (
            lambda j: j.any(axis=(1, 3)).T
        ),
        "Derivatives can be negative, or cancel. Ask whether any is not 0.": lambda j: (
            j.sum(axis=(1, 3)) > 0
        ),
    },
)


def _phi(x: Array) -> Array:
    return (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def _gelu(x: Array, sharpness: float = 1) -> Array:
    return x * _phi(sharpness * x)


geglu = Task(
    name="geglu",
    points=2,
    torch=True,
    forbidden=("gelu",),
    cases=_GATED_CASES,
    oracle=lambda x, gate, up, down: (_gelu(x @ gate) * (x @ up)) @ down,
    misconceptions={
        "That is the tanh approximation of GELU. Close, but the exact one is asked for.": (
            lambda x, gate, up, down: (gelu_tanh(x @ gate) * (x @ up)) @ down
        ),
        "Your gate is Φ alone. GELU has one more factor.": (
            lambda x, gate, up, down: (_phi(x @ gate) * (x @ up)) @ down
        ),
        "Your GELU is too sharp: look at what goes into erf.": (
            lambda x, gate, up, down: (_gelu(x @ gate, 2**0.5) * (x @ up)) @ down
        ),
        "The activation is on the up branch. It belongs on the gate.": (
            lambda x, gate, up, down: ((x @ gate) * _gelu(x @ up)) @ down
        ),
    },
)


EARLIER = {1: [swiglu, fair_hidden, fused_gate, who_reaches_whom, geglu]}
