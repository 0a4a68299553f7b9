"""These are the tasks of chapter 07: routing, dispatch and balance."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Case, Chapter, Task
from minitransformer.grading.tasks.common import draw, sigmoid, softmax


def _distinct(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Return logits without a tie in any row, on both sides of 0."""
    ladder = np.broadcast_to(np.arange(shape[-1]) - shape[-1] // 2, shape)
    return rng.permuted(ladder, axis=-1) + rng.integers(1, 9, shape) / 10


def _best(logits: Array, k: int) -> Array:
    return logits >= np.sort(logits, axis=-1)[..., [-k]]


def _gates(logits: Array, chosen: Array) -> Array:
    return softmax(np.where(chosen, logits, -np.inf))


top_k_gates = Task(
    name="top_k_gates",
    points=2,
    cases=lambda rng: [
        {"logits": _distinct(rng, shape) + shift, "k": k}
        for shape, k, shift in (
            ((1, 3), 2, 0),
            ((2, 3), 3, 0),
            ((4, 4), 2, -25),
            ((4, 6), 1, 0),
            ((5, 7), 3, 0),
        )
    ],
    oracle=lambda logits, k: _gates(logits, _best(logits, k)),
    misconceptions={
        "The right experts are chosen, but their gates do not sum to 1.": (
            lambda logits, k: softmax(logits) * _best(logits, k)
        ),
        "You keep the k worst experts. Sorting puts the smallest first.": (
            lambda logits, k: _gates(logits, _best(-logits, k))
        ),
        "The other experts get a logit of 0, which still gives them some probability.": (
            lambda logits, k: softmax(logits * _best(logits, k))
        ),
        "One argsort lists the experts in order. It does not give each expert its rank.": (
            lambda logits, k: _gates(logits, np.argsort(-logits) < k)
        ),
        "You leave a single gate as it is, as Switch routing does. Here it becomes 1.": (
            lambda logits, k: (
                softmax(logits) * _best(logits, k)
                if k == 1
                else _gates(logits, _best(logits, k))
            )
        ),
        "The chosen experts share equally. The router's preference should count.": (
            lambda logits, k: _best(logits, k) / k
        ),
        "You divide the chosen logits by their sum. The proportions are those of softmax.": (
            lambda logits, k: (
                (kept := logits * _best(logits, k)) / kept.sum(-1, keepdims=True)
            )
        ),
        "The gates of the whole table sum to 1. Each row should.": (
            lambda logits, k: (kept := softmax(logits) * _best(logits, k)) / kept.sum()
        ),
        "Those are the k gates alone. Return one for every expert, with the zeros.": (
            lambda logits, k: softmax(-np.sort(-logits)[:, :k])
        ),
    },
)

active_millions = Task(
    name="active_millions",
    points=1,
    oracle=lambda: 40 + 10 * (2 + 2 * 3),
    misconceptions={
        "That is every parameter. A token visits only some of the experts.": (
            lambda: 40 + 10 * (2 + 16 * 3)
        ),
        "You took 2/16 of everything, but that holds only for the experts.": lambda: (
            540 / 8
        ),
        "The count is right, but it is asked for in millions.": lambda: 120_000_000,
        "That is with a single block.": lambda: 40 + 2 + 2 * 3,
        "Each token visits two experts in each block.": lambda: 40 + 10 * (2 + 3),
        "The embeddings and the LM head count as active.": lambda: 10 * (2 + 2 * 3),
        "That is the experts alone. What else does every token pass through?": lambda: (
            60
        ),
        "Every token passes through the attention of each block too.": lambda: 100,
        "Attention is counted once, but every block has its own.": lambda: 40 + 2 + 60,
        "A block has one attention layer, however many experts a token visits.": lambda: (
            40 + 10 * 2 * (2 + 3)
        ),
        "The 40 million are the embeddings and the LM head together.": lambda: 160,
        "The embeddings and the LM head exist once, not in every block.": lambda: 480,
    },
)


def _z_loss_cases(rng: np.random.Generator) -> list[Case]:
    cases = [
        {
            "logits": draw(rng, (len(lengths), max(lengths), experts)) + 0.5,
            "real": np.arange(max(lengths)) < np.array(lengths)[:, None],
        }
        for lengths, experts in (([1], 3), ([3, 1, 2], 3), ([2, 5], 4))
    ]
    cases[-1]["logits"][0, 0] += 3  # so that the texts differ on any seed
    for rows in ([[1000, -1000, 999], [1, 2, 0]], [[-2000, -2001, -1999], [9, 0, 0]]):
        cases.append({"logits": np.array([rows], float), "real": np.full((1, 2), True)})
    return cases


def _z(logits: Array) -> Array:
    return np.logaddexp.reduce(logits, axis=-1)


router_z_loss = Task(
    name="router_z_loss",
    points=2,
    torch=True,
    cases=_z_loss_cases,
    oracle=lambda x, real: np.mean(_z(x[real]) ** 2),
    misconceptions={
        "The padding is counted too.": lambda x, real: np.mean(_z(x) ** 2),
        "Padding is left out of the sum, but still counts in B.": lambda x, real: (
            np.mean(_z(x) ** 2 * real)
        ),
        "You divide by the number of texts. In the paper, B counts tokens.": lambda x, real: (
            np.sum(_z(x[real]) ** 2) / len(x)
        ),
        "That is the sum over the tokens. It must be divided by B.": lambda x, real: (
            np.sum(_z(x[real]) ** 2)
        ),
        "You take a mean for each text first, "
        "so the tokens of a short text count for more.": lambda x, real: np.mean(
            (_z(x) ** 2 * real).sum(axis=1) / real.sum(axis=1)
        ),
        "Padding with logits of 0 still adds (log N)² to the sum.": lambda x, real: (
            np.sum(_z(x * real[..., None]) ** 2) / real.sum()
        ),
        "You square the mean. Each token's term is squared first.": lambda x, real: (
            np.mean(_z(x[real])) ** 2
        ),
        "The exponential of a very large logit overflows, and that of a very negative "
        "one becomes 0.": lambda x, real: np.mean(np.log(np.exp(x[real]).sum(-1)) ** 2),
        "The square is missing.": lambda x, real: np.mean(_z(x[real])),
        "Your square is inside the logarithm, where it only doubles the result.": lambda x, real: (
            2 * np.mean(_z(x[real]))
        ),
        "You square the logits themselves. The square goes around the logarithm.": lambda x, real: (
            np.mean(_z(x[real] ** 2))
        ),
        "Your inner sum runs over the tokens. The index j counts experts.": lambda x, real: (
            np.mean(_z(x[real].T) ** 2)
        ),
        "You subtract the largest logit, and do not add it back. "
        "Softmax allows that; a logarithm of a sum does not.": lambda x, real: np.mean(
            (_z(x) - x.max(axis=-1))[real] ** 2
        ),
    },
)


def _visit_cases(rng: np.random.Generator) -> list[Case]:
    """Return the cases. The small ones have a fixed routing, in which each bug shows."""
    routings: list[list[list[int]]] = [
        [[2, 0]],
        [[1], [2], [0]],
        [[1, 2], [0, 1]],
        np.argsort(rng.random((6, 4)))[:, :3].tolist(),
    ]
    return [
        {
            "x": draw(rng, (len(index), width)) / 2,
            "top_k_index": np.array(index),
            "top_k_weights": softmax(draw(rng, np.shape(index))).round(2),
            "matrices": draw(rng, (experts, width, width)) / 2,
        }
        for index, width, experts in zip(
            routings, (2, 3, 3, 4), (3, 3, 4, 5), strict=True
        )
    ]


def _visits(
    x: Array,
    top_k_index: Array,
    top_k_weights: Array,
    matrices: Array,
    tiled: bool = False,
    back: Callable[[Array], Array] = np.argsort,
) -> Array:
    """Dispatch the visits. `back` turns the sorting order into the index that undoes it."""
    (tokens, k), experts = top_k_index.shape, top_k_index.ravel()
    rows = np.tile(x, (k, 1)) if tiled else np.repeat(x, k, axis=0)
    order = np.argsort(experts, kind="stable")
    results = np.tanh(np.einsum("vi,vio->vo", rows, matrices[experts]))[order]
    return np.einsum(
        "tk,tko->to", top_k_weights, results[back(order)].reshape(tokens, k, -1)
    )


sorted_dispatch = Task(
    name="sorted_dispatch",
    points=2,
    cases=_visit_cases,
    oracle=_visits,
    buggy=partial(_visits, tiled=True, back=np.array),
    misconceptions={
        "One bug is fixed. "
        "But indexing by the same order a second time does not undo a sort.": partial(
            _visits, back=np.array
        ),
        "One bug is fixed. But with k above 1, "
        "some visits still read another token's row of x.": partial(
            _visits, tiled=True
        ),
        "The results are still sorted by expert when you hand them to the tokens.": partial(
            _visits, back=np.sort
        ),
        "Reading the order backwards does not undo a sort.": partial(
            _visits, back=np.flip
        ),
        "Both bugs are left: the visits read the wrong rows of x, "
        "and the results stay sorted by expert.": partial(
            _visits, tiled=True, back=np.sort
        ),
    },
)


def _biased_cases(rng: np.random.Generator) -> list[Case]:
    return [
        {
            "u": draw(rng, (tokens, width)),
            "e": draw(rng, (experts, width)) / 2,
            # Irregular steps, so that no two sums tie.
            "b": rng.permutation(np.sqrt(np.arange(experts) / 13)).round(3) + shift,
            "K_r": k,
        }
        for tokens, width, experts, k, shift in (
            (1, 2, 3, 2, 0),
            (2, 3, 4, 4, 0),
            (4, 4, 4, 1, -0.2),
            (5, 3, 6, 2, -2),
            (12, 5, 8, 3, -0.3),
        )
    ]


def _rescaled(values: Array, chosen: Array) -> Array:
    return values * chosen / np.sum(values * chosen, axis=-1, keepdims=True)


def _from_logits(rule: Callable[[Array, Array, int], Array]) -> Callable[..., Array]:
    return lambda u, e, b, k: rule(u @ e.T, b, k)


def _from_scores(rule: Callable[[Array, Array, int], Array]) -> Callable[..., Array]:
    return _from_logits(lambda z, b, k: rule(sigmoid(z), b, k))


def _biased(s: Array, b: Array, k: int) -> Array:
    return _rescaled(s, _best(s + b, k))


biased_gates = Task(
    name="biased_gates",
    points=3,
    cases=_biased_cases,
    oracle=_from_scores(_biased),
    misconceptions={
        "The bias is in your gates too. "
        "It should only decide which experts are chosen.": _from_scores(
            lambda s, b, k: _biased(s + b, 0 * b, k)
        ),
        "The bias plays no part in your choice of experts.": _from_scores(
            lambda s, b, k: _biased(s, 0 * b, k)
        ),
        "That is g'. The chosen scores must still be divided by their sum.": _from_scores(
            lambda s, b, k: s * _best(s + b, k)
        ),
        "You divide by the sum of all the scores. Only the chosen ones count in it.": _from_scores(
            lambda s, b, k: s * _best(s + b, k) / s.sum(axis=-1, keepdims=True)
        ),
        "You take a softmax of the chosen scores. "
        "The equation only divides by their sum.": _from_scores(
            lambda s, b, k: _gates(s, _best(s + b, k))
        ),
        "You keep the K_r worst experts. Sorting puts the smallest first.": _from_scores(
            lambda s, b, k: _rescaled(s, _best(-s - b, k))
        ),
        "One argsort lists the experts in order. "
        "It does not give each expert its rank.": _from_scores(
            lambda s, b, k: _rescaled(s, np.argsort(-s - b) < k)
        ),
        "Your scores are a softmax. Here each expert has a sigmoid of its own.": _from_logits(
            lambda z, b, k: _biased(softmax(z), b, k)
        ),
        "The sigmoid is missing: your scores are the dot products themselves.": _from_logits(
            _biased
        ),
        "You choose by the dot product plus the bias. "
        "The bias is added after the sigmoid.": _from_logits(
            lambda z, b, k: _rescaled(sigmoid(z), _best(z + b, k))
        ),
        "The bias is inside your sigmoid. "
        "It is added afterwards, and only for the choice.": _from_logits(
            lambda z, b, k: _biased(sigmoid(z + b), 0 * b, k)
        ),
    },
)


CHAPTER = Chapter(
    number=7,
    version=2,
    tasks=[top_k_gates, active_millions, router_z_loss, sorted_dispatch, biased_gates],
)
