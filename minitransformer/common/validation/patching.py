"""The hooks of `watch` and `patch`, in both twins."""

from collections.abc import Callable
from dataclasses import dataclass, field, is_dataclass, replace
from typing import Any, Self
from weakref import WeakValueDictionary

from numpy import ndarray as Array

from minitransformer.errors import InputError


@dataclass(slots=True, eq=False)
class Hook:
    """A hook of a model, and of each copy that is made of it, until its `with` ends."""

    model: Any
    copies: WeakValueDictionary[int, Any] = field(
        default_factory=WeakValueDictionary, init=False
    )
    ended: bool = field(default=False, init=False)  # a copy of one layer may keep it

    def __deepcopy__(self, copied: dict[int, Any]) -> Self:
        for model in [self.model, *self.copies.values()]:
            if id(model) in copied:
                self.copies[id(copied[id(model)])] = copied[id(model)]
        return self

    def end(self, remove: Callable[[Any, "Hook"], None]) -> None:
        """End the block. `remove` takes a hook off all the layers of a model."""
        self.ended = True
        for model in self.copies.values():
            remove(model, self)


@dataclass(slots=True, eq=False)
class Watch(Hook):
    """A hook that hands each call to a function, and changes nothing."""

    keep: Callable[..., None]

    def __call__(self, *call: Any) -> None:
        if not self.ended:
            self.keep(*call)


@dataclass(slots=True, eq=False)
class Patch(Hook):
    """A hook that gives `change` a copy of an activation, and checks the result.

    Inside `with`, it is listed among the model's parts. So generation, `save` and the
    backward pass by hand treat it as they treat any other part that a user wrote.
    """

    name: str
    change: Callable[[Any], Any]
    at: str
    cacheable: bool

    def __enter__(self) -> Self:
        if not callable(self.change):
            raise InputError(
                f"change must be a function, not {_describe(self.change)}. "
                "To put in a fixed value, write: lambda old: value"
            )
        if self.at not in ("input", "output"):
            raise InputError(f'at is "input" or "output", not {self.at!r}.')
        vars(self.model).setdefault("active_patches", []).append(self)
        return self

    def __exit__(self, *error: object) -> None:
        for model in [self.model, *self.copies.values()]:
            model.active_patches.remove(self)
            if not model.active_patches:
                del model.active_patches

    def __call__(self, layer: Any, inputs: tuple[Any, ...], output: Any = None) -> Any:
        if self.ended:
            return output if self.at == "output" else inputs
        if self.at == "output":
            return self._apply(output)
        if len(inputs) != 1:
            raise InputError(
                f'at="input" needs a layer with one input, and {self.name} has '
                f"{len(inputs)}. Patch the output of the layer before it."
            )
        return (self._apply(inputs[0]),)

    def _apply(self, old: Any) -> Any:
        new = self.change(_each_array(_copy, old))
        if _describe(new) != _describe(old):
            raise InputError(
                f"The {self.at} of {self.name} is {_describe(old)}, "
                f"but change returned {_describe(new)}."
            )
        return _each_array(_convert, new, old)


def _describe(value: Any) -> str:
    """Describe a layer's output, which may be several arrays in a dataclass or a tuple."""
    if hasattr(value, "shape"):
        what = "a tensor" if hasattr(value, "clone") else "an array"
        return f"{what} of shape {tuple(value.shape)}"
    if isinstance(value, tuple) or is_dataclass(value):
        parts = value if isinstance(value, tuple) else vars(value).values()
        return f"{type(value).__name__}({', '.join(map(_describe, parts))})"
    return "None" if value is None else f"a {type(value).__name__}"


def _each_array(function: Callable[..., Any], *values: Any) -> Any:
    first = values[0]
    if isinstance(first, tuple):
        return tuple(_each_array(function, *each) for each in zip(*values, strict=True))
    if is_dataclass(first) and not isinstance(first, type):
        fields = {key: [getattr(each, key) for each in values] for key in vars(first)}
        return replace(
            first, **{k: _each_array(function, *v) for k, v in fields.items()}
        )
    return function(*values) if hasattr(first, "shape") else first


def _copy(value: Any) -> Any:
    return value.copy() if isinstance(value, Array) else value.clone()


def _convert(new: Any, old: Any) -> Any:
    """Convert a value to the dtype and the device that the next layer expects."""
    return new.astype(old.dtype, copy=False) if isinstance(old, Array) else new.to(old)
