"""Backward through the simplest layers, and the loss."""

import numpy as np
from numpy import ndarray as Array

from minitransformer.reference.attention import softmax
from minitransformer.reference.backward.rules import (
    Gradients,
    rule_for,
)
from minitransformer.reference.embeddings import Embedding
from minitransformer.reference.linear import Linear


def rows(x: Array) -> Array:
    """Reshape to one row for each token, whatever the axes in front."""
    return x.reshape(-1, x.shape[-1])


@rule_for(Linear)
def linear_backward(d_y: Array, layer: Linear, x: Array, grads: Gradients) -> Array:
    grads[layer, "weight"] += rows(d_y).T @ rows(x)
    if layer.bias is not None:
        grads[layer, "bias"] += rows(d_y).sum(axis=0)
    return d_y @ layer.weight


def embedding_backward(
    d_y: Array, layer: Embedding, ids: Array, grads: Gradients
) -> None:
    # With a plain +=, an id that occurs twice would count once.
    np.add.at(grads[layer, "weight"], ids, d_y)


def softmax_backward(d_weights: Array, weights: Array) -> Array:
    """Give each score its weight times how far its gradient is above the row's average."""
    average = np.sum(weights * d_weights, axis=-1, keepdims=True)
    return weights * (d_weights - average)


def cross_entropy_backward(logits: Array, targets: Array) -> Array:
    """Return the probabilities, less 1 at the target, over the number of tokens."""
    is_target = np.arange(logits.shape[-1]) == targets[..., None]
    return (softmax(logits) - is_target) / targets.size
