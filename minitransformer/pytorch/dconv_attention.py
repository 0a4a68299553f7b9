"""Primer's attention: a depthwise convolution after Q, K and V (So et al., 2021; chapter 18)."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from minitransformer.common.generation.states import DConvCache
from minitransformer.common.validation.mixers import check_unbroken
from minitransformer.config import AttentionConfig
from minitransformer.pytorch.convolution import Convolution, ConvState
from minitransformer.pytorch.layout import Layout
from minitransformer.pytorch.multi_head import MultiHeadAttention, split_heads
from minitransformer.pytorch.positions import Positions


class DConvAttention(MultiHeadAttention):
    """Convolves each query, key and value with those of the tokens just before it."""

    def __init__(
        self, width: int, config: AttentionConfig, positions: Positions
    ) -> None:
        super().__init__(width, config, positions)
        assert config.convolution
        channels = (config.heads + 2 * config.kv_heads) * config.head_size
        self.convolution = Convolution(channels, config.convolution)

    def project(
        self, x: Float[Tensor, "batch time width"], layout: Layout, state: Any
    ) -> tuple[Tensor, Tensor, Tensor]:
        check_unbroken(layout)
        heads, kv_heads = self.config.heads, self.config.kv_heads
        qkv = torch.cat([self.query(x), self.key(x), self.value(x)], dim=-1)
        qkv = self.convolution(qkv, layout.positions, state and state.conv_state)
        sizes = [n * self.config.head_size for n in (heads, kv_heads, kv_heads)]
        q, k, v = qkv.split(sizes, dim=-1)
        return split_heads(q, heads), split_heads(k, kv_heads), split_heads(v, kv_heads)

    def new_state(self, max_length: int, rolling: bool) -> DConvCache | None:
        cache = super().new_state(max_length, rolling)
        rows = len(self.convolution.weight) - 1 if rolling else max_length
        return DConvCache(cache, ConvState(rows)) if cache else None
