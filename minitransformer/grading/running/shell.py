"""IPython, as a notebook has it, but with no screen and no commands."""

import functools
import re
from collections.abc import Callable
from types import CodeType
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.profiledir import ProfileDir
from traitlets.config import Config

import minitransformer.grading
from minitransformer.grading.feedback.report import Report


class Shell(InteractiveShell):
    # Runs one top-level statement, and says whether the rest of its cell is left out.
    run_statement: Callable[[CodeType], bool]

    async def run_code(self, code_obj: CodeType, *_: Any, **__: Any) -> bool:
        return self.run_statement(code_obj)

    def should_run_async(self, *_: Any, **__: Any) -> bool:
        return False  # run_statement waits for an `await` by itself

    def system(self, *_: Any) -> None:
        """Skip a command such as `!pip install`, which is for the student's machine."""

    def enable_matplotlib(self, *_: Any) -> tuple[None, str]:
        return None, "agg"

    def showtraceback(self, *_: Any, **__: Any) -> None:
        pass


@functools.cache
def make_shell() -> Shell:
    """Make the shell, once for each worker and before it forks."""
    settings = Config(
        HistoryManager={"enabled": False},
        DisplayFormatter={"active_types": ["text/plain"]},
    )
    # With these two it makes no folder of its own.
    shell = Shell.instance(config=settings, ipython_dir=".", profile_dir=ProfileDir())
    shell.input_transformers_cleanup.append(_tame_magics)
    minitransformer.grading.check = minitransformer.grading.checking.check = _no_check
    return shell


def _tame_magics(lines: list[str]) -> list[str]:
    """Leave out a cell of commands, and make %timeit run its code once."""
    if re.match(r"\s*%%(bash|sh|script|cmd)\b", "".join(lines)):
        return []
    return [
        re.sub(r"%timeit\b( +-[nr] *\d+)*", "%timeit -n1 -r1", line) for line in lines
    ]


def _no_check(task: str | None = None, *, chapter: int | None = None) -> Report:
    """Pass nothing, so that the demonstrations under `if check(...).passed` are skipped."""
    return Report([], chapter=0, version=0)
