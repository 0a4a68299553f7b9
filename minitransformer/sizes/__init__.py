"""What a model costs, worked out from its `Config` alone."""

import math
from dataclasses import dataclass, replace

from minitransformer.config import Config
from minitransformer.errors import InputError
from minitransformer.sizes.mixers import Cost, mixer_cost

__all__ = ["size"]


@dataclass(frozen=True)
class Size:
    parameters: int
    active_parameters: int  # all but the experts that a token does not visit
    parts: dict[str, int]  # the parameters, by where they are
    context: int
    flops: int  # of the matrix products in one forward pass over `context` tokens
    cache_bytes: int  # of what a decoder keeps for that many
    bytes_per_value: int


def size(config: Config, context: int | None = None, bytes_per_value: int = 2) -> Size:
    """Count for one text. An encoder-decoder has `context` tokens on each side."""
    context = config.context if context is None else context
    if not 1 <= context < 10**12 or not 1 <= bytes_per_value <= 8:
        raise InputError(
            "The context must be from 1 to 10^12 tokens, and a value 1 to 8 bytes; "
            f"not {context} and {bytes_per_value}."
        )
    blocks, experts = config.depth + config.encoder_depth, config.experts
    mixers = _mixers(config, context)
    layers = blocks + sum(count for count, _ in mixers)
    mlps = experts.count + experts.shared if experts else 1
    idle = experts.count - experts.top_k if experts else 0
    parts = {
        "embeddings": _embeddings(config),
        "positions": _stacks(config) * _positions(config),
        "mixers": sum(count * cost.weights for count, cost in mixers),
        "MLPs": blocks * (mlps * sum(_mlp(config)) + _router(config)),
        "norms": (layers + _outer_norms(config)) * _norm(config),
        "readout": _lm_head(config),
    }
    parameters = sum(parts.values())
    return Size(
        parameters,
        parameters - blocks * idle * sum(_mlp(config)),
        parts,
        context,
        2 * _products(config, context, mixers),  # a multiply and an add
        _cached_values(config, context) * bytes_per_value,
        bytes_per_value,
    )


def _stacks(config: Config) -> int:
    return 2 if config.encoder_depth else 1


def _pixels(config: Config) -> int:
    """Return the numbers in one patch of a picture."""
    return config.image.channels * math.prod(config.image.patch) if config.image else 0


def _embeddings(config: Config) -> int:
    if config.image:  # the projection, its bias and the class token
        return (_pixels(config) + 2) * config.width
    return (config.vocab_size + config.segments) * config.width


def _mixers(config: Config, context: int) -> list[tuple[int, Cost]]:
    """Count the mixers of each kind. A block that reads an encoder has two."""
    repeats = (config.depth + config.encoder_depth) // len(config.pattern)
    mixers = [(repeats, mixer_cost(config, kind, context)) for kind in config.pattern]
    if config.encoder_depth:  # cross-attention has no QK-norm
        cross = replace(config, attention=replace(config.attention, qk_norm=False))
        mixers.append((config.depth, mixer_cost(cross, "attention", context)))
    return mixers


def _mlp(config: Config) -> tuple[int, int]:
    """Return the entries of one MLP's matrices, and of its biases."""
    mlp = config.mlp
    outputs = mlp.hidden * (2 if mlp.gated else 1)
    return config.width * (outputs + mlp.hidden), (outputs + config.width) * mlp.bias


def _router(config: Config) -> int:
    return config.experts.count * config.width if config.experts else 0


def _norm(config: Config) -> int:
    return config.width * (2 if config.norm.kind == "layer" else 1)


def _outer_norms(config: Config) -> int:
    return _stacks(config) * (config.norm.on_input + (config.norm.placement == "pre"))


def _positions(config: Config) -> int:
    positions, attention = config.positions, config.attention
    return {
        "learned": config.context * config.width,
        "relative": (2 * positions.reach + 1) * attention.head_size,
        "buckets": positions.buckets * attention.heads,
    }.get(positions.kind, 0)


def _lm_head(config: Config) -> int:
    if config.readout is None:
        return 0
    table = 0 if config.readout.tied else config.vocab_size * config.width
    refining = (config.width + 1) * config.width + _norm(config) + config.vocab_size
    if config.image:
        return table + config.vocab_size
    return table + refining * config.readout.refine


def _products(config: Config, context: int, mixers: list[tuple[int, Cost]]) -> int:
    attention, experts = config.attention, config.experts
    visited = experts.top_k + experts.shared if experts else 1
    per_block = visited * _mlp(config)[0] + _router(config)
    products = context * (config.depth + config.encoder_depth) * per_block
    products += sum(count * cost.products for count, cost in mixers)
    products += (context - 1) * _pixels(config) * config.width
    if config.positions.kind == "relative":
        layers = config.mixers.count("attention") + config.encoder_depth
        products += context * layers * attention.heads * _positions(config)
    if config.readout:  # a picture is read out at its class token alone
        rows = config.vocab_size + config.width * config.readout.refine
        products += (1 if config.image else context) * rows * config.width
    return products


def _cached_values(config: Config, context: int) -> int:
    if not config.attention.causal:
        return 0
    own = sum(mixer_cost(config, kind, context).cached for kind in config.pattern)
    keys = config.attention.kv_heads * config.attention.head_size
    source = 2 * keys * context if config.encoder_depth else 0  # for cross-attention
    return config.depth // len(config.pattern) * (own + source)
