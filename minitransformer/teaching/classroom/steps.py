"""The steps of `grade` before and after the marking itself."""

from collections import Counter
from pathlib import Path

from minitransformer.errors import InputError
from minitransformer.grading.checking import find_chapter
from minitransformer.teaching.classroom import gradebook, grades, personal, seeds
from minitransformer.teaching.classroom.assignment import (
    Assignment,
    read_assignment,
    title,
)
from minitransformer.teaching.classroom.batch import Job
from minitransformer.teaching.classroom.grades import Row
from minitransformer.teaching.classroom.outputs import Outputs
from minitransformer.teaching.classroom.reports import write_pages
from minitransformer.teaching.classroom.roster import Student

MAX_NAMED = 5


def given_assignment(file: Path | None, chapter: int | None) -> Assignment | None:
    if not file:
        return None if chapter is None else Assignment([find_chapter(chapter)])
    assignment = read_assignment(file)
    if chapter is not None and [chapter] != assignment.numbers:
        raise InputError(f"{file} is for {title(assignment.numbers)}.")
    return assignment


def pick_student(students: list[Student], given: str) -> Student:
    found = [each for each in students if grades.is_called(given, each.name, each.id)]
    if len(found) != 1:
        raise InputError(f"{len(found)} students have the name or id {given!r}.")
    return found[0]


def describe(students: list[Student], known: set[str]) -> str:
    """Count the files and students, and name those whom late work adds."""
    files = sum(len(student.files) for student in students)
    line = f"Files: {files}. Students: {len(students)}."
    new = [each.name for each in students if (each.id or each.name) not in known]
    return f"{line} New: {_names(new)}." if known and new else line


def publish(
    out: Path, job: Job, book: gradebook.Gradebook | None
) -> tuple[list[str], str]:
    """Write the tables and pages from the stored marks.

    Return what the instructor should know, and why the marking is not complete, if so.
    """
    aliases = gradebook.known_ids(out, book) if job.assignment.personal else {}
    rows = grades.read_rows(out, job.assignment, aliases)
    news = _overview(rows, job) + _advice(rows, job)
    news.append(f"See grades.csv and report.html in {out}")
    with Outputs(out) as outputs:
        outputs.write("grades.csv", grades.format_grades(rows))
        write_pages(outputs, rows, job.assignment)
        if book:
            content, gaps = gradebook.fill(book, rows)
            outputs.write("gradebook.csv", content)
            news += gaps
    if outputs.kept:
        news.append(
            f"Files that had been edited are kept as {_names(outputs.kept)}. "
            "Changes to scores last if they are in overrides.csv."
        )
    if not book and (out / "gradebook.csv").exists():
        news.append("gradebook.csv is from an earlier run; --gradebook renews it.")
    return news, _failure([row for row in rows if row.faults])


def _overview(rows: list[Row], job: Job) -> list[str]:
    marked = sum(row.record.marked and not row.faults for row in rows)
    late = sum(row.record.late for row in rows)
    points = " or ".join(map(str, sorted({row.points for row in rows})))
    seed = f"The seed is {job.seed}"
    if job.seed >= seeds.SHORT:
        seed = "The seed is kept with the marks"
    lines = [
        f"{title(job.assignment.numbers).capitalize()}: {marked} marked, "
        f"{len(rows) - marked} could not be, {late} late.",
        f"{seed}, and there are {points} points.",
    ]
    for chapter in job.assignment.chapters:
        held = Counter(row.record.versions[chapter.number] for row in rows)
        if set(held) != {chapter.version}:
            counts = ", ".join(f"{n} of version {v}" for v, n in sorted(held.items()))
            lines.append(
                f"Each file was marked on the tasks that it holds. For chapter "
                f"{chapter.number}, the newest version is {chapter.version}: {counts}."
            )
    return lines


def _advice(rows: list[Row], job: Job) -> list[str]:
    def waiting(cause: str) -> list[str]:
        return [
            row.student
            for row in rows
            for entry in row.entries.values()
            if entry.score is None and entry.feedback.startswith(cause)
        ]

    lines = []
    if 0 < job.seed < seeds.SHORT:
        lines.append(
            "A student can work out so short a seed from their feedback. "
            "Without one, a new folder gets a long one."
        )
    kept = [row.record for row in rows if row.record.marked]
    if earlier := sum(each.settings != job.settings(each.versions) for each in kept):
        lines.append(
            f"Marks kept from an earlier grader: {earlier}. Corrected test cases apply to "
            "new marking only; --afresh, with all the submissions, would apply them to all."
        )
    if unread := waiting(grades.UNREAD):
        lines.append(
            f"Written answers without a score: {len(unread)}. "
            "Fill in written.csv, and run this again."
        )
    if disputed := waiting(grades.DISPUTED):
        lines.append(
            f"These share a student_id with another: {_names(disputed)}. "
            "Set their scores in overrides.csv."
        )
    if unclear := waiting(personal.UNCLEAR):
        lines.append(
            f"These have a student_id that cannot be read: {_names(unclear)}. "
            "Set their scores in overrides.csv."
        )
    return lines


def _failure(rows: list[Row]) -> str:
    if not rows:
        return ""
    causes = Counter(" ".join(fault.split()) for row in rows for fault in row.faults)
    named = " ".join(cause for cause, _ in causes.most_common(2))
    who = _names([row.student for row in rows])
    return f"Tasks of {who} were not marked; the next run tries again. {named}"


def _names(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    more = f" and {len(names) - MAX_NAMED} more" * (len(names) > MAX_NAMED)
    return ", ".join(names[:MAX_NAMED]) + more
