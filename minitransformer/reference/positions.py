"""Telling a model where each token stands, by adding a vector to it (chapter 04)."""

import numpy as np
from jaxtyping import Float
from numpy import ndarray as Array

from minitransformer.config import Config
from minitransformer.reference.embeddings import Embedding
from minitransformer.reference.layout import Layout


class Positions:
    """Names the three places where a position can enter. Each scheme overrides one."""

    def add(
        self, x: Float[Array, "batch time width"], layout: Layout
    ) -> Float[Array, "batch time width"]:
        """Change the embeddings, once, before the first block."""
        return x

    def rotate_qk(self, q: Array, k: Array, layout: Layout) -> tuple[Array, Array]:
        """Change the queries and the keys, in every block."""
        return q, k

    def bias(
        self, q: Float[Array, "batch heads query dim"], queries: Layout, keys: Layout
    ) -> Float[Array, "batch heads query key"] | None:
        """Add to the scores, in every block."""
        return None


def frequencies(size: int, base: float) -> Float[Array, " pairs"]:
    """Return each pair's angle per token: from 1 radian to near 1 / base."""
    return base ** -(np.arange(0, size, 2) / size)


def sinusoids(angles: Float[Array, "*shape pairs"]) -> Float[Array, "*shape width"]:
    """Write each angle as two features, its sine and its cosine."""
    pairs = np.stack([np.sin(angles), np.cos(angles)], axis=-1)
    return pairs.reshape(*angles.shape[:-1], -1)


class SinusoidalPositions(Positions):
    """Adds fixed sines and cosines (Vaswani et al., 2017)."""

    def __init__(self, config: Config) -> None:
        self.base = config.positions.base

    def add(
        self, x: Float[Array, "batch time width"], layout: Layout
    ) -> Float[Array, "batch time width"]:
        angles = layout.positions[..., None] * frequencies(x.shape[-1], self.base)
        return x + sinusoids(angles).astype(x.dtype)


class LearnedPositions(Positions):
    """Adds a row from a second embedding table."""

    def __init__(self, config: Config) -> None:
        self.table = Embedding(config.context, config.width)

    def add(
        self, x: Float[Array, "batch time width"], layout: Layout
    ) -> Float[Array, "batch time width"]:
        return x + self.table(layout.positions)
