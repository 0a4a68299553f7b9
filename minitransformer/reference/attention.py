"""Scaled dot-product attention (Vaswani et al., 2017; chapter 02)."""

import math

import numpy as np
from jaxtyping import Bool, Float, Real
from numpy import ndarray as Array

from minitransformer.common.validation.attention import (
    check_attention,
    check_mask_and_bias,
)
from minitransformer.reference.precision import safe_to_multiply


def softmax(
    scores: Real[Array, "*rows key"],
) -> Float[Array, "*rows key"]:
    """Turn each row of scores into weights that sum to 1."""
    row_max = scores.max(axis=-1, keepdims=True)
    # A row of nothing but -inf gives zeros, not NaN.
    exps = np.exp(scores - np.where(row_max == -np.inf, 0, row_max))
    total = exps.sum(axis=-1, keepdims=True)
    return exps / np.where(total == 0, 1, total)


def causal_mask(queries: int, keys: int) -> Bool[Array, "query key"]:
    """Hide the future. The last query lines up with the last key."""
    query_position = np.arange(queries) + keys - queries
    return np.arange(keys) <= query_position[:, None]


def attention_weights(
    q: Float[Array, "... query dim"],
    k: Float[Array, "... key dim"],
    *,
    causal: bool = False,
    mask: Bool[Array, "..."] | None = None,
    bias: Real[Array, "..."] | None = None,
) -> Float[Array, "... query key"]:
    """Return how much each query takes from each key."""
    check_mask_and_bias(mask, bias)
    q, k = safe_to_multiply(q), safe_to_multiply(k)
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    if bias is not None:
        scores = scores + bias.astype(scores.dtype)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf)
    if causal:
        past = causal_mask(q.shape[-2], k.shape[-2])
        scores = np.where(past, scores, -np.inf)
    return softmax(scores)


def share_kv_heads(
    x: Float[Array, "batch kv_heads key dim"], heads: int
) -> Float[Array, "batch heads key dim"]:
    """Give each query head its KV head: 0, 0, 1, 1 for 4 and 2."""
    group = heads // x.shape[1]
    return x if group == 1 else np.repeat(x, group, axis=1)


def sum_groups(
    gradient: Float[Array, "batch heads key dim"], kv_heads: int
) -> Float[Array, "batch kv_heads key dim"]:
    """Give each KV head the sum of the gradients of its query heads."""
    batch, _, keys, dim = gradient.shape
    return gradient.reshape(batch, kv_heads, -1, keys, dim).sum(axis=2)


def scaled_dot_product_attention(
    q: Float[Array, "batch heads query dim"],
    k: Float[Array, "batch kv_heads key dim"],
    v: Float[Array, "batch kv_heads key value_dim"],
    *,
    causal: bool = False,
    mask: Bool[Array, "..."] | None = None,
    bias: Real[Array, "..."] | None = None,
) -> Float[Array, "batch heads query value_dim"]:
    """Give each query a weighted average of the values.

    `mask` (True: may attend) and `bias` broadcast against
    (batch, heads, query, key).
    """
    check_attention(q, k, v)
    heads = q.shape[1]
    k, v = share_kv_heads(k, heads), share_kv_heads(v, heads)
    weights = attention_weights(q, k, causal=causal, mask=mask, bias=bias)
    return (weights @ v).astype(v.dtype, copy=False)
