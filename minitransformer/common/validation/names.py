"""Checks on the names of layers and weights, in both twins."""

import fnmatch
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from minitransformer.errors import InputError


def matching(pattern: str | list[str], names: Iterable[str]) -> list[str]:
    """Return the layers that a pattern names, or any of several. There must be one."""
    patterns = [pattern] if isinstance(pattern, str) else pattern
    if found := [n for n in names if any(fnmatch.fnmatchcase(n, p) for p in patterns)]:
        return found
    raise InputError(f"No layer's name fits {pattern!r}; get_weights shows the names.")


def checked_parts(
    needed: Mapping[str, Any], parts: Iterable[dict[str, Any]]
) -> Iterator[dict[str, Any]]:
    """Yield weights that come a part at a time, checked. Each part is emptied after use."""
    rest = dict(needed)
    for part in parts:
        check_weights({name: rest.pop(name) for name in part if name in rest}, part)
        yield part
        part.clear()
    check_weights(rest, {})


def check_weights(needed: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    if missing := sorted(needed.keys() - given.keys()):
        raise InputError(f"{len(missing)} weights are missing, such as {missing[0]}.")
    if extra := sorted(given.keys() - needed.keys()):
        raise InputError(f"{len(extra)} weights have no place, such as {extra[0]}.")
    for name, weight in needed.items():
        if tuple(weight.shape) != tuple(given[name].shape):
            raise InputError(
                f"The weight {name} is {tuple(given[name].shape)}, "
                f"but the model needs {tuple(weight.shape)}."
            )
