"""Looking inside a model as it runs, and changing what it computes (chapter 19)."""

import copy
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from torch import nn

from minitransformer.common.validation.names import matching
from minitransformer.common.validation.patching import Hook, Patch, Watch

Module = TypeVar("Module", bound=nn.Module)

_KINDS = ("_forward_pre_hooks", "_forward_hooks")  # where a layer keeps its hooks


@dataclass(frozen=True)
class Call:
    layer: Any
    inputs: tuple[Any, ...]
    output: Any


def watch(
    model: nn.Module, layers: str | list[str]
) -> AbstractContextManager[list[Call]]:
    """Record each call of the layers whose names fit a pattern, such as "*.mlp"."""
    return record(model, matching(layers, named_layers(model)))


def named_layers(model: nn.Module) -> dict[str, Any]:
    return dict(model.named_modules())


@contextmanager
def record(model: nn.Module, names: list[str]) -> Iterator[list[Call]]:
    calls: list[Call] = []
    hook = Watch(model, lambda *call: calls.append(Call(*call)))
    with ExitStack() as undo:
        undo.callback(hook.end, _remove)
        for name in names:
            undo.enter_context(model.get_submodule(name).register_forward_hook(hook))
        yield calls


@contextmanager
def patch(
    model: nn.Module,
    layers: str | list[str],
    change: Callable[[Any], Any],
    *,
    at: str = "output",
    cacheable: bool = False,
) -> Iterator[None]:
    """Replace each named layer's output, or input, by change(a copy of it).

    The input of "*.mixer.output" holds the heads, side by side. Generation runs
    the whole text at each step, unless `cacheable` says that tokens do not mix.
    """
    with ExitStack() as undo:  # it also cleans up after an error
        for name in matching(layers, _patchable(model)):
            hook = undo.enter_context(Patch(model, name, change, at, cacheable))
            undo.callback(hook.end, _remove)  # from any copy that is made meanwhile
            layer = model.get_submodule(name)
            if at == "input":
                undo.enter_context(layer.register_forward_pre_hook(hook))
            else:
                undo.enter_context(layer.register_forward_hook(hook))
        yield


def _patchable(model: nn.Module) -> list[str]:
    """Name the layers that are called. A list or a position scheme has no output."""
    layers = named_layers(model).items()
    return [
        n for n, each in layers if n and type(each).forward is not nn.Module.forward
    ]


def copy_with(model: Module, new: dict[int, Any]) -> Module:
    """Return a deep copy in which new[id(layer)] takes a layer's place and hooks."""
    replaced = [layer for layer in model.modules() if id(layer) in new]
    result = copy.deepcopy(model, new)  # it takes those layers as already copied
    for layer in replaced:
        for kind, key, hook in _hooks(layer):
            getattr(new[id(layer)], kind)[key] = copy.deepcopy(hook, new)
    return result


def bare_copy(layer: Module) -> Module:
    """Return a deep copy of one layer, without the hooks of `watch` and `patch`."""
    result = copy.deepcopy(layer)
    for kind, key, _ in _hooks(result):
        del getattr(result, kind)[key]
    return result


def _remove(model: nn.Module, hook: Hook) -> None:
    for layer in model.modules():
        for kind, key, each in _hooks(layer):
            if each is hook:
                del getattr(layer, kind)[key]


def _hooks(layer: nn.Module) -> list[tuple[str, int, Hook]]:
    return [
        (kind, key, hook)
        for kind in _KINDS
        for key, hook in getattr(layer, kind).items()
        if isinstance(hook, Hook)
    ]
