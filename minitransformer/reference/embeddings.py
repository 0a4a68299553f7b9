"""From whole numbers to vectors (chapter 01)."""

import numpy as np
from jaxtyping import Float, Integer
from numpy import ndarray as Array


class Embedding:
    """Looks up one learned vector for each id."""

    def __init__(self, rows: int, width: int) -> None:
        self.weight = np.zeros((rows, width), np.float32)

    def __call__(self, ids: Integer[Array, "*shape"]) -> Float[Array, "*shape width"]:
        return self.weight[ids]
