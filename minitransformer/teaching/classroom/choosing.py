"""Choose which of a student's files counts, whether they come in one batch or several."""

import ast
import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path, PurePosixPath

from minitransformer.common.files import read_bytes, write_atomically
from minitransformer.errors import InputError
from minitransformer.grading.submission import (
    Submission,
    parse_submission,
    read_submission,
)
from minitransformer.teaching.classroom.assignment import Assignment, Versions, title
from minitransformer.teaching.classroom.exercises import exercises_file
from minitransformer.teaching.classroom.inbox import Upload
from minitransformer.teaching.classroom.names import from_canvas
from minitransformer.teaching.classroom.records import Record, Seen, copy_of
from minitransformer.teaching.classroom.roster import (
    MAX_FILES_EACH,
    Handed,
    Student,
    each_file,
)
from minitransformer.teaching.classroom.versions import versions_held
from minitransformer.teaching.classroom.written import find_answer

SAME_TIME = 10  # seconds; copying or downloading gives all files nearly one time
MAX_NOTES = 10


@dataclass(frozen=True)
class Choice:
    file: Seen
    handed: Handed | None  # None if the file came in an earlier batch
    submission: Submission | None  # None then too, and if the file cannot be marked
    versions: Versions


def choose_file(
    student: Student,
    assignment: Assignment,
    usual: Versions,
    old: Record | None = None,
    out: Path | None = None,
) -> tuple[Choice, list[Seen]]:
    """Choose the newest, unless it attempts no more than half as many tasks as another.

    With it come all the files seen so far, the newest first. A later batch can make
    any of them the one that counts, so the folder `out` keeps a copy of each.
    """
    here = {str(handed.upload.path) for handed in student.files}
    earlier = {
        _identity(file): file
        for file in (old.seen if old else [])
        if file.attempts >= 0 or file.file not in here  # it may have been repaired
    }
    found: list[Choice] = []
    for handed in each_file(student, MAX_FILES_EACH):
        choice = _inspect(handed, assignment, usual)
        if out and choice.submission:
            _keep(handed, out / copy_of(choice.file.file, choice.file.sha256))
        # To download or copy a file again does not make it newer.
        if known := earlier.get(_identity(choice.file)):
            order = min(known.order, choice.file.order)
            choice = replace(choice, file=replace(choice.file, order=order))
        found.append(choice)
    for choice in found:
        earlier.pop(_identity(choice.file), None)
    seen = [choice.file for choice in found] + list(earlier.values())
    found += [
        Choice(file, None, None, old.versions)
        for file in earlier.values()
        if old and (file.sha256, file.order) == (old.sha256, old.order)
    ]
    seen.sort(key=_rank, reverse=True)
    most = max(file.attempts for file in seen)
    counts = next(file for file in seen if _attempts_enough(file, most))
    copy = out and out / copy_of(counts.file, counts.sha256)
    if copy and copy.exists() and counts not in [choice.file for choice in found]:
        choice = _inspect(_handed_earlier(counts, copy, student), assignment, usual)
        found += [replace(choice, file=counts)] if choice.submission else []
    found.sort(key=lambda choice: _rank(choice.file), reverse=True)
    best = next(
        (each for each in found if _attempts_enough(each.file, most)),
        max(found, key=lambda choice: choice.file.attempts),
    )
    return best, seen


def _keep(handed: Handed, copy: Path) -> None:
    if not copy.exists():
        with suppress(InputError):  # on a full disk, the marks matter more
            write_atomically(copy, handed.upload.read())


def _handed_earlier(file: Seen, copy: Path, student: Student) -> Handed:
    path = PurePosixPath(file.file)
    named = from_canvas(path.parts[0]) if student.id else None
    upload = Upload(path, file.order[1], partial(read_bytes, copy))
    return Handed(upload, bool(named and named.late), int(file.order[0]))


def _moment(file: Seen) -> list[float]:
    return [*file.order[:1], *(time // SAME_TIME for time in file.order[1:])]


def _rank(file: Seen) -> tuple[list[float], int, list[float], str]:
    """Order files by time, and those of the same time by how many tasks they attempt."""
    return _moment(file), file.attempts, file.order, file.file


def _identity(file: Seen) -> tuple[object, ...]:
    """Identify a file by its content, with Canvas's upload number or else its name."""
    return file.sha256, file.order[0] or file.file


def _attempts_enough(file: Seen, most: int) -> bool:
    return file.attempts == most or 2 * file.attempts > most > 0


def describe(best: Seen, seen: list[Seen]) -> str:
    """Say why each of the other files does not count."""
    notes = []
    for file in seen:
        name = PurePosixPath(file.file).name
        if file is best or file.attempts < 0:
            notes.append(file.note)
        elif _moment(file) > _moment(best):
            notes.append(
                f"{name} is newer, but was not counted: it attempts {file.attempts} "
                f"tasks, and the file that counts {best.attempts}."
            )
        elif file.file == best.file:
            notes.append(f"An earlier {name} was replaced.")
        elif _moment(file) == _moment(best):
            notes.append(
                f"{name} was not counted: it was saved at the same time, and attempts "
                "no more tasks."
            )
        else:
            notes.append(f"{name} was not counted: it is not the newest.")
    return " ".join([*dict.fromkeys(filter(None, notes))][:MAX_NOTES])


def _inspect(handed: Handed, assignment: Assignment, usual: Versions) -> Choice:
    path, digest = handed.upload.path, None
    try:
        content = handed.upload.read()
        digest = hashlib.sha256(content).hexdigest()
        submission = parse_submission(path.name, content)
        versions = versions_held(submission, assignment.chapters, usual, path.name)
        attempts = _count_attempts(submission, assignment, versions, path.name)
    except InputError as error:
        file = Seen(str(path), digest, handed.order, -1, str(error))
        return Choice(file, handed, None, usual)
    file = Seen(str(path), digest, handed.order, attempts)
    return Choice(file, handed, submission, versions)


def _count_attempts(
    submission: Submission, assignment: Assignment, versions: Versions, name: str
) -> int:
    tasks, stamped = assignment.tasks(versions), submission.stamps
    attempted = submission.attempted([task.name for task in tasks])
    written = sum(bool(find_answer(submission, t.name)) for t in assignment.written)
    if stamped.keys().isdisjoint(assignment.numbers):
        if stamped and 2 * len(attempted) <= len(tasks):
            raise InputError(f"{name} is the exercises of {title(sorted(stamped))}.")
        if not attempted and not written:
            raise InputError(f"{name} holds no answer to {title(assignment.numbers)}.")
    # A blank notebook holds code for a bug hunt too. Only the newest is here to compare.
    hunts = {task.name for task in tasks if task.buggy} & attempted
    changed = {
        hunt
        for chapter in assignment.chapters
        if versions[chapter.number] == chapter.version
        for hunt in hunts & {task.name for task in chapter.tasks}
        if _code(submission, hunt) != _code(_blank(chapter.number), hunt)
    }
    return written + len(attempted - hunts | changed)


@cache
def _blank(chapter: int) -> Submission:
    return read_submission(exercises_file(chapter))


def _code(submission: Submission, name: str) -> list[str]:
    """Return a definition's code, without its comments, docstring and layout."""
    definition = submission.definitions.get(name)
    if not isinstance(definition, ast.FunctionDef | ast.ClassDef):
        return []
    body = definition.body[bool(ast.get_docstring(definition)) :]
    return [ast.dump(statement) for statement in body]
