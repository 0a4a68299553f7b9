"""Define an instructor's own tasks. docs/grading.md and docs/exams.md show them in use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from minitransformer.grading.task import Case, Task


@dataclass(frozen=True, kw_only=True)
class PrivateTask(Task):
    """This is an instructor's own task, with what the students' notebook shows of it."""

    text: str  # in Markdown
    stub: str  # the code that they start from
    # In place of `cases`, for partial credit: a part's name -> its points and its cases.
    parts: dict[str, tuple[int, Callable[[np.random.Generator], list[Case]]]] = field(
        default_factory=dict
    )
    # For a value to predict: a name -> what each student's own number is drawn from.
    # The oracle and the misconceptions take the numbers, in this order.
    numbers: dict[str, Sequence[int | float]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class WrittenTask:
    """This is a question that is answered in sentences, and that the instructor marks."""

    name: str
    points: int
    text: str  # in Markdown
