"""FlashAttention as a GPU kernel, in Triton. Triton is imported at first use.

Read `forward` first, then `backward`. `launch` hands them their work.
"""

import functools
import importlib.util
import logging
import os

import torch
from torch import Tensor

from minitransformer.pytorch.layout import Mask


@functools.cache
def _installed() -> bool:
    return importlib.util.find_spec("triton") is not None


def obstacle(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> str:
    """Say why the kernel cannot do this job, or return "" if it can."""
    if bias is not None:
        return "refuses a position scheme that adds a bias"
    if q.shape[-1] > 128 or q.shape[-1] != v.shape[-1]:
        return "needs keys and values of one size, at most 128"
    if not q.dtype == k.dtype == v.dtype or q.dtype == torch.float64:
        return "needs q, k and v all in float16, bfloat16 or float32"
    if max(q.shape[:2]) > 65_535:
        return "takes at most 65,535 texts or heads"
    if not _installed():
        return "needs the package triton"
    if os.environ.get("TRITON_INTERPRET") == "1":
        wrong = q.dtype == torch.bfloat16
        return "gives wrong results in bfloat16 when interpreted" if wrong else ""
    if not q.is_cuda or torch.version.hip:
        return "needs an NVIDIA GPU"
    oldest = (8, 0) if q.dtype == torch.bfloat16 else (7, 5)
    if torch.cuda.get_device_capability(q.device) < oldest:
        return f"needs a newer GPU for {q.dtype}"
    from minitransformer.pytorch.kernels.probe import failure

    return failure(q.get_device())


def is_best(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> bool:
    """Say whether the kernel beats PyTorch's tiles. On a GPU, a no is logged once."""
    if not q.is_cuda:
        return False
    if not torch.version.hip and torch.cuda.get_device_capability(q.device) < (8, 0):
        reason = "uses no tensor cores on a GPU older than the A100"
    else:
        reason = obstacle(q, k, v, bias)
    if reason:
        _warn_once(reason)
    return not reason


@functools.cache
def _warn_once(reason: str) -> None:
    logging.getLogger(__name__).warning(
        "FlashAttention runs as tiles in PyTorch, since the Triton kernel %s.", reason
    )


def attention(q: Tensor, k: Tensor, v: Tensor, mask: Mask) -> Tensor:
    from minitransformer.pytorch.kernels.launch import Kernel

    return Kernel.apply(q, k, v, mask)
