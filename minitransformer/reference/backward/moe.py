"""Backward through a mixture of experts. The choice of experts has no gradient."""

import numpy as np
from numpy import ndarray as Array

from minitransformer.reference.backward.layers import (
    softmax_backward,
)
from minitransformer.reference.backward.rules import (
    Gradients,
    backward,
    rule_for,
)
from minitransformer.reference.layout import Layout
from minitransformer.reference.moe import (
    MixtureOfExperts,
    Routing,
    expert_load,
    within_capacity,
)


@rule_for(MixtureOfExperts)
def moe_backward(
    d_y: Array,
    layer: MixtureOfExperts,
    x: Array,
    grads: Gradients,
    layout: Layout,
    balance: float = 0.0,
) -> Array:
    """Go back through experts and router. `balance` weights their balance loss."""
    routing = layer.router(x, layout)
    served = routing.chosen
    if layer.capacity:
        served = within_capacity(served, layer.capacity, layout)
    d_x, d_gates = np.zeros_like(x), np.zeros_like(routing.gates)
    for index, expert in enumerate(layer.experts):
        routed = served[..., index]
        d_gates[routed, index] = np.sum(d_y[routed] * expert(x[routed]), axis=-1)
        d_result = routing.gates[routed, index, None] * d_y[routed]
        d_x[routed] += backward(d_result, expert, x[routed], grads)
    if layer.shared:
        d_x += backward(d_y, layer.shared, x, grads)

    # Gates that sum to 1 are themselves a softmax, of the chosen experts' logits.
    sum_to_one = layer.router.config.gates_sum_to_one
    d_logits = softmax_backward(
        d_gates, routing.gates if sum_to_one else routing.probabilities
    )
    d_logits += softmax_backward(
        balance * balance_backward(routing), routing.probabilities
    )
    return d_x + backward(d_logits, layer.router.score, x, grads)


def balance_backward(routing: Routing) -> Array:
    """Return the gradient of the probabilities, which grows with each expert's load."""
    load = expert_load(routing)
    real = routing.chosen.any(axis=-1, keepdims=True)
    return len(load) * load * real / max(int(real.sum()), 1)
