"""Generating past the end of a model's context, with either twin."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any


def generate_long(
    twin: ModuleType,
    model: Any,
    prompt: list[int],
    max_tokens: int,
    *,
    draft: Any = None,
    lookup: bool = False,
    seed: int = 0,
    **sampling: Any,
) -> Iterator[int]:
    """Yield new tokens. When the context is full, start again from its latest half."""
    context = min(each.config.context for each in (model, draft) if each)
    ids = list(prompt)
    while max_tokens > 0:
        free = (
            max_tokens if model.config.encoder_depth else max(context + 1 - len(ids), 1)
        )
        options = sampling | {
            "max_tokens": (count := min(max_tokens, free)),
            "seed": seed,
        }
        if draft or lookup:
            passes = twin.speculate(
                model, ids, draft=draft, ahead=3 if draft else 8, **options
            )
        else:
            passes = (new.values() for new in twin.stream(model, [ids], **options))
        written = []
        for tokens in passes:
            written += tokens
            yield from tokens
        if len(written) < count:  # the model has ended its text
            return
        ids = (ids + written)[-max(context // 2, 1) :]
        max_tokens, seed = max_tokens - count, seed + 1
