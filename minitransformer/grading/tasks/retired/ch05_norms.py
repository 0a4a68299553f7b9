"""Only exercise files of version 1 hold these tasks of chapter 05."""

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Task
from minitransformer.grading.tasks.ch05_norms import (
    BUILT_IN_NORMS,
    _mean_square,
    _norm_cases,
    _rms_norm,
    fold_norm,
    layer_norm,
    learning_rates,
    rms_last,
)
from minitransformer.grading.tasks.common import drawn, standardise


def _stack(x: Array, matrices: Array, path_normed: bool = False) -> Array:
    for w in matrices:
        x = (standardise(x) if path_normed else x) + np.tanh(standardise(x) @ w)
    return x


def _post_norm(x: Array, matrices: Array) -> Array:
    for w in matrices:
        x = standardise(x + np.tanh(x @ w))
    return standardise(x)


pre_norm_stack = Task(
    name="pre_norm_stack",
    points=2,
    tolerance=1e-4,
    cases=drawn(
        {"x": (1, 3), "matrices": (1, 3, 3)}, {"x": (5, 4), "matrices": (3, 4, 4)}
    ),
    oracle=lambda x, matrices: standardise(_stack(x, matrices)),
    buggy=lambda x, matrices: _stack(x, matrices, path_normed=True),
    misconceptions={
        "The residual stream itself is still normalised in every block.": (
            lambda x, matrices: standardise(_stack(x, matrices, path_normed=True))
        ),
        "The blocks are right, but a pre-norm stack also ends with a norm.": _stack,
        "This is now post-norm. The norm belongs on the sublayer's input.": _post_norm,
    },
)


rms_norm = Task(
    name="rms_norm",
    points=2,
    torch=True,
    forbidden=BUILT_IN_NORMS,
    cases=lambda rng: _norm_cases(rng, "gain"),
    oracle=lambda x, gain, eps: gain * _rms_norm(x, eps),
    misconceptions={
        "You subtract the mean, as LayerNorm does.": (
            lambda x, gain, eps: gain * standardise(x, eps)
        ),
        "You divide by the standard deviation, which has the mean taken out of it.": (
            lambda x, gain, eps: gain * x / np.sqrt(x.var(-1, keepdims=True) + eps)
        ),
        "You divide by the standard deviation. RMSNorm needs the plain mean of x².": (
            lambda x, gain, eps: (
                gain * x / np.sqrt(x.var(-1, ddof=1, keepdims=True) + eps)
            )
        ),
        "You divide by the vector's length: a sum of squares where a mean should be.": (
            lambda x, gain, eps: gain * x / np.sqrt(x.shape[-1] * _mean_square(x) + eps)
        ),
        "You add eps after the square root. It belongs under it.": (
            lambda x, gain, eps: gain * x / (np.sqrt(_mean_square(x)) + eps)
        ),
        "The normalising is right, but the gain is not used.": (
            lambda x, gain, eps: x / np.sqrt(_mean_square(x) + eps)
        ),
    },
)


EARLIER = {
    1: [layer_norm, rms_last, pre_norm_stack, learning_rates, fold_norm, rms_norm]
}
