"""Backward through an adapter (chapter 20)."""

from numpy import ndarray as Array

from minitransformer.reference.backward.layers import rows
from minitransformer.reference.backward.rules import Gradients, backward, rule_for
from minitransformer.reference.lora import LoRA


@rule_for(LoRA)
def lora_backward(d_y: Array, layer: LoRA, x: Array, grads: Gradients) -> Array:
    """Go back through two linear layers in a row, and a third beside them."""
    z, d_z = x @ layer.A.T, layer.scale * d_y @ layer.B
    grads[layer, "B"] += layer.scale * rows(d_y).T @ rows(z)
    grads[layer, "A"] += rows(d_z).T @ rows(x)
    return backward(d_y, layer.base, x, grads) + d_z @ layer.A
