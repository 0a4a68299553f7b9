"""These are the tasks of chapter 04: sinusoids, RoPE and a bias by distance."""

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Case, Chapter, Task
from minitransformer.grading.tasks.common import draw, drawn


def _angles(positions: Array, size: int, stride: int = 2) -> Array:
    return np.outer(positions, 10_000.0 ** (-stride * np.arange(size // 2) / size))


def _interleave(even: Array, odd: Array) -> Array:
    return np.stack([even, odd], axis=-1).reshape(*even.shape[:-1], -1)


def _rotate(x: Array, angles: Array) -> Array:
    rotated = (x[..., 0::2] + 1j * x[..., 1::2]) * np.exp(1j * angles)
    return _interleave(rotated.real, rotated.imag)


def _rope(x: Array, positions: Array) -> Array:
    return _rotate(x, _angles(np.asarray(positions), x.shape[-1]))


def _by_halves(x: Array, positions: Array) -> Array:
    rotated = _rope(_interleave(*np.split(x, 2, axis=-1)), positions)
    return np.concatenate([rotated[..., 0::2], rotated[..., 1::2]], axis=-1)


def _overwriting(x: Array, positions: Array) -> Array:
    angles, first = _angles(positions, x.shape[-1]), _rope(x, positions)[..., 0::2]
    return _interleave(first, first * np.sin(angles) + x[..., 1::2] * np.cos(angles))


def _rope_cases(rng: np.random.Generator) -> list[Case]:
    return [
        {"x": draw(rng, (1, 2)), "positions": np.array([1])},
        {"x": draw(rng, (3, 4)), "positions": np.array([0, 1, 2])},
        {"x": draw(rng, (2, 3, 3, 6)), "positions": np.array([7, 8, 9])},
        {"x": draw(rng, (2, 5, 8)), "positions": rng.integers(10, 500, 5)},
    ]


rope = Task(
    name="rope",
    points=3,
    cases=_rope_cases,
    oracle=_rope,
    misconceptions={
        "You rotate clockwise. A sign is wrong, or your rotation matrix is transposed.": (
            lambda x, positions: _rope(x, -positions)
        ),
        "You pair features half a vector apart. Here, neighbours pair.": _by_halves,
        "The pairs are rotated, but not put back: all the first features come "
        "before all the second ones.": lambda x, positions: np.concatenate(
            [_rope(x, positions)[..., start::2] for start in (0, 1)], axis=-1
        ),
        "You rotate each token by its row number. Use the positions that are given.": (
            lambda x, positions: _rope(x, np.arange(len(positions)))
        ),
        "All your pairs have the same frequency.": (
            lambda x, positions: _rotate(x, positions[:, None])
        ),
        "A pair's second feature is computed from a first that was already rotated.": _overwriting,
        "Your frequencies fall too slowly. Pair i has 2i in its exponent, not i.": (
            lambda x, positions: _rotate(x, _angles(positions, x.shape[-1], stride=1))
        ),
        "Your frequencies fall too fast. i counts pairs: 0, 1, 2, not 0, 2, 4.": (
            lambda x, positions: _rotate(x, _angles(positions, x.shape[-1], stride=4))
        ),
        "Your frequencies grow from pair to pair. The exponent has a minus sign.": (
            lambda x, positions: _rotate(x, _angles(positions, x.shape[-1], stride=-2))
        ),
    },
)

turned_score = Task(
    name="turned_score",
    points=1,
    tolerance=0.005,
    oracle=lambda: np.cos(np.radians(30)),
    misconceptions={
        "That is the dot product before the rotation.": lambda: 0.0,
        "You rotated them clockwise, or gave each the other's position.": (
            lambda: np.cos(np.radians(150))
        ),
        "That would be right if both had started in the same direction.": lambda: 0.5,
        "math.cos takes radians, and not degrees.": lambda: np.cos(30),
        "You rotated only the query. The key is rotated too, by its own position.": (
            lambda: np.cos(np.radians(120))
        ),
        "That is the angle between them. The dot product is its cosine.": lambda: 30.0,
        "You divided by the square root of d_k. Only the dot product is asked for.": (
            lambda: np.cos(np.radians(30)) / np.sqrt(2)
        ),
    },
)


def _offsets(length: int) -> Array:
    return np.subtract.outer(np.arange(length), np.arange(length))


distance_bias = Task(
    name="distance_bias",
    points=2,
    torch=True,
    cases=lambda rng: [
        {"slopes": (1 + rng.permutation(9)[:heads]) / 10, "length": length}
        for heads, length in ((1, 3), (2, 1), (4, 4), (3, 5))
    ],
    oracle=lambda slopes, n: np.multiply.outer(-slopes, abs(_offsets(n))),
    misconceptions={
        "Your bias rewards distance. Far keys should lose score.": (
            lambda slopes, n: np.multiply.outer(slopes, abs(_offsets(n)))
        ),
        "Keys after the query gain score. A distance has no sign.": (
            lambda slopes, n: np.multiply.outer(-slopes, _offsets(n))
        ),
        "Keys before the query gain score. A distance has no sign.": (
            lambda slopes, n: np.multiply.outer(slopes, _offsets(n))
        ),
        "Keys after the query get no bias. The distance counts in either direction.": (
            lambda slopes, n: np.multiply.outer(-slopes, np.tril(_offsets(n)))
        ),
        "The slopes line up with the keys, not with the heads. Print both shapes.": (
            lambda slopes, n: -slopes * abs(_offsets(n))
        ),
        "The heads axis is last. It should be first.": (
            lambda slopes, n: np.multiply.outer(abs(_offsets(n)), -slopes)
        ),
    },
)


def _scores_from(q: Array, k: Array, start: int) -> Array:
    return _rope(q, start + np.arange(len(q))) @ _rope(k, np.arange(len(k))).T


latest_scores = Task(
    name="latest_scores",
    points=2,
    builds_on=("rope",),
    cases=drawn(
        {"q": (1, 2), "k": (3, 2)},
        {"q": (2, 4), "k": (2, 4)},
        {"q": (3, 4), "k": (7, 4)},
    ),
    oracle=lambda q, k: _scores_from(q, k, len(k) - len(q)),
    buggy=lambda q, k: _scores_from(q, k, 0),
    misconceptions={
        "Your queries are rotated as if they began the text. Where do they stand in it?": (
            lambda q, k: _scores_from(q, k, 0)
        ),
        "Your queries stand after the last key. Their own keys are already in k.": (
            lambda q, k: _scores_from(q, k, len(k))
        ),
        "Only your first query is at the end. It is the last that stands at the last key.": (
            lambda q, k: _scores_from(q, k, len(k) - 1)
        ),
        "That is right for one query. With several, only the last is at the end.": (
            lambda q, k: (
                _rope(q, np.full(len(q), len(k) - 1)) @ _rope(k, np.arange(len(k))).T
            )
        ),
        "Your queries stand one place too early. The last one is the last key's token.": (
            lambda q, k: _scores_from(q, k, len(k) - len(q) - 1)
        ),
        "Your queries stand one place too late. Positions start at 0.": (
            lambda q, k: _scores_from(q, k, len(k) - len(q) + 1)
        ),
        "Your queries have the last positions, but in reverse order.": (
            lambda q, k: _scores_from(q[::-1], k, len(k) - len(q))[::-1]
        ),
    },
)


def _encoding_cases(rng: np.random.Generator) -> list[Case]:
    cases = []
    for positions, width in (
        ([0, 2, 5], 8),
        (rng.integers(7, 1500, 20), 12),
        ([int(rng.integers(1600, 3100)), int(rng.integers(3200, 6000)), 6000], 8),
    ):
        angles = _angles(np.array(positions), width)
        rows = _interleave(np.sin(angles), np.cos(angles))
        # Rounded, so that cutting off the decimals fails alike however one computes.
        cases.append({"rows": rows.round(7)})
    return cases


def _slowest(rows: Array) -> Array:
    """Return the angle of the last pair, from -pi to pi."""
    return np.arctan2(rows[:, -2], rows[:, -1])


def _position(angle: Array, rows: Array, whole: np.ufunc = np.rint) -> Array:
    width = rows.shape[-1]
    return whole(angle * 10_000 ** ((width - 2) / width)).astype(int)


def _decode(rows: Array) -> Array:
    return _position(_slowest(rows) % (2 * np.pi), rows)


decode_positions = Task(
    name="decode_positions",
    points=2,
    integers=True,
    cases=_encoding_cases,
    oracle=_decode,
    misconceptions={
        "Late positions come out negative: arctan2 gives an angle between -pi and pi, "
        "and the pair has gone more than half way round.": (
            lambda rows: _position(_slowest(rows), rows)
        ),
        "The sine alone cannot tell an angle past a quarter circle from one before it.": (
            lambda rows: _position(np.arcsin(rows[:, -2]), rows)
        ),
        "The cosine alone cannot tell an angle past half a circle from one before it.": (
            lambda rows: _position(abs(_slowest(rows)), rows)
        ),
        "The ratio of sine to cosine repeats every half circle. Their signs matter too.": (
            lambda rows: _position(np.arctan(np.tan(_slowest(rows))), rows)
        ),
        "Some positions are 1 too low: you cut off the decimals, where you should round.": (
            lambda rows: _position(_slowest(rows) % (2 * np.pi), rows, np.floor)
        ),
        "You read the fastest pair, which repeats about every 6 tokens.": (
            lambda rows: np.rint(_slowest(rows[:, :2]) % (2 * np.pi))
        ),
        "Sine and cosine have changed places. arctan2 takes the sine first.": (
            lambda rows: _position((np.pi / 2 - _slowest(rows)) % (2 * np.pi), rows)
        ),
        "You take the last frequency to be 1 / 10000. The last i is width / 2 - 1, so "
        "it is higher.": lambda rows: np.rint(_slowest(rows) % (2 * np.pi) * 10_000),
        "That is the angle. How many tokens does the pair need to turn so far?": (
            lambda rows: _slowest(rows) % (2 * np.pi)
        ),
        "Those are the row numbers. The rows can come from any positions, in any order.": (
            lambda rows: np.arange(len(rows))
        ),
    },
)


def _reorder(weight: Array, heads: int, cut: tuple[int, int] = (2, -1)) -> Array:
    rows = np.arange(len(weight)).reshape(heads, *cut).mT
    return weight[rows.ravel()]


halves_to_pairs = Task(
    name="halves_to_pairs",
    points=3,
    cases=lambda rng: [
        {"weight": draw(rng, (heads * dim, width)), "heads": heads}
        for heads, dim, width in ((1, 6, 2), (2, 4, 3), (2, 6, 12), (3, 8, 5))
    ],
    oracle=lambda weight, heads: _reorder(weight, heads),
    misconceptions={
        "You convert the other way, from neighbours to halves. The two orders are the "
        "same only for heads of up to 4 features.": (
            lambda weight, heads: _reorder(weight, heads, cut=(-1, 2))
        ),
        "You pair the halves of the whole matrix. Each head has its own two halves.": (
            lambda weight, heads: _reorder(weight, 1)
        ),
        "You put the even rows of the whole matrix first. That converts the other way, "
        "and mixes the heads.": lambda weight, heads: _reorder(weight, 1, cut=(-1, 2)),
        "You reorder the columns, which are the inputs. RoPE acts on the outputs.": (
            lambda weight, heads: _reorder(weight.T, heads).T
        ),
        "Nothing has moved. A reshape alone never reorders numbers.": (
            lambda weight, heads: weight
        ),
        "The right rows are paired, but each pair has its second feature first.": (
            lambda weight, heads: _reorder(weight, heads)[np.arange(len(weight)) ^ 1]
        ),
        "The order is right, but the heads still have an axis of their own.": (
            lambda w, heads: _reorder(w, heads).reshape(heads, -1, w.shape[1])
        ),
    },
)


CHAPTER = Chapter(
    number=4,
    version=2,
    tasks=[
        rope,
        turned_score,
        distance_bias,
        latest_scores,
        decode_positions,
        halves_to_pairs,
    ],
)
