"""Only exercise files of version 1 hold these tasks of chapter 01."""

from itertools import pairwise

import numpy as np

from minitransformer.grading.task import Case, Task
from minitransformer.grading.tasks.ch01_tokens import (
    _BUILT_IN_LOSSES,
    _ROUNDED_TO_ZERO,
    Pair,
    _logits_cases,
    _losses,
    _merge,
    _next_losses,
    _picked,
    _through_probabilities,
    bigram_table,
    guessing_loss,
    merge_ids,
)
from minitransformer.grading.tasks.common import softmax


def _encode(
    ids: list[int], merges: list[Pair], order: int = 1, first: int = 256
) -> list[int]:
    for rank, pair in list(enumerate(merges))[::order]:
        ids = _merge(ids, pair, first + rank)
    return ids


def _encode_leftmost_first(word: str, merges: list[Pair]) -> list[int]:
    ids = list(word.encode())
    while known := [pair for pair in pairwise(ids) if pair in merges]:
        ids = _merge(ids, known[0], 256 + merges.index(known[0]))
    return ids


def _encode_cases(rng: np.random.Generator) -> list[Case]:
    a, b, c = (int(each) for each in rng.choice(range(97, 123), 3, replace=False))
    merges = [(b, c), (a, b), (a, 256), (0xC3, 0xA9), (258, 257), (256, 256)]
    words = [
        [b, c],
        [b, c, b, c],
        [a, b, c],
        [a, b, c, a, b],
        [a, 0xE9, c],
        [b, c, a, b, c],
        [int(each) for each in rng.choice([a, b, c], 30)],
    ]
    return [{"word": "".join(map(chr, word)), "merges": merges} for word in words]


encode_word = Task(
    name="encode_word",
    points=2,
    builds_on=("merge_ids",),
    cases=_encode_cases,
    oracle=lambda word, merges: _encode(list(word.encode()), merges),
    misconceptions={
        "You merge whichever pair comes first in the word. The order in which the "
        "merges were learned decides.": _encode_leftmost_first,
        "You start from characters, not from UTF-8 bytes; they differ beyond ASCII.": (
            lambda word, merges: _encode([ord(c) for c in word], merges)
        ),
        "Your list holds characters. The merges are pairs of numbers, so start from "
        "the word's bytes as ints.": lambda word, merges: list(word),
        "Your list holds bytes objects, as in the lesson. Here a token is an int.": (
            lambda word, merges: [bytes([byte]) for byte in word.encode()]
        ),
        "Your new ids start at 0, where they collide with the single bytes.": (
            lambda word, merges: _encode(list(word.encode()), merges, first=0)
        ),
        "You apply the last merge first, before the tokens that it joins exist.": (
            lambda word, merges: _encode(list(word.encode()), merges, order=-1)
        ),
    },
)


def _decode_cases(rng: np.random.Generator) -> list[Case]:
    face = chr(0x1F600 + int(rng.integers(60))).encode()
    vocabulary = [b"caf", b"\xc3", b"\xa9", b" ", face[:3], face[3:]]
    rows = ([0, 3], [0, 1, 2], [0, 1, 2, 3, 4, 5], [0, 3, 4])
    return [{"ids": ids, "vocabulary": vocabulary} for ids in rows]


def _joined(ids: list[int], vocabulary: list[bytes]) -> bytes:
    return b"".join(vocabulary[index] for index in ids)


def _decode_each(ids: list[int], vocabulary: list[bytes]) -> str:
    return "".join(vocabulary[i].decode(errors="replace") for i in ids)


decode_ids = Task(
    name="decode_ids",
    points=1,
    cases=_decode_cases,
    oracle=lambda ids, vocabulary: _joined(ids, vocabulary).decode(errors="replace"),
    buggy=_decode_each,
    misconceptions={
        "A character whose bytes lie in two tokens is destroyed: neither half is valid "
        "UTF-8 alone.": _decode_each,
        "The broken signs are gone, but so are the characters that span two tokens.": (
            lambda ids, v: "".join(v[i].decode(errors="ignore") for i in ids)
        ),
        "Whole characters survive now, but a cut-off one vanishes without a sign.": (
            lambda ids, v: _joined(ids, v).decode(errors="ignore")
        ),
        "You read each byte as a character of its own, so é becomes two.": (
            lambda ids, v: _joined(ids, v).decode("latin-1")
        ),
    },
)

next_token_loss = Task(
    name="next_token_loss",
    points=3,
    torch=True,
    forbidden=_BUILT_IN_LOSSES,
    cases=_logits_cases,
    oracle=lambda logits, ids: _next_losses(logits, ids).mean(),
    misconceptions={
        "Each position is scored on its own token, which it was given. It should be "
        "scored on the next.": lambda logits, ids: _losses(logits, ids).mean(),
        "The shift goes the wrong way: each position is scored on the token before it.": (
            lambda logits, ids: _losses(logits[:, 1:], ids[:, :-1]).mean()
        ),
        "Your index has its extra axis in the wrong place, so every target is looked up "
        "at the first position.": lambda logits, ids: _losses(
            logits[:, :1], ids[:, 1:]
        ).mean(),
        "This is the sum of the losses, not their mean.": (
            lambda logits, ids: _next_losses(logits, ids).sum()
        ),
        "Check the sign: this is the mean log-probability, and a loss is never negative.": (
            lambda logits, ids: -_next_losses(logits, ids).mean()
        ),
        "You average the probabilities themselves; the logarithm is missing.": (
            lambda logits, ids: -_picked(softmax(logits[:, :-1]), ids[:, 1:]).mean()
        ),
        _ROUNDED_TO_ZERO: lambda logits, ids: _through_probabilities(
            logits[:, :-1], ids[:, 1:]
        ).mean(),
    },
)


EARLIER = {
    1: [
        merge_ids,
        encode_word,
        decode_ids,
        guessing_loss,
        bigram_table,
        next_token_loss,
    ]
}
