"""Compare two sentences: which tokens are partners, and how far each head differs."""

from difflib import SequenceMatcher

import numpy as np

from minitransformer.viz.explorer.labels import fold
from minitransformer.viz.explorer.record import Reading

MEASURE = "total variation distance"
ROUNDING = 1e-4  # a smaller distance is the rounding error of float32


def align(first: Reading, second: Reading) -> list[int]:
    """Return the partner in the second sentence of each token of the first, or -1."""
    (a, m), (b, n) = ((each.labels, each.split) for each in (first, second))
    # A source pairs with a source, and an output with an output.
    rest = [index + n * (index >= 0) for index in pair_up(a[m:], b[n:])]
    return pair_up(a[:m], b[:n]) + rest


def pair_up(first: list[str], second: list[str]) -> list[int]:
    """Pair equal labels, and the pieces of words that are replaced one for one."""
    partners = [-1] * len(first)
    a, b = ([fold(label) for label in each] for each in (first, second))
    for _, i, j, k, m in SequenceMatcher(None, a, b, autojunk=False).get_opcodes():
        ours, theirs = _words(a, range(i, j)), _words(b, range(k, m))
        if len(ours) == len(theirs):
            for word, other in zip(ours, theirs, strict=True):
                for index, partner in zip(word, other, strict=False):
                    partners[index] = partner
    return partners


def _words(labels: list[str], indices: range) -> list[list[int]]:
    words: list[list[int]] = []
    for index in indices:
        if not (words and labels[index].startswith("·")):
            words.append([])
        words[-1].append(index)
    return words


def query_distances(first: Reading, second: Reading) -> np.ndarray:
    """Return the total variation distance ½ Σ |b − a| of each query from its partner.

    It is the share of the attention that moves, from 0 to 1. A key without a partner has
    weight 0 in the other sentence. The axes are (layer, head, query), and a token that is
    no query in both sentences has NaN.
    """
    partners = np.array(align(first, second))
    (paired,) = np.nonzero(partners >= 0)
    a = first.weights[:, :, paired].astype(np.float32)
    b = second.weights[:, :, partners[paired]].astype(np.float32)
    shared = np.minimum(a[..., paired], b[..., partners[paired]]).sum(axis=-1)
    moved = (a.sum(axis=-1) + b.sum(axis=-1)) / 2 - shared
    distances = np.full(first.weights.shape[:3], np.nan, np.float32)
    distances[:, :, paired] = np.where(moved < ROUNDING, 0, moved)
    distances[:, :, : first.split] = np.nan
    return distances


def head_distances(
    first: Reading, second: Reading, query: int | None
) -> np.ndarray | None:
    """Return each head's distance for one query or for all, or None without partners."""
    distances = query_distances(first, second)
    chosen = distances if query is None else distances[:, :, [query]]
    chosen = chosen[:, :, ~np.isnan(chosen[0, 0])]
    return chosen.mean(axis=-1) if chosen.size else None


def ranking(distances: np.ndarray) -> list[tuple[int, int]]:
    """Return each (layer, head), with the most different first."""
    return sorted(np.ndindex(distances.shape), key=lambda head: -distances[head])
