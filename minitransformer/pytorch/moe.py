"""A mixture of experts: many MLPs, of which each token visits a few (chapter 07)."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from minitransformer.config import ExpertsConfig, MLPConfig
from minitransformer.pytorch.attention import softmax
from minitransformer.pytorch.layout import Layout
from minitransformer.pytorch.mlp import make_mlp
from minitransformer.pytorch.precision import at_least_float32


@dataclass(frozen=True)
class Routing:
    """Holds the experts that each token chose. Padding chooses none."""

    probabilities: Float[Tensor, "batch time experts"]
    chosen: Bool[Tensor, "batch time experts"]
    gates: Float[Tensor, "batch time experts"]  # each chosen expert's weight


def top_k(
    scores: Float[Tensor, "*tokens experts"], k: int
) -> Bool[Tensor, "*tokens experts"]:
    """Mark the k largest in each row. Of equal scores, the first wins."""
    order = torch.argsort(-scores, dim=-1, stable=True)
    return torch.argsort(order, dim=-1) < k  # sorting the order gives each one's rank


class Router(nn.Module):
    """Scores the experts for each token, and keeps the best."""

    def __init__(self, width: int, config: ExpertsConfig) -> None:
        super().__init__()
        self.config = config
        self.score = nn.Linear(width, config.count, bias=False)

    def forward(self, x: Float[Tensor, "batch time width"], layout: Layout) -> Routing:
        probabilities = softmax(at_least_float32(self.score(x)))
        chosen = top_k(probabilities, self.config.top_k)
        gates = probabilities * chosen
        if self.config.gates_sum_to_one:
            gates = gates / gates.sum(dim=-1, keepdim=True)
        real = layout.documents[..., None] > 0
        return Routing(probabilities, chosen & real, gates)


def expert_load(routing: Routing) -> Float[Tensor, " experts"]:
    """Return the fraction of the tokens' choices that goes to each expert."""
    visits = routing.chosen.sum(dim=(0, 1), dtype=routing.probabilities.dtype)
    return visits / visits.sum().clamp(min=1)  # a count: it has no gradient


def balance_loss(routing: Routing) -> Float[Tensor, ""]:
    """Return 1 for an even load, and more if a few experts take most (Fedus et al., 2022)."""
    real = routing.chosen.any(dim=-1, keepdim=True)
    mean_probability = (routing.probabilities * real).sum(
        dim=(0, 1)
    ) / real.sum().clamp(min=1)
    load = expert_load(routing)
    return len(load) * torch.sum(load * mean_probability)


def within_capacity(
    chosen: Bool[Tensor, "batch time experts"], capacity: int, layout: Layout
) -> Bool[Tensor, "batch time experts"]:
    """Give each expert the first tokens of a text that chose it, until it is full."""
    count = chosen.cumsum(dim=1)
    begins = ((layout.positions == 0) & (layout.documents > 0))[..., None]
    earlier_texts = ((count - chosen.long()) * begins).cummax(dim=1).values
    return chosen & (count - earlier_texts <= capacity)


class MixtureOfExperts(nn.Module):
    """Adds up the chosen experts' outputs, each times its gate."""

    def __init__(self, width: int, mlp: MLPConfig, config: ExpertsConfig) -> None:
        super().__init__()
        self.capacity = config.capacity
        self.router = Router(width, config)
        self.experts = nn.ModuleList(make_mlp(width, mlp) for _ in range(config.count))
        self.shared = make_mlp(width, mlp) if config.shared else None

    @property
    def cacheable(self) -> bool:
        """Say whether tokens may come one by one. A capacity makes them affect each other."""
        return not self.capacity

    def forward(
        self, x: Float[Tensor, "batch time width"], layout: Layout
    ) -> Float[Tensor, "batch time width"]:
        routing = self.router(x, layout)
        chosen = routing.chosen
        if self.capacity:
            chosen = within_capacity(chosen, self.capacity, layout)
        # One long list of tokens: picking rows by number is the fast way in PyTorch.
        tokens, gates = x.flatten(0, 1), routing.gates.flatten(0, 1)
        output = torch.zeros_like(tokens)
        # Sorting puts each expert's tokens first. Reading the counts waits for a GPU.
        order = torch.argsort(-chosen.flatten(0, 1).T.int(), stable=True)
        counts = chosen.sum(dim=(0, 1)).tolist()
        for index, expert in enumerate(self.experts):
            routed = order[index, : counts[index]]
            result = gates[routed, index, None] * expert(tokens.index_select(0, routed))
            output.index_add_(0, routed, result.to(x.dtype))
        output = output.view_as(x)
        return output + self.shared(x) if self.shared else output
