"""Low-rank adaptation: fine-tuning a few new weights (Hu et al., 2022; chapter 20)."""

from typing import TypeVar

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from minitransformer.common.validation.adapters import layers_to_adapt
from minitransformer.common.validation.training import check_not_quantised
from minitransformer.pytorch.hooks import bare_copy, copy_with, named_layers

Module = TypeVar("Module", bound=nn.Module)


class LoRA(nn.Module):
    """Adds a product of two thin matrices to a linear layer. B starts at 0."""

    def __init__(
        self, base: nn.Linear, rank: int, alpha: float, rng: np.random.Generator
    ) -> None:
        super().__init__()
        outputs, inputs = base.weight.shape
        self.base, self.scale = base, alpha / rank
        first = rng.uniform(-1, 1, (rank, inputs)) / inputs**0.5
        self.A = nn.Parameter(base.weight.new_tensor(first))
        self.B = nn.Parameter(base.weight.new_zeros(outputs, rank))

    def forward(self, x: Float[Tensor, "... inputs"]) -> Float[Tensor, "... outputs"]:
        return self.base(x) + (self.scale * (x @ self.A.T)) @ self.B.T

    @property
    def weight(self) -> Float[Tensor, "outputs inputs"]:
        """Return the one matrix that does the work of all three."""
        return self.base.weight + self.scale * self.B @ self.A


def add_lora(
    model: Module,
    layers: str | list[str] | None = None,
    rank: int = 8,
    alpha: float = 16.0,
    seed: int = 0,
) -> Module:
    """Return a new model, with adapters on the linear layers whose names fit a pattern.

    By default these are the queries and values. All its other weights are frozen copies.
    """
    check_not_quantised(model, "add_lora")
    parts = named_layers(model)
    chosen = layers_to_adapt(parts, nn.Linear, layers, rank, alpha, seed)
    rng = np.random.default_rng(seed)
    adapters = {n: LoRA(bare_copy(parts[n]), rank, alpha, rng) for n in chosen}
    adapted = copy_with(model, {id(parts[name]): adapters[name] for name in chosen})
    adapted.requires_grad_(False)
    for layer in adapters.values():
        layer.A.requires_grad = layer.B.requires_grad = True
        layer.train(layer.base.training)
    return adapted


@torch.no_grad()
def merge_lora(model: Module) -> Module:
    """Return a copy of the model, with each adapter merged into its linear layer."""
    check_not_quantised(model, "merge_lora")
    new = {}
    for layer in model.modules():
        if type(layer) is LoRA:
            new[id(layer)] = merged = bare_copy(layer.base)
            merged.weight.copy_(layer.weight)
    return copy_with(model, new).requires_grad_()
