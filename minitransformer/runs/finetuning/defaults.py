"""The settings of a run. They were chosen on SmolLM2-135M; see docs/finetuning.md."""

from dataclasses import dataclass

from minitransformer.config.checks import require_counts, require_positive
from minitransformer.config.recipe import Recipe

LAYERS = ["*.mixer.*", "*.gate", "*.up", "*.down"]  # every linear layer but a router's
LEAST_STEPS = 50


@dataclass(frozen=True, kw_only=True)
class Options:
    """One field for each flag of the command."""

    steps: int | None = None  # None: one epoch, and at least LEAST_STEPS
    batch: int = 4  # the most chats in a step
    max_length: int = 768  # the most tokens in a chat, and in a step
    rank: int = 8
    learning_rate: float = 0.001
    seed: int = 0
    skip_long: bool = False

    def __post_init__(self) -> None:
        require_counts(self, "batch", "max_length", "rank")
        require_positive(self, "learning_rate")
        self.recipe(1)  # which checks the rest

    def recipe(self, epoch: int) -> Recipe:
        """Return the recipe. `epoch` is the number of steps in which every chat is seen."""
        steps = max(epoch, LEAST_STEPS) if self.steps is None else self.steps
        return Recipe(
            steps=steps,
            batch=self.batch,
            length=self.max_length,
            learning_rate=self.learning_rate,
            warmup=steps // 10,
            clip=1.0,
            precision="auto",
            seed=self.seed,
        )
