"""Tile sizes for each kind of card. Each fits its shared memory; none has been timed."""

from typing import NamedTuple

import torch


class Shape(NamedTuple):
    rows: int  # tokens that a program holds
    columns: int  # tokens that it fetches in each step
    warps: int  # groups of 32 threads
    stages: int  # steps whose tiles are on their way at once


class Shapes(NamedTuple):
    forward: Shape
    queries: Shape
    keys: Shape


# By the card, and the most features that a head has.
SHAPES = {
    ("H100", 64): Shapes(Shape(64, 64, 4, 3), Shape(128, 64, 8, 3), Shape(64, 64, 4, 3)),
    ("H100", 128): Shapes(Shape(128, 128, 8, 2), Shape(128, 64, 8, 3), Shape(128, 32, 8, 3)),
    ("A100", 64): Shapes(Shape(128, 64, 8, 3), Shape(128, 32, 8, 3), Shape(64, 32, 4, 3)),
    ("A100", 128): Shapes(Shape(128, 32, 8, 3), Shape(128, 32, 8, 2), Shape(64, 32, 8, 2)),
}  # fmt: skip
# For float32 and the T4, where Triton multiplies without tensor cores.
SMALL = Shapes(*[Shape(32, 16, 8, 1)] * 3)


def kind_of_card(capability: tuple[int, int]) -> str:
    """Choose whose tiles a card gets. Most get the A100's, which need under 99 KB."""
    return "H100" if capability == (9, 0) else "A100"


def choose(capability: tuple[int, int], dtype: torch.dtype, dim: int) -> Shapes:
    if dtype == torch.float32 or capability < (8, 0):
        return SMALL
    return SHAPES[kind_of_card(capability), 64 if dim <= 64 else 128]
