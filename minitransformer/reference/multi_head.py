"""Multi-head self-attention (chapter 03)."""

from typing import Any

from jaxtyping import Float
from numpy import ndarray as Array

from minitransformer.config import AttentionConfig
from minitransformer.reference.backends import Kernel, plain, with_dropout
from minitransformer.reference.kv_cache import KeyValues, make_cache
from minitransformer.reference.layout import Layout, Mask
from minitransformer.reference.linear import Linear
from minitransformer.reference.norms import QKNorm
from minitransformer.reference.positions import Positions
from minitransformer.reference.regularisation import Dropout


def split_heads(
    x: Float[Array, "batch time width"], heads: int
) -> Float[Array, "batch heads time dim"]:
    """Cut each token's vector into one slice for each head."""
    batch, time, width = x.shape
    sliced = x.reshape(batch, time, heads, width // heads)
    return sliced.swapaxes(1, 2)


def merge_heads(
    x: Float[Array, "batch heads time dim"],
) -> Float[Array, "batch time width"]:
    """Concatenate each token's slices again."""
    batch, heads, time, dim = x.shape
    return x.swapaxes(1, 2).reshape(batch, time, heads * dim)


class MultiHeadAttention:
    """Runs several heads of attention, and joins them by an output projection.

    `transformers` calls the four linear layers q_proj, k_proj, v_proj and o_proj.
    """

    def __init__(
        self, width: int, config: AttentionConfig, positions: Positions | None = None
    ) -> None:
        self.config = config
        self.query = Linear(width, config.heads * config.head_size, config.bias)
        self.key = Linear(width, config.kv_heads * config.head_size, config.bias)
        self.value = Linear(width, config.kv_heads * config.head_size, config.bias)
        output_bias = config.bias and config.output_bias
        self.output = Linear(config.heads * config.head_size, width, output_bias)
        self.qk_norm = QKNorm(config) if config.qk_norm else None
        self.positions = positions or Positions()
        self.kernel: Kernel = plain
        self.dropout = Dropout(config.dropout) if config.dropout else None

    def project(
        self, x: Float[Array, "batch time width"], layout: Layout, state: Any
    ) -> tuple[Array, Array, Array]:
        """Return q, k and v, each (batch, heads, time, dim)."""
        q = split_heads(self.query(x), self.config.heads)
        k = split_heads(self.key(x), self.config.kv_heads)
        v = split_heads(self.value(x), self.config.kv_heads)
        return q, k, v

    def __call__(
        self,
        x: Float[Array, "batch time width"],
        layout: Layout,
        state: Any = None,
    ) -> Float[Array, "batch time width"]:
        """Mix the tokens. During generation, `state` is a KV cache."""
        q, k, v = self.project(x, layout, state)
        if self.qk_norm:
            q, k = self.qk_norm(q, k)
        q, k = self.positions.rotate_qk(q, k, layout)

        kv = KeyValues(k, v, layout)
        if state:  # the cache puts the earlier tokens before these
            kv = state.update(kv)

        mask = Mask(layout, kv.layout, self.config.causal, self.config.window)
        bias = self.positions.bias(q, layout, kv.layout)
        kernel = with_dropout(self.kernel, self.dropout)
        heads = kernel(q, kv.k, kv.v, mask, bias)  # softmax(q kᵀ / √dim) v
        return self.output(merge_heads(heads))

    def new_state(self, max_length: int, rolling: bool) -> Any:
        """Return an empty KV cache (chapter 13), or None if the layer is not causal."""
        window = self.config.window if rolling else None
        return make_cache(max_length, window) if self.config.causal else None
