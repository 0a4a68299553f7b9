"""These are the tasks of chapter 11: recurrence, attention, teacher forcing and BLEU."""

import operator
from collections import Counter
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.drivers import run_module
from minitransformer.grading.task import Case, Chapter, Task
from minitransformer.grading.tasks.common import draw, sigmoid, softmax

Words = list[str]
Grams = Counter[tuple[str, ...]]


cell_after_ten = Task(
    name="cell_after_ten",
    points=1,
    tolerance=1e-2,
    oracle=lambda: 8 * 0.9**10,
    misconceptions={
        "The forget gate multiplies the cell at every step, not once.": lambda: 7.2,
        "Each step keeps nine tenths of what is left: a forget gate says how much stays.": lambda: (
            0.0
        ),
        "That is after nine steps.": lambda: 8 * 0.9**9,
        "That is after eleven steps.": lambda: 8 * 0.9**11,
        "An input gate of 0 only keeps new values out. The forget gate still acts.": lambda: (
            8
        ),
        "That is the fraction that is left. The entry began at 8.": lambda: 0.9**10,
        "The gate is 0.9 after the sigmoid. Do not apply it again.": lambda: (
            8 * sigmoid(np.array(0.9)) ** 10
        ),
        "That is the tanh of the cell state, which belongs to the hidden state.": lambda: (
            np.tanh(8 * 0.9**10)
        ),
        "That is the part that is lost. The task asks for what is left.": lambda: (
            8 - 8 * 0.9**10
        ),
    },
)


def _rows(sentences: list[list[int]], before: list[int], after: list[int]) -> Array:
    longest = max(map(len, sentences))
    return np.array([before + s + after + [0] * (longest - len(s)) for s in sentences])


teacher_batch = Task(
    name="teacher_batch",
    points=2,
    integers=True,
    cases=lambda rng: [
        {"sentences": [rng.integers(4, 10, size=n).tolist() for n in lengths]}
        for lengths in ((2,), (2, 1, 2), (1, 4, 2))
    ],
    oracle=lambda sentences: (_rows(sentences, [1], []), _rows(sentences, [], [2])),
    misconceptions={
        "A shorter sentence's END stands after its padding. It should follow its last word.": (
            lambda sentences: (
                _rows(sentences, [1], []),
                np.pad(_rows(sentences, [], []), ((0, 0), (0, 1)), constant_values=2),
            )
        ),
        "The decoder would read the very word that it must predict.": (
            lambda sentences: (_rows(sentences, [1], [2]),) * 2
        ),
        "A shorter sentence's END is left in what the decoder reads. Put padding there.": (
            lambda sentences: (
                _rows(sentences, [1], [2])[:, :-1],
                _rows(sentences, [], [2]),
            )
        ),
        "The two arrays have changed places: "
        "what the decoder reads comes first.": lambda sentences: (
            _rows(sentences, [], [2]),
            _rows(sentences, [1], []),
        ),
        "START and END have changed places: START is 1, and END is 2.": lambda sentences: (
            _rows(sentences, [2], []),
            _rows(sentences, [], [1]),
        ),
        "END is missing, so the model would never learn to stop.": lambda sentences: (
            _rows(sentences, [1], []),
            _rows(sentences, [], [0]),
        ),
        "The rows have one 0 too many. The longest sentence needs no padding.": lambda sentences: (
            _rows(sentences, [1], [0]),
            _rows(sentences, [], [2, 0]),
        ),
        "The rows are not filled up to one length.": lambda sentences: (
            [[1, *each] for each in sentences],
            [[*each, 2] for each in sentences],
        ),
    },
)


def _corpus_cases(rng: np.random.Generator) -> list[Case]:
    def sentence() -> str:
        return " ".join(rng.choice(["a", "b", "c"], rng.integers(3, 9)))

    # In each row, the translation comes first, and then its references.
    corpora = [
        ([["a a a b", "a a c"]], 1),
        ([["a a a b c", "a b", "a a c"]], 1),
        ([["a b", "a b"], ["c d c d c", "a b", "c d"]], 2),
        ([["a a", "b b"], ["b b", "a a b"]], 1),
        ([["a", "a b c"], ["a b c a b", "c a b", "a b a"]], 3),
        ([[sentence() for _ in range(size)] for size in (2, 4, 3)], 2),
    ]
    return [
        {
            "translations": [row[0].split() for row in rows],
            "references": [[each.split() for each in row[1:]] for row in rows],
            "n": n,
        }
        for rows, n in corpora
    ]


def _grams(words: Words, n: int) -> Grams:
    return Counter(tuple(words[i : i + n]) for i in range(len(words) - n + 1))


def _corpus_precision(
    translations: list[Words],
    references: list[list[Words]],
    n: int,
    credit: Callable[[Grams, list[Grams]], int] = lambda ours, theirs: (
        ours & reduce(operator.or_, theirs)
    ).total(),
    join: Callable[[Array, Array], Any] = lambda right, lengths: (
        right.sum() / lengths.clip(0).sum()
    ),
) -> float:
    """Compute the precision. `join` gets each credit, and each length less n - 1."""
    right = [
        credit(_grams(words, n), [_grams(each, n) for each in theirs])
        for words, theirs in zip(translations, references, strict=True)
    ]
    return join(np.array(right), np.array([len(each) - n + 1 for each in translations]))


corpus_precision = Task(
    name="corpus_precision",
    points=2,
    cases=_corpus_cases,
    oracle=_corpus_precision,
    misconceptions={
        "You add up the counts of the references. "
        "The limit is the largest count in any one.": partial(
            _corpus_precision,
            credit=lambda ours, theirs: (ours & sum(theirs, Counter())).total(),
        ),
        "Only the first reference of each translation is used.": partial(
            _corpus_precision, credit=lambda ours, theirs: (ours & theirs[0]).total()
        ),
        "Only the last reference of each translation is used.": partial(
            _corpus_precision, credit=lambda ours, theirs: (ours & theirs[-1]).total()
        ),
        "You pick one best reference for the whole translation. "
        "Each n-gram picks its own.": partial(
            _corpus_precision,
            credit=lambda ours, theirs: max((ours & each).total() for each in theirs),
        ),
        "You ask for an n-gram to be in all the references. One is enough.": partial(
            _corpus_precision,
            credit=lambda ours, theirs: reduce(operator.and_, theirs, ours).total(),
        ),
        "Repeating a right n-gram earns credit every time. Its count must be clipped.": partial(
            _corpus_precision,
            credit=lambda ours, theirs: sum(
                ours[gram] for gram in set().union(*theirs)
            ),
        ),
        "An n-gram that a reference has twice may count twice.": partial(
            _corpus_precision,
            credit=lambda ours, theirs: len(set(ours) & set().union(*theirs)),
        ),
        "You average the precisions of the sentences. "
        "Add up the counts first, and divide once.": partial(
            _corpus_precision,
            join=lambda right, lengths: np.mean(right / lengths.clip(1)),
        ),
        "A translation with fewer than n words has no n-grams, "
        "and not a negative number of them.": partial(
            _corpus_precision, join=lambda right, lengths: right.sum() / lengths.sum()
        ),
        "A translation with fewer than n words adds 1 to your total. "
        "It should add nothing.": partial(
            _corpus_precision,
            join=lambda right, lengths: right.sum() / lengths.clip(1).sum(),
        ),
    },
)


def _luong_cases(rng: np.random.Generator) -> list[Case]:
    cases = []
    for lengths, m, n in (([1], 3, 2), ([3], 4, 2), ([3, 1, 2], 4, 4), ([2, 5], 3, 4)):
        mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
        states = draw(rng, (*mask.shape, n))
        cases.append(
            {
                "h_t": draw(rng, (len(mask), m)),
                "states": states,
                "W_a": draw(rng, (m, n)) / 2,
                "mask": mask,
            }
        )
    # Two of the padding's scores are huge, and of opposite signs.
    states[0, -2:] = 500 * states[0, 0] * [[1], [-1]]
    return cases


def _luong(
    h_t: Array,
    states: Array,
    W_a: Array,
    mask: Array,
    weigh: Callable[[Array, Array], Array] = lambda scores, mask: softmax(
        np.where(mask, scores, -np.inf)
    ),
    average: str = "bt,btn->bn",
) -> Array:
    scores = np.einsum("bm,mn,btn->bt", h_t, W_a, states)
    return np.einsum(average, weigh(scores, mask), states)


def _one_sentence(h_t: Array, states: Array, W_a: Array, mask: Array) -> Array:
    return softmax(np.where(mask, states @ (h_t @ W_a), -np.inf), axis=0) @ states


luong_attention = Task(
    name="luong_attention",
    points=2,
    torch=True,
    cases=_luong_cases,
    oracle=_luong,
    buggy=_one_sentence,
    misconceptions={
        "The shapes fit now, but the softmax runs over the sentences of the batch, "
        "not over their words.": partial(
            _luong,
            weigh=lambda scores, mask: softmax(np.where(mask, scores, -np.inf), 0),
        ),
        "The padding gets weight: the mask is no longer used.": partial(
            _luong, weigh=lambda scores, mask: softmax(scores)
        ),
        "You mask after the softmax, so the weights of the real words do not sum to 1.": partial(
            _luong, weigh=lambda scores, mask: softmax(scores) * mask
        ),
        "The padding gets a score of 0, which still gives it weight.": partial(
            _luong, weigh=lambda scores, mask: softmax(scores * mask)
        ),
        "Your softmax runs over an axis of length 1, so every weight is 1.": partial(
            _luong, weigh=lambda scores, mask: np.where(mask, 1, np.nan)
        ),
        "The values are right, but an axis of length 1 is left in the middle.": lambda *given: (
            _luong(*given)[:, None]
        ),
        "A bare squeeze() also removes a batch axis of length 1. Name the axis.": lambda *given: (
            _luong(*given).squeeze()
        ),
        "In the last product, each sentence's weights meet the states of every sentence.": partial(
            _luong, average="at,btn->ban"
        ),
    },
)


def _gru_cases(rng: np.random.Generator) -> list[Case]:
    return [
        {
            "x": draw(rng, (batch, time, inputs)),
            "weights": {
                f"{matrix}{gate}.weight": draw(rng, (hidden, columns)) / 2
                for gate in ("_r", "_z", "")
                for matrix, columns in (("W", inputs), ("U", hidden))
            },
        }
        for batch, time, inputs, hidden in ((1, 2, 1, 2), (3, 3, 3, 3), (2, 5, 3, 4))
    ]


def _run_gru(answer: Any, x: Any, weights: dict[str, Any]) -> Any:
    hidden_size, input_size = weights["W.weight"].shape
    return run_module(answer(input_size, hidden_size), weights, x)


def _gru(
    x: Array,
    weights: dict[str, Array],
    reset: Callable[[Array, Array, Array], Array] = lambda r, h, U: (r * h) @ U,
    mix: Callable[[Array, Array, Array], Array] = lambda z, h, new: (
        z * h + (1 - z) * new
    ),
    gate: Callable[[Array], Array] = sigmoid,
    phi: Callable[[Array], Array] = np.tanh,
    carried: float = 1,
) -> Array:
    w = {name.removesuffix(".weight"): each.T for name, each in weights.items()}
    states = [np.zeros((len(x), len(w["U"])))]
    for word in x.swapaxes(0, 1):
        h = carried * states[-1]
        r, z = (gate(word @ w[f"W_{n}"] + h @ w[f"U_{n}"]) for n in "rz")
        states.append(mix(z, h, phi(word @ w["W"] + reset(r, h, w["U"]))))
    return np.stack(states[1:], axis=1)


gru = Task(
    name="GRU",
    points=3,
    torch=True,
    forbidden=("gru", "gru_cell"),
    cases=_gru_cases,
    driver=_run_gru,
    oracle=_gru,
    misconceptions={
        "You apply the reset gate after U, as nn.GRU does. In the paper it comes before.": partial(
            _gru, reset=lambda r, h, U: r * (h @ U)
        ),
        "The reset gate is never used.": partial(_gru, reset=lambda r, h, U: h @ U),
        "The candidate lacks the matrix U.": partial(_gru, reset=lambda r, h, U: r * h),
        "z and 1 - z have changed places. In this paper, z keeps the old state.": partial(
            _gru, mix=lambda z, h, new: (1 - z) * h + z * new
        ),
        "The candidate is not multiplied by 1 - z.": partial(
            _gru, mix=lambda z, h, new: z * h + new
        ),
        "The new state is the candidate alone. The update gate mixes it with the old one.": partial(
            _gru, mix=lambda z, h, new: new
        ),
        "The gates have no sigmoid.": partial(_gru, gate=np.positive),
        "The candidate has no tanh.": partial(_gru, phi=np.positive),
        "The candidate goes through a sigmoid. Its function is tanh.": partial(
            _gru, phi=sigmoid
        ),
        "Every word starts from a state of zeros. The state should carry over.": partial(
            _gru, carried=0
        ),
        "That is the last state alone. Return the state after every word.": lambda *given: (
            _gru(*given)[:, -1]
        ),
        "Your states are stacked with time first. The batch comes first.": lambda *given: (
            _gru(*given).swapaxes(0, 1)
        ),
    },
)


CHAPTER = Chapter(
    number=11,
    version=2,
    tasks=[cell_after_ten, teacher_batch, corpus_precision, luong_attention, gru],
)
