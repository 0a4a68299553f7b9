"""Small random changes to a program. They know nothing of what might help."""

from dataclasses import replace

import numpy as np

from minitransformer.search.primitives import PRIMITIVES
from minitransformer.search.programs import MAX_STEPS, Program, Step, Steps, prune


def mutate(program: Program, rng: np.random.Generator) -> Program:
    """Return a program that differs by one change. It may well be unable to run."""
    while True:
        layer = ("mixer", "mlp")[rng.integers(2)]
        change = (insert, insert, delete, exchange, rewire, renumber)[rng.integers(6)]
        old = getattr(program, layer)
        new = prune(change(old, int(rng.integers(len(old))), rng))
        if new != old and 0 < len(new) <= MAX_STEPS:
            return replace(program, **{layer: new})


def insert(steps: Steps, at: int, rng: np.random.Generator) -> Steps:
    """Pass one of a step's inputs, or its result, through a new step."""
    inputs = steps[at].inputs
    slot = int(rng.integers(len(inputs) + 1))
    if slot == len(inputs):
        later = _renamed(steps[at + 1 :], at + 1)
        return *steps[: at + 1], _random_step(at + 1, at + 1, rng), *later
    new = _random_step(inputs[slot], at, rng)
    reader = replace(steps[at], inputs=(*inputs[:slot], at + 1, *inputs[slot + 1 :]))
    return *steps[:at], new, reader, *_renamed(steps[at + 1 :], at + 1)


def delete(steps: Steps, at: int, rng: np.random.Generator) -> Steps:
    """Remove a step. Whatever read its result reads one of its inputs."""
    heir = int(rng.choice(steps[at].inputs))
    if at + 1 == len(steps):
        return steps[:heir]
    return tuple(
        replace(step, inputs=tuple(heir if n == at + 1 else n for n in step.inputs))
        for step in steps
    )


def exchange(steps: Steps, at: int, rng: np.random.Generator) -> Steps:
    return _with(steps, at, _random_step(steps[at].inputs[0], at, rng))


def rewire(steps: Steps, at: int, rng: np.random.Generator) -> Steps:
    inputs = list(steps[at].inputs)
    inputs[rng.integers(len(inputs))] = int(rng.integers(at + 1))
    return _with(steps, at, replace(steps[at], inputs=tuple(inputs)))


def renumber(steps: Steps, at: int, rng: np.random.Generator) -> Steps:
    number = _random_number(steps[at].primitive, rng)
    return _with(steps, at, replace(steps[at], number=number))


def _random_step(source: int, latest: int, rng: np.random.Generator) -> Step:
    name = str(rng.choice(list(PRIMITIVES)))
    inputs = (source, int(rng.integers(latest + 1)))[: PRIMITIVES[name].inputs]
    return Step(name, inputs, _random_number(name, rng))


def _random_number(name: str, rng: np.random.Generator) -> float | None:
    numbers = PRIMITIVES[name].numbers
    return numbers[rng.integers(len(numbers))] if numbers else None


def _with(steps: Steps, at: int, new: Step) -> Steps:
    return *steps[:at], new, *steps[at + 1 :]


def _renamed(steps: Steps, first: int) -> Steps:
    """Make the steps read the values from `first` on one place later."""
    return tuple(
        replace(step, inputs=tuple(n + (n >= first) for n in step.inputs))
        for step in steps
    )
