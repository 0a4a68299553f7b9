"""Whether a model's `Config` still builds that very model, as `save` and `load` assume."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

from minitransformer.common.validation.parts import (
    TWINS,
    home,
    is_layer,
    is_ours,
    kind,
    walk,
)
from minitransformer.config import Config
from minitransformer.errors import InputError


def first_difference(model: Any, rebuilt: Any) -> str | None:
    """Say where a model differs, in more than weights, from what its config builds."""
    ours, theirs = _describe(model), _describe(rebuilt)
    for name in ours | theirs:
        if ours.get(name) != theirs.get(name):
            return (
                f"{name} is {ours.get(name)}, where the config gives {theirs.get(name)}"
            )
    return None


def check_saveable(model: Any, build: Callable[[Config], Any]) -> None:
    """Refuse a model that `load`, in a fresh process, would rebuild differently."""
    config = getattr(model, "config", None)
    rebuilt = build(config) if isinstance(config, Config) else None
    if rebuilt is None or not isinstance(model, type(rebuilt)):
        cause = f"this {kind(model).__name__} is not a model that this twin builds"
    else:
        cause = first_difference(model, rebuilt) or _first_addition(rebuilt) or ""
    if cause:
        raise InputError(
            f"Cannot save: load rebuilds a model from its Config, but {cause}. To keep "
            "it, call safetensors.numpy.save_file(get_weights(model), path). Later, "
            "build the model again in Python, and call "
            "set_weights(model, safetensors.numpy.load_file(path))."
        )


def _first_addition(rebuilt: Any) -> str | None:
    """Return what a user has put into the package itself, which a fresh process would lack."""
    activation = rebuilt.config.mlp.activation
    for name, part in walk(rebuilt):
        if not is_layer(part) or kind(part).__name__ in ("Linear", "ModuleList"):
            continue
        if not is_ours(part):
            return f"{name} is {kind(part).__name__}, which is not the package's own"
        if name.endswith(".activation") and kind(part).__name__ != activation:
            return f"{name} comes from your entry {activation!r} in ACTIVATIONS"
        ours = [
            each for each in type(part).__mro__ if each.__module__.startswith(TWINS)
        ]
        for key, method in (item for each in ours for item in vars(each).items()):
            if inspect.isfunction(method) and not home(method).startswith(
                "minitransformer."
            ):
                return f"the class of {name} has been given another {key}"
    return None


def _describe(model: Any) -> dict[str, str]:
    found: dict[str, str] = {}
    first_names: dict[int, str] = {}
    for name, part in walk(
        model, lambda part: is_ours(part) or hasattr(part, "_modules")
    ):
        attribute = name.rpartition(".")[2]
        if attribute in ("training", "rng") or (
            attribute == "kernel" and is_ours(part)
        ):
            continue  # these do not change the result of evaluation
        if hasattr(part, "shape"):  # `get_weights` passes over a plain tensor
            what = kind(part).__name__
            what = "weight" if what in ("ndarray", "Parameter") else what
            found[name] = f"a {what} of {tuple(part.shape)}"
        elif is_layer(part):
            module = "" if is_ours(part) else f"{home(part)}."
            found[name] = f"{module}{kind(part).__name__}"
            hooks = [getattr(part, f"_forward{s}_hooks", None) for s in ("", "_pre")]
            if any(hooks) or type(part) is not part.__class__:  # NumPy's wrap the layer
                found[name] += " with a hook"
        elif isinstance(part, int | float | tuple) or is_dataclass(part):
            found[name] = repr(part)
            continue
        else:
            continue
        shared = first_names.setdefault(id(part), name)
        if shared != name and kind(part) is not part:
            found[name] = f"the same as {shared}"
    return found
