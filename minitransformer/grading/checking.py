"""Mark a student's own work, by `check(...)` in a notebook or from a saved file."""

import atexit
import difflib
import functools
import logging
import sys
from dataclasses import replace
from pathlib import Path

from minitransformer.errors import InputError
from minitransformer.grading.feedback.report import Mark, Report
from minitransformer.grading.marking import PRACTICE_SEED, mark_tasks
from minitransformer.grading.parsing import ParsedCode
from minitransformer.grading.running.runner import Runner
from minitransformer.grading.running.sandbox import quick_sandbox
from minitransformer.grading.session import cell_that_failed, find_saved
from minitransformer.grading.submission import Submission, read_submission
from minitransformer.grading.task import Chapter, Task
from minitransformer.grading.task_list import TaskList, read_task_list
from minitransformer.grading.tasks import CHAPTERS, TASKS

_RESTART = "restart the kernel and run all cells"


def check(task: str | None = None, *, chapter: int | None = None) -> Report:
    """Mark one task by its name, or the whole notebook, from the cells that you have run."""
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    if not shell:
        raise InputError(
            "check() works in a notebook; run `minitransformer check FILE`."
        )
    ran = Submission.of_cells(list(shell.history_manager.input_hist_raw))
    saved = find_saved(shell, ran)
    task_list = read_task_list(ran) or (read_task_list(saved[1]) if saved else None)
    if task is None:
        tasks, report = _all_tasks(ran, task_list, chapter, "This notebook")
    else:
        tasks, report = _one_task(task, ran, task_list)
    runner, stopped = _kept_for(
        shell.history_manager, shell.history_manager.session_number
    )
    marks, warnings = [], [report.warning]
    for mark in mark_tasks(tasks, ran.cells, runner, skip=stopped):
        definition = ran.definitions.get(mark.name)
        if isinstance(definition, ParsedCode) and mark.score:  # as in the saved file
            said = f"The cell of {mark.name} did not run. {definition.error}"
            mark = Mark(mark.name, 0, mark.max_score, said)
        elif error := cell_that_failed(mark.name, ran, shell):
            warnings.append(
                f"Warning! A cell that {mark.name} needs did not run to its end ({error}), "
                "so this mark may be for older code. Correct that cell, and run it again."
            )
        marks.append(mark)
    if task is None:
        warnings.append(_against_the_file(marks, tasks, saved, runner))
    return replace(report, marks=marks, warning="\n".join(filter(None, warnings)))


def _all_tasks(
    submission: Submission, task_list: TaskList | None, chapter: int | None, whose: str
) -> tuple[list[Task], Report]:
    """Return a handout's tasks, or else a chapter's, and a report that lacks its marks."""
    found = chapter_of(submission, chapter, whose)
    report = Report([], found.number, found.version)
    if task_list and (chapter is None or found.number in submission.stamps):
        return task_list.course, replace(
            report, private=task_list.private, is_handout=True
        )
    return found.tasks, report


def _one_task(
    name: object, ran: Submission, task_list: TaskList | None
) -> tuple[list[Task], Report]:
    """Return the task, unless it is private, and a report that lacks its mark."""
    if task_list and isinstance(name, str) and name in task_list.private:
        private = {name: task_list.private[name]}
        return [], Report([], ran.chapter or 0, ran.version or 0, private=private)
    task = _find_task(name, ran, task_list)
    found = next(each for each in CHAPTERS.values() if task.name in each.names)
    report = Report([], found.number, found.version)
    if not task_list:
        return [task], report
    if listed := [each for each in task_list.course if each.name == task.name]:
        return listed, report
    warning = f"{task.name} is not in this assignment, so it earns no points."
    return [task], replace(report, warning=warning)


@functools.lru_cache(1)
def _kept_for(*history: object) -> tuple[Runner, dict[str, str]]:
    """Keep one runner, so that only the first check waits for PyTorch or an endless loop."""
    # This code has run in the kernel already. The sandbox only keeps the rules the same.
    runner = Runner(trusted=True, find_sandbox=quick_sandbox)
    atexit.register(runner.__exit__)
    return runner, {}


def _against_the_file(
    marks: list[Mark],
    tasks: list[Task],
    saved: tuple[Path, Submission] | None,
    runner: Runner,
) -> str:
    """Say whether the saved file, which lacks the kernel's old cells, gets these marks."""
    if not saved:
        return (
            "A warning: this counts all that you have run, so the saved file may get another "
            f"total. To be sure, {_RESTART}."
        )
    path, content = saved
    theirs = mark_submission(content, tasks, runner)
    differ = [a.name for a, b in zip(theirs, marks, strict=True) if a.score != b.score]
    if not differ:
        return f"The saved file, {path.name}, gets the same marks."
    return (
        f"Warning! The saved file gets {sum(mark.score for mark in theirs)} points: "
        f"{path.name} differs in {', '.join(differ)}. Save, and check again. If that "
        f"does not help, {_RESTART}."
    )


def _find_task(name: object, ran: Submission, task_list: TaskList | None) -> Task:
    if isinstance(name, str) and name in TASKS:
        return TASKS[name]
    given = getattr(name, "__name__", name)
    near = difflib.get_close_matches(str(given).lower(), TASKS, 3)
    if task_list or ran.chapter in CHAPTERS:
        near = [
            t.name for t in (task_list.course if task_list else chapter_of(ran).tasks)
        ]
    raise InputError(
        f"check takes the name of a task, in quotes, or chapter=N; {given!r} is not one."
        + (f" Do you mean one of these: {', '.join(near)}?" if near else "")
    )


def check_file(path: Path, chapter: int | None = None) -> Report:
    submission = read_submission(path)
    tasks, report = _all_tasks(
        submission, read_task_list(submission), chapter, str(path)
    )
    if submission.chapter == report.chapter:  # the stamp may be in the metadata alone
        check_version(submission.version, CHAPTERS[report.chapter], str(path))
    for number, version in submission.stamps.items() if report.is_handout else ():
        check_version(version, find_chapter(number), str(path))
    with Runner(trusted=True) as runner:
        marks = mark_submission(submission, tasks, runner)
    if runner.why_unconfined:
        logging.getLogger(__name__).warning(
            f"The file ran with all your rights, since {runner.why_unconfined}. For "
            "other people's files, use `grade`."
        )
    for mark in marks:
        if mark.unmarked:
            raise InputError(f"{mark.name} could not be marked. {mark.feedback}")
    newest = CHAPTERS[report.chapter].version
    return replace(report, marks=marks, file_version=submission.version, newest=newest)


def check_version(version: int | None, chapter: Chapter, name: str) -> None:
    newest = CHAPTERS[chapter.number].version
    if (version or 0) > newest:
        raise InputError(
            f"{name} is version {version} of the exercises, and this "
            f"installation has version {newest}; upgrade minitransformer."
        )


def mark_submission(
    submission: Submission, tasks: list[Task], runner: Runner, seed: int = PRACTICE_SEED
) -> list[Mark]:
    marks = mark_tasks(tasks, submission.cells, runner, seed)
    return [_mention_copies(mark, submission) for mark in marks]


def _mention_copies(mark: Mark, submission: Submission) -> Mark:
    names = [name for piece in submission.pieces for name, _ in piece.definitions()]
    if mark.score or mark.unmarked or (copies := names.count(mark.name)) < 2:
        return mark
    note = f"The file defines {mark.name} {copies} times, and the last one counts."
    return replace(mark, feedback=f"{note} {mark.feedback}")


def find_chapter(number: int | str) -> Chapter:
    if isinstance(number, str) and number.isdecimal():
        number = int(number)
    if not isinstance(number, int) or number not in CHAPTERS:
        raise InputError(
            f"There is no chapter {number!r}; the last is {max(CHAPTERS)}."
        )
    return CHAPTERS[number]


def chapter_of(
    submission: Submission, number: int | None = None, whose: str = "The file"
) -> Chapter:
    """Return the chapter that is named or stamped, or else that with most answers.

    It comes at the version whose tasks the file holds.
    """
    defined = submission.definitions.keys()
    number = submission.chapter if number is None else number
    if number is None:
        answered = {n: len(each.names & defined) for n, each in CHAPTERS.items()}
        if not any(answered.values()):
            raise InputError(f"{whose} holds no answer to any exercise of the course.")
        # On a tie, the earlier chapter's functions are likely the later one's helpers.
        number = max(answered, key=lambda n: (answered[n], n))
    chapter = find_chapter(number)
    if submission.chapter == chapter.number:
        return chapter.at_version(submission.version)
    return chapter.at_version(guess_version(submission, chapter, chapter.version))


def guess_version(submission: Submission, chapter: Chapter, on_a_tie: int) -> int:
    """Return the version with most answers in an unstamped file, and then most stubs."""

    def evidence(version: int) -> tuple[int, int]:
        names = {task.name for task in chapter.at_version(version).tasks}
        return len(submission.attempted(names)), len(
            names & submission.definitions.keys()
        )

    return max([on_a_tie, chapter.version, *chapter.earlier], key=evidence)
