"""How a model is trained. `Config` says what the model is."""

import math
from dataclasses import dataclass
from typing import Any

from minitransformer.config.checks import (
    require_choice,
    require_counts,
    require_positive,
    require_probability,
)
from minitransformer.errors import InputError

PRECISIONS = ("auto", "float32", "bfloat16", "float16")


def _two_numbers_below(limit: float, pair: Any) -> bool:
    try:
        return len(pair) == 2 and all(0 <= each < limit for each in pair)
    except TypeError:  # no pair, or no numbers
        return False


@dataclass(frozen=True, kw_only=True)
class Recipe:
    steps: int = 300
    batch: int = 16  # sequences in a step
    length: int = 32  # tokens in a sequence
    learning_rate: float = 0.02  # AdamW's, at its peak
    warmup: int = 30  # steps over which the rate climbs
    cooldown: int | None = None  # the last steps, over which it falls; None: the rest
    betas: tuple[float, float] = (0.9, 0.99)  # of AdamW's first and second moment
    decay: float = 0.0  # weight decay, of the matrices alone
    clip: float | None = None  # the greatest norm of the whole gradient
    muon_rate: float | None = None  # if set, Muon trains the inner linear layers
    muon_beta: float = 0.9  # of its momentum
    balance: float = 0.01  # the weight of the experts' balance loss
    precision: str = "float32"  # of the matrix products; auto: half on an NVIDIA GPU
    seed: int = 0

    def __post_init__(self) -> None:
        require_counts(self, "steps", "batch", "length")
        require_counts(self, "warmup", "seed", least=0)
        if self.cooldown is not None:
            require_counts(self, "cooldown")
        optional = [n for n in ("clip", "muon_rate") if getattr(self, n) is not None]
        require_positive(self, "learning_rate", *optional)
        require_choice("precision", self.precision, PRECISIONS)
        if not _two_numbers_below(math.inf, (self.decay, self.balance)):
            raise InputError("decay and balance must be numbers from 0 up.")
        if not _two_numbers_below(1, self.betas):
            raise InputError(f"betas are two numbers from 0 to below 1: {self.betas}.")
        require_probability(self, "muon_beta")
        if self.seed >= 2**63:
            raise InputError("seed must be below 2^63.")

    def schedule(self, step: int) -> float:
        """Return the fraction of the peak learning rate at this step, counting from 1."""
        cooldown = self.cooldown or max(self.steps - self.warmup, 1)
        return min(step / max(self.warmup, 1), 1.0, (self.steps + 1 - step) / cooldown)
