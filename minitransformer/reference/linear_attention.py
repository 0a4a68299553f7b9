"""Linear attention, Mamba-2 and Gated DeltaNet: a state of fixed size (chapter 16)."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from jaxtyping import Float
from numpy import ndarray as Array

from minitransformer.common.generation.states import RecurrentState
from minitransformer.common.validation.mixers import check_unbroken
from minitransformer.config import LinearConfig
from minitransformer.reference.attention import share_kv_heads
from minitransformer.reference.convolution import Convolution, ConvState
from minitransformer.reference.layout import Layout
from minitransformer.reference.linear import Linear
from minitransformer.reference.mlp import sigmoid, silu
from minitransformer.reference.multi_head import merge_heads, split_heads
from minitransformer.reference.norms import rms_norm
from minitransformer.reference.precision import at_least_float32
from minitransformer.reference.scans import (
    delta_chunks,
    delta_steps,
    linear_chunks,
    linear_steps,
)

Scan = Callable[..., tuple[Array, Array]]


class LinearAttentionBase:
    """Holds what the three kinds share: the projections, and a convolution."""

    def __init__(
        self, width: int, config: LinearConfig, steps: Scan, chunks: Scan
    ) -> None:
        self.config, self.steps, self.chunks = config, steps, chunks
        self.project = Linear(width, config.channels, bias=False)
        self.convolution = Convolution(config.channels, config.convolution)
        self.output = Linear(config.heads * config.value_size, width, bias=False)

    def __call__(
        self,
        x: Float[Array, "batch time width"],
        layout: Layout,
        state: RecurrentState | None = None,
    ) -> Float[Array, "batch time width"]:
        check_unbroken(layout)
        conv_state = state.conv_state if state else None
        qkv = self.convolution(self.project(x), layout.positions, conv_state)
        y = self.mix(x, qkv, partial(self.scan, layout, state))
        return self.output(y.astype(x.dtype))

    def mix(self, x: Array, qkv: Array, scan: Callable[..., Array]) -> Array:
        """Mix the tokens. Each kind decides what enters the recurrence, and what leaves it."""
        raise NotImplementedError

    def split(self, qkv: Array) -> tuple[Array, Array, Array]:
        heads, key_heads = self.config.heads, self.config.key_heads
        keys = key_heads * self.config.key_size
        q, k, v = np.split(qkv, [keys, 2 * keys], axis=-1)
        q, k = (share_kv_heads(split_heads(each, key_heads), heads) for each in (q, k))
        return q, k, split_heads(v, heads)

    def scan(
        self, layout: Layout, state: RecurrentState | None, *inputs: Array
    ) -> Array:
        """Run the scan on q, k, v and the gates. Each document starts afresh."""
        q, k, v, log_decay, *beta = map(at_least_float32, inputs)
        log_decay = np.where(layout.positions[:, None] == 0, -np.inf, log_decay)
        chunks = partial(self.chunks, chunk=self.config.chunk)
        run = self.steps if state and q.shape[2] == 1 else chunks
        y, matrix = run(q, k, v, log_decay, *beta, state.matrix if state else None)
        if state:
            state.matrix = matrix
        return y

    def new_state(self, max_length: int, rolling: bool) -> RecurrentState:
        return RecurrentState(ConvState(self.config.convolution - 1))


class LinearAttention(LinearAttentionBase):
    """Divides positive scores by their sum, and never forgets (Katharopoulos et al., 2020)."""

    def __init__(self, width: int, config: LinearConfig) -> None:
        super().__init__(width, config, linear_steps, linear_chunks)

    def mix(self, x: Array, qkv: Array, scan: Callable[..., Array]) -> Array:
        q, k, v = self.split(qkv)
        ones = np.ones_like(v[..., :1])  # one more value, to sum the scores
        q, k = (np.exp(each.clip(max=0)) + each.clip(min=0) for each in (q, k))
        y = scan(q, k, np.concatenate([v, ones], axis=-1), 0 * ones[..., 0])
        return merge_heads(y[..., :-1] / (y[..., -1:] + 1e-6))


class Discretisation:
    """Computes the step size Δ of each token and head, and the log of the decay, Δ A."""

    def __init__(self, width: int, heads: int) -> None:
        self.step = Linear(width, heads)
        self.log_rate = np.zeros(heads, np.float32)

    def __call__(self, x: Float[Array, "batch time width"]) -> tuple[Array, Array]:
        step = np.logaddexp(0, self.step(x)).mT  # softplus: smooth, and above 0
        return step, -np.exp(self.log_rate)[:, None] * step


class Mamba2(LinearAttentionBase):
    """Forgets more and writes more strongly where the step is large (Dao and Gu, 2024).

    The paper calls q, k and v by the letters C, B and x.
    """

    def __init__(self, width: int, config: LinearConfig) -> None:
        super().__init__(width, config, linear_steps, linear_chunks)
        inner = config.heads * config.value_size
        self.clock = Discretisation(width, config.heads)
        self.gate = Linear(width, inner, bias=False)
        self.bias = np.zeros(config.channels, np.float32)
        self.skip = np.ones(config.heads, np.float32)
        self.gain = np.ones(inner, np.float32)

    def mix(self, x: Array, qkv: Array, scan: Callable[..., Array]) -> Array:
        q, k, v = self.split(silu(qkv + self.bias))
        step, log_decay = self.clock(x)
        y = scan(q, k, step[..., None] * v, log_decay) + self.skip[:, None, None] * v
        groups = split_heads(merge_heads(y) * silu(self.gate(x)), self.config.key_heads)
        ones = np.ones_like(groups[0, 0, 0])
        return self.gain * merge_heads(rms_norm(groups, ones, self.config.eps))


class GatedDeltaNet(LinearAttentionBase):
    """Replaces a key's old value by its new one (Yang, Kautz and Hatamizadeh, 2024)."""

    def __init__(self, width: int, config: LinearConfig) -> None:
        super().__init__(width, config, delta_steps, delta_chunks)
        self.clock = Discretisation(width, config.heads)
        self.beta = Linear(width, config.heads, bias=False)
        self.gate = Linear(width, config.heads * config.value_size, bias=False)
        self.gain = np.ones(config.value_size, np.float32)

    def mix(self, x: Array, qkv: Array, scan: Callable[..., Array]) -> Array:
        q, k, v = self.split(at_least_float32(silu(qkv)))
        # Keys of length 1: a longer one would overshoot, and the state could blow up.
        q, k = (e / np.sqrt((e * e).sum(axis=-1, keepdims=True) + 1e-6) for e in (q, k))
        (_, log_decay), beta = self.clock(x), sigmoid(self.beta(x)).mT
        y = scan(q / math.sqrt(q.shape[-1]), k, v, log_decay, beta)
        return merge_heads(rms_norm(y, self.gain, self.config.eps)) * silu(self.gate(x))
