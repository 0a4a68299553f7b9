"""The KV cache: keys and values are kept, so that no token is read twice (chapter 13)."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from numpy import ndarray as Array

from minitransformer.errors import InputError
from minitransformer.reference.layout import Layout


@dataclass(frozen=True)
class KeyValues:
    """Holds the keys and values of some tokens, and where those tokens stand."""

    k: Float[Array, "batch kv_heads key dim"]
    v: Float[Array, "batch kv_heads key value_dim"]
    layout: Layout

    def __getitem__(self, tokens: slice) -> "KeyValues":
        return KeyValues(
            self.k[:, :, tokens], self.v[:, :, tokens], self.layout[tokens]
        )

    def __setitem__(self, tokens: slice | Array, new: "KeyValues") -> None:
        self.k[:, :, tokens], self.v[:, :, tokens] = new.k, new.v
        self.layout.positions[:, tokens] = new.layout.positions
        self.layout.documents[:, tokens] = new.layout.documents

    @property
    def nbytes(self) -> int:
        return self.k.nbytes + self.v.nbytes

    def zeros(self, length: int) -> "KeyValues":
        """Return zeros of the same kind, for this many tokens."""
        k, v = (
            np.zeros((*x.shape[:2], length, x.shape[3]), x.dtype)
            for x in (self.k, self.v)
        )
        return KeyValues(k, v, Layout(*np.zeros((2, len(k), length), np.int64)))


class KVCache:
    """Keeps one layer's keys and values. It allocates all its memory at first use."""

    def __init__(self, max_length: int) -> None:
        self.max_length, self.length = max_length, 0
        self.stored: KeyValues | None = None

    def update(self, new: KeyValues) -> KeyValues:
        """Store the new tokens, and return all that they may attend to."""
        self.stored = self.stored or new.zeros(self.max_length)
        start, self.length = self.length, self.length + new.k.shape[2]
        self.stored[start : self.length] = new
        return self.stored[: self.length]

    def rewind(self, length: int) -> None:
        """Forget all but the first tokens. The rest will be overwritten."""
        self.length = length

    @property
    def nbytes(self) -> int:
        return self.stored.nbytes if self.stored else 0


class RollingKVCache(KVCache):
    """Keeps a sliding window: a new token takes the slot of the oldest (chapter 14).

    Slots end up out of order. That is harmless, since each key carries its position.
    """

    def update(self, new: KeyValues) -> KeyValues:
        window, count = self.max_length, new.k.shape[2]
        self.stored, filled = self.stored or new.zeros(window), min(self.length, window)
        # The first of several tokens still needs what the last of them will overwrite.
        both = new.zeros(filled + count) if count > 1 else None
        if both:
            both[:filled], both[filled:] = self.stored[:filled], new
        slots = np.arange(self.length, self.length + count)[-window:] % window
        self.stored[slots], self.length = new[-window:], self.length + count
        return both or self.stored[: self.length]

    def rewind(self, length: int) -> None:
        if length < self.length > self.max_length:
            raise InputError(
                "A rolling cache has overwritten its past: it cannot rewind."
            )
        super().rewind(length)


def make_cache(max_length: int, window: int | None) -> KVCache:
    return (
        RollingKVCache(window)
        if window and window < max_length
        else KVCache(max_length)
    )
