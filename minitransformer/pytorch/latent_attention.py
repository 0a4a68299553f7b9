"""Multi-head latent attention, MLA (DeepSeek-AI, 2024; chapter 14)."""

import math

import torch
from jaxtyping import Float
from torch import Tensor, nn

from minitransformer.config import AttentionConfig, NormConfig
from minitransformer.pytorch.backends import Kernel, plain, with_dropout
from minitransformer.pytorch.kv_cache import KeyValues, KVCache, make_cache
from minitransformer.pytorch.layout import Layout, Mask
from minitransformer.pytorch.multi_head import merge_heads, split_heads
from minitransformer.pytorch.norms import RMSNorm
from minitransformer.pytorch.positions import Positions
from minitransformer.pytorch.regularisation import Dropout


class DownProjection(nn.Module):
    """Projects down to a latent of a few features, and normalises it."""

    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.down = nn.Linear(width, rank, bias=False)
        self.norm = RMSNorm(rank, NormConfig(eps=1e-6))

    def forward(self, x: Float[Tensor, "... width"]) -> Float[Tensor, "... rank"]:
        return self.norm(self.down(x))


class LatentAttention(nn.Module):
    """Makes every head's keys and values from one latent vector.

    RoPE cannot pass through that, so it gets a small key of its own, for all the heads.
    """

    def __init__(
        self, width: int, config: AttentionConfig, positions: Positions
    ) -> None:
        super().__init__()
        assert config.latent
        latent, heads, size = config.latent, config.heads, config.head_size
        self.config, self.positions = config, positions
        self.squeeze_query = (
            DownProjection(width, latent.query_rank) if latent.query_rank else None
        )
        self.query = nn.Linear(
            latent.query_rank or width, heads * (size + latent.rope_size), bias=False
        )
        self.squeeze = DownProjection(width, latent.rank)
        self.rotary_key = nn.Linear(width, latent.rope_size, bias=False)
        self.key = nn.Linear(latent.rank, heads * size, bias=False)
        self.value = nn.Linear(latent.rank, heads * size, bias=False)
        self.output = nn.Linear(heads * size, width, bias=False)
        self.kernel: Kernel = plain
        self.dropout = Dropout(config.dropout) if config.dropout else None

    def project(
        self, x: Float[Tensor, "batch time width"], layout: Layout
    ) -> tuple[Tensor, Tensor, KeyValues]:
        """Return the queries without and with RoPE, and all that is cached."""
        q = self.query(self.squeeze_query(x) if self.squeeze_query else x)
        q, size = split_heads(q, self.config.heads), self.config.head_size
        k_rope, latent = self.rotary_key(x)[:, None], self.squeeze(x)[:, None]
        q_rope, k_rope = self.positions.rotate_qk(q[..., size:], k_rope, layout)
        return q[..., :size], q_rope, KeyValues(k_rope, latent, layout)

    def forward(
        self,
        x: Float[Tensor, "batch time width"],
        layout: Layout,
        state: KVCache | None = None,
    ) -> Float[Tensor, "batch time width"]:
        q_content, q_rope, kv = self.project(x, layout)
        if state:
            kv = state.update(kv)
        mask = Mask(layout, kv.layout, self.config.causal, self.config.window)
        attend = self.absorb if state else self.expand
        return self.output(merge_heads(attend(q_content, q_rope, kv.k, kv.v, mask)))

    def expand(
        self,
        q_content: Tensor,
        q_rope: Tensor,
        k_rope: Tensor,
        latent: Tensor,
        mask: Mask,
    ) -> Tensor:
        """Make keys and values for every head, and run ordinary attention."""
        heads = self.config.heads
        k_content = split_heads(self.key(latent[:, 0]), heads)
        q = torch.cat([q_content, q_rope], dim=-1)
        k = torch.cat([k_content, k_rope.expand(-1, heads, -1, -1)], dim=-1)
        v = split_heads(self.value(latent[:, 0]), heads)
        return with_dropout(self.kernel, self.dropout)(q, k, v, mask, None)

    def absorb(
        self,
        q_content: Tensor,
        q_rope: Tensor,
        k_rope: Tensor,
        latent: Tensor,
        mask: Mask,
    ) -> Tensor:
        """Attend to the latents themselves: q · (W c) is (q W) · c."""
        shape = (self.config.heads, self.config.head_size, -1)
        w_key, w_value = (
            self.key.weight.reshape(shape),
            self.value.weight.reshape(shape),
        )
        q = torch.cat([q_content @ w_key, q_rope], dim=-1)
        # The kernel will divide by the root of this q's size, and not of the true one's.
        q = q * math.sqrt(q.shape[-1] / (q_content.shape[-1] + q_rope.shape[-1]))
        k = torch.cat([latent, k_rope], dim=-1)
        return self.kernel(q, k, latent, mask, None) @ w_value.mT

    def new_state(self, max_length: int, rolling: bool) -> KVCache | None:
        window = self.config.window if rolling else None
        return make_cache(max_length, window) if self.config.causal else None
