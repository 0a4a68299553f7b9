"""Getting a command's words out, in any locale and onto any disk."""

import errno
import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from minitransformer.common.files import FULL_DISK
from minitransformer.errors import InputError
from minitransformer.text.labels import printable


def allow_any_character() -> None:
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        # No argument or file name could hold an é. Only a new process can change that.
        os.environ["PYTHONUTF8"] = "1"
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a Windows console lacks many signs
            stream.reconfigure(errors="backslashreplace")


def tell(message: str) -> None:
    print("minitransformer:", printable(" ".join(message.split())), file=sys.stderr)


@contextmanager
def collecting_notes() -> Iterator[list[str]]:
    """Keep the package's logged warnings for the end, so that an error stays one line."""
    notes: list[str] = []

    class Keeper(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.getMessage() not in notes:
                notes.append(record.getMessage())

    logger, keeper = logging.getLogger("minitransformer"), Keeper()
    logger.addHandler(keeper)
    try:
        yield notes
    finally:
        logger.removeHandler(keeper)


@contextmanager
def writing() -> Iterator[None]:
    """Report a full disk as an InputError, and end quietly if the reader has left."""
    try:
        yield
        print(end="", flush=True)
    except OSError as error:
        if error.errno not in (*FULL_DISK, errno.EPIPE):
            raise
        # Or Python would try to write the rest as it exits, and fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno == errno.EPIPE:
            sys.exit(1)
        where = error.filename or "the output"
        raise InputError(f"Cannot write {where}: {error.strerror}.") from None
