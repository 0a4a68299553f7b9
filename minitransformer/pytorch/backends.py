"""Ways to compute the same attention, from which a model picks one by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor

from minitransformer.common.validation.attention import check_kernel, check_kernel_drops
from minitransformer.common.validation.parts import has_kernel
from minitransformer.errors import InputError
from minitransformer.pytorch import kernels
from minitransformer.pytorch.attention import (
    attention_weights,
    scaled_dot_product_attention,
    share_kv_heads,
)
from minitransformer.pytorch.fast import fused
from minitransformer.pytorch.flash import best_flash
from minitransformer.pytorch.layout import Mask
from minitransformer.pytorch.regularisation import Dropout

Kernel = Callable[[Tensor, Tensor, Tensor, Mask, Tensor | None], Tensor]


def plain(q: Tensor, k: Tensor, v: Tensor, mask: Mask, bias: Tensor | None) -> Tensor:
    """Compute chapter 02's formula, which `transformers` calls eager attention."""
    return scaled_dot_product_attention(q, k, v, mask=mask.matrix(), bias=bias)


def plain_with_dropout(
    q: Tensor, k: Tensor, v: Tensor, mask: Mask, bias: Tensor | None, dropout: Dropout
) -> Tensor:
    """Compute the formula, with dropout on the attention weights (chapter 10)."""
    k, v = share_kv_heads(k, q.shape[1]), share_kv_heads(v, q.shape[1])
    weights = attention_weights(q, k, mask=mask.matrix(), bias=bias)
    return dropout(weights).to(v.dtype) @ v


def triton(q: Tensor, k: Tensor, v: Tensor, mask: Mask, bias: Tensor | None) -> Tensor:
    """Run our GPU kernel, or say why it cannot run."""
    if obstacle := kernels.obstacle(q, k, v, bias):
        raise InputError(f"The triton kernel {obstacle}. Try the flash kernel.")
    return kernels.attention(q, k, v, mask)


KERNELS: dict[str, Kernel] = {
    "plain": plain,
    "flash": best_flash,
    "triton": triton,
    "fused": fused.attention,
}


def with_dropout(kernel: Kernel, dropout: Dropout | None) -> Kernel:
    """Return the kernel or, in training, one that drops attention weights."""
    if not (dropout and dropout.active):
        return kernel
    if kernel is fused.attention:  # PyTorch's kernel has a dropout of its own
        return partial(fused.attention, p=dropout.p)
    check_kernel_drops(kernel in (plain, best_flash))
    return partial(plain_with_dropout, dropout=dropout)


def use_kernel(model: Any, name: str) -> None:
    """Make every attention layer of a model use this kernel.

    "fused" also gives norms, activations, RoPE and convolutions the faster functions
    that `fused.FUNCTIONS` lists. Any other name gives them their formulas back.
    """
    check_kernel(name, KERNELS)
    for layer in model.modules():
        if has_kernel(layer):
            layer.kernel = KERNELS[name]
        fused.choose_functions(layer, fused=name == "fused")
