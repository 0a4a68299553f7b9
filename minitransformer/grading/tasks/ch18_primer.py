"""These are the tasks of chapter 18: a short convolution, and the parts of a search."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Case, Chapter, Task
from minitransformer.grading.tasks.common import draw, drawn

candidates_tried = Task(
    name="candidates_tried",
    points=1,
    oracle=lambda: 400,
    misconceptions={
        "That is without hurdles. Most candidates stop early.": lambda: 162.5,
        "That makes 450 steps a candidate. "
        "One that passes a hurdle goes on from there, and only a quarter pass both.": (
            lambda: 130_000 / 450
        ),
        "Half of them go on past the first hurdle, and that costs too.": lambda: 1300,
        "A hurdle is counted from the start: the steps after the first are 200, and then 500.": (
            lambda: 130_000 / (100 + 300 / 2 + 500 / 4)
        ),
        "That is what one candidate costs on average.": lambda: 325,
        "That is how many finish. How many were tried?": lambda: 100,
    },
)


def _blend(x: Array, weight: Array) -> Array:
    columns = [np.convolve(*pair)[: len(x)] for pair in zip(x.T, weight.T, strict=True)]
    return np.array(columns).T


def _wrapped(x: Array, weight: Array) -> Array:
    return np.sum([w * np.roll(x, back, axis=0) for back, w in enumerate(weight)], 0)


short_convolution = Task(
    name="short_convolution",
    points=2,
    forbidden=("convolve", "correlate", "conv1d"),
    cases=drawn(
        {"x": (3, 1), "weight": (2, 1)},
        {"x": (1, 2), "weight": (1, 2)},
        {"x": (3, 3), "weight": (3, 3)},
        {"x": (7, 4), "weight": (3, 4)},
        {"x": (2, 3), "weight": (5, 3)},
    ),
    oracle=_blend,
    misconceptions={
        "The kernel is reversed: weight[0] goes with the token itself.": (
            lambda x, weight: _blend(x, weight[::-1])
        ),
        "You mix in the tokens that come after, and not those before.": (
            lambda x, weight: _blend(x[::-1], weight)[::-1]
        ),
        "The first tokens read the last ones: your shift wraps round.": _wrapped,
        "Before the first token there is nothing, and you repeat that token there.": (
            lambda x, weight: _blend(
                np.pad(x, [(len(weight), 0), (0, 0)], "edge"), weight
            )[len(weight) :]
        ),
        "You add the channels up. Each stays apart from the others.": lambda x, weight: (
            _blend(x, weight).sum(axis=1)
        ),
        "Your kernel is centred on the token, so it reads the future.": (
            lambda x, weight: _blend(
                np.pad(x, [(0, len(weight) // 2), (0, 0)]), weight
            )[len(weight) // 2 :]
        ),
    },
)


Turn = tuple[int, list[float]]  # the parent, and the new population


def _populations(rng: np.random.Generator) -> list[Case]:
    shuffled = rng.permutation(np.arange(21, 27) / 10).tolist()
    return [
        {"losses": [2.1, 2.9, 2.5], "drawn": [1, 2], "child_loss": 2.4},
        {"losses": [2.0, *shuffled], "drawn": [5, 2, 3], "child_loss": 2.8},
        {"losses": [2.5, 2.2, 2.5, 2.9, 2.3], "drawn": [2, 4, 3], "child_loss": 3.0},
        {"losses": [2.7, 2.2, 2.6, 2.2], "drawn": [3, 2], "child_loss": 2.1},
    ]


def _turn(losses: list[float], drawn: list[int], child_loss: float) -> Turn:
    return min(drawn, key=losses.__getitem__), [*losses[1:], child_loss]


def _worst_dies(losses: list[float], drawn: list[int], child_loss: float) -> Turn:
    rest = [each for each in losses if each != max(losses)]
    return min(drawn, key=losses.__getitem__), [*rest, child_loss]


def _place_in_draw(losses: list[float], drawn: list[int], child_loss: float) -> Turn:
    return int(np.argmin([losses[n] for n in drawn])), [*losses[1:], child_loss]


def _best_of_all(losses: list[float], drawn: list[int], child_loss: float) -> Turn:
    return int(np.argmin(losses)), [*losses[1:], child_loss]


def _youngest_dies(losses: list[float], drawn: list[int], child_loss: float) -> Turn:
    return min(drawn, key=losses.__getitem__), [*losses[:-1], child_loss]


evolution_step = Task(
    name="evolution_step",
    points=2,
    integers=True,
    cases=_populations,
    oracle=_turn,
    buggy=lambda *given: (_place_in_draw(*given)[0], _worst_dies(*given)[1]),
    misconceptions={
        "The parent is right now. But who leaves a regularised population?": _worst_dies,
        "The right one leaves now. But your parent is a place in drawn, not in losses.": (
            _place_in_draw
        ),
        "Only those that were drawn can be the parent.": _best_of_all,
        "You look the parent up by its loss, and find another with the same one.": (
            lambda losses, drawn, child: (
                losses.index(min(losses[n] for n in drawn)),
                [*losses[1:], child],
            )
        ),
        "The oldest comes first in the list.": _youngest_dies,
        "The tournament's winner has the lowest loss, and you take the highest.": (
            lambda losses, drawn, child: (
                max(drawn, key=losses.__getitem__),
                [*losses[1:], child],
            )
        ),
        "You return the parent's loss. The task asks for its place.": (
            lambda losses, drawn, child: (
                min(losses[n] for n in drawn),
                [*losses[1:], child],
            )
        ),
        "You remove every member with the oldest one's loss. Only the oldest leaves.": (
            lambda losses, drawn, child: (
                min(drawn, key=losses.__getitem__),
                [*(each for each in losses if each != losses[0]), child],
            )
        ),
    },
)


def _races(rng: np.random.Generator) -> list[Case]:
    # Candidate 0 would be the best in the end, but starts slowly.
    small = np.array([[3.0, 1.0], [2.8, 2.5], [2.6, 2.4], [2.7, 2.2]])
    five = np.array(
        [
            [3.0, 1.5, 1],
            [2.9, 2, 1.9],
            [2.8, 2.4, 1.7],
            [2.7, 2.3, 1.8],
            [2.5, 2.45, 1.6],
        ]
    )
    return [
        {"losses": small, "steps": [10, 40]},
        {"losses": np.array([[2.0, 1.8, 1.7]]), "steps": [5, 10, 30]},
        {"losses": np.array([[2.0], [1.5], [1.7]]), "steps": [20]},
        {"losses": five[[0, 2, 1, 4, 3]], "steps": [10, 30, 80]},
        {
            "losses": 2 + rng.permutation(44).reshape(11, 4) / 50,
            "steps": [10, 20, 50, 100],
        },
    ]


def _halving(
    losses: Array,
    steps: list[int],
    passing: Callable[[int], int] = lambda count: (count + 1) // 2,
    restart: bool = False,
    pay_after: bool = False,
) -> tuple[int, int]:
    alive, spent = list(range(len(losses))), 0
    for column, more in zip(
        losses.T, steps if restart else np.diff([0, *steps]), strict=True
    ):
        best = sorted(alive, key=column.__getitem__)[: passing(len(alive))]
        spent, alive = spent + len(best if pay_after else alive) * int(more), best
    return alive[0], spent


def _returning(losses: Array, steps: list[int]) -> tuple[int, int]:
    return int(losses[:, -1].argmin()), _halving(losses, steps)[1]


successive_halving = Task(
    name="successive_halving",
    points=2,
    integers=True,
    cases=_races,
    oracle=_halving,
    misconceptions={
        "Your winner had been stopped at a hurdle. "
        "The search never sees its later losses.": _returning,
        "A candidate that passes a hurdle goes on from there, and does not start again.": partial(
            _halving, restart=True
        ),
        "Those that a hurdle stops have been trained up to it, and cost steps too.": partial(
            _halving, pay_after=True
        ),
        "Of an odd number, the larger half goes on. You round down.": (
            partial(_halving, passing=lambda count: max(count // 2, 1))
        ),
        "Python's round takes 2.5 to 2. Of an odd number, the larger half goes on.": (
            partial(_halving, passing=lambda count: max(round(count / 2), 1))
        ),
        "You keep the highest losses. Lower is better.": lambda losses, steps: _halving(
            -losses, steps
        ),
        "Every candidate is trained to the end: your hurdles stop nobody.": partial(
            _halving, passing=lambda count: count
        ),
    },
)


def _decoding_cases(rng: np.random.Generator) -> list[Case]:
    return [
        {
            "x": draw(rng, (batch, new, channels)),
            "state": draw(rng, (batch, kernel_size - 1, channels)),
            "weight": draw(rng, (kernel_size, channels)),
        }
        for batch, new, kernel_size, channels in (
            (1, 1, 3, 1),
            (2, 1, 4, 5),
            (3, 3, 3, 3),
            (2, 2, 5, 3),
            (2, 6, 2, 4),
        )
    ]


def _continued(x: Array, state: Array, weight: Array) -> tuple[Array, Array]:
    rows, past = np.concatenate([state, x], axis=1), state.shape[1]
    return np.array([_blend(each, weight)[past:] for each in rows]), rows[:, -past:]


def _storing(rows: Callable[[Array, Array, Array], Array]) -> Callable[..., object]:
    """Give the right output y, and the end of rows(x, state, y) as the new state."""

    def wrong(x: Array, state: Array, weight: Array) -> object:
        y, _ = _continued(x, state, weight)
        return y, rows(x, state, y)[:, -state.shape[1] :]

    return wrong


cached_convolution = Task(
    name="cached_convolution",
    points=3,
    torch=True,
    gradients=False,
    cases=_decoding_cases,
    oracle=_continued,
    misconceptions={
        "The kernel is reversed: weight[0] goes with the token itself.": (
            lambda x, state, weight: _continued(x, state, weight[::-1])
        ),
        "The new tokens read zeros before them, and not the state.": (
            lambda x, state, weight: (
                _continued(x, 0 * state, weight)[0],
                _continued(x, state, weight)[1],
            )
        ),
        "You read the state backwards. Its oldest row comes first.": (
            lambda x, state, weight: (
                _continued(x, state[:, ::-1], weight)[0],
                _continued(x, state, weight)[1],
            )
        ),
        "Your new state holds outputs. "
        "The next token needs the rows from before the convolution.": (
            _storing(lambda x, state, y: np.concatenate([state, y], axis=1))
        ),
        "Your new state comes from x alone. If x is short, some old rows are still needed.": (
            _storing(lambda x, state, y: x)
        ),
        "The output is right, but the state has not moved on.": _storing(
            lambda x, state, y: state
        ),
        "Your state moves on by one row, however many tokens arrive.": (
            _storing(lambda x, state, y: np.concatenate([state, x[:, -1:]], axis=1))
        ),
        "Your state grows. Only the last kernel_size - 1 rows will be read again.": (
            lambda x, state, weight: (
                _continued(x, state, weight)[0],
                np.concatenate([state, x], axis=1),
            )
        ),
    },
)


CHAPTER = Chapter(
    number=18,
    version=2,
    tasks=[
        short_convolution,
        candidates_tried,
        evolution_step,
        successive_halving,
        cached_convolution,
    ],
)
