"""A mixture of experts: many MLPs, of which each token visits a few (chapter 07)."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray as Array

from minitransformer.config import ExpertsConfig, MLPConfig
from minitransformer.reference.attention import softmax
from minitransformer.reference.layout import Layout
from minitransformer.reference.linear import Linear
from minitransformer.reference.mlp import make_mlp
from minitransformer.reference.precision import at_least_float32


@dataclass(frozen=True)
class Routing:
    """Holds the experts that each token chose. Padding chooses none."""

    probabilities: Float[Array, "batch time experts"]
    chosen: Bool[Array, "batch time experts"]
    gates: Float[Array, "batch time experts"]  # each chosen expert's weight


def top_k(
    scores: Float[Array, "*tokens experts"], k: int
) -> Bool[Array, "*tokens experts"]:
    """Mark the k largest in each row. Of equal scores, the first wins."""
    order = np.argsort(-scores, axis=-1, stable=True)
    return np.argsort(order, axis=-1) < k  # sorting the order gives each one's rank


class Router:
    """Scores the experts for each token, and keeps the best."""

    def __init__(self, width: int, config: ExpertsConfig) -> None:
        self.config = config
        self.score = Linear(width, config.count, bias=False)

    def __call__(self, x: Float[Array, "batch time width"], layout: Layout) -> Routing:
        probabilities = softmax(at_least_float32(self.score(x)))
        chosen = top_k(probabilities, self.config.top_k)
        gates = probabilities * chosen
        if self.config.gates_sum_to_one:
            gates = gates / gates.sum(axis=-1, keepdims=True)
        real = layout.documents[..., None] > 0
        return Routing(probabilities, chosen & real, gates)


def expert_load(routing: Routing) -> Float[Array, " experts"]:
    """Return the fraction of the tokens' choices that goes to each expert."""
    visits = routing.chosen.sum(axis=(0, 1), dtype=routing.probabilities.dtype)
    return visits / max(visits.sum(), 1)


def balance_loss(routing: Routing) -> np.floating:
    """Return 1 for an even load, and more if a few experts take most (Fedus et al., 2022)."""
    real = routing.chosen.any(axis=-1, keepdims=True)
    mean_probability = (routing.probabilities * real).sum(axis=(0, 1)) / max(
        int(real.sum()), 1
    )
    load = expert_load(routing)
    return len(load) * np.sum(load * mean_probability)


def within_capacity(
    chosen: Bool[Array, "batch time experts"], capacity: int, layout: Layout
) -> Bool[Array, "batch time experts"]:
    """Give each expert the first tokens of a text that chose it, until it is full."""
    count = chosen.cumsum(axis=1)
    begins = ((layout.positions == 0) & (layout.documents > 0))[..., None]
    earlier_texts = np.maximum.accumulate((count - chosen) * begins, axis=1)
    return chosen & (count - earlier_texts <= capacity)


class MixtureOfExperts:
    """Adds up the chosen experts' outputs, each times its gate."""

    def __init__(self, width: int, mlp: MLPConfig, config: ExpertsConfig) -> None:
        self.capacity = config.capacity
        self.router = Router(width, config)
        self.experts = [make_mlp(width, mlp) for _ in range(config.count)]
        self.shared = make_mlp(width, mlp) if config.shared else None

    @property
    def cacheable(self) -> bool:
        """Say whether tokens may come one by one. A capacity makes them affect each other."""
        return not self.capacity

    def __call__(
        self, x: Float[Array, "batch time width"], layout: Layout
    ) -> Float[Array, "batch time width"]:
        routing = self.router(x, layout)
        chosen = routing.chosen
        if self.capacity:
            chosen = within_capacity(chosen, self.capacity, layout)
        output = np.zeros_like(x)
        for index, expert in enumerate(self.experts):
            routed = chosen[..., index]
            gates = routing.gates[..., index, None]
            output[routed] += gates[routed] * expert(x[routed])
        return output + self.shared(x) if self.shared else output
