"""These are the tasks of chapter 14: fewer heads and fewer tokens in the cache."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Case, Chapter, Task

_MEGABYTES = 2 * 20 * 4 * 125 * 1000 * 2 / 1e6

cache_megabytes = Task(
    name="cache_megabytes",
    points=1,
    oracle=lambda: _MEGABYTES,
    misconceptions={
        "Each token leaves a key and also a value, of two bytes a number.": lambda: (
            _MEGABYTES / 2
        ),
        "Query heads leave nothing in the cache.": lambda: _MEGABYTES * 4,
        "A rolling cache holds only the window.": lambda: _MEGABYTES * 5,
        "Every layer has a cache of its own.": lambda: _MEGABYTES / 20,
        "Count each KV head, both keys and values, and two bytes a number.": lambda: (
            _MEGABYTES / 4
        ),
        "Only the KV heads are cached, and only for the tokens in the window.": lambda: (
            _MEGABYTES * 20
        ),
        "That is in bytes.": lambda: _MEGABYTES * 1e6,
        "That is in kilobytes.": lambda: _MEGABYTES * 1e3,
    },
)


def _servers(rng: np.random.Generator) -> list[Case]:
    names = "free_bytes", "tokens", "windows", "kv_heads", "head_size"
    return [
        dict(zip(names, each, strict=True))
        for each in (
            (1000, 5, [2, None], 1, 2),
            (192 * int(rng.integers(5, 30)), 3, [8, 2, None], 2, 3),  # an exact fit
            (100, 9, [4, 4], 3, 5),
            (int(rng.integers(20, 70)) * 10**9, 30_000, [1024] * 5 + [None], 8, 128),
        )
    ]


def _users(
    free_bytes: int,
    tokens: int,
    windows: list[int | None],
    kv_heads: int,
    head_size: int,
    held: Callable[[int, int | None], int] = lambda n, window: min(n, window or n),
    whole: Callable[[float], float] = int,
) -> float:
    slots = sum(held(tokens, window) for window in windows)
    return whole(free_bytes / (2 * 2 * kv_heads * head_size * slots))


users_that_fit = Task(
    name="users_that_fit",
    points=2,
    integers=True,
    cases=_servers,
    oracle=_users,
    misconceptions={
        "A layer with a window does not keep the whole text.": partial(
            _users, held=lambda n, window: n
        ),
        "A text that is shorter than the window does not fill it.": partial(
            _users, held=lambda n, window: window or n
        ),
        "A layer with no window has a cache too, of the whole text.": partial(
            _users, held=lambda n, window: min(n, window or 0)
        ),
        "A window is the most that a layer keeps, and you take it as the least.": partial(
            _users, held=lambda n, window: max(n, window or n)
        ),
        "A factor of 2 is missing: there is a key and a value, and each number takes two bytes.": (
            lambda free, *rest: _users(2 * free, *rest)
        ),
        "You count a byte for each feature. There is a key and a value, of two bytes a number.": (
            lambda free, *rest: _users(4 * free, *rest)
        ),
        "The layers are counted twice: windows already has an entry for each.": (
            lambda free, n, windows, *rest: _users(
                free, n, windows * len(windows), *rest
            )
        ),
        "A part of a user does not count: the answer is a whole number.": partial(
            _users, whole=float
        ),
        "You round to the nearest number, and the last user may not fit.": partial(
            _users, whole=round
        ),
        "You round up, and the last user does not fit.": partial(_users, whole=np.ceil),
    },
)


def _unrolled(cache: Array, tokens: int) -> Array:
    window = cache.shape[1]
    return cache[:, np.arange(tokens)[-window:] % window]


def _rolled_if_full(
    cache: Array, tokens: int, shift: int, axis: int | None = 1
) -> Array:
    return np.roll(cache, shift, axis) if tokens > cache.shape[1] else cache[:, :tokens]


unroll_cache = Task(
    name="unroll_cache",
    points=2,
    cases=lambda rng: [
        {"cache": rng.permutation(np.prod(shape)).reshape(shape) / 10, "tokens": tokens}
        for shape, tokens in (
            ((1, 3, 1), 4),
            ((1, 3, 1), 2),
            ((2, 4, 3), 4),
            ((2, 4, 3), 1),
            ((3, 3, 3), 9),
            ((2, 5, 3), int(rng.integers(21, 25))),
        )
    ],
    oracle=_unrolled,
    buggy=lambda cache, tokens: np.roll(cache, tokens, axis=1),
    misconceptions={
        "A full cache is right now. One that is not yet full has slots that hold no token.": (
            lambda cache, tokens: np.roll(cache, -tokens, axis=1)
        ),
        "The empty slots are gone. "
        "But a full cache is turned the wrong way: where is its oldest token?": (
            lambda cache, tokens: _rolled_if_full(cache, tokens, tokens)
        ),
        "The length is right, but your roll has moved empty slots into the part that you keep.": (
            lambda cache, tokens: np.roll(cache, -tokens, axis=1)[:, :tokens]
        ),
        "The length is right now, but the cache is still turned the wrong way.": (
            lambda cache, tokens: np.roll(cache, tokens, axis=1)[:, :tokens]
        ),
        "You start at the newest token. The oldest is in the slot after it.": (
            lambda cache, tokens: _rolled_if_full(cache, tokens, 1 - tokens)
        ),
        "The slots are in their stored order, which is the text's only until one is overwritten.": (
            lambda cache, tokens: cache[:, :tokens]
        ),
        "With no axis, np.roll moves single numbers through the flattened array.": (
            lambda cache, tokens: _rolled_if_full(
                cache, tokens, -(tokens % cache.shape[1]), None
            )
        ),
    },
)


def _with_sinks(
    tokens: int,
    sinks: int,
    window: int,
    slot: Callable[[int, int, int], int] = lambda t, s, w: s + (t - s) % w,
) -> Array:
    held = np.full(sinks + window, -1)
    for t in range(tokens):
        held[t if t < sinks else slot(t, sinks, window)] = t
    return held


sink_slots = Task(
    name="sink_slots",
    points=2,
    integers=True,
    cases=lambda rng: [
        {"tokens": tokens, "sinks": sinks, "window": window}
        for tokens, sinks, window in (
            (5, 1, 3),
            (3, 2, 3),
            (1, 3, 2),
            (0, 1, 2),
            (6, 0, 4),
            (int(rng.integers(21, 25)), 3, 5),
        )
    ],
    oracle=_with_sinks,
    misconceptions={
        "The first token after the sinks belongs in the first slot after them. "
        "Yours starts elsewhere.": (
            partial(_with_sinks, slot=lambda t, s, w: s + t % w)
        ),
        "Later tokens overwrite the sinks, which must stay for ever.": (
            partial(_with_sinks, slot=lambda t, s, w: t % (s + w))
        ),
        "The rolling slots come after the sinks' slots, and yours lie on top of them.": (
            partial(_with_sinks, slot=lambda t, s, w: (t - s) % w)
        ),
        "Those are the right tokens, in order. But a rolling cache never moves a key.": (
            lambda *given: sorted(_with_sinks(*given), key=lambda t: (t < 0, t))
        ),
        "A sink's slot is empty too, until its token has arrived.": (
            lambda tokens, sinks, window: _with_sinks(max(tokens, sinks), sinks, window)
        ),
        "An empty slot holds -1, since 0 is a real position.": lambda *given: (
            _with_sinks(*given).clip(min=0)
        ),
    },
)


def _full_caches(rng: np.random.Generator) -> list[Case]:
    return [
        {
            "cache": rng.permutation(kv_heads * tokens * dim).reshape(
                kv_heads, tokens, dim
            )
            / 10,
            # The newest token gets much weight, so it would also win as a heavy hitter.
            "weights": rng.dirichlet([1] * (tokens - 1) + [5], (heads, queries)),
            "heavy": heavy,
            "recent": recent,
        }
        for heads, kv_heads, queries, tokens, dim, heavy, recent in (
            (1, 1, 1, 4, 1, 1, 1),
            (2, 2, 3, 5, 2, 3, 2),
            (3, 3, 3, 9, 3, 3, 1),
            (8, 2, 5, 24, 3, 7, 4),
        )
    ]


def _received(weights: Array, kv_heads: int) -> Array:
    return np.array([group.sum(axis=(0, 1)) for group in np.split(weights, kv_heads)])


def _evicted(
    cache: Array,
    weights: Array,
    heavy: int,
    recent: int,
    score: Callable[[Array, int], Array] = _received,
    arrange: Callable[[Array], Array] = np.sort,
    all_compete: bool = False,
) -> Array:
    scores, kept = score(weights, len(cache)), []
    for head, each in zip(cache, scores, strict=True):
        best = np.argsort(-(each if all_compete else each[:-recent]))[:heavy]
        kept.append(np.vstack([head[arrange(best)], head[-recent:]]))
    return np.array(kept)


evict_tokens = Task(
    name="evict_tokens",
    points=3,
    torch=True,
    gradients=False,
    cases=_full_caches,
    oracle=_evicted,
    misconceptions={
        "The right tokens are kept, but in the order of their scores, and not of the text.": (
            partial(_evicted, arrange=lambda best: best)
        ),
        "A recent token can be kept twice. Only the older ones compete to be heavy hitters.": (
            partial(_evicted, all_compete=True)
        ),
        "You keep the tokens that received the least attention.": (
            partial(_evicted, score=lambda w, n: -_received(w, n))
        ),
        "All your KV heads keep the same tokens. Each chooses by its own query heads.": (
            partial(_evicted, score=lambda w, n: _received(w, 1).repeat(n, axis=0))
        ),
        "Your query heads take the KV heads in turn: 0, 1, 0, 1. It should be 0, 0, 1, 1.": (
            partial(
                _evicted, score=lambda w, n: w.reshape(-1, n, *w.shape[1:]).sum((0, 2))
            )
        ),
        "Only the first query head of each group counts in your scores.": (
            partial(_evicted, score=lambda w, n: _received(w[:: len(w) // n], n))
        ),
        "Only the last query counts in your scores.": (
            partial(_evicted, score=lambda w, n: _received(w[:, -1:], n))
        ),
    },
)


CHAPTER = Chapter(
    number=14,
    version=2,
    tasks=[cache_megabytes, users_that_fit, unroll_cache, sink_slots, evict_tokens],
)
