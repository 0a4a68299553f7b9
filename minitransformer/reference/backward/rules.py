"""Finding a layer's backward rule, by its exact type."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy import ndarray as Array

from minitransformer.common.validation.parts import kind
from minitransformer.errors import InputError

Rule = TypeVar("Rule", bound=Callable[..., Array])
RULES: dict[object, Callable[..., Array]] = {}


class Gradients(dict[tuple[object, str], Array]):
    """Holds the gradients so far, by (layer, name of the weight). Each starts at zero."""

    def __missing__(self, place: tuple[object, str]) -> Array:
        return self.setdefault(place, np.zeros_like(getattr(*place)))


def rule_for(layer_type: object) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES[layer_type] = rule
        return rule

    return register


def backward(d_y: Array, layer: Any, x: Array, grads: Gradients, *others: Any) -> Array:
    """Apply the rule of the layer's exact type. A subclass does not inherit one."""
    if kind(layer) not in RULES:
        refuse(layer)
    return RULES[kind(layer)](d_y, layer, x, grads, *others)


def refuse(part: Any) -> NoReturn:
    raise InputError(
        f"No backward pass is written by hand for {kind(part).__name__}. "
        "The PyTorch twin has autograd."
    )
