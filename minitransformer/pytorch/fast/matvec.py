"""A faster product of a few tokens with a large matrix, for decoding on a CPU.

x @ weight.T is a sum of the matrix's columns, each times a feature of x. PyTorch has a
kernel for such sums, `embedding_bag`, which keeps every core reading memory. Its usual
product, from the library MKL, takes up to twice as long on an AMD processor.
"""

import functools
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from minitransformer.pytorch.embeddings import Embedding
from minitransformer.pytorch.lm_head import LMHead

MOST_TOKENS = 8  # with more, the usual product wins
HAS_MKL = torch.backends.mkl.is_available()


class MatvecLinear(nn.Linear):
    """Computes what `nn.Linear` does, by sums of columns where that is faster."""

    same_as = nn.Linear

    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight
        multiply = linear if is_faster(input, weight) else F.linear
        return multiply(input, weight, self.bias)


class MatvecLMHead(LMHead):
    """Computes what `LMHead` does, by sums of columns where that is faster."""

    same_as = LMHead

    def forward(self, hidden: Tensor, embeddings: Embedding) -> Tensor:
        weight = (self.table or embeddings).weight
        multiply = linear if is_faster(hidden, weight) else F.linear
        return multiply(hidden, weight)


def use_matvec(model: Any) -> None:
    """Put these two classes into a new model, before it is given its weights."""
    for name, layer in list(model.named_modules()):
        if type(layer) is nn.Linear:
            sizes = layer.in_features, layer.out_features
            model.set_submodule(name, MatvecLinear(*sizes, layer.bias is not None))
    if type(model.readout) is LMHead:
        model.readout = MatvecLMHead(model.config, tied=model.readout.table is None)


def is_faster(x: Tensor, weight: Tensor) -> bool:
    """Say whether sums of columns can do this product, and beat the usual one."""
    return (
        HAS_MKL
        and not torch.is_grad_enabled()
        and 0 < x.numel() <= MOST_TOKENS * weight.shape[1]
        and weight.numel() >= 2**16  # a small matrix stays in the CPU's cache
        and weight.stride(0) == 1  # it lies by columns, as `load` stores it
        and weight.is_cpu
        and weight.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
    )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute F.linear, without gradients. Each thread sums one part of the columns."""
    inputs = x.shape[-1]
    tokens, parts = x.numel() // inputs, math.gcd(inputs, torch.get_num_threads())
    features = x.reshape(tokens, parts, -1).transpose(0, 1).flatten()
    columns, starts = _bags(inputs, tokens, parts)
    sums = F.embedding_bag(
        columns, weight.data.T, starts, mode="sum", per_sample_weights=features
    )
    y = sums.view(parts, *x.shape[:-1], -1).sum(dim=0)
    return y if bias is None else y + bias


@functools.lru_cache
def _bags(inputs: int, tokens: int, parts: int) -> tuple[Tensor, Tensor]:
    """Return the columns to add up for each part and token, and where each list starts."""
    every = torch.arange(inputs, device="cpu").view(parts, 1, -1)
    starts = torch.arange(0, tokens * inputs, inputs // parts, device="cpu")
    return every.repeat(1, tokens, 1).flatten(), starts
