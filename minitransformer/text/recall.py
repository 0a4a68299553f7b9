"""Multi-query associative recall: key-value pairs, and then queries for them (chapter 16)."""

import numpy as np

from minitransformer.errors import InputError

KEYS = 32  # ids below this are keys, and as many from here on are values


def associative_recall(pairs: int, rows: int, rng: np.random.Generator) -> np.ndarray:
    """Return rows that test whether a model can look a key up.

    Each row is key, value, key, value, ...; its second half has the same pairs, shuffled.
    """
    if not 1 <= pairs <= KEYS:
        raise InputError(f"A row has from 1 to {KEYS} pairs, not {pairs}.")
    keys = rng.random((rows, KEYS)).argsort()[:, :pairs]  # no key twice
    given = np.stack([keys, rng.integers(KEYS, 2 * KEYS, keys.shape)], axis=-1)
    queried = np.take_along_axis(given, rng.random((rows, pairs, 1)).argsort(1), axis=1)
    return np.concatenate([given, queried], axis=1).reshape(rows, -1)
