"""Read the tasks of a handout of release 0.2.0 or earlier, which has no list of them."""

import re
from collections.abc import Iterator

from minitransformer.grading.submission import Submission
from minitransformer.grading.tasks import CHAPTERS

# These words tell such a handout from a chapter's exercises.
_HANDOUT = re.compile("headings are the ones that count|This task has no `check`")
# An export to .py has its text in comments, or in triple quotes.
_HEADING = re.compile(
    r'^(?:# |""")?(?:# (?P<chapter>\d\d) · |# (?P<further>Further questions)|'
    r"## (?P<number>\d{1,4})\. (?P<title>.{1,200}) \((?P<points>\d{1,9}) points?\))",
    re.MULTILINE,
)


def tasks_in_headings(submission: Submission) -> Iterator[tuple[str, str, bool, str]]:
    """Yield each task's name, its points, whether it is private, and what it builds on.

    In these handouts, a task has the number that it has in its chapter.
    """
    text = "\n".join(submission.markdown or submission.cells)
    if not _HANDOUT.search(text):
        return
    held = {
        number: CHAPTERS[number].at_version(version).tasks
        for number, version in submission.stamps.items()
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
