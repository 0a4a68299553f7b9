"""The LM head: from a last hidden state to a logit for every token (chapter 08).

It is also called the unembedding. A model keeps it as `readout`.
"""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from minitransformer.config import Config
from minitransformer.pytorch.embeddings import Embedding
from minitransformer.pytorch.mlp import get_activation
from minitransformer.pytorch.norms import make_norm


class LMHead(nn.Module):
    """Takes a dot product with each row of its own table or, if tied, of the embeddings."""

    def __init__(self, config: Config, tied: bool) -> None:
        super().__init__()
        self.table = None if tied else Embedding(config.vocab_size, config.width)

    def forward(
        self, hidden: Float[Tensor, "batch time width"], embeddings: Embedding
    ) -> Float[Tensor, "batch time vocab"]:
        return hidden @ (self.table or embeddings).weight.T


class MaskedLMHead(LMHead):
    """Runs one more small layer before the LM head, as a masked language model does."""

    def __init__(self, config: Config, tied: bool) -> None:
        super().__init__(config, tied)
        self.linear = nn.Linear(config.width, config.width)
        self.activation = get_activation(config.mlp.activation)
        self.norm = make_norm(config.width, config.norm)
        self.bias = nn.Parameter(torch.zeros(config.vocab_size))

    def forward(
        self, hidden: Float[Tensor, "batch time width"], embeddings: Embedding
    ) -> Float[Tensor, "batch time vocab"]:
        transformed = self.norm(self.activation(self.linear(hidden)))
        return super().forward(transformed, embeddings) + self.bias


def make_lm_head(config: Config) -> LMHead | None:
    if config.readout is None:
        return None
    kind = MaskedLMHead if config.readout.refine else LMHead
    return kind(config, config.readout.tied)
