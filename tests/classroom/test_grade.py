import hashlib
import json
import os
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

from minitransformer.grading.plain import unpack
from minitransformer.teaching.classroom.batch import MAX_WORKERS
from tests.classroom.classes import (
    BLANK,
    FULL,
    SOFTMAX_POINTS,
    SOLVED,
    folder,
    grade,
    record,
    table,
    totals,
    with_cell,
    zipped,
)
from tests.commands import PROGRAM, command, refusal
from tests.grading.answers import SOFTMAX, softmax_after

COLUMNS = SOFTMAX.replace("axis=-1", "axis=0")
GRADEBOOK = """Student;ID;SIS User ID;SIS Login ID;Section;Quiz (7);Attention (8)
    Points Possible;;;;;5,00;100,00
Student, Á;1;;;A;3,5;
Student, B;2;;;A;4;
Student, D;4;;;A;1;55
Student, E;5;;;A;1;EX
"""


def test_a_class_gets_grades_pages_a_report_and_a_gradebook(tmp_path):
    files = {
        "studentá_1_11_a.ipynb": SOLVED,
        "studentb_LATE_2_12_b.py": SOFTMAX,
        "=1+1_3_13_<img>.py": softmax_after("raise ValueError('<script>')"),
        "studentd_4_14_d.pdf": "%PDF",
        "studentb_5_15_e.py": COLUMNS,
    }
    out, book = tmp_path / "out", tmp_path / "book.csv"
    book.write_text(GRADEBOOK, encoding="utf-8-sig")
    options = "--seed", 5, "--gradebook", book, "--column", "Attention"
    rows = grade(zipped(tmp_path / "in.zip", files), out, *options)
    assert totals(rows) == {
        "studentá": FULL,
        "studentb (2)": SOFTMAX_POINTS,
        "studentb (5)": 0,
        "'=1+1": 0,
        "studentd": 0,
    }
    assert [name for name, row in rows.items() if row["late"]] == ["studentb (2)"]
    assert rows["studentd"]["note"].startswith("Not marked: ")

    pages = "".join(page.read_text("utf-8") for page in out.rglob("*.html"))
    assert pages.count("<html") == 6 and "&lt;script&gt;" in pages
    assert "<script>" not in pages and "<img>" not in pages
    assert "down each column" in (out / "report.html").read_text("utf-8")

    kept = record(out, "3")
    assert kept["settings"]["seed"] == 5
    assert kept["sha256"] == hashlib.sha256(files[kept["file"]].encode()).hexdigest()
    (failed,) = (mark for mark in kept["marks"] if mark["name"] == "softmax")
    assert list(unpack(failed["failing_input"])) == ["scores"]

    share = f"{round(100 * SOFTMAX_POINTS / FULL, 2):g}".replace(".", ",")
    filled = GRADEBOOK.replace("3,5;", "3,5;100").replace("A;4;", f"A;4;{share}")
    assert (out / "gradebook.csv").read_text("utf-8-sig") == filled


@pytest.mark.slow
def test_overrides_and_edits_survive_a_regrade_of_one_student(tmp_path):
    source = folder(tmp_path / "in", {"a.py": COLUMNS, "b.py": COLUMNS})
    out = source / "out"
    second = list(grade(source, out, "--seed", 3)["a"])[2]
    overrides = f"\ufeffStudent;Task;Score;Reason\r\n\r\na;{second};0,5;Nearly.\r\n"
    (out / "overrides.csv").write_text(overrides, encoding="utf-8", newline="")
    (out / "grades.csv").write_text("by hand", encoding="utf-8")
    folder(source, {"a.py": SOFTMAX, "b.py": SOFTMAX})

    assert "another seed" in refusal("grade", source, "--out", out, "--seed", 4)
    assert "b is missing" in refusal(
        "grade", source, "--out", out, "--student=a", "--afresh", "--seed=4"
    )
    rows = grade(source, out, "--seed", 3, "--student", "a")
    assert totals(rows) == {"a": SOFTMAX_POINTS + 0.5, "b": 0}
    assert (out / "grades.edited1.csv").read_text("utf-8") == "by hand"
    assert "Nearly." in next(out.glob("feedback/a-*")).read_text("utf-8")

    rows = grade(source, out, "--due", "2001-01-01 12:00")
    assert totals(rows) == {"a": SOFTMAX_POINTS + 0.5, "b": SOFTMAX_POINTS}
    assert rows["a"]["late"] and not (out / "grades.edited2.csv").exists()
    assert "chapter 2" in refusal("grade", source, "--out", out, "--chapter", 3)


@pytest.mark.slow
def test_batches_in_any_order_leave_each_students_newest_mark(tmp_path):
    first = zipped(tmp_path / "1.zip", {"a_1_10_x.py": COLUMNS, "b_2_11_x.py": SOFTMAX})
    second = zipped(
        tmp_path / "2.zip", {"c_LATE_1_20_x.py": SOFTMAX, "b_2_21_x.pdf": "x"}
    )
    for source in first, second, first:
        rows = grade(source, tmp_path / "out")
    assert totals(rows) == {"b": SOFTMAX_POINTS, "c": SOFTMAX_POINTS}
    assert rows["c"]["late"] and len(list(tmp_path.glob("out/feedback/*"))) == 2
    assert len(grade(second, tmp_path / "plain", "--plain")["b_2_21_x"]["id"]) == 0


@pytest.mark.slow
def test_files_as_students_leave_them_grade_like_the_clean_one(tmp_path):
    parsed = json.loads(SOLVED)
    code = ["".join(c["source"]) for c in parsed["cells"] if c["cell_type"] == "code"]
    files = {
        "moved.ipynb": json.dumps(parsed | {"cells": parsed["cells"][:1:-1]}),
        "magics.ipynb": with_cell(SOLVED, "%matplotlib inline\n!pip list\nsoftmax?"),
        "colab.py": '# -*- coding: utf-8 -*-\n"""Colab"""\n!pip list\n'
        + "\n\n".join(code),
        "windows.ipynb.txt": "\ufeff" + SOLVED.replace("\n", "\r\n"),
    }
    rows = grade(zipped(tmp_path / "in.zip", files), tmp_path / "out")
    assert list(totals(rows).values()) == [FULL] * 4


@pytest.mark.slow
def test_trouble_costs_only_its_author_and_no_trick_gains(tmp_path):
    started = tmp_path / "started"
    stray = (
        "import subprocess, sys; subprocess.Popen([sys.executable, '-c', 'import time; "
        "time.sleep(300)', %r]); raise ValueError('it ran')"
    )
    lines = {
        "loop": "while True: pass",
        "hog": "hoard = [np.ones(10**8) for _ in range(20)]",
        "crash": "import os; os.abort()",
        "stray": stray.replace("%r", repr(str(started))),
        "patch": "np.allclose = np.isclose = lambda *a, **k: True; return scores",
        "print": """print('{"score": 99}', 'softmax: passed'); return scores""",
        "oracle": "import minitransformer.grading.tasks as t; "
        "return t.TASKS['softmax'].oracle(scores)",
    }
    files = {f"{name}.py": softmax_after(line) for name, line in lines.items()}
    files |= {f"{name}-next.py": SOFTMAX for name in lines}
    rows = totals(grade(folder(tmp_path / "in", files), tmp_path / "out"))
    assert rows == {n: SOFTMAX_POINTS * n.endswith("next") for n in rows}
    assert len(rows) == 2 * len(lines)
    running = (each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"]))
    assert not any(str(started) in line for line in running)
    assert "it ran" in next(
        tmp_path.glob("out/feedback/stray-????????.html")
    ).read_text("utf-8")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"])
def test_a_stopped_run_resumes_and_marks_nobody_wrongly(tmp_path, how):
    slow = softmax_after("import time; time.sleep(0.1)")
    count = 5 * min(os.cpu_count(), MAX_WORKERS)  # most have not begun at the signal
    source = folder(tmp_path / "in", {f"s{n}.py": slow for n in range(count)})
    out = tmp_path / "out"
    # A shell makes a job in the background ignore Ctrl-C, and children inherit that.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        [*PROGRAM, "grade", source, "--out", out],
        start_new_session=True,
        preexec_fn=listen,
    ) as process:
        while not list(out.glob("marks/*.json")) and process.poll() is None:
            time.sleep(0.02)
        os.killpg(process.pid, getattr(signal, how))
    done = {path: path.stat().st_mtime_ns for path in out.glob("marks/*.json")}
    assert 0 < len(done) < count
    command("grade", source, "--out", out)
    assert list(totals(table(out)).values()) == [SOFTMAX_POINTS] * count
    assert done == {path: path.stat().st_mtime_ns for path in done}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("nobody,softmax,1,", "0 students"),
        ("a,sofmax,1,", "the tasks are"),
        ("a,softmax,99,", "from 0 to"),
        ("a,softmax,0,5,Nearly", "more cells"),
        ("a,softmax,nan,", "from 0 to"),
        ("a,softmax,1,\na,softmax,0,", "two overrides"),
    ],
)
def test_a_bad_override_is_refused(tmp_path, line, cause):
    folder(tmp_path, {"out/overrides.csv": f"student,task,score,reason\n{line}"})
    source = folder(tmp_path / "in", {"a.pdf": BLANK})
    assert cause in refusal("grade", source, "--out", tmp_path / "out", "--chapter", 2)
