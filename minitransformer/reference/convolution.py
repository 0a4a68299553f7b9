"""The causal depthwise convolution: each feature with its last few values (chapters 16 and 18)."""

import numpy as np
from jaxtyping import Float, Integer
from numpy import ndarray as Array

from minitransformer.errors import InputError


def causal_convolution(
    x: Float[Array, "batch rows channels"],
    weight: Float[Array, "kernel_size channels"],
    positions: Integer[Array, "batch time"],
) -> Float[Array, "batch time channels"]:
    """Sum weight[0] x[t] + weight[1] x[t - 1] + ..., within t's document.

    x may begin with earlier rows than those whose positions are given.
    """
    time, past = positions.shape[1], len(weight) - 1
    x = np.pad(x, [(0, 0), (past, 0), (0, 0)])
    y = weight[0] * x[:, -time:]
    for back in range(1, len(weight)):
        inside = positions[..., None] >= back
        y = y + weight[back] * (inside * x[:, -time - back : -back])
    return y


class ConvState:
    """Holds the last rows that a convolution has read."""

    def __init__(self, max_length: int) -> None:
        self.max_length, self.length = max_length, 0
        self.rows: Array | None = None

    def update(self, x: Float[Array, "batch time channels"]) -> Array:
        """Store the new rows, and return them with the earlier ones."""
        self.length += x.shape[1]
        if self.rows is not None:
            x = np.concatenate([self.rows, x], axis=1)
        self.rows = x[:, -self.max_length :].copy()
        return x

    def rewind(self, length: int) -> None:
        if length < self.length > self.max_length:
            raise InputError("A convolution has dropped its past, and cannot rewind.")
        if self.rows is not None:
            self.rows, self.length = self.rows[:, :length], length

    @property
    def nbytes(self) -> int:
        return 0 if self.rows is None else self.rows.nbytes


class Convolution:
    """Convolves each channel alone, with one weight for each offset."""

    def __init__(self, channels: int, kernel_size: int) -> None:
        self.weight = np.zeros((kernel_size, channels), np.float32)

    def __call__(
        self,
        x: Float[Array, "batch time channels"],
        positions: Integer[Array, "batch time"],
        state: ConvState | None = None,
    ) -> Float[Array, "batch time channels"]:
        return causal_convolution(
            state.update(x) if state else x, self.weight, positions
        )
