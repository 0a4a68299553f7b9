"""Choosing where tensors live, and seeding the random numbers there."""

import functools
import logging
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from minitransformer.config.checks import check_counts
from minitransformer.errors import InputError

VARIABLE = "MINITRANSFORMER_DEVICE"


def pick_device(device: str | torch.device = "auto") -> torch.device:
    """Resolve "auto" to MINITRANSFORMER_DEVICE, else a usable GPU, else the CPU."""
    source = ""
    if device == "auto" and (wanted := os.environ.get(VARIABLE, "").strip()):
        device, source = wanted, f" ({VARIABLE} asks for it)"
    if device == "auto":
        if not torch.cuda.is_available():
            return torch.device("cpu")
        if reason := _lacks_kernels(torch.device("cuda")):
            _say_once(f"{reason}, so the CPU is used.")
        return torch.device("cpu" if reason else "cuda")
    try:
        chosen = torch.device(device)
    except RuntimeError:
        raise InputError(
            f"{device!r} is no device{source}; try auto, cpu, cuda or mps."
        ) from None
    if not _is_present(chosen):
        raise InputError(f"PyTorch finds no {chosen} device on this machine{source}.")
    if chosen.type == "cuda" and (reason := _lacks_kernels(chosen)):
        raise InputError(f"{reason}{source}. Use the CPU, or install another build.")
    return chosen


def _lacks_kernels(gpu: torch.device) -> str | None:
    """Say so if this build of PyTorch was not compiled for the card."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not built:  # AMD's cards have other names
        return None
    with warnings.catch_warnings(action="ignore"):  # PyTorch's own has many lines
        card = torch.cuda.get_device_capability(gpu)
    for kind, major, minor in built:
        # Machine code serves one generation of cards, and PTX all later ones too.
        if (int(major), int(minor)) <= card and (
            kind == "compute" or int(major) == card[0]
        ):
            return None
    return (
        f"PyTorch {torch.__version__} has no kernels for this GPU "
        f"(sm_{card[0]}{card[1]})"
    )


@functools.cache
def _say_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


def _is_present(device: torch.device) -> bool:
    if device.type in ("cpu", "meta"):
        return True
    kind: Any = getattr(torch, device.type, None)  # such as torch.cuda or torch.mps
    if not (hasattr(kind, "is_available") and kind.is_available()):
        return False
    return not device.index or device.index < kind.device_count()


def send(x: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Move x to the device, without waiting until a GPU has done its earlier work."""
    return x.to(device, non_blocking=device.type == "cuda")


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed the CPU's random stream, and a CUDA device's; put both back afterwards."""
    check_counts(0, seed=seed)
    gpus = [device] if device and device.type == "cuda" else []
    with torch.random.fork_rng(gpus, device_type="cuda"):
        torch.default_generator.manual_seed(int(seed))
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield
