"""The sandbox on macOS, which the system calls Seatbelt."""

import ctypes
import json
from pathlib import Path

from minitransformer.grading.running.sandbox import readable
from minitransformer.grading.running.sandbox.base import Sandbox

# Nothing allows a socket or a new process, so neither is possible.
_PROFILE = """
(version 1)
(deny default)
(deny process-info*)
(allow process-info* signal (target self))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.")
    (sysctl-name-prefix "kern.os") (sysctl-name "kern.hostname" "kern.version"))
(allow file-read-metadata)
(allow file-read* file-map-executable {readable})
(allow file-read* file-write* {scratch})
(allow file-read* file-write-data (literal "/dev/null"))
"""
_SYSTEM = ("/System/Library", "/Library/Fonts", "/dev/urandom")


class Seatbelt(Sandbox):
    def prepare(self) -> None:
        readable.python_paths()

    def confine(self, scratch: Path) -> Path:
        error = ctypes.c_char_p()
        system = ctypes.CDLL("/usr/lib/libSystem.B.dylib")
        flags = ctypes.c_uint64(0)  # the first argument is a profile, not one's name
        if system.sandbox_init(profile(scratch).encode(), flags, ctypes.byref(error)):
            raise OSError((error.value or b"").decode())
        return scratch.resolve()


def profile(scratch: Path) -> str:
    paths = readable.python_paths() + readable.library_folders()
    paths += map(Path, readable.SYSTEM_DATA + _SYSTEM)
    return _PROFILE.format(readable=_below(*paths), scratch=_below(scratch))


def _below(*paths: Path) -> str:
    """Return filters for these paths. The system compares real paths, and /tmp is a link."""
    quoted = (json.dumps(str(each.resolve()), ensure_ascii=False) for each in paths)
    return " ".join(f"(subpath {each})" for each in quoted)
