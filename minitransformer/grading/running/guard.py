"""Noticing when an answer has the course's library, or a built-in, do its work."""

import contextlib
import inspect
import os
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from minitransformer.grading.running.stopwatch import Stopped
from minitransformer.grading.tasks import TASKS

_PACKAGE = Path(__file__).parents[2]
_LIBRARY = tuple(
    f"{_PACKAGE / part}{os.sep}"
    for part in ("reference", "pytorch", "common/generation", "text")
)
_TASKS = f"{_PACKAGE / 'grading' / 'tasks'}{os.sep}"
_CALLER = str(Path(__file__).with_name("tensors.py"))  # which calls the answer itself


class Forbidden(Stopped):
    """The answer called something that it may not use."""


class Guard:
    """Watches every Python call, so an alias or a wrapper hides nothing."""

    def __init__(self, is_students: Callable[[FrameType], bool]) -> None:
        self.is_students = is_students
        self.forbidden: Collection[str] = ()
        self.complaint = ""

    @contextlib.contextmanager
    def watch(self, forbidden: Collection[str]) -> Iterator[None]:
        """Watch a call, and raise any complaint afterwards, where the answer cannot catch it."""
        self.forbidden, self.complaint = forbidden, ""
        threading.setprofile(self._on_event)
        sys.setprofile(self._on_event)
        try:
            yield
        finally:
            sys.setprofile(None)
            threading.setprofile(None)
            if self.complaint:
                raise Forbidden(self.complaint)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Let a stand-in for an earlier answer run, though it is the library's code."""
        watching = sys.getprofile()
        sys.setprofile(None)
        try:
            yield
        finally:
            sys.setprofile(watching)

    def on_builtin(self, name: str) -> None:
        if name.partition(".")[0].strip("_").removeprefix("special_") in self.forbidden:
            self._complain(
                f"the built-in {name.strip('_')}, which this task does not allow. "
                "Write the steps yourself."
            )

    def _complain(self, called: str) -> None:
        self.complaint = self.complaint or f"Your answer calls {called}"

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        if self.is_students(frame):
            if event == "c_call" and argument is sys.setprofile:
                self._complain("sys.setprofile, which the checker needs.")
        elif event == "call" and (caller := frame.f_back):
            if _enters_library(frame.f_code, caller.f_code):
                self._complain(
                    f"the course library's {frame.f_code.co_name}. "
                    "Marks are for code that you write yourself."
                )
            # What NumPy calls for its own ends is not the student's choice. A decorator
            # only passes their call on.
            while (
                caller.f_back and _is_wrapper(caller) and not self.is_students(caller)
            ):
                caller = caller.f_back
            if self.is_students(caller) or caller.f_code.co_filename == _CALLER:
                self.on_builtin(frame.f_code.co_name)


def _is_wrapper(frame: FrameType) -> bool:
    return "<locals>" in frame.f_code.co_qualname


def _enters_library(code: CodeType, caller: CodeType) -> bool:
    if code.co_filename.startswith(_TASKS):
        # A driver may use its own file, and hand the answer a function made inside it.
        outside = not caller.co_filename.startswith(_TASKS)
        return outside and "<locals>" not in code.co_qualname and not _is_driver(code)
    # The body of one of the library's own modules calls its decorators.
    is_import = caller.co_name == "<module>" and caller.co_filename.startswith(_LIBRARY)
    return (
        code.co_filename.startswith(_LIBRARY) and _is_function(code) and not is_import
    )


def _is_driver(code: CodeType) -> bool:
    return any(getattr(t.driver, "__code__", None) is code for t in TASKS.values())


def _is_function(code: CodeType) -> bool:
    """Say whether this code is a function's, and not what merely importing a module runs."""
    named = code.co_name == "<lambda>" or code.co_name.isidentifier()
    named &= code.co_name != "__annotate__"
    return named and bool(code.co_flags & inspect.CO_OPTIMIZED)
