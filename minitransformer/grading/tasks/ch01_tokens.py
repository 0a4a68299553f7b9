"""These are the tasks of chapter 01: byte-pair encoding, the bigram model and its loss."""

import math

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Case, Chapter, Task
from minitransformer.grading.tasks.common import draw, softmax

Pair = tuple[int, int]


def _merge(
    ids: list[int], pair: Pair, new_id: int, most: float = math.inf
) -> list[int]:
    merged, i = [], 0
    while i < len(ids):
        hit = tuple(ids[i : i + 2]) == tuple(pair) and most > 0
        merged.append(new_id if hit else ids[i])
        i, most = i + 1 + hit, most - hit
    return merged


def _merge_dropping_the_last(ids: list[int], pair: Pair, new_id: int) -> list[int]:
    merged = _merge(ids, pair, new_id)
    return merged if merged[-1:] == [new_id] else merged[:-1]


def _merge_without_skipping(ids: list[int], pair: Pair, new_id: int) -> list[int]:
    return [
        new_id if tuple(ids[i : i + 2]) == pair else ids[i] for i in range(len(ids))
    ]


def _merge_cases(rng: np.random.Generator) -> list[Case]:
    a, b, c = (int(each) for each in rng.choice(256, 3, replace=False))
    long = [int(each) for each in rng.choice([a, b, c], 30)]
    return [
        {"ids": ids, "pair": pair, "new_id": 256 + int(rng.integers(100))}
        for ids, pair in (
            ([a, b, c], (a, b)),
            ([b, a], (a, b)),
            ([], (a, b)),
            ([a], (a, b)),
            ([a, a, a], (a, a)),
            ([a, a, a, a], (a, a)),
            ([a, b, b], (a, b)),
            ([a, a, b, c, a, b], (a, b)),
            (long, (c, c)),
        )
    ]


merge_ids = Task(
    name="merge_ids",
    points=2,
    integers=True,
    cases=_merge_cases,
    oracle=lambda ids, pair, new_id: _merge(ids, pair, new_id),
    misconceptions={
        "The last id is lost unless it is merged: your loop stops one short.": (
            _merge_dropping_the_last
        ),
        "The second half of a merged pair is still there. A merge uses up two ids.": (
            _merge_without_skipping
        ),
        "Nothing is ever merged. Note that a list never equals a tuple, even with the "
        "same items.": lambda ids, pair, new_id: ids,
        "Only the first occurrence of the pair is merged.": (
            lambda ids, pair, new_id: _merge(ids, pair, new_id, most=1)
        ),
        "You merge from right to left, which differs when a pair overlaps itself.": (
            lambda ids, pair, new_id: _merge(ids[::-1], pair[::-1], new_id)[::-1]
        ),
        "You add the two ids, as the lesson joined bytes. The merged token is new_id.": (
            lambda ids, pair, new_id: _merge(ids, pair, sum(pair))
        ),
        "You append the last id even when it has just been merged.": (
            lambda ids, pair, new_id: (
                _merge_dropping_the_last(ids, pair, new_id) + ids[-1:]
            )
        ),
    },
)


def _expand(token: int, merges: list[Pair], order: int = 1) -> list[int]:
    if token < 256:
        return [token]
    parts = merges[token - 256][::order]
    return [byte for part in parts for byte in _expand(part, merges, order)]


def _token_cases(rng: np.random.Generator) -> list[Case]:
    a, b, c = (int(each) for each in rng.choice(range(97, 123), 3, replace=False))
    merges = [
        (a, b),
        (256, c),
        (0xC3, 0xA9),
        (c, 257),
        (259, 258),
        (260, 260),
        (0, 255),
    ]
    tokens = 256, a, 257, 258, 259, 261, 262, 255
    return [{"token": token, "merges": merges} for token in tokens]


token_bytes = Task(
    name="token_bytes",
    points=2,
    cases=_token_cases,
    oracle=lambda token, merges: bytes(_expand(token, merges)),
    misconceptions={
        "The numbers are right, but they are in a list. Return a bytes object.": _expand,
        "You return a str. A token may be only a part of a character, so return bytes.": (
            lambda token, merges: bytes(_expand(token, merges)).decode()
        ),
        "bytes(97) is 97 zero bytes. To get the one byte 97, pass a list.": (
            lambda token, merges: bytes(sum(_expand(token, merges)))
        ),
        "You treat a byte as a character and encode it, so one above 127 becomes two.": (
            lambda token, merges: "".join(map(chr, _expand(token, merges))).encode()
        ),
        "The bytes come out backwards: the second part of each pair is taken first.": (
            lambda token, merges: bytes(_expand(token, merges, order=-1))
        ),
        "That is the pair that made the token. Its two parts are still to be spelled.": (
            lambda token, merges: merges[token - 256]
        ),
    },
)

guessing_loss = Task(
    name="guessing_loss",
    points=1,
    tolerance=0.005,
    oracle=lambda: math.log(50),
    misconceptions={
        "That is the loss of spreading the probability over the whole vocabulary. This "
        "model has ruled most of it out.": lambda: math.log(5000),
        "That is in bits. The loss uses the natural logarithm.": lambda: math.log2(50),
        "That is the probability of the right token; the loss takes one more step.": lambda: (
            0.02
        ),
        "That is the perplexity, which is e to the power of the loss.": lambda: 50.0,
        "Check the sign: a loss is never negative.": lambda: -math.log(50),
        "That is a logarithm to base 10. The loss uses the natural one.": (
            lambda: math.log10(50)
        ),
        "The loss is the log of one probability, that of the right token. How many "
        "tokens share the probability?": lambda: math.log(5000 / 50),
        "You summed over the 50 tokens. Only the right one counts.": (
            lambda: 50 * math.log(50)
        ),
        "You multiplied the log by the probability. The right token counts in full.": (
            lambda: math.log(50) / 50
        ),
    },
)


def _bits_cases(rng: np.random.Generator) -> list[Case]:
    return [
        {"losses": abs(draw(rng, (tokens,))) + 1, "text": text}
        for tokens, text in ((2, "to be"), (3, "café"), (1, "服务"), (4, "a 🔥 b"))
    ]


_LN_2 = math.log(2)

bits_per_byte = Task(
    name="bits_per_byte",
    points=1,
    cases=_bits_cases,
    oracle=lambda losses, text: losses.sum() / _LN_2 / len(text.encode()),
    buggy=lambda losses, text: losses.sum() * _LN_2 / len(text),
    misconceptions={
        "English is right now. In other text, a character can be several bytes.": (
            lambda losses, text: losses.sum() / _LN_2 / len(text)
        ),
        "The bytes are counted rightly now, but the change of unit goes the wrong way. "
        "A bit is less than a nat, so there are more of them.": (
            lambda losses, text: losses.sum() * _LN_2 / len(text.encode())
        ),
        "That is in nats per byte. The change to bits is gone.": (
            lambda losses, text: losses.sum() / len(text.encode())
        ),
        "That is in nats per character: neither the unit nor the count is right yet.": (
            lambda losses, text: losses.sum() / len(text)
        ),
        "That is in bits per token, which depends on the tokenizer.": (
            lambda losses, text: losses.mean() / _LN_2
        ),
        "You divide by the number of tokens as well. Start from the total loss.": (
            lambda losses, text: losses.mean() / _LN_2 / len(text.encode())
        ),
        "A loss is a logarithm already. It needs another unit, not a second logarithm.": (
            lambda losses, text: np.log2(losses.sum()) / len(text.encode())
        ),
    },
)


def _counts(ids: Array, vocab_size: int) -> Array:
    counts = np.zeros((vocab_size, vocab_size))
    np.add.at(counts, (ids[:-1], ids[1:]), 1)
    return counts


def _normalise(counts: Array, axis: int | None = 1) -> Array:
    return counts / counts.sum(axis=axis, keepdims=True)


bigram_table = Task(
    name="bigram_table",
    points=2,
    cases=lambda rng: [
        {"ids": np.array([0, 1, 0, 1, 2]), "vocab_size": 3},
        {"ids": np.array([1]), "vocab_size": 2},
        {"ids": rng.integers(4, size=40), "vocab_size": 6},
    ],
    oracle=lambda ids, size: _normalise(_counts(ids, size) + 1),
    misconceptions={
        "A pair that occurs several times is counted once: counts[rows, columns] += 1 "
        "adds 1 to each place once, however often the place is listed.": (
            lambda ids, size: _normalise((_counts(ids, size) > 0) + 1)
        ),
        "Your columns sum to 1. A row holds the choices after one token, so rows should.": (
            lambda ids, size: _normalise(_counts(ids, size) + 1, axis=0)
        ),
        "The whole table sums to 1. Each row should.": (
            lambda ids, size: _normalise(_counts(ids, size) + 1, axis=None)
        ),
        "Your table predicts the token before, not the token after.": (
            lambda ids, size: _normalise(_counts(ids, size).T + 1)
        ),
        "A pair that was never seen gets probability 0: the counts should start at 1.": (
            lambda ids, size: _normalise(_counts(ids, size))
        ),
        "The row totals have lost their axis, so each column is divided by one of them.": (
            lambda ids, size: (_counts(ids, size) + 1) / (_counts(ids, size) + 1).sum(1)
        ),
        "Those are the counts. They are still to be turned into probabilities.": (
            lambda ids, size: _counts(ids, size) + 1
        ),
        "The last pair of the text is not counted: your loop stops one short.": (
            lambda ids, size: _normalise(_counts(ids[:-1], size) + 1)
        ),
        "You also count a pair from the last token to the first. Index -1 is no error.": (
            lambda ids, size: _normalise(_counts(np.r_[ids, ids[0]], size) + 1)
        ),
        "Your table covers only the ids in the text. Its size is vocab_size.": (
            lambda ids, size: _normalise(_counts(ids, ids.max() + 1) + 1)
        ),
    },
)


def _picked(table: Array, targets: Array) -> Array:
    return np.take_along_axis(table, targets[..., None], axis=-1)


def _losses(logits: Array, targets: Array) -> Array:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return np.log(np.exp(shifted).sum(-1, keepdims=True)) - _picked(shifted, targets)


def _through_probabilities(logits: Array, targets: Array) -> Array:
    return -np.log(_picked(softmax(logits), targets))


def _logits_cases(rng: np.random.Generator) -> list[Case]:
    cases = [
        {"logits": draw(rng, shape), "ids": rng.integers(shape[2], size=shape[:2])}
        for shape in ((1, 3, 4), (2, 5, 7), (3, 6, 4), (2, 2, 3))
    ]
    wide = cases[-1]  # one right token is far below the others, and one far above
    wide["logits"][[0, 1], 0, wide["ids"][:, 1]] = -1000, 1000
    return cases


def _text_cases(rng: np.random.Generator) -> list[Case]:
    lengths = [3], [5, 3], [2, 6, 4], [2, 2]
    cases = zip(_logits_cases(rng), lengths, strict=True)
    return [case | {"lengths": np.array(each)} for case, each in cases]


def _sums(losses: Array, counts: Array) -> Array:
    """Return the sum of the first `counts[b]` losses of each text b."""
    return np.array([row[:n].sum() for row, n in zip(losses, counts, strict=True)])


def _means(losses: Array, counts: Array) -> Array:
    return _sums(losses, counts) / np.minimum(counts, losses.shape[1])


def _next_losses(logits: Array, ids: Array) -> Array:
    return _losses(logits[:, :-1], ids[:, 1:])


_BUILT_IN_LOSSES = ("cross_entropy", "cross_entropy_loss", "nll_loss", "nll_loss_nd")
_ROUNDED_TO_ZERO = (
    "You take the log of a probability. A tiny one is rounded to 0, and its loss becomes "
    "infinite. Stay with logarithms throughout."
)

text_losses = Task(
    name="text_losses",
    points=3,
    torch=True,
    forbidden=_BUILT_IN_LOSSES,
    cases=_text_cases,
    oracle=lambda logits, ids, n: _means(_next_losses(logits, ids), n - 1),
    misconceptions={
        "Each position is scored on its own token, which it was given. It should be "
        "scored on the next.": lambda logits, ids, n: _means(_losses(logits, ids), n),
        "The shift goes the wrong way: each position is scored on the token before it.": (
            lambda logits, ids, n: _means(_losses(logits[:, 1:], ids[:, :-1]), n - 1)
        ),
        "The padding is scored too: lengths has no effect.": (
            lambda logits, ids, n: _next_losses(logits, ids).mean(axis=(1, 2))
        ),
        "A text's last token is scored on the padding after it. A text of n tokens has "
        "only n - 1 predictions.": (
            lambda logits, ids, n: _means(_next_losses(logits, ids), n)
        ),
        "The right losses are added up, but divided by the number of tokens. The first "
        "token is not predicted.": (
            lambda logits, ids, n: _sums(_next_losses(logits, ids), n - 1) / n
        ),
        "The padding adds nothing to the sum, but your mean still counts its positions.": (
            lambda logits, ids, n: (
                _sums(_next_losses(logits, ids), n - 1) / (ids.shape[1] - 1)
            )
        ),
        "This is the sum of each text's losses, not their mean.": (
            lambda logits, ids, n: _sums(_next_losses(logits, ids), n - 1)
        ),
        "This is one mean for the whole batch. Each text has its own.": (
            lambda logits, ids, n: (
                _sums(_next_losses(logits, ids), n - 1).sum() / (n - 1).sum()
            )
        ),
        "You pick the logits themselves. They are not log-probabilities yet.": (
            lambda logits, ids, n: _means(-_picked(logits[:, :-1], ids[:, 1:]), n - 1)
        ),
        _ROUNDED_TO_ZERO: lambda logits, ids, n: _means(
            _through_probabilities(logits[:, :-1], ids[:, 1:]), n - 1
        ),
    },
)


CHAPTER = Chapter(
    number=1,
    version=2,
    tasks=[
        merge_ids,
        guessing_loss,
        bits_per_byte,
        token_bytes,
        bigram_table,
        text_losses,
    ],
)
