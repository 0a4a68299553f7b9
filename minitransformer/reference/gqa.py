"""Grouped-query attention by mean pooling (Ainslie et al., 2023; chapter 14)."""

from dataclasses import replace

from numpy import ndarray as Array

from minitransformer.common.validation.generation import check_grouping
from minitransformer.common.validation.rebuilding import first_difference
from minitransformer.reference.families import AnyModel, build
from minitransformer.reference.weights import parameters, set_weights


def pool_heads(weight: Array, kv_heads: int, head_size: int) -> Array:
    """Average neighbouring heads, in a key or value layer's matrix or bias."""
    grouped = weight.reshape(kv_heads, -1, head_size, *weight.shape[1:])
    return grouped.mean(axis=1).reshape(-1, *weight.shape[1:])


def group_heads(model: AnyModel, kv_heads: int) -> AnyModel:
    """Return a new model with pooled KV heads. It needs more training to recover."""
    attention = replace(model.config.attention, kv_heads=kv_heads)
    check_grouping(model.config, kv_heads, first_difference(model, build(model.config)))
    weights = {
        name: pool_heads(weight, kv_heads, attention.head_size)
        if name.split(".")[-2:-1] in (["key"], ["value"])
        else weight.copy()
        for name, weight in parameters(model).items()
    }
    grouped = build(replace(model.config, attention=attention))
    set_weights(grouped, weights)
    return grouped
