"""Ways to compute the same attention, from which a model picks one by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from minitransformer.common.validation.attention import check_kernel, check_kernel_drops
from minitransformer.common.validation.parts import has_kernel, is_ours
from minitransformer.errors import InputError
from minitransformer.pytorch import kernels
from minitransformer.pytorch.attention import (
    attention_weights,
    share_kv_heads,
)
from minitransformer.pytorch.flash import best_flash
from minitransformer.pytorch.layout import Mask
from minitransformer.pytorch.regularisation import Dropout
from minitransformer.pytorch.torch_kernels import PAIRS

Kernel = Callable[[Tensor, Tensor, Tensor, Mask, Tensor | None], Tensor]


def plain(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Mask,
    bias: Tensor | None,
    dropout: Dropout | None = None,
) -> Tensor:
    """The formula, which `transformers` calls eager attention."""
    k, v = share_kv_heads(k, q.shape[1]), share_kv_heads(v, q.shape[1])
    weights = attention_weights(q, k, mask=mask.matrix(), bias=bias)
    return (dropout(weights) if dropout else weights).to(v.dtype) @ v


def triton(q: Tensor, k: Tensor, v: Tensor, mask: Mask, bias: Tensor | None) -> Tensor:
    """Our GPU kernel and nothing else."""
    if obstacle := kernels.obstacle(q, k, v, bias):
        raise InputError(f"The triton kernel {obstacle}. Try the flash kernel.")
    return kernels.attention(q, k, v, mask)


def fused(
    q: Tensor, k: Tensor, v: Tensor, mask: Mask, bias: Tensor | None, p: float = 0.0
) -> Tensor:
    """PyTorch's own kernel. Its flash back end takes no matrix, as a mask or a bias."""
    allowed, causal = None, False
    if bias is not None:
        allowed = torch.where(mask.matrix(), bias.to(q.dtype), -torch.inf)
    elif mask.is_triangle:
        causal = True
    elif not mask.hides_nothing:
        allowed = mask.matrix()
    if q.is_cuda and q.shape[2] > 1:  # the memory-efficient back end knows no groups
        k, v = share_kv_heads(k, q.shape[1]), share_kv_heads(v, q.shape[1])
    return F.scaled_dot_product_attention(
        q, k, v, allowed, p, causal, enable_gqa=q.shape[1] != k.shape[1]
    )


KERNELS: dict[str, Kernel] = {
    "plain": plain,
    "flash": best_flash,
    "triton": triton,
    "fused": fused,
}


def with_dropout(kernel: Kernel, dropout: Dropout | None) -> Kernel:
    """In training, dropout acts on the attention weights, so their matrix is formed."""
    if not (dropout and dropout.active):
        return kernel
    if kernel is fused:  # PyTorch's kernel has a dropout of its own
        return partial(fused, p=dropout.p)
    check_kernel_drops(kernel in (plain, best_flash))
    return partial(plain, dropout=dropout)


def use_kernel(model: Any, name: str) -> None:
    """Make every attention layer of a model use this kernel.

    "fused" also switches norms, activations, RoPE and convolutions to their faster
    forms, and any other name switches them back.
    """
    check_kernel(name, KERNELS)
    swaps = PAIRS if name == "fused" else [(fast, slow) for slow, fast in PAIRS]
    new = {id(old): new for old, new in swaps}
    for part in model.modules():
        if has_kernel(part):
            part.kernel = KERNELS[name]
        if is_ours(part):  # a user's own layer keeps the functions that it chose
            held = vars(part)
            held |= {key: new[id(old)] for key, old in held.items() if id(old) in new}
