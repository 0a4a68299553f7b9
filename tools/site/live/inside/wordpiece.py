"""Tokenize as uncased BERT does. The explorer needs each token's place in the text, which
the JavaScript port of `tokenizers` does not give, and the library itself cannot run here.
"""

import re
import string
import unicodedata
from collections.abc import Iterator
from typing import Any

from minitransformer.text.labels import show_bytes

Span = tuple[int, int]
Word = list[tuple[str, int]]  # each character, and where in the text it came from

CHINESE = re.compile(
    "[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df"
    "\U0002a700-\U0002b81f\U0002b920-\U0002ceaf\U0002f800-\U0002fa1f]"
)


class WordPiece:
    def __init__(self, stored: dict[str, Any]) -> None:
        """Read the vocabulary from `stored`, the content of tokenizer.json."""
        self._ids = stored["model"]["vocab"]
        self._longest = stored["model"]["max_input_chars_per_word"]
        typed = (re.escape(token["content"]) for token in stored["added_tokens"])
        self._special = re.compile(f"({'|'.join(typed)})")

    def encode(self, text: str) -> dict[str, Any]:
        """Return a sentence as `scene_from_ids` takes it."""
        tokens = [("[CLS]", (0, 0)), *self._tokens(text), ("[SEP]", (0, 0))]
        return {
            "text": text,
            "ids": [self._ids[piece] for piece, _ in tokens],
            "labels": [show_bytes(p.replace("##", "·").encode()) for p, _ in tokens],
            "spans": [span for _, span in tokens],
        }

    def _tokens(self, text: str) -> Iterator[tuple[str, Span]]:
        start = 0
        for index, part in enumerate(self._special.split(text)):
            if index % 2:
                yield part, (start, start + len(part))
            else:
                for word in filter(None, _words(part, start)):
                    yield from self._pieces(word)
            start += len(part)

    def _pieces(self, word: Word) -> list[tuple[str, Span]]:
        """Take the longest piece that fits, again and again. If none does, give up."""
        letters, places = "".join(c for c, _ in word), [place for _, place in word]
        pieces, start = [], 0
        while start < len(letters) <= self._longest:
            for end in range(len(letters), start, -1):
                if (piece := "##" * (start > 0) + letters[start:end]) in self._ids:
                    break
            else:
                break
            pieces.append((piece, (places[start], places[end - 1] + 1)))
            start = end
        return (
            pieces
            if start == len(letters)
            else [("[UNK]", (places[0], places[-1] + 1))]
        )


def _words(text: str, start: int) -> Iterator[Word]:
    """Yield the words. A punctuation mark or a Chinese character is a word alone."""
    word: Word = []
    for place, typed in enumerate(text, start):
        for character in _normalise(typed):
            if character.isspace() or _stands_alone(character):
                yield word
                yield [] if character.isspace() else [(character, place)]
                word = []
            else:
                word.append((character, place))
    yield word


def _normalise(character: str) -> str:
    """Return it in lower case and without accents, or nothing for a control character."""
    control = unicodedata.category(character) in ("Cc", "Cf", "Co", "Cs")
    if character == "\ufffd" or (control and character not in "\t\n\r"):
        return ""
    parts = unicodedata.normalize("NFD", character)
    return "".join(c.lower() for c in parts if unicodedata.category(c) != "Mn")


def _stands_alone(character: str) -> bool:
    return (
        character in string.punctuation
        or unicodedata.category(character).startswith("P")
        or bool(CHINESE.match(character))
    )
