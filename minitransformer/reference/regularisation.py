"""Dropout (Srivastava et al., 2014; chapter 10)."""

import numpy as np
from jaxtyping import Float
from numpy import ndarray as Array


class Dropout:
    """Zeroes each entry with probability p in training, and scales up the others.

    The NumPy twin has no global random stream: it is in training once it has an `rng`.
    """

    def __init__(self, p: float) -> None:
        self.p = p
        self.rng: np.random.Generator | None = None

    @property
    def active(self) -> bool:
        return self.rng is not None and self.p > 0

    def __call__(self, x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        if self.rng is None or self.p == 0:
            return x
        keep = self.rng.random(x.shape) >= self.p
        return x * keep / (1 - self.p)  # the expected value is still x
