"""The real command, on a machine that really fails."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from tests.classroom.classes import (
    PRIVATE,
    SOFTMAX_POINTS,
    folder,
    grade,
    page,
    table,
    totals,
)
from tests.commands import PROGRAM
from tests.grading.answers import SOFTMAX, softmax_after

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="it needs a worker that forks"),
]

# It says which process it is, and waits.
WAITING = """
import os, time
open(f"{os.getpid()}.waiting", "w")
time.sleep(3)
"""


def grading(source, out):
    return [*PROGRAM, "grade", source, "--out", out]


def test_a_disk_without_room_gives_no_zero_and_the_next_run_marks(tmp_path):
    files = {"a.py": SOFTMAX + "#" * 150_000}  # too long to pass to the worker
    source, out = folder(tmp_path / "in", files), tmp_path / "out"
    ran = subprocess.run(
        ["bash", "-c", 'ulimit -f 100 && exec "$@"', "-", *grading(source, out)],
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},  # it would be cut short
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    assert ran.returncode == 1 and "Is that disk full?" in ran.stderr
    row = table(out)["a"]
    assert (row["softmax"], row["total"]) == ("", "")
    assert row["note"].count("Is that disk full?") == 1
    assert totals(grade(source, out)) == {"a": SOFTMAX_POINTS}


def test_a_process_that_is_killed_from_outside_costs_no_point(tmp_path):
    files = {f"{name}.py": WAITING + SOFTMAX for name in "ab"}
    source, out = folder(tmp_path / "in", files), tmp_path / "out"
    with start(source, out, tmp_path) as run:
        attempt = waiting_attempt(tmp_path)
        attempt.kill()
        waiting_attempt(tmp_path).parent().kill()  # a worker
    assert run.returncode == 0
    assert totals(table(out)) == dict.fromkeys("ab", SOFTMAX_POINTS)


def test_no_code_runs_on_when_the_grader_is_killed(tmp_path):
    stubborn = "import signal; signal.alarm(0)" + WAITING.replace("(3)", "(300)")
    source = folder(tmp_path / "in", {"a.py": stubborn + SOFTMAX})
    with start(source, tmp_path / "out", tmp_path) as run:
        attempt = waiting_attempt(tmp_path)
        run.kill()
    attempt.wait(30)
    assert not attempt.is_running()


def start(source, out, scratch):
    return subprocess.Popen(grading(source, out), env=os.environ | {"TMPDIR": scratch})


def waiting_attempt(scratch):
    for _ in range(2000):
        for sign in scratch.glob("*/*.waiting"):
            sign.unlink()
            return psutil.Process(int(sign.stem))
        time.sleep(0.05)
    pytest.fail("no attempt began")


# Runs a command as on a kernel that lacks some system calls.
WITHOUT = """
import errno, os, sys, pyseccomp
rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
for call in sys.argv[1].split():
    rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), call)
rules.load()
os.execv(sys.executable, [sys.executable, "-P", "-m", "minitransformer", *sys.argv[2:]])
"""


def without(calls, *arguments):
    return subprocess.run(
        [sys.executable, "-c", WITHOUT, calls, *arguments],
        capture_output=True,
        encoding="utf-8",
        check=False,
    )


@pytest.mark.skipif(sys.platform == "linux" and os.geteuid() != 0, reason="needs root")
def test_root_marks_without_landlock_and_hides_the_assignment():
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)  # so that any user could read what is in it
        root = folder(Path(name), {"private.py": PRIVATE})
        spy = f"raise ValueError(open({str(root / 'private.py')!r}).read()[60:])"
        folder(root / "in", {"a.py": SOFTMAX, "b.py": softmax_after(spy)})
        options = "--out", root / "out", "--assignment", root / "private.py"
        ran = without("landlock_create_ruleset", "grade", root / "in", *options)
        assert ran.returncode == 0, ran.stderr
        assert totals(table(root / "out")) == {"a": 7, "b": 0}
        said = page(root / "out", "b")
        assert "sandbox stopped" in said and "8128" not in said


def test_without_any_sandbox_grade_refuses_and_check_runs(tmp_path):
    calls, out = "landlock_create_ruleset seccomp prctl", tmp_path / "out"
    code = f"open({str(tmp_path / 'ran')!r}, 'w')\n{SOFTMAX}"
    source = folder(tmp_path / "in", {"a.py": code})
    refused = without(calls, "grade", source, "--out", out)
    (line,) = refused.stderr.splitlines()
    assert refused.returncode == 2 and not (tmp_path / "ran").exists()
    assert all(way in line for way in ("WSL", "container", "--trust-submissions"))
    trusted = without(calls, "grade", source, "--out", out, "--trust-submissions")
    assert trusted.returncode == 0 and totals(table(out)) == {"a": SOFTMAX_POINTS}
    checked = without(calls, "check", source / "a.py")
    assert "softmax: passed" in checked.stdout and "use `grade`" in checked.stderr
