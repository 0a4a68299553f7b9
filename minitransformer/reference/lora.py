"""Low-rank adaptation: fine-tuning a few new weights (Hu et al., 2022; chapter 20)."""

import copy
from typing import TypeVar

import numpy as np
from jaxtyping import Float
from numpy import ndarray as Array

from minitransformer.common.validation.adapters import layers_to_adapt
from minitransformer.common.validation.training import check_not_quantised
from minitransformer.reference.hooks import bare_layers
from minitransformer.reference.linear import Linear
from minitransformer.reference.weights import parameters

Module = TypeVar("Module")


class LoRA:
    """Adds a product of two thin matrices to a linear layer. B starts at 0."""

    def __init__(
        self, base: Linear, rank: int, alpha: float, rng: np.random.Generator
    ) -> None:
        outputs, inputs = base.weight.shape
        self.base, self.scale = base, alpha / rank
        first = rng.uniform(-1, 1, (rank, inputs)) / inputs**0.5
        self.A = first.astype(base.weight.dtype)
        self.B = np.zeros((outputs, rank), base.weight.dtype)

    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        return self.base(x) + (self.scale * (x @ self.A.T)) @ self.B.T

    @property
    def weight(self) -> Float[Array, "outputs inputs"]:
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
    parts = bare_layers(model)
    chosen = layers_to_adapt(parts, Linear, layers, rank, alpha, seed)
    rng = np.random.default_rng(seed)
    adapters = {n: LoRA(copy.deepcopy(parts[n]), rank, alpha, rng) for n in chosen}
    adapted = copy.deepcopy(model, {id(parts[name]): adapters[name] for name in chosen})
    for weight in parameters(adapted).values():
        weight.flags.writeable = False
    for layer in adapters.values():
        layer.A.flags.writeable = layer.B.flags.writeable = True
    return adapted


def merge_lora(model: Module) -> Module:
    """Return a copy of the model, with each adapter merged into its linear layer."""
    check_not_quantised(model, "merge_lora")
    new = {}
    for layer in bare_layers(model).values():
        if type(layer) is LoRA:
            new[id(layer)] = merged = copy.deepcopy(bare_layers(layer.base)[""])
            merged.weight[:] = layer.weight
    return copy.deepcopy(model, new)  # it takes those layers as already copied
