"""The twin of the whole folder `reference/backward`: autograd does it all (chapter 09)."""

import torch
from torch import Tensor

from minitransformer.pytorch.causal_lm import next_token_loss
from minitransformer.pytorch.models import Decoder, TensorLike
from minitransformer.pytorch.weights import trainable


def gradients(
    model: Decoder,
    ids: TensorLike,
    documents: TensorLike | None = None,
    balance: float = 0.0,
) -> dict[str, Tensor]:
    """Return the gradient of next_token_loss for each weight that is not frozen."""
    loss = next_token_loss(model, ids, documents, balance)
    weights = trainable(model)
    grads = torch.autograd.grad(loss, [*weights.values()], materialize_grads=True)
    return dict(zip(weights, grads, strict=True))
