"""Cutting the matrix of scores into tiles, and finding those to skip (chapter 15)."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from jaxtyping import Bool
from torch import Tensor

from minitransformer.pytorch.fast.spans import on_cpu
from minitransformer.pytorch.layout import Layout, Mask

Tile = tuple[slice, slice, bool]  # its rows, its columns, and whether it needs masking


def extremes(layout: Layout, size: int) -> tuple[Layout, Layout]:
    """Return the lowest and the highest position and document in each tile of tokens."""
    tokens = layout.positions.shape[1]
    index = torch.arange(tokens + -tokens % size, device=layout.positions.device)
    # A short last tile repeats its last token.
    index = index.clamp(max=tokens - 1).view(-1, size)
    positions, documents = layout.positions[:, index], layout.documents[:, index]
    return (
        Layout(positions.amin(dim=-1), documents.amin(dim=-1)),
        Layout(positions.amax(dim=-1), documents.amax(dim=-1)),
    )


def block_mask(
    mask: Mask, rows: int, columns: int
) -> tuple[Bool[Tensor, "batch down across"], Bool[Tensor, "batch down across"]]:
    """Mark the tiles that may hold an allowed pair, and those that hold nothing else."""
    q_low, q_high = extremes(mask.queries, rows)
    k_low, k_high = extremes(mask.keys, columns)

    def gaps(name: str) -> tuple[Tensor, Tensor]:
        """Return the least and the most by which a tile's query is ahead of its key."""
        least = getattr(q_low, name)[:, :, None] - getattr(k_high, name)[:, None, :]
        most = getattr(q_high, name)[:, :, None] - getattr(k_low, name)[:, None, :]
        return least, most

    least, most = gaps("documents")
    needed, full = (least <= 0) & (most >= 0), (least == 0) & (most == 0)
    least, most = gaps("positions")
    if mask.causal:
        needed, full = needed & (most >= 0), full & (least >= 0)
    if mask.window:
        needed, full = needed & (least < mask.window), full & (most < mask.window)
    return needed, full


def tiles(mask: Mask, size: int) -> Iterator[tuple[slice, list[tuple[slice, bool]]]]:
    """Yield each row of tiles: its rows, and (columns, masked) for each needed tile."""
    mask = replace(mask, queries=on_cpu(mask.queries), keys=on_cpu(mask.keys))
    needed, full = block_mask(mask, size, size)
    masked = (~full.all(dim=0)).tolist()
    for down, row in enumerate(needed.any(dim=0).tolist()):
        row_of_tiles = [
            (slice(across * size, (across + 1) * size), masked[down][across])
            for across, is_needed in enumerate(row)
            if is_needed
        ]
        yield slice(down * size, (down + 1) * size), row_of_tiles
