"""Scaled dot-product attention (Vaswani et al., 2017; chapter 02)."""

import math

import torch
from jaxtyping import Bool, Float, Real
from torch import Tensor

from minitransformer.common.validation.attention import (
    check_attention,
    check_mask_and_bias,
)
from minitransformer.pytorch.precision import full_precision, safe_to_multiply


def softmax(
    scores: Real[Tensor, "*rows key"],
) -> Float[Tensor, "*rows key"]:
    """Turn each row of scores into weights that sum to 1."""
    row_max = scores.detach().amax(dim=-1, keepdim=True)
    # A row of nothing but -inf gives zeros, not NaN.
    exps = torch.exp(scores - torch.where(row_max == -torch.inf, 0, row_max))
    total = exps.sum(dim=-1, keepdim=True)
    return exps / torch.where(total == 0, 1, total)


def causal_mask(
    queries: int, keys: int, device: torch.device | None = None
) -> Bool[Tensor, "query key"]:
    """Hide the future. The last query lines up with the last key."""
    query_position = torch.arange(queries, device=device) + keys - queries
    return torch.arange(keys, device=device) <= query_position[:, None]


def attention_weights(
    q: Float[Tensor, "... query dim"],
    k: Float[Tensor, "... key dim"],
    *,
    causal: bool = False,
    mask: Bool[Tensor, "..."] | None = None,
    bias: Real[Tensor, "..."] | None = None,
) -> Float[Tensor, "... query key"]:
    """Return how much each query takes from each key."""
    check_mask_and_bias(mask, bias)
    q, k = safe_to_multiply(q), safe_to_multiply(k)
    with full_precision(q.device):
        scores = q @ k.mT / math.sqrt(q.shape[-1])
    if bias is not None:
        scores = scores + bias.to(scores.dtype)
    if mask is not None:
        scores = torch.where(mask, scores, -torch.inf)
    if causal:
        past = causal_mask(q.shape[-2], k.shape[-2], q.device)
        scores = torch.where(past, scores, -torch.inf)
    return softmax(scores)


def share_kv_heads(
    x: Float[Tensor, "batch kv_heads key dim"], heads: int
) -> Float[Tensor, "batch heads key dim"]:
    """Give each query head its KV head: 0, 0, 1, 1 for 4 and 2."""
    group = heads // x.shape[1]
    return x if group == 1 else x.repeat_interleave(group, dim=1)


def sum_groups(
    gradient: Float[Tensor, "batch heads key dim"], kv_heads: int
) -> Float[Tensor, "batch kv_heads key dim"]:
    """Give each KV head the sum of the gradients of its query heads."""
    batch, _, keys, dim = gradient.shape
    return gradient.reshape(batch, kv_heads, -1, keys, dim).sum(dim=2)


def scaled_dot_product_attention(
    q: Float[Tensor, "batch heads query dim"],
    k: Float[Tensor, "batch kv_heads key dim"],
    v: Float[Tensor, "batch kv_heads key value_dim"],
    *,
    causal: bool = False,
    mask: Bool[Tensor, "..."] | None = None,
    bias: Real[Tensor, "..."] | None = None,
) -> Float[Tensor, "batch heads query value_dim"]:
    """Give each query a weighted average of the values.

    `mask` (True: may attend) and `bias` broadcast against
    (batch, heads, query, key).
    """
    check_attention(q, k, v)
    heads = q.shape[1]
    k, v = share_kv_heads(k, heads), share_kv_heads(v, heads)
    weights = attention_weights(q, k, causal=causal, mask=mask, bias=bias)
    return weights.to(v.dtype) @ v
