"""Running a command as a user does, but without the wait for a new interpreter."""

import atexit
import contextlib
import io
import logging
import os
import subprocess
import sys
import warnings
from pathlib import Path
from unittest.mock import patch

import pytest

ROOT = Path(__file__).parent.parent
PROGRAM = (sys.executable, "-P", "-m", "minitransformer")

_HIDDEN_BY_PYTHON = (
    DeprecationWarning,
    PendingDeprecationWarning,
    ImportWarning,
    ResourceWarning,
)
_idle_runners = {False: [], True: []}  # by whether they trust the code


def command(*arguments, status=0, **options):
    """Return what a command prints. It must end with this exit status."""
    result = run(*arguments, **options)
    assert result.returncode == status, result.stderr
    return result.stdout


def refusal(*arguments, **options):
    """Return the one line with which a command refuses bad input."""
    result = run(*arguments, **options)
    assert result.returncode == 2, result.stderr
    (line,) = result.stderr.splitlines()
    return line


def run(*arguments, cwd=".", env=None, new_process=False):
    """Run a command in this process, and return its exit status and its output.

    With `env` it gets a new process, since libraries read variables when they load.
    """
    words = list(map(str, arguments))
    if not (env or new_process):
        with contextlib.chdir(cwd):
            return _run_here(words)
    return subprocess.run(
        [*PROGRAM, *words],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"PYTHONIOENCODING": "utf-8"} | (env or {}),
        cwd=cwd,
        check=False,
    )


def _run_here(words):
    """Call `main`. Warnings and logs reach stderr, as they would without pytest."""
    from minitransformer.cli import main

    with (
        patch.object(sys, "argv", ["minitransformer", *words]),
        patch("minitransformer.grading.checking.Runner", shared_runner),
        patch("minitransformer.teaching.classroom.batch.Runner", shared_runner),
        patch.object(logging.root, "handlers", []),
        warnings.catch_warnings(record=True) as warned,
        contextlib.redirect_stdout(io.StringIO()) as stdout,
        contextlib.redirect_stderr(io.StringIO()) as stderr,
        pytest.raises(SystemExit) as end,
    ):
        main()
    for each in warned:
        if not issubclass(each.category, _HIDDEN_BY_PYTHON):
            print(f"{each.category.__name__}: {each.message}", file=stderr)
    return subprocess.CompletedProcess(
        words, end.value.code or 0, stdout.getvalue(), stderr.getvalue()
    )


@contextlib.contextmanager
def shared_runner(trusted=False):
    """Lend a Runner that outlives the test, so that its worker imports PyTorch once."""
    from minitransformer.grading.running.runner import Runner

    idle = _idle_runners[trusted]
    if not idle:
        idle.append(Runner(trusted))
        atexit.register(idle[0].__exit__)
    runner = idle.pop()
    try:
        yield runner
    finally:
        idle.append(runner)
