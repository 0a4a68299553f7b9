"""Input checks for `add_lora`, in both twins."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from minitransformer.common.validation.names import matching
from minitransformer.common.validation.parts import kind
from minitransformer.config.checks import check_counts, require_positive
from minitransformer.errors import InputError


def layers_to_adapt(
    parts: Mapping[str, Any],
    linear: type,
    layers: str | list[str] | None,
    rank: int,
    alpha: float,
    seed: int,
) -> list[str]:
    """Return the chosen linear layers, sorted, so that one seed gives both twins the same A."""
    check_counts(rank=rank)
    check_counts(0, seed=seed)
    require_positive(SimpleNamespace(alpha=alpha), "alpha")
    if any(type(part).__name__ == "LoRA" for part in parts.values()):
        raise InputError("This model has adapters already. Call merge_lora first.")
    named = matching(["*.query", "*.value"] if layers is None else layers, parts)
    # A subclass may compute something else, so its weight could not be merged.
    if chosen := sorted(name for name in named if name and kind(parts[name]) is linear):
        return chosen
    found = type(parts[named[0]]).__name__
    raise InputError(
        f"LoRA adapts Linear layers, and {named[0]!r} has the type {found}."
    )
