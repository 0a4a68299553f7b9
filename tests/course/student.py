"""A copy of the project, set up as a student sets it up: without the test extra."""

import os
import shutil
import subprocess
import sys
import sysconfig

from tests.platforms.environments import copy_project, lend_torch


class Student:
    def __init__(self, home):
        self.home, self.folder = home, home / "clone"
        self.course = self.folder / "my-course"
        copy_project(self.folder)
        lend_torch(environment := self.folder / ".venv")
        # Python compiles the few files that the tests import. pip would compile them all.
        self.run("--help", PIP_COMPILE="0")
        programs = sysconfig.get_path("scripts", "venv", {"base": environment})
        self.python = shutil.which("python", path=programs)

    @property
    def env(self):
        """Nothing leads to the tests' own packages, or to anyone's Jupyter settings."""
        paths = [p for p in os.get_exec_path() if p != sysconfig.get_path("scripts")]
        return os.environ | {
            "PATH": os.pathsep.join(paths),
            "PYTHONPATH": "",
            "PYTHONIOENCODING": "utf-8",
            "OMP_NUM_THREADS": "1",  # more threads crawl on a busy machine
            "JUPYTER_PATH": "",
            "JUPYTER_CONFIG_DIR": str(self.home),
            "JUPYTER_DATA_DIR": str(self.home / "jupyter"),
            "IPYTHONDIR": str(self.home / "ipython"),
        }

    def call(self, *command, **env):
        result = subprocess.run(
            list(map(str, command)),
            capture_output=True,
            encoding="utf-8",
            cwd=self.folder,
            env=self.env | env,
            check=False,
        )
        assert result.returncode == 0, result.stderr[-3000:]
        return result.stdout

    def run(self, *arguments, **env):
        """What `python run.py ARGUMENTS` prints."""
        return self.call(sys.executable, "run.py", *arguments, **env)
