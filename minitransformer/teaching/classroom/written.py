"""Find the written answers in a file, and keep the sheet in which a person marks them."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from minitransformer.errors import InputError
from minitransformer.grading.submission import OUTPUT, PICTURE, Submission
from minitransformer.teaching.classroom.sheets import Sheet, read_score, read_sheet

HOW = "Answer in words. Double-click the next cell, and write below its label."
END = "## Handing in"
COLUMNS = ["student", "task", "answer", "out of", "score", "comment", "key"]
VOID = "[Replaced or removed: this line no longer counts.] "
MORE = "[There is more text at the end of the notebook.]"
MAX_SHOWN = 20_000  # characters; a spreadsheet's cell holds 32,767
# Colab's export to .py has each text cell in triple quotes.
_SECTION = re.compile(
    rf'(?m)^(?:""")?(?:## (?=\d+\. .{{1,200}} \(\d+ points?\))|{END})'
)


@dataclass(frozen=True)
class Answer:
    student: str
    who: str  # the student's id, or else their name
    task: str
    points: int
    text: str
    file: str  # where the marker can see the whole answer

    @property
    def key(self) -> str:
        """Tie a score to this student's words. No spreadsheet reads the key as a number."""
        content = "\n".join([self.who, self.task, *self.text.split()])
        return "k" + hashlib.sha256(content.encode()).hexdigest()[:16]


def label(name: str) -> str:
    return f"**Your answer to {name}:**"


def find_answer(submission: Submission, name: str) -> str:
    """Return every cell from a question to the next heading of the handout."""
    cells = [shown for _, shown in submission.shown]
    ends = [n for n, cell in enumerate(cells) if cell.startswith(END)]
    if ends and any(
        (kind != "code" and shown.strip()) or PICTURE in shown
        for kind, shown in submission.shown[ends[-1] + 1 :]
    ):
        cells.insert(ends[-1], MORE)
    text = "\n\n".join(cells)
    if not submission.markdown:  # an export to .py has its text in comments
        text = re.sub(r"(?m)^# ?", "", "\n".join(submission.cells))
    found = []
    for section in _SECTION.split(text):
        asks = re.match(rf"\d+\. {name} ", section) and HOW in section
        words = section.partition(HOW if asks else label(name))[2]
        found.append(words.replace(label(name), "").strip())
    return "\n\n".join(filter(None, found)).encode(errors="replace").decode()


def update_sheet(path: Path, answers: list[Answer]) -> dict[str, tuple[float, str]]:
    """Add a line for each answer that has none. Return the scores and comments, by key.

    No line is ever removed. One whose answer was replaced says that it no longer counts.
    """
    sheet = (
        read_sheet(path, "key") if path.exists() else Sheet(path, [], COLUMNS, [], ",")
    )
    entries = sheet.entries(["key", "answer", "score", "comment"])
    by_key = {answer.key: answer for answer in answers}
    before, column = [line.copy() for line in sheet.lines], sheet.column("answer")
    for line, entry in zip(sheet.lines, entries, strict=True):
        void = bool(entry["key"]) and entry["key"] not in by_key
        line[column] = VOID * void + line[column].removeprefix(VOID)
    listed = {entry["key"] for entry in entries}
    for new in sorted(answers, key=lambda each: each.task):  # one question at a time
        if new.key not in listed:
            cells = new.student, new.task, _shown(new), new.points, "", "", new.key
            sheet.append(dict(zip(COLUMNS, cells, strict=True)))
    if sheet.lines != before:
        sheet.save()
    scores: dict[str, tuple[float, str]] = {}
    for entry in entries:
        if (answer := by_key.get(entry["key"])) and entry["score"]:
            where = f"{path}, at {answer.student!r} and {answer.task!r}"
            score = read_score(entry["score"], answer.points, where)
            if scores.setdefault(answer.key, (score, entry["comment"]))[0] != score:
                raise InputError(f"{where}: there are two scores; keep one.")
    return scores


def _shown(answer: Answer) -> str:
    text = answer.text.replace("\0", "")
    if not text:
        return f"[Nothing was found. See {answer.file}]"
    if len(text) > MAX_SHOWN or any(sign in text for sign in (PICTURE, OUTPUT, MORE)):
        return f"[Not all of it is here. See {answer.file}]\n{text[:MAX_SHOWN]}"
    return text
