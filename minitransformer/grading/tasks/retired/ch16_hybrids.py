"""Only exercise files of version 1 hold these tasks of chapter 16."""

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Case, Task
from minitransformer.grading.tasks.ch16_hybrids import break_even, overwrite
from minitransformer.grading.tasks.common import draw


def _decays(rng: np.random.Generator, time: int) -> Array:
    return rng.permutation(np.arange(1, 10))[:time] / 10


def _decay_mask(decay: Array) -> Array:
    """Return, at [t, s], the product of the decays after s, up to t's own."""
    after = np.tri(len(decay), k=-1, dtype=bool)
    return np.tril(np.where(after, decay[:, None], 1).cumprod(axis=0))


def _running(x: Array, decay: Array) -> Array:
    return _decay_mask(decay) @ ((1 - decay) * x)


running_blend = Task(
    name="running_blend",
    points=1,
    cases=lambda rng: [
        {"x": draw(rng, (time,)) + 3, "decay": _decays(rng, time)} for time in (2, 7)
    ],
    oracle=_running,
    misconceptions={
        "The new value is added at full strength. It should get what the decay leaves.": (
            lambda x, decay: _decay_mask(decay) @ x
        ),
        "A decay near 1 should keep the old state, and yours drops it.": (
            lambda x, decay: _running(x, 1 - decay)
        ),
        "Each output is the state from before its own token.": (
            lambda x, decay: np.append(0, _running(x, decay)[:-1])
        ),
    },
)


def _sequences(rng: np.random.Generator) -> list[Case]:
    return [
        {
            "q": draw(rng, (time, keys)),
            "k": draw(rng, (time, keys)),
            "v": draw(rng, (time, values)),
            "decay": _decays(rng, time),
        }
        for time, keys, values in ((2, 1, 1), (6, 3, 4))
    ]


def _decayed(q: Array, k: Array, v: Array, decay: Array) -> Array:
    return (q @ k.T * _decay_mask(decay)) @ v


def _own_decay(q: Array, k: Array, v: Array, decay: Array) -> Array:
    return _decayed(q, k, v * decay[:, None], decay)


def _no_decay(q: Array, k: Array, v: Array, decay: Array) -> Array:
    return np.tril(q @ k.T) @ v


def _read_first(q: Array, k: Array, v: Array, decay: Array) -> Array:
    return np.tril(q @ k.T * _decay_mask(decay), -1) @ v


def _read_before_decay(q: Array, k: Array, v: Array, decay: Array) -> Array:
    return _read_first(q, k, v, decay) / decay[:, None]


def _softened(q: Array, k: Array, v: Array, decay: Array) -> Array:
    return _decayed(q, k, v, decay) / np.sqrt(q.shape[1])


_SHARED = {
    "A token's own decay applies to the past, and not to what that token writes.": _own_decay,
    "The decays have no effect on your result.": _no_decay,
    "A token should read what it has just written, too.": _read_first,
    "There is no division by the square root of d_k here.": _softened,
}


def _blended(q: Array, k: Array, v: Array, decay: Array) -> Array:
    return _decayed(q, k, v * (1 - decay[:, None]), decay)


matrix_memory = Task(
    name="matrix_memory",
    points=2,
    cases=_sequences,
    oracle=_decayed,
    misconceptions=_SHARED
    | {
        "You read the state before this token has changed it.": _read_before_decay,
        "A token writes at full strength here, whatever its decay.": _blended,
    },
)


def _unmasked(q: Array, k: Array, v: Array, decay: Array) -> Array:
    kept = np.cumprod(decay)
    return (q @ k.T * kept[:, None] / kept) @ v


def _masked_early(q: Array, k: Array, v: Array, decay: Array) -> Array:
    return _decayed(q, k, v, decay) + np.triu(q @ k.T, 1) @ v


def _with_a_long_text(rng: np.random.Generator) -> list[Case]:
    """Add a text so long that the product of its decays is too small for float32."""
    long = {name: draw(rng, (50, 2)) for name in "qkv"} | {"decay": np.full(50, 0.1)}
    return [*_sequences(rng), long]


def _overflowing(q: Array, k: Array, v: Array, decay: Array) -> Array:
    logs = np.log(decay).cumsum()
    return (np.tril(q @ k.T) * np.exp(logs[:, None] - logs)) @ v


all_at_once = Task(
    name="all_at_once",
    points=3,
    torch=True,
    cases=_with_a_long_text,
    oracle=_decayed,
    misconceptions=_SHARED
    | {
        "A token reads those after it, too.": _unmasked,
        "You masked before the exponential, and exp(0) is 1.": _masked_early,
        "Short texts work. In a long one, "
        "the future's entries overflow, and infinity times 0 is NaN.": _overflowing,
    },
)


EARLIER = {1: [break_even, running_blend, matrix_memory, overwrite, all_at_once]}
