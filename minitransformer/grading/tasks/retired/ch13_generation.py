"""Only exercise files of version 1 hold these tasks of chapter 13."""

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Task
from minitransformer.grading.tasks.ch13_generation import (
    decode_step,
    tokens_read,
    top_p_filter,
)
from minitransformer.grading.tasks.common import draw, softmax

chunk_mask = Task(
    name="chunk_mask",
    points=2,
    cases=lambda rng: [
        {"cached": cached, "new": new}
        for cached, new in ((2, 1), (0, 3), (int(rng.integers(4, 7)), 3))
    ],
    oracle=lambda cached, new: np.tri(new, cached + new, cached, dtype=bool),
    buggy=lambda cached, new: np.tri(new, cached + new, dtype=bool),
    misconceptions={
        "The first query still lines up with the first key, as if nothing were cached.": (
            lambda cached, new: np.tri(new, cached + new, dtype=bool)
        ),
        "That is right for one new token. With several, the first would see the later ones.": (
            lambda cached, new: np.ones((new, cached + new), bool)
        ),
        "A token should also read itself.": (
            lambda cached, new: np.tri(new, cached + new, cached - 1, dtype=bool)
        ),
    },
)


def _best(logits: Array, k: int) -> Array:
    return logits >= np.sort(logits, axis=-1)[:, [-k]]


def _top_k(logits: Array, temperature: float, k: int) -> Array:
    return softmax(np.where(_best(logits, k), logits / temperature, -np.inf))


top_k_chances = Task(
    name="top_k_chances",
    points=2,
    torch=True,
    gradients=False,
    cases=lambda rng: [
        {
            "logits": draw(rng, (rows, vocab)) + np.arange(vocab) / 100 + level,
            "temperature": temperature,
            "k": k,
        }
        for rows, vocab, temperature, k, level in (
            (1, 3, 0.5, 2, 0),
            (4, 7, 2.0, 3, 0),
            (3, 3, 1.0, 1, -50),
            (2, 4, 0.5, 4, 5),
        )
    ],
    oracle=_top_k,
    misconceptions={
        "Your temperature works backwards: a high one should flatten the probabilities.": (
            lambda logits, temperature, k: _top_k(logits, 1 / temperature, k)
        ),
        "The temperature has no effect. It must act before the softmax.": (
            lambda logits, temperature, k: _top_k(logits, 1, k)
        ),
        "The other tokens get a logit of 0, which is not a probability of 0.": (
            lambda logits, temperature, k: softmax(
                logits * _best(logits, k) / temperature
            )
        ),
    },
)


EARLIER = {1: [tokens_read, decode_step, chunk_mask, top_p_filter, top_k_chances]}
