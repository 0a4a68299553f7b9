"""The pictures that the lessons work on. `data/README.md` gives sources and licences.

Pixels are float32 from 0 to 1, with the channels first.
"""

import io
import lzma
import os
import zipfile
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from minitransformer.errors import InputError

__all__ = ["CLOTHES", "read_fashion", "read_photo"]

DATA = Path(__file__).parent / "data"
CLOTHES = (
    "T-shirt",
    "trousers",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "trainer",
    "bag",
    "ankle boot",
)


def read_fashion(
    path: str | os.PathLike[str] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return pictures (count, 1, height, width) and their labels, from Fashion-MNIST.

    Your own set is an .npz file with `pictures` (count, height, width), from 0 to 255,
    and `labels`.
    """
    if path:
        pictures, labels = _read_own_set(path)
    else:
        content = lzma.decompress((DATA / "fashion.npz.xz").read_bytes())
        with np.load(io.BytesIO(content)) as stored:
            pictures, labels = stored["pictures"], stored["labels"]
    if pictures.ndim != 3 or labels.shape != pictures.shape[:1]:
        raise InputError(f"{path} needs grey pictures, and one label for each.")
    return pictures[:, None].astype(np.float32) / 255, labels.astype(np.int64)


def _read_own_set(path: str | os.PathLike[str]) -> tuple[np.ndarray, np.ndarray]:
    bad_zip = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError  # or a password
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as stored:
            return stored["pictures"], stored["labels"]
    except (OSError, KeyError, ValueError, *bad_zip) as error:
        raise InputError(
            f"Cannot read pictures and labels from {path}: {error}."
        ) from None


def read_photo(
    path: str | os.PathLike[str] | None = None, size: tuple[int, int] = (224, 224)
) -> np.ndarray:
    """Read a cat or your own photo, upright, as red, green and blue of (height, width)."""
    photo = _read_upright(path) if path else Image.open(DATA / "cat.jpg")
    if photo.mode.startswith("I"):  # 16 bits, which convert would cut off at 255
        photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
    paper = Image.new("RGBA", photo.size, "white")  # behind what is transparent
    colours = Image.alpha_composite(paper, photo.convert("RGBA")).convert("RGB")
    resized = colours.resize(size[::-1], Image.Resampling.BILINEAR)
    return np.asarray(resized, np.float32).transpose(2, 0, 1) / 255


def _read_upright(path: str | os.PathLike[str]) -> Image.Image:
    try:
        with Image.open(path) as photo:
            return ImageOps.exif_transpose(photo)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(  # Pillow calls a broken PNG a SyntaxError
            f"Cannot read {path} as a JPEG, PNG or the like: {error}."
        ) from None
