"""A student's folder, answers, an assignment and a graded class."""

import json
import os
import re
import tempfile
from pathlib import Path

from minitransformer.grading.tasks import CHAPTERS
from tests.commands import ROOT, command
from tests.release.stored import copy_in, scores, write

UNTOUCHED, ANSWERED = "exercises/06_mlps.ipynb", "exercises/02_attention.ipynb"

ASSIGNMENT = """import numpy as np

from minitransformer.grading import PrivateTask

CHAPTER = 2
SEED = 8128
POINTS = {"softmax": 7, "capped_attention": 0}
TASKS = [
    PrivateTask(
        name="top_weight",
        points=3,
        text="Return the largest weight of each row.",
        stub="def top_weight(scores):\\n    raise NotImplementedError",
        cases=lambda rng: [{"scores": rng.normal(size=(2, 3))}],
        oracle=lambda scores: np.amax(np.exp(scores), 1) / np.exp(scores).sum(1),
        misconceptions={"Those are scores.": lambda scores: np.amax(scores, 1)},
        builds_on=("softmax",),
        forbidden=("sort",),
    ),
    PrivateTask(
        name="even_weight",
        points=1,
        text="Three keys have the same score. What is the weight of each?",
        stub="even_weight = None",
        oracle=lambda: 1 / 3,
        tolerance=0.005,
    ),
]
"""

# One right answer, one misconception, and one that is right if it is lent the first.
SOME_ANSWERS = """
def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum(axis=0, keepdims=True)

causal_output = 3.45

def sink_attention(q, k, v, sink):
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    column = np.full((*scores.shape[:-1], 1), sink)
    return softmax(np.concatenate([scores, column], axis=-1))[..., :-1] @ v
"""
RIGHT = (
    "def top_weight(scores):\n    return softmax(scores).max(1)\neven_weight = 0.33\n"
)
WRONG = "def top_weight(scores):\n    return scores.max(1)\neven_weight = 0.3\n"
FORBIDDEN = "def top_weight(s):\n    return np.sort(softmax(s))[:, -1]\n"


def record(folder):
    with tempfile.TemporaryDirectory() as scratch:
        for make in _answers, _student, _class:
            (made := Path(scratch, make.__name__.lstrip("_"))).mkdir()
            make(made)
            copy_in(made, folder / made.name)


def _solved(number):
    """A chapter's solutions as an exported script, without the calls of `check`."""
    (path,) = (ROOT / "solutions").glob(f"{number:02}_*.ipynb")
    cells = [
        "".join(cell["source"])
        for cell in json.loads(path.read_bytes())["cells"]
        if cell["cell_type"] == "code"
    ]
    code = "\n\n".join(
        cell for cell in cells if "minitransformer" not in cell or "check" in cell
    )
    unneeded = r'^ *(#.*|check\(.*|from minitransformer.*|""".*""")\n'
    code = re.sub(unneeded, "", code + "\n", flags=re.MULTILINE)
    return CHAPTERS[number].stamp + "\n" + re.sub(r"\n{3,}", "\n\n", code)


def _answers(folder):
    expected = {}
    for number in CHAPTERS:
        (file := folder / f"{number:02}.py").write_bytes(_solved(number).encode())
        expected[file.name] = scores(file)
        assert all(score == most for score, most in expected[file.name].values())
    write(folder / "expected.json", expected)


def _add_cell(path, code):
    notebook = json.loads(path.read_bytes())
    cell = next(each for each in notebook["cells"] if each["cell_type"] == "code")
    notebook["cells"].append(cell | {"id": "mine", "source": code, "metadata": {}})
    path.write_bytes(json.dumps(notebook).encode())


def _student(folder):
    """The student has deleted all but two of the notebooks."""
    command("start", course := folder / "course", "--copy-only")
    for path in course.glob("*/*.ipynb"):
        if path not in (course / UNTOUCHED, course / ANSWERED):
            path.unlink()
    _add_cell(course / ANSWERED, SOME_ANSWERS)
    expected = {"untouched": UNTOUCHED, "answered": ANSWERED}
    write(folder / "expected.json", expected | {"scores": scores(course / ANSWERED)})


def _class(folder):
    """Three students are marked, and two overridden. A fourth hands in afterwards."""
    (assignment := folder / "assignment.py").write_bytes(ASSIGNMENT.encode())
    with tempfile.TemporaryDirectory() as out:
        command("assign", assignment, "--out", out)
        (handout,) = Path(out).glob("*.ipynb")
        _add_cell(handout, SOME_ANSWERS + WRONG)
        files = {
            "submissions/studenta_1001_11_answers.py": _solved(2) + RIGHT,
            "submissions/studentb_LATE_1002_12_answers.ipynb": handout.read_text(
                "utf-8"
            ),
            "submissions/student_c.py": "",  # it has no id, and cannot be marked
            "late/studentd_1004_14_answers.py": SOME_ANSWERS + FORBIDDEN,
        }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content.encode())
        os.utime(folder / name, (1e9, 1e9))

    def grade(source, out, *options):
        command("grade", source, "--assignment", assignment, "--out", out, *options)

    grade(folder / "submissions", marks := folder / "graded")
    with (marks / "overrides.csv").open("ab") as file:
        file.write(b"1002,softmax,3.5,Right but for the axis.\r\n")
        file.write(b"student_c,causal_output,1,Shown in class.\r\n")
    grade(folder / "submissions", marks)
    with tempfile.TemporaryDirectory() as scratch:
        copy_in(marks, later := Path(scratch, "marks"))
        grade(folder / "late", later, "--due", "2000-01-01 12:00")
        (folder / "grades_with_late.csv").write_bytes(
            (later / "grades.csv").read_bytes()
        )
