"""Grading a class, beside executing its notebooks:  python -m benchmarks.marking

The class hands in chapter 02. No two files are alike, and each task is right, blank or
wrong at random. The peer's time is scaled up from a few notebooks, run two at a time.
"""

import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import numpy as np
import psutil

from minitransformer.grading.checking import chapter_of, mark_submission
from minitransformer.grading.running.runner import Runner
from minitransformer.grading.running.sandbox import NoSandbox
from minitransformer.grading.submission import read_submission
from tools.build_exercises import SOLUTION

SOLVED = Path(__file__).parent.parent / "solutions" / "02_attention.ipynb"
SAMPLE = 4


def write_class(folder: Path, students: int) -> Path:
    folder.mkdir()
    rng = np.random.default_rng(0)
    for student in range(students):
        notebook = json.loads(SOLVED.read_bytes())
        cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
        for cell in cells:
            code, luck = "".join(cell["source"]), rng.random()
            if code.startswith("check("):  # the peer should not pay for our marking
                code = ""
            elif luck < 0.1:
                code = SOLUTION.sub(r"\g<indent>pass", code)
            elif luck < 0.3:
                code = code.replace("-1", "0")
            cell["source"] = code.replace('"""', f'"""{student}: ', 1)
        (folder / f"{student}.ipynb").write_text(json.dumps(notebook), "utf-8")
    return folder


def grade(folder: Path) -> tuple[float, float]:
    """The seconds, and the peak megabytes of the grader with its workers."""
    command = [sys.executable, "-m", "minitransformer", "grade", str(folder)]
    began, peak = time.perf_counter(), 0
    with subprocess.Popen([*command, f"--out={folder}-out"]) as process:
        grader = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [grader, *grader.children()]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.5)
    return time.perf_counter() - began, peak / 1e6


def no_sandbox() -> NoReturn:
    raise NoSandbox("this system has no sandbox")


def mark_in_turn(folder: Path, fork: bool) -> float:
    """The seconds of one worker, with its start. Without fork, as on Windows."""
    began = time.perf_counter()
    with Runner() if fork else Runner(True, no_sandbox, fork=False) as runner:
        for submission in map(read_submission, folder.iterdir()):
            mark_submission(submission, chapter_of(submission).tasks, runner)
    return time.perf_counter() - began


def execute(path: Path) -> None:
    command = ["nbconvert", "--execute", "--allow-errors", "--to=notebook", "--stdout"]
    subprocess.check_output(
        [sys.executable, "-m", "jupyter", *command, path], stderr=subprocess.DEVNULL
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        classes = {n: write_class(Path(scratch, str(n)), n) for n in (30, 300)}
        began = time.perf_counter()
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(execute, sorted(classes[30].iterdir())[:SAMPLE]))
        peer = (time.perf_counter() - began) / SAMPLE
        for students, folder in classes.items():
            seconds, megabytes = grade(folder)
            print(
                f"{students} students: {seconds:.0f} s, {megabytes:.0f} MB;",
                f"nbconvert {peer * students:.0f} s, {peer * students / seconds:.1f}x the time",
            )
        if sys.platform == "linux":
            without, forking = (mark_in_turn(classes[30], f) for f in (False, True))
            print(f"30 students, one worker: {without:.1f} s; forking {forking:.1f} s")
