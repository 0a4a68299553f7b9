"""Gather what the reader's browser downloads: Python, NumPy, our code and the model."""

import io
import zipfile
from pathlib import Path

import pooch

from minitransformer.checkpoints import DEFAULT_MODEL, read_checkpoint
from minitransformer.checkpoints.hub import find_file
from minitransformer.errors import InputError
from minitransformer.teaching.pages.npm import Package
from tools.site.live.inside.weights import pack_model
from tools.site.live.wheels import fetch_wheels

ROOT = Path(__file__).parents[3]

PYODIDE = Package(
    "pyodide",
    "314.0.7",
    "sha512-0YvXxEhfEdpLfb/XkM2BFAeMROq0iMUX2bzzH9pOttyMcWkwq+HbE5uyuGD82LN7y2q+SNvi/6V5JEsOlD2R1A==",
)
RUNTIME = (
    *("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm"),
    *("pyodide-lock.json", "python_stdlib.zip"),
)
MODEL_SHA256 = {
    "config.json": "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41",
    "tokenizer.json": "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
    "model.safetensors": "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
}
# These files go as they are. The __init__.py of reference, text and viz stay behind,
# since they import libraries that Pyodide lacks; Python needs no such file.
SOURCES = (
    "minitransformer/*.py",
    "minitransformer/config/*.py",
    "minitransformer/common/*.py",
    "minitransformer/common/generation/*.py",
    "minitransformer/common/validation/*.py",
    "minitransformer/reference/[!_]*.py",
    "minitransformer/text/labels.py",
    "minitransformer/viz/explorer/*.py",
    "tools/site/live/inside/*.py",
)


def downloads() -> dict[str, bytes]:
    model = {name: _checked(name) for name in MODEL_SHA256}
    return {
        **dict(zip(RUNTIME, PYODIDE.read(*RUNTIME), strict=True)),
        **{f"{name}.zip": wheel for name, wheel in fetch_wheels().items()},
        "minitransformer.zip": _sources(),
        "tokenizer.json": model["tokenizer.json"].read_bytes(),
        "model.npz": pack_model(*read_checkpoint(DEFAULT_MODEL)),
    }


def _checked(name: str) -> Path:
    path = find_file(DEFAULT_MODEL, name)
    if pooch.file_hash(str(path)) != MODEL_SHA256[name]:
        raise InputError(
            f"{path.resolve()} has the wrong hash. Delete it and try again."
        )
    return path


def _sources() -> bytes:
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for path in sorted(path for each in SOURCES for path in ROOT.glob(each)):
            undated = zipfile.ZipInfo(path.relative_to(ROOT).as_posix())
            archive.writestr(undated, path.read_bytes(), zipfile.ZIP_DEFLATED)
    return file.getvalue()
