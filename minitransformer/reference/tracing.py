"""The attention weights behind a call, which the call itself does not keep."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray as Array

from minitransformer.common.validation.parts import kernel_inputs
from minitransformer.reference.attention import attention_weights, share_kv_heads
from minitransformer.reference.backends import KERNELS
from minitransformer.reference.hooks import watch


@dataclass(frozen=True)
class Trace:
    """Holds what one attention layer was given, and what each of its heads made of it."""

    x: Float[Array, "batch query width"]
    q: Float[Array, "batch heads query dim"]
    k: Float[Array, "batch heads key dim"]
    v: Float[Array, "batch heads key value_dim"]
    bias: Float[Array, "batch heads query key"] | None
    mask: Bool[Array, "batch 1 query key"]
    weights: Float[Array, "batch heads query key"]


def trace(
    model: Any, *inputs: Any, layers: str | list[str] = "*.mixer", **masks: Any
) -> list[Trace]:
    """Run a model, and keep what the attention in each block did."""
    with watch(model, layers) as calls:
        model(*inputs, **masks)
    return [trace_layer(call.layer, *call.inputs) for call in calls]


def trace_layer(layer: Any, x: Array, *others: Any) -> Trace:
    q, k, v, mask, bias = kernel_inputs(layer, x, *others)
    k, v = share_kv_heads(k, q.shape[1]), share_kv_heads(v, q.shape[1])
    allowed = mask.matrix()
    if layer.kernel in KERNELS.values():
        weights = attention_weights(q, k, mask=allowed, bias=bias)
    else:  # any other kernel gives its weights away if the values are one-hot
        one_hot = np.tile(np.eye(k.shape[2], dtype=v.dtype), (*k.shape[:2], 1, 1))
        weights = layer.kernel(q, k, one_hot, mask, bias)
    return Trace(x, q, k, v, bias, allowed, weights)
