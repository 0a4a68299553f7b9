"""These are the tasks of chapter 13: sampling, and the KV cache."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Case, Chapter, Task
from minitransformer.grading.tasks.common import draw, scores_of, softmax


def _ahead(probabilities: Array) -> Array:
    """Return, for each token, the probability of all the more probable ones."""
    return (probabilities > probabilities[:, None]) @ probabilities


def _only(probabilities: Array, kept: Array) -> Array:
    return probabilities * kept / (probabilities @ kept)


def _top_p(probabilities: Array, p: float) -> Array:
    return _only(probabilities, _ahead(probabilities) < p)


def _unsorted_wrongly(probabilities: Array, p: float) -> Array:
    order = np.argsort(-probabilities)
    return _top_p(probabilities, p)[order][order]


top_p_filter = Task(
    name="top_p_filter",
    points=3,
    cases=lambda rng: [
        {"probabilities": np.array([0.3, 0.1, 0.6]), "p": 0.7},
        {"probabilities": rng.permutation([0.02, 0.08, 0.15, 0.2, 0.55]), "p": 0.8},
        {"probabilities": rng.permutation([0.5, 0.25, 0.1875, 0.0625]), "p": 0.75},
        {"probabilities": rng.permutation([0.1, 0.2, 0.3, 0.4]), "p": 0.05},
        {"probabilities": rng.permutation([0.5, 0.3125, 0.1875, 0]), "p": 1.0},
    ],
    oracle=_top_p,
    misconceptions={
        "You stop just short of p. The token that crosses it is kept too.": (
            lambda each, p: _only(
                each, (_ahead(each) + each <= p) | (_ahead(each) == 0)
            )
        ),
        "You keep only what stays below p. The token that reaches or crosses it is kept too.": (
            lambda each, p: _only(each, (_ahead(each) + each < p) | (_ahead(each) == 0))
        ),
        "You compare each probability with p. It is their running sum that must reach p.": (
            lambda each, p: _only(each, (each >= p) | (_ahead(each) == 0))
        ),
        "You add the tokens up in the order of their ids. The most probable come first.": (
            lambda each, p: _only(each, each.cumsum() - each < p)
        ),
        "You start from the least probable token: a sort is ascending.": (
            lambda each, p: _only(each, (each < each[:, None]) @ each < p)
        ),
        "Indexing with the sort's order a second time does not undo the sort.": _unsorted_wrongly,
        "A softmax is for logits. These are probabilities already, and only need rescaling.": (
            lambda each, p: softmax(np.where(_ahead(each) < p, each, -np.inf))
        ),
        "When the tokens reach p exactly, that is enough. You keep one more.": (
            lambda each, p: _only(each, _ahead(each) <= p)
        ),
        "The right tokens are kept, but their probabilities do not sum to 1.": (
            lambda each, p: each * (_ahead(each) < p)
        ),
        "Your result is still sorted. Each probability belongs at its token's place.": (
            lambda each, p: np.sort(_top_p(each, p))[::-1]
        ),
    },
)

tokens_read = Task(
    name="tokens_read",
    points=1,
    oracle=lambda: 20 + 100 + 180,
    misconceptions={
        "That is the last prompt alone. "
        "With nothing kept, the first two are read as well.": lambda: 180,
        "The model's own earlier replies are part of each new prompt.": lambda: 120,
        "Count only the prompts: the last reply is written, and never sent back.": (
            lambda: 80 + 160 + 240
        ),
        "That is the three messages alone. What comes before each?": lambda: 60,
        "That is the whole conversation once. Each turn sends what came before again.": lambda: (
            240
        ),
        "The first prompt counts too.": lambda: 100 + 180,
    },
)


def _step(q: Array, keys: Array, values: Array) -> Array:
    return (softmax(scores_of(q[:, None], keys)) @ values)[:, 0]


def _cached(
    q: Array, k: Array, v: Array, keys: Array, values: Array
) -> tuple[Array, Array, Array]:
    keys, values = np.append(keys, k[:, None], 1), np.append(values, v[:, None], 1)
    return _step(q, keys, values), keys, values


def _step_cases(rng: np.random.Generator) -> list[Case]:
    return [
        {name: draw(rng, (heads, dim)) for name in "qkv"}
        | {name: draw(rng, (heads, past, dim)) for name in ("keys", "values")}
        for heads, past, dim in ((1, 1, 2), (2, 5, 4), (3, 2, 3))
    ]


def _stored_first(q: Array, k: Array, v: Array, keys: Array, values: Array) -> object:
    keys, values = np.append(k[:, None], keys, 1), np.append(v[:, None], values, 1)
    return _step(q, keys, values), keys, values


def _weighted(weights_of: Callable[[Array], Array]) -> Callable[..., object]:
    """Take the step, with something else in the softmax's place."""

    def step(q: Array, *rest: Array) -> object:
        _, keys, values = _cached(q, *rest)
        return (weights_of(scores_of(q[:, None], keys)) @ values)[:, 0], keys, values

    return step


decode_step = Task(
    name="decode_step",
    points=2,
    cases=_step_cases,
    oracle=_cached,
    misconceptions={
        "The token reads the past, but not itself. Store its key and value first.": (
            lambda q, k, v, *kept: (_step(q, *kept), *_cached(q, k, v, *kept)[1:])
        ),
        "The scores are not divided by the square root of dim.": (
            lambda q, *rest: _cached(q * q.shape[-1] ** 0.5, *rest)
        ),
        "The output is right, but you return the old cache, without the new token.": (
            lambda q, k, v, *kept: (_cached(q, k, v, *kept)[0], *kept)
        ),
        "The new token belongs at the end of the cache, and not at its start.": _stored_first,
        "The scores are used as weights, with no softmax.": _weighted(
            lambda scores: scores
        ),
        "A causal mask lets your one query see only the first key. "
        "It is the last token, and may see all.": (
            _weighted(lambda scores: np.eye(1, scores.shape[-1]))
        ),
    },
)


def _padded_batches(rng: np.random.Generator) -> list[Case]:
    return [
        {"is_token": np.arange(keys) >= np.array(padding)[:, None], "new": new}
        for padding, keys, new in (
            ([1, 0], 3, 2),
            ([0, 2], 4, 1),
            ([2, 0], 4, 4),
            (rng.permutation([0, 1, 4]), 6, 4),
        )
    ]


def _causal(is_token: Array, new: int, shift: int = 0) -> Array:
    keys = is_token.shape[1]
    return np.tri(new, keys, keys - new + shift, dtype=bool)


left_padded_mask = Task(
    name="left_padded_mask",
    points=2,
    torch=True,
    cases=_padded_batches,
    oracle=lambda real, new: _causal(real, new) & real[:, None],
    buggy=lambda real, new: np.tri(new, dtype=bool) & real,
    misconceptions={
        "The shapes fit now. But the first query lines up with the first key, "
        "as if nothing were cached.": (
            lambda real, new: np.tri(new, real.shape[1], dtype=bool) & real[:, None]
        ),
        "The causal part is right now. "
        "But broadcasting pairs the rows of is_token with the queries, and they are prompts.": (
            lambda real, new: _causal(real, new) & real
        ),
        "There is a column for every key now. But is_token has no axis for the queries, "
        "and the last query does not line up with the last key.": (
            lambda real, new: np.tri(new, real.shape[1], dtype=bool) & real
        ),
        "The padding is hidden, but a new token can see the new tokens after it.": (
            lambda real, new: np.repeat(real[:, None], new, axis=1)
        ),
        "The causal part is right, but the padding can still be read.": (
            lambda real, new: _causal(real, new) & np.ones_like(real)[:, None]
        ),
        "You hide the padding's queries. It is its keys that nobody may read.": (
            lambda real, new: _causal(real, new) & real[:, -new:, None]
        ),
        "A token should also read itself.": lambda real, new: (
            _causal(real, new, -1) & real[:, None]
        ),
        "A token can see the one after it.": lambda real, new: (
            _causal(real, new, 1) & real[:, None]
        ),
        "You make a row for every token. The cached ones have no queries now.": (
            lambda real, new: _causal(real, real.shape[1]) & real[:, None]
        ),
    },
)


def _min_p_cases(rng: np.random.Generator) -> list[Case]:
    return [
        {"logits": logits, "temperature": temperature, "p_base": p_base}
        for logits, temperature, p_base in (
            (np.array([1.0, 3, -2, 2]), 2.0, 0.5),
            (np.array([[2.0, 0, 2], [0, 1, -1]]), 1.0, 1.0),  # tokens at the threshold
            (np.array([[4.0, 0, 1], [0.5, 0, 0.2], [-1, -2, -4]]), 1.0, 0.3),
            (draw(rng, (2, 3, 7)), 0.5, 0.1),
            (np.array([[1000.0, -1000, 999], [-2000, -2001, -2004]]), 1.0, 0.1),
        )
    ]


def _in_pool(logits: Array, temperature: float, p_base: float) -> Array:
    gaps = logits - logits.max(axis=-1, keepdims=True)
    return gaps / temperature >= np.log(p_base)


def _min_p(logits: Array, temperature: float, p_base: float) -> Array:
    kept = _in_pool(logits, temperature, p_base)
    return softmax(np.where(kept, logits / temperature, -np.inf))


def _keeping(rule: Callable[[Array, Array, float], Array]) -> Callable[..., Array]:
    """Apply min-p with another rule(logits, probabilities, p_base) for what is kept."""

    def wrong(logits: Array, temperature: float, p_base: float) -> Array:
        each = softmax(logits / temperature)
        kept = each * rule(logits, each, p_base)
        return kept / kept.sum(axis=-1, keepdims=True)

    return wrong


min_p_filter = Task(
    name="min_p_filter",
    points=3,
    torch=True,
    gradients=False,
    cases=_min_p_cases,
    oracle=_min_p,
    misconceptions={
        "You compare with p_base itself. The threshold is scaled by the top probability.": (
            _keeping(lambda z, each, p: each >= p)
        ),
        "Each row has its own p_max. You take one for the whole batch.": (
            _keeping(lambda z, each, p: each >= p * each.max())
        ),
        "A token exactly at the threshold is kept, and yours is dropped.": (
            _keeping(lambda z, each, p: each > p * each.max(-1, keepdims=True))
        ),
        "You scale the top logit. The rule is about probabilities.": (
            _keeping(lambda z, each, p: z >= p * z.max(-1, keepdims=True))
        ),
        "You choose the tokens before the temperature. Here it comes first.": (
            _keeping(lambda z, each, p: _in_pool(z, 1, p))
        ),
        "The right tokens are kept, but their probabilities do not sum to 1.": (
            lambda z, t, p: softmax(z / t) * _in_pool(z, t, p)
        ),
        "You rescale the whole batch to a sum of 1. Each row is a distribution.": (
            lambda z, t, p: (kept := softmax(z / t) * _in_pool(z, t, p)) / kept.sum()
        ),
        "Your temperature works backwards: a high one should flatten the probabilities.": (
            lambda z, t, p: _min_p(z, 1 / t, p)
        ),
        "The other tokens get a logit of 0, which is not a probability of 0.": (
            lambda z, t, p: softmax(z / t * _in_pool(z, t, p))
        ),
        "You take a second softmax, of numbers that are probabilities already.": (
            lambda z, t, p: softmax(
                np.where(_in_pool(z, t, p), softmax(z / t), -np.inf)
            )
        ),
    },
)


CHAPTER = Chapter(
    number=13,
    version=2,
    tasks=[top_p_filter, tokens_read, decode_step, left_padded_mask, min_p_filter],
)
