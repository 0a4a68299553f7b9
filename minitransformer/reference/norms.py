"""LayerNorm and RMSNorm: keeping each token's vector at a steady size (chapter 05)."""

import numpy as np
from jaxtyping import Float
from numpy import ndarray as Array

from minitransformer.config import AttentionConfig, NormConfig
from minitransformer.reference.precision import at_least_float32

DEFAULT = NormConfig()


def layer_norm(
    x: Float[Array, "*tokens width"],
    gain: Float[Array, " width"],
    bias: Float[Array, " width"],
    eps: float,
) -> Float[Array, "*tokens width"]:
    """Give each token mean 0 and variance 1, then a learned scale and shift."""
    wide = at_least_float32(x)  # squares overflow in float16
    centred = wide - wide.mean(axis=-1, keepdims=True)
    variance = np.mean(centred**2, axis=-1, keepdims=True)
    return gain * (centred / np.sqrt(variance + eps)).astype(x.dtype) + bias


def rms_norm(
    x: Float[Array, "*tokens width"],
    gain: Float[Array, " width"],
    eps: float,
) -> Float[Array, "*tokens width"]:
    """Give each token a root mean square of 1, then a learned scale."""
    wide = at_least_float32(x)
    mean_square = np.mean(wide**2, axis=-1, keepdims=True)
    return gain * (wide / np.sqrt(mean_square + eps)).astype(x.dtype)


class LayerNorm:
    def __init__(self, width: int, config: NormConfig = DEFAULT) -> None:
        self.eps = config.eps
        self.gain = np.ones(width, np.float32)
        self.bias = np.zeros(width, np.float32)

    def __call__(self, x: Float[Array, "... width"]) -> Float[Array, "... width"]:
        return layer_norm(x, self.gain, self.bias, self.eps)


class RMSNorm:
    def __init__(self, width: int, config: NormConfig = DEFAULT) -> None:
        self.eps = config.eps
        self.gain = np.ones(width, np.float32)

    def __call__(self, x: Float[Array, "... width"]) -> Float[Array, "... width"]:
        return rms_norm(x, self.gain, self.eps)


class QKNorm:
    """Applies RMSNorm to each head's queries and keys, which bounds the scores."""

    def __init__(self, config: AttentionConfig) -> None:
        self.query_norm = RMSNorm(config.head_size, NormConfig(eps=config.qk_norm_eps))
        self.key_norm = RMSNorm(config.head_size, NormConfig(eps=config.qk_norm_eps))

    def __call__(self, q: Array, k: Array) -> tuple[Array, Array]:
        return self.query_norm(q), self.key_norm(k)


NORMS: dict[str, type[LayerNorm | RMSNorm]] = {"layer": LayerNorm, "rms": RMSNorm}


def make_norm(width: int, config: NormConfig) -> LayerNorm | RMSNorm:
    return NORMS[config.kind](width, config)
