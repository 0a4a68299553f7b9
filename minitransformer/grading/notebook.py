"""Running a student's cells from top to bottom, inside the attempt's process."""

import asyncio
import dis
import inspect
import linecache
import os
import sys
import traceback
from collections.abc import Callable, Iterable
from types import CodeType, FrameType
from typing import Any

from minitransformer.files import FULL_DISK
from minitransformer.grading.sandbox.refusals import STOPPED, is_refusal
from minitransformer.grading.shell import make_shell
from minitransformer.grading.stopwatch import Stopped, shared_stopwatch

# Experiments may take this many times the limit of one statement, in all. After that,
# each statement gets a tenth of the limit, which is plenty for a definition.
_ALLOWANCE = 2
_FIRST_CELL = "import math, numpy as np, torch"  # for a student who has deleted it


class Notebook:
    def __init__(
        self, job: dict[str, Any], report: Callable[..., None], confined: bool
    ) -> None:
        self.job, self.report, self.confined = job, report, confined
        self.shell, self.stopwatch = make_shell(), shared_stopwatch()
        self.shell.run_statement = self._run_statement
        self.names: dict[str, Any] = self.shell.user_ns
        self.failures: dict[str, str] = {}  # why a name did not get its last value
        self.lent: dict[str, Any] = {}
        self.folder, self.began = os.getcwd(), self.stopwatch.now()
        self.cell = self.statement = 0
        sys.path.insert(0, self.folder)  # for what %%writefile has written

    def run(self, lent: dict[str, Any]) -> None:
        """Names in `lent` keep their values, whatever the cells do."""
        self.lent = lent
        exec(_FIRST_CELL, self.names)
        self.names.update(lent)
        for index, source in enumerate(self.job["cells"]):
            self.cell, self.statement = index, 0
            self.shell.run_cell(source, store_history=True)  # type: ignore[no-untyped-call]

    def owns(self, frame: FrameType) -> bool:
        """Whether this is the student's own code."""
        in_folder = frame.f_code.co_filename.startswith(self.folder)
        return frame.f_globals is self.names or in_folder

    def line_of(self, stack: Iterable[tuple[FrameType, int]]) -> tuple[str, Any]:
        """The student's first line in the stack, and the values that it can see."""
        for frame, number in stack:
            line = linecache.getline(frame.f_code.co_filename, number).strip()
            if self.owns(frame) and line:
                return line[:120], frame.f_locals
        return "", {}

    def explain(self, error: BaseException) -> str:
        """Name the error and the student's own line; never a line of the grader."""
        if isinstance(error, Stopped):
            return str(error)
        if isinstance(error, NameError) and error.name in self.failures:
            return self.failures[error.name]
        message = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        if isinstance(error, SystemExit):
            message = "Your code calls sys.exit(), which ends the program"
        line, _ = self.line_of(reversed(list(traceback.walk_tb(error.__traceback__))))
        if self.confined and is_refusal(error, self.folder):
            message = f"{STOPPED} {message}"
        return message.rstrip(": .") + (f", at: {line}" if line else ".")

    def _run_statement(self, code: CodeType) -> bool:
        self.statement += 1
        step = f"{self.cell}.{self.statement}"
        failure = self.job["skip"].get(step, "")
        if not failure:
            self.report(step=step)
            failure = self._execute(code, step)
        if failure:
            self.report(failed=step)
        if failure or self.failures:
            for each in dis.get_instructions(code):
                if each.opname in ("STORE_NAME", "STORE_GLOBAL"):
                    self.failures.pop(each.argval, "")
                    self.failures.update({each.argval: failure} if failure else {})
        self.names.update(self.lent)
        return bool(failure) and not self.job["lenient"]

    def _execute(self, code: CodeType, step: str) -> str:
        limit = self.job["seconds"]
        if self.stopwatch.now() - self.began > _ALLOWANCE * limit:
            limit /= 10
        try:
            with self.stopwatch.limit(limit):
                if inspect.iscoroutine(waiting := eval(code, self.names)):
                    asyncio.run(waiting)
        except Stopped as error:
            reason = f"{error} That was outside your functions."
            self.report(skip=[step, reason])
            return reason
        except BaseException as error:
            self.report_machine_fault(error)
            return self.explain(error)
        return ""

    def report_machine_fault(self, error: BaseException) -> None:
        if isinstance(error, OSError) and error.errno in FULL_DISK:
            self.report(full_disk=True)
