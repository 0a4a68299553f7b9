"""Blocks one after another, with the position scheme that they share (chapter 08)."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

from jaxtyping import Float
from numpy import ndarray as Array

from minitransformer.config import Config
from minitransformer.reference.block import Block, Layer
from minitransformer.reference.cross_attention import Source
from minitransformer.reference.layout import Layout
from minitransformer.reference.norms import make_norm
from minitransformer.reference.patches import GridPositions
from minitransformer.reference.positions import (
    LearnedPositions,
    Positions,
    SinusoidalPositions,
)
from minitransformer.reference.regularisation import Dropout
from minitransformer.reference.relative_positions import (
    ALiBi,
    RelativePositions,
    T5Buckets,
)
from minitransformer.reference.rope import RoPE

POSITIONS: dict[str, Callable[[Config], Positions]] = {
    "none": lambda config: Positions(),
    "sinusoidal": SinusoidalPositions,
    "learned": LearnedPositions,
    "rope": RoPE,
    "relative": RelativePositions,
    "buckets": T5Buckets,
    "alibi": ALiBi,
    "grid": GridPositions,
}


class Stack:
    def __init__(self, config: Config, block: type[Block] = Block) -> None:
        width, norm = config.width, config.norm
        self.positions = POSITIONS[config.positions.kind](config)
        self.input_norm = make_norm(width, norm) if norm.on_input else None
        self.dropout = Dropout(config.dropout)
        self.blocks: list[Layer] = [
            block(config, self.positions, kind) for kind in config.mixers
        ]
        # Pre-norm blocks never normalise the residual stream, so the stack does it last.
        self.final_norm = make_norm(width, norm) if norm.placement == "pre" else None

    def __call__(
        self,
        x: Float[Array, "batch time width"],
        layout: Layout,
        *source: Source,
        states: Sequence[object] = (),
    ) -> Float[Array, "batch time width"]:
        """Run the blocks. Those with cross-attention also take a source."""
        x = self.positions.add(x, layout)
        if self.input_norm:
            x = self.input_norm(x)
        x = self.dropout(x)
        for block, state in zip_longest(self.blocks, states):
            x = block(x, layout, *source, state)
        return self.final_norm(x) if self.final_norm else x

    def __setattr__(self, name: str, value: Any) -> None:
        """Make `stack.positions = scheme` reach the attention layers too."""
        if name == "positions" and hasattr(self, "blocks"):
            self.share_positions(value)
        super().__setattr__(name, value)

    def share_positions(self, scheme: Positions) -> None:
        """Give a new position scheme to each mixer that uses the stack's present one."""
        for block in self.blocks:
            mixer: Any = getattr(block, "mixer", None)  # a user's block may have none
            if getattr(mixer, "positions", None) is self.positions:
                mixer.positions = scheme
