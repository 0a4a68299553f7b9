"""No later batch, upgrade or fault of the machine takes a mark away."""

import json
import os
from dataclasses import replace

import pytest

from minitransformer.common.files import locked
from minitransformer.grading.checking import chapter_of
from minitransformer.grading.submission import Submission
from minitransformer.grading.tasks import CHAPTERS
from minitransformer.teaching.classroom import batch
from minitransformer.teaching.classroom.versions import versions_held
from tests.classroom.classes import (
    BLANK,
    FIRST_VERSION,
    FULL,
    PRIVATE,
    SOFTMAX_POINTS,
    SOLVED,
    folder,
    grade,
    page,
    record,
    run_autograder,
    table,
    totals,
)
from tests.commands import command, refusal, run
from tests.grading.answers import SOFTMAX

BOOK = "Student,ID,Hw (1)\nPoints Possible,,10\nA,1,old\nB,2,old\n"


@pytest.mark.parametrize("options", [[], ["--student=a"], ["--afresh"]])
@pytest.mark.parametrize(
    ("name", "content", "why"),
    [
        ("a_1_9_older.py", SOFTMAX, "not the newest"),
        ("a_1_11_cut.ipynb", SOLVED[:500], "cut off"),
        ("a_1_11_blank.ipynb", BLANK, "is newer, but"),
    ],
    ids=["older", "cut", "blank"],
)
def test_a_worse_file_in_a_later_batch_changes_no_mark_even_after_an_upgrade(
    marker, hand_in, monkeypatch, options, name, content, why
):
    hand_in({"a_1_10_good.ipynb": SOLVED})
    monkeypatch.setattr(batch, "__version__", "9.9")
    row = hand_in({name: content}, *options)["a"]
    assert row["total"] == str(FULL) and name in row["note"] and why in row["note"]


def test_to_download_an_old_file_again_does_not_make_it_the_newest(marker, tmp_path):
    for content in SOFTMAX, SOFTMAX + "# better", SOFTMAX:
        grade(folder(tmp_path / "in", {"a.py": content}), tmp_path / "out")
    assert len(marker.calls) == 2


def test_other_rules_need_the_file_that_counts(marker, hand_in):
    hand_in({"a_1_10_good.ipynb": SOLVED})
    rows = hand_in({"a_1_11_blank.ipynb": BLANK}, "--afresh", "--seed=1", status=2)
    assert totals(rows) == {"a": FULL}


def test_the_default_seed_is_long_new_for_each_folder_and_kept(
    marker, hand_in, tmp_path
):
    hand_in({"a.py": SOFTMAX})
    hand_in({"b.py": SOFTMAX}, "--afresh")
    hand_in({"a.py": SOFTMAX}, out="other")
    first, late, other = (
        record(tmp_path / out, name)["settings"]["seed"]
        for out, name in (("out", "a"), ("out", "b"), ("other", "a"))
    )
    assert 2**128 < first == late != other


def test_due_is_refused_for_a_download_that_has_lost_its_times(marker, tmp_path):
    source = folder(tmp_path / "in", dict.fromkeys(["a.py", "b.py", "c.py"], SOFTMAX))
    options = "--out", tmp_path / "out", "--due", "2001-01-01 12:00"
    assert "lost the times" in refusal("grade", source, *options)
    os.utime(source / "a.py", (9e8, 9e8))
    rows = grade(source, *options[1:])
    assert [row["late"] for row in rows.values()] == ["", "late", "late"]


def test_of_files_that_have_lost_their_times_the_fuller_one_counts(marker, tmp_path):
    fewer = SOLVED.replace("def softmax", "def other")
    source = folder(tmp_path / "in", {"a/hw.ipynb": SOLVED, "a/old.ipynb": fewer})
    os.utime(source / "a/hw.ipynb", (1e9, 1e9))
    os.utime(source / "a/old.ipynb", (1e9, 1e9 + 0.01))
    row = grade(source, tmp_path / "out")["a"]
    assert row["total"] == str(FULL) and "at the same time" in row["note"]


def test_a_task_that_the_machine_failed_has_no_score_and_is_tried_again(
    marker, hand_in, tmp_path
):
    files, out = {"a_1_10_x.ipynb": SOLVED}, tmp_path / "out"
    book = "--gradebook", folder(tmp_path, {"book.csv": BOOK}) / "book.csv"
    marker.failing = {"softmax"}
    row = hand_in(files, *book, status=1)["a"]
    assert (row["softmax"], row["total"]) == ("", "") and "disk" in row["note"]
    assert "A,1,old" in (out / "gradebook.csv").read_text("utf-8")
    assert "softmax: no score yet" in page(out, "a")

    marker.failing = set()
    assert totals(hand_in(files, *book)) == {"a": FULL}
    assert marker.calls[-1] == ["softmax"]
    assert "A,1,10" in (out / "gradebook.csv").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [("a_1_10_x.py", SOFTMAX, ["--afresh"]), ("a_1_11_y.ipynb", SOLVED, [])],
    ids=["afresh", "resubmitted"],
)
def test_a_failed_marking_never_replaces_a_mark(
    marker, hand_in, name, content, options
):
    hand_in({"a_1_10_x.py": SOFTMAX})
    marker.failing = {"softmax"}
    row = hand_in({name: content}, *options, status=1)["a"]
    assert row["total"] == str(SOFTMAX_POINTS) and name in row["note"]
    marker.failing = set()
    assert "disk" not in hand_in({name: content})["a"]["note"]
    assert len(marker.calls) == 3


@pytest.mark.slow
def test_an_oracle_that_fails_on_a_students_inputs_is_named_by_both_graders(tmp_path):
    picky = """
OWN_INPUTS, vetted = True, []
def amax(scores, axis):
    vetted.append(scores.sum())
    return scores.max(axis) + 0 / (vetted[0] == vetted[-1]).item()
"""
    source = PRIVATE.replace("np.amax(scores, 1)", "amax(scores, 1)") + picky
    file = folder(tmp_path, {"private.py": source}) / "private.py"
    files = {"a.py": SOFTMAX + "def row_peaks(s): return s.max(-1)"}
    out = tmp_path / "out"
    ran = run(
        "grade", folder(tmp_path / "in", files), "--out", out, "--assignment", file
    )
    assert ran.returncode == 1 and "ZeroDivisionError" in ran.stderr
    assert (table(out)["a"]["softmax"], table(out)["a"]["row_peaks"]) == ("7", "")

    command("assign", file, "--out", tmp_path)
    status, results = run_autograder(
        tmp_path / "autograder.zip", tmp_path / "gs", files
    )
    assert status == 1 and "score" not in results["tests"][-1]
    assert results["score"] == 7 and "not final" in results["output"]


def test_a_class_of_two_versions_is_marked_on_what_each_file_holds(
    marker, hand_in, tmp_path, monkeypatch
):
    first = CHAPTERS[2].at_version(1)
    novel = replace(first.tasks[0], name="novel", points=6)
    newer = replace(
        first, version=99, tasks=[first.tasks[0], novel], earlier={1: first.tasks}
    )
    monkeypatch.setitem(CHAPTERS, 2, newer)
    book = "--gradebook", folder(tmp_path, {"book.csv": BOOK}) / "book.csv"
    assert "novel" not in hand_in({"a_1_10_x.py": FIRST_VERSION, "c.pdf": "x"})["a"]
    rows = hand_in({"b_2_11_x.py": newer.stamp + SOFTMAX, "d.py": SOFTMAX}, *book)
    shown = {n: (r["novel"], r["total"], r["out of"]) for n, r in rows.items()}
    assert shown == {
        "a": ("", "13", "13"),
        "b": ("0", "2", "8"),
        "c": ("", "0", "13"),
        "d": ("", "2", "13"),
    }
    assert "A,1,10\nB,2,2.5\n" in (tmp_path / "out/gradebook.csv").read_text("utf-8")


@pytest.mark.parametrize(
    ("cell", "version"),
    [("old = 1; new = newer = None", 1), ("old = None", 1), ("old = None; new = 1", 2)],
)
def test_check_and_grade_guess_the_same_version_without_a_stamp(
    monkeypatch, cell, version
):
    old, *new = (replace(CHAPTERS[2].tasks[0], name=n) for n in ("old", "new", "newer"))
    chapter = replace(CHAPTERS[2], version=2, tasks=new, earlier={1: [old]})
    monkeypatch.setitem(CHAPTERS, 2, chapter)
    submission = Submission.of_cells([cell])
    assert chapter_of(submission).version == version
    for usual in (1, 2):
        assert versions_held(submission, [chapter], {2: usual}, "a") == {2: version}


def test_the_run_says_when_stored_marks_come_from_other_cases(marker, tmp_path):
    arguments = (
        "grade",
        folder(tmp_path / "in", {"a.py": SOFTMAX}),
        "--out",
        tmp_path / "out",
    )
    assert "--afresh" not in command(*arguments) + command(*arguments)
    stored = record(tmp_path / "out", "a")
    stored["settings"]["cases_sha256"] = "of the cases before a correction"
    next(tmp_path.glob("out/marks/a*")).write_bytes(json.dumps(stored).encode())
    assert "--afresh" in command(*arguments) and len(marker.calls) == 1
    assert "--afresh" not in command(*arguments, "--afresh")


@pytest.mark.slow
def test_a_second_run_in_one_folder_and_a_repeated_option_are_refused(tmp_path):
    arguments = (
        "grade",
        folder(tmp_path / "in", {"a.py": SOFTMAX}),
        "--out",
        tmp_path / "out",
    )
    with locked(tmp_path / "out", "marks/.lock"):
        assert "Another run is using" in refusal(*arguments)
    assert "CHAPTERS" in refusal(*arguments, "--chapter", 2, "--chapter=3")
