"""Sharing a run among the processes that torchrun starts."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import distributed

from minitransformer.common.files import locked
from minitransformer.errors import InputError
from minitransformer.pytorch.devices import pick_device


@dataclass(frozen=True)
class Place:
    device: torch.device
    rank: int = 0  # process 0 writes the files
    processes: int = 1


def _under_torchrun() -> bool:
    return distributed.is_available() and distributed.is_torchelastic_launched()


def locked_by_the_writer(folder: Path) -> AbstractContextManager[None]:
    """Lock the folder in process 0, for all the processes."""
    writes = not _under_torchrun() or os.environ["RANK"] == "0"
    return locked(folder) if writes else nullcontext()


@contextmanager
def take_part(device: str) -> Iterator[Place]:
    chosen = pick_device(device)
    if not _under_torchrun():
        yield Place(chosen)
        return
    if chosen.type == "cuda":
        processes, gpus = int(os.environ["LOCAL_WORLD_SIZE"]), torch.cuda.device_count()
        if processes > gpus:
            raise InputError(
                f"{processes} processes need a GPU each, and this machine has {gpus}. "
                f"Give torchrun --nproc-per-node {gpus}, or train with --device cpu."
            )
        chosen = pick_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(chosen)
    else:
        chosen = torch.device("cpu")
    nccl = chosen.type == "cuda" and distributed.is_nccl_available()  # not on Windows
    distributed.init_process_group("nccl" if nccl else "gloo")
    try:
        yield Place(chosen, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
