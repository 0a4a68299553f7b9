"""Choose what the explorer shows first."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from minitransformer.errors import InputError
from minitransformer.viz.explorer.difference import head_distances, pair_up
from minitransformer.viz.explorer.labels import fold
from minitransformer.viz.explorer.record import Reading


@dataclass(frozen=True)
class Focus:
    """Holds the head that is open, and the query and key by which heads are ranked."""

    layer: int  # an index into a reading's `layers`
    head: int
    query: int
    key: int
    compared: int | None  # two sentences are compared on this query, or else on all


def choose_focus(
    readings: list[Reading],
    query: int | None = None,
    key: int | None = None,
    layer: int | None = None,
    head: int | None = None,
) -> Focus:
    """Fill in what was not asked for.

    The head is that in which the query attends most to the key; with two sentences and
    no key, it is that in which they differ most.
    """
    first, compared = readings[0], query
    allowed = _allowed_heads(first, layer, head)
    query = _default_query(first) if query is None else query
    scores = None
    if key is None:
        key = _default_key(first, query, allowed)
        if len(readings) > 1:
            scores = head_distances(first, readings[1], compared)
    if scores is None or not scores[allowed].any():
        scores = first.weights[:, :, query, key]
    layer, head = divmod(int(np.where(allowed, scores, -1).argmax()), allowed.shape[1])
    return Focus(layer, head, query, key, compared)


def keep_focus(readings: list[Reading], request: dict[str, Any]) -> Focus:
    """Keep the head after Run, and also the query and key if those words remain."""
    first, before = readings[0], request.get("labels", [])
    partners = pair_up(before, first.labels)

    def follow(index: int | None, among: range) -> int | None:
        if index is None:
            return None
        same = [i for i in among if fold(first.labels[i]) == fold(before[index])]
        return partners[index] if partners[index] in same else next(iter(same), None)

    query = follow(request.get("query"), first.queries)
    key = follow(request.get("key"), first.keys)
    return choose_focus(readings, query, key, request.get("layer"), request.get("head"))


def _allowed_heads(reading: Reading, layer: int | None, head: int | None) -> np.ndarray:
    def matches(name: str, index: int | None, known: list[int]) -> list[bool]:
        if index is not None and index not in known:
            gaps = known[-1] >= len(known)
            raise InputError(
                f"There is no {name} {index} with attention; these have it: {known}."
                if gaps
                else f"There is no {name} {index}; they run from 0 to {known[-1]}."
            )
        return [index in (None, each) for each in known]

    heads = list(range(reading.weights.shape[1]))
    return np.outer(
        matches("layer", layer, reading.layers), matches("head", head, heads)
    )


def _other_words(reading: Reading, query: int) -> list[int]:
    """Return the other words, without the special or first tokens that heads rest on.

    That is an attention sink, and says nothing about the sentence.
    """
    first = int(reading.mask[0].sum() == 1)
    seen = [key for key in reading.keys[first:] if reading.mask[query, key]]
    return [key for key in seen if key != query and not reading.tokens.special[key]]


def _default_query(reading: Reading) -> int:
    """Return "it" if it has others to read, or else the first word that sees most."""
    words = reading.shown(reading.queries, hide_special=True)
    for index in words:
        if fold(reading.labels[index]) == "it" and _other_words(reading, index):
            return index
    return max(words, key=lambda index: reading.mask[index].sum())


def _default_key(reading: Reading, query: int, allowed: np.ndarray) -> int:
    """Return the other word that the query attends to most, over all heads."""
    row = reading.weights[:, :, query][allowed].mean(axis=0)
    itself = query if query in reading.keys else 0
    return max(_other_words(reading, query), key=lambda key: row[key], default=itself)
