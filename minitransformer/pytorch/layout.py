"""Where each token stands, and so which tokens it may read (chapters 03 and 10)."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Integer
from torch import Tensor

EVERY = slice(None)


@dataclass(frozen=True, eq=False)
class Layout:
    """Holds each token's document, and its position there. Padding is document 0."""

    positions: Integer[Tensor, "batch time"]
    documents: Integer[Tensor, "batch time"]

    def __getitem__(self, tokens: slice) -> "Layout":
        return Layout(self.positions[:, tokens], self.documents[:, tokens])

    def shift(self, offset: int | Integer[Tensor, "batch 1"]) -> "Layout":
        """Return the layout of the same tokens, `offset` positions later."""
        return Layout(self.positions + offset, self.documents)


def make_layout(mask: Bool[Tensor, "batch time"]) -> Layout:
    """Lay out one document in each row, from a mask that is False on padding."""
    # Counting real tokens makes a text start at 0 even when it is padded on the left.
    positions = (mask.cumsum(dim=1) - 1).clamp(min=0)
    return Layout(positions, documents=mask.long())


def packed_layout(documents: Integer[Tensor, "batch time"]) -> Layout:
    """Lay out several documents in a row. One begins wherever the number changes."""
    index = torch.arange(documents.shape[1], device=documents.device)
    begins = (documents != documents.roll(1, dims=1)) | (index == 0)
    start = (index * begins).cummax(dim=1).values
    return Layout(index - start, begins.cumsum(dim=1) * (documents != 0))


@dataclass(frozen=True)
class Mask:
    """Says which keys each query may attend to. It makes its matrix only on request."""

    queries: Layout
    keys: Layout
    causal: bool = False
    window: int | None = None

    def matrix(
        self, rows: slice = EVERY, columns: slice = EVERY
    ) -> Bool[Tensor, "batch 1 query key"]:
        """Let a token read only its own document and, if causal, nothing after itself."""
        queries, keys = self.queries, self.keys
        q, k = queries.positions[:, rows, None], keys.positions[:, None, columns]
        allowed = queries.documents[:, rows, None] == keys.documents[:, None, columns]
        if self.causal:
            allowed &= k <= q
        if self.window:
            allowed &= k > q - self.window
        return allowed[:, None]  # the same for every head
