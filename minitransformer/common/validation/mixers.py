"""Input checks for convolutions and linear attention, in both twins."""

from typing import Any

from minitransformer.config.checks import check_counts
from minitransformer.errors import InputError


def check_recurrence(chunk: int, q: Any, k: Any, v: Any, *gates: Any) -> None:
    check_counts(chunk=chunk)
    shapes = [tuple(each.shape) for each in (q, k, v, *gates)]
    alike = q.shape == k.shape and len({shape[:3] for shape in shapes}) == 1
    if not (alike and q.ndim == v.ndim == 4 and q.shape[2]):
        raise InputError(
            "q, k and v must be (batch, heads, time, dim), and each gate (batch, heads, "
            f"time), with at least one token; they are {', '.join(map(str, shapes[:3]))}, "
            f"and the gates begin {', '.join(str(shape[:3]) for shape in shapes[3:])}."
        )


def check_unbroken(layout: Any) -> None:
    """Refuse padding inside a text, since a convolution cannot step over a gap."""
    if str(layout.documents.device) == "cpu":  # reading a GPU's values would stall it
        real = layout.documents > 0
        if (real[:, 1:] & ~real[:, :-1] & (layout.positions[:, 1:] > 0)).any():
            raise InputError(
                "This model has convolutions, so padding cannot stand inside a text."
            )
