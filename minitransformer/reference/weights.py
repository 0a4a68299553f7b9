"""Moving weights in and out as {"stack.blocks.0.mlp.up.weight": array, ...}.

A NumPy layer starts with zeros (a norm, with gains of one) until it is given weights,
or `build` a seed.
"""

import os
from collections.abc import Mapping
from typing import Any

from numpy import ndarray as Array

from minitransformer.checkpoints import DEFAULT_MODEL, read_checkpoint
from minitransformer.checkpoints.tokenizer import AnyTokenizer
from minitransformer.checkpoints.writer import write_model
from minitransformer.common.validation.names import check_weights
from minitransformer.common.validation.rebuilding import check_saveable
from minitransformer.common.validation.training import check_not_quantised
from minitransformer.reference.families import AnyModel, build
from minitransformer.reference.modules import named_members


def get_weights(module: object) -> dict[str, Array]:
    """Return a copy of every weight, by name."""
    return {name: weight.copy() for name, weight in parameters(module).items()}


def set_weights(module: object, weights: Mapping[str, Array]) -> None:
    """Make the module use these very arrays, in their dtype. What is frozen stays so."""
    check_weights(parameters(module), weights)
    for name, holder, key in named_members(module):
        if name in weights and holder[key].flags.writeable:
            holder[key] = weights[name]
        elif name in weights:
            holder[key] = weights[name].view()
            holder[key].flags.writeable = False


def load(model: str | os.PathLike[str] = DEFAULT_MODEL) -> AnyModel:
    """Build a pretrained model in float32, from a hub name or a folder."""
    config, weights = read_checkpoint(model)
    built = build(config)
    set_weights(built, weights)
    return built


def save(
    model: Any,
    folder: str | os.PathLike[str],
    tokenizer: AnyTokenizer | None = None,
    model_type: str = "minitransformer",
) -> None:
    """Write a folder that `load` opens; with model_type="llama", transformers does too."""
    check_saveable(model, build)
    write_model(folder, model.config, get_weights(model), tokenizer, model_type)


def parameters(module: object) -> dict[str, Array]:
    """Return the weights themselves, by name: a change to one changes the module."""
    parts = {name: holder[key] for name, holder, key in named_members(module)}
    return {name: part for name, part in parts.items() if isinstance(part, Array)}


def trainable(module: object) -> dict[str, Array]:
    """Return the weights that are not frozen, by name. In NumPy, a frozen one is read-only."""
    check_not_quantised(module, "Training")
    return {name: w for name, w in parameters(module).items() if w.flags.writeable}
