"""The MLP, or feed-forward network (FFN), which works on each token alone (chapters 00 and 06)."""

import math
from collections.abc import Callable

import torch
from jaxtyping import Float
from torch import Tensor, nn

from minitransformer.config import MLPConfig
from minitransformer.config.checks import require_choice


def relu(x: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
    """Keep what is positive."""
    return torch.relu(x)


def relu_squared(x: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
    """Keep what is positive, and square it (So et al., 2021)."""
    kept = relu(x)
    return kept * kept  # the backward pass of ** 2 is slower


def gelu(x: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
    """Multiply x by the probability that a standard normal is below x."""
    return 0.5 * x * (1 + torch.erf(x / math.sqrt(2)))


def gelu_tanh(x: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
    """Approximate GELU to 5e-4. A model needs the form that it was trained with."""
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
    return 0.5 * x * (1 + torch.tanh(inner))


def sigmoid(x: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
    """Squash into the range from 0 to 1: 1 / (1 + exp(-x))."""
    return torch.sigmoid(x)


def silu(x: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
    """Multiply x by its sigmoid. This is also called Swish."""
    return x * sigmoid(x)


# Add a function here, and an MLPConfig can name it.
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": relu,
    "relu_squared": relu_squared,
    "gelu": gelu,
    "gelu_tanh": gelu_tanh,
    "sigmoid": sigmoid,
    "silu": silu,
}


def get_activation(name: str) -> Callable[[Tensor], Tensor]:
    require_choice("activation", name, ACTIVATIONS)
    return ACTIVATIONS[name]


class MLP(nn.Module):
    """Projects up, applies an activation function, and projects down."""

    def __init__(self, width: int, config: MLPConfig) -> None:
        super().__init__()
        self.up = nn.Linear(width, config.hidden, config.bias)
        self.activation = get_activation(config.activation)
        self.down = nn.Linear(config.hidden, width, config.bias)

    def forward(self, x: Float[Tensor, "... width"]) -> Float[Tensor, "... width"]:
        return self.down(self.activation(self.up(x)))


class GatedMLP(nn.Module):
    """Gates one up projection by another (Shazeer, 2020)."""

    def __init__(self, width: int, config: MLPConfig) -> None:
        super().__init__()
        self.gate = nn.Linear(width, config.hidden, config.bias)
        self.up = nn.Linear(width, config.hidden, config.bias)
        self.activation = get_activation(config.activation)
        self.down = nn.Linear(config.hidden, width, config.bias)

    def forward(self, x: Float[Tensor, "... width"]) -> Float[Tensor, "... width"]:
        return self.down(self.activation(self.gate(x)) * self.up(x))


def make_mlp(width: int, config: MLPConfig) -> MLP | GatedMLP:
    return GatedMLP(width, config) if config.gated else MLP(width, config)
