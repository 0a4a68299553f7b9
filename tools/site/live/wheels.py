"""Fetch the pinned wheels for Pyodide with pip, which checks their hashes."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub import constants

from minitransformer.errors import InputError

PINS = Path(__file__).with_name("wheels.txt")
PYODIDE_PYTHON = "--platform=pyemscripten_2026_0_wasm32", "--python-version=3.14"


def fetch_wheels(pins: Path = PINS) -> dict[str, bytes]:
    """Return each wheel by its package's name. They are kept with the models."""
    kept = Path(constants.HF_HUB_CACHE, "wheels")
    with tempfile.TemporaryDirectory() as checked:
        from_kept = "--no-index", f"--find-links={kept}", f"--dest={checked}"
        try:
            _download(pins, *from_kept)
        except InputError:  # one is missing or damaged
            _download(pins, f"--dest={kept}")
            _download(pins, *from_kept)
        wheels = Path(checked).iterdir()
        return {wheel.name.partition("-")[0]: wheel.read_bytes() for wheel in wheels}


def _download(pins: Path, *options: str) -> None:
    pip = sys.executable, "-m", "pip", "download", "--no-deps", "--retries=1"
    wanted = "--require-hashes", f"--requirement={pins}", "--only-binary=:all:"
    done = subprocess.run(
        [*pip, *wanted, *PYODIDE_PYTHON, *options],
        env=os.environ | {"PIP_CONSTRAINT": os.devnull},  # those are for this machine
        capture_output=True,
        text=True,
    )
    if done.returncode:
        cause = " ".join(done.stderr.rpartition("ERROR:")[2].split())
        raise InputError(f"pip cannot fetch the wheels in {pins}: {cause}")
