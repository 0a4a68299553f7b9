"""These are the tasks of chapter 08: the objectives, and a GPT-2 of one's own."""

from collections.abc import Callable
from functools import partial
from itertools import groupby

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Case, Chapter, Task
from minitransformer.grading.tasks.common import (
    FUSED_ATTENTION,
    Shape,
    draw,
    gelu_tanh,
    softmax,
    standardise,
)

Weights = dict[str, Array]


def _picked(logits: Array, ids: Array) -> Array:
    return np.log(softmax(logits))[np.arange(len(ids)), ids]


text_score = Task(
    name="text_score",
    points=2,
    cases=lambda rng: (
        [
            {"logits": draw(rng, (time, vocab)), "ids": rng.permutation(vocab)[:time]}
            for time, vocab in ((2, 4), (5, 5), (6, 9))
        ]
        + [{"logits": draw(rng, (7, 3)), "ids": rng.integers(3, size=7)}]
    ),
    oracle=lambda logits, ids: _picked(logits[:-1], ids[1:]).sum(),
    buggy=lambda logits, ids: _picked(logits, ids).sum(),
    misconceptions={
        "Each row of logits is still scored on the token that it has just read.": (
            lambda logits, ids: _picked(logits, ids).sum()
        ),
        "The right tokens are scored, but the score is their sum, not their mean.": (
            lambda logits, ids: _picked(logits[:-1], ids[1:]).mean()
        ),
        "You shifted the wrong way: your rows predict the token before them.": (
            lambda logits, ids: _picked(logits[1:], ids[:-1]).sum()
        ),
        "You leave out the first token, but each row is still scored on its own token.": (
            lambda logits, ids: _picked(logits[1:], ids[1:]).sum()
        ),
        "You leave out the last token, but each row is still scored on its own token.": (
            lambda logits, ids: _picked(logits[:-1], ids[:-1]).sum()
        ),
        "The last row is scored on the first token. It predicts a token that we do not have.": (
            lambda logits, ids: _picked(logits, np.roll(ids, -1)).sum()
        ),
        "Your index takes every target from every row. Each row has one target.": (
            lambda logits, ids: np.log(softmax(logits))[:-1, ids[1:]].sum()
        ),
    },
)


def _masked_cases(rng: np.random.Generator) -> list[Case]:
    cases = []
    for batch, time, vocab in ((1, 3, 4), (2, 5, 7), (4, 4, 4)):
        masked = np.zeros((batch, time), bool)
        masked[0, 0] = masked[:, 2] = True
        ids = rng.integers(vocab, size=(batch, time))
        ids[0, 0] = 0  # a token like any other, and no padding
        cases.append(
            {"logits": draw(rng, (batch, time, vocab)), "ids": ids, "masked": masked}
        )
    return cases


masked_word_loss = Task(
    name="masked_word_loss",
    points=2,
    torch=True,
    cases=_masked_cases,
    oracle=lambda logits, ids, masked: -_picked(logits[masked], ids[masked]).mean(),
    misconceptions={
        "You score every token, but the model could see most of them.": (
            lambda logits, ids, masked: -_picked(np.vstack(logits), ids.ravel()).mean()
        ),
        "You score the visible tokens, and leave out the masked ones.": (
            lambda logits, ids, masked: -_picked(logits[~masked], ids[~masked]).mean()
        ),
        "The right losses are added, but divided by the number of all the tokens.": (
            lambda logits, ids, m: -_picked(logits[m], ids[m]).sum() / m.size
        ),
        "That is the sum over the masked positions; it should be the mean.": (
            lambda logits, ids, m: -_picked(logits[m], ids[m]).sum()
        ),
        "You shift the targets, as for a decoder. A masked position predicts its own token.": (
            lambda logits, ids, m: (
                -_picked(logits[:, :-1][m[:, 1:]], ids[:, 1:][m[:, 1:]]).mean()
            )
        ),
        "You take a mean for each text first. Every masked position should count the same.": (
            lambda logits, ids, masked: (
                -np.mean(
                    [
                        _picked(z[m], i[m]).mean()
                        for z, i, m in zip(logits, ids, masked, strict=True)
                    ]
                )
            )
        ),
        "cross_entropy takes logits, and does the softmax itself.": lambda logits, ids, masked: (
            -_picked(softmax(logits[masked]), ids[masked]).mean()
        ),
    },
)

_MATRICES = 4 * 100 * 100 + 2 * 100 * 400

block_parameters = Task(
    name="block_parameters",
    points=1,
    oracle=lambda: _MATRICES + 900 + 400,
    misconceptions={
        "Those are the matrices alone. There are biases, and two norms.": lambda: (
            _MATRICES
        ),
        "Some vectors are missing: those of the two norms, or the biases of attention.": lambda: (
            _MATRICES + 900
        ),
        "Nearly. A LayerNorm has a bias as well as a gain, and there are two.": (
            lambda: _MATRICES + 900 + 200
        ),
        "Attention has a fourth linear layer.": lambda: _MATRICES + 1300 - 10_100,
        "The norms are right, but the linear layers have biases too.": lambda: (
            _MATRICES + 400
        ),
        "A bias is as long as the layer's output, and the MLP's first has d_ff.": lambda: (
            _MATRICES + 1000
        ),
        "GPT-2's MLP is a plain one, with two matrices and no gate.": lambda: (
            _MATRICES + 1300 + 40_400
        ),
        "The MLP has two linear layers, up and down.": lambda: (
            _MATRICES + 1300 - 40_100
        ),
        "The projections of the queries, keys and values serve all five heads, not one.": lambda: (
            _MATRICES + 1300 - 3 * 8080
        ),
    },
)


def _span_cases(rng: np.random.Generator) -> list[Case]:
    patterns = [
        "0",
        "010",
        "0110",
        "111",
        "1101",
        "0011010110",
        "1" + "".join(rng.choice(["0", "1"], 11)),
    ]
    return [
        {
            "ids": rng.integers(9, size=len(pattern)).tolist(),
            "masked": [each == "1" for each in pattern],
            "sentinel": 99 if len(pattern) < 5 else 32099,
        }
        for pattern in patterns
    ]


def _corrupted(
    ids: list[int],
    masked: list[bool],
    sentinel: int,
    step: int = -1,
    closed: bool = True,
    merged: bool = True,
    marked: bool = True,
) -> tuple[list[int], list[int]]:
    inputs: list[int] = []
    targets: list[int] = []
    for (hidden, _), run in groupby(
        range(len(ids)), lambda t: (masked[t], merged or t)
    ):
        tokens = [ids[t] for t in run]
        inputs += [sentinel] if hidden else tokens
        if hidden:
            targets += [sentinel] * marked + tokens
            sentinel += step
    return inputs, targets + [sentinel] * closed


span_corruption = Task(
    name="span_corruption",
    points=2,
    integers=True,
    cases=_span_cases,
    oracle=_corrupted,
    misconceptions={
        "The targets should end with one more sentinel.": partial(
            _corrupted, closed=False
        ),
        "Each masked token gets a sentinel. Neighbours form one span, and share one.": partial(
            _corrupted, merged=False
        ),
        "Your sentinels count up. They should count down.": partial(_corrupted, step=1),
        "Every span gets the same sentinel. Each needs a new one.": partial(
            _corrupted, step=0
        ),
        "In the targets, each span should begin with its sentinel.": partial(
            _corrupted, marked=False
        ),
        "Your first sentinel is already one too low: "
        "count down after you have used it.": lambda ids, masked, sentinel: _corrupted(
            ids, masked, sentinel - 1
        ),
        "You hide the tokens whose flag is False.": lambda ids, masked, sentinel: (
            _corrupted(ids, [not each for each in masked], sentinel)
        ),
        "The inputs come first, and then the targets.": lambda *given: _corrupted(
            *given
        )[::-1],
    },
)


def _checkpoint(rng: np.random.Generator, width: int, depth: int) -> Weights:
    """Return weights with GPT-2's names and shapes, in quarters, which float32 holds."""
    layers = {
        "ln_1": (width,),
        "attn.c_attn": (width, 3 * width),
        "attn.c_proj": (width, width),
        "ln_2": (width,),
        "mlp.c_fc": (width, 2 * width),
        "mlp.c_proj": (2 * width, width),
    }
    named = {f"h.{i}.{n}": shape for i in range(depth) for n, shape in layers.items()}
    shapes: dict[str, Shape] = {"wte.weight": (11, width), "wpe.weight": (9, width)}
    for name, shape in (named | {"ln_f": (width,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return {
        name: rng.choice([-3, -2, -1, 1, 2, 3], s) / 4 for name, s in shapes.items()
    }


def _left_padded(lengths: list[int]) -> Array:
    return (np.arange(max(lengths))[::-1] < np.array(lengths)[:, None]).astype(int)


def _padded_attention_cases(rng: np.random.Generator) -> list[Case]:
    cases = []
    for lengths, width, heads, index, size in (
        ([1], 2, 1, 0, 0.5),
        ([3], 4, 2, 0, 0.5),
        ([3, 1, 2], 6, 3, 1, 0.5),
        ([2, 5], 12, 3, 0, 0.5),
        ([4, 2], 8, 2, 0, 8),  # scores in the hundreds
    ):
        mask, name = _left_padded(lengths), f"h.{index}.attn"
        weights = _checkpoint(rng, width, index + 1)
        cases.append(
            {
                "x": rng.integers(-3, 4, (*mask.shape, width)) * float(size),
                "attention_mask": mask,
                "weights": {n: w for n, w in weights.items() if ".attn." in n},
                "name": name,
                "heads": heads,
            }
        )
    return cases


def _linear(x: Array, w: Weights, name: str) -> Array:
    return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]


def _conv1d(x: Array, weights: Weights, name: str) -> Array:
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def _past(real: Array) -> Array:
    return np.tri(real.shape[-1], dtype=bool)


def _itself(real: Array) -> Array:
    return np.eye(real.shape[-1], dtype=bool)


def _padded_attention(
    x: Array,
    attention_mask: Array,
    weights: Weights,
    name: str,
    heads: int,
    allow: Callable[[Array], Array] = lambda real: real & _past(real) | _itself(real),
    scale: Callable[[int, int], float] = lambda width, heads: width / heads,
    hidden: float = -np.inf,
    cut: str = "phf",
    project: Callable[[Array, Weights, str], Array] = _conv1d,
) -> Array:
    """Attend within a padded batch.

    `allow` gets the real keys as (batch, 1, 1, key). `scale` goes under the root.


    `cut` orders c_attn's outputs: by part (q, k or v), head and feature.
    """
    sizes = {"p": 3, "h": heads, "f": x.shape[-1] // heads}
    fused = _conv1d(x, weights, f"{name}.c_attn")
    fused = fused.reshape(*x.shape[:2], *(sizes[axis] for axis in cut))
    q, k, v = np.einsum(f"bt{cut}->pbhtf", fused)
    scores = q @ k.mT / scale(x.shape[-1], heads) ** 0.5
    allowed = allow(np.asarray(attention_mask, bool)[:, None, None])
    mixed = softmax(np.where(allowed, scores, hidden)) @ v
    return project(mixed.swapaxes(1, 2).reshape(x.shape), weights, f"{name}.c_proj")


gpt2_self_attention = Task(
    name="gpt2_self_attention",
    points=3,
    forbidden=FUSED_ATTENTION,
    cases=_padded_attention_cases,
    oracle=_padded_attention,
    misconceptions={
        "Real tokens read the padding before them.": partial(
            _padded_attention, allow=_past
        ),
        "The padding is hidden, but later tokens are not. "
        "A decoder needs the causal mask.": partial(
            _padded_attention, allow=lambda real: real | _itself(real)
        ),
        "Every token reads the whole row. Both masks are missing.": partial(
            _padded_attention, allow=np.ones_like
        ),
        "A padding token reads nothing, so its softmax is 0 / 0. It should read itself.": partial(
            _padded_attention, allow=lambda real: real & _past(real)
        ),
        "The real tokens are right. A padding token reads the whole row, "
        "since all its scores are hidden alike; it should read itself.": partial(
            _padded_attention, allow=lambda real: real & _past(real), hidden=-1e30
        ),
        "You mask the queries that are padding. It is the keys that must be hidden.": partial(
            _padded_attention, allow=lambda real: real.mT & _past(real) | _itself(real)
        ),
        "You hide the real tokens, and show the padding. In attention_mask, 1 is real.": partial(
            _padded_attention, allow=lambda real: ~real & _past(real) | _itself(real)
        ),
        "Your causal mask is the wrong way round: a token reads those after it.": partial(
            _padded_attention, allow=lambda real: real & _past(real).T | _itself(real)
        ),
        "You scale by the model's width. A head's dot products run over its own size.": partial(
            _padded_attention, scale=lambda width, heads: width
        ),
        "The scores are not divided by the square root of the head size.": partial(
            _padded_attention, scale=lambda width, heads: 1
        ),
        "You cut c_attn's output into heads first. Cut it into q, k and v first.": partial(
            _padded_attention, cut="hpf"
        ),
        "The features alternate between your heads. A head takes neighbouring ones.": partial(
            _padded_attention, cut="pfh"
        ),
        "The heads are right, but c_proj is missing.": partial(
            _padded_attention, project=lambda x, w, name: x
        ),
        "The matrix of c_proj is transposed. It is stored as (inputs, outputs) too.": partial(
            _padded_attention, project=_linear
        ),
        "The bias of c_proj is missing.": partial(
            _padded_attention, project=lambda x, w, name: x @ w[f"{name}.weight"]
        ),
    },
)


def _layer_norm(x: Array, weights: Weights, name: str) -> Array:
    return weights[f"{name}.weight"] * standardise(x) + weights[f"{name}.bias"]


def _next_logits(
    input_ids: Array,
    attention_mask: Array,
    weights: Weights,
    depth: int,
    heads: int,
    positions: Callable[[Array], Array] | None = lambda mask: mask.cumsum(axis=1) - 1,
    step: Callable[..., Array] = lambda x, norm, layer: x + layer(norm(x)),
    norms: tuple[str, str] = ("ln_1", "ln_2"),
    activation: Callable[[Array], Array] = gelu_tanh,
    end: Callable[..., Array] = lambda x, norm, table: norm(x[:, -1]) @ table.T,
) -> Array:
    def attention(h: Array, block: str) -> Array:
        return _padded_attention(h, attention_mask, weights, f"{block}.attn", heads)

    def mlp(h: Array, block: str) -> Array:
        h = activation(_conv1d(h, weights, f"{block}.mlp.c_fc"))
        return _conv1d(h, weights, f"{block}.mlp.c_proj")

    def norm(name: str) -> Callable[[Array], Array]:
        return partial(_layer_norm, weights=weights, name=name)

    x = weights["wte.weight"][input_ids]
    if positions:
        x = x + weights["wpe.weight"][positions(attention_mask)]
    for block in (f"h.{index}" for index in range(depth)):
        for name, layer in zip(norms, (attention, mlp), strict=True):
            x = step(x, norm(f"{block}.{name}"), partial(layer, block=block))
    return end(x, norm("ln_f"), weights["wte.weight"])


gpt2_next_logits = Task(
    name="gpt2_next_logits",
    points=3,
    builds_on=("gpt2_self_attention",),
    cases=lambda rng: [
        {
            "input_ids": rng.integers(11, size=(len(lengths), max(lengths))),
            "attention_mask": _left_padded(lengths),
            "weights": _checkpoint(rng, width, depth),
            "depth": depth,
            "heads": heads,
        }
        for lengths, width, depth, heads in (([2], 4, 1, 2), ([2, 5, 1], 6, 3, 3))
    ],
    oracle=_next_logits,
    misconceptions={
        "Your positions count the padding. A text's first real token has position 0.": partial(
            _next_logits, positions=lambda mask: np.arange(mask.shape[1])
        ),
        "Your positions count from 1. A text's first real token has position 0.": partial(
            _next_logits, positions=lambda mask: mask.cumsum(axis=1)
        ),
        "The model cannot see order: the position table is not used.": partial(
            _next_logits, positions=None
        ),
        "That is a post-norm block. GPT-2 is pre-norm.": partial(
            _next_logits, step=lambda x, norm, layer: norm(x + layer(x))
        ),
        "You normalise the residual stream itself. Only a sublayer's input is normalised.": partial(
            _next_logits, step=lambda x, norm, layer: norm(x) + layer(norm(x))
        ),
        "Each sublayer's result replaces x. It should be added to it.": partial(
            _next_logits, step=lambda x, norm, layer: layer(norm(x))
        ),
        "Both sublayers use ln_1. The MLP has a norm of its own.": partial(
            _next_logits, norms=("ln_1", "ln_1")
        ),
        "The MLP has no activation function.": partial(
            _next_logits, activation=np.positive
        ),
        "A pre-norm stack ends with a norm, and yours does not.": partial(
            _next_logits, end=lambda x, norm, table: x[:, -1] @ table.T
        ),
        "Those are the hidden states. The LM head turns them into logits.": partial(
            _next_logits, end=lambda x, norm, table: norm(x[:, -1])
        ),
        "Those are the logits at every position. Return only the last one's.": partial(
            _next_logits, end=lambda x, norm, table: norm(x) @ table.T
        ),
        "Those are the logits of the last text. Return each text's at its last position.": partial(
            _next_logits, end=lambda x, norm, table: norm(x[-1]) @ table.T
        ),
        "Those are probabilities. Return the logits.": lambda *given: softmax(
            _next_logits(*given)
        ),
    },
)


CHAPTER = Chapter(
    number=8,
    version=2,
    tasks=[
        text_score,
        masked_word_loss,
        block_parameters,
        span_corruption,
        gpt2_self_attention,
        gpt2_next_logits,
    ],
)
