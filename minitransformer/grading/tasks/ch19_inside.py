"""These are the tasks of chapter 19: activation patching, ablation and induction heads."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.drivers import Flaw
from minitransformer.grading.task import Case, Chapter, Task
from minitransformer.grading.tasks.common import draw, softmax


def _differences(logits: Array, answers: Array, position: int = -1) -> Array:
    right, wrong = np.take_along_axis(logits[:, position], answers, axis=-1).T
    return right - wrong


def _recovery(
    measure: Callable[[Array, Array], Array] = _differences,
    formula: Callable[..., Array] = lambda p, high, low: (p - low) / (high - low),
) -> Callable[..., Array]:
    return lambda patched, clean, corrupted, answers: formula(
        *(measure(each, answers) for each in (patched, clean, corrupted))
    )


def _recovery_cases(rng: np.random.Generator) -> list[Case]:
    cases = []
    for batch, time, vocab in (1, 2, 3), (2, 2, 2), (3, 1, 5), (5, 3, 7):
        answers = np.array([rng.permutation(vocab)[:2] for _ in range(batch)])
        case = {
            name: draw(rng, (batch, time, vocab)) / 2
            for name in ("patched", "clean", "corrupted")
        }
        rows, first = np.arange(batch), answers[:, 0]
        case["clean"][rows, :, first] += 6  # so that no gap is near 0
        case["corrupted"][rows, :, first] -= 3
        case["patched"][rows, -1, first] += np.array([2, -9, 12, 0, 4])[:batch]
        cases.append(case | {"answers": answers})
    return cases


recovery_from_logits = Task(
    name="recovery_from_logits",
    points=2,
    cases=_recovery_cases,
    oracle=_recovery(),
    tolerance=1e-5,
    misconceptions={
        "Your scale is reversed: a patch that changes nothing should give 0.": (
            _recovery(formula=lambda p, high, low: (high - p) / (high - low))
        ),
        "That is the change in logit difference. It is not yet a fraction of the gap.": (
            _recovery(formula=lambda p, high, low: p - low)
        ),
        "You divide by the clean run's value alone. The corrupted run does not give 0.": (
            _recovery(formula=lambda p, high, low: p / high)
        ),
        "A recovery can be below 0 or above 1. Do not clip it.": _recovery(
            formula=lambda p, high, low: np.clip((p - low) / (high - low), 0, 1)
        ),
        "You read the first position. The answer is predicted at the last.": _recovery(
            lambda logits, answers: _differences(logits, answers, 0)
        ),
        "You use the right answer's logit alone, and not a difference of two logits.": (
            _recovery(lambda z, answers: z[np.arange(len(z)), -1, answers[:, 0]])
        ),
        "You subtract probabilities. Use the logits as they are.": _recovery(
            lambda logits, answers: _differences(softmax(logits), answers)
        ),
    },
)

noising_effect = Task(
    name="noising_effect",
    points=1,
    oracle=lambda: 0.4,
    misconceptions={
        "That is A's direct effect, or its recovery in denoising. In the patched run, "
        "B reads the new a, and the clean x.": lambda: 0.8,
        "That is the fraction that remains. The task asks for the fraction lost.": (
            lambda: 0.6
        ),
        "That is the drop in m. Divide it by the gap between the two runs.": lambda: 2,
        "That is m in the patched run. Compare it with the other two runs.": lambda: 3,
        "Only A's output is replaced. B still reads the clean x.": lambda: 1,
        "You divide by A's output. The gap is that of m.": lambda: 0.5,
        "The size is right. A loss counts as positive here.": lambda: -0.4,
    },
)


def _ablate(
    axis: int | tuple[int, ...] | None = 0, strided: bool = False, scale: float = 1
) -> Callable[..., Array]:
    def ablate(z: Array, head: int, heads: int) -> Array:
        features = np.arange(z.shape[-1])
        owner = features % heads if strided else features // (len(features) // heads)
        return np.where(owner == head, scale * z.mean(axis, keepdims=True), z)

    return ablate


mean_ablate = Task(
    name="mean_ablate",
    points=2,
    cases=lambda rng: [
        {"z": draw(rng, shape), "head": head, "heads": heads}
        for shape, head, heads in (
            ((2, 2, 4), 1, 2),
            ((3, 4, 6), 0, 3),
            ((1, 3, 6), 1, 2),
            ((4, 5, 12), 2, 4),
            ((2, 3, 10), 3, 5),
        )
    ],
    oracle=_ablate(),
    buggy=_ablate((0, 1), strided=True),
    misconceptions={
        "The right features change, but every position gets the same mean.": (
            _ablate((0, 1))
        ),
        "The mean is right, but it replaces features of several heads. How does "
        "merge_heads arrange them?": _ablate(strided=True),
        "You average over the positions of each prompt. That keeps what the head knows "
        "about the prompt.": _ablate(1),
        "You set the head to zero, and not to its mean.": _ablate(scale=0),
    },
)


def _induction_keys(ids: Array, shift: int = 1) -> Array:
    """Mark the keys that lie `shift` places after each earlier copy of a query's token."""
    return np.roll(np.tril(ids[:, None] == ids, -1), shift, axis=1)


def _score(weights: Array, keys: Array) -> Array:
    return (weights * keys).sum(axis=(1, 2)) / max(keys.any(axis=1).sum(), 1)


def _only(keys: Array, step: int) -> Array:
    """Keep each row's first key, or with a step of -1, its last."""
    return keys & (keys[:, ::step].cumsum(axis=1)[:, ::step] == 1)


def _induction_cases(rng: np.random.Generator) -> list[Case]:
    texts = [7, 3, 7], [5, 2, 5, 8, 5, 2], [4, 4, 0, 4, 9, 0, 0], [1, 2, 3], [6]
    cases = []
    for heads, ids in zip((1, 2, 7, 2, 3), texts, strict=True):
        scores = draw(rng, (heads, len(ids), len(ids))) / 2
        weights = softmax(np.where(np.tri(len(ids)), scores, -np.inf))
        cases.append({"weights": weights, "ids": np.array(ids)})
    return cases


induction_score = Task(
    name="induction_score",
    points=3,
    cases=_induction_cases,
    oracle=lambda weights, ids: _score(weights, _induction_keys(ids)),
    misconceptions={
        "You measure attention to the earlier copy itself. An induction head attends "
        "to what followed it.": lambda w, ids: _score(w, _induction_keys(ids, 0)),
        "You average over all queries. Leave out those whose token is new.": (
            lambda w, ids: (w * _induction_keys(ids)).sum(axis=2).mean(axis=1)
        ),
        "You average over pairs of query and key. Add up each query's keys first.": (
            lambda w, ids: (
                (w * _induction_keys(ids)).sum(axis=(1, 2))
                / max(_induction_keys(ids).sum(), 1)
            )
        ),
        "You use only the first earlier copy of a token. All of them count.": (
            lambda w, ids: _score(w, _only(_induction_keys(ids), 1))
        ),
        "You use only the latest earlier copy of a token. All of them count.": (
            lambda w, ids: _score(w, _only(_induction_keys(ids), -1))
        ),
        "When a token comes twice in a row, the key after the first is the query itself. "
        "It counts too.": lambda w, ids: _score(w, np.tril(_induction_keys(ids), -1)),
    },
)


def _run_small_model(answer: Any, x: Any, direction: Any, w: Any) -> Any:
    """Run the answer on the model tanh(layer(x)), whose layer is x @ w."""
    from torch import nn

    class Failure(Exception):
        """This stands for any error in a forward pass."""

    class Layer(nn.Module):
        def forward(self, x: Any) -> Any:
            return x @ w

    def fail(*_: Any) -> None:
        raise Failure

    layer = Layer()
    model = nn.Sequential(layer, nn.Tanh())
    layer.register_forward_hook(lambda *_: None)  # someone else's
    result = answer(model, layer, x, direction)
    if len(layer._forward_hooks) != 1:
        raise Flaw("Afterwards, the layer must have just the hooks that it had before.")
    model[1].register_forward_hook(fail)
    try:
        answer(model, layer, x, direction)
    except Failure:
        if len(layer._forward_hooks) == 1:
            return result
    raise Flaw("If the model raises an error, remove your hook and let the error pass.")


def _without(h: Array, d: Array, power: int = 2) -> Array:
    return h - (h @ d)[..., None] * d / np.linalg.norm(d) ** power


def _direction_cases(rng: np.random.Generator) -> list[Case]:
    return [
        {
            "x": draw(rng, (*shape, 2)),
            "direction": rng.choice([-2.0, -1.0, 1.0, 1.5], width),
            "w": draw(rng, (2, width)) / 4,
        }
        for shape, width in (((1, 2), 3), ((3, 3), 3), ((2, 4), 5))
    ]


run_without_direction = Task(
    name="run_without_direction",
    points=2,
    torch=True,
    driver=_run_small_model,
    cases=_direction_cases,
    oracle=lambda x, d, w: np.tanh(_without(x @ w, d)),
    misconceptions={
        "The model ran unchanged. A hook must return the new output, and be in place "
        "during the call.": lambda x, d, w: np.tanh(x @ w),
        "You treat the direction as if it had length 1.": (
            lambda x, d, w: np.tanh(_without(x @ w, d, 0))
        ),
        "You divide by the direction's length once, but the direction is used twice.": (
            lambda x, d, w: np.tanh(_without(x @ w, d, 1))
        ),
        "You change the model's final output, and not the layer's.": (
            lambda x, d, w: _without(np.tanh(x @ w), d)
        ),
        "You keep the part along the direction, and remove the rest.": (
            lambda x, d, w: np.tanh(x @ w - _without(x @ w, d))
        ),
    },
)


def _give_metric(answer: Any, e_clean: Any, e_corr: Any, w: Any) -> Any:
    calls = []

    def metric(e: Any) -> Any:
        calls.append(e)
        if len(calls) > 1:
            raise Flaw("Call metric only once: one gradient serves all the parts.")
        return (w * e.sin()).sum()

    return answer(metric, e_clean, e_corr)


attribution_patching = Task(
    name="attribution_patching",
    points=3,
    torch=True,
    gradients=False,
    driver=_give_metric,
    cases=lambda rng: [
        {name: draw(rng, shape) for name in ("e_clean", "e_corr", "w")}
        for shape in ((2, 3), (3, 3), (1, 4), (5, 1))
    ],
    oracle=lambda clean, corr, w: ((corr - clean) * w * np.cos(clean)).sum(axis=1),
    misconceptions={
        "You take the gradient at the corrupted activations. The equation takes it at "
        "the clean ones.": lambda c, k, w: ((k - c) * w * np.cos(k)).sum(axis=1),
        "You multiply the gradient by -e_clean. That estimates an ablation to zero.": (
            lambda c, k, w: (-c * w * np.cos(c)).sum(axis=1)
        ),
        "You add L of the clean run. Return only the change.": lambda c, k, w: (
            (w * np.sin(c)).sum() + ((k - c) * w * np.cos(c)).sum(axis=1)
        ),
        "The products are right. The equation adds them up over a part's features.": (
            lambda c, k, w: (k - c) * w * np.cos(c)
        ),
    },
)

CHAPTER = Chapter(
    number=19,
    version=1,
    tasks=[
        recovery_from_logits,
        noising_effect,
        mean_ablate,
        induction_score,
        run_without_direction,
        attribution_patching,
    ],
)
