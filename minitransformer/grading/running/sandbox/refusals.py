"""Telling an error that the sandbox caused from a student's own."""

import errno
import os
import socket

STOPPED = (
    "The grader's sandbox stopped your code. An answer may use only files in its own "
    "folder, and neither the network nor other programs' processes."
)


def is_refusal(error: BaseException | None, scratch: str) -> bool:
    """Say whether the sandbox caused this error, or one that a library has wrapped in it."""
    for _ in range(10):
        if isinstance(error, PermissionError | socket.gaierror):
            return True
        if isinstance(error, OSError) and error.errno == errno.ENOSYS:
            return True
        # Under a root folder of its own, the user's files do not seem to exist.
        if isinstance(error, FileNotFoundError) and isinstance(error.filename, str):
            return not os.path.abspath(error.filename).startswith(scratch)
        error = error and (error.__cause__ or error.__context__)
    return False
