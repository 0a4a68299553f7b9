"""Looking inside a model as it runs, and changing what it computes (chapter 19)."""

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from minitransformer.common.validation.names import matching
from minitransformer.common.validation.parts import is_ours
from minitransformer.common.validation.patching import Hook, Patch, Watch
from minitransformer.reference.modules import named_members


@dataclass(frozen=True)
class Call:
    layer: Any
    inputs: tuple[Any, ...]
    output: Any


def watch(model: object, layers: str | list[str]) -> AbstractContextManager[list[Call]]:
    """Record each call of the layers whose names fit a pattern, such as "*.mlp"."""
    return record(model, matching(layers, named_layers(model)))


def named_layers(model: object) -> dict[str, Any]:
    members = {name: holder[key] for name, holder, key in named_members(model)}
    return {name: each for name, each in members.items() if callable(each)}


@contextmanager
def record(model: object, names: list[str]) -> Iterator[list[Call]]:
    calls: list[Call] = []
    hook = Watch(model, lambda *call: calls.append(Call(*call)))
    with ExitStack() as undo:
        undo.callback(hook.end, _remove)
        for place in _places(model, names).values():
            undo.enter_context(_register(*place, "hooks", hook))
        yield calls


@contextmanager
def patch(
    model: object,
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
            place = _places(model, [name])[name]
            if at == "input":
                undo.enter_context(_register(*place, "pre_hooks", hook))
            else:
                undo.enter_context(_register(*place, "hooks", hook))
        yield


def _patchable(model: object) -> list[str]:
    """Name the layers that are called. As in PyTorch, our functions are not layers."""
    layers = named_layers(model).items()
    return [n for n, each in layers if not (inspect.isroutine(each) and is_ours(each))]


def bare_layers(model: object) -> dict[str, Any]:
    """Return the model and its layers by name, without what wraps them for a hook."""
    layers = {"": model} | named_layers(model)
    return {n: e.layer if type(e) is _Hooked else e for n, e in layers.items()}


def _places(model: object, names: list[str]) -> dict[str, tuple[Any, Any]]:
    return {n: (holder, key) for n, holder, key in named_members(model) if n in names}


@contextmanager
def _register(
    holder: Any, key: Any, kind: str, hook: Callable[..., Any]
) -> Iterator[None]:
    """Give the layer holder[key] a hook. A layer is wrapped for as long as it has one."""
    if type(holder[key]) is not _Hooked:
        holder[key] = _Hooked(holder[key])
    hooked = holder[key]
    getattr(hooked, kind).append(hook)
    try:
        yield
    finally:
        getattr(hooked, kind).remove(hook)
        if holder[key] is hooked and not hooked.pre_hooks and not hooked.hooks:
            holder[key] = hooked.layer


def _remove(model: object, hook: Hook) -> None:
    for _, holder, key in named_members(model):
        if type(hooked := holder[key]) is _Hooked:
            for hooks in hooked.pre_hooks, hooked.hooks:
                hooks[:] = [each for each in hooks if each is not hook]
            if not hooked.pre_hooks and not hooked.hooks:
                holder[key] = hooked.layer


class _Hooked:
    """Passes for a layer in every way, and calls its hooks as an `nn.Module` does."""

    __slots__ = ("hooks", "layer", "pre_hooks")

    def __init__(self, layer: Any) -> None:
        object.__setattr__(self, "layer", layer)
        object.__setattr__(self, "pre_hooks", [])
        object.__setattr__(self, "hooks", [])

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        for hook in self.pre_hooks:
            inputs = hook(self.layer, inputs)
        output = self.layer(*inputs, **options)
        for hook in self.hooks:
            if (changed := hook(self.layer, inputs, output)) is not None:
                output = changed
        return output

    def __deepcopy__(self, copied: dict[int, Any]) -> "_Hooked":
        result = _Hooked(copy.deepcopy(self.layer, copied))
        result.pre_hooks.extend(copy.deepcopy(self.pre_hooks, copied))
        result.hooks.extend(copy.deepcopy(self.hooks, copied))
        return result

    def __getattribute__(self, name: str) -> Any:
        own = object.__getattribute__
        return (
            own(self, name)
            if name in _Hooked.__slots__ or name == "__deepcopy__"
            else getattr(own(self, "layer"), name)
        )

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.layer, name, value)
