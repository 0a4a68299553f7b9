"""What one mixer costs for a text of a given length."""

from dataclasses import dataclass

from minitransformer.config import AttentionConfig, Config, LatentConfig, LinearConfig


@dataclass(frozen=True)
class Cost:
    weights: int
    products: int  # the multiplications in its matrix products
    cached: int  # the numbers that it keeps while the model writes


def mixer_cost(config: Config, kind: str, tokens: int) -> Cost:
    if config.linear and kind != "attention":
        return _linear(config.width, config.linear, kind, tokens)
    if config.attention.latent:
        return _latent(config.width, config.attention, config.attention.latent, tokens)
    return _attention(config.width, config.attention, tokens)


def _attention(width: int, config: AttentionConfig, tokens: int) -> Cost:
    """Count attention's cost. It scores every pair of tokens, even those that a mask hides."""
    queries, keys = config.heads * config.head_size, config.kv_heads * config.head_size
    channels, kernel_size = queries + 2 * keys, config.convolution or 0
    matrices = width * (channels + queries)
    biases = (channels + width * config.output_bias) * config.bias
    gains = 2 * config.head_size * config.qk_norm
    return Cost(
        weights=matrices + biases + gains + kernel_size * channels,
        products=tokens * matrices + 2 * tokens**2 * queries,  # q @ k, weights @ v
        cached=2 * keys * min(tokens, config.window or tokens)
        + channels * min(tokens, max(kernel_size - 1, 0)),
    )


def _latent(
    width: int, config: AttentionConfig, latent: LatentConfig, tokens: int
) -> Cost:
    values, squeezed = config.heads * config.head_size, latent.query_rank or 0
    queries = values + config.heads * latent.rope_size
    inward = width * (latent.rank + latent.rope_size + squeezed)
    outward = (squeezed or width) * queries + (2 * latent.rank + width) * values
    gains = latent.rank + squeezed  # of its norms
    return Cost(
        weights=inward + outward + gains,
        products=tokens * (inward + outward) + tokens**2 * (queries + values),
        cached=(latent.rank + latent.rope_size) * min(tokens, config.window or tokens),
    )


def _linear(width: int, config: LinearConfig, kind: str, tokens: int) -> Cost:
    """Count the cost of the chunked form, without the delta rule's solve."""
    heads, inner = config.heads, config.heads * config.value_size
    gates, vectors = {
        "linear": (0, 0),
        "mamba2": (inner + heads, 3 * heads + config.channels + inner),
        "delta": (inner + 2 * heads, 2 * heads + config.value_size),
    }[kind]
    matrices = width * (config.channels + inner + gates)
    key, value = config.key_size, config.value_size + (kind == "linear")
    whole, rest = divmod(tokens, config.chunk)
    pairs = whole * config.chunk**2 + rest**2
    mixing = pairs * (key + value) + 2 * tokens * key * value
    if kind == "delta":
        mixing += pairs * key + tokens * key * value
    return Cost(
        weights=matrices + vectors + config.convolution * config.channels,
        products=tokens * matrices + heads * mixing,
        cached=heads * key * value
        + config.channels * min(tokens, config.convolution - 1),
    )
