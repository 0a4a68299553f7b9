"""Only exercise files of version 1 hold these tasks of chapter 08."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Case, Task
from minitransformer.grading.tasks.ch08_families import (
    Weights,
    _linear,
    block_parameters,
    masked_word_loss,
    text_score,
)
from minitransformer.grading.tasks.common import (
    FUSED_ATTENTION,
    draw,
    gelu_tanh,
    scores_of,
    softmax,
    standardise,
)


def _norm(x: Array, w: Weights, name: str) -> Array:
    return w[f"{name}.gain"] * standardise(x) + w[f"{name}.bias"]


def _random_weights(rng: np.random.Generator, width: int, depth: int) -> Weights:
    shapes = {"tokens.weight": (11, width), "stack.positions.table.weight": (9, width)}
    layers = {f"mixer.{n}": (width, width) for n in ("query", "key", "value", "output")}
    layers |= {"mlp.up": (2 * width, width), "mlp.down": (width, 2 * width)}
    vectors = {"stack.final_norm.gain": width, "stack.final_norm.bias": width}
    for block in (f"stack.blocks.{index}" for index in range(depth)):
        for name, shape in layers.items():
            shapes[f"{block}.{name}.weight"] = shape
            vectors[f"{block}.{name}.bias"] = shape[0]
        for name in ("mixer_norm", "mlp_norm"):
            vectors |= {f"{block}.{name}.{kind}": width for kind in ("gain", "bias")}
    weights = {name: draw(rng, shape) / 2 for name, shape in shapes.items()}
    return weights | {name: draw(rng, (size,)) / 2 for name, size in vectors.items()}


def _layer_cases(rng: np.random.Generator, part: str) -> list[Case]:
    return [
        {
            "x": draw(rng, (time, width)),
            "weights": _random_weights(rng, width, depth=2),
            "name": f"stack.blocks.{index}{part}",
            "heads": heads,
        }
        for index, time, width, heads in ((0, 1, 2, 1), (0, 3, 4, 2), (1, 5, 12, 3))
    ]


def _heads(
    x: Array, w: Weights, name: str, heads: int, future: int = 0, scale: float = 1
) -> Array:
    """Attend in each head. `future` is how many later tokens a query can see."""
    q, k, v = (
        np.stack(np.split(_linear(x, w, f"{name}.{part}"), heads, axis=-1))
        for part in ("query", "key", "value")
    )
    allowed = np.tri(len(x), k=future, dtype=bool)
    return np.hstack(
        list(softmax(np.where(allowed, scale * scores_of(q, k), -np.inf)) @ v)
    )


def _attention(x: Array, w: Weights, name: str, heads: int, **slips: float) -> Array:
    future, scale = int(slips.get("future", 0)), slips.get("scale", 1)
    return _linear(_heads(x, w, name, heads, future, scale), w, f"{name}.output")


gpt2_attention = Task(
    name="gpt2_attention",
    points=3,
    forbidden=FUSED_ATTENTION,
    cases=partial(_layer_cases, part=".mixer"),
    oracle=lambda x, weights, name, heads: _attention(x, weights, name, heads),
    misconceptions={
        "Every token sees the whole text. A decoder needs the causal mask.": (
            partial(_attention, future=99)
        ),
        "The heads are right, but the output projection is missing.": _heads,
        "You scale by the model's width. A head's dot products run over its own size.": (
            lambda x, w, name, heads: _attention(x, w, name, heads, scale=heads**-0.5)
        ),
        "This is one wide head: there is a single softmax where there should be several.": (
            lambda x, w, name, heads: _attention(x, w, name, 1)
        ),
    },
)


def _block(
    x: Array, w: Weights, name: str, heads: int, step: Callable[..., Array]
) -> Array:
    """Run a block. `step(x, norm, layer)` puts one layer on the residual stream."""
    layers = {
        "mixer": lambda h: _attention(h, w, f"{name}.mixer", heads),
        "mlp": lambda h: _linear(
            gelu_tanh(_linear(h, w, f"{name}.mlp.up")), w, f"{name}.mlp.down"
        ),
    }
    for part, layer in layers.items():
        x = step(x, partial(_norm, w=w, name=f"{name}.{part}_norm"), layer)
    return x


def _pre_norm_block(x: Array, weights: Weights, name: str, heads: int) -> Array:
    return _block(x, weights, name, heads, lambda x, norm, layer: x + layer(norm(x)))


gpt2_block = Task(
    name="gpt2_block",
    points=2,
    builds_on=("gpt2_attention",),
    cases=partial(_layer_cases, part=""),
    oracle=_pre_norm_block,
    misconceptions={
        "That is a post-norm block. GPT-2 is pre-norm.": (
            partial(_block, step=lambda x, norm, layer: norm(x + layer(x)))
        ),
        "You normalise the residual stream itself. Only a sublayer's input is normalised.": (
            partial(_block, step=lambda x, norm, layer: norm(x) + layer(norm(x)))
        ),
        "Each sublayer's result replaces x. It should be added to it.": (
            partial(_block, step=lambda x, norm, layer: layer(norm(x)))
        ),
    },
)


def _hidden(
    ids: Array, w: Weights, depth: int, heads: int, positions: int = 1
) -> Array:
    x = (
        w["tokens.weight"][ids]
        + positions * w["stack.positions.table.weight"][: len(ids)]
    )
    for index in range(depth):
        x = _pre_norm_block(x, w, f"stack.blocks.{index}", heads)
    return x


def _logits(
    ids: Array, w: Weights, depth: int, heads: int, positions: int = 1
) -> Array:
    return (
        _norm(_hidden(ids, w, depth, heads, positions), w, "stack.final_norm")
        @ w["tokens.weight"].T
    )


gpt2 = Task(
    name="gpt2",
    points=3,
    builds_on=("gpt2_attention", "gpt2_block"),
    cases=lambda rng: [
        {
            "ids": rng.integers(11, size=time),
            "weights": _random_weights(rng, width, depth),
            "depth": depth,
            "heads": heads,
        }
        for time, width, depth, heads in ((2, 4, 1, 2), (5, 12, 3, 3))
    ],
    oracle=_logits,
    misconceptions={
        "The model cannot see order: the position table is not used.": (
            partial(_logits, positions=0)
        ),
        "A pre-norm stack ends with a norm, and yours does not.": (
            lambda ids, w, depth, heads: (
                _hidden(ids, w, depth, heads) @ w["tokens.weight"].T
            )
        ),
        "Those are the hidden states. The LM head turns them into logits.": (
            lambda ids, w, depth, heads: _norm(
                _hidden(ids, w, depth, heads), w, "stack.final_norm"
            )
        ),
        "Those are probabilities. Return the logits.": (
            lambda ids, w, depth, heads: softmax(_logits(ids, w, depth, heads))
        ),
    },
)


EARLIER = {
    1: [
        text_score,
        masked_word_loss,
        block_parameters,
        gpt2_attention,
        gpt2_block,
        gpt2,
    ]
}
