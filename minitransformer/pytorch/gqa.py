"""Grouped-query attention by mean pooling (Ainslie et al., 2023; chapter 14)."""

from dataclasses import replace

import torch
from torch import Tensor

from minitransformer.common.validation.generation import check_grouping
from minitransformer.common.validation.rebuilding import first_difference
from minitransformer.pytorch.families import AnyModel, build
from minitransformer.pytorch.weights import parameters


def pool_heads(weight: Tensor, kv_heads: int, head_size: int) -> Tensor:
    """Average neighbouring heads, in a key or value layer's matrix or bias."""
    grouped = weight.reshape(kv_heads, -1, head_size, *weight.shape[1:])
    return grouped.mean(dim=1).reshape(-1, *weight.shape[1:])


def group_heads(model: AnyModel, kv_heads: int) -> AnyModel:
    """Return a new model with pooled KV heads. It needs more training to recover."""
    attention = replace(model.config.attention, kv_heads=kv_heads)
    with torch.device("meta"):  # shapes alone
        rebuilt = build(model.config)
    check_grouping(model.config, kv_heads, first_difference(model, rebuilt))
    weights = {
        name: pool_heads(weight, kv_heads, attention.head_size)
        if name.split(".")[-2:-1] in (["key"], ["value"])
        else weight
        for name, weight in parameters(model).items()
    }
    like = next(model.parameters())
    grouped = build(replace(model.config, attention=attention)).to(like)
    grouped.load_state_dict(weights, strict=False)  # shared layers have one name here
    return grouped.train(model.training)
