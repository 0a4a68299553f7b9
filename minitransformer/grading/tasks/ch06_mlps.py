"""These are the tasks of chapter 06: activations and gates."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.drivers import run_module
from minitransformer.grading.task import Case, Chapter, Task
from minitransformer.grading.tasks.common import (
    draw,
    drawn,
    sigmoid,
)


def _silu(x: Array) -> Array:
    return x * sigmoid(x)


_GATED_CASES = drawn(
    {"x": (1, 2), "w_gate": (2, 3), "w_up": (2, 3), "w_down": (3, 2)},
    {"x": (3,), "w_gate": (3, 3), "w_up": (3, 3), "w_down": (3, 3)},
    {"x": (2, 3, 4), "w_gate": (4, 6), "w_up": (4, 6), "w_down": (6, 4)},
)

swiglu = Task(
    name="swiglu",
    points=3,
    forbidden=("silu",),
    cases=_GATED_CASES,
    oracle=lambda x, gate, up, down: (_silu(x @ gate) * (x @ up)) @ down,
    misconceptions={
        "Your gate is a plain sigmoid, which makes this GLU. SiLU has one more factor.": (
            lambda x, gate, up, down: (sigmoid(x @ gate) * (x @ up)) @ down
        ),
        "The activation is on the up branch. It belongs on the gate.": (
            lambda x, gate, up, down: ((x @ gate) * _silu(x @ up)) @ down
        ),
        "You apply SiLU to both branches. The up branch stays linear.": (
            lambda x, gate, up, down: (_silu(x @ gate) * _silu(x @ up)) @ down
        ),
        "You apply SiLU to the product. Apply it to the gate, then multiply.": (
            lambda x, gate, up, down: _silu((x @ gate) * (x @ up)) @ down
        ),
        "You add the two branches. A gate multiplies.": (
            lambda x, gate, up, down: (_silu(x @ gate) + (x @ up)) @ down
        ),
        "Your activation function is ReLU. SiLU has a rounded corner.": (
            lambda x, gate, up, down: (np.maximum(x @ gate, 0) * (x @ up)) @ down
        ),
        "The two branches are multiplied, but the activation function is missing.": (
            lambda x, gate, up, down: ((x @ gate) * (x @ up)) @ down
        ),
        "The up branch is missing, so this is a plain MLP.": (
            lambda x, gate, up, down: _silu(x @ gate) @ down
        ),
        "Those are the hidden units. They must be projected down again.": (
            lambda x, gate, up, down: _silu(x @ gate) * (x @ up)
        ),
        "Your sigmoid falls where it should rise: it has exp(-x).": lambda x, gate, up, down: (
            (-_silu(-x @ gate) * (x @ up)) @ down
        ),
    },
)

fair_hidden = Task(
    name="fair_hidden",
    points=1,
    oracle=lambda: 1600,
    misconceptions={
        "With the same d_ff, the gated MLP has 50% more weights.": lambda: 2400,
        "Halving would be right if all the matrices were doubled. Count them.": lambda: (
            1200
        ),
        "The gated MLP has more matrices, so each must be smaller.": lambda: 3600,
        "That is a third. Three matrices must hold what two did.": lambda: 800,
        "That is the number of weights. The task asks for d_ff.": lambda: 2_880_000,
        "You took two thirds of d_model. It is d_ff that shrinks.": lambda: 400,
        "That is three quarters. Count the matrices of each MLP again.": lambda: 1800,
    },
)


def _gate_of(halves: Iterable[Array], down: Array) -> Array:
    gate, up = halves
    return (np.maximum(gate, 0) * up) @ down


def _halves(x: Array, both: Array) -> list[Array]:
    return np.split(x @ both, 2, axis=-1)


def _reshaped(x: Array, both: Array, down: Array) -> Array:
    return _gate_of((x @ both).reshape(2, len(x), -1), down)


fused_gate = Task(
    name="fused_gate",
    points=2,
    cases=drawn(
        {"x": (1, 2), "w_both": (2, 6), "w_down": (3, 2)},
        {"x": (3, 2), "w_both": (2, 8), "w_down": (4, 2)},
        {"x": (4, 4), "w_both": (4, 8), "w_down": (4, 4)},
        {"x": (5, 4), "w_both": (4, 12), "w_down": (6, 4)},
    ),
    oracle=lambda x, both, down: _gate_of(_halves(x, both), down),
    buggy=_reshaped,
    misconceptions={
        "Some tokens are still gated by other tokens. Where does a reshape cut?": _reshaped,
        "Each token is on its own now, but its features alternate between the branches. The "
        "gate is the whole first half.": lambda x, both, down: _gate_of(
            [(x @ both)[:, 0::2], (x @ both)[:, 1::2]], down
        ),
        "The halves have changed places: the gate comes first.": (
            lambda x, both, down: _gate_of(_halves(x, both)[::-1], down)
        ),
        "Both branches are the first half of the columns.": lambda x, both, down: (
            _gate_of(_halves(x, both)[:1] * 2, down)
        ),
    },
)


def _dead_unit_cases(rng: np.random.Generator) -> list[Case]:
    """Return cases of whole numbers, so that a unit can reach exactly 0."""
    cases = []
    for batch, time, width in ((1, 3, 2), (2, 4, 3), (3, 5, 6)):
        x = rng.integers(-2, 3, (batch, time, width)).astype(float)
        x[-1, -1, 0] = x[0, 0, 1] = 9
        w_up = rng.integers(-2, 3, (width, 7)).astype(float)
        # Active for the last token alone, for all but that, never, never (but reaches 0),
        # by its bias alone, and for the first token alone.
        w_up[:, :6] = 0
        w_up[0, :4], w_up[1, 5] = [1, -1, 1, 2], 1
        highest = np.array([0.5, 0, -1, 0, 2, 0.5, rng.choice([-3, 0.5])])
        b_up = highest - (x @ w_up).max(axis=(0, 1))
        b_up[1] = 8
        order = rng.permutation(7)
        cases.append(
            {
                "x": x,
                "w_up": w_up[:, order],
                "b_up": b_up[order],
                "w_down": draw(rng, (7, width)),
            }
        )
    return cases


def _keeping(rule: Callable[[Array], Any]) -> Callable[..., tuple[Array, ...]]:
    """Keep the units that `rule` picks from the ReLU's input, (batch, time, hidden)."""

    def prune(x: Array, w_up: Array, b_up: Array, w_down: Array) -> tuple[Array, ...]:
        kept = rule(x @ w_up + b_up)
        return w_up[:, kept], b_up[kept], w_down[kept]

    return prune


def _alive(z: Array) -> Array:
    return np.any(z > 0, axis=(0, 1))


def _without_bias(
    x: Array, w_up: Array, b_up: Array, w_down: Array
) -> tuple[Array, ...]:
    return _keeping(lambda z: _alive(z - b_up))(x, w_up, b_up, w_down)


def _zeroed(x: Array, w_up: Array, b_up: Array, w_down: Array) -> tuple[Array, ...]:
    alive = _alive(x @ w_up + b_up)
    return w_up * alive, b_up * alive, w_down * alive[:, None]


remove_dead_units = Task(
    name="remove_dead_units",
    points=2,
    cases=_dead_unit_cases,
    oracle=_keeping(_alive),
    misconceptions={
        "You keep only the units that are active for every token. One token is enough.": _keeping(
            lambda z: (z > 0).all(axis=(0, 1))
        ),
        "A unit whose input only reaches 0 never gives anything but 0. It is dead too.": _keeping(
            lambda z: (z >= 0).any(axis=(0, 1))
        ),
        "You add up a unit's inputs before the ReLU, "
        "so the negative ones hide a positive one.": _keeping(
            lambda z: z.sum(axis=(0, 1)) > 0
        ),
        "You look only at the first text of the batch.": _keeping(
            lambda z: _alive(z[:1])
        ),
        "You ask for a unit to be active in every text. One token of one text is enough.": _keeping(
            lambda z: (z > 0).any(axis=1).all(axis=0)
        ),
        "You keep the dead units, and remove the others.": _keeping(
            lambda z: ~_alive(z)
        ),
        "All the units are kept. A negative input is not 0, but ReLU makes it 0.": _keeping(
            lambda z: (z != 0).any(axis=(0, 1))
        ),
        "You leave out the bias when you decide whether a unit is active.": _without_bias,
        "The dead units are set to 0, but are still there. The arrays should get smaller.": _zeroed,
    },
)


def _top_k_cases(rng: np.random.Generator) -> list[Case]:
    cases = []
    for shape, hidden, k in (
        ((2,), 3, 1),
        ((3, 2), 5, 5),
        ((4, 4), 4, 2),
        ((2, 5, 4), 9, 3),
    ):
        up = (hidden, shape[-1])
        shapes = {"gate.weight": up, "up.weight": up, "down.weight": up[::-1]}
        # With one decimal, two units would often tie.
        weights = {name: rng.normal(size=s).round(2) for name, s in shapes.items()}
        cases.append({"x": rng.normal(size=shape).round(2), "weights": weights, "k": k})
    return cases


def _run_top_k_mlp(answer: Any, x: Any, weights: dict[str, Any], k: int) -> Any:
    hidden, width = weights["up.weight"].shape
    return run_module(answer(width, hidden, k), weights, x)


def _largest(sizes: Array, k: int) -> Array:
    return sizes >= np.sort(sizes)[..., [-k]]


def _top_k_mlp(
    x: Array,
    weights: dict[str, Array],
    k: int,
    sparse: Callable[[Array, Array, int], Array] = lambda h, gate, k: (
        h * _largest(abs(h), k)
    ),
    activation: Callable[[Array], Array] = _silu,
) -> Array:
    gate = activation(x @ weights["gate.weight"].T)
    return (
        sparse(gate * (x @ weights["up.weight"].T), gate, k) @ weights["down.weight"].T
    )


_WRONG_UNITS: dict[str, Callable[[Array, Array, int], Array]] = {
    "You keep the most positive units. A large negative one counts as much.": lambda h, gate, k: (
        h * _largest(h, k)
    ),
    "The right units are kept, but they lose their sign.": lambda h, gate, k: (
        abs(h) * _largest(abs(h), k)
    ),
    "You choose by the gate alone. "
    "A unit's value is the product of both branches.": lambda h, gate, k: (
        h * _largest(abs(gate), k)
    ),
    "You keep the k smallest units.": lambda h, gate, k: h * _largest(-abs(h), k),
    "You set the k largest units to 0, and keep the others.": lambda h, gate, k: (
        h * ~_largest(abs(h), k)
    ),
    "The k-th largest unit is lost: it equals your threshold.": lambda h, gate, k: (
        h * (abs(h) > np.sort(abs(h))[..., [-k]])
    ),
    "All the tokens share one choice of units. Each should have its own.": lambda h, gate, k: (
        h * _largest(abs(h).reshape(-1, h.shape[-1]).sum(axis=0), k)
    ),
    "The kept units become 1. They should keep their values.": lambda h, gate, k: (
        1.0 * _largest(abs(h), k)
    ),
    "No unit is set to 0. Is the result of your masking ever used?": lambda h, gate, k: (
        h
    ),
}

top_k_mlp = Task(
    name="TopKMLP",
    points=2,
    torch=True,
    cases=_top_k_cases,
    driver=_run_top_k_mlp,
    oracle=_top_k_mlp,
    misconceptions={
        **{
            words: partial(_top_k_mlp, sparse=rule)
            for words, rule in _WRONG_UNITS.items()
        },
        "Your gate is a plain sigmoid. SwiGLU has SiLU there.": partial(
            _top_k_mlp, activation=sigmoid
        ),
        "The gate has no activation function.": partial(
            _top_k_mlp, activation=np.positive
        ),
    },
)


CHAPTER = Chapter(
    number=6,
    version=2,
    tasks=[swiglu, fair_hidden, fused_gate, remove_dead_units, top_k_mlp],
)
