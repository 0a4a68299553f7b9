"""A whole Llama in one file, from token ids to logits (chapter 08).

    weights, config = load("HuggingFaceTB/SmolLM2-135M")
    logits = llama(torch.tensor([[504, 6064, 9990]]), weights, config)

The weights and the settings keep the names that `transformers` gives them.
"""

import math
from os import PathLike
from typing import Any

import torch
from jaxtyping import Float, Integer
from torch import Tensor

from minitransformer.checkpoints.plain_llama import read_llama

Weights = dict[str, Tensor]  # model.safetensors
Settings = dict[str, Any]  # config.json


def rms_norm(
    x: Float[Tensor, "batch time width"],
    gain: Float[Tensor, " width"],
    eps: float,
) -> Float[Tensor, "batch time width"]:
    """Rescale each token to a root mean square of 1."""
    mean_square = (x**2).mean(dim=-1, keepdim=True)
    return gain * x / torch.sqrt(mean_square + eps)


def rope(
    x: Float[Tensor, "batch heads time dim"], base: float
) -> Float[Tensor, "batch heads time dim"]:
    """Rotate each pair of features by its token's position."""
    time, dim = x.shape[-2:]
    positions = torch.arange(time, device=x.device)
    steps = torch.arange(0, dim, 2, device=x.device)
    angles = torch.outer(positions, base ** (-steps / dim))
    cos, sin = torch.cos(angles), torch.sin(angles)
    a, b = torch.chunk(x, 2, dim=-1)
    rotated = [a * cos - b * sin, a * sin + b * cos]
    return torch.cat(rotated, dim=-1)


def softmax(
    scores: Float[Tensor, "... key"],
) -> Float[Tensor, "... key"]:
    """Turn each row of scores into weights that sum to 1."""
    exps = torch.exp(scores - scores.amax(dim=-1, keepdim=True))
    return exps / exps.sum(dim=-1, keepdim=True)


def attention(
    x: Float[Tensor, "batch time width"],
    weights: Weights,
    name: str,
    config: Settings,
) -> Float[Tensor, "batch time width"]:
    """Let each token read itself and the tokens before it."""
    (batch, time, _), dim = x.shape, config["head_dim"]
    q = x @ weights[f"{name}.q_proj.weight"].T
    k = x @ weights[f"{name}.k_proj.weight"].T
    v = x @ weights[f"{name}.v_proj.weight"].T
    split = (batch, time, -1, dim)  # -1 counts the heads
    q, k, v = (y.reshape(split).transpose(1, 2) for y in (q, k, v))
    q, k = (rope(y, config["rope_theta"]) for y in (q, k))
    group = q.shape[1] // k.shape[1]  # query heads for a KV head
    k, v = (y.repeat_interleave(group, dim=1) for y in (k, v))

    scores = q @ k.mT / math.sqrt(dim)
    future = torch.triu(torch.full_like(scores[0, 0], -torch.inf), 1)
    heads = softmax(scores + future) @ v
    merged = heads.transpose(1, 2).reshape(batch, time, -1)
    return merged @ weights[f"{name}.o_proj.weight"].T


def mlp(
    x: Float[Tensor, "batch time width"],
    weights: Weights,
    name: str,
) -> Float[Tensor, "batch time width"]:
    """Apply SwiGLU to each token alone."""
    gate = x @ weights[f"{name}.gate_proj.weight"].T
    up = x @ weights[f"{name}.up_proj.weight"].T
    sigmoid = torch.sigmoid(gate)
    hidden = gate * sigmoid * up
    return hidden @ weights[f"{name}.down_proj.weight"].T


def llama(
    ids: Integer[Tensor, "batch time"],
    weights: Weights,
    config: Settings,
) -> Float[Tensor, "batch time vocab"]:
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


def load(
    model: str | PathLike[str], device: str | torch.device = "cpu"
) -> tuple[Weights, Settings]:
    """Read a checkpoint in float32, from a hub name or a folder."""
    arrays, config = read_llama(model)
    weights = {name: torch.from_numpy(w).to(device) for name, w in arrays.items()}
    return weights, config
