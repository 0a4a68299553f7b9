"""Moving weights in and out as {"stack.blocks.0.mlp.up.weight": array, ...}."""

import os
from collections.abc import Mapping
from typing import Any

import torch
from numpy import ndarray as Array
from torch import nn

from minitransformer.checkpoints import DEFAULT_MODEL, read_checkpoint
from minitransformer.checkpoints.tokenizer import AnyTokenizer
from minitransformer.checkpoints.writer import write_model
from minitransformer.common.validation.names import check_weights
from minitransformer.common.validation.rebuilding import check_saveable
from minitransformer.common.validation.training import check_not_quantised
from minitransformer.errors import InputError
from minitransformer.pytorch.backends import use_kernel
from minitransformer.pytorch.devices import pick_device
from minitransformer.pytorch.families import AnyModel, build
from minitransformer.pytorch.fast.matvec import use_matvec
from minitransformer.pytorch.precision import at_least_float32


def get_weights(module: nn.Module) -> dict[str, Array]:
    """Return a NumPy copy of every weight and buffer, by name; half precision is widened."""
    return {
        name: (at_least_float32(w) if w.is_floating_point() else w)
        .numpy(force=True)
        .copy()
        for name, w in (parameters(module) | _buffers(module)).items()
    }


def set_weights(module: nn.Module, weights: Mapping[str, Array]) -> None:
    """Copy the arrays into the module, which keeps its device and its dtype."""
    _fill(module, {name: torch.tensor(w) for name, w in weights.items()})


def load(
    model: str | os.PathLike[str] = DEFAULT_MODEL, device: str | torch.device = "auto"
) -> AnyModel:
    """Build a pretrained model in float32, from a hub name or a folder."""
    device = pick_device(device)
    on_cpu = device.type == "cpu"  # there, matvec wants matrices stored by columns
    config, weights = read_checkpoint(model, "F" if on_cpu else "C")
    with torch.device("meta"):  # shapes alone: random weights would be thrown away
        built = build(config)
        if on_cpu:
            use_matvec(built)
    _fill(built, {n: torch.from_numpy(w) for n, w in weights.items()}, assign=True)
    use_kernel(built, "fused")
    return built.to(device).eval()


def save(
    model: Any,
    folder: str | os.PathLike[str],
    tokenizer: AnyTokenizer | None = None,
    model_type: str = "minitransformer",
) -> None:
    """Write a folder that `load` opens; with model_type="llama", transformers does too."""
    with torch.device("meta"):  # shapes alone
        check_saveable(model, build)
    write_model(folder, model.config, get_weights(model), tokenizer, model_type)


def parameters(module: nn.Module) -> dict[str, torch.Tensor]:
    """Return the weights themselves, by name: a change to one changes the module."""
    return dict(module.named_parameters())


def trainable(module: nn.Module) -> dict[str, torch.Tensor]:
    """Return the weights that are not frozen, by name. There must be one."""
    if found := {name: w for name, w in parameters(module).items() if w.requires_grad}:
        return found
    check_not_quantised(module, "Training")
    raise InputError("Every weight is frozen. Call model.requires_grad_() first.")


def _buffers(module: nn.Module) -> dict[str, torch.Tensor]:
    """Return what is learned without gradients, such as BatchNorm's running mean."""
    stored = module.state_dict()
    return {name: each for name, each in module.named_buffers() if name in stored}


def _fill(
    module: nn.Module, tensors: dict[str, torch.Tensor], assign: bool = False
) -> None:
    buffers = {name: each for name, each in _buffers(module).items() if name in tensors}
    check_weights(parameters(module) | buffers, tensors)
    # Not strict: PyTorch would want a shared layer's weights under each of its names.
    module.load_state_dict(tensors, strict=False, assign=assign)
