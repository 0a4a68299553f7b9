"""Only exercise files of version 1 hold these tasks of chapter 07."""

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Case, Task
from minitransformer.grading.tasks.ch07_experts import (
    _best,
    _distinct,
    _gates,
    active_millions,
    top_k_gates,
)
from minitransformer.grading.tasks.common import draw, softmax


def _dispatch_cases(rng: np.random.Generator) -> list[Case]:
    cases = []
    for tokens, width, experts, k in ((1, 2, 3, 2), (4, 4, 4, 1), (6, 4, 5, 3)):
        logits, idle = _distinct(rng, (tokens, experts)), rng.integers(experts)
        logits[:, idle] = -9
        matrices = draw(rng, (experts, width, width))
        matrices[idle] = np.nan
        gates = _gates(logits, _best(logits, k))
        cases.append(
            {"x": draw(rng, (tokens, width)), "gates": gates, "matrices": matrices}
        )
    return cases


def _mix(x: Array, gates: Array, matrices: Array) -> Array:
    return np.einsum("te,etw->tw", gates, np.tanh(x @ np.nan_to_num(matrices)))


def _only_last(gates: Array) -> Array:
    return gates * ((gates > 0).cumsum(axis=-1) == (gates > 0).sum(-1, keepdims=True))


dispatch = Task(
    name="dispatch",
    points=3,
    forbidden=("nan_to_num", "nansum"),
    cases=_dispatch_cases,
    oracle=_mix,
    misconceptions={
        "You ran an expert that no token chose, and 0 times its NaN is NaN.": (
            lambda x, gates, matrices: x * np.nan
        ),
        "A token keeps only its last expert's result. The results should add up.": (
            lambda x, gates, matrices: _mix(x, _only_last(gates), matrices)
        ),
        "The right experts run, but their results are not multiplied by the gates.": (
            lambda x, gates, matrices: _mix(x, 1.0 * (gates > 0), matrices)
        ),
        "The gate goes in before the tanh. It should scale the expert's result.": (
            lambda x, gates, m: np.tanh(gates.T[..., None] * x @ np.nan_to_num(m)).sum(
                0
            )
        ),
    },
)

switch_gate = Task(
    name="switch_gate",
    points=2,
    torch=True,
    cases=lambda rng: [
        {"logits": _distinct(rng, shape)} for shape in ((1, 3), (3, 3), (5, 4))
    ],
    oracle=lambda logits: softmax(logits).max(axis=-1),
    buggy=lambda logits: np.ones(len(logits)),
    misconceptions={
        "Every gate is still 1, whatever the logits. What is the softmax of one number?": (
            lambda logits: np.ones(len(logits))
        ),
        "Those are the best logits. A gate is a probability.": lambda logits: (
            logits.max(axis=-1)
        ),
        "Your softmax runs over the tokens, so they compete with each other.": (
            lambda logits: softmax(logits.max(axis=-1))
        ),
        "That is the probability of expert 0, and not of the chosen one.": lambda logits: (
            softmax(logits)[..., 0]
        ),
    },
)


def _balance_cases(rng: np.random.Generator) -> list[Case]:
    cases = []
    for shape, k in (((2, 3), 1), ((5, 5), 3), ((7, 4), 2)):
        logits = _distinct(rng, shape)
        logits[:, 0] += 4
        cases.append({"probabilities": softmax(logits), "chosen": _best(logits, k)})
    return cases


def _load(chosen: Array) -> Array:
    return chosen.sum(axis=0) / chosen.sum()


balance_loss = Task(
    name="balance_loss",
    points=2,
    torch=True,
    cases=_balance_cases,
    oracle=lambda p, chosen: p.shape[1] * _load(chosen) @ p.mean(axis=0),
    misconceptions={
        "An even load gives you 1 / experts. It should give 1.": (
            lambda p, chosen: _load(chosen) @ p.mean(axis=0)
        ),
        "Your load sums to k. It is each expert's fraction of all the visits.": (
            lambda p, chosen: p.shape[1] * chosen.mean(axis=0) @ p.mean(axis=0)
        ),
        "You use the load twice. It is a count, and has no gradient.": (
            lambda p, chosen: p.shape[1] * _load(chosen) @ _load(chosen)
        ),
        "You use the probabilities twice, and never look at who was chosen.": (
            lambda p, chosen: p.shape[1] * p.mean(axis=0) @ p.mean(axis=0)
        ),
    },
)


EARLIER = {1: [top_k_gates, active_millions, dispatch, switch_gate, balance_loss]}
