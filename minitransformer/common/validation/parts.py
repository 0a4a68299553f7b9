"""Asking a model what it is made of, since a user may have replaced any part."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from minitransformer.errors import InputError

TWINS = ("minitransformer.reference.", "minitransformer.pytorch.")
_PER_TOKEN = {  # of torch.nn: what these give for a token depends on that token alone
    *("Linear", "ModuleList", "Sequential", "Identity", "Dropout"),
    *("LayerNorm", "RMSNorm", "ReLU", "GELU", "SiLU", "Tanh", "Sigmoid"),
}


def kind(part: Any) -> Any:
    """Return a function itself, or the exact class of anything else.

    A subclass that is only faster names, as `same_as`, the class that it counts as.
    """
    if inspect.isroutine(part) or type(part) is np.ufunc:
        return part
    return vars(part.__class__).get("same_as", part.__class__)


def is_ours(part: Any) -> bool:
    return not inspect.ismethod(part) and home(part).startswith(TWINS)


def home(part: Any) -> str:
    return str(getattr(kind(part), "__module__", ""))


def is_layer(part: Any) -> bool:
    """Say whether this is a layer, a function or a position scheme."""
    return callable(part) or hasattr(part, "rotate_qk")


def walk(
    part: Any, enter: Callable[[Any], bool] = lambda part: True, name: str = "model"
) -> Iterator[tuple[str, Any]]:
    """Yield a model and all that it holds, by name. A shared layer comes under each name."""
    yield name, part
    inside: dict[Any, Any] = {}
    if isinstance(part, list):
        inside = dict(enumerate(part))
    elif is_layer(part) and enter(part):
        found = getattr(part, "__dict__", {})
        inside = {key: each for key, each in found.items() if not key.startswith("_")}
        for registry in "_modules", "_parameters", "_buffers":  # those of an nn.Module
            inside |= found.get(registry, {})
    for key, each in inside.items():
        yield from walk(each, enter, f"{name}.{key}")


def is_cacheable(model: Any) -> bool:
    """Say whether every part is known to give the same result when it is fed token by token.

    A user's class says so by defining `new_state`, or `cacheable = True`. To inherit
    either is not enough: a subclass may have changed what the layer reads.
    """

    def known(part: Any) -> bool:
        in_torch = home(part).startswith("torch.nn.modules.")
        return is_ours(part) or (in_torch and kind(part).__name__ in _PER_TOKEN)

    def agrees(part: Any) -> bool:
        says = not {"new_state", "cacheable"}.isdisjoint(
            getattr(kind(part), "__dict__", ())
        )
        return (known(part) or says) and getattr(part, "cacheable", True)

    return all(agrees(part) for _, part in walk(model, known) if is_layer(part))


def has_kernel(layer: Any) -> bool:
    """Say whether a layer has an attention kernel.

    An attention kernel is a function. A convolution may use the name for its weights.
    """
    return isinstance(
        getattr(layer, "kernel", None), FunctionType | MethodType | partial
    )


def kernel_inputs(layer: Any, *inputs: Any) -> tuple[Any, ...]:
    """Call an attention layer, and return what it hands its kernel: q, k, v, mask, bias."""

    class Reached(Exception):
        """Ends the call at the kernel, since the rest is not needed."""

    def stop(*arguments: Any) -> None:
        raise Reached(*arguments)

    if has_kernel(layer):
        kernel, layer.kernel = layer.kernel, stop
        try:
            layer(*inputs)
        except Reached as reached:
            return reached.args
        finally:
            layer.kernel = kernel
    raise InputError(
        f"{kind(layer).__name__} calls no attention kernel, so it forms no attention "
        "weights. Name only the attention layers."
    )
