"""One run of a notebook and of its answers, inside the process that is made for it.

It reads job.json and adds a line to results.jsonl at each step. It reports what
happened, and knows nothing of marks.
"""

import builtins
import io
import json
import os
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from minitransformer.grading import tensors
from minitransformer.grading.drivers import Flaw
from minitransformer.grading.guard import Guard
from minitransformer.grading.hints import context_of
from minitransformer.grading.notebook import Notebook
from minitransformer.grading.plain import pack, unpack
from minitransformer.grading.repair import find_repair
from minitransformer.grading.runner import CANNOT_WRITE
from minitransformer.grading.stopwatch import Stopped, shared_stopwatch
from minitransformer.grading.tasks import TASKS

MAX_PRINTED = 1_000_000  # characters, for each task
MAX_KEPT = 600  # of each call's, to show with the feedback


def prepare_process() -> None:
    builtins.input = _refuse_input
    os.environ["PYTHONBREAKPOINT"] = "0"
    shared_stopwatch()


class Attempt:
    def __init__(self, folder: Path, confined: bool) -> None:
        os.chdir(folder)
        self.job = json.loads((folder / "job.json").read_bytes())
        self.results = (folder / "results.jsonl").open("a", encoding="utf-8")
        self.pid = os.getpid()
        self.notebook = Notebook(self.job, self.report, confined)
        self.guard = Guard(self.notebook.owns)
        self.sink = _Sink()
        self.not_finite = ""  # the line that first gave NaN or infinity, in this call

    def run(self) -> None:
        sys.stdout = sys.stderr = self.sink
        warnings.simplefilter("ignore")  # they would quote the grader's file names
        lent = {name: self.guard.lend(TASKS[name].oracle) for name in self.job["lent"]}
        self.notebook.run(lent)
        sys.stdout = sys.stderr = self.sink
        for task in self.job["tasks"]:
            self.report(step=task["index"])
            self.sink.room = MAX_PRINTED
            if "expected" in task:
                cells = self.job["cells"]
                self.report(repair=find_repair(task, self.notebook, cells, self._try))
            else:
                self._answer(task)
        self.report(step="end")

    def report(self, **event: Any) -> None:
        if os.getpid() != self.pid:  # the student's code has forked
            os._exit(0)
        try:
            self.results.write(json.dumps(event) + "\n")
            self.results.flush()
        except OSError:
            os._exit(CANNOT_WRITE)

    def _answer(self, task: dict[str, Any]) -> None:
        name, notebook = task["name"], self.notebook
        if name in notebook.failures:
            self.report(undefined=notebook.failures[name])
        if name not in notebook.names:
            self.report(missing=True)
            return
        answer = notebook.names[name]
        if not task["prediction"] and not callable(answer):
            self.report(
                stopped=f"{name} is no function: a line gives it another value."
            )
            return
        try:
            with notebook.stopwatch.limit(self.job["seconds"]):
                if task["prediction"]:
                    self.report(value=pack(None if answer is ... else answer))
                for case in task["cases"]:
                    self.report(**self._try(task, answer, case))
        except NotImplementedError:
            self.report(stub=True)
        except BaseException as error:
            self.report(stopped=notebook.explain(error))

    def _try(self, task: dict[str, Any], answer: Any, case: list[Any]) -> Any:
        arguments = [unpack(each) for each in case]
        self.sink.kept = self.not_finite = ""
        try:
            with self.guard.watch(task["forbidden"]), self._find_nan():
                value, flaw = tensors.call(
                    task, answer, arguments, self.guard.on_builtin, self._on_not_finite
                )
            after = [pack(each) for each in arguments]
            outcome = {"value": pack(value), "arguments": after, "flaw": flaw}
        except (NotImplementedError, Stopped):
            raise
        except Flaw as flaw:
            raise Stopped(flaw) from None
        except BaseException as error:
            self.notebook.report_machine_fault(error)
            stack = reversed(list(traceback.walk_tb(error.__traceback__)))
            line, values = self.notebook.line_of(stack)
            outcome = {
                "error": self.notebook.explain(error),
                "context": context_of(error, line, values, self.notebook.names),
            }
        return outcome | {"printed": self.sink.kept, "not_finite": self.not_finite}

    def _find_nan(self) -> np.errstate:
        """NumPy tells us of them, unless the student has asked it for something else."""
        asked: Any = {
            k: "call" for k, action in np.geterr().items() if action == "warn"
        }
        return np.errstate(call=self._on_not_finite, **asked)

    def _on_not_finite(self, kind: str, *_: object) -> None:
        line, _values = self.notebook.line_of(traceback.walk_stack(sys._getframe()))
        if line and not self.not_finite:
            self.not_finite = f"{kind}, at: {line}"


def _refuse_input(prompt: object = "", /) -> NoReturn:
    raise Stopped("Your code calls input(), and nobody is there to type an answer.")


class _Sink(io.TextIOBase):
    """Keeps the start of what an answer prints, and ends a flood."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self.room, self.kept = float("inf"), ""

    def write(self, text: str) -> int:
        self.room -= len(text)
        self.kept += text[: MAX_KEPT - len(self.kept)]
        if self.room < 0:
            raise Stopped(f"Your code printed over {MAX_PRINTED:,} characters.")
        return len(text)
