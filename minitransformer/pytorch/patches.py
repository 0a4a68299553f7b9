"""A picture as a sequence of patches, and where each one lies (chapter 12)."""

import torch
from jaxtyping import Float
from torch import Tensor

from minitransformer.config import Config
from minitransformer.pytorch.layout import Layout
from minitransformer.pytorch.positions import Positions, frequencies, sinusoids


def to_patches(
    pixels: Float[Tensor, "batch channels height width"], patch: tuple[int, int]
) -> Float[Tensor, "batch patches values"]:
    """Cut into patches, in reading order. Pixels that are left over are dropped."""
    (batch, channels, height, width), (high, wide) = pixels.shape, patch
    rows, columns = height // high, width // wide
    cut = pixels[..., : rows * high, : columns * wide]
    cut = cut.reshape(batch, channels, rows, high, columns, wide)
    return cut.permute(0, 2, 4, 1, 3, 5).reshape(batch, rows * columns, -1)


class GridPositions(Positions):
    """Adds sinusoids for a patch's row to half of the features, and for its column to the rest."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        assert config.image
        self.base, self.columns = config.positions.base, config.image.grid[1]

    def add(
        self, x: Float[Tensor, "batch time width"], layout: Layout
    ) -> Float[Tensor, "batch time width"]:
        # The class token is first, and gets none.
        patch = layout.positions[..., None] - 1
        inv_freq = frequencies(x.shape[-1] // 2, self.base, like=x)
        angles = [patch // self.columns * inv_freq, patch % self.columns * inv_freq]
        return x + (sinusoids(torch.cat(angles, dim=-1)) * (patch >= 0)).to(x.dtype)
