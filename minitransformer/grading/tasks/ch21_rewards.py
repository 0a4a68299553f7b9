"""These are the tasks of chapter 21: learning from rewards and from preferences."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Case, Chapter, Task
from minitransformer.grading.tasks.common import draw, sigmoid


def _picked(scores: Array, ids: Array) -> Array:
    return np.take_along_axis(scores, ids[..., None], -1)[..., 0]


def _token_logps(logits: Array, ids: Array) -> Array:
    return _picked(logits, ids) - np.logaddexp.reduce(logits, axis=-1)


def _next_logps(logits: Array, ids: Array) -> Array:
    return _token_logps(logits[:, :-1], ids[:, 1:])


def _reply_logps(logits: Array, ids: Array, mask: Array) -> Array:
    return (_next_logps(logits, ids) * mask[:, 1:]).sum(-1)


def _chats(rng: np.random.Generator) -> list[Case]:
    def case(vocab: int, *rows: str) -> Case:
        mask = np.array([[token == "r" for token in row] for row in rows])
        logits = draw(rng, (*mask.shape, vocab)) + np.arange(vocab) / 100
        return {
            "logits": logits,
            "ids": rng.integers(vocab, size=mask.shape),
            "mask": mask,
        }

    wide = case(3, ".rr.", "..rr")
    wide["logits"] += [[[-2000, -2000, -2000]], [[1000, 0, -1000]]]
    wide["ids"][1, 2] = 1
    return [
        case(3, ".r"),
        case(4, "..rrr.", ".rr..r", "...rr."),
        case(3, ".rr", "..r", "..."),
        wide,
    ]


reply_logps = Task(
    name="reply_logps",
    points=2,
    cases=_chats,
    oracle=_reply_logps,
    tolerance=1e-3,  # float32 keeps four decimals of 2,000
    misconceptions={
        "You score a token by its own position's logits. Those predict the next token.": (
            lambda logits, ids, mask: (_token_logps(logits, ids) * mask).sum(-1)
        ),
        "The mask is off by one. It marks the predicted tokens, not those before them.": (
            lambda logits, ids, mask: (_next_logps(logits, ids) * mask[:, :-1]).sum(-1)
        ),
        "The prompt and the padding are counted too. Use the mask.": (
            lambda logits, ids, mask: _next_logps(logits, ids).sum(-1)
        ),
        "That is a mean over tokens. Probabilities multiply, so their logarithms add.": (
            lambda logits, ids, mask: (
                _reply_logps(logits, ids, mask) / mask.sum(-1).clip(1)
            )
        ),
        "You add up logits. They are not log-probabilities until they are normalised.": (
            lambda logits, ids, mask: (
                _picked(logits[:, :-1], ids[:, 1:]) * mask[:, 1:]
            ).sum(-1)
        ),
        "You add up probabilities, not their logarithms.": (
            lambda logits, ids, mask: (
                np.exp(_next_logps(logits, ids)) * mask[:, 1:]
            ).sum(-1)
        ),
    },
)


def _pair_loss(margin: Any) -> Any:
    return np.logaddexp(0, -margin)


dpo_by_hand = Task(
    name="dpo_by_hand",
    points=1,
    tolerance=0.005,
    oracle=lambda: math.log(1.5),
    misconceptions={
        "β is missing. It multiplies both log-ratios.": lambda: math.log(1.25),
        "Your margin has the wrong sign. It is chosen minus rejected.": (
            lambda: math.log(3)
        ),
        "The reference model is missing. What counts is how far each reply has moved from it.": (
            lambda: _pair_loss(0.5 * math.log(2))
        ),
        "That is the probability that the chosen reply wins. One step remains.": lambda: (
            2 / 3
        ),
        "That is the margin, or the loss before any training. Put the margin into the loss.": (
            lambda: math.log(2)
        ),
        "An implicit reward has the logarithm of the ratio, not the ratio itself.": (
            lambda: _pair_loss(0.5 * (0.5 - 0.125))
        ),
        "You divide by β. In the implicit reward, it multiplies.": lambda: math.log(
            17 / 16
        ),
        "The rejected reply is missing from your margin.": lambda: _pair_loss(
            0.5 * math.log(0.5)
        ),
        "Use natural logarithms, not base 10.": lambda: math.log10(
            1 + math.exp(-0.5 * math.log10(4))
        ),
        "Use natural logarithms, not base 2.": lambda: math.log2(1 + math.exp(-1)),
    },
)


def _up_to(ids: Array, last: Array) -> Array:
    return np.arange(ids.shape[-1]) <= last[:, None]


def _completion_mask(ids: Array, eos: int) -> Array:
    return (ids == eos).cumsum(-1) - (ids == eos) == 0


def _replies(rng: np.random.Generator) -> list[Case]:
    def case(eos: int, *rows: str) -> Case:
        ends = np.array([[token == "e" for token in row] for row in rows])
        others = (eos + rng.integers(1, 9, ends.shape)) % 9
        return {"ids": np.where(ends, eos, others), "eos": eos}

    return [
        case(0, ".e."),
        case(2, "..e..", ".....", ".e.e.", "....e"),
        case(5, "eee", "e..", ".ee"),
        case(0, "e", "."),
    ]


completion_mask = Task(
    name="completion_mask",
    points=2,
    cases=_replies,
    oracle=_completion_mask,
    buggy=lambda ids, eos: _up_to(ids, (ids == eos).argmax(-1) - 1),
    misconceptions={
        "One fault is left, in a reply that never ends. What is argmax of a row of False?": (
            lambda ids, eos: _up_to(ids, (ids == eos).argmax(-1))
        ),
        "One fault is left: the end token is outside the mask, so stopping is never rewarded.": (
            lambda ids, eos: (ids == eos).cumsum(-1) == 0
        ),
        "You remove only the end tokens. The first one counts, and nothing after it does.": (
            lambda ids, eos: ids != eos
        ),
        "Your mask goes on after the first end token, up to the second.": (
            lambda ids, eos: (ids == eos).cumsum(-1) <= 1
        ),
        "A reply whose first token is the end token is taken for one that never ends.": (
            lambda ids, eos: _completion_mask(ids, eos) | (ids[:, :1] == eos)
        ),
    },
)


def _others(rewards: Array) -> Array:
    return rewards.sum(-1, keepdims=True) - rewards


def _rloo(rewards: Array) -> Array:
    return rewards - _others(rewards) / (rewards.shape[-1] - 1)


rloo_advantages = Task(
    name="rloo_advantages",
    points=2,
    cases=lambda rng: [
        {"rewards": np.array([[1.0, 0.0, 0.0]])},
        {"rewards": draw(rng, (3, 5))},
        {"rewards": draw(rng, (4, 4))},
        {"rewards": np.array([[2.0, 2.0], [0.0, 1.0], [-3.0, 0.5]])},
    ],
    oracle=_rloo,
    tolerance=1e-5,
    misconceptions={
        "Each reply is still part of its own baseline. Leave it out of the mean.": (
            lambda r: r - r.mean(-1, keepdims=True)
        ),
        "The sum leaves the reply out, but you divide by the size of the whole group.": (
            lambda r: r - _others(r) / r.shape[-1]
        ),
        "You divide by k - 1, but the sum still holds the reply's own reward.": (
            lambda r: r - r.sum(-1, keepdims=True) / (r.shape[-1] - 1)
        ),
        "That is the baseline. The advantage compares the reward with it.": (
            lambda r: r - _rloo(r)
        ),
        "Your baseline includes the replies to other prompts. Each row is a group of its own.": (
            lambda r: r - (r.sum() - r) / (r.size - 1)
        ),
        "You subtract the sum of the other rewards, not their mean.": lambda r: (
            r - _others(r)
        ),
    },
)


def _passes(n: int, right: Any, k: int) -> float:
    return 1 - math.comb(n - int(right), k) / math.comb(n, k)


def _pass_at_k(correct: Array, k: int) -> Any:
    return np.mean([_passes(len(row), row.sum(), k) for row in correct])


def _samples(rng: np.random.Generator) -> list[Case]:
    def case(n: int, k: int, *counts: int) -> Case:
        correct = np.arange(n) < np.array(counts)[:, None]
        return {"correct": rng.permuted(correct, axis=1), "k": k}

    return [
        {"correct": np.array([[False, False, True, False]]), "k": 2},
        case(6, 3, 0, 1, 2, 5),
        case(3, 1, 3, 1, 0),
        case(5, 5, 0, 1, 5),
        case(200, 100, 1, 3),
    ]


pass_at_k = Task(
    name="pass_at_k",
    points=2,
    cases=_samples,
    oracle=_pass_at_k,
    tolerance=1e-5,
    misconceptions={
        "That could draw one reply twice. The k replies are all different.": (
            lambda correct, k: np.mean(1 - (1 - correct.mean(-1)) ** k)
        ),
        "You look at the first k replies only. Average over every way to choose k of the n.": (
            lambda correct, k: correct[:, :k].any(-1).mean()
        ),
        "That is the probability that all k replies are wrong.": (
            lambda correct, k: 1 - _pass_at_k(correct, k)
        ),
        "That is the probability that all k replies are right. One is enough.": (
            lambda correct, k: 1 - _pass_at_k(~correct, k)
        ),
        "You choose among the right replies. A choice fails if it holds only wrong ones.": (
            lambda correct, k: _pass_at_k(~correct, k)
        ),
        "You pool all the replies. Estimate each prompt alone, and then take the mean.": (
            lambda correct, k: _passes(correct.size, correct.sum(), k)
        ),
    },
)


def _mean(logps: Array, mask: Array) -> Array:
    return (logps * mask).sum(-1) / mask.sum(-1)


def _simpo(
    reward: Callable[[Array, Array], Array] = _mean,
    loss: Callable[[Array], Any] = lambda margin: _pair_loss(margin).mean(),
) -> Callable[..., Any]:
    return lambda chosen, chosen_mask, rejected, rejected_mask, beta, gamma: loss(
        beta * (reward(chosen, chosen_mask) - reward(rejected, rejected_mask)) - gamma
    )


def _pairs(rng: np.random.Generator) -> list[Case]:
    def replies(name: str, lengths: list[int], size: float) -> Case:
        mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
        logps = -size - rng.integers(1, 20, mask.shape) / 10
        return {name: logps, f"{name}_mask": mask}

    return [
        replies("chosen", won, size)
        | replies("rejected", lost, 0)
        | {"beta": beta, "gamma": gamma}
        for won, lost, size, beta, gamma in [
            ([2], [1], 0, 2.0, 0.5),
            ([4, 1, 2], [2, 5, 3], 0, 2.5, 1.4),
            ([3, 1, 2], [1, 3, 3], 1, 0.5, 0.0),
            ([2, 3], [4, 1], 100, 2.0, 1.0),
        ]
    ]


simpo_loss = Task(
    name="simpo_loss",
    points=3,
    torch=True,
    cases=_pairs,
    oracle=_simpo(),
    misconceptions={
        "A reply's log-probability is not divided by its length, |y|.": _simpo(
            lambda logps, mask: (logps * mask).sum(-1)
        ),
        "You divide by the array's width. |y| does not count the padding.": _simpo(
            lambda logps, mask: (logps * mask).mean(-1)
        ),
        "The padding is counted as part of the reply. Use the masks.": _simpo(
            lambda logps, mask: logps.mean(-1)
        ),
        "The lengths are right, but the padding's numbers are still in the sums.": _simpo(
            lambda logps, mask: logps.sum(-1) / mask.sum(-1)
        ),
        "β multiplies γ too. In the formula, γ stands alone.": (
            lambda *a: _simpo()(*a[:5], a[4] * a[5])
        ),
        "γ is added. The chosen reply must win by that much, so γ raises the loss.": (
            lambda *a: _simpo()(*a[:5], -a[5])
        ),
        "You average the margins first. Each pair has its own loss.": _simpo(
            loss=lambda margin: _pair_loss(margin.mean())
        ),
        "The logarithm of the sigmoid is missing.": _simpo(
            loss=lambda margin: -sigmoid(margin).mean()
        ),
    },
)

CHAPTER = Chapter(
    number=21,
    version=1,
    tasks=[
        reply_logps,
        dpo_by_hand,
        completion_mask,
        rloo_advantages,
        pass_at_k,
        simpo_loss,
    ],
)
