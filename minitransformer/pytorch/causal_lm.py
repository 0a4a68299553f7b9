"""The causal language-modelling loss, on which a decoder is trained (chapters 09 and 10)."""

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Integer
from torch import Tensor

from minitransformer.common.validation.training import check_predicts, check_targets
from minitransformer.errors import InputError
from minitransformer.pytorch.devices import send
from minitransformer.pytorch.hooks import named_layers, record
from minitransformer.pytorch.models import Decoder, TensorLike
from minitransformer.pytorch.moe import Router, balance_loss
from minitransformer.pytorch.precision import at_least_float32

IGNORE = -100  # the target that F.cross_entropy leaves out of its mean


def as_rows(ids: TensorLike, documents: TensorLike | None) -> tuple[Tensor, Tensor]:
    """Return the ids and their documents. By default, each row is one document."""
    ids = torch.as_tensor(ids)
    rows = torch.ones_like(ids) if documents is None else torch.as_tensor(documents)
    check_targets(ids, rows)
    return ids, rows


def has_target(
    documents: Integer[Tensor, "batch time"],
) -> Bool[Tensor, "batch time-1"]:
    """Mark each token whose next token belongs to the same document."""
    scored = (documents[:, :-1] == documents[:, 1:]) & (documents[:, 1:] != 0)
    if scored.is_cpu and not scored.any():  # to read it on a GPU is to wait
        raise InputError("There is nothing to predict: no document has two tokens.")
    return scored


def find_routers(model: Decoder) -> list[str]:
    return [
        name for name, each in named_layers(model).items() if isinstance(each, Router)
    ]


def next_token_loss(
    model: Decoder,
    ids: TensorLike,
    documents: TensorLike | None = None,
    balance: float = 0.0,
) -> Float[Tensor, ""]:
    """Return the next token's mean cross-entropy, plus `balance` times the balance loss."""
    check_predicts(model.config)
    ids, rows = as_rows(ids, documents)
    packed = None if documents is None else rows[:, :-1]
    with record(model, find_routers(model) if balance else []) as routers:
        logits = model(ids[:, :-1], documents=packed).logits
    targets = send(ids[:, 1:], logits.device).long()
    if documents is not None:  # to pick the scored rows out would wait for a GPU
        targets = targets.where(send(has_target(rows), logits.device), IGNORE)
    loss = F.cross_entropy(at_least_float32(logits).flatten(0, 1), targets.flatten())
    return loss + sum(balance * balance_loss(r.output) / len(routers) for r in routers)
