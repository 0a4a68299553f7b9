"""What `use_kernel(model, "fused")` puts in place of the written-out formulas.

Each function equals the one of its name, up to rounding. A formula makes a tensor for
each of its steps; PyTorch's own kernels take several steps in one pass over the memory.
"""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from minitransformer.common.validation.parts import is_ours
from minitransformer.config import PositionConfig
from minitransformer.pytorch import convolution, mlp, norms, rope
from minitransformer.pytorch.attention import share_kv_heads
from minitransformer.pytorch.fast.spans import hides_nothing, is_triangle
from minitransformer.pytorch.layout import Layout, Mask


def attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Mask, bias: Tensor | None, p: float = 0.0
) -> Tensor:
    """Call PyTorch's attention, with no matrix if possible: its flash back end takes none."""
    allowed, causal = None, False
    if bias is not None:
        allowed = torch.where(mask.matrix(), bias.to(q.dtype), -torch.inf)
    elif is_triangle(mask):
        causal = True
    elif not hides_nothing(mask):
        allowed = mask.matrix()
    if q.is_cuda and q.shape[2] > 1:  # the memory-efficient back end knows no groups
        k, v = share_kv_heads(k, q.shape[1]), share_kv_heads(v, q.shape[1])
    return F.scaled_dot_product_attention(
        q, k, v, allowed, p, causal, enable_gqa=q.shape[1] != k.shape[1]
    )


def layer_norm(x: Tensor, gain: Tensor, bias: Tensor, eps: float) -> Tensor:
    return F.layer_norm(x.to(gain.dtype), gain.shape, gain, bias, eps)


def rms_norm(x: Tensor, gain: Tensor, eps: float) -> Tensor:
    return F.rms_norm(x.to(gain.dtype), gain.shape, gain, eps)


def gelu(x: Tensor) -> Tensor:
    return F.gelu(x)


def gelu_tanh(x: Tensor) -> Tensor:
    return F.gelu(x, approximate="tanh")


def silu(x: Tensor) -> Tensor:
    return F.silu(x)


def rotation_angles(
    config: PositionConfig, layout: Layout, size: int, dtype: torch.dtype
) -> Tensor:
    """Compute the angles for the first block, and keep them for the others."""
    return _last_angles(config, layout, size, dtype)


_last_angles = functools.lru_cache(maxsize=1)(rope.rotation_angles)


def rotate_halves(x: Tensor, angles: Tensor) -> Tensor:
    """Compute (a, b) cos + (b, a) (-sin, sin), as `transformers` does."""
    cos, signed_sin = _cos_and_sin(angles, x.dtype)
    return torch.addcmul(x * cos, x.roll(angles.shape[-1], dims=-1), signed_sin)


@functools.lru_cache(maxsize=1)  # all blocks bring the same angles
def _cos_and_sin(angles: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    cos, sin = angles.cos().to(dtype), angles.sin().to(dtype)
    return torch.cat([cos, cos], dim=-1), torch.cat([-sin, sin], dim=-1)


def causal_convolution(x: Tensor, weight: Tensor, positions: Tensor) -> Tensor:
    """Use PyTorch's convolution, which knows no documents, if each row is one whole text."""
    whole = torch.arange(x.shape[1], device="cpu").expand(len(x), -1)
    if not (positions.is_cpu and torch.equal(positions, whole)):
        return convolution.causal_convolution(x, weight, positions)
    x = F.pad(x, (0, 0, len(weight) - 1, 0))
    # As a picture one pixel high, x needs no copy. conv1d would make one.
    picture, kernel = x[:, None].permute(0, 3, 1, 2), weight.flip(0).T[:, None, None]
    return F.conv2d(picture, kernel, groups=x.shape[-1]).permute(0, 2, 3, 1).squeeze(1)


# The attribute in which a layer keeps a function, the formula, and its faster equal.
FUNCTIONS = [
    ("normalise", norms.layer_norm, layer_norm),
    ("normalise", norms.rms_norm, rms_norm),
    ("activation", mlp.gelu, gelu),
    ("activation", mlp.gelu_tanh, gelu_tanh),
    ("activation", mlp.silu, silu),
    ("angles", rope.rotation_angles, rotation_angles),
    ("rotate", rope.rotate_halves, rotate_halves),
    ("convolve", convolution.causal_convolution, causal_convolution),
]


def choose_functions(layer: nn.Module, fused: bool) -> None:
    """Give a layer the faster functions or the formulas. A user's layer keeps its own."""
    if not is_ours(layer):
        return
    for attribute, formula, faster in FUNCTIONS:
        if getattr(layer, attribute, None) in (formula, faster):
            setattr(layer, attribute, faster if fused else formula)
