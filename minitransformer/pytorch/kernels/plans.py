"""Telling each program which tiles to visit, and which of them need no mask."""

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from minitransformer.pytorch.fast.spans import span_of, unpadded_layout
from minitransformer.pytorch.layout import Layout, Mask
from minitransformer.pytorch.tiles import block_mask


class Plan(NamedTuple):
    queries: tuple[Tensor, Tensor, int, int]  # positions, documents, stride, tokens
    keys: tuple[Tensor, Tensor, int, int]
    bounds: tuple[Tensor, int]  # (batch, tiles, 4), and the stride of a text


@dataclass(frozen=True)
class _Contents:
    """Wraps a layout, and equals another only if both surely hold the same numbers."""

    key: object
    layout: Layout = field(compare=False)  # held, so that its addresses are not reused


def _contents(layout: Layout) -> _Contents:
    tensors = layout.positions, layout.documents
    return _Contents(span_of(layout) or tuple(map(_fingerprint, tensors)), layout)


def _fingerprint(x: Tensor) -> object:
    """Identify a tensor's contents. PyTorch counts its changes, except in inference mode.

    Only there do we read the numbers, since that waits for the GPU.
    """
    if x.is_inference():
        return x.dtype, x.shape, x.numpy(force=True).tobytes()
    return x.dtype, x.shape, x.stride(), x.data_ptr(), x._version


def plan_for(mask: Mask, rows: int, columns: int, by_keys: bool) -> Plan:
    pair = _contents(mask.queries), _contents(mask.keys)
    device = mask.keys.positions.device
    return _plan(pair, device, mask.causal, mask.window, (rows, columns, by_keys))


# Planning takes dozens of small operations, so layers and calls share the result.
@functools.lru_cache(32)
def _plan(
    pair: tuple[_Contents, _Contents],
    device: torch.device,
    causal: bool,
    window: int | None,
    job: tuple[int, int, bool],
) -> Plan:
    queries, keys = (  # a span's plan has one row, and so serves a batch of any size
        _from_span(each.key, device) if isinstance(each.key, range) else each.layout
        for each in pair
    )
    bounds = make_bounds(Mask(queries, keys, causal, window), *job)
    return Plan(_flat(queries), _flat(keys), (bounds, _stride(bounds)))


def _from_span(span: range, device: torch.device) -> Layout:
    return unpadded_layout(1, len(span), device).shift(span.start)


def make_bounds(mask: Mask, rows: int, columns: int, by_keys: bool) -> Tensor:
    """Give each program its first tile, the bounds of its full tiles, and its end."""
    if by_keys:
        needed, full = (each.mT for each in block_mask(mask, columns, rows))
    else:
        needed, full = block_mask(mask, rows, columns)
    tokens = (mask.queries if by_keys else mask.keys).positions.shape[1]
    index, count = (
        torch.arange(needed.shape[-1], device=needed.device),
        needed.shape[-1],
    )
    # A short last tile needs its edge masked.
    full = full & (index < tokens // columns)

    stop = torch.where(needed, index + 1, 0).amax(dim=-1)
    first = torch.where(needed, index, stop[..., None]).amin(dim=-1)
    run = torch.where(full, index, stop[..., None]).amin(dim=-1)
    after = torch.where(~full & (index >= run[..., None]), index, count).amin(dim=-1)
    return torch.stack([first, run, after, stop], dim=-1).int().contiguous()


def _flat(layout: Layout) -> tuple[Tensor, Tensor, int, int]:
    positions, documents = (
        x.to(torch.int32, copy=True).contiguous()
        for x in (layout.positions, layout.documents)
    )
    return positions, documents, _stride(positions), positions.shape[1]


def _stride(tensor: Tensor) -> int:
    """Return the stride between texts, which is 0 if one row serves them all."""
    return tensor.stride(0) if len(tensor) > 1 else 0
