"""Help to mark the tasks whose answer is no plain function of arrays.

A task's `driver` is called as `driver(answer, *arguments)` in the student's process,
with tensors in a PyTorch task. What it returns is compared with the oracle's result.
Import torch inside it: the process that reaches the verdict does without.
"""

from collections.abc import Mapping
from typing import Any


class Flaw(Exception):
    """A driver raises this to fail the answer, with the message as its feedback."""


def run_module(module: Any, weights: Mapping[str, Any], *inputs: Any) -> Any:
    """Call the student's nn.Module with these weights, named as in its state_dict.

    The weights are used as they are, so the check of gradients covers them too.
    """
    import torch

    if not isinstance(module, torch.nn.Module):
        raise Flaw("Your class must inherit from torch.nn.Module.")
    own = dict(module.named_parameters())
    for name, weight in weights.items():
        if name not in own:
            raise Flaw(
                f"Your module has no parameter {name}; it has {', '.join(own) or 'none'}. "
                "Only an nn.Parameter, or a module, that is an attribute counts."
            )
        if own[name].shape != weight.shape:
            raise Flaw(
                f"Your parameter {name} has shape {tuple(own[name].shape)}; it should "
                f"be {tuple(weight.shape)}."
            )
    if extra := [name for name in own if name not in weights]:
        raise Flaw(f"Your module has a parameter too many: {extra[0]}.")
    # As `module.to(device)` would, which moves the buffers but no other tensor.
    device = next(iter(weights.values())).device
    buffers = {name: each.to(device) for name, each in module.named_buffers()}
    return torch.func.functional_call(module, {**buffers, **weights}, inputs)
