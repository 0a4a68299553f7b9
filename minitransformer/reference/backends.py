"""Ways to compute the same attention, from which a model picks one by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numpy import ndarray as Array

from minitransformer.common.validation.attention import check_kernel, check_kernel_drops
from minitransformer.common.validation.parts import has_kernel
from minitransformer.reference.attention import (
    attention_weights,
    scaled_dot_product_attention,
    share_kv_heads,
)
from minitransformer.reference.flash import flash_forward
from minitransformer.reference.layout import Mask
from minitransformer.reference.modules import named_members
from minitransformer.reference.regularisation import Dropout

Kernel = Callable[[Array, Array, Array, Mask, Array | None], Array]


def plain(q: Array, k: Array, v: Array, mask: Mask, bias: Array | None) -> Array:
    """Compute chapter 02's formula, which `transformers` calls eager attention."""
    return scaled_dot_product_attention(q, k, v, mask=mask.matrix(), bias=bias)


def plain_with_dropout(
    q: Array, k: Array, v: Array, mask: Mask, bias: Array | None, dropout: Dropout
) -> Array:
    """Compute the formula, with dropout on the attention weights (chapter 10)."""
    k, v = share_kv_heads(k, q.shape[1]), share_kv_heads(v, q.shape[1])
    weights = attention_weights(q, k, mask=mask.matrix(), bias=bias)
    return (dropout(weights) @ v).astype(v.dtype, copy=False)


def flash(q: Array, k: Array, v: Array, mask: Mask, bias: Array | None) -> Array:
    return flash_forward(q, k, v, mask, bias)[0]


KERNELS: dict[str, Kernel] = {"plain": plain, "flash": flash}


def with_dropout(kernel: Kernel, dropout: Dropout | None) -> Kernel:
    """Return the kernel or, in training, one that drops attention weights."""
    if not (dropout and dropout.active):
        return kernel
    check_kernel_drops(kernel in (plain, flash))
    return partial(plain_with_dropout, dropout=dropout)


def use_kernel(model: object, name: str) -> None:
    """Make every attention layer of a model use this kernel."""
    check_kernel(name, KERNELS)
    parts: list[Any] = [model, *(h[key] for _, h, key in named_members(model))]
    for part in parts:
        if has_kernel(part):
            part.kernel = KERNELS[name]
