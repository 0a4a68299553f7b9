"""Make labels that show the characters of the text which each token covers."""

import unicodedata
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from minitransformer.checkpoints.tokenizer import Tokens

JOINER = "\u200d"  # invisible, and makes one emoji of several


def cover(tokens: "Tokens") -> list[str]:
    """Keep a label that spells its text. Any other is given after that text, "它 [UNK]",
    or is numbered, "它 1/2", where tokens share a character.
    """
    labels = list(tokens.labels)
    for group in _sharing_characters(tokens):
        for place, index in enumerate(group, 1):
            own = labels[index].removeprefix("·")
            covered = _visible(tokens.text[slice(*tokens.spans[index])])
            if fold(own) != fold(covered):
                dot = labels[index].removesuffix(own) * covered[:1].isalnum()
                note = f"{place}/{len(group)}" if len(group) > 1 else own
                labels[index] = f"{dot}{covered} {note}"
    return labels


def _sharing_characters(tokens: "Tokens") -> list[list[int]]:
    groups: list[list[int]] = []
    reached = 0
    for index, (start, end) in enumerate(tokens.spans):
        if start == end or not tokens.labels[index].strip("·␣"):
            continue  # it covers nothing, or only marks the start of a word
        if start >= reached:
            groups.append([])
        groups[-1].append(index)
        reached = end
    return groups


def _visible(text: str) -> str:
    text = text.strip(" ")
    return "".join(
        c if c.isprintable() or (c == JOINER and text != c) else ascii(c)[1:-1]
        for c in text
    )


def fold(label: str) -> str:
    """Return the text without what tokenizers drop or change: case, accents and spaces."""
    parts = unicodedata.normalize("NFKD", label.casefold())
    bare = "".join(c for c in parts if c not in "␣ " and not unicodedata.combining(c))
    return bare or parts


def right_to_left(labels: Iterable[str]) -> bool:
    """Say whether a text runs from the right. As in a browser, its first letter decides."""
    kinds = map(unicodedata.bidirectional, "".join(labels))
    return next((kind for kind in kinds if kind in ("L", "R", "AL")), "L") != "L"
