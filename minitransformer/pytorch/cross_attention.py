"""Cross-attention, and the decoder block of an encoder-decoder (chapters 03 and 08)."""

from dataclasses import dataclass, replace
from typing import Any

from jaxtyping import Float
from torch import Tensor

from minitransformer.config import AttentionConfig, Config
from minitransformer.pytorch.backends import with_dropout
from minitransformer.pytorch.block import Block
from minitransformer.pytorch.kv_cache import KeyValues
from minitransformer.pytorch.layout import Layout, Mask
from minitransformer.pytorch.multi_head import (
    MultiHeadAttention,
    merge_heads,
    split_heads,
)
from minitransformer.pytorch.norms import make_norm
from minitransformer.pytorch.positions import Positions


@dataclass(frozen=True)
class Source:
    """Holds the encoder's output, to which the decoder attends."""

    hidden: Float[Tensor, "batch time width"]
    layout: Layout

    def row(self, index: int) -> "Source":
        one = slice(index, index + 1)
        return Source(
            self.hidden[one],
            Layout(self.layout.positions[one], self.layout.documents[one]),
        )


class CrossAttention(MultiHeadAttention):
    """Takes its queries from one sequence, and its keys and values from another."""

    def __init__(self, width: int, config: AttentionConfig) -> None:
        super().__init__(
            width, replace(config, causal=False, window=None, qk_norm=False)
        )

    def project_source(self, source: Source) -> KeyValues:
        """Return the source's keys and values, which generation computes only once."""
        k = split_heads(self.key(source.hidden), self.config.kv_heads)
        v = split_heads(self.value(source.hidden), self.config.kv_heads)
        return KeyValues(k, v, source.layout)

    def forward(  # type: ignore[override]
        self, x: Float[Tensor, "batch time width"], layout: Layout, state: KeyValues
    ) -> Float[Tensor, "batch time width"]:
        """Attend to the keys and values that `project_source` gave, passed as `state`."""
        q = split_heads(self.query(x), self.config.heads)
        mask = Mask(layout, state.layout)  # it hides only the padding
        heads = with_dropout(self.kernel, self.dropout)(q, state.k, state.v, mask, None)
        return self.output(merge_heads(heads))


class CrossBlock(Block):
    """Runs self-attention, then cross-attention, and then the MLP."""

    def __init__(self, config: Config, positions: Positions, kind: str) -> None:
        super().__init__(config, positions, kind)
        self.cross = CrossAttention(config.width, config.attention)
        self.cross_norm = make_norm(config.width, config.norm)

    def forward(  # type: ignore[override]
        self,
        x: Float[Tensor, "batch time width"],
        layout: Layout,
        source: Source,
        state: tuple[Any, KeyValues] | None = None,
    ) -> Float[Tensor, "batch time width"]:
        cache, kv = state or (None, self.cross.project_source(source))
        if self.norm_first:
            x = x + self.dropout(self.mixer(self.mixer_norm(x), layout, cache))
            x = x + self.dropout(self.cross(self.cross_norm(x), layout, kv))
            return x + self.dropout(self.feed_forward(self.mlp_norm(x), layout))
        x = self.mixer_norm(x + self.dropout(self.mixer(x, layout, cache)))
        x = self.cross_norm(x + self.dropout(self.cross(x, layout, kv)))
        return self.mlp_norm(x + self.dropout(self.feed_forward(x, layout)))
