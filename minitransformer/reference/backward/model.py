"""Backward through the blocks, and through a whole decoder."""

import math
from typing import Any

import numpy as np
from numpy import ndarray as Array
from numpy.typing import ArrayLike

from minitransformer.common.validation.parts import is_layer, kind, walk
from minitransformer.common.validation.training import (
    check_not_quantised,
    check_predicts,
)
from minitransformer.reference.backends import flash, plain
from minitransformer.reference.backward.layers import (
    cross_entropy_backward,
    embedding_backward,
)
from minitransformer.reference.backward.mlp import DERIVATIVES
from minitransformer.reference.backward.rules import (
    RULES,
    Gradients,
    backward,
    refuse,
    rule_for,
)
from minitransformer.reference.block import Block
from minitransformer.reference.causal_lm import as_rows, find_routers, has_target
from minitransformer.reference.embeddings import Embedding
from minitransformer.reference.layout import Layout
from minitransformer.reference.lm_head import LMHead
from minitransformer.reference.models import Decoder
from minitransformer.reference.modules import named_members
from minitransformer.reference.moe import MixtureOfExperts, Router
from minitransformer.reference.norms import QKNorm
from minitransformer.reference.positions import (
    LearnedPositions,
    Positions,
    SinusoidalPositions,
)
from minitransformer.reference.regularisation import Dropout
from minitransformer.reference.relative_positions import ALiBi
from minitransformer.reference.rope import RoPE, rotate_halves, rotate_pairs
from minitransformer.reference.stack import Stack
from minitransformer.reference.weights import trainable

# These have no rule of their own: that of the layer around them covers them.
COVERED = {
    *(Decoder, Embedding, LMHead, Stack, Dropout, Router, QKNorm, plain, flash),
    *(Positions, LearnedPositions, SinusoidalPositions, ALiBi, RoPE),
    *(rotate_halves, rotate_pairs, *DERIVATIVES),
}


@rule_for(Block)
def block_backward(
    d_y: Array, block: Any, x: Array, grads: Gradients, layout: Layout, balance: float
) -> Array:
    """Send the gradient along both routes of x: the residual stream, and the sublayer."""
    routing = (layout, balance) if isinstance(block.mlp, MixtureOfExperts) else ()
    if block.norm_first:
        middle = x + block.mixer(block.mixer_norm(x), layout)
        d_normed = backward(d_y, block.mlp, block.mlp_norm(middle), grads, *routing)
        d_middle = d_y + backward(d_normed, block.mlp_norm, middle, grads)
        d_normed = backward(d_middle, block.mixer, block.mixer_norm(x), grads, layout)
        return d_middle + backward(d_normed, block.mixer_norm, x, grads)
    first_sum = x + block.mixer(x, layout)
    middle = block.mixer_norm(first_sum)
    second_sum = middle + block.feed_forward(middle, layout)
    d_sum = backward(d_y, block.mlp_norm, second_sum, grads)
    d_middle = d_sum + backward(d_sum, block.mlp, middle, grads, *routing)
    d_sum = backward(d_middle, block.mixer_norm, first_sum, grads)
    return d_sum + backward(d_sum, block.mixer, x, grads, layout)


def stack_forward(stack: Stack, x: Array, layout: Layout) -> tuple[Array, list[Array]]:
    """Run a stack, and save the activations that the backward pass needs."""
    saved = [x := stack.positions.add(x, layout)]
    saved.append(stack.input_norm(x) if stack.input_norm else x)
    for block in stack.blocks:
        saved.append(block(saved[-1], layout))
    return stack.final_norm(saved[-1]) if stack.final_norm else saved[-1], saved


def stack_backward(
    d_y: Array,
    stack: Stack,
    saved: list[Array],
    grads: Gradients,
    layout: Layout,
    balance: float,
) -> Array:
    first, *block_inputs, last = saved
    d_x = backward(d_y, stack.final_norm, last, grads) if stack.final_norm else d_y
    for block, x in reversed(list(zip(stack.blocks, block_inputs, strict=True))):
        d_x = backward(d_x, block, x, grads, layout, balance)
    if stack.input_norm:
        d_x = backward(d_x, stack.input_norm, first, grads)
    if isinstance(stack.positions, LearnedPositions):
        embedding_backward(d_x, stack.positions.table, layout.positions, grads)
    return d_x


def gradients(
    model: Decoder,
    ids: ArrayLike,
    documents: ArrayLike | None = None,
    balance: float = 0.0,
) -> dict[str, Array]:
    """Return the gradient of next_token_loss for each weight that is not frozen."""
    _check_rules(model)
    (ids, documents), grads = as_rows(ids, documents), Gradients()
    x, layout = model.embed(ids[:, :-1], documents=documents[:, :-1])
    hidden, saved = stack_forward(model.stack, x, layout)

    # If the table is tied, it collects a gradient here, and another at the very end.
    assert model.readout
    table, scored = model.readout.table or model.tokens, has_target(documents)
    logits = hidden[scored] @ table.weight.T
    d_logits = cross_entropy_backward(logits, ids[:, 1:][scored])
    grads[table, "weight"] += d_logits.T @ hidden[scored]
    d_hidden = np.zeros_like(hidden)
    d_hidden[scored] = d_logits @ table.weight

    balance /= max(len(find_routers(model)), 1)
    d_x = stack_backward(d_hidden, model.stack, saved, grads, layout, balance)
    scale = math.sqrt(model.config.width) if model.config.scale_embeddings else 1
    embedding_backward(d_x * scale, model.tokens, ids[:, :-1], grads)

    members = {name: holder[key] for name, holder, key in named_members(model)}
    places = {name: name.rpartition(".") for name in trainable(model)}
    return {
        name: grads[members[layer], key] for name, (layer, _, key) in places.items()
    }


def _check_rules(model: Decoder) -> None:
    check_predicts(model.config)
    check_not_quantised(model, "A gradient")
    for _, part in walk(model):
        known = kind(part) in RULES or kind(part) in COVERED
        if is_layer(part) and not known or isinstance(part, Dropout) and part.active:
            refuse(part)
