"""The block that a Transformer repeats (chapters 03 and 05)."""

from collections.abc import Callable
from typing import Any

from jaxtyping import Float
from torch import Tensor, nn

from minitransformer.config import Config
from minitransformer.pytorch.layout import Layout
from minitransformer.pytorch.mixers import make_mixer
from minitransformer.pytorch.mlp import make_mlp
from minitransformer.pytorch.moe import MixtureOfExperts
from minitransformer.pytorch.norms import make_norm
from minitransformer.pytorch.positions import Positions
from minitransformer.pytorch.regularisation import Dropout

Layer = Callable[..., Tensor]


class Block(nn.Module):
    """Adds a token mixer, usually attention, and then an MLP to the residual stream."""

    def __init__(
        self,
        config: Config,
        positions: Positions | None = None,
        kind: str = "attention",
    ) -> None:
        super().__init__()
        self.norm_first = config.norm.placement == "pre"
        self.mixer = make_mixer(config, positions or Positions(), kind)
        self.mixer_norm = make_norm(config.width, config.norm)
        self.mlp: Layer = (
            MixtureOfExperts(config.width, config.mlp, config.experts)
            if config.experts
            else make_mlp(config.width, config.mlp)
        )
        self.mlp_norm = make_norm(config.width, config.norm)
        self.dropout = Dropout(config.dropout)

    def forward(
        self,
        x: Float[Tensor, "batch time width"],
        layout: Layout,
        state: Any = None,
    ) -> Float[Tensor, "batch time width"]:
        if self.norm_first:  # pre-norm: normalise what each sublayer reads
            x = x + self.dropout(self.mixer(self.mixer_norm(x), layout, state))
            return x + self.dropout(self.feed_forward(self.mlp_norm(x), layout))
        # post-norm: normalise each sum
        x = self.mixer_norm(x + self.dropout(self.mixer(x, layout, state)))
        return self.mlp_norm(x + self.dropout(self.feed_forward(x, layout)))

    def feed_forward(self, x: Tensor, layout: Layout) -> Tensor:
        """Call the MLP. Experts also get the layout, so that they can skip padding."""
        sparse = isinstance(self.mlp, MixtureOfExperts)
        return self.mlp(x, layout) if sparse else self.mlp(x)
