"""Whose a file is, and which one counts, never depend on how a class is cut into batches."""

import itertools
import os
import random
import time
import zipfile

import pytest

from minitransformer.grading.tasks import CHAPTERS
from minitransformer.teaching.classroom import publishing
from tests.classroom.classes import (
    PRIVATE,
    SOFTMAX_POINTS,
    folder,
    grade,
    table,
    totals,
    zipped,
)
from tests.commands import command, refusal
from tests.grading.answers import SOFTMAX
from tests.release import RELEASES
from tests.release.stored import copy_out

TASKS = [task for task in CHAPTERS[2].tasks if not task.buggy]
# For a student's name and id, and a file's number: its path, and the student's row.
STYLES = {
    "file": ("{name}.py", "{name}"),
    "like Canvas": ("hw_2_{id}_{name}.py", "hw_2_{id}_{name}"),
    "folder": ("{name}/hw{n}.py", "{name}"),
    "Canvas": ("{name}_{id}_50{n}_hw.py", "{name}"),
    "late in Canvas": ("{name}_LATE_{id}_50{n}_{name}{n}.py", "{name}"),
    "Moodle": ("{name} B_{id}_assignsubmission_file/v{n}.py", "{name} B"),
    "flat Moodle": ("{name} B_{id}_assignsubmission_file_v{n}.py", "{name} B"),
}
WRAPPERS = ["", "submissions/", "Week 2/late/", "cs101 autumn/"]


def random_class(rng):
    """The files, as (path, when saved, content), and each student's total."""
    files, expected = [], {}
    for id, name in enumerate(["ann", "bob", "cat", "dan"], 1001):
        path, row = rng.choice(list(STYLES.values()))
        tries = [rng.randint(1, len(TASKS)) for _ in range(rng.randint(1, 4))]
        for n, count in enumerate(tries):
            code = "".join(f"{task.name} = {n}\n" for task in TASKS[:count])
            saved = 1e9 + 3600 * n
            files.append((path.format(name=name, id=id, n=n), saved, code))
        counts = [count for count in tries if 2 * count > max(tries)][-1]
        expected[row.format(name=name, id=id)] = sum(t.points for t in TASKS[:counts])
    return files, expected


def pack(path, files, wrapper, as_zip):
    """Files of one name go into folders of their own, as an instructor would put them."""
    places = {}
    for name, saved, code in files:
        while wrapper + name in places:
            name = f"late/{name}"
        places[wrapper + name] = saved, code
    if as_zip:
        entries = {
            zipfile.ZipInfo(name, time.localtime(saved)[:6]): code
            for name, (saved, code) in places.items()
        }
        return zipped(path, entries)
    for name, (saved, code) in places.items():
        os.utime(folder(path, {name: code}) / name, (saved, saved))
    return path


@pytest.mark.parametrize("seed", range(30))
def test_any_batches_in_any_order_give_the_marks_of_one_batch(
    marker, tmp_path, monkeypatch, seed
):
    monkeypatch.setattr(
        publishing, "write_pages", lambda *_: None
    )  # they take the most time
    monkeypatch.setattr(os, "fsync", lambda _: None)
    rng = random.Random(seed)
    files, expected = random_class(rng)
    rng.shuffle(files)
    cuts = [0, *sorted(rng.sample(range(1, len(files)), 3)), len(files)]
    tables = []
    for out, batches in {
        "once": [files],
        "cut": [files[a:b] for a, b in itertools.pairwise(cuts)],
    }.items():
        for n, batch in enumerate(batches):
            wrapper = rng.choice(WRAPPERS)
            source = pack(tmp_path / f"{out[0]}{n}", batch, wrapper, rng.random() < 0.5)
            arguments = source, tmp_path / out, "--chapter=2"
            try:
                grade(*arguments)
            except AssertionError as question:
                assert "or does it hold students' files?" in str(question)
                grade(*arguments, f"--level={wrapper.count('/') + 1}")
        rows = table(tmp_path / out)
        assert totals(rows) == expected
        tables.append({name: row | {"note": ""} for name, row in rows.items()})
    assert tables[0] == tables[1]


@pytest.mark.slow
def test_three_zips_with_one_wrapping_folder_give_four_students(hand_in):
    wrong = SOFTMAX.replace("axis=-1", "axis=0")
    hand_in({"submissions/ann.py": SOFTMAX, "submissions/bob.py": wrong})
    hand_in({"submissions/cat.py": SOFTMAX})
    rows = hand_in({"submissions/dan.py": wrong})
    full = SOFTMAX_POINTS
    assert totals(rows) == {"ann": full, "bob": 0, "cat": full, "dan": 0}


def test_a_file_of_an_earlier_batch_counts_once_a_later_one_makes_it(marker, hand_in):
    code = ["".join(f"{task.name} = 1\n" for task in TASKS[:n]) for n in (4, 3, 2)]
    hand_in({"a_LATE_1_11_x.py": code[1], "a_1_12_x.py": code[2]})
    row = hand_in({"a_1_10_x.py": code[0]})["a"]
    assert float(row["total"]) == sum(t.points for t in TASKS[:3]) and row["late"]


def contents(names):
    return {name: f"{SOFTMAX}# {name}" for name in names.split()}


@pytest.mark.parametrize(
    ("names", "students"),
    [
        ("hw_2_1001_ann.py hw_2_1002_bob.py", ["hw_2_1001_ann", "hw_2_1002_bob"]),
        ("anon_aB3xZ_7_a.py LATE_anon_Ab3xz_8_a.py", ["anon (Ab3xz)", "anon (aB3xZ)"]),
        ("ann/02_attention.py ann/helper.py", ["ann"]),
        ("section1/ann.py section1/bob.py section2/cat.py", ["ann", "bob", "cat"]),
        ("ann.py late/bob.py", ["ann", "bob"]),
        ("ann/mine.py bob/mine.py", ["ann", "bob"]),
        ("submission_1/mine.py submission_2/mine.py", ["submission_1", "submission_2"]),
        ("x/Ann_5_assignsubmission_file/a.py", ["Ann"]),
    ],
)
def test_clear_names_need_no_option(marker, hand_in, names, students):
    assert sorted(hand_in(contents(names))) == students


@pytest.mark.parametrize(
    ("earlier", "names", "option", "students"),
    [
        ("", "cs101/ann.py cs101/bob.py", "--level 2", "ann bob"),
        ("", "ann/mine.py", "--level 1", "ann"),
        ("", "red/ann.py red/bob.py blue/cat.py", "--level 2", "ann bob cat"),
        ("", "section1/ann.py section2/ann.py", "--level 2", "ann"),
        ("ann.py", "02_attention.py", "--level 0", "ann dan"),
        ("ann/hw.py bob/hw.py", "mine.py", "--level 0", "ann bob dan"),
        ("ann.py", "mine.py", "--level 0", "ann dan"),
        ("dan.py", "mine.py", "--level 0", "dan"),
        ("red/ann.py blue/cat.py", "red/bob.py", "--level 2", "blue bob red"),
        ("", "cs_2_101_a.py cs_2_102_b.py", "--plain", "cs_2_101_a cs_2_102_b"),
        ("", "ann_2_1_hw.py bob_2_1_hw.py", "--plain", "ann_2_1_hw bob_2_1_hw"),
        ("lee_2_1_hw.py", "kim_2_3_hw.py", "--canvas", "kim"),
    ],
)
def test_a_name_with_two_meanings_is_refused_with_the_way_on(
    marker, hand_in, tmp_path, earlier, names, option, students
):
    if earlier:
        hand_in(contents(earlier))
    source, out = zipped(tmp_path / "dan.zip", contents(names)), tmp_path / "out"
    marked = len(marker.calls)
    assert option in refusal("grade", source, "--out", out)
    assert len(marker.calls) == marked
    assert list(grade(source, out, *option.split())) == students.split()


def test_a_class_in_a_zip_within_a_folder_is_not_one_student(tmp_path):
    (tmp_path / "in").mkdir()
    zipped(tmp_path / "in/cs101.zip", contents("ann.py bob.py"))
    assert "unpack" in refusal("grade", tmp_path / "in", "--out", tmp_path / "out")


def test_one_folder_from_moodle_is_that_students(marker, tmp_path):
    source = folder(tmp_path / "Ann_5_assignsubmission_file", contents("mine.py"))
    assert grade(source, tmp_path / "out")["Ann"]["id"] == "5"


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("van_dyke_101_500_hw", "van_dyke_101_500_hw"),
        ("anon_aB3xZ_500_hw", "anon_aB3xZ_600_hw-1"),
    ],
)
def test_a_student_known_by_a_whole_file_name_keeps_it(marker, hand_in, first, later):
    hand_in({f"{first}.py": "softmax = None\nwindow_mask = 1"}, "--plain")
    assert totals(hand_in({f"{later}.py": SOFTMAX})) == {first: SOFTMAX_POINTS}


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_a_releases_folder_takes_late_work_under_the_same_names(
    marker, tmp_path, release
):
    work = copy_out(release / "class", tmp_path)
    before = table(work / "graded")
    late = zipped(
        tmp_path / "a.zip", contents("late/student_c.py studenta_1001_21_x.py")
    )
    after = grade(late, work / "graded", "--assignment", work / "assignment.py")
    assert after.keys() == before.keys() and marker.seeds == [8128] * len(marker.seeds)
    assert "21_x.py" in after["studenta"]["note"]
    assert not list(work.rglob("*.edited*"))


def test_a_newer_file_that_changes_a_mark_is_reported(marker, tmp_path):
    both = "".join(f"{task.name} = 1\n" for task in TASKS[:2])
    first = zipped(tmp_path / "1.zip", {"a_1_10_x.py": SOFTMAX, "b_2_11_x.py": SOFTMAX})
    assert "counts for" not in command("grade", first, "--out", tmp_path / "out")
    with (tmp_path / "out/overrides.csv").open("a", encoding="utf-8") as sheet:
        sheet.write("a,softmax,1,\n")
    second = zipped(tmp_path / "2.zip", {"a_1_12_x.py": both})
    said = command("grade", second, "--out", tmp_path / "out")
    assert "counts for a: 2 before, 2 now. Your overrides still apply" in said
    assert "for b" not in said


def test_handouts_are_not_marked_without_their_assignment(marker, tmp_path):
    file = folder(tmp_path, {"a.py": PRIVATE}) / "a.py"
    command("assign", file, "--out", tmp_path / "week")
    handout = (tmp_path / "week/02_attention.ipynb").read_text("utf-8")
    source = folder(tmp_path / "in", {"ann.ipynb": handout})
    assert "--assignment" in refusal("grade", source, "--out", tmp_path / "out")
    assert "window_mask" in grade(source, tmp_path / "out", "--chapter=2")["ann"]
