"""Greedy decoding for chapter 11's translators, which have no cache."""

from collections.abc import Sequence
from typing import Any

from minitransformer.text.batching import pad
from minitransformer.text.words import END, START, until_end


def greedy_translation(
    model: Any, sources: Sequence[Sequence[int]], max_tokens: int
) -> list[list[int]]:
    source, rows = model.encode(*pad(sources)), [[START] for _ in sources]
    while len(rows[0]) <= max_tokens and not all(END in row for row in rows):
        best = model.decode(source, rows).logits[:, -1].argmax(-1).tolist()
        rows = [[*row, token] for row, token in zip(rows, best, strict=True)]
    return [until_end(row[1:]) for row in rows]
