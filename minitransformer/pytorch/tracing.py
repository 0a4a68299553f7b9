"""The attention weights behind a call, which the call itself does not keep."""

from dataclasses import dataclass
from typing import Any

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from minitransformer.common.validation.parts import kernel_inputs
from minitransformer.pytorch.attention import attention_weights, share_kv_heads
from minitransformer.pytorch.backends import KERNELS
from minitransformer.pytorch.hooks import watch
from minitransformer.pytorch.regularisation import evaluating


@dataclass(frozen=True)
class Trace:
    """Holds what one attention layer was given, and what each of its heads made of it."""

    x: Float[Tensor, "batch query width"]
    q: Float[Tensor, "batch heads query dim"]
    k: Float[Tensor, "batch heads key dim"]
    v: Float[Tensor, "batch heads key value_dim"]
    bias: Float[Tensor, "batch heads query key"] | None
    mask: Bool[Tensor, "batch 1 query key"]
    weights: Float[Tensor, "batch heads query key"]


def trace(
    model: Any, *inputs: Any, layers: str | list[str] = "*.mixer", **masks: Any
) -> list[Trace]:
    """Run a model, and keep what the attention in each block did."""
    with evaluating(model, torch.is_grad_enabled()):
        with watch(model, layers) as calls:
            model(*inputs, **masks)
        return [trace_layer(call.layer, *call.inputs) for call in calls]


def trace_layer(layer: Any, x: Tensor, *others: Any) -> Trace:
    q, k, v, mask, bias = kernel_inputs(layer, x, *others)
    k, v = share_kv_heads(k, q.shape[1]), share_kv_heads(v, q.shape[1])
    allowed = mask.matrix()
    if layer.kernel in KERNELS.values():
        weights = attention_weights(q, k, mask=allowed, bias=bias)
    else:  # any other kernel gives its weights away if the values are one-hot
        one_hot = torch.eye(k.shape[2]).to(v).repeat(*k.shape[:2], 1, 1)
        weights = layer.kernel(q, k, one_hot, mask, bias)
    return Trace(x, q, k, v, bias, allowed, weights)
