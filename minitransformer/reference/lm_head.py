"""The LM head: from a last hidden state to a logit for every token (chapter 08).

It is also called the unembedding. A model keeps it as `readout`.
"""

import numpy as np
from jaxtyping import Float
from numpy import ndarray as Array

from minitransformer.config import Config
from minitransformer.reference.embeddings import Embedding
from minitransformer.reference.linear import Linear
from minitransformer.reference.mlp import get_activation
from minitransformer.reference.norms import make_norm


class LMHead:
    """Takes a dot product with each row of its own table or, if tied, of the embeddings."""

    def __init__(self, config: Config, tied: bool) -> None:
        self.table = None if tied else Embedding(config.vocab_size, config.width)

    def __call__(
        self, hidden: Float[Array, "batch time width"], embeddings: Embedding
    ) -> Float[Array, "batch time vocab"]:
        return hidden @ (self.table or embeddings).weight.T


class MaskedLMHead(LMHead):
    """Runs one more small layer before the LM head, as a masked language model does."""

    def __init__(self, config: Config, tied: bool) -> None:
        super().__init__(config, tied)
        self.linear = Linear(config.width, config.width)
        self.activation = get_activation(config.mlp.activation)
        self.norm = make_norm(config.width, config.norm)
        self.bias = np.zeros(config.vocab_size, np.float32)

    def __call__(
        self, hidden: Float[Array, "batch time width"], embeddings: Embedding
    ) -> Float[Array, "batch time vocab"]:
        transformed = self.norm(self.activation(self.linear(hidden)))
        return super().__call__(transformed, embeddings) + self.bias


def make_lm_head(config: Config) -> LMHead | None:
    if config.readout is None:
        return None
    kind = MaskedLMHead if config.readout.refine else LMHead
    return kind(config, config.readout.tied)
