"""These are the tasks of chapter 09: gradients by hand."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.drivers import Flaw
from minitransformer.grading.task import Case, Chapter, Task
from minitransformer.grading.tasks.common import Shape, draw, drawn

_AUTOGRAD = ("backward", "grad", "vjp", "jacobian")


def _linear(d_y: Array, x: Array, weight: Array) -> tuple[Array, Array, Array]:
    return d_y @ weight, np.einsum("bto,bti->oi", d_y, x), d_y.sum(axis=(0, 1))


def _averaged(d_y: Array, x: Array, weight: Array) -> tuple[Array, Array, Array]:
    (d_x, d_weight, d_bias), tokens = _linear(d_y, x, weight), d_y[..., 0].size
    return d_x, d_weight / tokens, d_bias / tokens


def _transposed(d_y: Array, x: Array, weight: Array) -> tuple[Array, Array, Array]:
    d_x, d_weight, d_bias = _linear(d_y, x, weight)
    return d_x, d_weight.T, d_bias


linear_backward = Task(
    name="linear_backward",
    points=2,
    cases=drawn(
        {"d_y": (1, 2, 1), "x": (1, 2, 3), "weight": (1, 3)},
        {"d_y": (3, 3, 3), "x": (3, 3, 3), "weight": (3, 3)},
        {"d_y": (2, 3, 4), "x": (2, 3, 5), "weight": (4, 5)},
    ),
    oracle=_linear,
    misconceptions={
        "You average over the tokens. Any averaging is already in d_y: add them up.": _averaged,
        "d_weight is transposed. A gradient has the shape of its weight.": _transposed,
        "d_bias still has an axis for the tokens. One bias serves them all.": (
            lambda d_y, x, weight: (*_linear(d_y, x, weight)[:2], d_y.sum(axis=0))
        ),
        "d_bias still has an axis for the texts. One bias serves them all.": (
            lambda d_y, x, weight: (*_linear(d_y, x, weight)[:2], d_y.sum(axis=1))
        ),
        "d_bias is d_y itself. One bias serves every token, so their gradients add up.": (
            lambda d_y, x, weight: (*_linear(d_y, x, weight)[:2], d_y)
        ),
        "d_bias is a mean over the tokens. Any averaging is already in d_y: add them up.": (
            lambda d_y, x, weight: (*_linear(d_y, x, weight)[:2], d_y.mean(axis=(0, 1)))
        ),
        "d_weight still has a matrix for each text. One weight serves them all.": (
            lambda d_y, x, weight: (d_y @ weight, d_y.mT @ x, d_y.sum(axis=(0, 1)))
        ),
    },
)

target_gradient = Task(
    name="target_gradient",
    points=1,
    oracle=lambda: (0.2 - 1) / 4,
    misconceptions={
        "That is for a single token. The loss is a mean over several.": lambda: -0.8,
        "Check the sign: does the loss rise or fall when the target's logit grows?": lambda: (
            0.2
        ),
        "That would be right for a token that is not the target.": lambda: 0.05,
        "That is the gradient of the probability, not of the logit.": lambda: (
            -1 / 0.2 / 4
        ),
        "That is the gradient of one token's loss for the probability, "
        "not for the logit.": lambda: -5,
        "That is for a single token, and raising the target's logit lowers the loss.": lambda: (
            0.8
        ),
        "That is the derivative of the probability. The loss is minus its logarithm.": lambda: (
            0.16
        ),
        "With that gradient, a model that is sure and right would be pushed hardest.": lambda: (
            -0.05
        ),
    },
)


def _leading_summed(d_y: Array, shape: Shape) -> Array:
    return d_y.sum(axis=tuple(range(d_y.ndim - len(shape))))


def _ones(shape: Shape) -> Shape:
    return tuple(axis for axis, size in enumerate(shape) if size == 1)


def _unbroadcast(d_y: Array, shape: Shape) -> Array:
    return _leading_summed(d_y, shape).sum(axis=_ones(shape), keepdims=True)


broadcast_backward = Task(
    name="broadcast_backward",
    points=2,
    forbidden=(*_AUTOGRAD, "sum_to_size"),
    cases=lambda rng: [
        {"d_y": draw(rng, whole), "shape": shape}
        for whole, shape in (
            ((2,), ()),
            ((2, 3), (3,)),
            ((2, 3), (2, 3)),
            ((2, 3), (2, 1)),
            ((2, 1, 3), (1, 3)),
            ((2, 3, 4), (1, 3, 1)),
            ((3, 3, 3), (1, 3)),
            ((2, 3, 4, 5), (3, 1, 5)),
        )
    ],
    oracle=_unbroadcast,
    buggy=_leading_summed,
    misconceptions={
        "Broadcasting also repeats an axis of length 1, "
        "and those copies are not added up.": _leading_summed,
        "The sums are right, but the axes of length 1 are gone. "
        "A gradient has the shape of b.": lambda d_y, shape: _leading_summed(
            d_y, shape
        ).sum(axis=_ones(shape)),
        "You average over an axis of length 1. "
        "The gradients of copies add up.": lambda d_y, shape: _leading_summed(
            d_y, shape
        ).mean(axis=_ones(shape), keepdims=True),
        "You add up along only one of the axes of length 1. "
        "There may be several.": lambda d_y, shape: _leading_summed(d_y, shape).sum(
            axis=_ones(shape)[:1], keepdims=True
        ),
        "You take the gradient of the first copy, and leave out the others.": lambda d_y, shape: (
            _leading_summed(d_y, shape)[tuple(map(slice, shape))]
        ),
        "The axes of length 1 are handled, "
        "but no longer the axes that b lacks.": lambda d_y, shape: d_y.sum(
            axis=_ones(shape), keepdims=True
        ),
    },
)


def _norm_cases(rng: np.random.Generator) -> list[Case]:
    cases = []
    for shape, size, eps in (
        ((1, 1, 3), 1, 1e-5),
        ((3, 3, 3), 1, 1e-5),
        ((2, 3, 5), 0.05, 0.01),
    ):
        ladder = rng.permuted(np.broadcast_to(np.arange(shape[-1]), shape), axis=-1)
        x = (ladder + draw(rng, shape) / 10) * size
        cases.append(
            {
                "d_y": draw(rng, shape) + 0.05,
                "x": x,
                "gain": draw(rng, shape[-1:]) + 0.05,
                "eps": eps,
            }
        )
    cases[-1]["x"][0, 0] = 0.5  # no variance at all
    return cases


def _layer_norm(
    d_y: Array,
    x: Array,
    gain: Array,
    eps: float,
    through_mean: float = 1,
    through_variance: float = 1,
    centred: float = 1,
    ddof: int = 0,
    over_tokens: Callable[..., Array] = np.sum,
) -> tuple[Array, Array, Array]:
    c = x - centred * x.mean(axis=-1, keepdims=True)
    r = np.sqrt(np.sum(c**2, axis=-1, keepdims=True) / (x.shape[-1] - ddof) + eps)
    u, d_u = c / r, d_y * gain
    d_x = (
        d_u
        - through_mean * d_u.mean(axis=-1, keepdims=True)
        - through_variance * u * np.mean(d_u * u, axis=-1, keepdims=True)
    )
    return d_x / r, over_tokens(d_y * u, axis=(0, 1)), over_tokens(d_y, axis=(0, 1))


def _with_d_x(rule: Callable[..., Array]) -> Callable[..., tuple[Array, ...]]:
    return lambda *given: (rule(*given), *_layer_norm(*given)[1:])


layer_norm_backward = Task(
    name="layer_norm_backward",
    points=3,
    forbidden=_AUTOGRAD,
    cases=_norm_cases,
    oracle=_layer_norm,
    misconceptions={
        "In d_x you treat the mean as a constant. It depends on x too.": partial(
            _layer_norm, through_mean=0
        ),
        "In d_x you treat the variance as a constant. It depends on x too.": partial(
            _layer_norm, through_variance=0
        ),
        "In d_x you treat the mean and the variance as constants. Both depend on x.": partial(
            _layer_norm, through_mean=0, through_variance=0
        ),
        "That is the rule of RMSNorm. LayerNorm subtracts the mean first.": partial(
            _layer_norm, through_mean=0, centred=0
        ),
        "In d_x, the term that comes through the mean has the wrong sign.": partial(
            _layer_norm, through_mean=-1
        ),
        "In d_x, the term that comes through the variance has the wrong sign.": partial(
            _layer_norm, through_variance=-1
        ),
        "Your variance divides by width - 1. LayerNorm's divides by the width.": partial(
            _layer_norm, ddof=1
        ),
        "d_gain and d_bias are means over the tokens. The gradients of all uses add up.": partial(
            _layer_norm, over_tokens=np.mean
        ),
        "d_gain and d_bias still have an axis. Add up over the texts and their tokens.": partial(
            _layer_norm, over_tokens=lambda terms, axis: terms.sum(axis=0)
        ),
        "The gain is missing from d_x. It is the first step on the way back.": _with_d_x(
            lambda d_y, x, gain, eps: _layer_norm(d_y, x, gain**0, eps)[0]
        ),
        "You multiply d_x by the gain last. It came last on the way forward, "
        "so it comes first on the way back.": _with_d_x(
            lambda d_y, x, gain, eps: gain * _layer_norm(d_y, x, gain**0, eps)[0]
        ),
        "In d_x you sum over the features, "
        "where the mean and the variance average them.": _with_d_x(
            lambda d_y, x, gain, eps: _layer_norm(
                d_y, x, gain, eps, len(gain), len(gain)
            )[0]
        ),
        "d_gain uses x itself. The gain multiplies the normalised x.": lambda d_y, x, *rest: (
            _layer_norm(d_y, x, *rest)[0],
            np.sum(d_y * x, axis=(0, 1)),
            d_y.sum(axis=(0, 1)),
        ),
    },
)


def _cap_cases(rng: np.random.Generator) -> list[Case]:
    cases = [
        {
            "d_y": draw(rng, shape) + 0.05,
            "x": 2 * draw(rng, shape) + 0.1,
            "cap": np.array(cap),
        }
        for shape, cap in (((1,), 2.0), ((3, 3), 0.5), ((2, 3, 4), 3.0))
    ]
    cases[-1]["x"][0, 0, :3] = [1000, -1000, 0]
    return cases


def _run_soft_cap(answer: Any, d_y: Any, x: Any, cap: Any) -> dict[str, Any]:
    import torch

    if not (isinstance(answer, type) and issubclass(answer, torch.autograd.Function)):
        raise Flaw(
            "SoftCap must be a class that inherits from torch.autograd.Function."
        )
    x, cap = x.clone().requires_grad_(), cap.clone().requires_grad_()
    y = answer.apply(x, cap)
    d_x, d_cap = torch.autograd.grad(y, (x, cap), d_y, materialize_grads=True)
    return {"y": y, "d_x": d_x, "d_cap": d_cap}


def _soft_cap(
    d_y: Array,
    x: Array,
    cap: Array,
    by_x: Callable[..., Array] = lambda z, t, c: 1 - t**2,
    by_cap: Callable[..., Array] = lambda z, t, c: t - z * (1 - t**2),
) -> dict[str, Array]:
    """Apply the cap, with derivatives that take z = x / cap, t = tanh(z), and the cap."""
    parts = x / cap, np.tanh(x / cap), cap
    return {
        "y": cap * parts[1],
        "d_x": d_y * by_x(*parts),
        "d_cap": np.sum(d_y * by_cap(*parts)),
    }


soft_cap = Task(
    name="SoftCap",
    points=2,
    torch=True,
    gradients=False,
    cases=_cap_cases,
    driver=_run_soft_cap,
    oracle=_soft_cap,
    misconceptions={
        "The cap gets no gradient. Return one for each input of forward.": partial(
            _soft_cap, by_cap=lambda z, t, c: 0 * t
        ),
        "The cap is used twice. d_cap lacks what comes through x / cap.": partial(
            _soft_cap, by_cap=lambda z, t, c: t
        ),
        "The cap is used twice. d_cap lacks what comes through the factor in front.": partial(
            _soft_cap, by_cap=lambda z, t, c: -z * (1 - t**2)
        ),
        "A sign is wrong in d_cap: x / cap falls as the cap grows.": partial(
            _soft_cap, by_cap=lambda z, t, c: t + z * (1 - t**2)
        ),
        "In d_cap, "
        "the term that comes through x / cap lacks the factor in front of the tanh.": partial(
            _soft_cap, by_cap=lambda z, t, c: t - z * (1 - t**2) / c
        ),
        "d_x lacks the derivative of x / cap.": partial(
            _soft_cap, by_x=lambda z, t, c: c * (1 - t**2)
        ),
        "d_x lacks the factor in front of the tanh.": partial(
            _soft_cap, by_x=lambda z, t, c: (1 - t**2) / c
        ),
        "d_x squares the output y. The derivative needs the tanh alone, without the cap.": partial(
            _soft_cap, by_x=lambda z, t, c: 1 - (c * t) ** 2
        ),
        "Those are the derivatives alone. "
        "The chain rule multiplies them by grad_output.": lambda d_y, x, cap: _soft_cap(
            d_y**0, x, cap
        ),
        "d_cap is not multiplied by grad_output.": lambda d_y, x, cap: (
            _soft_cap(d_y, x, cap) | {"d_cap": _soft_cap(d_y**0, x, cap)["d_cap"]}
        ),
        "d_cap is a mean. The cap is used for every entry, "
        "and those gradients add up.": lambda d_y, x, cap: (
            _soft_cap(d_y, x, cap) | {"d_cap": _soft_cap(d_y / x.size, x, cap)["d_cap"]}
        ),
    },
)


CHAPTER = Chapter(
    number=9,
    version=2,
    tasks=[
        linear_backward,
        target_gradient,
        broadcast_backward,
        soft_cap,
        layer_norm_backward,
    ],
)
