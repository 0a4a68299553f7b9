"""The error function, which GELU needs and NumPy lacks."""

import math

import numpy as np
from jaxtyping import Float
from numpy import ndarray as Array

# Abramowitz and Stegun (1964), formula 7.1.26. Its error is at most 1.5e-7.
P = 0.3275911
A = (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)
PIECE = (
    2**14
)  # numbers at a time, so that the intermediate arrays stay in the CPU's cache


def erf(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Compute erf: exactly and slowly in float64, and by an approximation in float32."""
    if x.dtype == np.float64:
        return np.vectorize(math.erf, otypes=[float])(x)
    pieces = np.array_split(x.ravel(), 1 + x.size // PIECE)
    return np.concatenate([_approximate(each) for each in pieces]).reshape(x.shape)


def _approximate(x: Array) -> Array:
    """Compute 1 - (a₁t + ... + a₅t⁵) exp(-x²), for x from 0 up."""
    size = np.minimum(np.abs(x, dtype=np.float32), 6)  # erf(6) is 1 in any float
    t = 1 / (1 + P * size)
    tail = np.zeros_like(t)
    for a in reversed(A):  # Horner's rule, in place
        tail += a
        tail *= t
    tail *= np.exp(-size * size)
    return np.copysign(1 - tail, x).astype(x.dtype, copy=False)
