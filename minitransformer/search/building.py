"""From a program to a model, or to the reason why it is rejected."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from minitransformer.config import NormConfig, PositionConfig
from minitransformer.errors import InputError
from minitransformer.presets import PRESETS
from minitransformer.pytorch.devices import seeded
from minitransformer.pytorch.models import Decoder
from minitransformer.search.primitives import PRIMITIVES
from minitransformer.search.programs import Program, Steps

LENGTH = 24  # unlike any layer's size, so that scores cannot pass for features
CONFIG = replace(
    PRESETS["tiny"],
    context=LENGTH,
    positions=PositionConfig(kind="learned"),
    norm=NormConfig(kind="rms", placement="pre"),
)

# A price stands in for the time of a training step, which would differ from run to run.
# It is in FLOPs a token. At this size, starting an operation costs as much as doing it.
PRICE_OF_A_STEP, PRICE_OF_A_FEATURE, PRICE_OF_THE_REST = 2000, 20, 80_000


class Rejected(InputError):
    """The program cannot compete. `kind` says why in a word."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Layer(nn.Module):
    """Runs steps. It is built by running them once, to learn the shapes."""

    def __init__(self, steps: Steps) -> None:
        super().__init__()
        self.steps, self.learned, self.price = steps, nn.ModuleDict(), 0
        values = [torch.zeros(1, LENGTH, CONFIG.width)]
        for index, step in enumerate(steps):
            primitive = PRIMITIVES[step.primitive]
            features = values[step.inputs[0]].shape[-1]
            try:
                if primitive.learned:
                    self.learned[str(index)] = primitive.function(
                        features, *step.numbers
                    )
                values.append(self.run(index, values))
            except (RuntimeError, ValueError, ArithmeticError):
                sizes = [values[each].shape[-1] for each in step.inputs] + step.numbers
                message = f"{step.primitive} cannot work on the sizes {sizes}."
                raise Rejected("invalid", message) from None
            each = 2 * features * primitive.product + PRICE_OF_A_FEATURE
            passes = int(step.number or 1) if step.primitive == "convolve" else 1
            self.price += passes * (PRICE_OF_A_STEP + each * values[-1].shape[-1])
        if values[-1].shape[-1] != CONFIG.width:
            raise Rejected("invalid", f"A layer must return {CONFIG.width} features.")

    def run(self, index: int, values: list[Tensor]) -> Tensor:
        step = self.steps[index]
        inputs = [values[each] for each in step.inputs]
        if str(index) in self.learned:
            return self.learned[str(index)](*inputs)
        return PRIMITIVES[step.primitive].function(*inputs, *step.numbers)

    def forward(self, x: Tensor, *unused: object) -> Tensor:
        values = [x]
        for index in range(len(self.steps)):
            values.append(self.run(index, values))
        return values[-1]


def build(program: Program, seed: int) -> tuple[Decoder, int]:
    """Return a decoder whose blocks run the program, and its price."""
    with seeded(seed):
        model = Decoder(CONFIG)
        blocks: Any = model.stack.blocks
        for block in blocks:
            block.mixer, block.mlp = Layer(program.mixer), Layer(program.mlp)
    check_causal(model)
    return model, PRICE_OF_THE_REST + sum(b.mixer.price + b.mlp.price for b in blocks)


@torch.no_grad()
def check_causal(model: Decoder) -> None:
    """Change a text from each of its tokens on. The logits before that must stay."""
    same = torch.ones(LENGTH + 1, LENGTH, dtype=torch.long).tril(-1)
    logits = model(40 + torch.arange(LENGTH) + 50 * same).logits
    if not logits.isfinite().all():
        raise Rejected("not finite", "The program makes inf or NaN.")
    if ((logits - logits[-1]).abs().amax(dim=-1) * same).max() > 1e-4:
        raise Rejected("not causal", "The program lets a token see the future.")
