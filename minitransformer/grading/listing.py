"""The list of tasks in an assignment's handout: writing it, and reading it again.

The list tells `check` what to show. An instructor's marks never depend on it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from minitransformer.grading.submission import STAMP, Submission
from minitransformer.grading.task import Task
from minitransformer.grading.tasks import CHAPTERS, TASKS

_LINE = re.compile(
    r"^# task: (\w+), points: (\d{1,9})(, private)?(?:, builds on: ([\w ]+))?\s*$",
    re.MULTILINE,
)
# Handouts up to version 0.2.0 have no list. These words of theirs tell them from exercises.
_UNLISTED = re.compile("headings are the ones that count|This task has no `check`")
# An export to .py has its text in comments, or in triple quotes.
_HEADING = re.compile(
    r'^(?:# |""")?(?:# (?P<chapter>\d\d) · |# (?P<further>Further questions)|'
    r"## (?P<number>\d{1,4})\. (?P<title>.{1,200}) \((?P<points>\d{1,9}) points?\))",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Listing:
    """The tasks that a handout asks for."""

    course: list[Task]  # with the handout's points
    private: dict[str, int]  # the points of those that only the instructor can mark

    def __str__(self) -> str:
        lines = [
            f"# task: {task.name}, points: {task.points}"
            + f", builds on: {' '.join(task.builds_on)}" * bool(task.builds_on)
            for task in self.course
        ]
        lines += [f"# task: {n}, points: {p}, private" for n, p in self.private.items()]
        return "\n".join(lines)


def stamps(submission: Submission) -> dict[int, int]:
    """Return the version of each chapter that the file is stamped with."""
    found = STAMP.findall("\n".join(submission.cells + submission.markdown))
    return {int(chapter): int(version) for chapter, version in reversed(found)}


def read_listing(submission: Submission) -> Listing | None:
    """Return the tasks of a handout, or None if the file is not one."""
    course, private = {}, {}
    lines = _LINE.findall("\n".join(submission.cells)) or _from_headings(submission)
    for name, points, is_private, builds_on in lines:
        if is_private or name not in TASKS:
            private[name] = int(points)
        elif int(points):
            lent = tuple(each for each in builds_on.split() if each in TASKS)
            course[name] = replace(TASKS[name], points=int(points), builds_on=lent)
    return Listing(list(course.values()), private) if course or private else None


def _from_headings(submission: Submission) -> Iterator[tuple[str, str, bool, str]]:
    """In a handout with no list, a task has the number that it has in its chapter."""
    text = "\n".join(submission.markdown or submission.cells)
    if not _UNLISTED.search(text):
        return
    held = {
        number: CHAPTERS[number].at_version(version).tasks
        for number, version in stamps(submission).items()
        if number in CHAPTERS
    }
    tasks = held[min(held)] if held else []
    for heading in _HEADING.finditer(text) if held else ():
        if not heading["number"]:
            tasks = [] if heading["further"] else held.get(int(heading["chapter"]), [])
        elif 0 < int(heading["number"]) <= len(tasks):
            task = tasks[int(heading["number"]) - 1]
            yield task.name, heading["points"], False, " ".join(task.builds_on)
        else:
            yield heading["title"], heading["points"], True, ""
