"""The example exam, from its handout to its marks."""

import contextlib
import csv
import io
import json
import re
import shutil

import nbconvert
import nbformat
import pytest

from minitransformer.grading.submission import parse_submission
from minitransformer.teaching.classroom import personal
from minitransformer.teaching.classroom.assignment import read_assignment
from minitransformer.teaching.classroom.handout import make_handout
from minitransformer.teaching.classroom.written import VOID, find_answer, label
from tests.classroom.classes import (
    folder,
    page,
    record,
    run_autograder,
    totals,
    with_cell,
)
from tests.commands import ROOT, command
from tests.grading.answers import SOFTMAX

EXAM = ROOT / "examples/exam.py"
ANSWERS = f"""{SOFTMAX}
def split_heads(x, heads):
    return x.reshape(*x.shape[:2], heads, -1).transpose(0, 2, 1, 3)

def top_keys_mask(scores, n):
    mask = np.zeros(scores.shape, bool)
    np.put_along_axis(mask, np.argsort(-scores, stable=True)[..., :n], True, -1)
    return mask
"""
ALL_TIES = "def top_keys_mask(s, n): return s >= np.sort(s)[..., -n, None]"


@pytest.fixture(scope="module")
def handout():
    return make_handout(read_assignment(EXAM))[1].decode()


@pytest.fixture
def exam(tmp_path):
    return "--assignment", shutil.copy(EXAM, tmp_path)


def sat(handout, id, words="Large scores saturate softmax.", copied_from=None):
    """The notebook of a student who works from the numbers that it prints."""
    notebook = handout.replace('student_id = \\"\\"', f"student_id = {id!r}")
    if copied_from:
        result = json.loads(sat(handout, copied_from))["cells"][-1]["source"]
    else:
        cells = ["".join(cell["source"]) for cell in json.loads(notebook)["cells"]]
        code = [c for c in cells if c.startswith("student_id") or "my_numbers(" in c]
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec("\n".join(code), {})
        exec(printed.getvalue(), own := {})
        result = f"weights_stored = {own['depth'] * own['heads'] * own['tokens'] ** 2}"
    marker = label("why_scale")
    notebook = notebook.replace(marker, f"{marker} {json.dumps(words)[1:-1]}")
    return with_cell(with_cell(notebook, ANSWERS), result)


def answer_place(notebook):
    return [label("why_scale") in cell.source for cell in notebook.cells].index(True)


def sheet(out, delimiter=","):
    with (out / "written.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def save_sheet(out, lines):
    """As a spreadsheet in Europe would, with the columns in another order."""
    with (out / "written.csv").open("w", encoding="cp1252", newline="") as file:
        writer = csv.DictWriter(file, sorted(lines[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(lines)


@pytest.mark.slow
def test_right_answers_get_full_marks_and_a_friends_number_none(
    handout, exam, hand_in, tmp_path
):
    files = {
        "a.ipynb": sat(handout, "S-1001"),
        "b.ipynb": with_cell(sat(handout, "s1002", copied_from="s1001"), ALL_TIES),
        "c.ipynb": handout,
        "d.ipynb": with_cell(sat(handout, 1004), ALL_TIES),
    }
    out = tmp_path / "out"
    assert hand_in(files, *exam)["a"]["total"] == ""
    save_sheet(
        out, [line | {"score": 3 * (line["student"] < "c")} for line in sheet(out)]
    )
    rows = hand_in(files, *exam)
    assert [row["total"] for row in rows.values()] == ["16", "11", "0", "11"]
    assert (rows["b"]["weights_stored"], rows["b"]["top_keys_mask: ties"]) == ("0", "0")
    assert "so more than n" in page(out, "b") and "depth = " in page(out, "b")
    assert "student_id is not filled in" in rows["c"]["note"]
    b, d = ([m["failing_input"] for m in record(out, n)["marks"]][4] for n in "bd")
    assert b and b != d


def test_few_students_share_a_result():
    (task,) = read_assignment(EXAM).personal
    ids = (f"s{number}" for number in range(100))
    assert len({personal.as_marked(task, id)[0][1].oracle() for id in ids}) > 95


def test_an_id_earns_its_points_once(marker, handout, exam, hand_in, tmp_path):
    files = {
        "a_1_10_x.ipynb": sat(handout, "s7"),
        "b_2_11_x.ipynb": sat(handout, "S 7"),
    }
    rows = hand_in(files, *exam)
    assert [row["weights_stored"] for row in rows.values()] == ["", ""]
    book = folder(tmp_path, {"book.csv": "Student,ID,SIS User ID,Hw (1)\nB,2,s7,"})
    rows = hand_in(files, *exam, "--gradebook", book / "book.csv")
    assert [row["weights_stored"] for row in rows.values()] == ["0", "3"]
    assert "another student's" in rows["a"]["note"]
    (tmp_path / "out/gradebook.csv").unlink()
    assert hand_in(files, *exam) == rows


@pytest.mark.parametrize(
    ("line", "id"),
    [
        ('student_id: str = "s3"', "s3"),
        (' student_id = "s3"  # mine', "s3"),
        ("student_id = str(9009)", "9009"),
        ('student_id = f"S{3}".lower(); print(1)', "s3"),
        ('student_id = "s3"\nstudent_id = student_id.strip()', "s3"),
        ('student_id = ""\nstudent_id == "s3"', ""),
        ("student_id = input()", None),
    ],
)
def test_an_id_is_read_however_it_is_typed(line, id):
    assert personal.typed_id([line]) == id


def test_an_id_that_cannot_be_read_gives_no_zero(handout, exam, hand_in):
    notebook = sat(handout, "s3").replace("'s3'", "chr(115) + '3'")
    row = hand_in({"a.ipynb": notebook}, *exam)["a"]
    assert (row["softmax"], row["weights_stored"]) == ("2", "")
    assert "cannot be read" in row["note"]


@pytest.mark.parametrize(("mine", "status"), [("Score", 0), ("score", 2)])
def test_a_second_markers_column_never_replaces_ours(
    marker, handout, exam, hand_in, tmp_path, mine, status
):
    files = {"a.ipynb": sat(handout, "a")}
    hand_in(files, *exam)
    (line,) = sheet(out := tmp_path / "out")
    written = f"{mine},score,key,answer,comment,{mine}\n0,2,{line['key']},,,1"
    overrides = f"student,task,score,reason,{mine}\na,softmax,1,,0"
    for name, text, task, score in [
        ("written.csv", written, "why_scale", "2"),
        ("overrides.csv", overrides, "softmax", "1"),
    ]:
        folder(out, {name: text})
        assert (hand_in(files, *exam, status=status)["a"][task] == score) != status // 2
        (out / name).unlink()


def test_the_marker_sees_all_of_an_answer_or_the_way_to_it(
    marker, handout, exam, hand_in, tmp_path
):
    new, plot = nbformat.v4, {"image/png": "AAAA"}
    more = {
        "raw": new.new_raw_cell("It goes on."),
        "remark": new.new_code_cell("# It goes on."),
        "plot": new.new_code_cell("", outputs=[new.new_output("display_data", plot)]),
        "pasted": new.new_markdown_cell("![](attachment:a)", attachments={"a": plot}),
        "bottom": new.new_markdown_cell("It goes on."),
    }
    files = {}
    for name, cell in more.items():
        notebook = nbformat.reads(handout, 4)
        notebook.cells[place := answer_place(notebook)].source += "It begins."
        notebook.cells.insert(999 if name == "bottom" else place + 1, cell)
        files[f"{name}.ipynb"] = nbformat.writes(notebook)
    hand_in(files, *exam)
    shown = {line["student"]: line["answer"] for line in sheet(tmp_path / "out")}
    assert (
        shown["raw"] == shown["remark"].replace("# ", "") == "It begins.\n\nIt goes on."
    )
    for name in "plot", "pasted", "bottom":
        copy = tmp_path / "out" / re.search(r"See (.*)]\nIt begins", shown[name])[1]
        assert copy.read_text("utf-8") == files[f"{name}.ipynb"]


def test_an_answer_that_counts_again_has_its_score_again(
    marker, handout, exam, hand_in, tmp_path
):
    hand_in({"a_1_10_x.ipynb": sat(handout, "a")}, *exam)
    save_sheet(out := tmp_path / "out", [sheet(out)[0] | {"score": 2}])
    hand_in({"a_1_11_x.ipynb": sat(handout, "a", "Other words.")}, *exam)
    assert (
        hand_in({"a_1_12_x.ipynb": sat(handout, "a")}, *exam)["a"]["why_scale"] == "2"
    )
    assert [VOID in line["answer"] for line in sheet(out, ";")] == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("email", "score"), [("a@example.org", 13), ("b@example.org", 10)]
)
def test_gradescope_knows_whose_the_numbers_are(handout, exam, tmp_path, email, score):
    command("assign", exam[1], "--out", tmp_path)
    files, users = {"x.ipynb": sat(handout, "A@example.org")}, [{"email": email}]
    _, results = run_autograder(
        tmp_path / "autograder.zip", tmp_path / "gs", files, users
    )
    assert sum(test["score"] for test in results["tests"]) == score
    assert ("is not this student's" in results["output"]) == (score < 13)


def test_the_sheet_keeps_every_score_and_a_changed_answer_is_read_again(
    marker, handout, exam, hand_in, tmp_path
):
    out = tmp_path / "out"
    hand_in(
        {f"{n}_{i}_1{i}_x.ipynb": sat(handout, n) for i, n in enumerate("ab", 1)}, *exam
    )
    entered = {"score": "2,5", "comment": "- très bien", "mine": "x"}
    save_sheet(out, before := [line | entered for line in reversed(sheet(out))])
    later = {
        "a_1_21_x.ipynb": with_cell(sat(handout, "a"), "# tidied"),
        "b_2_22_x.ipynb": sat(handout, "b", "New words."),
        "c_3_23_x.ipynb": sat(handout, "c", '=1+1; "学"\nand more'),
    }
    rows = hand_in(later, *exam)
    assert [row["why_scale"] for row in rows.values()] == ["2.5", "", ""]
    after = sheet(out, ";")
    before[0]["answer"] = VOID + before[0]["answer"]
    assert after[:2] == before and "très bien" in page(out, "a")
    assert [line["answer"] for line in after[2:]] == [
        "New words.",
        '\'=1+1; "学"\nand more',
    ]

    content = (out / "written.csv").read_bytes()
    assert hand_in(later, *exam, "--afresh") == rows
    assert (out / "written.csv").read_bytes() == content
    (out / "written.csv").write_bytes(content.replace(b"2,5", b"4"))
    hand_in(later, *exam, status=2)


@pytest.mark.parametrize("habit", ["below", "label replaced", "new cell", "exported"])
def test_a_written_answer_is_found_where_students_put_it(handout, habit):
    notebook = nbformat.reads(handout, 4)
    place = answer_place(notebook)
    answer = notebook.cells[place]
    if habit == "new cell":
        notebook.cells.insert(
            place + 1, nbformat.v4.new_markdown_cell("## Why\n\nBecause.")
        )
    else:
        answer.source = (
            answer.source * (habit != "label replaced") + "## Why\n\nBecause."
        )
    name, content = "a.ipynb", nbformat.writes(notebook)
    if habit == "exported":
        name, content = (
            "a.py",
            nbconvert.PythonExporter().from_notebook_node(notebook)[0],
        )
    found = find_answer(parse_submission(name, content.encode()), "why_scale")
    assert found == "## Why\n\nBecause."


@pytest.mark.slow
def test_two_whole_chapters_give_nothing_away_and_all_for_their_solutions(
    hand_in, tmp_path
):
    file = folder(tmp_path, {"both.py": "CHAPTERS = [2, 3]"}) / "both.py"
    assignment = read_assignment(file)
    solved = blank = make_handout(assignment)[1].decode()
    for path in sorted(ROOT.glob("solutions/0[23]_*.ipynb")):
        for cell in nbformat.read(path, 4).cells:
            solved = with_cell(solved, cell.source * (cell.cell_type == "code"))
    rows = hand_in({"a.ipynb": solved, "b.ipynb": blank}, "--assignment", file)
    assert totals(rows) == {"a": sum(assignment.worth.values()), "b": 0}
