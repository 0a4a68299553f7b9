"""Input checks for attention and its kernels, in both twins."""

from collections.abc import Iterable
from typing import Any

from minitransformer.config.checks import check_counts
from minitransformer.errors import InputError


def check_attention(q: Any, k: Any, v: Any) -> None:
    shapes = f"q is {tuple(q.shape)}, k is {tuple(k.shape)}, v is {tuple(v.shape)}"
    if not q.ndim == k.ndim == v.ndim == 4:
        raise InputError(f"Attention needs (batch, heads, tokens, dim): {shapes}.")
    if not all("float" in str(x.dtype) for x in (q, k, v)):
        raise InputError(
            f"Attention needs floats, not {q.dtype}, {k.dtype}, {v.dtype}."
        )
    if k.shape[:3] != v.shape[:3] or k.shape[2] == 0:
        raise InputError(f"Attention needs keys, and one value for each: {shapes}.")
    if q.shape[3] != k.shape[3]:
        raise InputError(f"Queries and keys must have the same dim: {shapes}.")
    if k.shape[1] == 0 or q.shape[1] % k.shape[1]:
        raise InputError(f"The query heads cannot share the KV heads evenly: {shapes}.")


def check_flash(q: Any, k: Any, v: Any, window: Any, layout: Any, tile: Any) -> None:
    check_attention(q, k, v)
    if len(q) != len(k) or 0 in q.shape:
        raise InputError(
            f"q is {tuple(q.shape)} and k is {tuple(k.shape)}; they need the same "
            "batch, and there must be a query."
        )
    check_counts(tile=tile, **({} if window is None else {"window": window}))
    wanted = (len(k), k.shape[2])
    if layout and (layout.positions.shape != wanted or q.shape[2] > k.shape[2]):
        raise InputError(
            f"The layout is {tuple(layout.positions.shape)}; it must be that of the "
            f"keys, {wanted}, whose last {q.shape[2]} tokens are the queries."
        )


def check_kernel(name: str, kernels: Iterable[str]) -> None:
    if name not in kernels:
        raise InputError(f"This twin has no kernel {name!r}, but {', '.join(kernels)}.")


def check_kernel_drops(able: bool) -> None:
    if not able:
        raise InputError(
            "This kernel has no attention dropout. Train with another: see use_kernel."
        )


def check_mask_and_bias(mask: Any, bias: Any) -> None:
    if mask is not None and "bool" not in str(mask.dtype):
        raise InputError(
            f"mask must be boolean (True: may attend), not {mask.dtype}; "
            "numbers to add to the scores go in bias."
        )
    if bias is not None and "bool" in str(bias.dtype):
        raise InputError("bias must hold numbers; True and False go in mask.")
