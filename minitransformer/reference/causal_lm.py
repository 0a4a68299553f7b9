"""The causal language-modelling loss, on which a decoder is trained (chapters 09 and 10)."""

import numpy as np
from jaxtyping import Bool, Integer
from numpy import ndarray as Array
from numpy.typing import ArrayLike

from minitransformer.common.validation.training import check_predicts, check_targets
from minitransformer.errors import InputError
from minitransformer.reference.hooks import named_layers, record
from minitransformer.reference.losses import cross_entropy
from minitransformer.reference.models import Decoder
from minitransformer.reference.moe import Router, balance_loss


def as_rows(ids: ArrayLike, documents: ArrayLike | None) -> tuple[Array, Array]:
    """Return the ids and their documents. By default, each row is one document."""
    ids = np.asarray(ids)
    documents = np.ones_like(ids) if documents is None else np.asarray(documents)
    check_targets(ids, documents)
    return ids, documents


def has_target(documents: Integer[Array, "batch time"]) -> Bool[Array, "batch time-1"]:
    """Mark each token whose next token belongs to the same document."""
    scored = (documents[:, :-1] == documents[:, 1:]) & (documents[:, 1:] != 0)
    if not scored.any():
        raise InputError("There is nothing to predict: no document has two tokens.")
    return scored


def find_routers(model: Decoder) -> list[str]:
    return [
        name for name, each in named_layers(model).items() if isinstance(each, Router)
    ]


def next_token_loss(
    model: Decoder,
    ids: ArrayLike,
    documents: ArrayLike | None = None,
    balance: float = 0.0,
) -> np.floating:
    """Return the next token's mean cross-entropy, plus `balance` times the balance loss."""
    check_predicts(model.config)
    ids, documents = as_rows(ids, documents)
    with record(model, find_routers(model)) as routers:
        logits = model(ids[:, :-1], documents=documents[:, :-1]).logits
    assert logits is not None
    scored = has_target(documents)
    loss = cross_entropy(logits[scored], ids[:, 1:][scored])
    return loss + sum(balance * balance_loss(r.output) / len(routers) for r in routers)
