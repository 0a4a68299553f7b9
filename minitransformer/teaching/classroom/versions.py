"""Find which chapter a class has handed in, and which version of the tasks a file holds."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from minitransformer.errors import InputError
from minitransformer.grading.checking import chapter_of, check_version, guess_version
from minitransformer.grading.feedback.oracles import make_cases
from minitransformer.grading.marking import PRACTICE_SEED
from minitransformer.grading.plain import pack
from minitransformer.grading.submission import Submission, parse_submission
from minitransformer.grading.task import Chapter
from minitransformer.grading.task_list import read_task_list
from minitransformer.grading.tasks import CHAPTERS
from minitransformer.teaching.classroom.assignment import Versions
from minitransformer.teaching.classroom.roster import Student, each_file

MAX_SURVEYED = 5  # of a student's files


def survey(students: list[Student]) -> Counter[tuple[int, int]]:
    """Count the files that hold each chapter, at each version."""
    votes = Counter[tuple[int, int]]()
    for found in (each for student in students for each in _readable(student)):
        with suppress(InputError):
            if not (held := found.stamps):
                chapter = chapter_of(found)
                held = {chapter.number: chapter.version}
            votes.update(each for each in held.items() if each[0] in CHAPTERS)
    return votes


def mostly_handouts(students: list[Student]) -> bool:
    """Say whether most students have handed in a notebook that `assign` made."""
    count = sum(any(map(read_task_list, _readable(each))) for each in students)
    return 2 * count > len(students)


def _readable(student: Student) -> Iterator[Submission]:
    for handed in each_file(student, MAX_SURVEYED):
        with suppress(InputError):
            yield parse_submission(handed.upload.path.name, handed.upload.read())


def commonest_chapter(votes: Counter[tuple[int, int]]) -> int | None:
    top = Counter(chapter for chapter, _ in votes.elements()).most_common(2)
    tied = len(top) == 2 and top[0][1] == top[1][1]
    return None if tied or not top else top[0][0]


def usual_versions(
    chapters: list[Chapter], votes: Counter[tuple[int, int]]
) -> Versions:
    """Return the versions that a file is taken to hold if it does not show its own."""
    return {
        each.number: max(
            [each.version, *each.earlier], key=lambda v: votes[each.number, v]
        )
        for each in chapters
    }


def versions_held(
    submission: Submission, chapters: list[Chapter], usual: Versions, name: str
) -> Versions:
    """Return the file's versions, by its stamps or else by its answers."""
    stamped, held = submission.stamps, {}
    for chapter in chapters:
        if (version := stamped.get(chapter.number)) is None:
            version = guess_version(submission, chapter, usual[chapter.number])
        check_version(version, chapter, name)
        held[chapter.number] = chapter.at_version(version).version
    return held


def cases_digest(versions: Versions) -> str:
    """Return a hash that changes when a test case or a rule of these tasks is corrected."""
    digests = "".join(_digest(*each) for each in versions.items())
    return hashlib.sha256(digests.encode()).hexdigest()


@cache
def _digest(chapter: int, version: int) -> str:
    rules = [
        [pack(make_cases(task, PRACTICE_SEED)), task.tolerance * 1e9]
        + [task.forbidden, task.builds_on, task.gradients, task.integers]
        for task in CHAPTERS[chapter].at_version(version).tasks
    ]
    # Rounded, since the last digits differ between machines.
    rounded = json.loads(
        json.dumps(rules), parse_float=lambda x: round(float(x), 3) + 0
    )
    return hashlib.sha256(json.dumps(rounded).encode()).hexdigest()
