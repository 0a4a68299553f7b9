"""Keeping intermediate values inside the range of a float."""

from contextlib import AbstractContextManager, nullcontext

import torch
from jaxtyping import Float
from torch import Tensor


def at_least_float32(x: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
    """Widen half precision; float16 ends at 65,504, which 256 squared is past."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def safe_to_multiply(x: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
    """Widen, and cap at 2e17 in float32, so that no dot product can overflow."""
    x = at_least_float32(x)
    cap = torch.finfo(x.dtype).max ** 0.45
    return x.clamp(-cap, cap)


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """Pause mixed precision, which would narrow a matrix product again."""
    if not torch.amp.is_autocast_available(device.type):
        return nullcontext()
    return torch.autocast(device.type, enabled=False)


def training_dtype(precision: str, device: torch.device) -> torch.dtype | None:
    """Return the dtype for mixed precision, or None to do without."""
    if precision == "auto" and device.type == "cuda":
        # Asked directly, PyTorch says yes to bfloat16 on a T4, and then emulates it.
        native = torch.cuda.get_device_capability(device) >= (8, 0)
        return torch.bfloat16 if native else torch.float16
    return {"bfloat16": torch.bfloat16, "float16": torch.float16}.get(precision)
