"""Linear attention, Mamba-2 and Gated DeltaNet: a state of fixed size (chapter 16)."""

import math
from collections.abc import Callable
from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor, nn

from minitransformer.common.generation.states import RecurrentState
from minitransformer.common.validation.mixers import check_unbroken
from minitransformer.config import LinearConfig
from minitransformer.pytorch.attention import share_kv_heads
from minitransformer.pytorch.convolution import Convolution, ConvState
from minitransformer.pytorch.layout import Layout
from minitransformer.pytorch.mlp import sigmoid, silu
from minitransformer.pytorch.multi_head import merge_heads, split_heads
from minitransformer.pytorch.norms import rms_norm
from minitransformer.pytorch.precision import at_least_float32, full_precision
from minitransformer.pytorch.scans import (
    delta_chunks,
    delta_steps,
    linear_chunks,
    linear_steps,
)

Scan = Callable[..., tuple[Tensor, Tensor]]


class LinearAttentionBase(nn.Module):
    """Holds what the three kinds share: the projections, and a convolution."""

    def __init__(
        self, width: int, config: LinearConfig, steps: Scan, chunks: Scan
    ) -> None:
        super().__init__()
        self.config, self.steps, self.chunks = config, steps, chunks
        self.project = nn.Linear(width, config.channels, bias=False)
        self.convolution = Convolution(config.channels, config.convolution)
        self.output = nn.Linear(config.heads * config.value_size, width, bias=False)

    def forward(
        self,
        x: Float[Tensor, "batch time width"],
        layout: Layout,
        state: RecurrentState | None = None,
    ) -> Float[Tensor, "batch time width"]:
        check_unbroken(layout)
        conv_state = state.conv_state if state else None
        qkv = self.convolution(self.project(x), layout.positions, conv_state)
        y = self.mix(x, qkv, partial(self.scan, layout, state))
        return self.output(y.to(x.dtype))

    def mix(self, x: Tensor, qkv: Tensor, scan: Callable[..., Tensor]) -> Tensor:
        """Mix the tokens. Each kind decides what enters the recurrence, and what leaves it."""
        raise NotImplementedError

    def split(self, qkv: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        heads, key_heads = self.config.heads, self.config.key_heads
        keys = key_heads * self.config.key_size
        q, k, v = qkv.split([keys, keys, heads * self.config.value_size], dim=-1)
        q, k = (share_kv_heads(split_heads(each, key_heads), heads) for each in (q, k))
        return q, k, split_heads(v, heads)

    def scan(
        self, layout: Layout, state: RecurrentState | None, *inputs: Tensor
    ) -> Tensor:
        """Run the scan on q, k, v and the gates. Each document starts afresh."""
        q, k, v, log_decay, *beta = map(at_least_float32, inputs)
        log_decay = torch.where(layout.positions[:, None] == 0, -torch.inf, log_decay)
        chunks = partial(self.chunks, chunk=self.config.chunk)
        run = self.steps if state and q.shape[2] == 1 else chunks
        with full_precision(q.device):  # rounding errors would pile up in the state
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

    def mix(self, x: Tensor, qkv: Tensor, scan: Callable[..., Tensor]) -> Tensor:
        q, k, v = self.split(qkv)
        ones = torch.ones_like(v[..., :1])  # one more value, to sum the scores
        q, k = (nn.functional.elu(each) + 1 for each in (q, k))
        y = scan(q, k, torch.cat([v, ones], dim=-1), 0 * ones[..., 0])
        return merge_heads(y[..., :-1] / (y[..., -1:] + 1e-6))


class Discretisation(nn.Module):
    """Computes the step size Δ of each token and head, and the log of the decay, Δ A."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.step = nn.Linear(width, heads)
        self.log_rate = nn.Parameter(torch.zeros(heads))
        # The heads begin with memories from about 1,000 tokens long down to 10.
        self.step.bias = nn.Parameter(torch.logspace(-3, -1, heads).expm1().log())

    def forward(self, x: Float[Tensor, "batch time width"]) -> tuple[Tensor, Tensor]:
        # Smooth, and above 0. Past the threshold, PyTorch returns the input as it is.
        step = nn.functional.softplus(self.step(x), threshold=40).mT
        return step, -torch.exp(self.log_rate)[:, None] * step


class Mamba2(LinearAttentionBase):
    """Forgets more and writes more strongly where the step is large (Dao and Gu, 2024).

    The paper calls q, k and v by the letters C, B and x.
    """

    def __init__(self, width: int, config: LinearConfig) -> None:
        super().__init__(width, config, linear_steps, linear_chunks)
        inner = config.heads * config.value_size
        self.clock = Discretisation(width, config.heads)
        self.gate = nn.Linear(width, inner, bias=False)
        self.bias = nn.Parameter(torch.zeros(config.channels))
        self.skip = nn.Parameter(torch.ones(config.heads))
        self.gain = nn.Parameter(torch.ones(inner))

    def mix(self, x: Tensor, qkv: Tensor, scan: Callable[..., Tensor]) -> Tensor:
        q, k, v = self.split(silu(qkv + self.bias))
        step, log_decay = self.clock(x)
        y = scan(q, k, step[..., None] * v, log_decay) + self.skip[:, None, None] * v
        groups = split_heads(merge_heads(y) * silu(self.gate(x)), self.config.key_heads)
        ones = torch.ones_like(groups[0, 0, 0])
        return self.gain * merge_heads(rms_norm(groups, ones, self.config.eps))


class GatedDeltaNet(LinearAttentionBase):
    """Replaces a key's old value by its new one (Yang, Kautz and Hatamizadeh, 2024)."""

    def __init__(self, width: int, config: LinearConfig) -> None:
        super().__init__(width, config, delta_steps, delta_chunks)
        self.clock = Discretisation(width, config.heads)
        self.beta = nn.Linear(width, config.heads, bias=False)
        self.gate = nn.Linear(width, config.heads * config.value_size, bias=False)
        self.gain = nn.Parameter(torch.ones(config.value_size))

    def mix(self, x: Tensor, qkv: Tensor, scan: Callable[..., Tensor]) -> Tensor:
        q, k, v = self.split(at_least_float32(silu(qkv)))
        # Keys of length 1: a longer one would overshoot, and the state could blow up.
        q, k = (
            e / torch.sqrt((e * e).sum(dim=-1, keepdim=True) + 1e-6) for e in (q, k)
        )
        (_, log_decay), beta = self.clock(x), sigmoid(self.beta(x)).mT
        y = scan(q / math.sqrt(q.shape[-1]), k, v, log_decay, beta)
        return merge_heads(rms_norm(y, self.gain, self.config.eps)) * silu(self.gate(x))
