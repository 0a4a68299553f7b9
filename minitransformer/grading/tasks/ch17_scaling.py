"""These are the tasks of chapter 17: counting compute, and fitting a law to it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.drivers import Flaw
from minitransformer.grading.task import Case, Chapter, Task

training_hours = Task(
    name="training_hours",
    points=1,
    oracle=lambda: 100.0,
    misconceptions={
        "That is the forward pass alone.": lambda: 100 / 3,
        "The GPUs reach only a part of their peak.": lambda: 40.0,
        "That is GPU-hours. They all work at once.": lambda: 1000.0,
        "A weight costs a multiplication and also an addition.": lambda: 50.0,
        "That is in seconds.": lambda: 360_000.0,
        "That is in minutes.": lambda: 6000.0,
        "That is in days.": lambda: 100 / 24,
        "An MFU below 100% makes a run longer, and yours gets shorter.": lambda: 16.0,
        "That is one GPU at its peak. There are ten, and they reach only a part of it.": lambda: (
            400.0
        ),
        "The 6 of 6ND is missing.": lambda: 100 / 6,
    },
    tolerance=0.02,
)


def _logs(rng: np.random.Generator) -> list[Case]:
    names = "parameters", "tokens", "seconds", "gpus", "peak"
    seconds = rng.permutation([9.0, 2, 2.5, 3, 2])
    return [
        dict(zip(names, each, strict=True))
        for each in (
            (10.0, np.array([4.0, 4]), np.array([3.0, 1]), 2, 100.0),
            (5.0, np.array([8.0]), np.array([2.0]), 1, 400.0),
            (7e9, rng.integers(2, 5, 5) * 1e5, seconds, 32, 312e12),
        )
    ]


def _mfu(
    parameters: float,
    tokens: Array,
    seconds: Array,
    gpus: int,
    peak: float,
    forward_only: bool = False,
    one_gpu: bool = False,
    by_step: bool = False,
) -> float:
    speed = np.mean(tokens / seconds) if by_step else tokens.sum() / seconds.sum()
    return (
        (2 if forward_only else 6)
        * parameters
        * speed
        / peak
        / (1 if one_gpu else gpus)
    )


run_mfu = Task(
    name="run_mfu",
    points=2,
    cases=_logs,
    oracle=_mfu,
    buggy=partial(_mfu, forward_only=True, one_gpu=True, by_step=True),
    misconceptions={
        "One fault is left: you count the forward pass alone.": partial(
            _mfu, forward_only=True
        ),
        "One fault is left: peak is that of a single GPU.": partial(_mfu, one_gpu=True),
        "One fault is left: in a mean of the steps' speeds, "
        "a slow step counts no more than a fast one, though it lasts longer.": (
            partial(_mfu, by_step=True)
        ),
        "The FLOPs of a token are right now. "
        "Look at whose peak it is, and at how slow steps count.": (
            partial(_mfu, one_gpu=True, by_step=True)
        ),
        "The GPUs are right now. Look at what training costs for a token, "
        "and at how slow steps count.": (
            partial(_mfu, forward_only=True, by_step=True)
        ),
        "The slow steps count rightly now. "
        "Look at what training costs for a token, and at whose peak it is.": (
            partial(_mfu, forward_only=True, one_gpu=True)
        ),
        "tokens already counts all the GPUs. More GPUs raise the peak, and not the work done.": (
            lambda N, tokens, seconds, gpus, peak: _mfu(
                N, tokens * gpus, seconds, 1, peak
            )
        ),
    },
)

Law = tuple[float, float, float, float, float]  # E, A, alpha, B, beta

_SMALL_LAW = 1.0, 2.0, 0.5, 6.0, 0.25
_HOFFMANN = 1.69, 406.4, 0.34, 410.7, 0.28


def _tokens_needed(
    law: Law, parameters: float, target: float, never: float = np.inf
) -> float:
    E, A, alpha, B, beta = law
    room = target - E - A / parameters**alpha
    return (B / room) ** (1 / beta) if room > 0 else never


def _unchecked(law: Law, parameters: float, target: float, floor: float) -> float:
    """Solve for the tokens, and take only a target below `floor` to be out of reach."""
    E, A, alpha, B, beta = law
    room = target - E - A / parameters**alpha
    return np.inf if target < floor else (B / room) ** (1 / beta)


def _edited(
    function: Callable[..., Any], edit: Callable[..., Law]
) -> Callable[..., Any]:
    """Return the function, with a law that was misread."""
    return lambda law, *rest: function(edit(*law), *rest)


tokens_for_loss = Task(
    name="tokens_for_loss",
    points=2,
    tolerance=1e-4,
    cases=lambda rng: [
        {"law": law, "parameters": parameters, "target": target}
        for law, parameters, target in (
            (_SMALL_LAW, 16.0, 3.5),
            (_SMALL_LAW, 16.0, 1.25),
            (_SMALL_LAW, 16.0, 1.5),  # only just out of reach
            (_SMALL_LAW, 16.0, 0.5),
            (_HOFFMANN, int(rng.integers(2, 9)) * 1e9, 2.2),
        )
    ],
    oracle=_tokens_needed,
    misconceptions={
        "The irreducible loss uses up a part of the target too.": _edited(
            _tokens_needed, lambda E, *rest: (0, *rest)
        ),
        "The model's own term uses up a part of the target too, however much it reads.": (
            _edited(_tokens_needed, lambda E, A, *rest: (E, 0, *rest))
        ),
        "To undo a power of beta, you need the power 1 / beta.": (
            _edited(
                _tokens_needed, lambda E, A, alpha, B, beta: (E, A, alpha, B, 1 / beta)
            )
        ),
        "That is D to the power beta. One step is missing.": (
            _edited(_tokens_needed, lambda E, A, alpha, B, beta: (E, A, alpha, B, 1))
        ),
        "Your fraction is upside down: a lower target must need more tokens.": (
            _edited(
                _tokens_needed, lambda E, A, alpha, B, beta: (E, A, alpha, B, -beta)
            )
        ),
        "A and alpha go with the parameters, and B and beta with the tokens.": (
            _edited(_tokens_needed, lambda E, A, alpha, B, beta: (E, B, beta, A, alpha))
        ),
        "If the other two terms exceed the target, no number of tokens is enough.": (
            partial(_unchecked, floor=0)
        ),
        "A target above E can be out of reach too, if the model is too small.": (
            lambda law, N, target: _unchecked(law, N, target, floor=law[0])
        ),
        "A target that is out of reach must not look as if it needed no tokens.": partial(
            _tokens_needed, never=0
        ),
    },
)


def _optimum(
    law: Law,
    flops: float,
    G: Callable[..., float] = lambda A, alpha, B, beta: (
        (alpha * A / (beta * B)) ** (1 / (alpha + beta))
    ),
    exchanged: bool = False,
) -> tuple[float, float]:
    _, A, alpha, B, beta = law
    N = G(A, alpha, B, beta) * (flops / 6) ** (
        (alpha if exchanged else beta) / (alpha + beta)
    )
    return N, flops / (6 * N)


compute_optimal = Task(
    name="compute_optimal",
    points=2,
    tolerance=1e-4,
    cases=lambda rng: [
        {"law": _SMALL_LAW, "flops": 6000.0},
        {"law": _HOFFMANN, "flops": int(rng.integers(1, 99)) * 1e21},
    ],
    oracle=_optimum,
    misconceptions={
        "a has beta on top, and b has alpha. You have exchanged them.": partial(
            _optimum, exchanged=True
        ),
        "This plan costs six times the budget.": lambda law, flops: _optimum(
            law, 6 * flops
        ),
        "In G, you divide by beta and then multiply by B. Both are below the line.": partial(
            _optimum,
            G=lambda A, alpha, B, beta: (alpha * A / beta * B) ** (1 / (alpha + beta)),
        ),
        "G's exponent needs brackets: ** binds more tightly than /.": partial(
            _optimum,
            G=lambda A, alpha, B, beta: alpha * A / (beta * B) / (alpha + beta),
        ),
        "In G's exponent, the whole sum alpha + beta is below the line.": partial(
            _optimum,
            G=lambda A, alpha, B, beta: (alpha * A / (beta * B)) ** (1 / alpha + beta),
        ),
        "G's exponent is missing.": partial(
            _optimum, G=lambda A, alpha, B, beta: alpha * A / (beta * B)
        ),
        "N is right. But D is divided by G, or the plan does not cost C.": (
            lambda law, flops: (
                _optimum(law, flops)[0],
                _optimum(law, flops)[1] * _optimum(law, 6)[0] ** 2,
            )
        ),
        "The parameters come first, and then the tokens.": lambda *given: _optimum(
            *given
        )[::-1],
    },
)


def _terms(law: Array, weights: Array, tokens: Array) -> Array:
    floor, a, alpha, b, beta = law
    return np.exp(floor) + np.exp(a) / weights**alpha + np.exp(b) / tokens**beta


def _errors(law: Array, weights: Array, tokens: Array, losses: Array) -> Array:
    return np.log(_terms(law, weights, tokens) / losses)


def _misfit(*given: Array) -> float:
    return np.mean(_errors(*given) ** 2)


def _plain_errors(law: Array, weights: Array, tokens: Array, losses: Array) -> float:
    return np.mean((_terms(law, weights, tokens) - losses) ** 2)


def _summed(law: Array, weights: Array, tokens: Array, losses: Array) -> float:
    return len(losses) * _misfit(law, weights, tokens, losses)


def _swapped(law: Array, weights: Array, tokens: Array, losses: Array) -> float:
    return _misfit(law, tokens, weights, losses)


def _unlogged(law: Array, weights: Array, tokens: Array, losses: Array) -> float:
    return _misfit(np.where([1, 1, 0, 1, 0], np.log(law), law), weights, tokens, losses)


def _fit_every_entry(answer: Any, law: Any, *runs: Any) -> Any:
    import torch

    misfit = answer(law, *runs)
    if not isinstance(misfit, torch.Tensor):
        raise Flaw(
            f"This is a PyTorch task: return a tensor, not {type(misfit).__name__}."
        )
    if misfit.requires_grad:
        (gradient,) = torch.autograd.grad(
            misfit.sum(), law, retain_graph=True, materialize_grads=True
        )
        if gradient.any() and not gradient.all():
            raise Flaw(
                "Some entries of law get no gradient, so they could not be fitted. Is each "
                "one used? The functions of math give plain numbers, with no gradient."
            )
    return misfit


law_misfit = Task(
    name="law_misfit",
    points=3,
    torch=True,
    driver=_fit_every_entry,
    cases=lambda rng: [
        {
            "law": np.array(law),
            "weights": rng.integers(1, 9, count) * 100.0,
            "tokens": rng.integers(2, 9, count) * 10_000.0,
            "losses": rng.integers(20, 30, count) / 10,
        }
        for count, law in (
            (2, [0.5, 2, 0.3, 3, 0.2]),
            (1, [0.1, 1, 0.5, 2, 0.4]),
            (6, [0.4, 3, 0.4, 2.5, 0.1]),
        )
    ],
    oracle=_misfit,
    misconceptions={
        "You compare the losses, where the task compares their logarithms.": _plain_errors,
        "You add the runs' errors up. The task asks for their mean.": _summed,
        "A and alpha go with the parameters, and B and beta with the tokens.": _swapped,
        "law holds the logarithms of E, A and B.": _unlogged,
        "You average the errors' sizes. The task squares them.": lambda *given: np.abs(
            _errors(*given)
        ).mean(),
        "You square the mean error. Each run's error is squared first.": lambda *given: (
            _errors(*given).mean() ** 2
        ),
        "You take a square root at the end, and the task has none.": lambda *given: (
            _misfit(*given) ** 0.5
        ),
        "The logarithms are natural ones, and yours have base 10.": lambda *given: (
            _misfit(*given) / np.log(10) ** 2
        ),
        "The measured losses need a logarithm too.": (
            lambda *given: _misfit(*given[:3], np.exp(given[3]))
        ),
    },
)


CHAPTER = Chapter(
    number=17,
    version=2,
    tasks=[training_hours, run_mfu, tokens_for_loss, compute_optimal, law_misfit],
)
