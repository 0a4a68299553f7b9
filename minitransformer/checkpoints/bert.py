"""BERT, and the many models that share its layout, such as MiniLM."""

from minitransformer.checkpoints.naming import Stored, Weights, rename
from minitransformer.checkpoints.settings import Settings, activation, require, saved_as
from minitransformer.config import (
    AttentionConfig,
    Config,
    MLPConfig,
    NormConfig,
    ReadoutConfig,
)

LAYERS = {
    "embeddings.word_embeddings": "tokens",
    "embeddings.position_embeddings": "stack.positions.table",
    "embeddings.token_type_embeddings": "segments",
    "embeddings.LayerNorm": "stack.input_norm",
    "encoder.layer.{}.attention.self.query": "stack.blocks.{}.mixer.query",
    "encoder.layer.{}.attention.self.key": "stack.blocks.{}.mixer.key",
    "encoder.layer.{}.attention.self.value": "stack.blocks.{}.mixer.value",
    "encoder.layer.{}.attention.output.dense": "stack.blocks.{}.mixer.output",
    "encoder.layer.{}.attention.output.LayerNorm": "stack.blocks.{}.mixer_norm",
    "encoder.layer.{}.intermediate.dense": "stack.blocks.{}.mlp.up",
    "encoder.layer.{}.output.dense": "stack.blocks.{}.mlp.down",
    "encoder.layer.{}.output.LayerNorm": "stack.blocks.{}.mlp_norm",
}
LM_HEAD = {
    "cls.predictions.transform.dense": "readout.linear",
    "cls.predictions.transform.LayerNorm": "readout.norm",
    "cls.predictions.decoder": "readout.table",
    "cls.predictions": "readout",
}


def read_config(settings: Settings) -> Config:
    require(
        settings,
        position_embedding_type="absolute",
        is_decoder=False,
        add_cross_attention=False,
    )
    width, heads = settings.count("hidden_size"), settings.count("num_attention_heads")
    readout = ReadoutConfig(tied=settings.get("tie_word_embeddings", True), refine=True)
    return Config(
        vocab_size=settings["vocab_size"],
        context=settings["max_position_embeddings"],
        width=width,
        depth=settings["num_hidden_layers"],
        attention=AttentionConfig(
            heads=heads, kv_heads=heads, head_size=width // heads
        ),
        mlp=MLPConfig(
            hidden=settings["intermediate_size"],
            activation=activation(settings["hidden_act"]),
        ),
        norm=NormConfig(eps=settings.get("layer_norm_eps", 1e-12), on_input=True),
        readout=readout if saved_as(settings, "MaskedLM", "PreTraining") else None,
        segments=settings["type_vocab_size"],
    )


def read_weights(settings: Settings, tensors: Stored) -> Weights:
    return with_one_bias(rename(tensors, LAYERS | LM_HEAD, prefix="bert."))


def with_one_bias(weights: Weights) -> Weights:
    """Keep one bias for the logits.

    The logits' bias can be stored twice. The one beside the table is the one used.
    """
    if "readout.table.bias" in weights:
        weights["readout.bias"] = weights.pop("readout.table.bias")
    return weights
