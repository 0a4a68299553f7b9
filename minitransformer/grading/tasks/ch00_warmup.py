"""These are the tasks of chapter 00: shapes, broadcasting and a first training step."""

from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.drivers import Flaw
from minitransformer.grading.task import Case, Chapter, Task
from minitransformer.grading.tasks.common import draw, drawn

centre_rows = Task(
    name="centre_rows",
    points=1,
    cases=drawn(
        {"x": (2, 3)}, {"x": (3, 3)}, {"x": (4,)}, {"x": (2, 1)}, {"x": (2, 3, 5)}
    ),
    oracle=lambda x: x - x.mean(axis=-1, keepdims=True),
    misconceptions={
        "You subtracted one mean, that of the whole array. Each row has its own.": (
            lambda x: x - x.mean()
        ),
        "Your mean runs over the first axis, so the columns are centred, not the rows.": (
            lambda x: x - x.mean(axis=0)
        ),
        "The means are right, but they have lost their axis, so broadcasting lines them "
        "up with the columns. Print their shape.": lambda x: x - x.mean(axis=-1),
        "This works for a matrix, but axis 1 is not the last axis of a batch.": (
            lambda x: x - x.mean(axis=1, keepdims=True)
        ),
        "Those are the means themselves. Each is still to be subtracted from its row.": (
            lambda x: x.mean(axis=-1, keepdims=True)
        ),
        "You subtract each row's sum, not its mean.": (
            lambda x: x - x.sum(axis=-1, keepdims=True)
        ),
        "You divide each row's sum by the number of rows, not by the row's length.": (
            lambda x: x - x.sum(axis=-1, keepdims=True) / len(x)
        ),
    },
)

product_shape = Task(
    name="product_shape",
    points=1,
    oracle=lambda: (2, 3, 5, 6),
    misconceptions={
        "The two matrix axes are right. The axes before them broadcast, so a 1 is "
        "repeated to fit the other array.": lambda: (2, 1, 5, 6),
        "The two matrix axes are right, but a's first axis does not vanish.": (
            lambda: (3, 5, 6)
        ),
        "The batch axes are right. A matrix product sums over the axis that the two "
        "matrices share, so that one is gone.": lambda: (2, 3, 5, 4),
        "The two matrix axes are right, but b's first axis does not vanish.": (
            lambda: (2, 5, 6)
        ),
        "The batch axes are in the wrong order. Line the shapes up from the right.": (
            lambda: (3, 2, 5, 6)
        ),
        "The batch axes are lined up and broadcast, not listed one after another.": (
            lambda: (2, 1, 3, 5, 6)
        ),
        "The product has a row for each row of a, and a column for each column of b.": (
            lambda: (2, 3, 6, 5)
        ),
        "The shared axis is summed over. The rows of a's matrices stay.": (
            lambda: (2, 3, 4, 6)
        ),
    },
)

_two_lists = drawn(
    {"a": (1, 2, 4), "b": (1, 3, 4)},
    {"a": (2, 3, 4), "b": (2, 3, 4)},
    {"a": (2, 1, 4), "b": (2, 5, 4)},
    {"a": (2, 3, 4), "b": (2, 5, 4)},
)


def _differences(a: Array, b: Array) -> Array:
    return a[:, :, None] - b[:, None]


def _distances(a: Array, b: Array) -> Array:
    return (_differences(a, b) ** 2).sum(axis=-1)


squared_distances = Task(
    name="squared_distances",
    points=2,
    forbidden=("cdist",),
    cases=_two_lists,
    oracle=_distances,
    misconceptions={
        "Your table is transposed: its rows should follow a, and its columns b.": (
            lambda a, b: _distances(b, a)
        ),
        "Those are the distances. The task asks for their squares.": (
            lambda a, b: np.sqrt(_distances(a, b))
        ),
        "You square after the sum, so differences of opposite sign cancel.": (
            lambda a, b: _differences(a, b).sum(axis=-1) ** 2
        ),
        "The differences are summed, but never squared.": (
            lambda a, b: _differences(a, b).sum(axis=-1)
        ),
        "You add up the sizes of the differences, not their squares.": (
            lambda a, b: abs(_differences(a, b)).sum(axis=-1)
        ),
        "You take the mean over the features, not the sum.": (
            lambda a, b: _distances(a, b) / a.shape[-1]
        ),
        "Every pair is there, but its features are not summed yet.": (
            lambda a, b: _differences(a, b) ** 2
        ),
        "You paired vector i of a with vector i of b alone. Every pair is wanted.": (
            lambda a, b: ((a - b) ** 2).sum(axis=-1)
        ),
        "Those are dot products, not distances.": lambda a, b: a @ b.mT,
    },
)

mean_squared_error = Task(
    name="mean_squared_error",
    points=2,
    cases=drawn(
        {"predictions": (2, 1), "targets": (2,)},
        {"predictions": (1, 1), "targets": (1,)},
        {"predictions": (7, 1), "targets": (7,)},
    ),
    oracle=lambda predictions, targets: np.mean((predictions[:, 0] - targets) ** 2),
    buggy=lambda p, t: np.mean((p - t) ** 2),
    misconceptions={
        "Every prediction is being compared with every target. Print the shape of the "
        "errors.": lambda p, t: np.mean((p - t) ** 2),
        "The pairs are right now, but this is the sum of the squares, not their mean.": (
            lambda p, t: np.sum((p[:, 0] - t) ** 2)
        ),
        "Only the first prediction is used: [0] picks a row, not a column.": (
            lambda p, t: np.mean((p[0] - t) ** 2)
        ),
        "The pairs are right now, but the errors are no longer squared.": (
            lambda p, t: np.mean(abs(p[:, 0] - t))
        ),
        "You square the mean error, so errors of opposite sign cancel.": (
            lambda p, t: np.mean(p[:, 0] - t) ** 2
        ),
        "The pairs are right now, but this is the root of the mean squared error.": (
            lambda p, t: np.sqrt(np.mean((p[:, 0] - t) ** 2))
        ),
    },
)


def _step_twice(
    answer: Any, weight: Any, bias: Any, x: Any, targets: Any, lr: float
) -> Case:
    from torch import nn

    layer = nn.Linear(weight.shape[1], len(weight), device=x.device)
    layer.load_state_dict({"weight": weight, "bias": bias})
    model = nn.Sequential(layer, nn.Tanh())
    losses = [answer(model, x, targets, lr) for _ in range(2)]
    if not all(isinstance(loss, float | np.floating) for loss in losses):
        kind = type(losses[0]).__name__
        raise Flaw(f"Return the loss as a Python number, not as {kind}.")
    return {
        "weight after two steps": layer.weight.detach(),
        "bias after two steps": layer.bias.detach(),
        "losses": losses,
    }


def _descend(
    weight: Array,
    bias: Array,
    x: Array,
    targets: Array,
    lr: float,
    *,
    stale: int = 0,
    divisor: int = 0,
    moves_bias: bool = True,
    first_loss: int = 0,
) -> Case:
    """Return what `_step_twice` gives, with the gradient worked out by hand."""
    divisor = divisor or targets.size
    gradient, states, losses = np.zeros_like(targets), [], []
    for _ in range(3):
        y = np.tanh(x @ weight.T + bias)
        states.append((weight, bias))
        losses.append(((y - targets) ** 2).sum() / divisor)
        gradient = stale * gradient + 2 * (y - targets) * (1 - y**2) / divisor
        weight = weight - lr * gradient.T @ x
        bias = bias - lr * gradient.sum(axis=0) * moves_bias
    return {
        "weight after two steps": states[2][0],
        "bias after two steps": states[2][1],
        "losses": losses[first_loss : first_loss + 2],
    }


sgd_step = Task(
    name="sgd_step",
    points=3,
    torch=True,
    gradients=False,
    forbidden=("step", "sgd"),
    driver=_step_twice,
    cases=lambda rng: [
        {
            "weight": draw(rng, (outputs, inputs)) / 4,
            "bias": draw(rng, (outputs,)) / 4,
            "x": draw(rng, (n, inputs)),
            "targets": draw(rng, (n, outputs)),
            "lr": lr,
        }
        for n, inputs, outputs, lr in ((3, 2, 1, 0.1), (5, 3, 2, 0.25))
    ],
    oracle=_descend,
    misconceptions={
        "The first step is right, but the second also uses the first one's gradient. "
        "backward() adds to what is stored.": partial(_descend, stale=1),
        "The model has not changed. p = p - ... only gives the name p a new tensor, and "
        "gradients that are cleared too early move nothing.": (
            lambda w, b, x, t, lr: _descend(w, b, x, t, 0)
        ),
        "You step uphill. The gradient points to where the loss grows.": (
            lambda w, b, x, t, lr: _descend(w, b, x, t, -lr)
        ),
        "You subtract the whole gradient: lr is not used.": (
            lambda w, b, x, t, lr: _descend(w, b, x, t, 1)
        ),
        "Your loss is the sum of the squared errors, not their mean.": (
            partial(_descend, divisor=1)
        ),
        "You divide the loss by the number of rows. The mean is over all entries.": (
            lambda w, b, x, t, lr: _descend(w, b, x, t, lr, divisor=len(x))
        ),
        "The bias never moves. It is a parameter too.": (
            partial(_descend, moves_bias=False)
        ),
        "The steps are right, but you return the loss after the step, not before it.": (
            partial(_descend, first_loss=1)
        ),
    },
)


CHAPTER = Chapter(
    number=0,
    version=2,
    tasks=[centre_rows, product_shape, squared_distances, mean_squared_error, sgd_step],
)
