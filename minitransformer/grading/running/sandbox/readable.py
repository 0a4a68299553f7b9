"""The files that a student's code may read: Python, its libraries, and nothing else."""

import functools
import os
import site
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import minitransformer
from minitransformer.errors import InputError

# Libraries read these by themselves. None says anything about the user.
SYSTEM_DATA = (
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/mime.types",
    "/proc/cpuinfo",
    "/usr/share/fonts",
    "/usr/share/zoneinfo",
)


@functools.cache
def python_paths() -> list[Path]:
    """Return the interpreter, the standard library and the installed packages.

    `sys.path` would be too much. It may hold the user's own folders, and it does hold
    the clone, where an instructor may keep an assignment.
    """
    base = {"base": sys.base_prefix, "platbase": sys.base_exec_prefix}
    folders = [sysconfig.get_path(each, vars=base) for each in ("stdlib", "platstdlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages()]
    paths = {Path(each) for each in folders if each in sys.path}
    # A package may be a link into the cache of an installer.
    paths |= {
        each for folder in paths for each in folder.glob("*") if each.is_symlink()
    }
    others = [each for each in sys.path if Path(each) not in paths]
    for package in metadata.distributions(path=others):
        if package.read_text("RECORD"):  # it is installed there, not only developed
            names = {file.parts[0] for file in package.files or []} - {".."}
            paths |= {Path(str(package.locate_file(name))) for name in names}
    paths |= {Path(sys.executable), Path(sys.prefix, "pyvenv.cfg")}
    paths.add(Path(minitransformer.__file__).parent)
    return sorted(each.absolute() for each in paths if each.exists())


@functools.cache
def library_folders() -> list[Path]:
    """Return the folders of the shared libraries that Python's modules load."""
    machine = sysconfig.get_config_var("MULTIARCH") or ""
    prefixes = {"/", "/usr", "/usr/local", sys.base_prefix}
    names = {"lib", "lib64", f"lib/{machine}"}
    folders = {Path(prefix, name) for prefix in prefixes for name in names}
    return sorted(each for each in folders if each.is_dir())


def refuse_readable(*secrets: Path | None) -> None:
    """Refuse a file or folder that lies among those which students' code may read."""
    for secret in filter(None, secrets):
        for folder in python_paths() + library_folders():
            if Path(os.path.realpath(secret)).is_relative_to(folder.resolve()):
                raise InputError(
                    f"{secret} is inside {folder}, where students' code may read it; "
                    "move it to another folder."
                )
