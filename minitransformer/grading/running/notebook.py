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

from minitransformer.common.files import FULL_DISK
from minitransformer.grading import events
from minitransformer.grading.events import Event, Failure
from minitransformer.grading.feedback.hints import cause_of
from minitransformer.grading.jobs import Job
from minitransformer.grading.running.sandbox.refusals import STOPPED, is_refusal
from minitransformer.grading.running.shell import make_shell
from minitransformer.grading.running.stopwatch import Stopped, shared_stopwatch

# Experiments may take this many times the limit of one statement, in all. After that,
# each statement gets a tenth of the limit, which is plenty for a definition.
_ALLOWANCE = 2
_FIRST_CELL = "import math, numpy as np, torch"  # for a student who has deleted it


class Notebook:
    def __init__(
        self, job: Job, report: Callable[[Event], None], confined: bool
    ) -> None:
        self.job, self.report, self.confined = job, report, confined
        self.shell, self.stopwatch = make_shell(), shared_stopwatch()
        self.shell.run_statement = self._run_statement
        self.names: dict[str, Any] = self.shell.user_ns
        self.failures: dict[str, Failure] = {}  # why a name did not get its last value
        self.stand_ins: dict[str, Any] = {}
        self.folder, self.began = os.getcwd(), self.stopwatch.now()
        self.cell = self.statement = 0
        sys.path.insert(0, self.folder)  # for what %%writefile has written

    def run(self, stand_ins: dict[str, Any]) -> None:
        """Run every cell. The stand-ins keep their names, whatever the cells define."""
        self.stand_ins = stand_ins
        exec(_FIRST_CELL, self.names)
        self.names.update(stand_ins)
        for index, source in enumerate(self.job.cells):
            self.cell, self.statement = index, 0
            self.shell.run_cell(source, store_history=True)  # type: ignore[no-untyped-call]

    def owns(self, frame: FrameType) -> bool:
        """Say whether this is the student's own code."""
        in_folder = frame.f_code.co_filename.startswith(self.folder)
        return frame.f_globals is self.names or in_folder

    def line_of(self, stack: Iterable[tuple[FrameType, int]]) -> tuple[str, Any]:
        """Return the student's first line in the stack, and the values that it can see."""
        for frame, number in stack:
            line = linecache.getline(frame.f_code.co_filename, number).strip()
            if self.owns(frame) and line:
                return line[:120], frame.f_locals
        return "", {}

    def explain(self, error: BaseException) -> Failure:
        """Name the error and the student's own line, but never a line of the grader."""
        if isinstance(error, Stopped):
            return Failure(str(error), str(error))
        missing = (error.name or "") if isinstance(error, NameError) else ""
        if missing in self.failures:
            return self.failures[missing]
        kind = type(error).__name__
        message = f"{kind}: {' '.join(str(error).split())[:200]}".rstrip(": .")
        cause = cause_of(kind, message)
        if isinstance(error, SystemExit):
            cause = message = "Your code calls sys.exit(), which ends the program"
        elif isinstance(error, MemoryError):
            message = f"Your code may use {self.job.memory // 10**6} MB. {message}"
        elif self.confined and is_refusal(error, self.folder):
            cause, message = STOPPED, f"{STOPPED} {message}"
        line, _ = self.line_of(reversed(list(traceback.walk_tb(error.__traceback__))))
        return Failure(message + (f", at: {line}" if line else "."), cause, missing)

    def _run_statement(self, code: CodeType) -> bool:
        """Run one statement, and say whether the rest of its cell is left out."""
        self.statement += 1
        place = f"{self.cell}.{self.statement}"
        reason = self.job.skip.get(place)
        failure = Failure(reason, reason) if reason else self._execute(code, place)
        if failure:
            self.report(events.StatementFailed())
        if failure or self.failures:
            for each in dis.get_instructions(code):
                if each.opname in ("STORE_NAME", "STORE_GLOBAL"):
                    self.failures.pop(each.argval, None)
                    self.failures.update({each.argval: failure} if failure else {})
        self.names.update(self.stand_ins)
        return bool(failure) and not self.job.lenient

    def _execute(self, code: CodeType, place: str) -> Failure | None:
        self.report(events.StatementBegan(place))
        limit = self.job.seconds
        if self.stopwatch.now() - self.began > _ALLOWANCE * limit:
            limit /= 10
        try:
            with self.stopwatch.limit(limit):
                if inspect.iscoroutine(waiting := eval(code, self.names)):
                    asyncio.run(waiting)
        except Stopped as error:
            reason = f"{error} That was outside your functions."
            self.report(events.StatementStopped(place, reason))
            return Failure(reason, reason)
        except BaseException as error:
            self.report_machine_fault(error)
            return self.explain(error)
        return None

    def report_machine_fault(self, error: BaseException) -> None:
        if isinstance(error, OSError) and error.errno in FULL_DISK:
            self.report(events.DiskFull())
