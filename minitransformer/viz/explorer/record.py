"""Record what a model's attention did with some tokens."""

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from minitransformer.common.validation.parts import has_kernel
from minitransformer.config import Config
from minitransformer.errors import InputError
from minitransformer.viz.explorer.labels import cover, right_to_left

if TYPE_CHECKING:
    from minitransformer.checkpoints.tokenizer import Tokens

MAX_TOKENS = 160  # every weight goes to the browser, and their number is quadratic
MAX_WEIGHTS = 10_000_000  # binds only with 400 heads or more
SEPARATOR = "[SEP]"  # between the two sentences of a pair


@dataclass(frozen=True)
class Reading:
    """Holds one sentence as the model read it.

    For cross-attention the tokens are the source's and then, from `split` on, the
    output's. The arrays are 0 where a token is no query, or no key.
    """

    model: str
    text: str  # as it was typed
    tokens: "Tokens"
    split: int
    layers: list[int]  # each one's block; a hybrid has attention in some blocks only
    weights: np.ndarray  # (layer, head, query, key), like bias
    bias: np.ndarray | None
    mask: np.ndarray  # (query, key)
    q: np.ndarray  # (layer, head, token, dim), like k and v
    k: np.ndarray
    v: np.ndarray
    scale: float | None = None  # what q · k is multiplied by, if that is not 1 / √dim

    @cached_property
    def labels(self) -> list[str]:
        return cover(self.tokens)

    @property
    def queries(self) -> range:
        return range(self.split, len(self.tokens.ids))

    @property
    def keys(self) -> range:
        return range(self.split or len(self.tokens.ids))

    def shown(self, indices: range, hide_special: bool) -> list[int]:
        kept = [i for i in indices if not (hide_special and self.tokens.special[i])]
        return kept or list(indices)

    def right_to_left(self, indices: range) -> bool:
        return right_to_left(self.labels[i] for i in self.shown(indices, True))


def check_length(config: Config, what: str, count: int) -> None:
    heads = max(config.depth, config.encoder_depth) * config.attention.heads
    limit = min(MAX_TOKENS, int((MAX_WEIGHTS / heads) ** 0.5))
    if count > limit:
        raise InputError(f"{what} {count} tokens; the explorer shows at most {limit}.")


def twin_of(model: Any) -> str:
    in_torch = hasattr(model, "named_modules")
    return "minitransformer.pytorch" if in_torch else "minitransformer.reference"


def record(
    model: Any,
    name: str,
    tokens: "Tokens",
    inputs: list[list[int]],
    where: tuple[str, str] = ("stack", "mixer"),
    split: int = 0,
) -> Reading:
    """Run a model on its `inputs`. `where` names a stack, and a part of its blocks."""
    traces = _trace(model, name, inputs, _segments(model.config, tokens), *where)
    queries = (split, 0)  # how many zeros go before and after
    keys = (0, len(tokens.ids) - split if split else 0)

    def stacked(array: str, *padding: tuple[int, int]) -> np.ndarray:
        arrays = [_to_numpy(getattr(t, array), like=t.weights) for t in traces.values()]
        return np.pad(np.concatenate(arrays), [(0, 0), (0, 0), *padding])

    weights = stacked("weights", queries, keys)
    if not np.isfinite(weights).all():
        raise InputError(f"The weights of {name} give NaN: they are damaged.")
    biased = any(trace.bias is not None for trace in traces.values())
    return Reading(
        name,
        tokens.text,
        tokens,
        split,
        list(traces),
        weights,
        bias=stacked("bias", queries, keys) if biased else None,
        mask=stacked("mask", queries, keys).max(axis=(0, 1)),
        q=stacked("q", queries, (0, 0)),
        k=stacked("k", keys, (0, 0)),
        v=stacked("v", keys, (0, 0)),
    )


def _segments(config: Config, tokens: "Tokens") -> dict[str, Any]:
    """Mark the tokens after the first separator as the second sentence of a pair."""
    if config.segments < 2 or SEPARATOR not in tokens.labels:
        return {}
    end = tokens.labels.index(SEPARATOR)
    return {"segments": [[int(index > end) for index in range(len(tokens.ids))]]}


def _trace(
    model: Any,
    name: str,
    inputs: list[list[int]],
    keywords: dict[str, Any],
    stack: str,
    part: str,
) -> dict[int, Any]:
    """Return the traces by block number, without a hybrid's mixers that have no weights."""
    layers = {
        number: f"{stack}.blocks.{number}.{part}"
        for number, block in enumerate(getattr(model, stack).blocks)
        if has_kernel(getattr(block, part, None))
    }
    if not layers:
        raise InputError(f"{name} has no attention layer, so no weights to show.")
    trace = import_module(f"{twin_of(model)}.tracing").trace
    traces = trace(
        model, *([ids] for ids in inputs), layers=[*layers.values()], **keywords
    )
    if len(traces) != len(layers):
        raise InputError("The explorer cannot show blocks that share one layer.")
    if len({(t.q.shape, t.v.shape) for t in traces}) > 1:
        raise InputError("The explorer needs the same heads in every attention layer.")
    return dict(zip(layers, traces, strict=True))


def _to_numpy(array: Any, like: Any) -> np.ndarray:
    """Convert an array of either twin. A layer without a bias has one of zeros."""
    if array is None:
        return np.zeros(like.shape, np.float32)
    if isinstance(array, np.ndarray):
        return array
    return (array.float() if array.is_floating_point() else array).numpy(force=True)
