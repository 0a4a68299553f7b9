"""Telling a model where each token stands, by adding a vector to it (chapter 04)."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from minitransformer.config import Config
from minitransformer.pytorch.embeddings import Embedding
from minitransformer.pytorch.layout import Layout


class Positions(nn.Module):
    """Names the three places where a position can enter. Each scheme overrides one."""

    def add(
        self, x: Float[Tensor, "batch time width"], layout: Layout
    ) -> Float[Tensor, "batch time width"]:
        """Change the embeddings, once, before the first block."""
        return x

    def rotate_qk(self, q: Tensor, k: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
        """Change the queries and the keys, in every block."""
        return q, k

    def bias(
        self, q: Float[Tensor, "batch heads query dim"], queries: Layout, keys: Layout
    ) -> Float[Tensor, "batch heads query key"] | None:
        """Add to the scores, in every block."""
        return None


def frequencies(
    size: int, base: float, like: Tensor | None = None
) -> Float[Tensor, " pairs"]:
    """Return each pair's angle per token: from 1 radian to near 1 / base."""
    # On the device of `like`, but never in half precision: in bfloat16, 257 is 256.
    like = torch.empty(0) if like is None else like
    dtype = torch.promote_types(like.dtype, torch.float32)
    return base ** -(torch.arange(0, size, 2, dtype=dtype, device=like.device) / size)


def sinusoids(angles: Float[Tensor, "*shape pairs"]) -> Float[Tensor, "*shape width"]:
    """Write each angle as two features, its sine and its cosine."""
    pairs = torch.stack([torch.sin(angles), torch.cos(angles)], dim=-1)
    return pairs.flatten(-2)


class SinusoidalPositions(Positions):
    """Adds fixed sines and cosines (Vaswani et al., 2017)."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.base = config.positions.base

    def add(
        self, x: Float[Tensor, "batch time width"], layout: Layout
    ) -> Float[Tensor, "batch time width"]:
        angles = layout.positions[..., None] * frequencies(x.shape[-1], self.base, x)
        return x + sinusoids(angles).to(x.dtype)


class LearnedPositions(Positions):
    """Adds a row from a second embedding table."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.table = Embedding(config.context, config.width)

    def add(
        self, x: Float[Tensor, "batch time width"], layout: Layout
    ) -> Float[Tensor, "batch time width"]:
        return x + self.table(layout.positions)
