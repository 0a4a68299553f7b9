"""Read what a class is marked on: the chapters' tasks, as an assignment file changes them."""

import difflib
import hashlib
import runpy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from minitransformer.common.files import read_bytes
from minitransformer.config.checks import check_counts
from minitransformer.errors import InputError
from minitransformer.grading.checking import find_chapter
from minitransformer.grading.private import PrivateTask, WrittenTask
from minitransformer.grading.task import Chapter, Task
from minitransformer.teaching.classroom.exercises import definitions, read_exercises
from minitransformer.teaching.classroom.migrations import former_keywords
from minitransformer.teaching.classroom.task_validation import check_own_task

_SETTINGS = {"CHAPTER", "CHAPTERS", "SEED", "POINTS", "TASKS", "OWN_INPUTS"}
REST = "*"  # in POINTS: each task of the course that is not named

Versions = dict[int, int]  # a chapter's number -> the version of its tasks


@dataclass(frozen=True)
class Assignment:
    chapters: list[Chapter]
    seed: int | None = None  # None until it is settled
    file_hash: str | None = None
    points: dict[str, int] = field(default_factory=dict)  # where the file changes them
    own: list[PrivateTask | WrittenTask] = field(default_factory=list)
    own_inputs: bool = False
    # By chapter: the functions that its exercises give, and that are tasks of another.
    withheld: dict[int, tuple[str, ...]] = field(default_factory=dict)

    @property
    def numbers(self) -> list[int]:
        return [chapter.number for chapter in self.chapters]

    @property
    def written(self) -> list[WrittenTask]:
        return [task for task in self.own if isinstance(task, WrittenTask)]

    @property
    def personal(self) -> list[PrivateTask]:
        """Return the tasks in which each student has numbers of their own."""
        return [t for t in self.own if isinstance(t, PrivateTask) and t.numbers]

    @property
    def worth(self) -> dict[str, int]:
        """Return the points of each task in the handout."""
        by_machine = {task.name: task.points for task in self.tasks({})}
        return by_machine | {task.name: task.points for task in self.written}

    def course_tasks(self, chapter: Chapter) -> list[Task]:
        """Return the tasks that count, of this version of a chapter."""
        taken = {task.name for task in self.own}
        lent = self.withheld.get(chapter.number, ())
        return [
            replace(task, points=points, builds_on=(*lent, *task.builds_on))
            for task in chapter.tasks
            if (
                points := self.points.get(task.name, self.points.get(REST, task.points))
            )
            and task.name not in taken
        ]

    def tasks(self, versions: Versions) -> list[Task]:
        """Return all that a machine marks in a file of these versions, or of the newest."""
        held = [each.at_version(versions.get(each.number)) for each in self.chapters]
        private = [task for task in self.own if isinstance(task, PrivateTask)]
        return [task for each in held for task in self.course_tasks(each)] + [*private]


def title(numbers: list[int]) -> str:
    *others, last = map(str, numbers)
    return f"chapters {', '.join(others)} and {last}" if others else f"chapter {last}"


def read_assignment(path: Path) -> Assignment:
    """Run the file, which sets CHAPTER or CHAPTERS, and perhaps the other settings."""
    content = read_bytes(path)
    found = _run(path)
    chapters = _chapters(path, found)
    seed, points = found.get("SEED"), found.get("POINTS", {})
    own, own_inputs = found.get("TASKS", []), found.get("OWN_INPUTS", False)
    if seed is not None:
        check_counts(0, SEED=seed)
        seed = int(seed)
    if not isinstance(points, dict) or not isinstance(own, list):
        raise InputError(f"In {path}, POINTS must be a dict, and TASKS a list.")
    if not isinstance(own_inputs, bool):
        raise InputError(f"In {path}, OWN_INPUTS must be True or False.")
    # A file may name a task of any version, and a later version may take a name of its.
    course = [name for chapter in chapters for name in sorted(chapter.names)]
    taken = {task.name for each in chapters for task in each.at_version(1).tasks}
    for task in own:
        check_own_task(task, taken, course, seed or 0)
        taken.add(task.name)
    names = dict.fromkeys(course + [task.name for task in own])
    for name, worth in points.items():
        if name not in (*names, REST):
            raise InputError(
                f"POINTS names {name!r}; the tasks are {', '.join(names)}."
            )
        check_counts(0, **{f"POINTS[{name!r}]": worth})
    points = {name: int(worth) for name, worth in points.items()}
    named = points.keys() - {task.name for task in own}
    chapters = [_as_assigned(chapter, named & chapter.names) for chapter in chapters]
    own = [
        _worth(t, points.get(t.name, t.points)) for t in own if points.get(t.name, 1)
    ]
    digest = hashlib.sha256(content).hexdigest()
    assignment = Assignment(chapters, seed, digest, points, own, own_inputs)
    if not assignment.worth:
        raise InputError(f"{path} leaves no task with any points.")
    return replace(assignment, withheld=_withheld(assignment))


def _run(path: Path) -> dict[str, Any]:
    try:
        with former_keywords():
            found = runpy.run_path(str(path))
    except (Exception, SystemExit) as error:  # the instructor's code can raise anything
        raise InputError(f"Running {path} raised {error!r}.") from None
    missing = _SETTINGS - found.keys()
    if either := {"CHAPTER", "CHAPTERS"} - missing:
        missing -= {"CHAPTER", "CHAPTERS"} - either
    for name in found.keys() - _SETTINGS:
        meant = difflib.get_close_matches(name.upper(), missing, 1, 0.8)
        if meant and not callable(found[name]):
            raise InputError(
                f"{path} sets {name}; it must set {meant[0]}, or drop that."
            )
    return found


def _chapters(path: Path, found: dict[str, Any]) -> list[Chapter]:
    numbers = found.get("CHAPTERS")
    listed = isinstance(numbers, list | tuple | range) and len(numbers) > 0
    if listed == ("CHAPTER" in found):
        raise InputError(
            f"{path} must set CHAPTER to a chapter's number, or else CHAPTERS to a list."
        )
    numbers = found["CHAPTERS"] if listed else [found["CHAPTER"]]
    for number in numbers:
        check_counts(0, **{"Each of CHAPTERS" if listed else "CHAPTER": number})
    if len(set(numbers)) < len(numbers):
        raise InputError(f"In {path}, CHAPTERS names a chapter twice.")
    return [find_chapter(int(number)) for number in sorted(numbers)]


def _as_assigned(chapter: Chapter, named: set[str]) -> Chapter:
    """Drop the versions that lack a named task, so that an older stamp cannot avoid it."""
    if not named <= {task.name for task in chapter.tasks}:
        return chapter  # the file was written for an earlier handout
    earlier = {
        version: tasks
        for version, tasks in chapter.earlier.items()
        if named <= {task.name for task in tasks}
    }
    return replace(chapter, earlier=earlier)


def _worth(task: PrivateTask | WrittenTask, points: int) -> PrivateTask | WrittenTask:
    if isinstance(task, PrivateTask) and task.parts and points != task.points:
        raise InputError(f"POINTS cannot change {task.name}; change its parts.")
    return replace(task, points=int(points))


def _withheld(assignment: Assignment) -> dict[int, tuple[str, ...]]:
    """Return, by chapter, the given functions that would answer another chapter's task."""
    if len(assignment.chapters) == 1:
        return {}
    asked = {t.name for c in assignment.chapters for t in assignment.course_tasks(c)}
    withheld = {}
    for chapter in assignment.chapters:
        given = set(definitions(read_exercises(chapter.number).cells))
        given -= {task.name for task in chapter.tasks}
        withheld[chapter.number] = tuple(sorted(given & asked))
    return withheld
