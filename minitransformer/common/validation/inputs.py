"""Checks on what a model is called with, in both twins."""

from typing import Any

from minitransformer.config import Config
from minitransformer.errors import InputError


def check_tokens(config: Config, ids: Any) -> None:
    if ids.ndim != 2 or 0 in ids.shape:
        raise InputError(
            f"ids must be (batch, time) and not empty, but are {tuple(ids.shape)}."
        )
    if ids.shape[1] > config.context:
        raise InputError(
            f"The input has {ids.shape[1]} tokens; this model takes {config.context}."
        )
    check_rows("ids", ids, config.vocab_size)


def check_documents(documents: Any, shape: Any, mask: Any) -> None:
    if mask is not None:
        raise InputError("Give a mask or documents, not both: padding is document 0.")
    check_shape("documents", documents, shape)
    if "int" not in str(documents.dtype):
        raise InputError(f"documents must be whole numbers, not {documents.dtype}.")


def check_pixels(config: Config, pixels: Any) -> None:
    assert config.image
    wanted = (config.image.channels, *config.image.size)
    if pixels.ndim != 4 or tuple(pixels.shape[1:]) != wanted or len(pixels) == 0:
        raise InputError(
            f"pixels must be (batch, channels, height, width), ending in {wanted}, "
            f"but are {tuple(pixels.shape)}."
        )
    if "float" not in str(pixels.dtype):
        raise InputError(f"pixels must be floats, near -1 to 1, not {pixels.dtype}.")


def check_segments(config: Config, segments: Any, shape: Any) -> None:
    if not config.segments:
        raise InputError("This model has no segments.")
    check_shape("segments", segments, shape)
    check_rows("segments", segments, config.segments)


def check_batches(source: Any, target: Any) -> None:
    if len(source) != len(target):
        raise InputError(f"There are {len(source)} sources for {len(target)} targets.")


def check_shape(name: str, given: Any, shape: Any) -> None:
    if tuple(given.shape) != tuple(shape):
        raise InputError(f"{name} is {tuple(given.shape)}, but ids are {tuple(shape)}.")


def check_rows(name: str, rows: Any, count: int) -> None:
    if "int" not in str(rows.dtype):
        raise InputError(f"{name} must be whole numbers, not {rows.dtype}.")
    # Reading a value back from a GPU would stall it, so only the CPU's are read.
    if str(rows.device) == "cpu" and not 0 <= rows.min() <= rows.max() < count:
        raise InputError(
            f"{name} run from {int(rows.min())} to {int(rows.max())}; "
            f"this model knows 0 to {count - 1}."
        )


def check_family(config: Config, family: str) -> None:
    if config.family != family:
        raise InputError(
            f"The family of this config is {config.family}, not {family}. "
            "build(config) picks the right class."
        )
