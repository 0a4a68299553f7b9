"""Rotary position embeddings, RoPE (Su et al., 2021; chapter 04)."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from minitransformer.config import Config, PositionConfig, RopeScaling
from minitransformer.pytorch.layout import Layout
from minitransformer.pytorch.positions import Positions, frequencies


def rotate_pairs(
    x: Float[Tensor, "*shape dim"], angles: Float[Tensor, "... pairs"]
) -> Float[Tensor, "*shape dim"]:
    """Rotate features 0 and 1 by the first angle, 2 and 3 by the second, and so on."""
    a, b = x[..., 0::2], x[..., 1::2]
    cos, sin = torch.cos(angles).to(x.dtype), torch.sin(angles).to(x.dtype)
    rotated = [a * cos - b * sin, a * sin + b * cos]
    return torch.stack(rotated, dim=-1).reshape(x.shape)


def rotate_halves(
    x: Float[Tensor, "*shape dim"], angles: Float[Tensor, "... pairs"]
) -> Float[Tensor, "*shape dim"]:
    """Rotate each feature together with the one that is half a head further on."""
    a, b = x.chunk(2, dim=-1)
    cos, sin = torch.cos(angles).to(x.dtype), torch.sin(angles).to(x.dtype)
    rotated = [a * cos - b * sin, a * sin + b * cos]
    return torch.cat(rotated, dim=-1)


def scale_frequencies(
    inv_freq: Float[Tensor, " pairs"], scaling: RopeScaling
) -> Float[Tensor, " pairs"]:
    """Lower every frequency, or only those that made few turns in the trained length."""
    scaled = inv_freq / scaling.factor
    if scaling.trained_length is None:
        return scaled
    turns = inv_freq * scaling.trained_length / (2 * math.pi)
    keep = ((turns - scaling.low) / (scaling.high - scaling.low)).clamp(0, 1)
    return keep * inv_freq + (1 - keep) * scaled


def rotation_angles(
    config: PositionConfig, layout: Layout, size: int, dtype: torch.dtype
) -> Float[Tensor, "batch 1 time pairs"]:
    """Return the angle of each token and pair: the position times the frequency."""
    like = layout.positions.new_empty(0, dtype=dtype)
    inv_freq = frequencies(size, config.base, like)
    if config.scaling:
        inv_freq = scale_frequencies(inv_freq, config.scaling)
    return layout.positions[:, None, :, None] * inv_freq


class RoPE(Positions):
    """Rotates queries and keys by their positions, so a score sees only the distance."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config.positions
        # use_kernel may put faster functions in place of these two.
        self.angles = rotation_angles
        self.rotate = rotate_pairs if self.config.interleaved else rotate_halves

    def rotate_qk(
        self,
        q: Float[Tensor, "batch heads time dim"],
        k: Float[Tensor, "batch kv_heads time dim"],
        layout: Layout,
    ) -> tuple[Tensor, Tensor]:
        angles = self.angles(self.config, layout, q.shape[-1], q.dtype)
        return self.rotate(q, angles), self.rotate(k, angles)
