"""Cutting the matrix of scores into tiles, and finding those to skip (chapter 15)."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool
from numpy import ndarray as Array

from minitransformer.reference.layout import Layout, Mask

Tile = tuple[slice, slice, bool]  # its rows, its columns, and whether it needs masking


def extremes(layout: Layout, size: int) -> tuple[Layout, Layout]:
    """Return the lowest and the highest position and document in each tile of tokens."""
    tokens = layout.positions.shape[1]
    index: Array = np.arange(tokens + -tokens % size)
    # A short last tile repeats its last token.
    index = index.clip(max=tokens - 1).reshape(-1, size)
    positions, documents = layout.positions[:, index], layout.documents[:, index]
    return (
        Layout(positions.min(axis=-1), documents.min(axis=-1)),
        Layout(positions.max(axis=-1), documents.max(axis=-1)),
    )


def block_mask(
    mask: Mask, rows: int, columns: int
) -> tuple[Bool[Array, "batch down across"], Bool[Array, "batch down across"]]:
    """Mark the tiles that may hold an allowed pair, and those that hold nothing else."""
    q_low, q_high = extremes(mask.queries, rows)
    k_low, k_high = extremes(mask.keys, columns)

    def gaps(name: str) -> tuple[Array, Array]:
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
    needed, full = block_mask(mask, size, size)
    masked = (~np.all(full, axis=0)).tolist()
    for down, row in enumerate(np.any(needed, axis=0).tolist()):
        row_of_tiles = [
            (slice(across * size, (across + 1) * size), masked[down][across])
            for across, is_needed in enumerate(row)
            if is_needed
        ]
        yield slice(down * size, (down + 1) * size), row_of_tiles
