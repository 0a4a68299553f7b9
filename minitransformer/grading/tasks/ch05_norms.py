"""These are the tasks of chapter 05: norms, their placement, and warm-up."""

from typing import Any

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.drivers import Flaw, run_module
from minitransformer.grading.task import Case, Chapter, Task
from minitransformer.grading.tasks.common import draw, drawn, standardise

BUILT_IN_NORMS = (
    "layer_norm",
    "native_layer_norm",
    "group_norm",
    "rms_norm",
    "fused_rms_norm",
)


def _norm_cases(rng: np.random.Generator, *weights: str) -> list[Case]:
    """Return cases in which a large eps, and then tiny vectors, show where eps is added."""
    cases: list[Case] = [
        {"x": draw(rng, shape) + np.arange(shape[-1])}
        | {name: rng.integers(11, 30, shape[-1]) / 10 for name in weights}
        | {"eps": eps}
        for shape, eps in (
            ((2, 3), 1e-5),
            ((4,), 1e-5),
            ((4, 4), 1e-5),
            ((2, 5, 4), 1e-5),
            ((3, 6), 0.5),
            ((2, 3), 1e-5),
        )
    ]
    cases[-1]["x"] *= [[0.001], [0]]
    return cases


def _centred(x: Array) -> Array:
    return x - x.mean(axis=-1, keepdims=True)


def _mean_square(x: Array) -> Array:
    return np.mean(x * x, axis=-1, keepdims=True)


layer_norm = Task(
    name="layer_norm",
    points=2,
    forbidden=BUILT_IN_NORMS,
    cases=lambda rng: _norm_cases(rng, "gain", "bias"),
    oracle=lambda x, gain, bias, eps: gain * standardise(x, eps) + bias,
    misconceptions={
        "You normalise over the whole array, so the tokens affect each other.": (
            lambda x, gain, bias, eps: gain * standardise(x, eps, None) + bias
        ),
        "You normalise each feature over the first axis. Each token is on its own.": (
            lambda x, gain, bias, eps: gain * standardise(x, eps, 0) + bias
        ),
        "Your variance divides by width - 1. A norm uses the plain mean of the squares.": (
            lambda x, gain, bias, eps: gain * standardise(x, eps, ddof=1) + bias
        ),
        "You add eps to the standard deviation. It belongs under the square root.": (
            lambda x, g, b, eps: g * _centred(x) / (x.std(-1, keepdims=True) + eps) + b
        ),
        "You divide by the variance, and not by its square root.": (
            lambda x, g, b, eps: g * _centred(x) / (x.var(-1, keepdims=True) + eps) + b
        ),
        "The normalising is right, but gain and bias are not used.": (
            lambda x, gain, bias, eps: standardise(x, eps)
        ),
        "You add the bias before the gain, so the gain scales it too.": (
            lambda x, gain, bias, eps: gain * (standardise(x, eps) + bias)
        ),
        "You normalise over axis 1, which is the last axis only in a matrix.": (
            lambda x, gain, bias, eps: gain * standardise(x, eps, 1) + bias
        ),
        "The mean is never subtracted from x.": lambda x, g, b, eps: (
            g * x / np.sqrt(x.var(-1, keepdims=True) + eps) + b
        ),
        "You divide by the RMS of x itself. The variance is taken after centring.": (
            lambda x, g, b, eps: g * _centred(x) / np.sqrt(_mean_square(x) + eps) + b
        ),
        "The means and variances have lost their axis, so broadcasting lines them up "
        "with the features.": lambda x, g, b, eps: (
            g * (x - x.mean(-1)) / np.sqrt(x.var(-1) + eps) + b
        ),
    },
)

rms_last = Task(
    name="rms_last",
    points=1,
    tolerance=0.005,
    oracle=lambda: 5 / 3,
    misconceptions={
        "That is LayerNorm's answer. RMSNorm does not subtract the mean.": lambda: (
            3 / 5**0.5
        ),
        "You divided by the vector's length. The M in RMS is a mean, not a sum.": lambda: (
            5 / 6
        ),
        "You divided by the mean square. The R in RMS is still to be taken.": lambda: (
            5 / 9
        ),
        "That is the RMS itself. The entry is still to be divided by it.": lambda: 3.0,
        "You divided by the standard deviation, which has the mean taken out of it.": (
            lambda: 5 / 5**0.5
        ),
        "You subtracted the mean first. RMSNorm does not.": lambda: 1.0,
        "You divided by the mean of the entries. Square them first.": lambda: 2.5,
        "You divided by the mean of the absolute values, not by the RMS.": lambda: 2.0,
        "Your mean of the squares divides by 3. There are 4 entries.": lambda: (
            5 / 12**0.5
        ),
    },
)


def _rates(peak: float, warmup: int, steps: int) -> Array:
    return np.interp(np.arange(steps + 1), [0, warmup, steps], [0, peak, 0])


learning_rates = Task(
    name="learning_rates",
    points=1,
    cases=lambda rng: [
        {"peak": 1.0, "warmup": 2, "steps": 6},
        {"peak": 0.5, "warmup": 1, "steps": 2},
        {"peak": 0.02, "warmup": int(rng.integers(3, 9)), "steps": 20},
    ],
    oracle=_rates,
    misconceptions={
        "The rate climbs, but then stays at its peak.": (
            lambda peak, warmup, n: np.interp(np.arange(n + 1), [0, warmup], [0, peak])
        ),
        "One rate is missing: the steps run from 0 up to and including `steps`.": (
            lambda peak, warmup, n: _rates(peak, warmup, n)[:-1]
        ),
        "Your fall starts from the peak at step 0. It should start when warm-up ends.": (
            lambda peak, warmup, n: np.where(
                np.arange(n + 1) <= warmup,
                _rates(peak, warmup, n),
                np.linspace(peak, 0, n + 1),
            )
        ),
        "Your fall is too slow to reach 0. It has only the steps after the warm-up.": (
            lambda peak, warmup, n: _rates(peak, warmup, n + warmup)[: n + 1]
        ),
        "The peak appears twice: both of your lines include the step `warmup`.": (
            lambda peak, warmup, n: np.insert(_rates(peak, warmup, n), warmup, peak)
        ),
        "You reach the peak one step early. From step 0 to `warmup` are warmup + 1 rates.": (
            lambda peak, warmup, n: np.r_[
                np.linspace(0, peak, warmup), np.linspace(peak, 0, n - warmup + 1)
            ]
        ),
        "Your rates climb to 1: peak is not used.": (
            lambda peak, warmup, n: _rates(1, warmup, n)
        ),
    },
)


def _rms_norm(x: Array, eps: float) -> Array:
    return x / np.sqrt(_mean_square(x) + eps)


def _by_head(q: Array, gain: Array) -> Array:
    return q.reshape(*q.shape[:-1], -1, len(gain))


def _gained(normed: Array, gain: Array) -> Array:
    """Apply the gain, and turn (batch, time, heads, dim) into the shape of the queries."""
    return (gain * normed).reshape(*normed.shape[:2], -1)


def _whole_width(q: Array, gain: Array, eps: float) -> Array:
    return _gained(_by_head(_rms_norm(q, eps), gain), gain)


def _head_cases(rng: np.random.Generator) -> list[Case]:
    return [
        {
            "q": draw(rng, (batch, time, heads * dim)),
            "gain": 1 + rng.permutation(9)[:dim] / 10,
            "eps": eps,
        }
        for batch, time, heads, dim, eps in (
            (1, 1, 2, 3, 1e-5),
            (1, 3, 1, 2, 1e-5),
            (1, 2, 3, 3, 1e-5),
            (2, 5, 3, 4, 0.5),
        )
    ]


def _gain_by_head(q: Array, gain: Array, eps: float) -> Array:
    normed = _rms_norm(_by_head(q, gain), eps).reshape(q.shape)
    return normed * gain.repeat(q.shape[-1] // len(gain))


norm_each_head = Task(
    name="norm_each_head",
    points=2,
    forbidden=BUILT_IN_NORMS,
    cases=_head_cases,
    oracle=lambda q, gain, eps: _gained(_rms_norm(_by_head(q, gain), eps), gain),
    buggy=lambda q, gain, eps: (
        _rms_norm(q, eps) * gain.repeat(q.shape[-1] // len(gain))
    ),
    misconceptions={
        "The gains are in their places now, but all heads still share one RMS, so a "
        "large head shrinks the others.": _whole_width,
        "Each head has its own RMS now, but the gains are in the wrong places. Print "
        "what np.repeat makes of them.": _gain_by_head,
        "The numbers are right, but the heads still have an axis of their own.": (
            lambda q, gain, eps: gain * _rms_norm(_by_head(q, gain), eps)
        ),
        "Your mean runs over the heads. It should run over the features of one head.": (
            lambda q, gain, eps: _gained(_rms_norm(_by_head(q, gain).mT, eps).mT, gain)
        ),
        "Each head has its own RMS now, but the gain is gone.": (
            lambda q, gain, eps: _rms_norm(_by_head(q, gain), eps).reshape(q.shape)
        ),
        "You subtract each head's mean, as LayerNorm does.": (
            lambda q, gain, eps: _gained(standardise(_by_head(q, gain), eps), gain)
        ),
        "You moved the heads in front of the time axis, and did not move them back.": (
            lambda q, gain, eps: (
                (gain * _rms_norm(_by_head(q, gain), eps))
                .swapaxes(1, 2)
                .reshape(q.shape)
            )
        ),
    },
)


def _run_dyt(answer: Any, x: Any, alpha_0: float, weights: Case) -> Any:
    module = answer(x.shape[-1], alpha_0)
    if getattr(getattr(module, "alpha", None), "ndim", 1) == 0:  # as good as (1,)
        weights = weights | {"alpha": weights["alpha"][0]}
    output = run_module(module, weights, x)
    for name, start in (("alpha", alpha_0), ("gamma", 1), ("beta", 0)):
        if not np.allclose(getattr(module, name).tolist(), start):
            raise Flaw(
                f"With alpha_0 = {alpha_0}, your {name} should start at {start}."
            )
    return output


def _dyt_cases(rng: np.random.Generator) -> list[Case]:
    cases: list[Case] = [
        {
            "x": draw(rng, shape),
            "alpha_0": alpha_0,
            "weights": {
                "alpha": np.array([alpha]),
                "gamma": rng.integers(11, 30, shape[-1]) / 10,
                "beta": rng.integers(1, 10, shape[-1]) / 10,
            },
        }
        for shape, alpha_0, alpha in (
            ((3,), 0.5, 0.7),
            ((4, 4), 0.2, 1.5),
            ((2, 5, 3), 0.8, 0.3),
        )
    ]
    cases[-1]["x"][0, 0, :2] = 1000, -1000
    return cases


def _scale_and_shift(y: Array, weights: Case) -> Array:
    return weights["gamma"] * y + weights["beta"]


dyt = Task(
    name="DyT",
    points=2,
    torch=True,
    driver=_run_dyt,
    cases=_dyt_cases,
    oracle=lambda x, _, w: _scale_and_shift(np.tanh(w["alpha"] * x), w),
    misconceptions={
        "Your forward uses the starting value, alpha_0, and not the learned alpha.": (
            lambda x, alpha_0, w: _scale_and_shift(np.tanh(alpha_0 * x), w)
        ),
        "Your alpha scales the result of tanh. It should scale what goes in.": (
            lambda x, _, w: _scale_and_shift(w["alpha"] * np.tanh(x), w)
        ),
        "Your forward does not use alpha.": lambda x, _, w: _scale_and_shift(
            np.tanh(x), w
        ),
        "You still normalise x. DyT computes no mean and no variance.": (
            lambda x, _, w: _scale_and_shift(np.tanh(w["alpha"] * standardise(x)), w)
        ),
        "You add beta before you multiply by gamma.": (
            lambda x, _, w: w["gamma"] * (np.tanh(w["alpha"] * x) + w["beta"])
        ),
        "Your beta is inside tanh. It is added last.": (
            lambda x, _, w: w["gamma"] * np.tanh(w["alpha"] * x + w["beta"])
        ),
        "Your forward does not use beta.": (
            lambda x, _, w: w["gamma"] * np.tanh(w["alpha"] * x)
        ),
        "Your forward uses neither gamma nor beta.": lambda x, _, w: np.tanh(
            w["alpha"] * x
        ),
    },
)

fold_norm = Task(
    name="fold_norm",
    points=2,
    cases=drawn(
        {"gain": (2,), "shift": (2,), "weight": (3, 2), "bias": (3,)},
        {"gain": (3,), "shift": (3,), "weight": (3, 3), "bias": (3,)},
        {"gain": (4,), "shift": (4,), "weight": (5, 4), "bias": (5,)},
    ),
    oracle=lambda gain, shift, w, bias: (w * gain, bias + w @ shift),
    misconceptions={
        "The new weight is right, but the norm's shift has been lost.": (
            lambda gain, shift, w, bias: (w * gain, bias)
        ),
        "Your shift goes through the new weight. It is added after the gain, not before.": (
            lambda gain, shift, w, bias: (w * gain, bias + (w * gain) @ shift)
        ),
        "The layer's own bias has been lost.": (
            lambda gain, shift, w, bias: (w * gain, w @ shift)
        ),
        "The new bias is right, but the gain has been lost.": (
            lambda gain, shift, w, bias: (w, bias + w @ shift)
        ),
        "Your gain scales the rows of the weight, which are the outputs. It belongs to "
        "the inputs.": lambda gain, shift, w, bias: (
            w * gain[:, None],
            bias + w @ shift,
        ),
        "You add the shift straight to the bias. It passes through the layer first.": (
            lambda gain, shift, w, bias: (w * gain, bias + shift)
        ),
        "Your shift goes through the transposed weight. The layer computes h @ weight.T.": (
            lambda gain, shift, w, bias: (w * gain, bias + shift @ w)
        ),
        "The new weight is transposed. Keep it as (outputs, inputs).": (
            lambda gain, shift, w, bias: ((w * gain).T, bias + w @ shift)
        ),
    },
)


CHAPTER = Chapter(
    number=5,
    version=2,
    tasks=[layer_norm, rms_last, learning_rates, norm_each_head, dyt, fold_norm],
)
