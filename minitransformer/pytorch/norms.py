"""LayerNorm and RMSNorm: keeping each token's vector at a steady size (chapter 05)."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from minitransformer.config import AttentionConfig, NormConfig
from minitransformer.pytorch.precision import at_least_float32

DEFAULT = NormConfig()


def layer_norm(
    x: Float[Tensor, "*tokens width"],
    gain: Float[Tensor, " width"],
    bias: Float[Tensor, " width"],
    eps: float,
) -> Float[Tensor, "*tokens width"]:
    """Give each token mean 0 and variance 1, then a learned scale and shift."""
    wide = at_least_float32(x)  # squares overflow in float16
    centred = wide - wide.mean(dim=-1, keepdim=True)
    variance = centred.square().mean(dim=-1, keepdim=True)
    return gain * (centred * torch.rsqrt(variance + eps)).to(x.dtype) + bias


def rms_norm(
    x: Float[Tensor, "*tokens width"],
    gain: Float[Tensor, " width"],
    eps: float,
) -> Float[Tensor, "*tokens width"]:
    """Give each token a root mean square of 1, then a learned scale."""
    wide = at_least_float32(x)
    mean_square = wide.square().mean(dim=-1, keepdim=True)
    return gain * (wide * torch.rsqrt(mean_square + eps)).to(x.dtype)


class LayerNorm(nn.Module):
    def __init__(self, width: int, config: NormConfig = DEFAULT) -> None:
        super().__init__()
        self.eps = config.eps
        self.gain = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.normalise = layer_norm  # use_kernel may put PyTorch's own here

    def forward(self, x: Float[Tensor, "... width"]) -> Float[Tensor, "... width"]:
        return self.normalise(x, self.gain, self.bias, self.eps)


class RMSNorm(nn.Module):
    def __init__(self, width: int, config: NormConfig = DEFAULT) -> None:
        super().__init__()
        self.eps = config.eps
        self.gain = nn.Parameter(torch.ones(width))
        self.normalise = rms_norm

    def forward(self, x: Float[Tensor, "... width"]) -> Float[Tensor, "... width"]:
        return self.normalise(x, self.gain, self.eps)


class QKNorm(nn.Module):
    """Applies RMSNorm to each head's queries and keys, which bounds the scores."""

    def __init__(self, config: AttentionConfig) -> None:
        super().__init__()
        self.query_norm = RMSNorm(config.head_size, NormConfig(eps=config.qk_norm_eps))
        self.key_norm = RMSNorm(config.head_size, NormConfig(eps=config.qk_norm_eps))

    def forward(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        # Under mixed precision the gains are float32, and q and k must stay like v.
        return self.query_norm(q).to(q.dtype), self.key_norm(k).to(k.dtype)


NORMS: dict[str, type[LayerNorm | RMSNorm]] = {"layer": LayerNorm, "rms": RMSNorm}


def make_norm(width: int, config: NormConfig) -> LayerNorm | RMSNorm:
    return NORMS[config.kind](width, config)
