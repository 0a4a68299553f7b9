"""The forward pass. One program takes one tile of one head's queries past all keys."""

import triton
import triton.language as tl

from minitransformer.pytorch.kernels.memory import (
    apply_mask,
    as_int64,
    load,
    load_layout,
    loop_bounds,
    one_head,
    store,
)

LOG2_E = tl.constexpr(1.4426950408889634)  # exp(x) = exp2(x * LOG2_E), which is faster


@triton.jit
def base_2_factor(row_max, scale):
    """Return the factor that turns a row's scores into exponents of 2.

    Past 2^28, the rounding error of row_max * factor could itself overflow a float16
    weight. There any lower score is so far below the maximum that it has no weight
    left, so a larger factor gives the same softmax. We take 2, which never rounds.
    """
    factor = scale * LOG2_E
    return tl.where(tl.abs(row_max) < 2.0**28 / factor, factor, 2.0)


@triton.jit
def forward(
    Q, K, V, Output, LogSumExp, queries, keys, plan, scale,
    HEADS: tl.constexpr, GROUP: tl.constexpr, DIM: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    CAUSAL: tl.constexpr, WINDOW: tl.constexpr,
):  # fmt: skip
    # 1. Who am I? Late tiles have the most keys to read, so they go first.
    tile = tl.num_programs(0) - 1 - tl.program_id(0)
    head, batch, row = tl.program_id(1), tl.program_id(2), tile * ROWS
    k_head, v_head = (
        one_head(K, batch, head // GROUP),
        one_head(V, batch, head // GROUP),
    )

    # 2. These stay in SRAM and registers from start to end.
    q = load(one_head(Q, batch, head), row, ROWS, DIM, True)
    q_position, q_document = load_layout(queries, batch, row, ROWS)
    row_max = tl.full([ROWS], -1e38, tl.float32)
    shift = row_max * base_2_factor(row_max, scale)
    row_sum = tl.zeros([ROWS], tl.float32)
    acc = tl.zeros(q.shape, tl.float32)

    # 3. Three loops: tiles that need a mask, whole tiles, and masked ones again.
    for PART in tl.static_range(3):
        first, stop = loop_bounds(plan, batch, tile, PART)
        for column in range(first * COLUMNS, stop * COLUMNS, COLUMNS):
            k = load(k_head, column, COLUMNS, DIM, PART != 1)
            scores = tl.dot(q, k.T, input_precision="ieee")
            if PART != 1:
                k_position, k_document = load_layout(keys, batch, column, COLUMNS)
                gap = q_position[:, None] - k_position[None, :]
                same = q_document[:, None] == k_document[None, :]
                scores = apply_mask(scores, gap, same, CAUSAL, WINDOW)

            # 4. The online softmax. fma(a, b, c) is a * b + c in one instruction.
            row_max = tl.maximum(row_max, tl.max(scores, axis=1))
            factor = base_2_factor(row_max, scale)
            new_shift = row_max * factor
            rescale = tl.exp2(shift - new_shift)
            exps = tl.exp2(tl.fma(scores, factor[:, None], -new_shift[:, None]))
            row_sum = row_sum * rescale + tl.sum(exps, axis=1)
            v = load(v_head, column, COLUMNS, DIM, PART != 1)
            acc = tl.dot(
                exps.to(v.dtype), v, acc * rescale[:, None], input_precision="ieee"
            )
            shift = new_shift

    # 5. Write the output, and one number a query for the backward pass, unscaled.
    row_sum = tl.where(row_sum == 0, 1, row_sum)
    store(one_head(Output, batch, head), row, acc / row_sum[:, None], DIM)
    # The maximum's own term should be 1, and is not quite, since shift was rounded.
    row_sum /= tl.exp2(tl.fma(row_max, base_2_factor(row_max, scale), -shift))
    q_tile, tokens = row + tl.arange(0, ROWS), Q[1]
    logsumexp = LogSumExp + as_int64(batch * HEADS + head) * tokens
    tl.store(logsumexp + q_tile, row_max + tl.log(row_sum) / scale, q_tile < tokens)
