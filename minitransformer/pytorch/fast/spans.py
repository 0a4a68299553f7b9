"""Layouts that know their positions as a Python range, which is called their span.

Python can read a range at once, where it would have to wait for a tensor on a GPU. So a
kernel learns at no cost that a mask is a plain triangle, or that it hides nothing.
"""

import functools
from dataclasses import dataclass, field

import torch
from torch import Tensor

from minitransformer.pytorch.layout import Layout, Mask


@dataclass(frozen=True, eq=False)
class UnpaddedLayout(Layout):
    """Describes rows that each hold one text, and keeps the span when it is cut or shifted."""

    # It is no argument, so a copy with other positions cannot inherit it.
    _span: range | None = field(default=None, init=False, repr=False)

    def __getitem__(self, tokens: slice) -> Layout:
        span = self._span and self._span[tokens]
        return _with_span(self.positions[:, tokens], self.documents[:, tokens], span)

    def shift(self, offset: int | Tensor) -> Layout:
        if (span := span_of(self)) and isinstance(offset, int):
            later = range(span.start + offset, span.stop + offset)
            return _with_span(self.positions + offset, self.documents, later)
        return super().shift(offset)


def _with_span(positions: Tensor, documents: Tensor, span: range | None) -> Layout:
    layout = UnpaddedLayout(positions, documents)
    object.__setattr__(layout, "_span", span if span and span.step == 1 else None)
    return layout


def unpadded_layout(batch: int, time: int, device: torch.device) -> Layout:
    """Return the layout of one whole text in each row."""
    positions = torch.arange(time, device=device).repeat(batch, 1)
    return _with_span(positions, torch.ones_like(positions), range(time))


shared_layout = functools.lru_cache(8)(unpadded_layout)  # saves three launches on a GPU


def span_of(layout: Layout) -> range | None:
    """Return the positions, if each row is known to be one text without padding."""
    if not isinstance(layout, UnpaddedLayout):
        return None
    for x in layout.positions, layout.documents:
        if not x.is_inference() and x._version:  # it has been changed in place
            return None
    return layout._span


def overwrite(layout: Layout, tokens: slice | Tensor, new: Layout) -> Layout:
    """Write `new` over these tokens, unless the spans show that nothing would change."""
    span = span_of(layout)
    if span and isinstance(tokens, slice) and span[tokens] == span_of(new):
        return layout
    layout.positions[:, tokens] = new.positions
    layout.documents[:, tokens] = new.documents
    return Layout(layout.positions, layout.documents)  # the span no longer holds


def on_cpu(layout: Layout) -> Layout:
    """Return a layout that Python can read. With a span, that does not wait for a GPU."""
    if span := span_of(layout):
        positions = torch.arange(span.start, span.stop, device="cpu")[None]
        return Layout(positions, torch.ones_like(positions))
    return Layout(layout.positions.cpu(), layout.documents.cpu())


def hides_nothing(mask: Mask) -> bool:
    """Say whether the mask is known to be all True, as when one new token is decoded."""
    q, k = span_of(mask.queries), span_of(mask.keys)
    if not (q and k) or (mask.causal and k[-1] > q[0]):
        return False
    return not mask.window or k[0] > q[-1] - mask.window


def is_triangle(mask: Mask) -> bool:
    """Say whether the mask is known to be the square causal mask of chapter 02."""
    q, k = span_of(mask.queries), span_of(mask.keys)
    return bool(mask.causal and q and q == k and len(q) <= (mask.window or len(q)))
