"""FlashAttention: attention a tile at a time (Dao et al., 2022; chapter 15)."""

import math
from typing import Any

import torch
from jaxtyping import Float, Real
from torch import Tensor
from torch.autograd.function import once_differentiable

from minitransformer.common.validation.attention import check_flash
from minitransformer.pytorch import kernels
from minitransformer.pytorch.attention import share_kv_heads, sum_groups
from minitransformer.pytorch.fast.spans import shared_layout
from minitransformer.pytorch.layout import Layout, Mask
from minitransformer.pytorch.precision import (
    at_least_float32,
    full_precision,
    safe_to_multiply,
)
from minitransformer.pytorch.tiles import Tile, tiles

TILE = 512


def flash_attention(
    q: Float[Tensor, "batch heads query dim"],
    k: Float[Tensor, "batch kv_heads key dim"],
    v: Float[Tensor, "batch kv_heads key value_dim"],
    *,
    causal: bool = False,
    window: int | None = None,
    layout: Layout | None = None,
    tile: int = TILE,
) -> Float[Tensor, "batch heads query value_dim"]:
    """Compute attention without the matrix of scores; on a recent GPU, with Triton.

    The queries are the last of the keys' tokens, whose `layout` may hold padding or
    several documents. A `window` is a query's own key and the window - 1 before it.
    """
    check_flash(q, k, v, window, layout, tile)
    return best_flash(q, k, v, self_mask(q, k, causal, window, layout), tile=tile)


def self_mask(
    q: Tensor, k: Tensor, causal: bool, window: int | None, layout: Layout | None
) -> Mask:
    """Return the mask for queries that line up with the last keys."""
    queries, keys = q.shape[2], k.shape[2]
    layout = layout or shared_layout(1, max(queries, keys), q.device)
    return Mask(layout[-queries:], layout[-keys:], causal or bool(window), window)


def tile_buffer(q: Tensor, k: Tensor, tile: int) -> Tensor:
    """Allocate one tile of scores. Asking for new memory at every tile is slow."""
    rows, columns = min(tile, q.shape[2]), min(tile, k.shape[2])
    return q.new_empty((*q.shape[:2], rows, columns))


def tile_scores(
    q: Tensor, k: Tensor, bias: Tensor | None, mask: Mask, place: Tile, buffer: Tensor
) -> Tensor:
    """Write one tile of the scores into the buffer. q has been scaled."""
    rows, columns, masked = place
    q, k = q[:, :, rows], k[:, :, columns]
    scores = torch.matmul(q, k.mT, out=buffer[:, :, : q.shape[2], : k.shape[2]])
    if bias is not None:
        scores += bias[:, :, rows, columns]
    if masked:  # adding is faster than masked_fill_
        scores += torch.where(mask.matrix(rows, columns), 0, -torch.inf)
    return scores


def prepare(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Widen, scale the queries, and give each query head its keys and values."""
    heads, scale = q.shape[1], 1 / math.sqrt(q.shape[-1])
    q, k, v = safe_to_multiply(q), safe_to_multiply(k), at_least_float32(v)
    q *= scale  # our own copy
    return q, share_kv_heads(k, heads), share_kv_heads(v, heads)


def _exp_(x: Tensor) -> Tensor:
    """Compute exp in place, by way of base 2, which a CPU does twice as fast."""
    return x.mul_(math.log2(math.e)).exp2_()


def _add_product_(acc: Tensor, a: Tensor, b: Tensor) -> None:
    """Add a @ b to acc in one operation, for which batch and heads become one axis."""
    acc.flatten(0, 1).baddbmm_(a.flatten(0, 1), b.flatten(0, 1))


def flash_forward(
    q: Float[Tensor, "batch heads query dim"],
    k: Float[Tensor, "batch kv_heads key dim"],
    v: Float[Tensor, "batch kv_heads key value_dim"],
    mask: Mask,
    bias: Real[Tensor, "batch heads query key"] | None = None,
    tile: int = TILE,
) -> tuple[Float[Tensor, "batch heads query value_dim"], Tensor]:
    """Return the output, and each query's logsumexp of its scores."""
    output = v.new_empty((*q.shape[:3], v.shape[3]))
    q, k, v = prepare(q, k, v)
    logsumexp, buffer = torch.empty_like(q[..., :1]), tile_buffer(q, k, tile)
    for rows, row_of_tiles in tiles(mask, tile):
        row_max = torch.full_like(q[:, :, rows, :1], torch.finfo(q.dtype).min)
        row_sum = torch.zeros_like(row_max)
        acc = v.new_zeros(output[:, :, rows].shape)
        for columns, masked in row_of_tiles:
            scores = tile_scores(q, k, bias, mask, (rows, columns, masked), buffer)
            tile_max = scores.amax(dim=-1, keepdim=True)
            new_max = torch.maximum(row_max, tile_max)
            rescale = torch.exp(row_max - new_max)
            exps = _exp_(scores.sub_(new_max))  # a final _ means "in place"
            row_sum = rescale * row_sum + exps.sum(dim=-1, keepdim=True)
            _add_product_(acc.mul_(rescale), exps, v[:, :, columns])
            row_max = new_max
        row_sum = torch.where(row_sum == 0, 1, row_sum)  # all keys masked: avoid 0 / 0
        output[:, :, rows] = acc / row_sum
        logsumexp[:, :, rows] = row_max + torch.log(row_sum)
    return output, logsumexp


def flash_backward(
    d_output: Float[Tensor, "batch heads query value_dim"],
    inputs: tuple[Tensor, Tensor, Tensor],
    results: tuple[Tensor, Tensor],
    mask: Mask,
    bias: Real[Tensor, "batch heads query key"] | None = None,
    tile: int = TILE,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """Return the gradients of q, k, v and bias, from flash_forward's inputs and results."""
    (q, k, v), (output, logsumexp) = prepare(*inputs), results
    d_output = at_least_float32(d_output)
    d_q, d_k, d_v = torch.zeros_like(q), torch.zeros_like(k), torch.zeros_like(v)
    d_bias = None if bias is None else torch.zeros_like(bias)
    # Softmax needs the sum of weights * d_weights over a whole row, which is this:
    delta = torch.sum(d_output * output, dim=-1, keepdim=True)
    buffer = tile_buffer(q, k, tile)
    for rows, row_of_tiles in tiles(mask, tile):
        for columns, masked in row_of_tiles:
            scores = tile_scores(q, k, bias, mask, (rows, columns, masked), buffer)
            q_tile, k_tile = (..., rows, slice(None)), (..., columns, slice(None))
            weights = _exp_(scores.sub_(logsumexp[q_tile]))
            d_weights = d_output[q_tile] @ v[k_tile].mT
            d_scores = d_weights.sub_(delta[q_tile]).mul_(weights)
            d_v[k_tile] += weights.mT @ d_output[q_tile]
            d_k[k_tile] += d_scores.mT @ q[q_tile]
            d_q[q_tile] += d_scores @ k[k_tile]
            if d_bias is not None:
                d_bias[:, :, rows, columns] = d_scores
    kv_heads, dtypes = inputs[1].shape[1], [each.dtype for each in inputs]
    d_q = (d_q / math.sqrt(q.shape[-1])).to(dtypes[0])
    d_k, d_v = sum_groups(d_k, kv_heads), sum_groups(d_v, kv_heads)
    return d_q, d_k.to(dtypes[1]), d_v.to(dtypes[2]), d_bias


class Tiled(torch.autograd.Function):
    """Tells autograd to call our backward pass, and to keep no tile for it."""

    @staticmethod
    def forward(
        ctx: Any,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        bias: Tensor | None,
        mask: Mask,
        tile: int,
    ) -> Tensor:
        with full_precision(q.device):
            output, logsumexp = flash_forward(q, k, v, mask, bias, tile)
        ctx.save_for_backward(q, k, v, bias, output, logsumexp)
        ctx.mask, ctx.tile = mask, tile
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, bias, output, logsumexp = ctx.saved_tensors
        with full_precision(q.device):
            gradients = flash_backward(
                d_output, (q, k, v), (output, logsumexp), ctx.mask, bias, ctx.tile
            )
        return *gradients, None, None


def best_flash(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Mask,
    bias: Tensor | None = None,
    tile: int = TILE,
) -> Tensor:
    """Run the Triton kernel if it suits the job and the machine, and these tiles if not."""
    if kernels.is_best(q, k, v, bias):
        return kernels.attention(q, k, v, mask)
    return Tiled.apply(q, k, v, bias, mask, tile)
