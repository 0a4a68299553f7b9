"""These are the tasks of chapter 02: softmax, attention and masks."""

import math

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Case, Chapter, Task
from minitransformer.grading.tasks import common
from minitransformer.grading.tasks.common import FUSED_ATTENTION, draw, drawn, scores_of


def _normalise(x: Array, axis: int | None = -1) -> Array:
    return x / x.sum(axis=axis, keepdims=True)


def _shifted_exps(scores: Array) -> Array:
    return np.exp(scores - scores.max(axis=-1, keepdims=True))


def _softmax_cases(rng: np.random.Generator) -> list[Case]:
    small = [draw(rng, shape) for shape in ((3,), (2, 3), (3, 3), (2, 1), (2, 3, 5))]
    far_apart = draw(rng, (2, 3)) + np.array([[1000], [-1000]])
    wide = draw(rng, (1, 4)) + np.array([-1000, 1000, -1000, 1000])
    return [{"scores": each} for each in (*small, far_apart, wide)]


softmax = Task(
    name="softmax",
    points=2,
    forbidden=("softmax", "log_softmax", "safe_softmax", "softmin", "logsumexp"),
    cases=_softmax_cases,
    oracle=common.softmax,
    misconceptions={
        "Small scores work, but a score of 1000 gives NaN: its exponential overflows. "
        "What can you do to a row of scores without changing its weights?": (
            lambda s: _normalise(np.exp(s))
        ),
        "You subtract the largest score of the whole array. A row far below it "
        "underflows to 0 / 0; each row needs its own.": lambda s: _normalise(
            np.exp(s - s.max())
        ),
        "After your shift, a row that holds both 1000 and -1000 still has a large "
        "score, which overflows. Subtracting the mean or the minimum is not enough.": (
            lambda s: _normalise(np.exp(s - s.min(axis=-1, keepdims=True)))
        ),
        "You clip the scores. That changes the gaps between large ones, and the gaps "
        "decide the weights.": lambda s: common.softmax(s.clip(-50, 50)),
        "Your weights sum to 1 down each column: softmax ran over the first axis.": (
            lambda s: common.softmax(s, axis=0)
        ),
        "Softmax ran over axis 1, which is the last axis only in a matrix.": (
            lambda s: common.softmax(s, axis=1)
        ),
        "The whole array sums to 1. Each row should.": (
            lambda s: _normalise(np.exp(s - s.max()), axis=None)
        ),
        "That is the formula for one row of small scores. Your sum runs over the whole "
        "array, not over each row, and the exponential of 1000 overflows.": (
            lambda s: _normalise(np.exp(s), axis=None)
        ),
        "Each row has its own maximum, but you divide by the total of all rows.": (
            lambda s: _normalise(_shifted_exps(s), axis=None)
        ),
        "The row totals have lost their axis, so broadcasting lines them up with the "
        "columns. Print their shape.": (
            lambda s: _shifted_exps(s) / _shifted_exps(s).sum(axis=-1)
        ),
        "The row maxima have lost their axis, so broadcasting lines them up with the "
        "columns. Print their shape.": lambda s: _normalise(np.exp(s - s.max(axis=-1))),
        "The maxima and the totals have both lost their axis, so broadcasting lines "
        "them up with the columns. Print their shapes.": lambda s: (
            (exps := np.exp(s - s.max(axis=-1))) / exps.sum(axis=-1)
        ),
    },
)


def _attend(scores: Array, v: Array) -> Array:
    return common.softmax(scores) @ v


def _output(*scores: float) -> float:
    return float(_attend(np.array(scores), np.array([4, 1, 9])[: len(scores)]))


causal_output = Task(
    name="causal_output",
    points=1,
    tolerance=0.005,
    oracle=lambda: _output(1.5, 0),
    misconceptions={
        "You used the raw dot products. They are scaled first.": lambda: _output(3, 0),
        "You divided the dot products by d_k, not by its square root.": (
            lambda: _output(0.75, 0)
        ),
        "You scaled by the number of keys. What matters is d_k, the size of each key.": (
            lambda: _output(3 / math.sqrt(3), 0)
        ),
        "You let the second token see the third, which is in its future.": (
            lambda: _output(1.5, 0, 4)
        ),
        "You gave the hidden key a score of 0, which still gets weight.": (
            lambda: _output(1.5, 0, 0)
        ),
        "You hid the third key after the softmax, so the weights do not sum to 1.": (
            lambda: (4 * math.exp(1.5) + 1) / (math.exp(1.5) + 1 + math.exp(4))
        ),
        "That is the first value alone. A token sees itself too, and a score of 0 "
        "still gets weight.": lambda: 4,
        "That is the weight of the first key. The output also needs the values.": (
            lambda: 1 / (1 + math.exp(-1.5))
        ),
        "You used the scores as weights. A softmax comes between them.": lambda: 6,
        "That is the plain average. The two keys do not match equally well.": lambda: (
            2.5
        ),
    },
)


def _far_apart(rng: np.random.Generator, queries: int, levels: list[int]) -> Case:
    """Return one text whose keys score near 2048 times their levels, exactly in float32."""
    q, k = (rng.integers(-2, 3, (1, count, 4)) / 2 for count in (queries, len(levels)))
    q[..., 0], k[..., 0] = 64, 64 * np.array(levels)
    v = draw(rng, (1, len(levels), 3)) + 5 * np.arange(len(levels))[:, None]
    return {"q": q, "k": k, "v": v}


_attention_cases = drawn(
    {"q": (1, 4), "k": (3, 4), "v": (3, 2)},
    {"q": (3, 2), "k": (3, 2), "v": (3, 4)},
    {"q": (2, 3, 6), "k": (2, 5, 6), "v": (2, 5, 4)},
    {"q": (2, 3, 1, 6), "k": (2, 3, 5, 6), "v": (2, 3, 5, 4)},
)


def _sink_cases(rng: np.random.Generator) -> list[Case]:
    cases = _attention_cases(rng) + [
        _far_apart(rng, 2, [s] * 5) for s in (1, -1, 1, -1)
    ]
    sinks = 1.0, 0.0, -0.5, 2.0, 2048.0, -2048.0, 0.0, 0.0
    return [case | {"sink": sink} for case, sink in zip(cases, sinks, strict=True)]


def _with_sink(scores: Array, sink: float) -> Array:
    extended = np.insert(scores, 0, sink, axis=-1)
    return common.softmax(extended)[..., 1:]


def _divide(exps: Array, extra: Array | float) -> Array:
    return exps / (extra + exps.sum(axis=-1, keepdims=True))


sink_attention = Task(
    name="sink_attention",
    points=3,
    builds_on=("softmax",),
    forbidden=FUSED_ATTENTION,
    cases=_sink_cases,
    oracle=lambda q, k, v, sink: _with_sink(scores_of(q, k), sink) @ v,
    misconceptions={
        "The sink has no effect: the keys' weights still sum to 1. Adding it to every "
        "score, or normalising again, cancels it.": (
            lambda q, k, v, sink: _attend(scores_of(q, k), v)
        ),
        "Small scores work, but the exponentials of large ones overflow, and those of "
        "very negative ones give 0 / 0.": lambda q, k, v, sink: (
            _divide(np.exp(scores_of(q, k)), np.exp(sink)) @ v
        ),
        "You subtract the row's maximum from the scores but not from the sink, so the "
        "gaps between them change.": lambda q, k, v, sink: (
            _divide(_shifted_exps(scores_of(q, k)), np.exp(sink)) @ v
        ),
        "You add the sink itself to the total. It is a score, like the others.": (
            lambda q, k, v, sink: _divide(np.exp(scores_of(q, k)), sink) @ v
        ),
        "The dot products are not scaled.": (
            lambda q, k, v, sink: _with_sink(q @ k.mT, sink) @ v
        ),
        "You divide the dot products by d_k, not by its square root.": (
            lambda q, k, v, sink: _with_sink(q @ k.mT / q.shape[-1], sink) @ v
        ),
        "You scale by the size of the values, not by that of the keys.": (
            lambda q, k, v, sink: _with_sink(q @ k.mT / v.shape[-1] ** 0.5, sink) @ v
        ),
        "You scale the sink too. Only the dot products are scaled.": (
            lambda q, k, v, sink: (
                _with_sink(scores_of(q, k), sink / q.shape[-1] ** 0.5) @ v
            )
        ),
        "After the softmax you drop a key's column, and keep the sink's.": (
            lambda q, k, v, sink: (
                common.softmax(np.insert(scores_of(q, k), 0, sink, -1))[..., :-1] @ v
            )
        ),
        "Those are the weights. The output is what they make of the values.": (
            lambda q, k, v, sink: _with_sink(scores_of(q, k), sink)
        ),
    },
)


def _back(length: int) -> Array:
    """Return how far each key (column) lies behind each query (row)."""
    return np.arange(length)[:, None] - np.arange(length)


def _window(length: int, window: int) -> Array:
    return (_back(length) >= 0) & (_back(length) < window)


window_mask = Task(
    name="window_mask",
    points=2,
    cases=lambda rng: [
        {"length": length, "window": window}
        for length, window in (
            (4, 2),
            (1, 1),
            (3, 1),
            (3, 5),
            (int(rng.integers(8, 14)), 4),
        )
    ],
    oracle=_window,
    misconceptions={
        "Each query sees one key too many. Its own key counts towards the window.": (
            lambda n, w: _window(n, w + 1)
        ),
        "Each query sees one key too few: it should see its own, and window - 1 more.": (
            lambda n, w: _window(n, w - 1)
        ),
        "A query cannot see its own key.": lambda n, w: _window(n, w) & (_back(n) > 0),
        "Your window ends just before the query. It should end at the query's own key.": (
            lambda n, w: _window(n, w + 1) & (_back(n) > 0)
        ),
        "Your window lies in the future. Rows are queries, and columns are keys.": (
            lambda n, w: _window(n, w).T
        ),
        "Distant keys are hidden, but the future is not.": lambda n, w: _back(n) < w,
        "The future is hidden, but distant keys are not.": lambda n, w: _back(n) >= 0,
        "Your window reaches both ways, so a query can see the future.": (
            lambda n, w: abs(_back(n)) < w
        ),
        "Your mask is inverted. In this course True means: may attend.": (
            lambda n, w: ~_window(n, w)
        ),
        "The first rows are wrong. A slice with a negative start counts from the end.": (
            lambda n, w: (
                (
                    np.arange(n)
                    >= np.c_[[slice(i - w + 1, n).indices(n)[0] for i in range(n)]]
                )
                & (_back(n) >= 0)
            )
        ),
    },
)


def _attend_where(
    q: Array, k: Array, v: Array, allowed: Array, fill: float = -np.inf
) -> Array:
    return _attend(np.where(allowed, scores_of(q, k), fill), v)


_FINITE_FILL = (
    "A hidden key gets a fixed, low score. Real scores can be lower still, and then the "
    "hidden key takes the weight."
)
_FINITE_PENALTY = (
    "You only lower the scores of hidden keys. One with a very high score still takes "
    "the weight."
)


def _padded_cases(rng: np.random.Generator) -> list[Case]:
    cases = drawn(
        {"q": (2, 3, 4), "k": (2, 5, 4), "v": (2, 5, 1)},
        {"q": (3, 3, 2), "k": (3, 3, 2), "v": (3, 3, 4)},
    )(rng)
    cases[0]["k"][:, 1] = 0  # a score of 0 that must not be hidden
    cases.append(_far_apart(rng, 2, [-1, -1, -1, 1, 2]))
    masks = (
        [[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]],
        [[1, 1, 0], [0, 1, 1], [1, 0, 0]],
        [[1, 1, 1, 0, 0]],
    )
    return [c | {"real": np.array(m, bool)} for c, m in zip(cases, masks, strict=True)]


padded_attention = Task(
    name="padded_attention",
    points=2,
    builds_on=("softmax",),
    forbidden=FUSED_ATTENTION,
    cases=_padded_cases,
    oracle=lambda q, k, v, real: _attend_where(q, k, v, real[:, None]),
    buggy=lambda q, k, v, real: _attend(scores_of(q, k) * real, v),
    misconceptions={
        "The shapes fit now, but padding still gets weight. Which weight does softmax "
        "give a score of 0?": (
            lambda q, k, v, real: _attend_where(q, k, v, real[:, None], fill=0)
        ),
        "Hidden keys get no weight now, but the mask's batch axis still lines up with "
        "the queries.": _attend_where,
        "Your mask runs along the queries. It says which keys are real.": (
            lambda q, k, v, real: _attend_where(q, k, v, real[..., None], fill=0)
        ),
        "Padding gets no weight now, but the rest no longer sum to 1: the mask comes "
        "too late.": lambda q, k, v, real: _attend(
            scores_of(q, k), v * real[..., None]
        ),
        "Only the padding gets weight. True marks a real token.": (
            lambda q, k, v, real: _attend_where(q, k, v, ~real[:, None])
        ),
        "Every text gets the first text's mask.": (
            lambda q, k, v, real: _attend_where(q, k, v, real[0])
        ),
        "The error is gone, but so is the mask: padding counts like any other key.": (
            lambda q, k, v, real: _attend(scores_of(q, k), v)
        ),
        "You hide every score that is 0, but a real key can score 0 too.": (
            lambda q, k, v, real: _attend_where(
                q, k, v, scores_of(q, k) * real[:, None] != 0
            )
        ),
        _FINITE_FILL: lambda q, k, v, real: _attend_where(q, k, v, real[:, None], -100),
        _FINITE_PENALTY: (
            lambda q, k, v, real: _attend(scores_of(q, k) - 100 * ~real[:, None], v)
        ),
    },
)


def _causal_cases(rng: np.random.Generator) -> list[Case]:
    cases = drawn(
        {"q": (1, 2, 4), "k": (1, 2, 4), "v": (1, 2, 3)},
        {"q": (2, 1, 4), "k": (2, 1, 4), "v": (2, 1, 3)},
        {"q": (2, 5, 6), "k": (2, 5, 6), "v": (2, 5, 3)},
    )(rng)
    cases[-1]["k"][:, 1] = 0  # a score of 0 that must not be hidden
    return [*cases, _far_apart(rng, 3, [-1, -1, 1])]


def _cap(scores: Array, cap: float) -> Array:
    return cap * np.tanh(scores / cap)


def _causal(scores: Array, v: Array, fill: float = -np.inf) -> Array:
    return _attend(np.where(_back(v.shape[1]) >= 0, scores, fill), v)


capped_attention = Task(
    name="capped_attention",
    points=3,
    torch=True,
    forbidden=FUSED_ATTENTION,
    cases=lambda rng: [
        case | {"soft_cap": cap}
        for case, cap in zip(_causal_cases(rng), (2.0, 5.0, 0.8, 50.0), strict=True)
    ],
    oracle=lambda q, k, v, cap: _causal(_cap(scores_of(q, k), cap), v),
    misconceptions={
        "The future gets some weight: you mask before you cap. What does the cap make "
        "of minus infinity?": (
            lambda q, k, v, cap: _causal(_cap(scores_of(q, k), cap), v, fill=-cap)
        ),
        "You cap the raw dot products and scale afterwards. The logits are the scaled "
        "ones.": lambda q, k, v, cap: _causal(
            _cap(q @ k.mT, cap) / q.shape[-1] ** 0.5, v
        ),
        "The dot products are not scaled.": (
            lambda q, k, v, cap: _causal(_cap(q @ k.mT, cap), v)
        ),
        "The cap has no effect on your scores.": (
            lambda q, k, v, cap: _causal(scores_of(q, k), v)
        ),
        "You cut the scores off at the cap. The paper's function bends them smoothly.": (
            lambda q, k, v, cap: _causal(scores_of(q, k).clip(-cap, cap), v)
        ),
        "Your scores stay between -1 and 1: the factor in front of tanh is missing.": (
            lambda q, k, v, cap: _causal(np.tanh(scores_of(q, k) / cap), v)
        ),
        "Small scores should stay almost as they are, but yours grow: look at what goes "
        "into tanh.": lambda q, k, v, cap: _causal(cap * np.tanh(scores_of(q, k)), v),
        "Every token sees the whole text: the mask has no effect. Some tensor methods "
        "return a new tensor and leave the old one as it was.": (
            lambda q, k, v, cap: _attend(_cap(scores_of(q, k), cap), v)
        ),
        "Each token sees the future and not the past: your triangle is the wrong one.": (
            lambda q, k, v, cap: _attend(
                np.where(_back(v.shape[1]) <= 0, _cap(scores_of(q, k), cap), -np.inf), v
            )
        ),
        "The future has a score of 0, which still gets weight.": (
            lambda q, k, v, cap: _causal(_cap(scores_of(q, k), cap), v, fill=0)
        ),
        _FINITE_FILL: lambda q, k, v, cap: _causal(_cap(scores_of(q, k), cap), v, -20),
        _FINITE_PENALTY: lambda q, k, v, cap: _attend(
            _cap(scores_of(q, k), cap) - 20 * (_back(v.shape[1]) < 0), v
        ),
    },
)


CHAPTER = Chapter(
    number=2,
    version=2,
    tasks=[
        softmax,
        causal_output,
        sink_attention,
        window_mask,
        padded_attention,
        capped_attention,
    ],
)
