"""Build the scene, the message that carries one sentence or two to the front end.

This module and those that it imports need only NumPy, so that they run in a browser too.
"""

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from minitransformer.errors import InputError
from minitransformer.viz.explorer.difference import align as align
from minitransformer.viz.explorer.difference import query_distances
from minitransformer.viz.explorer.focus import Focus, choose_focus, keep_focus
from minitransformer.viz.explorer.record import (
    MAX_TOKENS,
    Reading,
    check_length,
    record,
)

if TYPE_CHECKING:
    from minitransformer.viz.explorer.reading import Reader


def open_scene(
    reader: "Reader",
    text: str,
    compare: str | None = None,
    token: str | None = None,
    target: str | None = None,
    layer: int | None = None,
    head: int | None = None,
) -> tuple[list[Reading], Focus]:
    """Read one sentence or two, and settle what to show first."""
    readings = reader.read(text, compare)
    first = readings[0]
    query = None if token is None else reader.find(first, token, first.queries)
    key = None if target is None else reader.find(first, target, first.keys)
    return readings, choose_focus(readings, query, key, layer, head)


def scene_from_ids(
    model: Any, name: str, sentences: list[dict[str, Any]], request: dict[str, Any]
) -> dict[str, Any]:
    """Answer the front end's `request`, where the tokenizer ran elsewhere.

    A sentence has its "text", and for each token its "ids", "labels" and "spans". A span
    counts code points, and is empty for a special token.
    """
    readings = []
    for sentence in sentences:
        special = [start == end for start, end in sentence["spans"]]
        if all(special):
            raise InputError("The text is empty: there is nothing to tokenize.")
        check_length(model.config, "The text has", len(special))
        tokens: Any = SimpleNamespace(**sentence, special=special)
        readings.append(record(model, name, tokens, [tokens.ids]))
    return describe(readings, keep_focus(readings, request))


def describe(readings: list[Reading], focus: Focus) -> dict[str, Any]:
    first, sentences = readings[0], [_sentence(reading) for reading in readings]
    if len(readings) > 1:
        sentences[1]["arrays"]["distances"] = _pack(query_distances(*readings))
    _, heads, _, dim = first.q.shape
    return {
        "model": first.model,
        "layers": first.layers,
        "heads": heads,
        "dim": dim,
        "scale": first.scale,
        "limit": MAX_TOKENS,
        "sentences": sentences,
        "partners": align(first, readings[-1]),
        "focus": {n: getattr(focus, n) for n in ("layer", "head", "query", "key")},
        "mean": focus.compared is None,
    }


def _sentence(reading: Reading) -> dict[str, Any]:
    return {
        "text": reading.text,
        "labels": reading.labels,
        "special": reading.tokens.special,
        "split": reading.split,
        "rtl": {
            "keys": reading.right_to_left(reading.keys),
            "queries": reading.right_to_left(reading.queries),
        },
        "arrays": {
            name: _pack(array)
            for name, array in vars(reading).items()
            if isinstance(array, np.ndarray)
        },
    }


def _pack(array: np.ndarray) -> bytes:
    return array.astype("<f4").tobytes()
