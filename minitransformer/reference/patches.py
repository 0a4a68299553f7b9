"""A picture as a sequence of patches, and where each one lies (chapter 12)."""

import numpy as np
from jaxtyping import Float
from numpy import ndarray as Array

from minitransformer.config import Config
from minitransformer.reference.layout import Layout
from minitransformer.reference.positions import Positions, frequencies, sinusoids


def to_patches(
    pixels: Float[Array, "batch channels height width"], patch: tuple[int, int]
) -> Float[Array, "batch patches values"]:
    """Cut into patches, in reading order. Pixels that are left over are dropped."""
    (batch, channels, height, width), (high, wide) = pixels.shape, patch
    rows, columns = height // high, width // wide
    cut = pixels[..., : rows * high, : columns * wide]
    cut = cut.reshape(batch, channels, rows, high, columns, wide)
    return cut.transpose(0, 2, 4, 1, 3, 5).reshape(batch, rows * columns, -1)


class GridPositions(Positions):
    """Adds sinusoids for a patch's row to half of the features, and for its column to the rest."""

    def __init__(self, config: Config) -> None:
        assert config.image
        self.base, self.columns = config.positions.base, config.image.grid[1]

    def add(
        self, x: Float[Array, "batch time width"], layout: Layout
    ) -> Float[Array, "batch time width"]:
        # The class token is first, and gets none.
        patch = layout.positions[..., None] - 1
        inv_freq = frequencies(x.shape[-1] // 2, self.base)
        angles = [patch // self.columns * inv_freq, patch % self.columns * inv_freq]
        return x + (sinusoids(np.concatenate(angles, axis=-1)) * (patch >= 0)).astype(
            x.dtype
        )
