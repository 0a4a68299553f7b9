"""One run of a notebook and of its answers, inside the process that is made for it.

It reads a job, and reports an event at each step. It knows nothing of marks.
"""

import builtins
import inspect
import io
import os
import pickle
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from minitransformer.grading import events
from minitransformer.grading.drivers import Flaw
from minitransformer.grading.events import MAX_TEXT, Called, Event
from minitransformer.grading.feedback.hints import context_of
from minitransformer.grading.jobs import EVENTS_FILE, JOB_FILE, Job, TaskJob
from minitransformer.grading.plain import pack, unpack
from minitransformer.grading.running import tensors
from minitransformer.grading.running.guard import Forbidden, Guard
from minitransformer.grading.running.limits import CANNOT_WRITE
from minitransformer.grading.running.notebook import Notebook
from minitransformer.grading.running.repair import find_repair
from minitransformer.grading.running.stopwatch import Stopped, shared_stopwatch
from minitransformer.grading.tasks import TASKS

MAX_PRINTED = 1_000_000  # characters, for each task


def prepare_process() -> None:
    builtins.input = _refuse_input
    os.environ["PYTHONBREAKPOINT"] = "0"
    shared_stopwatch()


class Attempt:
    def __init__(self, folder: Path, confined: bool) -> None:
        os.chdir(folder)
        self.job: Job = pickle.loads((folder / JOB_FILE).read_bytes())
        self.log = (folder / EVENTS_FILE).open("a", encoding="utf-8")
        self.pid = os.getpid()
        self.notebook = Notebook(self.job, self.report, confined)
        self.guard = Guard(self.notebook.owns)
        self.sink = _Sink()
        self.not_finite = ""  # the line that first gave NaN or infinity, in this call

    def run(self) -> None:
        sys.stdout = sys.stderr = self.sink
        warnings.simplefilter("ignore")  # they would quote the grader's file names
        self.notebook.run({name: self._stand_in(name) for name in self.job.stand_ins})
        sys.stdout = sys.stderr = self.sink
        for index, task in self.job.tasks.items():
            self.report(events.TaskBegan(index))
            self.sink.room = MAX_PRINTED
            if not task.expected:
                self._answer(task)
            elif found := find_repair(task, task.expected, self.notebook, self._call):
                self.report(found)
        self.report(events.Finished())

    def report(self, event: Event) -> None:
        if os.getpid() != self.pid:  # the student's code has forked
            os._exit(0)
        try:
            self.log.write(event.to_line())
            self.log.flush()
        except OSError:
            os._exit(CANNOT_WRITE)

    def _stand_in(self, name: str) -> Any:
        """Return an earlier task's oracle, in a form that the answer may call."""
        oracle = TASKS[name].oracle

        def stand_in(*args: Any, **kwargs: Any) -> Any:
            with self.guard.paused():
                try:
                    inspect.signature(oracle).bind(*args, **kwargs)
                except TypeError:
                    self.report(events.StandInRefused())
                return oracle(*args, **kwargs)

        return stand_in

    def _answer(self, task: TaskJob) -> None:
        name, notebook = task.name, self.notebook
        if name in notebook.failures:
            self.report(events.Undefined(**vars(notebook.failures[name])))
        if name not in notebook.names:
            return self.report(events.Missing())
        answer = notebook.names[name]
        if task.cases and not callable(answer):
            said = f"{name} is no function: a line gives it another value."
            return self.report(events.BrokeRule(said))
        try:
            with notebook.stopwatch.limit(self.job.seconds):
                if not task.cases:
                    self.report(Called(pack(None if answer is ... else answer)))
                for case in task.cases:
                    self.report(self._call(task, answer, case))
        except NotImplementedError:
            self.report(events.Stub())
        except (Forbidden, Flaw) as error:
            self.report(events.BrokeRule(str(error)))
        except BaseException as error:
            self.report(events.Interrupted(notebook.explain(error).text))

    def _call(self, task: TaskJob, answer: Any, case: list[Any]) -> Called:
        """Call the answer on one case, with every rule watched."""
        arguments = [unpack(each) for each in case]
        self.sink.kept = self.not_finite = ""
        try:
            with self.guard.watch(task.forbidden), self._find_nan():
                value, flaw = tensors.call(
                    task, answer, arguments, self.guard.on_builtin, self._on_not_finite
                )
            return Called(
                pack(value),
                [pack(each) for each in arguments],
                flaw,
                printed=self.sink.kept,
                not_finite=self.not_finite,
            )
        except (NotImplementedError, Stopped, Flaw):
            raise
        except BaseException as error:
            self.notebook.report_machine_fault(error)
            stack = reversed(list(traceback.walk_tb(error.__traceback__)))
            line, values = self.notebook.line_of(stack)
            failure = self.notebook.explain(error)
            # If the line that was to define a name failed, that failure says it all.
            is_new = failure not in self.notebook.failures.values()
            names = self.notebook.names
            return Called(
                error=failure.text,
                cause=failure.cause,
                missing_name=failure.missing_name,
                context=context_of(error, line, values, names) if is_new else "",
                printed=self.sink.kept,
            )

    def _find_nan(self) -> np.errstate:
        """Have NumPy report NaN and infinity, unless the student has asked for something else."""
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
        self.kept += text[: MAX_TEXT - len(self.kept)]
        if self.room < 0:
            raise Stopped(f"Your code printed over {MAX_PRINTED:,} characters.")
        return len(text)
