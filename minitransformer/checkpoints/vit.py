"""The Vision Transformer."""

from typing import Any

import numpy as np

from minitransformer.checkpoints.naming import Stored, Weights, rename, require_weights
from minitransformer.checkpoints.settings import Settings, activation, saved_as
from minitransformer.config import (
    AttentionConfig,
    Config,
    ImageConfig,
    MLPConfig,
    NormConfig,
    ReadoutConfig,
)

LAYERS = {
    "embeddings": "embeddings",
    "embeddings.patch_embeddings.projection": "project",
    "encoder.layer.{}.layernorm_before": "stack.blocks.{}.mixer_norm",
    "encoder.layer.{}.attention.attention.query": "stack.blocks.{}.mixer.query",
    "encoder.layer.{}.attention.attention.key": "stack.blocks.{}.mixer.key",
    "encoder.layer.{}.attention.attention.value": "stack.blocks.{}.mixer.value",
    "encoder.layer.{}.attention.output.dense": "stack.blocks.{}.mixer.output",
    "encoder.layer.{}.layernorm_after": "stack.blocks.{}.mlp_norm",
    "encoder.layer.{}.intermediate.dense": "stack.blocks.{}.mlp.up",
    "encoder.layer.{}.output.dense": "stack.blocks.{}.mlp.down",
    "layernorm": "stack.final_norm",
    "classifier": "readout",
}


def _pair(size: Any) -> Any:
    return tuple(size) if isinstance(size, list) else (size, size)


def class_names(settings: Settings) -> list[str]:
    """Return the name of each class.

    Two classes with no names are the default, which is not written down.
    """
    names = settings.optional("id2label", dict)
    unnamed = settings.with_defaults({"num_labels": 2})
    named = settings.get("id2label") is not None
    count = len(names) if named else unnamed.count("num_labels", least=0)
    return [names.get(str(n), f"LABEL_{n}") for n in range(count)]


def read_config(settings: Settings) -> Config:
    width, heads = settings.count("hidden_size"), settings.count("num_attention_heads")
    image = ImageConfig(
        size=_pair(settings["image_size"]),
        patch=_pair(settings["patch_size"]),
        channels=settings["num_channels"],
    )
    classes = len(class_names(settings)) * saved_as(settings, "ImageClassification")
    return Config(
        vocab_size=max(classes, 1),
        context=1 + image.grid[0] * image.grid[1],
        width=width,
        depth=settings["num_hidden_layers"],
        attention=AttentionConfig(
            heads=heads,
            kv_heads=heads,
            head_size=settings.get("head_dim") or width // heads,
        ),
        mlp=MLPConfig(
            hidden=settings["intermediate_size"],
            activation=activation(settings["hidden_act"]),
        ),
        norm=NormConfig(placement="pre", eps=settings.get("layer_norm_eps", 1e-12)),
        readout=ReadoutConfig(tied=False) if classes else None,
        image=image,
    )


def read_weights(settings: Settings, tensors: Stored) -> Weights:
    weights = rename(tensors, LAYERS, prefix="vit.")
    require_weights(
        weights,
        "embeddings.cls_token",
        "embeddings.position_embeddings",
        "project.weight",
    )
    weights.pop("embeddings.mask_token", None)  # only for training on hidden patches
    weights["class_token"] = weights.pop("embeddings.cls_token")[0, 0]
    weights["stack.positions.table.weight"] = weights.pop(
        "embeddings.position_embeddings"
    )[0]
    # A convolution whose stride is its size is a linear layer on each patch.
    projection = weights["project.weight"]
    weights["project.weight"] = projection.reshape(len(projection), -1)
    if not settings.get("qkv_bias", True):  # the output layer still has a bias
        for name in [
            n
            for n in weights
            if n.endswith(("query.weight", "key.weight", "value.weight"))
        ]:
            weights[name.replace("weight", "bias")] = np.zeros(
                len(weights[name]), np.float32
            )
    return weights
