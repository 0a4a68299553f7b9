"""From whole numbers to vectors (chapter 01)."""

import torch
import torch.nn.functional as F
from jaxtyping import Float, Integer
from torch import Tensor, nn


class Embedding(nn.Module):
    """Looks up one learned vector for each id."""

    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(rows, width).div_(width**0.5))

    def forward(self, ids: Integer[Tensor, "*shape"]) -> Float[Tensor, "*shape width"]:
        # self.weight[ids], with a faster backward pass
        return F.embedding(ids.long(), self.weight)
