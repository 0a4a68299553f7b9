"""What every sandbox does."""

import abc
import os
import tempfile
from pathlib import Path


class NoSandbox(Exception):
    """Code cannot be confined here. The message is a clause that says why."""


class Sandbox(abc.ABC):
    """A way to confine a process. It is sent to the worker by pickle."""

    scratch_parent: Path | None = None  # by default, the system's temporary folder

    def enter(self, scratch: Path) -> Path:
        """Confine this process for good, and return its scratch folder as it sees it."""
        scratch = self.confine(scratch)
        tempfile.tempdir = str(scratch)
        os.environ.update(HOME=str(scratch), TMPDIR=str(scratch), USER="student")
        return scratch

    @abc.abstractmethod
    def prepare(self) -> None:
        """Do once, in the worker, the work that all its children would repeat."""

    @abc.abstractmethod
    def confine(self, scratch: Path) -> Path:
        """Ask the operating system for the confinement. Raise if any part is refused."""
