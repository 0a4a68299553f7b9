"""Only exercise files of version 1 hold these tasks of chapter 11."""

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Case, Task
from minitransformer.grading.tasks.ch11_translation import cell_after_ten, teacher_batch
from minitransformer.grading.tasks.common import draw, drawn, softmax


def _additive(hidden: Array, states: Array, a: Array, b: Array, score: Array) -> Array:
    return np.tanh(hidden @ a + states @ b) @ score


def _linear_scores(
    hidden: Array, states: Array, a: Array, b: Array, score: Array
) -> Array:
    return softmax((hidden @ a + states @ b) @ score) @ states


additive_context = Task(
    name="additive_context",
    points=2,
    cases=drawn(
        {"hidden": (1,), "states": (3, 2), "a": (1, 4), "b": (2, 4), "score": (4,)},
        {"hidden": (3,), "states": (3, 3), "a": (3, 3), "b": (3, 3), "score": (3,)},
        {"hidden": (3,), "states": (5, 4), "a": (3, 2), "b": (4, 2), "score": (2,)},
    ),
    oracle=lambda hidden, states, *rest: (
        softmax(_additive(hidden, states, *rest)) @ states
    ),
    misconceptions={
        "Those are the weights. The context vector is the average that they make.": (
            lambda *given: softmax(_additive(*given))
        ),
        "The scores must become weights that sum to 1.": (
            lambda hidden, states, *rest: _additive(hidden, states, *rest) @ states
        ),
        "Without the tanh around the sum, the query adds the same to every score.": (
            _linear_scores
        ),
    },
)


def _precision_cases(rng: np.random.Generator) -> list[Case]:
    words = ["der", "Hund", "sieht"]
    return [
        {"written": ["der", "der", "der"], "reference": ["der", "Hund"], "n": 1},
        {
            "written": ["der", "Hund", "der", "Hund"],
            "reference": ["der", "Hund"] * 3,
            "n": 2,
        },
        {
            "written": [words[i] for i in rng.integers(3, size=12)],
            "reference": [words[i] for i in rng.integers(3, size=7)],
            "n": 2,
        },
        {"written": words * 2, "reference": ["sieht", *words], "n": 3},
    ]


def _counts(written: list[str], reference: list[str], n: int) -> Array:
    """Count each of the translation's n-grams in it, and in the reference."""
    ours, theirs = (
        [tuple(words[i : i + n]) for i in range(len(words) - n + 1)]
        for words in (written, reference)
    )
    return np.array([[ours.count(g), theirs.count(g)] for g in set(ours)]).T


def _precision(
    written: list[str], reference: list[str], n: int, *, most: float
) -> float:
    """Compute the precision. `most` caps an n-gram's credit; with inf the reference does."""
    ours, theirs = _counts(written, reference, n)
    return np.minimum(ours, theirs).clip(max=most).sum() / ours.sum()


def _unclipped(written: list[str], reference: list[str], n: int) -> float:
    ours, theirs = _counts(written, reference, n)
    return ours[theirs > 0].sum() / ours.sum()


ngram_precision = Task(
    name="ngram_precision",
    points=2,
    cases=_precision_cases,
    oracle=lambda *given: _precision(*given, most=np.inf),
    buggy=_unclipped,
    misconceptions={
        "Repeating a right word still earns credit every time.": _unclipped,
        "An n-gram that the reference has twice may count twice.": (
            lambda *given: _precision(*given, most=1)
        ),
    },
)


def _smoothed(
    logits: Array, targets: Array, smoothing: float, *, others: bool = False
) -> Array:
    vocab = logits.shape[1]
    right = np.eye(vocab)[targets]
    spread = (1 - right) / (vocab - 1) if others else 1 / vocab
    wanted = (1 - smoothing) * right + smoothing * spread
    return -np.sum(wanted * np.log(softmax(logits)), axis=1)


def _target_short(logits: Array, targets: Array, smoothing: float) -> float:
    missing = smoothing / logits.shape[1] * _smoothed(logits, targets, 0)
    return np.mean(_smoothed(logits, targets, smoothing) - missing)


smoothed_loss = Task(
    name="smoothed_loss",
    points=2,
    torch=True,
    forbidden=("cross_entropy",),
    cases=lambda rng: [
        {
            "logits": draw(rng, (len(targets), vocab)) + 5 * np.eye(vocab)[targets],
            "targets": np.array(targets),
            "smoothing": smoothing,
        }
        for targets, vocab, smoothing in (
            ([1], 3, 0.3),
            ([2, 0, 0], 3, 0.2),
            ([5, 1, 3, 1], 6, 0.1),
        )
    ],
    oracle=lambda *given: _smoothed(*given).mean(),
    misconceptions={
        "The target gets its part of the smoothing too: spread it over the whole vocabulary.": (
            lambda *given: _smoothed(*given, others=True).mean()
        ),
        "That is the sum over the tokens; it should be the mean.": (
            lambda *given: _smoothed(*given).sum()
        ),
        "That is the loss with no smoothing.": (
            lambda *given: _smoothed(given[0], given[1], 0).mean()
        ),
        "Your softer target sums to less than 1. The right word gets its part too.": (
            _target_short
        ),
    },
)


EARLIER = {
    1: [cell_after_ten, additive_context, teacher_batch, ngram_precision, smoothed_loss]
}
