"""The learned linear map (chapter 00). Its twin is `torch.nn.Linear`."""

import numpy as np
from jaxtyping import Float
from numpy import ndarray as Array


class Linear:
    """Multiplies by a matrix with one row for each output, as PyTorch stores it."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        self.weight = np.zeros((outputs, inputs), np.float32)
        self.bias = np.zeros(outputs, np.float32) if bias else None

    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        y = x @ self.weight.T
        return y if self.bias is None else y + self.bias
