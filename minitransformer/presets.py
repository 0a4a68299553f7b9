"""The shapes of published models, and the small one that the lessons train."""

from dataclasses import replace
from typing import Any

from minitransformer.config import (
    AttentionConfig,
    Config,
    ExpertsConfig,
    ImageConfig,
    LatentConfig,
    LinearConfig,
    MLPConfig,
    NormConfig,
    PositionConfig,
    ReadoutConfig,
    RopeScaling,
)

__all__ = ["PRESETS"]


def _transformer(width: int) -> Config:
    """Return a 2017 model. The paper gives no limit on length, and a rough vocabulary."""
    heads = width // 64
    return Config(
        vocab_size=37_000,
        context=512,
        width=width,
        depth=6,
        encoder_depth=6,
        attention=AttentionConfig(
            heads=heads, kv_heads=heads, head_size=64, causal=True
        ),
        mlp=MLPConfig(hidden=4 * width, activation="relu"),
        positions=PositionConfig(kind="sinusoidal"),
        scale_embeddings=True,
    )


def _gpt(depth: int, width: int, heads: int, context: int) -> Config:
    return Config(
        vocab_size=50_257,
        context=context,
        width=width,
        depth=depth,
        attention=AttentionConfig(
            heads=heads, kv_heads=heads, head_size=width // heads, causal=True
        ),
        mlp=MLPConfig(hidden=4 * width, activation="gelu_tanh"),
        norm=NormConfig(placement="pre"),
    )


def _llama(depth: int, width: int, hidden: int) -> Config:
    return Config(
        vocab_size=128_256,
        context=8192,
        width=width,
        depth=depth,
        attention=AttentionConfig(
            heads=width // 128, kv_heads=8, head_size=128, causal=True, bias=False
        ),
        mlp=MLPConfig(hidden=hidden, activation="silu", gated=True, bias=False),
        positions=PositionConfig(kind="rope", base=500_000, interleaved=False),
        norm=NormConfig(kind="rms", placement="pre"),
        readout=ReadoutConfig(tied=False),
    )


def _lengthened(llama: Config) -> Config:
    scaling = RopeScaling(factor=8, trained_length=llama.context)
    positions = replace(llama.positions, scaling=scaling)
    return replace(llama, context=131_072, positions=positions)


def _mixtral(llama: Config, vocab_size: int, context: int) -> Config:
    return replace(
        llama,
        vocab_size=vocab_size,
        context=context,
        positions=replace(llama.positions, base=1_000_000),
        experts=ExpertsConfig(count=8, top_k=2),
    )


def _hybrid(
    llama: Config, kind: str, attending: range | list[int], **rest: Any
) -> Config:
    """Return a hybrid in which only the blocks in `attending` keep their attention."""
    pattern = tuple("attention" if n in attending else kind for n in range(llama.depth))
    return replace(llama, pattern=pattern, **rest)


def _granite() -> Config:
    return _hybrid(
        _llama(depth=40, width=4096, hidden=768),
        "mamba2",
        range(5, 40, 10),
        vocab_size=100_352,
        context=131_072,
        linear=LinearConfig(heads=128, key_heads=1, key_size=128, value_size=64),
        experts=ExpertsConfig(count=72, top_k=10, shared=True),
        positions=PositionConfig(kind="none"),
        readout=ReadoutConfig(),
    )


def _nemotron() -> Config:
    """Return Nemotron-H, with its 24 MLPs of 21,504 spread over our 28 blocks."""
    return _hybrid(
        _llama(depth=28, width=4096, hidden=18_432),
        "mamba2",
        [4, 10, 16, 22],
        vocab_size=131_072,
        linear=LinearConfig(heads=128, key_heads=8, key_size=128, value_size=64),
        mlp=MLPConfig(hidden=18_432, activation="relu_squared", bias=False),
        positions=PositionConfig(kind="none"),
    )


def _qwen() -> Config:
    llama = _llama(depth=48, width=2048, hidden=512)
    return _hybrid(
        llama,
        "delta",
        range(3, 48, 4),
        vocab_size=151_936,
        context=262_144,
        attention=replace(llama.attention, kv_heads=2, head_size=256),
        linear=LinearConfig(heads=32, key_heads=16, key_size=128, value_size=128),
        experts=ExpertsConfig(count=512, top_k=10, shared=True),
    )


def _kimi() -> Config:
    llama, latent = _llama(27, 3072, 1024), LatentConfig(rank=512, rope_size=64)
    return _hybrid(
        llama,
        "delta",
        [*range(3, 27, 4), 26],
        vocab_size=163_840,
        context=1_048_576,
        width=2304,
        attention=replace(llama.attention, heads=32, kv_heads=32, latent=latent),
        linear=LinearConfig(heads=32, key_heads=32, key_size=128, value_size=128),
        experts=ExpertsConfig(count=256, top_k=8, shared=True),
    )


# The published mixers and their sizes, so the cache is right. The rest is built from
# this course's parts, which differ from the models' own in gates and experts.
HYBRIDS = {
    "granite4-h-small": _granite(),
    "nemotron-h-8b": _nemotron(),
    "qwen3-next": _qwen(),
    "kimi-linear": _kimi(),
}

PRESETS = {
    "tiny": Config(
        vocab_size=128,  # the bytes of plain English
        context=128,
        width=32,
        depth=2,
        attention=AttentionConfig(heads=2, kv_heads=2, head_size=16, causal=True),
        mlp=MLPConfig(hidden=128, activation="relu"),
        positions=PositionConfig(kind="rope"),
        norm=NormConfig(placement="pre"),
        readout=ReadoutConfig(tied=False),
        scale_embeddings=True,
    ),
    "transformer-base": _transformer(width=512),
    "transformer-big": _transformer(width=1024),
    "bert-base": Config(
        vocab_size=30_522,
        context=512,
        width=768,
        depth=12,
        attention=AttentionConfig(heads=12, kv_heads=12, head_size=64),
        mlp=MLPConfig(hidden=3072),
        norm=NormConfig(eps=1e-12, on_input=True),
        readout=None,
        segments=2,
    ),
    "gpt2": _gpt(depth=12, width=768, heads=12, context=1024),
    "gpt3": _gpt(depth=96, width=12_288, heads=96, context=2048),
    "t5-small": Config(
        vocab_size=32_128,
        context=512,
        width=512,
        depth=6,
        encoder_depth=6,
        attention=AttentionConfig(
            heads=8, kv_heads=8, head_size=64, causal=True, bias=False
        ),
        mlp=MLPConfig(hidden=2048, activation="relu", bias=False),
        positions=PositionConfig(kind="buckets"),
        norm=NormConfig(kind="rms", placement="pre", eps=1e-6),
        scale_embeddings=True,
    ),
    "vit-base": Config(
        vocab_size=1000,
        context=197,
        width=768,
        depth=12,
        attention=AttentionConfig(heads=12, kv_heads=12, head_size=64),
        mlp=MLPConfig(hidden=3072),
        norm=NormConfig(placement="pre", eps=1e-12),
        readout=ReadoutConfig(tied=False),
        image=ImageConfig(size=(224, 224), patch=(16, 16)),
    ),
    "llama3-8b": _llama(depth=32, width=4096, hidden=14_336),
    "llama3.1-405b": _lengthened(_llama(depth=126, width=16_384, hidden=53_248)),
    "mixtral-8x7b": _mixtral(
        _llama(depth=32, width=4096, hidden=14_336), vocab_size=32_000, context=32_768
    ),
    "mixtral-8x22b": _mixtral(
        _llama(depth=56, width=6144, hidden=16_384), vocab_size=32_768, context=65_536
    ),
    **HYBRIDS,
}
