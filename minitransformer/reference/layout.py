"""Where each token stands, and so which tokens it may read (chapters 03 and 10)."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Integer
from numpy import ndarray as Array

EVERY = slice(None)


@dataclass(frozen=True, eq=False)
class Layout:
    """Holds each token's document, and its position there. Padding is document 0."""

    positions: Integer[Array, "batch time"]
    documents: Integer[Array, "batch time"]

    def __getitem__(self, tokens: slice) -> "Layout":
        return Layout(self.positions[:, tokens], self.documents[:, tokens])

    def shift(self, offset: int | Integer[Array, "batch 1"]) -> "Layout":
        """Return the layout of the same tokens, `offset` positions later."""
        return Layout(self.positions + offset, self.documents)


def make_layout(mask: Bool[Array, "batch time"]) -> Layout:
    """Lay out one document in each row, from a mask that is False on padding."""
    # Counting real tokens makes a text start at 0 even when it is padded on the left.
    positions = np.maximum(mask.cumsum(axis=1) - 1, 0)
    return Layout(positions, documents=mask.astype(np.int64))


def packed_layout(documents: Integer[Array, "batch time"]) -> Layout:
    """Lay out several documents in a row. One begins wherever the number changes."""
    index = np.arange(documents.shape[1])
    begins = (documents != np.roll(documents, 1, axis=1)) | (index == 0)
    start = np.maximum.accumulate(index * begins, axis=1)
    return Layout(index - start, begins.cumsum(axis=1) * (documents != 0))


@dataclass(frozen=True)
class Mask:
    """Says which keys each query may attend to. It makes its matrix only on request."""

    queries: Layout
    keys: Layout
    causal: bool = False
    window: int | None = None

    def matrix(
        self, rows: slice = EVERY, columns: slice = EVERY
    ) -> Bool[Array, "batch 1 query key"]:
        """Let a token read only its own document and, if causal, nothing after itself."""
        queries, keys = self.queries, self.keys
        q, k = queries.positions[:, rows, None], keys.positions[:, None, columns]
        allowed = queries.documents[:, rows, None] == keys.documents[:, None, columns]
        if self.causal:
            allowed &= k <= q
        if self.window:
            allowed &= k > q - self.window
        return allowed[:, None]  # the same for every head
