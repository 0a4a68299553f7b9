"""Finding a model's layers and weights by name, which `nn.Module` does for PyTorch."""

from collections.abc import Iterator
from typing import Any

from numpy import ndarray as Array


def named_members(module: object) -> list[tuple[str, dict[Any, Any] | list[Any], Any]]:
    """List each layer and array in a module: its name, what holds it, and its key there.

    A layer that is used in several places is listed once, under its first name.
    """
    seen = set()

    def walk(holder: Any, prefix: str) -> Iterator[tuple[str, Any, Any]]:
        for key in range(len(holder)) if isinstance(holder, list) else holder:
            part, name = holder[key], f"{prefix}{key}"
            if isinstance(part, Array):
                yield name, holder, key
            elif isinstance(part, list):
                yield from walk(part, f"{name}.")
            elif hasattr(part, "__dict__") and id(part) not in seen:
                seen.add(id(part))
                yield name, holder, key
                yield from walk(vars(part), f"{name}.")

    return list(walk(vars(module), ""))
