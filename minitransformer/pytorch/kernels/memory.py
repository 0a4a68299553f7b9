"""Moving tiles between the GPU's HBM and its SRAM.

A tensor arrives as its address, its number of tokens and its four strides. Names in
capitals are fixed when the kernel is compiled, so an `if` on one of them costs nothing.
"""

import triton
import triton.language as tl


@triton.jit
def as_int64(index):
    """Widen to 64 bits, since a tensor may have more than 2^31 entries."""
    return tl.cast(index, tl.int64)


@triton.jit
def one_head(tensor, batch, head):
    address, tokens, per_text, per_head, per_token, per_feature = tensor
    address += as_int64(batch) * per_text + as_int64(head) * per_head
    return address, tokens, per_token, per_feature


@triton.jit
def locate(tensor, start, ROWS: tl.constexpr, DIM: tl.constexpr):
    """Return a tile's addresses, and which of them lie within the tensor."""
    address, tokens, per_token, per_feature = tensor
    PADDED_DIM: tl.constexpr = max(16, triton.next_power_of_2(DIM))  # as tl.dot needs
    rows, columns = tl.arange(0, ROWS)[:, None], tl.arange(0, PADDED_DIM)[None, :]
    corner = address + as_int64(start) * per_token
    addresses = corner + (rows * per_token + columns * per_feature)
    return addresses, start + rows < tokens, columns < DIM


@triton.jit
def load(tensor, start, ROWS: tl.constexpr, DIM: tl.constexpr, EDGE: tl.constexpr):
    """Fetch ROWS tokens. A tile that may reach past the EDGE is filled up with zeros."""
    addresses, rows, columns = locate(tensor, start, ROWS, DIM)
    return tl.load(addresses, (rows & columns) if EDGE else columns, 0.0)


@triton.jit
def store(tensor, start, tile, DIM: tl.constexpr):
    addresses, rows, columns = locate(tensor, start, tile.shape[0], DIM)
    tl.store(addresses, tile.to(addresses.dtype.element_ty), rows & columns)


@triton.jit
def load_layout(layout, batch, start, ROWS: tl.constexpr):
    """Fetch the positions and documents of ROWS tokens. Past the edge is document -1."""
    positions, documents, stride, tokens = layout
    index = start + tl.arange(0, ROWS)
    return (
        tl.load(positions + batch * stride + index, index < tokens, 0),
        tl.load(documents + batch * stride + index, index < tokens, -1),
    )


@triton.jit
def apply_mask(scores, gap, same_document, CAUSAL: tl.constexpr, WINDOW: tl.constexpr):
    """Apply Mask.matrix's rule. The gap is the query's position minus the key's."""
    allowed = same_document
    if CAUSAL:
        allowed &= gap >= 0
    if WINDOW:
        allowed &= gap < WINDOW
    return tl.where(allowed, scores, -float("inf"))


@triton.jit
def loop_bounds(plan, batch, tile, PART: tl.constexpr):
    """Return where one of a program's three loops starts and stops: see make_bounds."""
    address, stride = plan
    bounds = address + batch * stride + 4 * tile + PART
    return tl.load(bounds), tl.load(bounds + 1)
