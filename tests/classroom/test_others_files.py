"""`assign` and `grade` never replace a file that a person has written."""

import pytest

from tests.classroom.classes import SOLVED, folder
from tests.commands import command, refusal
from tests.grading.answers import SOFTMAX


def test_a_second_assignment_does_not_replace_the_first_ones_autograder(tmp_path):
    folder(tmp_path, {"a.py": "CHAPTER = 2", "b.py": "CHAPTER = 3"})
    command("assign", tmp_path / "a.py", "--out", out := tmp_path / "out")
    before = {path: path.read_bytes() for path in out.iterdir()}
    assert "autograder.zip exists" in refusal("assign", tmp_path / "b.py", "--out", out)
    assert before == {path: path.read_bytes() for path in out.iterdir()}


@pytest.mark.parametrize(
    "name",
    ["report.html", "grades.csv", "gradebook.csv", "written.csv", "feedback/a.html"],
)
def test_a_folder_with_someone_elses_results_is_refused(tmp_path, name):
    source = folder(tmp_path / "in", {"a.py": SOFTMAX})
    out = folder(tmp_path / "out", {name: "Mine."})
    assert "is not the grader's" in refusal("grade", source, "--out", out)
    assert (out / name).read_text("utf-8") == "Mine." and len([*out.iterdir()]) == 1


def test_what_a_person_writes_among_our_results_is_kept(marker, hand_in, tmp_path):
    book = folder(tmp_path, {"book.csv": "Student,ID,Hw (1)\nA,1,"}) / "book.csv"
    hand_in({"a_1_10_x.py": SOFTMAX})
    (page,) = (out := tmp_path / "out").glob("feedback/*")
    edits = {
        f"feedback/{page.name}": page.read_text("utf-8") + "Well done.",
        "report.html": "Mine.",
        "gradebook.csv": "My export.",
    }
    folder(out, edits)
    for content in SOLVED, SOLVED.replace("def softmax", "def other"):
        hand_in({f"a_1_{len(content)}_x.ipynb": content}, "--gradebook", book)
    kept = [path.read_text("utf-8") for path in out.rglob("*.edited*")]
    assert sorted(kept) == sorted(edits.values())
