"""The sandbox on Linux: Landlock for files, and seccomp for everything else."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import py_landlock as landlock
from py_landlock import AccessFs
from py_landlock.abi import MIN_SCOPE_ABI, get_supported_fs, get_supported_scope
from py_landlock.prctl import set_no_new_privs

from minitransformer.grading.running.sandbox import readable, seccomp
from minitransformer.grading.running.sandbox.base import NoSandbox, Sandbox

_READ_FILE = AccessFs.READ_FILE | AccessFs.EXECUTE
_WRITE_FILE = AccessFs.READ_FILE | AccessFs.WRITE_FILE | AccessFs.TRUNCATE
_SCRATCH = (
    _WRITE_FILE
    | AccessFs.READ_DIR
    | AccessFs.MAKE_REG
    | AccessFs.MAKE_DIR
    | AccessFs.REMOVE_FILE
    | AccessFs.REMOVE_DIR
    | AccessFs.REFER
)
_PROGRAMS_AND_DEVICES = (
    *("/bin", "/usr/bin", "/dev/urandom", "/dev/zero", "/sys/devices/system/cpu"),
    *("/proc/meminfo", "/proc/stat"),
    *("/proc/self/stat", "/proc/self/statm", "/proc/self/status"),
)


@dataclass(frozen=True)
class Landlock(Sandbox):
    abi: landlock.ABIVersion  # the version of Landlock: a newer one confines more

    @classmethod
    def of_this_kernel(cls) -> Self:
        try:
            return cls(landlock.get_abi_version())
        except landlock.LandlockError:
            raise NoSandbox("this Linux kernel has no Landlock") from None

    def prepare(self) -> None:
        landlock.get_abi_version()  # the first call looks for the C library
        readable.python_paths()
        seccomp.common_filter()

    def confine(self, scratch: Path) -> Path:
        known = get_supported_fs(self.abi)
        rules = {Path("/dev/null"): _WRITE_FILE, scratch: _SCRATCH}
        for path in (
            *readable.python_paths(),
            *readable.library_folders(),
            *map(Path, readable.SYSTEM_DATA + _PROGRAMS_AND_DEVICES),
        ):
            if os.path.exists(path):
                rules[path] = _READ_FILE | AccessFs.READ_DIR * path.is_dir()
        # Whatever the kernel can confine is forbidden, unless a rule allows it.
        ruleset = landlock.create_ruleset(
            landlock.RulesetAttr(
                handled_access_fs=known, scoped=get_supported_scope(self.abi)
            )
        )
        for path, access in rules.items():
            handle = os.open(path, os.O_PATH)
            rule = landlock.PathBeneathAttr(
                allowed_access=access & known, parent_fd=handle
            )
            landlock.add_rule(ruleset, rule)
            os.close(handle)
        set_no_new_privs()
        landlock.restrict_self(ruleset, None)
        os.close(ruleset)
        seccomp.restrict(signals_are_confined=self.abi >= MIN_SCOPE_ABI)
        return scratch
