"""These are the tasks of chapter 10: optimisers, packing and the training loop."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.drivers import Flaw
from minitransformer.grading.task import Case, Chapter, Task
from minitransformer.grading.tasks.common import draw, softmax


def _adam(
    weight: Array,
    gradients: Array,
    rate: float,
    *,
    correct: bool = True,
    root: float = 0.5,
    memory: bool = True,
    inside: float = 0,
    beta2: float = 0.99,
    count: Callable[[int], int] = lambda step: step,
) -> Array:
    for step in range(1, len(gradients) + 1):
        past = (
            gradients[:step] if memory else gradients[:step] * np.eye(step)[-1, :, None]
        )
        ages = np.arange(step)[::-1]
        mean = 0.1 * 0.9**ages @ past / (1 - correct * 0.9 ** count(step))
        square = (
            (1 - beta2) * beta2**ages @ past**2 / (1 - correct * beta2 ** count(step))
        )
        weight = weight - rate * mean / ((square + inside) ** root + 1e-8 - inside)
    return weight


adam_steps = Task(
    name="adam_steps",
    points=3,
    tolerance=1e-4,
    cases=lambda rng: [
        {
            "weight": draw(rng, (size,)),
            "gradients": (draw(rng, (steps, size)) + 0.05) * scale,
            "rate": rate,
        }
        for steps, size, rate, scale in (
            (1, 2, 0.1, 1),
            (2, 3, 0.1, 1),
            (5, 4, 0.5, 1e-4),
            (12, 12, 1.0, 1),
        )
    ],
    oracle=_adam,
    misconceptions={
        "The moments start at 0, and you leave out the bias correction.": (
            lambda *given: _adam(*given, correct=False)
        ),
        "You divide by the second moment. A step should not depend on the gradient's size.": (
            lambda *given: _adam(*given, root=1)
        ),
        "The two moments start again at every step. They should carry over.": (
            lambda *given: _adam(*given, memory=False)
        ),
        "Tiny gradients move too little: the 1e-8 goes outside the root.": (
            lambda *given: _adam(*given, inside=1e-8)
        ),
        "Your second moment uses PyTorch's default, 0.999. The task gives another beta2.": partial(
            _adam, beta2=0.999
        ),
        "Your bias correction is that of the first step, "
        "at every step. It needs the step's number.": partial(
            _adam, count=lambda step: 1
        ),
        "Your bias correction counts the steps from 2. The first has the number 1.": partial(
            _adam, count=lambda step: step + 1
        ),
        "Only the first row of the gradients is used. "
        "Is the return inside the loop?": lambda weight, gradients, rate: _adam(
            weight, gradients[:1], rate
        ),
        "You go up the gradient.": lambda *given: 2 * given[0] - _adam(*given),
    },
)

first_adam_step = Task(
    name="first_adam_step",
    points=1,
    tolerance=1e-4,
    oracle=lambda: 2 * (1 - 0.1 * 0.5) + 0.1,
    misconceptions={
        "That is without the weight decay.": lambda: 2.1,
        "The gradient is negative. Which way does the weight go?": lambda: 1.8,
        "That is plain gradient descent. Does the size of the gradient matter to Adam?": (
            lambda: 1.9 + 30
        ),
        "The decay is multiplied by the learning rate.": lambda: 1.1,
        "Close, but the weight decays first, and then takes its step.": lambda: (
            2.1 * 0.95
        ),
        "That is the decay alone. The weight also takes a step.": lambda: 1.9,
        "That is plain gradient descent, with no decay.": lambda: 32,
        "The decay is a fraction of the weight, not a fixed amount.": lambda: 2.05,
    },
)


def _same(documents: Array) -> Array:
    return np.equal.outer(documents, documents)


def _past(documents: Array, offset: int = 0) -> Array:
    return np.tri(len(documents), k=offset, dtype=bool)


def _restarted(documents: Array) -> Array:
    return (_same(documents) & _past(documents, -1)).sum(axis=1)


packed_row = Task(
    name="packed_row",
    points=2,
    cases=lambda rng: [
        {"documents": np.array([3])},
        {"documents": np.array([1, 1, 2])},
        {"documents": np.array([9, 9, 9, 5, 5, 1, 6, 6])},
        {"documents": np.repeat([4, 2, 7], rng.permutation([1, 3, 4]))},
    ],
    oracle=lambda documents: (
        _restarted(documents),
        _same(documents) & _past(documents),
    ),
    misconceptions={
        "The mask is right, but the positions should restart with each document.": (
            lambda documents: (
                np.arange(len(documents)),
                _same(documents) & _past(documents),
            )
        ),
        "A token can read the future of its own document.": (
            lambda documents: (_restarted(documents), _same(documents))
        ),
        "A token can read the documents before its own.": (
            lambda documents: (_restarted(documents), _past(documents))
        ),
        "Your mask is transposed: a row is a query, and reads the earlier tokens.": (
            lambda documents: (
                _restarted(documents),
                _same(documents) & _past(documents).T,
            )
        ),
        "A token should read itself too.": (
            lambda documents: (
                _restarted(documents),
                _same(documents) & _past(documents, -1),
            )
        ),
        "Your mask is True where a key is hidden. It should be True where it may be read.": (
            lambda documents: (
                _restarted(documents),
                ~(_same(documents) & _past(documents)),
            )
        ),
        "Positions count from 0.": (
            lambda documents: (
                _restarted(documents) + 1,
                _same(documents) & _past(documents),
            )
        ),
    },
)


def _loss_cases(rng: np.random.Generator) -> list[Case]:
    return [
        {
            "logits": draw(rng, (len(documents), 5)),
            "ids": (rng.integers(1, 5, size=len(documents))).cumsum() % 5,
            "documents": np.array(documents),
        }
        for documents in (
            [1, 1],
            [1, 1, 2, 2],
            [2, 2, 2, 2, 0],
            [3, 3, 3, 1, 2, 2, 0, 0],
        )
    ]


def _losses(logits: Array, ids: Array) -> Array:
    return -np.log(softmax(logits[:-1]))[np.arange(len(ids) - 1), ids[1:]]


def _scored(documents: Array) -> Array:
    return (np.diff(documents) == 0) & (documents[1:] > 0)


packed_loss = Task(
    name="packed_loss",
    points=2,
    torch=True,
    cases=_loss_cases,
    oracle=lambda logits, ids, documents: _losses(logits, ids)[
        _scored(documents)
    ].mean(),
    misconceptions={
        "The last token of a document is scored on the first of the next.": (
            lambda logits, ids, documents: _losses(logits, ids)[
                documents[1:] > 0
            ].mean()
        ),
        "Padding is scored on more padding.": (
            lambda logits, ids, documents: _losses(logits, ids)[
                np.diff(documents) == 0
            ].mean()
        ),
        "The right tokens are scored, but your mean also counts those that are not.": (
            lambda logits, ids, documents: (
                _losses(logits, ids) * _scored(documents)
            ).mean()
        ),
        "Every token is scored on the next, "
        "whatever its document.": lambda logits, ids, documents: _losses(
            logits, ids
        ).mean(),
        "Padding is left out, but the last token of a "
        "document is scored on what follows it.": lambda logits, ids, documents: (
            _losses(logits, ids)[documents[:-1] > 0].mean()
        ),
        "That is the sum over the scored tokens; "
        "it should be the mean.": lambda logits, ids, documents: _losses(logits, ids)[
            _scored(documents)
        ].sum(),
        "cross_entropy takes logits, and does the softmax itself.": lambda logits, ids, documents: (
            _losses(softmax(logits), ids)[_scored(documents)].mean()
        ),
        "Each place is scored on its own token, not the next.": lambda logits, ids, documents: (
            _losses(logits, np.roll(ids, 1))[_scored(documents)].mean()
        ),
    },
)


def _stopping_cases(rng: np.random.Generator) -> list[Case]:
    curves: list[tuple[list[float], int]] = [
        ([3], 1),
        ([3, 4, 2], 1),
        ([3, 2, 2.5], 4),
        ([3, 2, 2, 2, 1], 2),
        ([2, 3, 4, 5, 1], 1),
        ([5, 6, 4, 7, 3, 8, 9, 1], 2),
        ([5, 2, 6, 4, 3, 1], 3),
        ((np.linspace(6, 2, 12) + draw(rng, (12,))).round(1).tolist(), 3),
    ]
    return [{"val_losses": losses, "patience": patience} for losses, patience in curves]


def _run_early_stopping(
    answer: Any, val_losses: list[float], patience: int
) -> dict[str, int]:
    """Run the answer on a model whose one weight is the number of its epoch."""
    import torch

    model, trained = torch.nn.Linear(1, 1, bias=False), 0
    torch.nn.init.zeros_(model.weight)

    def train_epoch() -> None:
        nonlocal trained
        trained += 1
        if trained > len(val_losses):
            raise Flaw("Your function trains for more than max_epochs epochs.")
        torch.nn.init.constant_(model.weight, trained)

    def validate() -> float:
        return [math.inf, *val_losses][int(model.weight.item())]

    answer(model, train_epoch, validate, len(val_losses), patience)
    return {"epochs trained": trained, "weights of epoch": int(model.weight.item())}


def _stopped(
    val_losses: list[float],
    patience: int,
    copies: bool = True,
    resets: bool = True,
    is_better: Callable[[list[float], float], bool] = lambda earlier, loss: (
        loss < min(earlier)
    ),
) -> dict[str, int]:
    best = waited = 0
    for epoch, loss in enumerate(val_losses, 1):
        if is_better([math.inf, *val_losses[: epoch - 1]], loss):
            best, waited = epoch, 0 if resets else waited
        else:
            waited += 1
        if waited == patience:
            break
    return {"epochs trained": epoch, "weights of epoch": best if copies else epoch}


early_stopping = Task(
    name="early_stopping",
    points=2,
    cases=_stopping_cases,
    driver=_run_early_stopping,
    oracle=_stopped,
    buggy=partial(_stopped, copies=False, resets=False),
    misconceptions={
        "It stops at the right epoch, but ends with the last weights. The tensors of "
        "a state_dict are the model's own, even in a copy of the dict.": partial(
            _stopped, copies=False
        ),
        "The best weights are kept, but it stops too early. "
        "Only epochs in a row count against the patience.": partial(
            _stopped, resets=False
        ),
        "A loss that only equals the best one is no improvement.": partial(
            _stopped, is_better=lambda earlier, loss: loss <= min(earlier)
        ),
        "You compare each loss with the one before it. Compare it with the best so far.": partial(
            _stopped, is_better=lambda earlier, loss: loss < earlier[-1]
        ),
        "It waits one epoch longer than the patience allows.": lambda losses, patience: (
            _stopped(losses, patience + 1)
        ),
        "It never stops early.": lambda losses, patience: _stopped(losses, len(losses)),
    },
)

_IGNORED = -100
_OLD_GRADIENT = 0.5


def _accumulation_cases(rng: np.random.Generator) -> list[Case]:
    def micro_batch(*lengths: int) -> tuple[Array, Array]:
        inputs, targets = rng.integers(5, size=(2, len(lengths), max(lengths)))
        targets[np.arange(max(lengths)) >= np.array(lengths)[:, None]] = _IGNORED
        return inputs, targets

    return [
        {
            "weights": {"embedding": draw(rng, (5, 3)), "lm_head": draw(rng, (5, 3))},
            "micro_batches": [micro_batch(*lengths) for lengths in batches],
            "max_norm": max_norm,
        }
        for batches, max_norm in (
            ([[2]], 99.0),
            ([[1], [3, 2]], 99.0),
            ([[5, 1], [2], [4, 2, 3]], 0.1),
        )
    ]


def _run_accumulation_step(
    answer: Any, weights: dict[str, Any], micro_batches: list[Any], max_norm: float
) -> dict[str, Any]:
    import torch

    model = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.Linear(3, 5, False))
    for layer, weight in zip(model, weights.values(), strict=True):
        layer.weight = torch.nn.Parameter(weight.clone())
        layer.weight.grad = torch.full_like(weight, _OLD_GRADIENT)
    waiting: list[Any] = []  # logits whose backward pass has not run

    def on_forward(module: Any, inputs: Any, logits: Any) -> None:
        if not logits.requires_grad:
            return
        if not module.training:
            raise Flaw("The model is still in evaluation mode, so its dropout is off.")
        if waiting:
            raise Flaw(
                "You run the model again before the backward pass of the last "
                "micro-batch. That keeps the activations of both, and saves no memory."
            )
        waiting.append(logits)
        logits.register_hook(lambda gradient: waiting.clear())

    model.eval().register_forward_hook(on_forward)
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    loss = answer(model, optimizer, micro_batches, max_norm)
    return dict(zip(weights, model.parameters(), strict=True)) | {"loss": loss}


def _summed_loss(table: Array, inputs: Array, targets: Array) -> tuple[float, Array]:
    """Return the loss with its gradient. `table` stacks the embedding and the LM head."""
    inputs, targets = inputs[targets != _IGNORED], targets[targets != _IGNORED]
    hidden, one_hot = table[0][inputs], np.eye(table.shape[1])
    p = softmax(hidden @ table[1].T)
    d_logits = p - one_hot[targets]
    gradient = np.stack([one_hot[inputs].T @ d_logits @ table[1], d_logits.T @ hidden])
    return -np.log(p[np.arange(len(p)), targets]).sum(), gradient


def _within(gradient: Array, max_norm: float) -> Array:
    return gradient * max_norm / max(float(np.linalg.norm(gradient)), max_norm)


def _accumulated(
    weights: dict[str, Array],
    micro_batches: list[tuple[Array, Array]],
    max_norm: float,
    divisor: Callable[[Array, Array], Any] = lambda scored, sizes: scored.sum(),
    update: Callable[[Array, float], Array] = lambda parts, c: _within(parts.sum(0), c),
    report: Callable[[Array], Any] = np.sum,
) -> dict[str, Any]:
    """Accumulate a step. Each function gets arrays with a row for each micro-batch."""
    table = np.stack(list(weights.values()))
    losses, gradients = zip(
        *(_summed_loss(table, *b) for b in micro_batches), strict=True
    )
    scored, sizes = np.array(
        [[np.sum(t != _IGNORED), t.size] for _, t in micro_batches]
    ).T
    shares = np.ones(len(losses)) / divisor(scored, sizes)
    table = table - update(shares[:, None, None, None] * gradients, max_norm)
    return dict(zip(weights, table, strict=True)) | {"loss": report(shares * losses)}


accumulation_step = Task(
    name="accumulation_step",
    points=3,
    torch=True,
    gradients=False,
    cases=_accumulation_cases,
    driver=_run_accumulation_step,
    oracle=_accumulated,
    misconceptions={
        "You average the means of the micro-batches, so a token of a small one "
        "counts for more. Every scored token should count the same.": partial(
            _accumulated, divisor=lambda scored, sizes: scored * len(scored)
        ),
        "You add up the means of the micro-batches. "
        "The loss is one mean, over all scored tokens.": partial(
            _accumulated, divisor=lambda scored, sizes: scored
        ),
        "The gradient is that of the sum of the micro-batches' means. "
        "It should be that of one mean, over all scored tokens.": partial(
            _accumulated, divisor=lambda scored, sizes: scored, report=np.mean
        ),
        "The loss is summed over the tokens, and never divided by their number.": partial(
            _accumulated, divisor=lambda scored, sizes: 1
        ),
        "You divide by the number of all the targets. Those of -100 do not count.": partial(
            _accumulated, divisor=lambda scored, sizes: sizes.sum()
        ),
        "You weigh each micro-batch by its size, "
        "with the targets of -100. Count only the scored ones.": partial(
            _accumulated, divisor=lambda scored, sizes: scored * sizes.sum() / sizes
        ),
        "The gradients of the step before are still there when you add yours.": partial(
            _accumulated,
            update=lambda parts, c: _within(parts.sum(0) + _OLD_GRADIENT, c),
        ),
        "Only the last micro-batch's gradient is left. Is zero_grad inside the loop?": partial(
            _accumulated, update=lambda parts, c: _within(parts[-1], c)
        ),
        "The gradient is not clipped. "
        "Clipping stands between the last backward and the step.": partial(
            _accumulated, update=lambda parts, c: parts.sum(0)
        ),
        "You clip after every micro-batch. Clip once, when the gradient is whole.": partial(
            _accumulated,
            update=lambda parts, c: reduce(
                lambda total, part: _within(total + part, c), parts, 0 * parts[0]
            ),
        ),
        "You clip each weight's gradient alone. All of them are one vector.": partial(
            _accumulated,
            update=lambda parts, c: np.stack([_within(g, c) for g in parts.sum(0)]),
        ),
        "The weights do not change. Is the step missing, "
        "or does zero_grad come just before it?": partial(
            _accumulated, update=lambda parts, c: 0 * parts[0]
        ),
        "The step is right, but you return only the last micro-batch's part of the loss.": partial(
            _accumulated, report=lambda parts: parts[-1]
        ),
        "The step is right, but the loss that you return is divided once more, "
        "by the number of micro-batches.": partial(_accumulated, report=np.mean),
    },
)


CHAPTER = Chapter(
    number=10,
    version=2,
    tasks=[
        adam_steps,
        first_adam_step,
        packed_row,
        packed_loss,
        early_stopping,
        accumulation_step,
    ],
)
