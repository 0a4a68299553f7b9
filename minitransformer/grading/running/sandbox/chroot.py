"""The sandbox for root on a Linux without Landlock, as in some containers.

The code runs as the user `nobody`. That alone would leave it every file that all users
may read, so it also gets a root folder of its own, which holds only Python.
"""

import atexit
import contextlib
import functools
import os
import shutil
import stat
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from minitransformer.grading.running.sandbox import readable, seccomp
from minitransformer.grading.running.sandbox.base import NoSandbox, Sandbox

NOBODY = 65534
# Nothing imports from these, unless they are on the path, which names them itself.
_LEFT_OUT = {"site-packages", "dist-packages", "include"}
_building = threading.Lock()


@dataclass(frozen=True)
class Chroot(Sandbox):
    root: Path
    scratch_parent: Path

    @staticmethod
    def shared() -> "Chroot":
        """Return the one root folder of this process, which is removed when it ends."""
        with _building:
            try:
                return _build()
            except OSError as error:
                raise NoSandbox(
                    "this Linux kernel has no Landlock, and a copy of Python could not "
                    f"be made in {tempfile.gettempdir()} ({error.strerror})"
                ) from None

    def prepare(self) -> None:
        seccomp.common_filter()

    def confine(self, scratch: Path) -> Path:
        for path in (scratch, *scratch.iterdir()):
            os.chown(path, NOBODY, NOBODY)
        os.chroot(self.root)
        os.chdir("/")
        os.setgroups([])
        os.setresgid(NOBODY, NOBODY, NOBODY)
        os.setresuid(NOBODY, NOBODY, NOBODY)
        seccomp.restrict(signals_are_confined=False)
        return "/" / scratch.relative_to(self.root)


@functools.cache
def _build() -> Chroot:
    outer = tempfile.mkdtemp(prefix="minitransformer-")
    atexit.register(shutil.rmtree, outer, ignore_errors=True)
    root = f"{outer}/root"

    @functools.cache
    def make_folder(folder: str) -> None:
        if folder != outer:
            make_folder(os.path.dirname(folder))
            os.mkdir(folder)
            os.chmod(folder, 0o755)

    for file in dict.fromkeys(_files()):
        make_folder(os.path.dirname(root + file))
        _link_or_copy(file, root + file)
    make_folder(f"{root}/dev")
    for device in ("/dev/null", "/dev/urandom"):
        with contextlib.suppress(PermissionError):  # a container may forbid it
            os.mknod(root + device, stat.S_IFCHR, os.stat(device).st_rdev)
            os.chmod(root + device, 0o666)
    # It cannot be listed, and the names in it are random.
    scratch_parent = Path(tempfile.mkdtemp(dir=root))
    scratch_parent.chmod(0o711)
    return Chroot(Path(root), scratch_parent)


def _files() -> Iterator[str]:
    libraries = [so for each in readable.library_folders() for so in each.glob("*.so*")]
    data = map(Path, ("/bin/sh", *readable.SYSTEM_DATA))
    for path in (*readable.python_paths(), *libraries, *data):
        yield str(path)
        for folder, folders, names in os.walk(path, followlinks=True):
            folders[:] = set(folders) - _LEFT_OUT
            yield from (f"{folder}/{name}" for name in names)


def _link_or_copy(source: str, target: str) -> None:
    if not os.path.isfile(source):
        return
    # A link shares the file's permissions, so `nobody` must be able only to read it.
    if os.stat(source).st_mode & (stat.S_IROTH | stat.S_IWOTH) == stat.S_IROTH:
        with contextlib.suppress(OSError):  # it is on another disk
            return os.link(os.path.realpath(source), target)
    shutil.copyfile(source, target)
    shutil.copystat(source, target)  # compiled modules are valid only for that time
    os.chmod(target, 0o755)
