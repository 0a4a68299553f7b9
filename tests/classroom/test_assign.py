import json
import re
import subprocess
import zipfile

import nbformat
import pytest

from minitransformer.errors import InputError
from minitransformer.grading.tasks import CHAPTERS
from minitransformer.teaching.classroom.assignment import Assignment, read_assignment
from minitransformer.teaching.classroom.handout import make_handout
from tests.classroom.classes import (
    FIRST_VERSION,
    PRIVATE,
    folder,
    grade,
    page,
    record,
    run_autograder,
    with_cell,
)
from tests.commands import ROOT, command, refusal
from tests.grading.answers import SOFTMAX


@pytest.mark.slow
def test_a_private_task_goes_from_one_file_to_both_graders(tmp_path):
    private = folder(tmp_path, {"private.py": PRIVATE}) / "private.py"
    command("assign", private, "--out", tmp_path)
    assert "exists" in refusal("assign", private, "--out", tmp_path)
    handout = (tmp_path / "02_attention.ipynb").read_text("utf-8")
    nbformat.validate(nbformat.reads(handout, 4))
    assert all(w in handout for w in ("largest score", "(7 points)"))
    assert not any(
        secret in handout for secret in ("8128", "amax", "Those are columns")
    )

    right = with_cell(handout, SOFTMAX + "def row_peaks(s): return s.max(-1)")
    wrong = with_cell(handout, "def row_peaks(s): return s.max(0)")
    source = folder(tmp_path / "in", {"a.ipynb": right, "b.ipynb": wrong})
    rows = grade(source, tmp_path / "out", "--assignment", private)
    assert (rows["a"]["total"], rows["b"]["total"]) == ("10", "0")
    assert "Those are columns." in (tmp_path / "out/report.html").read_text("utf-8")

    with zipfile.ZipFile(tmp_path / "autograder.zip") as archive:
        assert archive.getinfo("run_autograder").external_attr >> 16 & 0o111
        assert b"jaxtyping" in archive.read("requirements.txt")
    root, files = tmp_path / "autograder", {"mine.ipynb": right}
    status, results = run_autograder(tmp_path / "autograder.zip", root, files)
    subprocess.run(["bash", "-n", root / "source/setup.sh"], check=True)
    tests = results["tests"]
    assert status == 0
    assert {t["name"]: str(t["score"]) for t in tests}.items() <= rows["a"].items()
    assert sum(each["score"] for each in tests) == 10


def test_the_manuals_example_is_a_valid_assignment(tmp_path):
    manual = (ROOT / "docs/grading.md").read_text("utf-8")
    code = manual.split("```python")[1].split("```")[0]
    found = read_assignment(folder(tmp_path, {"a.py": code}) / "a.py")
    assert found.tasks({})[-1].name == "favourite_key"


@pytest.mark.parametrize("chapter", CHAPTERS.values(), ids=CHAPTERS)
def test_without_changes_the_handout_is_the_exercises(chapter):
    name, content = make_handout(Assignment([chapter]))
    assert json.loads(content) == json.loads((ROOT / "exercises" / name).read_bytes())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("CHAPTER, ", "CHAPTRE, ", "must set CHAPTER"),
        ("TASKS = [", "CHAPTERS = [2, 3]\nTASKS = [", "or else CHAPTERS"),
        ("CHAPTER, SEED, POINTS = 2", "CHAPTERS, SEED, POINTS = [2, 2]", "twice"),
        ("CHAPTER, SEED, POINTS = 2", "CHAPTERS, SEED, POINTS = []", "to a list"),
        ("cases=", "numbers={'n': [1]}, cases=", "only one of"),
        ("cases=", "numbers={'n': []}, #", "a range"),
        ("cases=", "parts={'all': 3}, #", "points, cases"),
        ("cases=", "parts={'all': (2, print)}, #", "its parts have 2"),
        ("SEED, ", "seed, ", "must set SEED"),
        ("= 2, ", "= 99, ", "no chapter 99"),
        ('"softmax"', '"sofmax"', "the tasks are"),
        (": 7", ": 0.5", "whole number"),
        ('name="row_peaks"', 'name="softmax"', "new Python name"),
        ("def row_peaks", "def peaks", "stub"),
        ("np.amax(scores, 1)", "np.amax(scores, 5)", "AxisError"),
        ("np.amax(scores, 1)", "{1, 2}", "row_peaks is broken"),
        ("TASKS = [", "TASKS = [[", "SyntaxError"),
    ],
)
def test_a_broken_assignment_is_refused(tmp_path, old, new, cause):
    path = folder(tmp_path, {"private.py": PRIVATE.replace(old, new)}) / "private.py"
    with pytest.raises(InputError, match=cause):
        read_assignment(path)


def read(tmp_path, source):
    return read_assignment(folder(tmp_path, {"a.py": source}) / "a.py")


def shown(assignment):
    notebook = nbformat.reads(make_handout(assignment)[1].decode(), 4)
    nbformat.validate(notebook)
    return "\n".join(cell.source for cell in notebook.cells)


@pytest.mark.parametrize("chapter", CHAPTERS.values(), ids=CHAPTERS)
def test_a_task_of_no_points_leaves_the_handout(tmp_path, chapter):
    gone, *kept = (task.name for task in chapter.tasks)
    text = shown(
        read(tmp_path, f"CHAPTER = {chapter.number}; POINTS = {{{gone!r}: 0}}")
    )
    assert not re.search(rf'def {gone}\(|check\("{gone}"', text)
    assert re.findall(r"(?m)^## (\d+)\. ", text) == [
        str(n + 1) for n in range(len(kept))
    ]
    assert all(f'check("{name}")' in text for name in kept)


def test_the_tasks_of_an_exam_are_numbered_from_one_across_its_chapters():
    text = shown(read_assignment(ROOT / "examples/exam.py"))
    assert re.findall(r"(?m)^## (\d+)\. ", text) == list("12345")


def test_a_mention_of_a_task_that_is_asked_for_needs_no_background(tmp_path):
    text = shown(read(tmp_path, "CHAPTER = 17; POINTS = {'training_hours': 0}"))
    assert "## 2. How much text" in text and "of the task `tokens_for_loss`:" in text
    assert "Background" not in text


@pytest.mark.parametrize(
    ("chapter", "name", "needed"),
    [
        (16, "parallel_scan", "Two steps make one"),
        (17, "compute_optimal", "How much text does a smaller model need?"),
        (8, "gpt2_next_logits", "Your GPT-2: attention"),
    ],
)
def test_a_task_brings_the_text_of_a_dropped_one_that_it_needs(
    tmp_path, chapter, name, needed
):
    text = shown(
        read(tmp_path, f"CHAPTER = {chapter}; POINTS = {{'*': 0, {name!r}: 1}}")
    )
    assert text.count(f"not to be answered: {needed}</summary>") == 1
    assert not re.search(r"task \d", text)


@pytest.mark.parametrize(
    ("fields", "stated", "unstated"),
    [
        ("", ["Only your instructor"], ["Rules", "device", "as integers"]),
        ("torch=True,", ["device of the inputs", "gradients must"], []),
        ("torch=True, gradients=False,", ["return tensors"], ["gradients must"]),
        ("forbidden=('amax', 'sort'),", ["named `amax` or `sort`"], []),
        ("integers=True,", ["as integers"], []),
        ("tolerance=0.005,", ["within 0.5%", "at most 0.005"], []),
    ],
)
def test_the_handout_states_each_rule_of_a_private_task(
    tmp_path, fields, stated, unstated
):
    text = shown(read(tmp_path, PRIVATE.replace("text=", f"{fields} text=")))
    before, _, own = text.partition(". row_peaks (")
    assert "not change a function's inputs" in before and "0.0001%" in before
    assert all(words in own for words in stated)
    assert not any(words in own for words in unstated)


def test_a_handout_of_every_chapter_defines_each_task_once(tmp_path):
    assignment = read(tmp_path, f"CHAPTERS = {list(CHAPTERS)}")
    text = shown(assignment)
    for task in assignment.tasks({}):
        defined = re.findall(rf"(?m)^(?:def |class )?{task.name}(?:\(| = |:$)", text)
        assert len(defined) >= 1 and len(set(defined)) == len(defined), task.name
    assert all(chapter.stamp in text for chapter in CHAPTERS.values())


def test_a_file_that_names_the_tasks_of_the_first_version_still_works(tmp_path):
    names = [task.name for task in CHAPTERS[2].at_version(1).tasks]
    source = PRIVATE.replace('{"softmax": 7}', str(dict.fromkeys(names, 5)))
    assignment = read(
        tmp_path, source.replace("text=", f"builds_on={names[2:]}, text=")
    )
    assert [task.points for task in assignment.tasks({2: 1})] == [5] * len(names) + [3]
    assert "Softmax (5 points)" in shown(assignment)


@pytest.mark.parametrize(
    ("points", "asked"),
    [
        ({"*": 0, "softmax": 1, "sink_attention": 9}, {"sink_attention"}),
        ({"*": 0, "softmax": 1, "attention": 9, "sink_attention": 9}, {"attention"}),
        ({"softmax": 1}, {"attention"}),
    ],
)
def test_an_older_stamp_does_not_dodge_a_task_that_the_file_names(
    marker, hand_in, tmp_path, points, asked
):
    file = folder(tmp_path, {"a.py": f"CHAPTER = 2; POINTS = {points}"}) / "a.py"
    row = hand_in({"a.py": FIRST_VERSION}, "--assignment", file)["a"]
    assert row.keys() & {"attention", "sink_attention"} == asked


def test_a_private_task_keeps_a_name_that_another_chapter_has_taken(tmp_path):
    name = CHAPTERS[3].tasks[0].name
    assert read(tmp_path, PRIVATE.replace("row_peaks", name)).own[0].name == name


@pytest.mark.slow
def test_one_long_seed_serves_every_grader_and_reaches_no_student(tmp_path):
    file = folder(tmp_path, {"a.py": "CHAPTER = 2"}) / "a.py"
    printed = command("assign", file, "--out", tmp_path / "week")
    seed = (tmp_path / "a.py.seed").read_text("utf-8").strip()
    assert int(seed) > 2**128
    with zipfile.ZipFile(tmp_path / "week/autograder.zip") as archive:
        assert archive.read("assignment.py.seed").decode().strip() == seed
    source = folder(tmp_path / "in", {"a.py": SOFTMAX.replace("-1", "0")})
    printed += command("grade", source, "--out", tmp_path / "out", "--assignment", file)
    assert record(tmp_path / "out", "a")["settings"]["seed"] == int(seed)
    handout = (tmp_path / "week/02_attention.ipynb").read_text("utf-8")
    assert seed not in printed + handout + page(tmp_path / "out", "a")
