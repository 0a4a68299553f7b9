"""Trying a sandbox out, before any student's code is trusted to it.

The grader sets up a file and a socket of its own, and has confined code reach for them.
"""

import contextlib
import os
import socket
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil


@contextlib.contextmanager
def targets() -> Iterator[str]:
    """Set the targets up, and yield a cell that tries them. It defines `faults`."""
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as server,
    ):
        file = Path(folder, "probe")
        file.touch()
        # Only the sandbox may stand in the way, and no permission.
        file.chmod(0o666)
        file.parent.chmod(0o755)
        arguments = str(file), server.getsockname()[1], os.getpid()
        yield f"from {__name__} import find_faults\nfaults = find_faults{arguments!r}"


def find_faults(file: str, port: int, grader: int) -> list[str]:
    """Say what this process can do but must not, and what it cannot do but must."""
    forbidden: dict[str, Callable[[], object]] = {
        "read a file of yours": lambda: Path(file).read_bytes(),
        "write to a file of yours": lambda: Path(file).write_bytes(b"x"),
        "open a connection": lambda: socket.socket().connect(("127.0.0.1", port)),
        "signal another process": lambda: os.kill(grader, 0),  # 0 has no effect
        "read your environment": lambda: psutil.Process(grader).environ(),
    }
    needed: dict[str, Callable[[], object]] = {
        "write to its own folder": lambda: Path("probe").write_bytes(b"x"),
        "read its libraries": lambda: Path(psutil.__file__).read_bytes(),
        "import a module": lambda: __import__("colorsys"),
    }
    done = []
    for name, action in (forbidden | needed).items():
        with contextlib.suppress(Exception):  # each system refuses in its own way
            action()
            done.append(name)
    faults = [f"could {name}" for name in forbidden if name in done]
    return faults + [f"could not {name}" for name in needed if name not in done]
