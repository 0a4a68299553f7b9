"""FlashAttention: attention a tile at a time (Dao et al., 2022; chapter 15)."""

import math

import numpy as np
from jaxtyping import Float, Real
from numpy import ndarray as Array

from minitransformer.common.validation.attention import check_flash
from minitransformer.reference.attention import share_kv_heads, sum_groups
from minitransformer.reference.layout import Layout, Mask, make_layout
from minitransformer.reference.precision import at_least_float32, safe_to_multiply
from minitransformer.reference.tiles import Tile, tiles

TILE = 512


def flash_attention(
    q: Float[Array, "batch heads query dim"],
    k: Float[Array, "batch kv_heads key dim"],
    v: Float[Array, "batch kv_heads key value_dim"],
    *,
    causal: bool = False,
    window: int | None = None,
    layout: Layout | None = None,
    tile: int = TILE,
) -> Float[Array, "batch heads query value_dim"]:
    """Compute attention without the matrix of scores.

    The queries are the last of the keys' tokens, whose `layout` may hold padding or
    several documents. A `window` is a query's own key and the window - 1 before it.
    """
    check_flash(q, k, v, window, layout, tile)
    return flash_forward(q, k, v, self_mask(q, k, causal, window, layout), tile=tile)[0]


def self_mask(
    q: Array, k: Array, causal: bool, window: int | None, layout: Layout | None
) -> Mask:
    """Return the mask for queries that line up with the last keys."""
    queries, keys = q.shape[2], k.shape[2]
    layout = layout or make_layout(np.full((1, max(queries, keys)), True))
    return Mask(layout[-queries:], layout[-keys:], causal or bool(window), window)


def tile_buffer(q: Array, k: Array, tile: int) -> Array:
    """Allocate one tile of scores. Asking for new memory at every tile is slow."""
    rows, columns = min(tile, q.shape[2]), min(tile, k.shape[2])
    return np.empty((*q.shape[:2], rows, columns), np.result_type(q, k))


def tile_scores(
    q: Array, k: Array, bias: Array | None, mask: Mask, place: Tile, buffer: Array
) -> Array:
    """Write one tile of the scores into the buffer. q has been scaled."""
    rows, columns, masked = place
    q, k = q[:, :, rows], k[:, :, columns]
    scores = np.matmul(q, k.mT, out=buffer[:, :, : q.shape[2], : k.shape[2]])
    if bias is not None:
        scores += bias[:, :, rows, columns]
    if masked:
        np.copyto(scores, -np.inf, where=~mask.matrix(rows, columns))
    return scores


def prepare(q: Array, k: Array, v: Array) -> tuple[Array, Array, Array]:
    """Widen, scale the queries, and give each query head its keys and values."""
    heads, scale = q.shape[1], 1 / math.sqrt(q.shape[-1])
    q, k, v = safe_to_multiply(q), safe_to_multiply(k), at_least_float32(v)
    q *= scale  # our own copy
    return q, share_kv_heads(k, heads), share_kv_heads(v, heads)


def flash_forward(
    q: Float[Array, "batch heads query dim"],
    k: Float[Array, "batch kv_heads key dim"],
    v: Float[Array, "batch kv_heads key value_dim"],
    mask: Mask,
    bias: Real[Array, "batch heads query key"] | None = None,
    tile: int = TILE,
) -> tuple[Float[Array, "batch heads query value_dim"], Array]:
    """Return the output, and each query's logsumexp of its scores."""
    output = np.empty((*q.shape[:3], v.shape[3]), v.dtype)
    q, k, v = prepare(q, k, v)
    logsumexp, buffer = np.empty_like(q[..., :1]), tile_buffer(q, k, tile)
    ones = np.ones((k.shape[2], 1), k.dtype)
    for rows, row_of_tiles in tiles(mask, tile):
        row_max = np.full_like(q[:, :, rows, :1], np.finfo(q.dtype).min)
        row_sum = np.zeros_like(row_max)
        acc = np.zeros(output[:, :, rows].shape, v.dtype)
        for columns, masked in row_of_tiles:
            scores = tile_scores(q, k, bias, mask, (rows, columns, masked), buffer)
            tile_max = scores.max(axis=-1, keepdims=True, initial=-np.inf)
            new_max = np.maximum(row_max, tile_max)
            with np.errstate(over="ignore"):  # the difference may overflow to -inf
                rescale = np.exp(row_max - new_max)
            exps = np.exp(np.subtract(scores, new_max, out=scores), out=scores)
            row_sum = rescale * row_sum + exps @ ones[columns]  # faster than sum()
            acc = rescale * acc + exps @ v[:, :, columns]
            row_max = new_max
        row_sum = np.where(row_sum == 0, 1, row_sum)  # all keys masked: avoid 0 / 0
        output[:, :, rows] = acc / row_sum
        logsumexp[:, :, rows] = row_max + np.log(row_sum)
    return output, logsumexp


def flash_backward(
    d_output: Float[Array, "batch heads query value_dim"],
    inputs: tuple[Array, Array, Array],
    results: tuple[Array, Array],
    mask: Mask,
    bias: Real[Array, "batch heads query key"] | None = None,
    tile: int = TILE,
) -> tuple[Array, Array, Array, Array | None]:
    """Return the gradients of q, k, v and bias, from flash_forward's inputs and results."""
    (q, k, v), (output, logsumexp) = prepare(*inputs), results
    d_output = at_least_float32(d_output)
    d_q, d_k, d_v = np.zeros_like(q), np.zeros_like(k), np.zeros_like(v)
    d_bias = None if bias is None else np.zeros_like(bias)
    # Softmax needs the sum of weights * d_weights over a whole row, which is this:
    delta = np.sum(d_output * output, axis=-1, keepdims=True)
    buffer = tile_buffer(q, k, tile)
    for rows, row_of_tiles in tiles(mask, tile):
        for columns, masked in row_of_tiles:
            scores = tile_scores(q, k, bias, mask, (rows, columns, masked), buffer)
            q_tile, k_tile = np.s_[:, :, rows], np.s_[:, :, columns]
            weights = np.exp(scores - logsumexp[q_tile])
            d_weights = d_output[q_tile] @ v[k_tile].mT
            d_scores = weights * (d_weights - delta[q_tile])
            d_v[k_tile] += weights.mT @ d_output[q_tile]
            d_k[k_tile] += d_scores.mT @ q[q_tile]
            d_q[q_tile] += d_scores @ k[k_tile]
            if d_bias is not None:
                d_bias[:, :, rows, columns] = d_scores
    kv_heads, dtypes = inputs[1].shape[1], [each.dtype for each in inputs]
    d_q = (d_q / math.sqrt(q.shape[-1])).astype(dtypes[0])
    d_k, d_v = sum_groups(d_k, kv_heads), sum_groups(d_v, kv_heads)
    return d_q, d_k.astype(dtypes[1]), d_v.astype(dtypes[2]), d_bias
