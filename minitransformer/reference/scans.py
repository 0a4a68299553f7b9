"""Linear recurrences, as a scan token by token or in chunks (chapter 16).

Each function returns the outputs and the last state. A log decay of -inf wipes the state.
"""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float
from numpy import ndarray as Array

from minitransformer.common.validation.mixers import check_recurrence

Keys = Float[Array, "batch heads time key_dim"]
Values = Float[Array, "batch heads time value_dim"]
Gates = Float[Array, "batch heads time"]
State = Float[Array, "batch heads key_dim value_dim"]


def empty_state(k: Keys, v: Values) -> State:
    return np.zeros((*k.shape[:2], k.shape[3], v.shape[3]), v.dtype)


def linear_steps(
    q: Keys, k: Keys, v: Values, log_decay: Gates, state: State | None = None
) -> tuple[Values, State]:
    """Let the state decay, add the value under its key, and read with the query."""
    state = empty_state(k, v) if state is None else state
    outputs = []
    for q_t, k_t, v_t, log_t in _pieces(1, q, k, v, log_decay[..., None]):
        state = np.exp(log_t) * state + k_t.mT * v_t
        outputs.append(q_t @ state)
    return np.concatenate(outputs, axis=2), state


def delta_steps(
    q: Keys,
    k: Keys,
    v: Values,
    log_decay: Gates,
    beta: Gates,
    state: State | None = None,
) -> tuple[Values, State]:
    """Let the state decay, and add a fraction, beta, of what it gets wrong for this key."""
    state = empty_state(k, v) if state is None else state
    outputs = []
    gates = log_decay[..., None], beta[..., None]
    for q_t, k_t, v_t, log_t, beta_t in _pieces(1, q, k, v, *gates):
        state = np.exp(log_t) * state
        state = state + k_t.mT * (beta_t * (v_t - k_t @ state))
        outputs.append(q_t @ state)
    return np.concatenate(outputs, axis=2), state


def decay_factors(log_decay: Gates) -> tuple[Array, Array]:
    """Return what is left at token t of token s, as [t, s], and of the old state, as [t, 0]."""
    # Sums down each column, since a difference of two running sums could be inf - inf.
    since = np.tril(np.repeat(log_decay[..., None], log_decay.shape[2], axis=3), -1)
    token_decay = np.tril(np.exp(since.cumsum(axis=2)))
    return token_decay, np.exp(log_decay.cumsum(axis=2))[..., None]


def mix_chunk(
    q: Keys, k: Keys, v: Values, token_decay: Array, state_decay: Array, state: State
) -> tuple[Values, State]:
    """Attend within the chunk, without a softmax; the state holds the past."""
    y = (q @ k.mT * token_decay) @ v + state_decay * (q @ state)
    return y, state_decay[:, :, -1:] * state + (k.mT * token_decay[:, :, -1:]) @ v


def linear_chunks(
    q: Keys,
    k: Keys,
    v: Values,
    log_decay: Gates,
    state: State | None = None,
    chunk: int = 64,
) -> tuple[Values, State]:
    """Compute what `linear_steps` does, from a few large products."""
    state = empty_state(k, v) if state is None else state
    outputs = []
    for q_c, k_c, v_c, log_c in _pieces(chunk, q, k, v, log_decay):
        y, state = mix_chunk(q_c, k_c, v_c, *decay_factors(log_c), state)
        outputs.append(y)
    return np.concatenate(outputs, axis=2), state


def delta_chunks(
    q: Keys,
    k: Keys,
    v: Values,
    log_decay: Gates,
    beta: Gates,
    state: State | None = None,
    chunk: int = 64,
) -> tuple[Values, State]:
    """Compute what `delta_steps` does, by solving for a chunk's corrections at once."""
    state = empty_state(k, v) if state is None else state
    outputs = []
    gates = log_decay, beta[..., None]
    for q_c, k_c, v_c, log_c, beta_c in _pieces(chunk, q, k, v, *gates):
        token_decay, state_decay = decay_factors(log_c)
        overlap = np.tril(beta_c * (k_c @ k_c.mT) * token_decay, -1)
        error = beta_c * (v_c - state_decay * (k_c @ state))
        identity = np.eye(overlap.shape[2], dtype=overlap.dtype)
        corrections = np.linalg.solve(identity + overlap, error)
        y, state = mix_chunk(q_c, k_c, corrections, token_decay, state_decay, state)
        outputs.append(y)
    return np.concatenate(outputs, axis=2), state


def _pieces(size: int, *arrays: Array) -> Iterator[tuple[Array, ...]]:
    """Cut the arrays along time. The last piece may be shorter."""
    check_recurrence(size, *arrays)
    cuts = range(size, arrays[0].shape[2], size)
    return zip(*(np.split(each, cuts, axis=2) for each in arrays), strict=True)
