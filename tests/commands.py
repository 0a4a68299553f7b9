"""Running the real command, as a user does."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stderr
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


def refusal_here(*arguments):
    """The same line, from a command that runs in this process, which is quicker."""
    from minitransformer.cli import main

    with (
        patch.object(sys, "argv", ["minitransformer", *map(str, arguments)]),
        redirect_stderr(io.StringIO()) as errors,
        pytest.raises(SystemExit, match="^2$"),
    ):
        main()
    (line,) = errors.getvalue().splitlines()
    return line
