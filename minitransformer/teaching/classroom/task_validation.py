"""Find a fault in an instructor's own task now, and not halfway through a class."""

import math
from collections.abc import Collection

from minitransformer.config.checks import check_counts
from minitransformer.errors import InputError
from minitransformer.grading.feedback.oracles import oracle_fault
from minitransformer.grading.private import PrivateTask, WrittenTask
from minitransformer.teaching.classroom.personal import as_marked

TRIED_IDS = 10


def check_own_task(
    task: object, taken: Collection[str], course: Collection[str], seed: int
) -> None:
    if not isinstance(task, PrivateTask | WrittenTask):
        raise InputError(
            f"TASKS must hold PrivateTask and WrittenTask objects, not {task!r:.60}."
        )
    check_counts(points=task.points)
    if task.name in taken or not str(task.name).isidentifier():
        raise InputError(f"A private task needs a new Python name, not {task.name!r}.")
    if isinstance(task, WrittenTask):
        return
    if task.name not in task.stub:
        raise InputError(f"The stub of {task.name} does not define that name.")
    if not all(name in course for name in task.builds_on):
        raise InputError(f"{task.name} can build only on the chapter's own tasks.")
    if task.driver:
        raise InputError(
            f"{task.name} has a driver, which only the course's tasks can."
        )
    if sum(map(bool, (task.cases, task.parts, task.numbers))) > 1:
        raise InputError(f"{task.name} takes only one of cases, parts and numbers.")
    if task.parts:
        _check_parts(task)
    if task.numbers:
        _check_numbers(task)
    for who in range(TRIED_IDS if task.numbers else 1):
        for name, part in as_marked(task, str(who)):
            if fault := oracle_fault(part, seed):
                raise InputError(f"The task {name} is broken. {fault}")


def _check_parts(task: PrivateTask) -> None:
    for part in task.parts.values() if isinstance(task.parts, dict) else [None]:
        if not (isinstance(part, tuple) and len(part) == 2 and callable(part[1])):
            raise InputError(
                f"The parts of {task.name} must be a dict of name: (points, cases)."
            )
        check_counts(points=part[0])
    if (total := sum(points for points, _ in task.parts.values())) != task.points:
        raise InputError(
            f"{task.name} has {task.points} points, and its parts have {total}."
        )


def _check_numbers(task: PrivateTask) -> None:
    """Refuse numbers that are not plain, since the handout holds them as Python."""
    if not isinstance(task.numbers, dict) or not all(
        isinstance(name, str) and _are_choices(choices)
        for name, choices in task.numbers.items()
    ):
        raise InputError(
            f"The numbers of {task.name} must be a dict of name: a range, or a list of "
            "Python's ints or floats."
        )


def _are_choices(choices: object) -> bool:
    if isinstance(choices, list | tuple):
        plain = all(type(c) in (int, float) and abs(c) < math.inf for c in choices)
        return plain and bool(choices)
    return isinstance(choices, range) and bool(choices)
