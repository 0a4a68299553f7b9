"""Reading a Llama under the names of `transformers`, for each twin's `llama.py`."""

from typing import Any

import numpy as np

from minitransformer.checkpoints.hub import Model, read_json
from minitransformer.checkpoints.naming import Weights
from minitransformer.checkpoints.reader import check_room, read_config
from minitransformer.checkpoints.settings import require
from minitransformer.checkpoints.tensors import Tensors, weight_files
from minitransformer.errors import InputError

_UNTIED = "llama.py has a tied LM head, and {} has not. Use the twin's own load."


def read_llama(model: Model) -> tuple[Weights, dict[str, Any]]:
    """Return model.safetensors in float32, and config.json with its defaults filled in.

    `llama.py` has no options, so a model that needs other maths is refused.
    """
    settings = read_json(model, "config.json")
    require(settings, model_type="llama", hidden_act="silu")
    require(settings, attention_bias=False, mlp_bias=False, quantization_config=None)
    config = read_config(model)
    if config.positions.scaling:
        raise InputError(
            f"{model} rescales RoPE, and llama.py does not. Use the twin's own load."
        )
    if not settings.get("tie_word_embeddings"):
        raise InputError(_UNTIED.format(model))
    check_room(model, config)
    weights = dict(Tensors(weight_files(model)))
    if (embeddings := weights.get("model.embed_tokens.weight")) is None:
        raise InputError(f"{model} has no model.embed_tokens.weight.")
    if not np.array_equal(embeddings, weights.get("lm_head.weight", embeddings)):
        raise InputError(_UNTIED.format(model))
    return weights, settings | {
        "head_dim": config.attention.head_size,
        "rope_theta": config.positions.base,
        "rms_norm_eps": config.norm.eps,
    }
