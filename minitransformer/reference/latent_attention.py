"""Multi-head latent attention, MLA (DeepSeek-AI, 2024; chapter 14)."""

import math

import numpy as np
from jaxtyping import Float
from numpy import ndarray as Array

from minitransformer.config import AttentionConfig, NormConfig
from minitransformer.reference.backends import Kernel, plain, with_dropout
from minitransformer.reference.kv_cache import KeyValues, KVCache, make_cache
from minitransformer.reference.layout import Layout, Mask
from minitransformer.reference.linear import Linear
from minitransformer.reference.multi_head import merge_heads, split_heads
from minitransformer.reference.norms import RMSNorm
from minitransformer.reference.positions import Positions
from minitransformer.reference.regularisation import Dropout


class DownProjection:
    """Projects down to a latent of a few features, and normalises it."""

    def __init__(self, width: int, rank: int) -> None:
        self.down = Linear(width, rank, bias=False)
        self.norm = RMSNorm(rank, NormConfig(eps=1e-6))

    def __call__(self, x: Float[Array, "... width"]) -> Float[Array, "... rank"]:
        return self.norm(self.down(x))


class LatentAttention:
    """Makes every head's keys and values from one latent vector.

    RoPE cannot pass through that, so it gets a small key of its own, for all the heads.
    """

    def __init__(
        self, width: int, config: AttentionConfig, positions: Positions
    ) -> None:
        assert config.latent
        latent, heads, size = config.latent, config.heads, config.head_size
        self.config, self.positions = config, positions
        self.squeeze_query = (
            DownProjection(width, latent.query_rank) if latent.query_rank else None
        )
        self.query = Linear(
            latent.query_rank or width, heads * (size + latent.rope_size), bias=False
        )
        self.squeeze = DownProjection(width, latent.rank)
        self.rotary_key = Linear(width, latent.rope_size, bias=False)
        self.key = Linear(latent.rank, heads * size, bias=False)
        self.value = Linear(latent.rank, heads * size, bias=False)
        self.output = Linear(heads * size, width, bias=False)
        self.kernel: Kernel = plain
        self.dropout = Dropout(config.dropout) if config.dropout else None

    def project(
        self, x: Float[Array, "batch time width"], layout: Layout
    ) -> tuple[Array, Array, KeyValues]:
        """Return the queries without and with RoPE, and all that is cached."""
        q = self.query(self.squeeze_query(x) if self.squeeze_query else x)
        q, size = split_heads(q, self.config.heads), self.config.head_size
        k_rope, latent = self.rotary_key(x)[:, None], self.squeeze(x)[:, None]
        q_rope, k_rope = self.positions.rotate_qk(q[..., size:], k_rope, layout)
        return q[..., :size], q_rope, KeyValues(k_rope, latent, layout)

    def __call__(
        self,
        x: Float[Array, "batch time width"],
        layout: Layout,
        state: KVCache | None = None,
    ) -> Float[Array, "batch time width"]:
        q_content, q_rope, kv = self.project(x, layout)
        if state:
            kv = state.update(kv)
        mask = Mask(layout, kv.layout, self.config.causal, self.config.window)
        attend = self.absorb if state else self.expand
        return self.output(merge_heads(attend(q_content, q_rope, kv.k, kv.v, mask)))

    def expand(
        self, q_content: Array, q_rope: Array, k_rope: Array, latent: Array, mask: Mask
    ) -> Array:
        """Make keys and values for every head, and run ordinary attention."""
        heads = self.config.heads
        k_content = split_heads(self.key(latent[:, 0]), heads)
        q = np.concatenate([q_content, q_rope], axis=-1)
        k = np.concatenate([k_content, np.repeat(k_rope, heads, axis=1)], axis=-1)
        v = split_heads(self.value(latent[:, 0]), heads)
        return with_dropout(self.kernel, self.dropout)(q, k, v, mask, None)

    def absorb(
        self, q_content: Array, q_rope: Array, k_rope: Array, latent: Array, mask: Mask
    ) -> Array:
        """Attend to the latents themselves: q · (W c) is (q W) · c."""
        shape = (self.config.heads, self.config.head_size, -1)
        w_key, w_value = (
            self.key.weight.reshape(shape),
            self.value.weight.reshape(shape),
        )
        q = np.concatenate([q_content @ w_key, q_rope], axis=-1)
        # The kernel will divide by the root of this q's size, and not of the true one's.
        q = q * math.sqrt(q.shape[-1] / (q_content.shape[-1] + q_rope.shape[-1]))
        k = np.concatenate([latent, k_rope], axis=-1)
        return self.kernel(q, k, latent, mask, None) @ w_value.mT

    def new_state(self, max_length: int, rolling: bool) -> KVCache | None:
        window = self.config.window if rolling else None
        return make_cache(max_length, window) if self.config.causal else None
