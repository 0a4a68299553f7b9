"""Confining a student's code, with what the operating system offers.

A sandbox is chosen in the grader's process and sent to the worker. The process that is
about to run a student's code calls `enter`, and can never leave. docs/sandbox.md says
what is promised.
"""

import os
import sys

from minitransformer.grading.running.sandbox.base import NoSandbox, Sandbox
from minitransformer.grading.running.sandbox.macos import Seatbelt

__all__ = ["NoSandbox", "Sandbox", "best_sandbox", "quick_sandbox"]


def quick_sandbox() -> Sandbox:
    """Return Landlock's sandbox, the only one that costs no time to set up."""
    if sys.platform != "linux":
        raise NoSandbox("this system has no sandbox")
    from minitransformer.grading.running.sandbox.landlock import Landlock

    return Landlock.of_this_kernel()


def best_sandbox() -> Sandbox:
    """Return the sandbox for this system, or raise NoSandbox."""
    if sys.platform == "darwin":
        return Seatbelt()
    try:
        return quick_sandbox()
    except NoSandbox:
        if sys.platform != "linux" or os.geteuid() != 0:
            raise
    from minitransformer.grading.running.sandbox.chroot import Chroot

    return Chroot.shared()
