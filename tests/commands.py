"""Running the real command, as a user does."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

ROOT = Path(__file__).parent.parent


def run(*arguments, env=None, cwd=None):
    return subprocess.run(
        [sys.executable, "-P", "-m", "minitransformer", *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"PYTHONIOENCODING": "utf-8"} | (env or {}),
        cwd=cwd,
        check=False,
    )


def output(*arguments, **options):
    result = run(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal(*arguments, **options):
    """The one line with which a command turns bad input down."""
    result = run(*arguments, **options)
    assert result.returncode == 2, result.stderr
    (line,) = result.stderr.splitlines()
    return line


def command(*arguments, status=0):
    """Run a command in this process, and return what it prints."""
    result = _run_here(arguments)
    assert result.returncode == status, result.stderr
    return result.stdout


def refusal_here(*arguments):
    """Return the one line with which a command in this process refuses bad input."""
    result = _run_here(arguments)
    assert result.returncode == 2, result.stderr
    (line,) = result.stderr.splitlines()
    return line


def _run_here(arguments):
    from minitransformer.cli import main

    words = ["minitransformer", *map(str, arguments)]
    with (
        patch.object(sys, "argv", words),
        redirect_stdout(io.StringIO()) as printed,
        redirect_stderr(io.StringIO()) as errors,
        pytest.raises(SystemExit) as end,
    ):
        main()
    status = end.value.code or 0
    return subprocess.CompletedProcess(
        words, status, printed.getvalue(), errors.getvalue()
    )
