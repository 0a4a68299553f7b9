"""Only exercise files of version 1 hold these tasks of chapter 02."""

import math

import numpy as np

from minitransformer.grading.task import Case, Task
from minitransformer.grading.tasks import common
from minitransformer.grading.tasks.ch02_attention import (
    _FINITE_FILL,
    _FINITE_PENALTY,
    _attend,
    _attend_where,
    _attention_cases,
    _back,
    _causal,
    _causal_cases,
    _far_apart,
    softmax,
    window_mask,
)
from minitransformer.grading.tasks.common import FUSED_ATTENTION, draw, scores_of

first_weight = Task(
    name="first_weight",
    points=1,
    tolerance=0.005,
    oracle=lambda: math.exp(2) / (math.exp(2) + math.exp(1) + 1),
    misconceptions={
        "That is the softmax of the raw dot products. They are scaled first.": (
            lambda: math.exp(4) / (math.exp(4) + math.exp(2) + 1)
        ),
        "You divided the dot products by d_k, not by its square root.": (
            lambda: math.exp(1) / (math.exp(1) + math.exp(0.5) + 1)
        ),
        "You left out the third key. A score of 0 still gets weight, since e^0 is 1.": (
            lambda: math.exp(2) / (math.exp(2) + math.exp(1))
        ),
    },
)

attention = Task(
    name="attention",
    points=3,
    builds_on=("softmax",),
    forbidden=FUSED_ATTENTION,
    cases=_attention_cases,
    oracle=lambda q, k, v: _attend(scores_of(q, k), v),
    misconceptions={
        "Your weights are too sharp: the dot products are not scaled.": (
            lambda q, k, v: _attend(q @ k.mT, v)
        ),
        "Your weights are too flat: you divide by d_k, not by its square root.": (
            lambda q, k, v: _attend(q @ k.mT / q.shape[-1], v)
        ),
        "Your weights sum to 1 down each column: softmax ran over the queries.": (
            lambda q, k, v: common.softmax(scores_of(q, k), axis=-2) @ v
        ),
        "You scale by the size of the values. It is the size of the queries and keys "
        "that makes dot products grow.": (
            lambda q, k, v: _attend(q @ k.mT / math.sqrt(v.shape[-1]), v)
        ),
        "You scale by the number of keys. What matters is d_k, the size of each key.": (
            lambda q, k, v: _attend(q @ k.mT / math.sqrt(k.shape[-2]), v)
        ),
        "You scale after the softmax, so the weights no longer sum to 1.": (
            lambda q, k, v: _attend(q @ k.mT, v) / math.sqrt(q.shape[-1])
        ),
    },
)


def _masked_cases(rng: np.random.Generator) -> list[Case]:
    cases = []
    for queries, keys in ((1, 3), (4, 5)):
        mask = rng.random((queries, keys)) < 0.5
        mask[:, 0], mask[:, -1] = True, False
        q, k, v = draw(rng, (queries, 2)), draw(rng, (keys, 2)), draw(rng, (keys, 6))
        cases.append({"q": q, "k": k, "v": v, "mask": mask})
    cases[-1]["k"][0] = 0  # a score of 0 that must not be hidden
    cases[-1]["mask"][0, 1] = True
    far = {name: x[0] for name, x in _far_apart(rng, 2, [-1, -1, 1]).items()}
    return [*cases, far | {"mask": np.array([[1, 0, 0], [1, 1, 0]], bool)}]


masked_attention = Task(
    name="masked_attention",
    points=2,
    builds_on=("softmax", "attention"),
    forbidden=FUSED_ATTENTION,
    cases=_masked_cases,
    oracle=_attend_where,
    buggy=lambda q, k, v, mask: _attend(scores_of(q, k) * mask, v),
    misconceptions={
        "Hidden keys still get weight. Which weight does softmax give a score of 0?": (
            lambda q, k, v, mask: _attend(scores_of(q, k) * mask, v)
        ),
        "Hidden keys get no weight now, but the rest no longer sum to 1: the mask comes "
        "too late.": lambda q, k, v, mask: common.softmax(scores_of(q, k)) * mask @ v,
        "Only the hidden keys get weight. True means: may attend.": (
            lambda q, k, v, mask: _attend(np.where(mask, -np.inf, scores_of(q, k)), v)
        ),
        "You hide every score that is 0, but a visible key can score 0 too.": (
            lambda q, k, v, mask: _attend_where(q, k, v, scores_of(q, k) * mask != 0)
        ),
        _FINITE_FILL: lambda q, k, v, mask: _attend_where(q, k, v, mask, fill=-100),
        _FINITE_PENALTY: lambda q, k, v, mask: _attend(
            scores_of(q, k) - 100 * ~mask, v
        ),
    },
)

causal_attention = Task(
    name="causal_attention",
    points=3,
    torch=True,
    forbidden=FUSED_ATTENTION,
    cases=_causal_cases,
    oracle=lambda q, k, v: _attend_where(q, k, v, _back(q.shape[1]) >= 0),
    misconceptions={
        "Every token sees the whole text: the mask has no effect. Some tensor methods "
        "return a new tensor and leave the old one as it was.": (
            lambda q, k, v: _attend(scores_of(q, k), v)
        ),
        "Each token sees the future and not the past: your triangle is the wrong one.": (
            lambda q, k, v: _attend_where(q, k, v, _back(q.shape[1]) <= 0)
        ),
        "A token cannot see itself, so the first one has nothing to attend to.": (
            lambda q, k, v: _attend_where(q, k, v, _back(q.shape[1]) > 0)
        ),
        "You hide the keys that should be kept, and keep the others.": (
            lambda q, k, v: _attend_where(q, k, v, _back(q.shape[1]) < 0)
        ),
        "The future has a score of 0, which still gets weight.": (
            lambda q, k, v: _attend_where(q, k, v, _back(q.shape[1]) >= 0, fill=0)
        ),
        "You hide every score that is 0, but a key in the past can score 0 too.": (
            lambda q, k, v: _attend_where(q, k, v, np.tril(scores_of(q, k)) != 0)
        ),
        "The mask is right, but the dot products are not scaled.": lambda q, k, v: (
            _attend_where(q * math.sqrt(q.shape[-1]), k, v, _back(q.shape[1]) >= 0)
        ),
        _FINITE_FILL: lambda q, k, v: _causal(scores_of(q, k), v, fill=-100),
    },
)


EARLIER = {
    1: [
        softmax,
        first_weight,
        attention,
        window_mask,
        masked_attention,
        causal_attention,
    ]
}
