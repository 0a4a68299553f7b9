"""Backward through the norms."""

import numpy as np
from numpy import ndarray as Array

from minitransformer.reference.backward.layers import rows
from minitransformer.reference.backward.rules import (
    Gradients,
    rule_for,
)
from minitransformer.reference.norms import LayerNorm, RMSNorm


@rule_for(RMSNorm)
def rms_norm_backward(
    d_y: Array, layer: RMSNorm | LayerNorm, x: Array, grads: Gradients
) -> Array:
    rms = np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + layer.eps)
    unit, d_unit = x / rms, d_y * layer.gain
    grads[layer, "gain"] += rows(d_y * unit).sum(axis=0)
    # Scaling x changes nothing, so the part of the gradient along x is taken out.
    along = np.mean(d_unit * unit, axis=-1, keepdims=True)
    return (d_unit - along * unit) / rms


@rule_for(LayerNorm)
def layer_norm_backward(
    d_y: Array, layer: LayerNorm, x: Array, grads: Gradients
) -> Array:
    """Go back through a bias, RMSNorm and centring, which is its own backward pass."""
    grads[layer, "bias"] += rows(d_y).sum(axis=0)
    centred = x - x.mean(axis=-1, keepdims=True)
    d_centred = rms_norm_backward(d_y, layer, centred, grads)
    return d_centred - d_centred.mean(axis=-1, keepdims=True)
