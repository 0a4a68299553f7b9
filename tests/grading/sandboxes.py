"""Sandboxes that do not hold, and a system that has none."""

import os

from minitransformer.grading.running.sandbox import NoSandbox, Sandbox


def nothing():
    raise NoSandbox("this system has no sandbox")


class Open(Sandbox):
    def prepare(self):
        pass

    def confine(self, scratch):
        return scratch


class Refused(Open):
    def confine(self, scratch):
        raise PermissionError(1, os.strerror(1))


class FilesOnly(Open):
    """An old Landlock, whose seccomp filter has no effect."""

    def confine(self, scratch):
        from minitransformer.grading.running.sandbox import landlock, seccomp

        seccomp.restrict = lambda **_: None
        return landlock.Landlock(1).confine(scratch)
