"""The MLP, or feed-forward network (FFN), which works on each token alone (chapters 00 and 06)."""

import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from numpy import ndarray as Array

from minitransformer.config import MLPConfig
from minitransformer.config.checks import require_choice
from minitransformer.reference.erf import erf
from minitransformer.reference.linear import Linear


def relu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Keep what is positive."""
    return np.maximum(x, 0)


def relu_squared(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Keep what is positive, and square it (So et al., 2021)."""
    return relu(x) ** 2


def gelu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Multiply x by the probability that a standard normal is below x."""
    return 0.5 * x * (1 + erf(x / math.sqrt(2)))


def gelu_tanh(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Approximate GELU to 5e-4. A model needs the form that it was trained with."""
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
    return 0.5 * x * (1 + np.tanh(inner))


def sigmoid(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Squash into the range from 0 to 1: 1 / (1 + exp(-x))."""
    return np.exp(-np.logaddexp(0, -x))  # the same, with no overflow


def silu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Multiply x by its sigmoid. This is also called Swish."""
    return x * sigmoid(x)


# Add a function here, and an MLPConfig can name it.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": relu,
    "relu_squared": relu_squared,
    "gelu": gelu,
    "gelu_tanh": gelu_tanh,
    "sigmoid": sigmoid,
    "silu": silu,
}


def get_activation(name: str) -> Callable[[Array], Array]:
    require_choice("activation", name, ACTIVATIONS)
    return ACTIVATIONS[name]


class MLP:
    """Projects up, applies an activation function, and projects down."""

    def __init__(self, width: int, config: MLPConfig) -> None:
        self.up = Linear(width, config.hidden, config.bias)
        self.activation = get_activation(config.activation)
        self.down = Linear(config.hidden, width, config.bias)

    def __call__(self, x: Float[Array, "... width"]) -> Float[Array, "... width"]:
        return self.down(self.activation(self.up(x)))


class GatedMLP:
    """Gates one up projection by another (Shazeer, 2020)."""

    def __init__(self, width: int, config: MLPConfig) -> None:
        self.gate = Linear(width, config.hidden, config.bias)
        self.up = Linear(width, config.hidden, config.bias)
        self.activation = get_activation(config.activation)
        self.down = Linear(config.hidden, width, config.bias)

    def __call__(self, x: Float[Array, "... width"]) -> Float[Array, "... width"]:
        return self.down(self.activation(self.gate(x)) * self.up(x))


def make_mlp(width: int, config: MLPConfig) -> MLP | GatedMLP:
    return GatedMLP(width, config) if config.gated else MLP(width, config)
