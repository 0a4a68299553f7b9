"""The block that a Transformer repeats (chapters 03 and 05)."""

from collections.abc import Callable
from typing import Any

from jaxtyping import Float
from numpy import ndarray as Array

from minitransformer.config import Config
from minitransformer.reference.layout import Layout
from minitransformer.reference.mixers import make_mixer
from minitransformer.reference.mlp import make_mlp
from minitransformer.reference.moe import MixtureOfExperts
from minitransformer.reference.norms import make_norm
from minitransformer.reference.positions import Positions
from minitransformer.reference.regularisation import Dropout

Layer = Callable[..., Array]


class Block:
    """Adds a token mixer, usually attention, and then an MLP to the residual stream."""

    def __init__(
        self,
        config: Config,
        positions: Positions | None = None,
        kind: str = "attention",
    ) -> None:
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

    def __call__(
        self,
        x: Float[Array, "batch time width"],
        layout: Layout,
        state: Any = None,
    ) -> Float[Array, "batch time width"]:
        if self.norm_first:  # pre-norm: normalise what each sublayer reads
            x = x + self.dropout(self.mixer(self.mixer_norm(x), layout, state))
            return x + self.dropout(self.feed_forward(self.mlp_norm(x), layout))
        # post-norm: normalise each sum
        x = self.mixer_norm(x + self.dropout(self.mixer(x, layout, state)))
        return self.mlp_norm(x + self.dropout(self.feed_forward(x, layout)))

    def feed_forward(self, x: Array, layout: Layout) -> Array:
        """Call the MLP. Experts also get the layout, so that they can skip padding."""
        sparse = isinstance(self.mlp, MixtureOfExperts)
        return self.mlp(x, layout) if sparse else self.mlp(x)
