"""Pinned wheels for Pyodide, which are fetched once and checked at every use."""

import hashlib
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import constants

from minitransformer.errors import InputError
from minitransformer.teaching.pages.npm import fetch_once

PYODIDE_PYTHON = "--platform=pyemscripten_2026_0_wasm32", "--python-version=3.14"


@dataclass(frozen=True)
class Wheel:
    name: str
    version: str
    sha256: str

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def fetch(self) -> bytes:
        """It is kept with the models, like a package of npm's."""
        kept = Path(constants.HF_HUB_CACHE, "wheels", f"{self.name}-{self.version}.whl")
        return fetch_once(str(self), kept, self._download, self._is_whole)

    def _is_whole(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256

    def _download(self) -> bytes:
        """By pip, which knows the machine's mirrors. Its constraints are for this machine."""
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--retries=1"]
        wanted = [
            f"{self.name}=={self.version}",
            "--only-binary=:all:",
            *PYODIDE_PYTHON,
        ]
        with tempfile.TemporaryDirectory() as folder:
            done = subprocess.run(
                [*pip, *wanted, "--dest", folder],
                env=os.environ | {"PIP_CONSTRAINT": os.devnull},
                capture_output=True,
                text=True,
            )
            if done.returncode:
                cause = done.stderr.strip().rpartition("\n")[2]
                raise InputError(
                    f"pip cannot fetch {self} ({cause}). Connect and try again."
                )
            return next(Path(folder).iterdir()).read_bytes()
