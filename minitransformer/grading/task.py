"""Define what a task is, and a chapter of tasks."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

Case = dict[str, Any]  # the arguments of one call, by name and in order

DEFAULT_TOLERANCE = 1e-6
FLOAT32_TOLERANCE = 1e-4


@dataclass(frozen=True, kw_only=True)
class Task:
    """A task is a function to write or fix, or (without `cases`) a value to predict.

    The oracle and the misconceptions are NumPy functions, for PyTorch tasks too. For
    a prediction they take no arguments.
    """

    name: str
    points: int
    oracle: Callable[..., Any]
    # Feedback -> the wrong answer that earns it. Feedback never gives the solution.
    misconceptions: dict[str, Callable[..., Any]] = field(default_factory=dict)
    cases: Callable[[np.random.Generator], list[Case]] | None = None  # smallest first
    builds_on: tuple[str, ...] = ()  # earlier tasks, whose oracles the answer is lent
    forbidden: tuple[str, ...] = ()  # built-ins that would do the task for the student
    torch: bool = False  # arrays are passed as tensors
    # The relative error that is allowed, and how far rounding may move a value. A
    # PyTorch task runs in float32, and gets at least 1e-4. See oracles.agrees.
    tolerance: float = DEFAULT_TOLERANCE
    gradients: bool = True  # in a PyTorch task: they must reach every input of floats
    integers: bool = False  # where the oracle gives integers, floats will not do
    buggy: Callable[..., Any] | None = None  # a bug hunt's code, as handed out
    # How to use an answer that is no plain function, such as an nn.Module. It is called
    # as driver(answer, *arguments), beside the student's code. See drivers.py.
    driver: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        if self.torch:
            tolerance = max(self.tolerance, FLOAT32_TOLERANCE)
            object.__setattr__(self, "tolerance", tolerance)

    @property
    def usual_tolerance(self) -> float:
        return FLOAT32_TOLERANCE if self.torch else DEFAULT_TOLERANCE

    @property
    def allows_estimates(self) -> bool:
        """Say whether the tolerance was widened, and so holds for an integer too."""
        return self.tolerance > self.usual_tolerance and not self.integers


@dataclass(frozen=True, kw_only=True)
class Chapter:
    number: int
    version: int  # goes up when the handout gains or loses a task
    tasks: list[Task] = field(repr=False)
    # The tasks that the handouts of earlier versions hold.
    earlier: dict[int, list[Task]] = field(default_factory=dict, repr=False)

    @property
    def names(self) -> set[str]:
        """Return the names of the tasks of all its versions."""
        return {t.name for each in (self.tasks, *self.earlier.values()) for t in each}

    def at_version(self, version: int | None) -> "Chapter":
        """Return the chapter as a file of that version knows it."""
        if version not in self.earlier:
            return self
        return replace(self, version=version, tasks=self.earlier[version])

    @property
    def stamp(self) -> str:
        """Return the comment that opens an exercise file, and survives an export to .py."""
        return f"# minitransformer exercises: chapter {self.number:02}, version {self.version}"
