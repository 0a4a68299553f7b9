"""Positions as a bias on each score, by the key's distance from the query (chapter 04)."""

import math

import numpy as np
from jaxtyping import Float, Integer
from numpy import ndarray as Array

from minitransformer.config import Config
from minitransformer.reference.embeddings import Embedding
from minitransformer.reference.layout import Layout
from minitransformer.reference.positions import Positions


def offsets(queries: Layout, keys: Layout) -> Integer[Array, "batch query key"]:
    """Return the key's position minus the query's, which is negative for the past."""
    return keys.positions[:, None, :] - queries.positions[:, :, None]


class RelativePositions(Positions):
    """Adds a learned vector for the offset to each key (Shaw et al., 2018)."""

    def __init__(self, config: Config) -> None:
        self.max_distance = config.positions.reach
        self.table = Embedding(2 * self.max_distance + 1, config.attention.head_size)

    def bias(
        self, q: Float[Array, "batch heads query dim"], queries: Layout, keys: Layout
    ) -> Float[Array, "batch heads query key"]:
        # q · (k + r) = q · k + q · r: score each row r once, then look the scores up.
        scores = q @ self.table.weight.T / math.sqrt(q.shape[-1])
        rows = (
            offsets(queries, keys).clip(-self.max_distance, self.max_distance)
            + self.max_distance
        )
        return np.take_along_axis(scores, rows[:, None], axis=-1)


def bucket(
    distance: Integer[Array, "*shape"], count: int, max_distance: int
) -> Integer[Array, "*shape"]:
    """Find each distance's bucket. Half hold one distance; the rest widen to `max_distance`."""
    exact = count // 2
    ratio = np.maximum(distance, exact).astype(np.float32) / exact
    wide = exact + np.log(ratio) / math.log(max_distance / exact) * (count - exact)
    return np.where(distance < exact, distance, wide.astype(int)).clip(max=count - 1)


class T5Buckets(Positions):
    """Adds a learned number for each head and bucket of offsets (Raffel et al., 2020)."""

    def __init__(self, config: Config) -> None:
        self.config, self.causal = config.positions, config.attention.causal
        self.table = Embedding(self.config.buckets, config.attention.heads)

    def bias(
        self, q: Float[Array, "batch heads query dim"], queries: Layout, keys: Layout
    ) -> Float[Array, "batch heads query key"]:
        offset, count = offsets(queries, keys), self.config.buckets
        if self.causal:
            rows = bucket((-offset).clip(min=0), count, self.config.reach)
        else:  # half of the rows for the past, and half for the future
            half = count // 2
            rows = bucket(abs(offset), half, self.config.reach) + half * (offset > 0)
        return np.moveaxis(self.table(rows), -1, 1)


def alibi_slopes(heads: int) -> list[float]:
    """Return 1/2, 1/4, ... 1/256 for 8 heads. Heads past a power of two fall in between."""
    whole = 2 ** int(math.log2(heads))
    steps = [*range(2, 2 * whole + 1, 2), *range(1, 2 * (heads - whole), 2)]
    return [2 ** (-4 * step / whole) for step in steps]


class ALiBi(Positions):
    """Takes a fixed amount off for each token of distance (Press et al., 2022)."""

    def __init__(self, config: Config) -> None:
        self.slopes = tuple(alibi_slopes(config.attention.heads))

    def bias(
        self, q: Float[Array, "batch heads query dim"], queries: Layout, keys: Layout
    ) -> Float[Array, "batch heads query key"]:
        slopes = np.array(self.slopes)[:, None, None]
        return (-slopes * abs(offsets(queries, keys))[:, None]).astype(q.dtype)
