"""T5, with plain or gated MLPs."""

import math
from dataclasses import replace

import numpy as np

from minitransformer.checkpoints.naming import Stored, Weights, rename
from minitransformer.checkpoints.settings import (
    Settings,
    activation,
    end_tokens,
    saved_as,
)
from minitransformer.config import (
    AttentionConfig,
    Config,
    MLPConfig,
    NormConfig,
    PositionConfig,
    ReadoutConfig,
)
from minitransformer.errors import InputError

_COPIES = ("encoder.embed_tokens", "decoder.embed_tokens")  # other names of "shared"
_ATTENTION = {"q": "query", "k": "key", "v": "value", "o": "output"}
_MLP = {"wi": "up", "wi_0": "gate", "wi_1": "up", "wo": "down"}
_STEPS = {
    "mixer": ("SelfAttention", _ATTENTION),
    "cross": ("EncDecAttention", _ATTENTION),
    "mlp": ("DenseReluDense", _MLP),
}


def _stack(theirs: str, ours: str, *steps: str) -> dict[str, str]:
    """Map the names of one stack. T5 numbers the steps of a block, so the MLP is 1 or 2."""
    table = "block.0.layer.0.SelfAttention.relative_attention_bias"
    layers = {table: "positions.table", "final_layer_norm": "final_norm"}
    for number, step in enumerate(steps):
        module, matrices = _STEPS[step]
        start = f"block.{{}}.layer.{number}"
        layers[f"{start}.layer_norm"] = f"blocks.{{}}.{step}_norm"
        for short, name in matrices.items():
            layers[f"{start}.{module}.{short}"] = f"blocks.{{}}.{step}.{name}"
    return {f"{theirs}.{key}": f"{ours}.{value}" for key, value in layers.items()}


def read_config(settings: Settings) -> Config:
    kind = str(settings.get("feed_forward_proj", "relu"))
    act_fn = "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-")
    scaled = _scales_output(settings)
    heads = settings["num_heads"]
    config = Config(
        vocab_size=settings["vocab_size"],
        context=settings.get("n_positions", 512),
        width=settings["d_model"],
        depth=settings.get("num_decoder_layers") or settings["num_layers"],
        encoder_depth=settings["num_layers"],
        attention=AttentionConfig(
            heads=heads,
            kv_heads=heads,
            head_size=settings["d_kv"],
            causal=True,
            bias=False,
        ),
        mlp=MLPConfig(
            hidden=settings["d_ff"],
            activation=activation(settings.get("dense_act_fn", act_fn)),
            gated=settings.get("is_gated_act", kind.startswith("gated-")),
            bias=False,
        ),
        positions=PositionConfig(
            kind="buckets",
            buckets=settings.get("relative_attention_num_buckets", 32),
            reach=settings.get("relative_attention_max_distance", 128),
        ),
        norm=NormConfig(
            kind="rms", placement="pre", eps=settings.get("layer_norm_epsilon", 1e-6)
        ),
        readout=ReadoutConfig(tied=scaled or "scale_decoder_outputs" in settings),
        scale_embeddings=scaled,
        start_token=settings.get("decoder_start_token_id") or 0,
        end_tokens=end_tokens(settings),
    )
    if saved_as(settings, "EncoderModel"):
        unmasked = replace(config.attention, causal=False)
        depth = config.encoder_depth
        return replace(
            config, attention=unmasked, depth=depth, encoder_depth=0, readout=None
        )
    return config


def _scales_output(settings: Settings) -> bool:
    """Say whether the decoder's output is scaled before the LM head.

    transformers 4 let one setting stand for both tying and scaling.
    """
    tied = settings.get("tie_word_embeddings", True)
    return bool(settings.get("scale_decoder_outputs", tied))


def read_weights(settings: Settings, tensors: Stored) -> Weights:
    layers = {"shared": "tokens", "lm_head": "readout.table"}
    layers |= {copy: copy for copy in _COPIES}
    layers |= _stack("decoder", "decoder", "mixer", "cross", "mlp")
    alone = saved_as(settings, "EncoderModel")
    layers |= _stack("encoder", "stack" if alone else "encoder", "mixer", "mlp")
    weights = rename(tensors, layers, prefix="transformer.")
    for copy in _COPIES:
        table = weights.pop(f"{copy}.weight", None)
        if table is not None and not np.array_equal(
            table, weights.setdefault("tokens.weight", table)
        ):
            raise InputError(f"A table of its own for {copy} is not implemented.")
    for name, weight in weights.items():
        # T5 does not divide its scores by √d, so its queries grow by that to make up.
        if name.endswith("query.weight"):
            weight *= math.sqrt(settings["d_kv"])
        # It divides by √width on the way out. A table that is smaller by that factor,
        # and is multiplied on the way in, gives the same.
        if name in ("tokens.weight", "readout.table.weight") and _scales_output(
            settings
        ):
            weight /= math.sqrt(settings["d_model"])
    return weights
