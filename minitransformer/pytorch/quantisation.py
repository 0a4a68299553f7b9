"""Weights of one byte each: int8 quantisation, after training (chapter 14)."""

import functools
from typing import Any, TypeVar

import torch
from jaxtyping import Float, Int8, Integer
from torch import Tensor, nn

from minitransformer.common.validation.parts import kind
from minitransformer.pytorch.embeddings import Embedding
from minitransformer.pytorch.hooks import copy_with, named_layers
from minitransformer.pytorch.lm_head import LMHead
from minitransformer.pytorch.lora import LoRA

Module = TypeVar("Module", bound=nn.Module)

OUTLIER = 20  # standard deviations
ROWS = 1024  # of a table at a time, so that no second table of floats is made

_frozen = functools.partial(nn.Parameter, requires_grad=False)


def absmax_quantise(
    weight: Float[Tensor, "outputs inputs"],
) -> tuple[Int8[Tensor, "outputs inputs"], Float[Tensor, " outputs"]]:
    """Return whole numbers, and scales that map each row's largest to ±127."""
    scale = weight.abs().amax(dim=1) / 127
    steps = weight / torch.where(scale == 0, 1, scale)[:, None]
    return steps.round_().clamp_(-127, 127).to(torch.int8).contiguous(), scale


def int8_product(
    x: Float[Tensor, "*tokens inputs"],
    integers: Int8[Tensor, "outputs inputs"],
    scale: Float[Tensor, " outputs"],
) -> Float[Tensor, "*tokens outputs"]:
    """Compute x @ weight.T from the bytes as they are, with x in bfloat16."""
    if not _kernel_helps(x, integers):
        return x @ (integers * scale[:, None]).T
    rows = x.reshape(-1, x.shape[-1]).bfloat16().contiguous()
    y = torch._weight_int8pack_mm(rows, integers, scale.bfloat16())
    return y.float().view(*x.shape[:-1], -1)


def _kernel_helps(x: Tensor, integers: Tensor) -> bool:
    outputs, inputs = integers.shape
    return (
        hasattr(torch, "_weight_int8pack_mm")  # it is private, and may go
        and (x.is_cpu and x.dtype == torch.float32 and not x.requires_grad)
        and inputs % 16 == 0  # it reads 16 at a time, even past the end of a row
        and 0 < x.numel() <= 32 * inputs  # few tokens, so the work is memory-bound
        and outputs * inputs >= 2**16  # a small matrix stays in the CPU's cache
    )


class Int8Linear(nn.Module):
    """Stores a linear layer in int8, except for the few columns that hold an outlier."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        large = weight.abs().amax(dim=0) > OUTLIER * weight.std(correction=0)
        self.columns = _frozen(large.nonzero()[:, 0])
        self.outliers = _frozen(weight[:, large])
        self.integers, self.scale = map(_frozen, absmax_quantise(weight * ~large))
        self.bias = None if bias is None else _frozen(bias.clone())

    def forward(self, x: Float[Tensor, "... inputs"]) -> Float[Tensor, "... outputs"]:
        y = int8_product(x, self.integers, self.scale)
        if len(self.columns):
            y = y + x[..., self.columns] @ self.outliers.T
        return y if self.bias is None else y + self.bias

    @property
    def weight(self) -> Float[Tensor, "outputs inputs"]:
        """Return the floats that this layer stands for."""
        weight = self.integers * self.scale[:, None]
        weight[:, self.columns] = self.outliers
        return weight


class Int8Embedding(nn.Module):
    """Stores a table in int8. Its columns differ greatly, so each is standardised first."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.mean = _frozen(weight.mean(dim=0))
        self.std = _frozen(weight.std(dim=0, correction=0))
        std = torch.where(self.std == 0, 1, self.std)
        parts = [absmax_quantise((e - self.mean) / std) for e in weight.split(ROWS)]
        integers, scales = zip(*parts, strict=True)
        self.integers, self.scale = map(_frozen, map(torch.cat, (integers, scales)))

    def forward(self, ids: Integer[Tensor, "*shape"]) -> Float[Tensor, "*shape width"]:
        ids = ids.long()
        return self.integers[ids] * self.scale[ids, None] * self.std + self.mean

    def unembed(self, hidden: Float[Tensor, "... width"]) -> Float[Tensor, "... vocab"]:
        """Compute hidden @ weight.T, as an LM head does."""
        centred = int8_product(hidden * self.std, self.integers, self.scale)
        return centred + hidden @ self.mean[:, None]

    @property
    def weight(self) -> Float[Tensor, "rows width"]:
        return self(torch.arange(len(self.scale), device=self.scale.device))


class Int8LMHead(nn.Module):
    def __init__(self, table: Int8Embedding | None) -> None:
        super().__init__()
        self.table = table

    def forward(
        self, hidden: Float[Tensor, "batch time width"], embeddings: Any
    ) -> Float[Tensor, "batch time vocab"]:
        return (self.table or embeddings).unembed(hidden)


def quantise(model: Module) -> Module:
    """Return a new model, whose linear layers, embeddings and LM head are in int8."""
    parts = named_layers(model)
    new = {id(parts[name]): layer for name, layer in int8_layers(parts).items()}
    return copy_with(model, new).requires_grad_(False).eval()


@torch.no_grad()
def int8_layers(parts: dict[str, Any]) -> dict[str, Any]:
    """Return the layers in int8 that take the places of these, by name.

    A router stays as it is: it is small, and rounding could change its choice.
    """
    new: dict[str, Any] = {}
    head = parts.get("readout")  # any other kind of head expects a table of floats
    tables = ("tokens", "readout.table") if head is None or kind(head) is LMHead else ()
    for name, part in parts.items():
        if kind(part) is nn.Linear and not name.endswith("router.score"):
            new[name] = Int8Linear(part.weight, part.bias)
        elif type(part) is LoRA:
            new[name] = Int8Linear(part.weight, part.base.bias)
        elif type(part) is Embedding and name in tables:
            new[name] = Int8Embedding(part.weight)
    table = "readout.table" if "readout.table" in parts else "tokens"
    if kind(head) is LMHead and table in new:
        new["readout"] = Int8LMHead(new.get("readout.table"))
    return new
