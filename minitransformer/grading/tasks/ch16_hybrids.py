"""These are the tasks of chapter 16: state-space models and linear attention."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.drivers import Flaw, run_module
from minitransformer.grading.task import Case, Chapter, Task
from minitransformer.grading.tasks.common import draw, sigmoid

break_even = Task(
    name="break_even",
    points=1,
    oracle=lambda: 512,
    misconceptions={
        "A token leaves a key and also a value.": lambda: 1024,
        "Only KV heads leave anything in a cache.": lambda: 64,
        "Each of the linear attention heads has a state of its own.": lambda: 32,
        "A token leaves a key and a value in each KV head, and nothing in a query head.": lambda: (
            128
        ),
        "A head's state is a matrix, "
        "with a row for each feature of a key: multiply the two sizes.": lambda: 12,
        "That is the size of the state. How much does one token add to the cache?": lambda: (
            16 * 128 * 64
        ),
    },
)


def _steps(rng: np.random.Generator, *shape: int) -> Array:
    return np.stack([rng.integers(5, 10, shape) / 10, draw(rng, shape) + 3], axis=-1)


def _step_pairs(rng: np.random.Generator) -> list[Case]:
    return [
        {"first": np.array([0.5, 4]), "second": np.array([0.25, 3])},
        {
            "first": np.array([[0, 4.0], [0.5, 2]]),
            "second": np.array([[0.5, 1], [0, 3.0]]),
        },
        {"first": _steps(rng, 3, 4), "second": _steps(rng, 3, 4)},
    ]


def _joining(
    rule: Callable[..., tuple[Array, Array]],
) -> Callable[[Array, Array], Array]:
    """Make an answer from a rule(a1, b1, a2, b2) for the joined a and b."""
    return lambda first, second: np.stack(
        rule(first[..., 0], first[..., 1], second[..., 0], second[..., 1]), axis=-1
    )


_joined = _joining(lambda a1, b1, a2, b2: (a1 * a2, a2 * b1 + b2))

join_steps = Task(
    name="join_steps",
    points=2,
    cases=_step_pairs,
    oracle=_joined,
    misconceptions={
        "You take the second step first. The order matters.": lambda first, second: (
            _joined(second, first)
        ),
        "What the first step writes must decay in the second.": _joining(
            lambda a1, b1, a2, b2: (a1 * a2, b1 + b2)
        ),
        "What the first step writes decays by the second's a, and not by its own.": (
            _joining(lambda a1, b1, a2, b2: (a1 * a2, a1 * b1 + b2))
        ),
        "What the second step writes has not decayed yet.": _joining(
            lambda a1, b1, a2, b2: (a1 * a2, a2 * (b1 + b2))
        ),
        "Two decays multiply. Only their logarithms add.": _joining(
            lambda a1, b1, a2, b2: (a1 + a2, a2 * b1 + b2)
        ),
        "The old state decays in both steps, and yours in one.": _joining(
            lambda a1, b1, a2, b2: (a2, a2 * b1 + b2)
        ),
        "One pair is right. With several, "
        "a and b belong on the last axis, and yours are on the first.": (
            lambda first, second: np.moveaxis(_joined(first, second), -1, 0)
        ),
    },
)


def _overwritten(state: Array, key: Array, value: Array) -> Array:
    return state + np.outer(key, value - key @ state) / (key @ key)


def _too_long(state: Array, key: Array, value: Array) -> Array:
    return state + np.outer(key, value - key @ state)


def _only_added(state: Array, key: Array, value: Array) -> Array:
    return state + np.outer(key, value) / (key @ key)


def _half_scaled(state: Array, key: Array, value: Array) -> Array:
    return state + np.outer(key, value - key @ state) / np.sqrt(key @ key)


def _unit_key(state: Array, key: Array, value: Array) -> Array:
    return _too_long(state, key / np.sqrt(key @ key), value)


overwrite = Task(
    name="overwrite",
    points=2,
    cases=lambda rng: [
        {
            "state": draw(rng, (keys, values)),
            "key": np.abs(draw(rng, (keys,))) + 1,
            "value": draw(rng, (values,)),
        }
        for keys, values in ((2, 1), (3, 4), (3, 3))
    ],
    oracle=_overwritten,
    buggy=lambda state, key, value: state + np.outer(key, value),
    misconceptions={
        "The old value is taken out now. But try a key whose length is not 1.": _too_long,
        "The scale is right now, but the key's old value is still in there.": _only_added,
        "The key's length enters twice: when you write, and when you read.": _half_scaled,
        "Yours works for the key scaled to length 1. It must work for the key as given.": (
            _unit_key
        ),
        "This key reads its value now, but all that the other keys stored is erased.": (
            lambda state, key, value: _only_added(0 * state, key, value)
        ),
        "The new value is scaled for the key's length, "
        "but the old value that you take out is not.": (
            lambda state, key, value: _too_long(state, key, value / (key @ key))
        ),
        "You add the old value and take out the new one.": (
            lambda state, key, value: 2 * state - _overwritten(state, key, value)
        ),
    },
)


def _gru_cases(rng: np.random.Generator) -> list[Case]:
    return [
        {
            "x": draw(rng, (batch, time, d_x)),
            "weights": {
                f"linear_{layer}.{part}": draw(rng, shape) / 2
                for layer in "zh"
                for part, shape in (("weight", (d_h, d_x)), ("bias", (d_h,)))
            },
        }
        for batch, time, d_x, d_h in (
            (1, 2, 1, 1),
            (2, 1, 3, 4),
            (3, 3, 3, 3),
            (2, 5, 4, 3),
        )
    ]


def _run_gru(module: Any, x: Any, weights: dict[str, Any]) -> Any:
    return run_module(module(x.shape[-1], len(weights["linear_z.bias"])), weights, x)


def _min_gru(
    x: Array,
    weights: dict[str, Array],
    step: Callable[[Array, Array, Array], Array] = lambda h, z, new: (
        (1 - z) * h + z * new
    ),
    gate: Callable[[Array], Array] = sigmoid,
) -> Array:
    z, new = (
        x @ weights[f"linear_{n}.weight"].T + weights[f"linear_{n}.bias"] for n in "zh"
    )
    states = [np.zeros_like(new[:, 0])]
    for t in range(x.shape[1]):
        states.append(step(states[-1], gate(z[:, t]), new[:, t]))
    return np.stack(states[1:], axis=1)


min_gru = Task(
    name="MinGRU",
    points=3,
    torch=True,
    cases=_gru_cases,
    driver=_run_gru,
    oracle=_min_gru,
    misconceptions={
        "Your gate works backwards: a z near 1 should replace the state.": partial(
            _min_gru, gate=lambda z: sigmoid(-z)
        ),
        "The gate has no sigmoid, so it does not lie between 0 and 1.": partial(
            _min_gru, gate=lambda z: z
        ),
        "The full GRU has a tanh on its candidate. minGRU has none.": partial(
            _min_gru, step=lambda h, z, new: (1 - z) * h + z * np.tanh(new)
        ),
        "The candidate is written at full strength. The gate scales it too.": partial(
            _min_gru, step=lambda h, z, new: (1 - z) * h + new
        ),
        "No state is passed on: each of your tokens starts from zeros.": partial(
            _min_gru, step=lambda h, z, new: z * new
        ),
        "The old state never decays.": partial(
            _min_gru, step=lambda h, z, new: h + z * new
        ),
        "You return the last state alone. Every token needs its own.": lambda *given: (
            _min_gru(*given)[:, -1]
        ),
        "Your states are stacked with time first. The batch comes first.": lambda *given: (
            _min_gru(*given).swapaxes(0, 1)
        ),
        "Your loop runs over the batch, and not over time.": (
            lambda x, weights: _min_gru(x.swapaxes(0, 1), weights).swapaxes(0, 1)
        ),
    },
)

_MAX_JOINS = 20


def _run_scan(scan: Any, steps: Array) -> Any:
    calls = 0

    def join(first: Any, second: Any) -> Array:
        nonlocal calls
        calls += 1
        if calls > _MAX_JOINS:
            raise Flaw(
                f"You call join over {_MAX_JOINS} times for {len(steps)} steps. "
                "One call can join many pairs at once."
            )
        return _joined(np.asarray(first), np.asarray(second))

    result = scan(join, steps)
    if len(steps) > 1 and not calls:
        raise Flaw("Your scan never calls the join that it is given.")
    return result


def _scanned(steps: Array, join: Callable[[Array, Array], Array] = _joined) -> Array:
    return np.array(list(accumulate(steps, join)))


def _in_rounds(steps: Array, distances: Iterable[int]) -> Array:
    for back in distances:
        steps = np.vstack([steps[:back], _joined(steps[:-back], steps[back:])])
    return steps


def _doubling(rounds: int) -> list[int]:
    return [2**n for n in range(rounds)]


def _wrapped_round(steps: Array) -> Array:
    for back in _doubling((len(steps) - 1).bit_length()):
        steps = _joined(np.roll(steps, back, axis=0), steps)
    return steps


parallel_scan = Task(
    name="parallel_scan",
    points=3,
    cases=lambda rng: [
        {"steps": np.array([[0.5, 4], [0.25, 3], [0.75, 1]])},
        *({"steps": _steps(rng, time)} for time in (1, 8, 13)),
        {
            "steps": _steps(rng, 100) * [0.1, 1] + [0.9, 0]
        },  # slow decays: all steps count
    ],
    driver=_run_scan,
    oracle=_scanned,
    misconceptions={
        "You give join the later steps first.": partial(
            _scanned, join=lambda first, second: _joined(second, first)
        ),
        "You stop one round early, unless the length is a power of 2.": (
            lambda steps: _in_rounds(steps, _doubling(len(steps).bit_length() - 1))
        ),
        "Each step is joined with the one before it, and with no earlier one.": partial(
            _in_rounds, distances=[1]
        ),
        "The first steps are joined with the last ones: your shift wraps round.": _wrapped_round,
        "That is the last row alone. Every row needs the steps up to its own.": lambda steps: (
            _scanned(steps)[-1]
        ),
        "Those are the states. The task asks for the joined steps, with both a and b.": (
            lambda steps: _scanned(steps)[:, 1]
        ),
    },
)


CHAPTER = Chapter(
    number=16,
    version=2,
    tasks=[break_even, join_steps, overwrite, min_gru, parallel_scan],
)
