"""The causal depthwise convolution: each feature with its last few values (chapters 16 and 18)."""

import torch
from jaxtyping import Float, Integer
from torch import Tensor, nn

from minitransformer.errors import InputError


def causal_convolution(
    x: Float[Tensor, "batch rows channels"],
    weight: Float[Tensor, "kernel_size channels"],
    positions: Integer[Tensor, "batch time"],
) -> Float[Tensor, "batch time channels"]:
    """Sum weight[0] x[t] + weight[1] x[t - 1] + ..., within t's document.

    x may begin with earlier rows than those whose positions are given.
    """
    time, past = positions.shape[1], len(weight) - 1
    x = nn.functional.pad(x, (0, 0, past, 0))
    y = weight[0] * x[:, -time:]
    for back in range(1, len(weight)):
        inside = positions[..., None] >= back
        y = y.addcmul(weight[back], inside * x[:, -time - back : -back])
    return y


class ConvState:
    """Holds the last rows that a convolution has read."""

    def __init__(self, max_length: int) -> None:
        self.max_length, self.length = max_length, 0
        self.rows: Tensor | None = None

    def update(self, x: Float[Tensor, "batch time channels"]) -> Tensor:
        """Store the new rows, and return them with the earlier ones."""
        self.length += x.shape[1]
        if self.rows is not None:
            x = torch.cat([self.rows, x], dim=1)
        self.rows = x[:, -self.max_length :].clone()
        return x

    def rewind(self, length: int) -> None:
        if length < self.length > self.max_length:
            raise InputError("A convolution has dropped its past, and cannot rewind.")
        if self.rows is not None:
            self.rows, self.length = self.rows[:, :length], length

    @property
    def nbytes(self) -> int:
        return 0 if self.rows is None else self.rows.nbytes


class Convolution(nn.Module):
    """Convolves each channel alone, with one weight for each offset."""

    def __init__(self, channels: int, kernel_size: int) -> None:
        super().__init__()
        weight = torch.full((kernel_size, channels), 0.5 / kernel_size)
        weight[0] = 0.5  # as in Primer's code
        self.weight = nn.Parameter(weight)
        self.convolve = causal_convolution  # use_kernel may put PyTorch's own here

    def forward(
        self,
        x: Float[Tensor, "batch time channels"],
        positions: Integer[Tensor, "batch time"],
        state: ConvState | None = None,
    ) -> Float[Tensor, "batch time channels"]:
        return self.convolve(state.update(x) if state else x, self.weight, positions)
