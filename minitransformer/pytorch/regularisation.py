"""Dropout (Srivastava et al., 2014; chapter 10)."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from jaxtyping import Float
from torch import Tensor, nn


class Dropout(nn.Module):
    """Zeroes each entry with probability p in training, and scales up the others."""

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p

    @property
    def active(self) -> bool:
        return self.training and self.p > 0

    def forward(self, x: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
        if not self.active:
            return x
        keep = torch.rand(x.shape, device=x.device) >= self.p
        return x * keep / (1 - self.p)  # the expected value is still x


@contextmanager
def evaluating(model: nn.Module, gradients: bool = False) -> Iterator[None]:
    """Apply `model.eval()`, and by default `torch.no_grad()`, until the block ends."""
    training = [module for module in _with_parts(model) if module.training]
    for module in training:
        module.training = False
    try:
        with torch.set_grad_enabled(gradients):
            yield
    finally:
        for module in training:
            module.training = True


def _with_parts(model: nn.Module) -> list[nn.Module]:
    """List the modules. `model.modules()` is too slow to call for every token."""
    found = [model]
    for module in found:
        found += [part for part in module._modules.values() if part is not None]
    return found
