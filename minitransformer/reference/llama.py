"""A whole Llama in one file, from token ids to logits (chapter 08).

    weights, config = load("HuggingFaceTB/SmolLM2-135M")
    logits = llama(np.array([[504, 6064, 9990]]), weights, config)

The weights and the settings keep the names that `transformers` gives them.
"""

import math
from os import PathLike
from typing import Any

import numpy as np
from jaxtyping import Float, Integer
from numpy import ndarray as Array

from minitransformer.checkpoints.plain_llama import read_llama

Weights = dict[str, Array]  # model.safetensors
Settings = dict[str, Any]  # config.json


def rms_norm(
    x: Float[Array, "batch time width"],
    gain: Float[Array, " width"],
    eps: float,
) -> Float[Array, "batch time width"]:
    """Rescale each token to a root mean square of 1."""
    mean_square = (x**2).mean(axis=-1, keepdims=True)
    return gain * x / np.sqrt(mean_square + eps)


def rope(
    x: Float[Array, "batch heads time dim"], base: float
) -> Float[Array, "batch heads time dim"]:
    """Rotate each pair of features by its token's position."""
    time, dim = x.shape[-2:]
    positions = np.arange(time, dtype=x.dtype)
    steps = np.arange(0, dim, 2, dtype=x.dtype)
    angles = np.outer(positions, base ** (-steps / dim))
    cos, sin = np.cos(angles), np.sin(angles)
    a, b = np.split(x, 2, axis=-1)
    rotated = [a * cos - b * sin, a * sin + b * cos]
    return np.concatenate(rotated, axis=-1)


def softmax(
    scores: Float[Array, "... key"],
) -> Float[Array, "... key"]:
    """Turn each row of scores into weights that sum to 1."""
    exps = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return exps / exps.sum(axis=-1, keepdims=True)


def attention(
    x: Float[Array, "batch time width"],
    weights: Weights,
    name: str,
    config: Settings,
) -> Float[Array, "batch time width"]:
    """Let each token read itself and the tokens before it."""
    (batch, time, _), dim = x.shape, config["head_dim"]
    q = x @ weights[f"{name}.q_proj.weight"].T
    k = x @ weights[f"{name}.k_proj.weight"].T
    v = x @ weights[f"{name}.v_proj.weight"].T
    split = (batch, time, -1, dim)  # -1 counts the heads
    q, k, v = (y.reshape(split).swapaxes(1, 2) for y in (q, k, v))
    q, k = (rope(y, config["rope_theta"]) for y in (q, k))
    group = q.shape[1] // k.shape[1]  # query heads for a KV head
    k, v = (y.repeat(group, axis=1) for y in (k, v))

    scores = q @ k.mT / math.sqrt(dim)
    future = np.triu(np.full_like(scores[0, 0], -np.inf), 1)
    heads = softmax(scores + future) @ v
    merged = heads.swapaxes(1, 2).reshape(batch, time, -1)
    return merged @ weights[f"{name}.o_proj.weight"].T


def mlp(
    x: Float[Array, "batch time width"],
    weights: Weights,
    name: str,
) -> Float[Array, "batch time width"]:
    """Apply SwiGLU to each token alone."""
    gate = x @ weights[f"{name}.gate_proj.weight"].T
    up = x @ weights[f"{name}.up_proj.weight"].T
    sigmoid = (1 + np.tanh(gate / 2)) / 2  # it cannot overflow
    hidden = gate * sigmoid * up
    return hidden @ weights[f"{name}.down_proj.weight"].T


def llama(
    ids: Integer[Array, "batch time"],
    weights: Weights,
    config: Settings,
) -> Float[Array, "batch time vocab"]:
    """Return the logits of the next token, at every position."""
    embeddings = weights["model.embed_tokens.weight"]
    eps = config["rms_norm_eps"]
    x = embeddings[ids]
    for n in range(config["num_hidden_layers"]):
        layer = f"model.layers.{n}"
        gain = weights[f"{layer}.input_layernorm.weight"]
        y = rms_norm(x, gain, eps)
        x = x + attention(y, weights, f"{layer}.self_attn", config)
        gain = weights[f"{layer}.post_attention_layernorm.weight"]
        y = rms_norm(x, gain, eps)
        x = x + mlp(y, weights, f"{layer}.mlp")
    x = rms_norm(x, weights["model.norm.weight"], eps)
    return x @ embeddings.T  # the LM head is tied


def load(model: str | PathLike[str]) -> tuple[Weights, Settings]:
    """Read a checkpoint in float32, from a hub name or a folder."""
    return read_llama(model)
