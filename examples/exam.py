"""This is an exam on attention and heads, of 16 points. docs/exams.md explains it.

This copy is public, so change the questions before you set it:

    minitransformer assign exam.py --out exam
    minitransformer grade submissions.zip --assignment exam.py --out marks-exam
"""

import numpy as np

from minitransformer.grading import PrivateTask, WrittenTask


def top_keys(scores, n):
    rank = np.argsort(np.argsort(-scores, axis=-1, kind="stable"), axis=-1)
    return rank < n


def one_query(rng):
    return [{"scores": rng.permutation(keys) / 2, "n": 2} for keys in (3, 8)]


def batches(rng):
    return [{"scores": rng.normal(size=s), "n": 2} for s in ((4, 4), (2, 3, 4, 5))]


def ties(rng):
    scores = rng.permutation([0.0, 1.0, 1.0, 1.0, 1.0, 2.0, 0.0])
    return [{"scores": scores, "n": n} for n in (2, 3, 4)]


CHAPTERS = [2, 3]
OWN_INPUTS = True
POINTS = {"*": 0, "softmax": 2, "split_heads": 2}
TASKS = [
    PrivateTask(
        name="top_keys_mask",
        points=6,
        text="In sparse attention, each query keeps only its `n` highest scores. Return "
        "a boolean mask of the shape of `scores`, `(..., key)`, that is True for the "
        "keys that are kept. Of keys with equal scores, the earlier is kept first.",
        stub="def top_keys_mask(scores, n):\n    raise NotImplementedError",
        parts={"one query": (2, one_query), "batches": (2, batches), "ties": (2, ties)},
        oracle=top_keys,
        misconceptions={
            "You keep the lowest scores.": lambda scores, n: top_keys(-scores, n),
            "You keep every key that ties with the last one kept, so more than n.": (
                lambda scores, n: scores >= np.sort(scores)[..., -n, None]
            ),
        },
    ),
    PrivateTask(
        name="weights_stored",
        points=3,
        text="A model has `depth` layers, each with `heads` heads. It reads one text of "
        "`tokens` tokens, and you store the attention weights of every head, masked ones "
        "included. How many numbers is that?",
        stub="weights_stored = None",
        numbers={"depth": range(4, 33), "heads": [4, 8, 12], "tokens": range(50, 500)},
        oracle=lambda depth, heads, tokens: depth * heads * tokens**2,
        misconceptions={
            "That is one weight for each token. Each query weighs every key.": (
                lambda depth, heads, tokens: depth * heads * tokens
            ),
            "That is one layer's share.": lambda depth, heads, tokens: (
                heads * tokens**2
            ),
        },
    ),
    WrittenTask(
        name="why_scale",
        points=3,
        text="Why are the dot products divided by $\\sqrt{d_k}$? Say what would go "
        "wrong in training without it, in at most four sentences.",
    ),
]
