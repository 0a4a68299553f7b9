"""Write the list of tasks in an assignment's handout, and read it again.

The list tells `check` what to show. An instructor's marks never depend on it.
"""

import re
from dataclasses import dataclass, replace

from minitransformer.grading.old_handouts import tasks_in_headings
from minitransformer.grading.submission import Submission
from minitransformer.grading.task import Task
from minitransformer.grading.tasks import TASKS

_LINE = re.compile(
    r"^# task: (\w+), points: (\d{1,9})(, private)?(?:, builds on: ([\w ]+))?\s*$",
    re.MULTILINE,
)


@dataclass(frozen=True)
class TaskList:
    """This holds the tasks that a handout asks for."""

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


def read_task_list(submission: Submission) -> TaskList | None:
    """Return the tasks of a handout, or None if the file is not one."""
    course, private = {}, {}
    lines = _LINE.findall("\n".join(submission.cells)) or tasks_in_headings(submission)
    for name, points, is_private, builds_on in lines:
        if is_private or name not in TASKS:
            private[name] = int(points)
        elif int(points):
            lent = tuple(each for each in builds_on.split() if each in TASKS)
            course[name] = replace(TASKS[name], points=int(points), builds_on=lent)
    return TaskList(list(course.values()), private) if course or private else None
