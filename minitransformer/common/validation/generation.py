"""Input checks for generation and its caches, in both twins."""

from typing import Any

from minitransformer.config import Config
from minitransformer.config.checks import check_counts
from minitransformer.errors import InputError


def check_generation(
    config: Config, prompts: list[int], max_tokens: int, chunk: int = 1
) -> None:
    """Refuse a request that the model cannot serve. `prompts` holds their lengths."""
    if not config.attention.causal or config.readout is None:
        raise InputError(
            "This model does not predict a next token, so it cannot write."
        )
    if min(prompts, default=0) == 0 or max_tokens < 0:
        raise InputError("Generation needs a prompt, and max_tokens of 0 or more.")
    check_counts(chunk=chunk)
    if (prompt := max(prompts)) > config.context:
        raise InputError(
            f"The prompt has {prompt} tokens, and this model's context is {config.context}."
        )
    if (1 if config.encoder_depth else prompt) + max_tokens - 1 > config.context:
        raise InputError(
            f"A prompt of {prompt} tokens and {max_tokens} new ones do not fit this "
            f"model's context of {config.context}."
        )


def check_cached(config: Config, max_length: int, source: object) -> None:
    check_counts(max_length=max_length)
    check_generation(config, [max_length], 1)
    if bool(config.encoder_depth) != bool(source):
        raise InputError("An encoder-decoder needs a source, and a decoder takes none.")


def check_new_tokens(
    start: int, padding: Any, real: Any, max_length: int, padded: bool
) -> None:
    """Refuse tokens that cannot follow those in the cache.

    `padding` counts each row's so far, and `real` is the mask of the new tokens.
    """
    if len(real) != len(padding):
        raise InputError(f"The cache holds {len(padding)} texts, and not {len(real)}.")
    if start + real.shape[1] > max_length:
        raise InputError(
            f"{start} tokens and {real.shape[1]} more do not fit a cache of {max_length}."
        )
    if padded and (
        (real[:, 1:] < real[:, :-1]).any()
        or ((padding < start) & (real[:, :1] == 0)).any()
    ):
        raise InputError("With a cache, padding must stand on the left.")


def check_rewind(length: int, read: int) -> None:
    if not 0 <= length <= read:
        raise InputError(f"Cannot rewind to {length} tokens: {read} have been read.")


def check_speculation(
    config: Config, draft: Config | None, prompt: int, max_tokens: int, ahead: int
) -> None:
    check_counts(ahead=ahead)
    for each in filter(None, [config, draft]):
        check_generation(each, [prompt], max_tokens)
        if each.encoder_depth:
            raise InputError("Speculation is for decoders, not encoder-decoders.")
        if each.vocab_size != config.vocab_size:
            raise InputError(
                f"The draft has {each.vocab_size} tokens and the model "
                f"{config.vocab_size}; they need the same tokenizer."
            )


def check_grouping(config: Config, kv_heads: int, difference: str | None) -> None:
    if difference:
        raise InputError(
            f"group_heads rebuilds a model from its config, but {difference}."
        )
    if config.attention.latent:
        raise InputError("Latent attention has no KV heads to pool.")
    if config.attention.convolution:
        raise InputError("Heads with convolutions of their own cannot be pooled.")
    if config.attention.kv_heads % kv_heads:
        raise InputError(
            f"{config.attention.kv_heads} KV heads cannot be pooled evenly into {kv_heads}."
        )
