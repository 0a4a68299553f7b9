"""Weights of one byte each: int8 quantisation, after training (chapter 14)."""

import copy
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Float, Int8, Integer
from numpy import ndarray as Array

from minitransformer.reference.embeddings import Embedding
from minitransformer.reference.hooks import bare_layers
from minitransformer.reference.linear import Linear
from minitransformer.reference.lm_head import LMHead
from minitransformer.reference.lora import LoRA

Module = TypeVar("Module")

OUTLIER = 20  # standard deviations
ROWS = 1024  # of a table at a time, so that no second table of floats is made


def absmax_quantise(
    weight: Float[Array, "outputs inputs"],
) -> tuple[Int8[Array, "outputs inputs"], Float[Array, " outputs"]]:
    """Return whole numbers, and scales that map each row's largest to ±127."""
    scale = np.abs(weight).max(axis=1) / 127
    steps = weight / np.where(scale == 0, 1, scale)[:, None]
    return np.round(steps).clip(-127, 127).astype(np.int8), scale


def int8_product(
    x: Float[Array, "*tokens inputs"],
    integers: Int8[Array, "outputs inputs"],
    scale: Float[Array, " outputs"],
) -> Float[Array, "*tokens outputs"]:
    """Compute x @ weight.T. NumPy makes floats first, so it saves no time."""
    return x @ (integers * scale[:, None]).T


class Int8Linear:
    """Stores a linear layer in int8, except for the few columns that hold an outlier."""

    def __init__(self, weight: Array, bias: Array | None = None) -> None:
        large = np.abs(weight).max(axis=0) > OUTLIER * weight.std(dtype=np.float32)
        self.columns, self.outliers = np.flatnonzero(large), weight[:, large]
        self.integers, self.scale = absmax_quantise(weight * ~large)
        self.bias = None if bias is None else bias.copy()

    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        y = int8_product(x, self.integers, self.scale)
        if len(self.columns):
            y = y + x[..., self.columns] @ self.outliers.T
        return y if self.bias is None else y + self.bias

    @property
    def weight(self) -> Float[Array, "outputs inputs"]:
        """Return the floats that this layer stands for."""
        weight = self.integers * self.scale[:, None]
        weight[:, self.columns] = self.outliers
        return weight


class Int8Embedding:
    """Stores a table in int8. Its columns differ greatly, so each is standardised first."""

    def __init__(self, weight: Array) -> None:
        self.mean, self.std = weight.mean(axis=0), weight.std(axis=0)
        std = np.where(self.std == 0, 1, self.std)
        blocks = np.split(weight, range(ROWS, len(weight), ROWS))
        parts = [absmax_quantise((each - self.mean) / std) for each in blocks]
        self.integers, self.scale = map(np.concatenate, zip(*parts, strict=True))

    def __call__(self, ids: Integer[Array, "*shape"]) -> Float[Array, "*shape width"]:
        return self.integers[ids] * self.scale[ids, None] * self.std + self.mean

    def unembed(self, hidden: Float[Array, "... width"]) -> Float[Array, "... vocab"]:
        """Compute hidden @ weight.T, as an LM head does."""
        centred = int8_product(hidden * self.std, self.integers, self.scale)
        return centred + hidden @ self.mean[:, None]

    @property
    def weight(self) -> Float[Array, "rows width"]:
        return self(np.arange(len(self.scale)))


class Int8LMHead:
    def __init__(self, table: Int8Embedding | None) -> None:
        self.table = table

    def __call__(
        self, hidden: Float[Array, "batch time width"], embeddings: Any
    ) -> Float[Array, "batch time vocab"]:
        return (self.table or embeddings).unembed(hidden)


def quantise(model: Module) -> Module:
    """Return a new model, whose linear layers, embeddings and LM head are in int8."""
    parts = bare_layers(model)
    new = {id(parts[name]): layer for name, layer in int8_layers(parts).items()}
    return copy.deepcopy(model, new)  # it takes those layers as already copied


def int8_layers(parts: dict[str, Any]) -> dict[str, Any]:
    """Return the layers in int8 that take the places of these, by name.

    A router stays as it is: it is small, and rounding could change its choice.
    """
    new: dict[str, Any] = {}
    head = parts.get("readout")  # any other kind of head expects a table of floats
    tables = ("tokens", "readout.table") if head is None or type(head) is LMHead else ()
    for name, part in parts.items():
        if type(part) is Linear and not name.endswith("router.score"):
            new[name] = Int8Linear(part.weight, part.bias)
        elif type(part) is LoRA:
            new[name] = Int8Linear(part.weight, part.base.bias)
        elif type(part) is Embedding and name in tables:
            new[name] = Int8Embedding(part.weight)
    table = "readout.table" if "readout.table" in parts else "tokens"
    if type(head) is LMHead and table in new:
        new["readout"] = Int8LMHead(new.get("readout.table"))
    return new
