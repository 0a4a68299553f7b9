"""Environments that hold only what a platform installs, but for a borrowed PyTorch."""

import os
import re
import shutil
import subprocess
import sysconfig
from importlib import metadata
from pathlib import Path

import pytest

from tests.commands import ROOT


def call(*command, env=None, cwd=None):
    """Its output. Nothing of the checkout is on its path."""
    ran = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        encoding="utf-8",
        env=own_variables() | (env or {}),
        cwd=cwd,
        check=False,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def own_variables():
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def copy_project(folder):
    """Copy the project as it is now, without what was installed or cached in it."""
    ignored = shutil.ignore_patterns(".*", "my-course", "node_modules", "__pycache__")
    shutil.copytree(ROOT, folder, ignore=ignored)


def commit_course(folder):
    """A git repository of the course as it is now, on the branch main."""
    if not shutil.which("git"):
        pytest.skip("git is not on the PATH")
    copy_project(folder)
    who = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "test"]):
        call("git", *who, *step, cwd=folder)
    return folder


def lend_torch(environment):
    """Link this PyTorch into it, as another would be a download of gigabytes.

    Returns the requirement that the link meets.
    """
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    packages.mkdir(parents=True, exist_ok=True)
    for each in metadata.distributions():
        if re.match(r"torch$|nvidia|cuda", each.name):
            for name in {file.parts[0] for file in each.files} - {".."}:
                if name.endswith(".dist-info"):  # uv would not see a link
                    shutil.copytree(each.locate_file(name), packages / name)
                elif not (packages / name).exists():
                    (packages / name).symlink_to(each.locate_file(name))
    return f"torch=={metadata.version('torch')}"
