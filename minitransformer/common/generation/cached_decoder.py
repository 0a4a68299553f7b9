"""A decoder with a KV cache, or with whatever state its mixers keep."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from minitransformer.common.validation.generation import (
    check_cached,
    check_new_tokens,
    check_rewind,
)
from minitransformer.common.validation.parts import is_cacheable
from minitransformer.errors import InputError


class CachedDecoder:
    """Each call continues the text of the calls before, up to `max_length` tokens.

    An encoder-decoder needs the `source` that it has encoded. A window or a convolution
    drops its past, and so cannot be rewound, unless `rolling` is False. If a part of the
    model is not known to work with a cache, each call runs the whole text again.
    """

    # What each twin supplies.
    concatenate: Callable[..., Any]
    evaluating: Callable[[Any], AbstractContextManager[object]]

    def __init__(
        self, model: Any, max_length: int, source: Any = None, rolling: bool = True
    ) -> None:
        check_cached(model.config, max_length, source)
        self.model, self.max_length, self.length = model, max_length, 0
        self.stack = model.decoder if source else model.stack
        self.source = [source] if source else []
        self.padding: Any = None  # the number of padding tokens in each row, (batch, 1)
        self.padded = False  # whether there has been any
        self.ids: list[list[int]] = []  # for when there are no caches

        blocks = list(self.stack.blocks) if is_cacheable(model) else []
        self.caches = [_new_state(b.mixer, max_length, rolling) for b in blocks]
        if any(cache is None for cache in self.caches):
            self.caches, blocks = [], []
        self.sources = [b.cross.project_source(s) for b in blocks for s in self.source]
        self.states = (
            list(zip(self.caches, self.sources, strict=True)) if source else self.caches
        )

    def __call__(self, ids: Any, mask: Any = None, last: int | None = None) -> Any:
        """Return the logits at the new tokens, or at the `last` few.

        Padding goes on the left.
        """
        with self.evaluating(self.model):
            return self._run(ids, mask, last)

    def _run(self, ids: Any, mask: Any, last: int | None) -> Any:
        x, layout = self.model.embed(ids, mask)
        start, real = self.length, layout.documents
        padding = self.padding if start else 0 * real[:, :1]
        check_new_tokens(start, padding, real, self.max_length, padded=mask is not None)
        self.length += x.shape[1]
        self.padding = padding + (1 - real).sum(1)[:, None]
        self.padded = self.padded or (mask is not None and not real.all())
        last = min(last or x.shape[1], x.shape[1])
        earlier = self.ids if start else [[]] * len(ids)
        rows = ids.tolist() if hasattr(ids, "tolist") else ids
        self.ids = [
            [*old[:start], *map(int, new)]
            for old, new in zip(earlier, rows, strict=True)
        ]
        if not all(e.cacheable for e in getattr(self.model, "active_patches", ())):
            self.caches, self.sources = [], []  # the patch came after this decoder
        if not self.caches:
            return self._run_whole(last)
        layout = layout.shift(start - padding if self.padded else start)
        hidden = self.stack(x, layout, *self.source, states=self.states)
        return self.model.read_out(hidden[:, -last:]).logits

    def _run_whole(self, last: int) -> Any:
        """Run without a cache, a row at a time, so that no layer has to know of padding."""
        rows = []
        for index, row in enumerate(self.ids):
            text = row[int(self.padding[index, 0]) :] or row[-1:]
            if self.source:
                logits = self.model.decode(self.source[0].row(index), [text]).logits
            else:
                logits = self.model([text]).logits
            rows.append(logits[:, [max(len(text) + n, 0) for n in range(-last, 0)]])
        return self.concatenate(rows)

    def check_rewinds(self) -> None:
        for cache in self.caches:
            if not hasattr(cache, "rewind"):
                raise InputError(
                    f"The state of a mixer, {type(cache).__name__}, cannot rewind, so "
                    "it cannot forget tokens, as speculation needs."
                )

    def rewind(self, length: int) -> None:
        """Go back to when only this many tokens had been read."""
        check_rewind(length, self.length)
        if length < self.length:
            self.check_rewinds()
            for cache in self.caches:
                cache.rewind(length)
            self.length, self.padding = length, self.padding.clip(max=length)

    @property
    def nbytes(self) -> int:
        """Return the size of the keys and values, and of whatever else the mixers keep."""
        return sum(each.nbytes for each in self.caches + self.sources)


def _new_state(mixer: Any, max_length: int, rolling: bool) -> Any:
    return mixer.new_state(max_length, rolling) if hasattr(mixer, "new_state") else None
