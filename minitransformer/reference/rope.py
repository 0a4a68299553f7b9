"""Rotary position embeddings, RoPE (Su et al., 2021; chapter 04)."""

import math

import numpy as np
from jaxtyping import Float
from numpy import ndarray as Array

from minitransformer.config import Config, PositionConfig, RopeScaling
from minitransformer.reference.layout import Layout
from minitransformer.reference.positions import Positions, frequencies


def rotate_pairs(
    x: Float[Array, "*shape dim"], angles: Float[Array, "... pairs"]
) -> Float[Array, "*shape dim"]:
    """Rotate features 0 and 1 by the first angle, 2 and 3 by the second, and so on."""
    a, b = x[..., 0::2], x[..., 1::2]
    cos, sin = np.cos(angles).astype(x.dtype), np.sin(angles).astype(x.dtype)
    rotated = [a * cos - b * sin, a * sin + b * cos]
    return np.stack(rotated, axis=-1).reshape(x.shape)


def rotate_halves(
    x: Float[Array, "*shape dim"], angles: Float[Array, "... pairs"]
) -> Float[Array, "*shape dim"]:
    """Rotate each feature together with the one that is half a head further on."""
    a, b = np.split(x, 2, axis=-1)
    cos, sin = np.cos(angles).astype(x.dtype), np.sin(angles).astype(x.dtype)
    rotated = [a * cos - b * sin, a * sin + b * cos]
    return np.concatenate(rotated, axis=-1)


def scale_frequencies(
    inv_freq: Float[Array, " pairs"], scaling: RopeScaling
) -> Float[Array, " pairs"]:
    """Lower every frequency, or only those that made few turns in the trained length."""
    scaled = inv_freq / scaling.factor
    if scaling.trained_length is None:
        return scaled
    turns = inv_freq * scaling.trained_length / (2 * math.pi)
    keep = ((turns - scaling.low) / (scaling.high - scaling.low)).clip(0, 1)
    return keep * inv_freq + (1 - keep) * scaled


def rotation_angles(
    config: PositionConfig, layout: Layout, size: int
) -> Float[Array, "batch 1 time pairs"]:
    """Return the angle of each token and pair: the position times the frequency."""
    inv_freq = frequencies(size, config.base)
    if config.scaling:
        inv_freq = scale_frequencies(inv_freq, config.scaling)
    return layout.positions[:, None, :, None] * inv_freq


class RoPE(Positions):
    """Rotates queries and keys by their positions, so a score sees only the distance."""

    def __init__(self, config: Config) -> None:
        self.config = config.positions
        self.rotate = rotate_pairs if self.config.interleaved else rotate_halves

    def rotate_qk(
        self,
        q: Float[Array, "batch heads time dim"],
        k: Float[Array, "batch kv_heads time dim"],
        layout: Layout,
    ) -> tuple[Array, Array]:
        angles = rotation_angles(self.config, layout, q.shape[-1])
        return self.rotate(q, angles), self.rotate(k, angles)
