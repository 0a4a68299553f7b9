"""Loading a model into int8 block by block, so that it is never whole in float32."""

import ctypes
import platform

import torch

from minitransformer.checkpoints.hub import Model
from minitransformer.checkpoints.reader import read_in_parts
from minitransformer.common.validation.names import checked_parts
from minitransformer.pytorch.backends import use_kernel
from minitransformer.pytorch.devices import pick_device
from minitransformer.pytorch.families import AnyModel, build
from minitransformer.pytorch.hooks import named_layers
from minitransformer.pytorch.quantisation import int8_layers
from minitransformer.pytorch.weights import parameters


def load_int8(model: Model, device: str | torch.device = "auto") -> AnyModel:
    """Give what quantise(load(model)) gives, with a lower peak of memory than `load`."""
    device = pick_device(device)
    config, parts = read_in_parts(model)
    with torch.device("meta"):  # shapes alone
        built = build(config)
    for weights in checked_parts(parameters(built), parts):
        _put(built, {name: torch.from_numpy(w) for name, w in weights.items()})
        if platform.libc_ver()[0] == "glibc":  # it keeps freed memory, unless asked
            ctypes.CDLL(None).malloc_trim(0)
    use_kernel(built, "fused")
    return built.requires_grad_(False).to(device).eval()


def _put(model: AnyModel, weights: dict[str, torch.Tensor]) -> None:
    model.load_state_dict(weights, strict=False, assign=True)
    layers = named_layers(model).items()
    filled = {n: e for n, e in layers if f"{n}.weight" in weights or n == "readout"}
    for name, layer in int8_layers(filled).items():
        model.set_submodule(name, layer)
