"""The ways in which a wrong array is often related to the right one.

Each rule takes the two results of one case, and yields a sentence for what it finds.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.feedback.comparing import (
    absolute_tolerance,
    largest,
    wrong_entries,
)
from minitransformer.grading.task import Case

_AXES = {-1: "the last axis", -2: "the last axis but one", 0: "the first axis"}


@dataclass(frozen=True)
class Pair:
    case: Case
    given: Array
    wanted: Array
    oracle: Callable[[Case], Array | None]  # None if it refuses the case
    tolerance: float

    def gives(self, other: Any) -> bool:
        """Say whether the student's result is this."""
        return np.shape(other) == self.given.shape and _close(self.given, other, self)

    def control(self) -> "Pair":
        """Return this pair with arbitrary numbers in place of the wrong ones."""
        # Equal numbers stay equal, and any other relation between them is lost.
        mantissa, exponent = np.frexp(self.given.astype(float))
        arbitrary = (largest(self.wanted) or 1) * (
            2 + np.sin(1000 * mantissa + exponent + 1)
        )
        wrong = wrong_entries(self.given, self.wanted, self.tolerance)
        return replace(self, given=np.where(wrong, arbitrary, self.given))

    @property
    def axes(self) -> list[tuple[int, str]]:
        return [
            each for each in _AXES.items() if self.wanted.ndim > max(-each[0] - 1, 0)
        ]

    @property
    def is_comparable(self) -> bool:
        kinds = self.given.dtype.kind + self.wanted.dtype.kind
        return self.given.shape == self.wanted.shape and "b" not in kinds


def _close(a: Any, b: Any, pair: Pair) -> bool:
    slack = max(pair.tolerance, 1e-5)
    if b is None:
        return False
    size = max(largest(b), largest(pair.wanted))
    return np.allclose(a, b, slack, absolute_tolerance(slack / 10, size))


def _arranged(pair: Pair) -> Iterator[str]:
    wanted = pair.wanted
    if wanted.dtype == bool and wanted.size > 1 and pair.gives(~wanted):
        yield "True and False are exchanged."
    if wanted.ndim > 1 and pair.gives(wanted.swapaxes(-1, -2)):
        yield "It is the transpose of the right result."
    reshaped = pair.given.size == wanted.size and pair.given.shape != wanted.shape
    if reshaped and pair.gives(wanted.reshape(pair.given.shape)):
        yield "The values are right; only the shape is not."
    for axis, name in pair.axes:
        if pair.gives(np.flip(wanted, axis)):
            yield f"It is in reverse order along {name}."


def _changed_argument(pair: Pair) -> Iterator[str]:
    """Yield the small changes to the arguments for which the student's result is right."""
    if np.ptp(pair.given.astype(float)) == 0 and pair.given.size > 1:
        return  # a constant result fits too many of these
    for words, changes in _changes(pair.case):
        if (result := pair.oracle(pair.case | changes)) is not None and pair.gives(
            result
        ):
            yield f"Your result is what the right code would give {words}."


def _changes(case: Case) -> Iterator[tuple[str, Case]]:
    for name, value in case.items():
        if isinstance(value, bool | np.bool_):
            yield f"with {name} the other way round", {name: not value}
        elif isinstance(value, int | np.integer):
            yield f"with {name} + 1", {name: value + 1}
            yield f"with {name} - 1", {name: value - 1}
            if value > 1:
                yield f"with {name} = 0, as if it were not used", {name: 0}
        elif isinstance(value, np.ndarray) and value.dtype == bool:
            yield f"with True and False exchanged in {name}", {name: ~value}
            yield f"if {name} were all True, as if not used", {name: value | True}
        elif np.asarray(value, object).ndim == 0 and not isinstance(value, float):
            continue
        elif (
            isinstance(value, float | np.ndarray)
            and np.asarray(value).dtype.kind == "f"
        ):
            yield f"with {name} = 0, as if it were not used", {name: value * 0}
            yield f"with {name} = 1, as if it were not used", {name: value * 0 + 1}
            if isinstance(value, float) and value:
                yield f"with 1 / {name} in place of {name}", {name: 1 / value}
                yield f"with 1 - {name} in place of {name}", {name: 1 - value}
                yield f"with the square of {name}", {name: value**2}
    for (a, first), (b, second) in itertools.combinations(case.items(), 2):
        if type(first) is type(second) and isinstance(first, int | float | np.ndarray):
            yield f"with {a} and {b} exchanged", {a: second, b: first}


def _factor(pair: Pair) -> float:
    """Return the one factor by which every value is off, or 0 if there is none."""
    if not pair.is_comparable or not pair.wanted.any():
        return 0
    wanted = pair.wanted.astype(float)
    peak = np.where(np.isfinite(wanted), abs(wanted), 0).argmax()
    factor = float(pair.given.flat[peak] / wanted.flat[peak])
    return factor if pair.gives(wanted * factor) else 0


def _scaled(pair: Pair) -> Iterator[str]:
    if not (factor := _factor(pair)):
        return
    if _close(factor, -1, pair):
        yield "Every value has the wrong sign."
    for words, size in _sizes(pair.case):
        for power, what in ((1, words), (0.5, f"the square root of {words}")):
            if _close(factor, size**power, pair):
                yield f"Every value is too large by a factor: {what}."
            if _close(factor, size**-power, pair):
                yield f"Every value is too small by a factor: {what}."
    if _close(factor, 1 / np.log(2), pair) or _close(factor, 1 / np.log(10), pair):
        yield "Every value is off as if by a logarithm with another base than e."


def _constant_factor(pair: Pair) -> Iterator[str]:
    if factor := _factor(pair):
        yield f"Every value is {factor:.4g} times the right one."


def _changing_factor(pair: Pair) -> Iterator[str]:
    if _factor(pair):
        yield "All values are off by one factor, which changes with the inputs."


def _sizes(case: Case) -> Iterator[tuple[str, float]]:
    for name, value in case.items():
        if isinstance(value, int | float) and value > 0:
            yield name, float(value)
        elif isinstance(value, np.ndarray) and value.size:
            for axis, words in _AXES.items():
                if value.ndim > max(-axis - 1, 0):
                    yield f"the size of {words} of {name}", float(value.shape[axis])
            yield f"the number of entries of {name}", float(value.size)


def _transformed(pair: Pair) -> Iterator[str]:
    if not pair.is_comparable:
        return
    wanted = pair.wanted.astype(float)
    for words, values in {
        "the square of": wanted**2,
        "the square root of": wanted**0.5,
        "the exponential of": np.exp(wanted),
        "the logarithm of": np.log(wanted),
        "1 divided by": 1 / wanted,
        "1 minus": 1 - wanted,
        "the absolute value of": abs(wanted),
        "cut down to a whole number, from": np.trunc(wanted),
    }.items():
        if pair.gives(values):
            yield f"Each value is {words} the right one."


def _constant_gap(pair: Pair) -> Iterator[str]:
    if not pair.is_comparable:
        return
    wanted = pair.wanted.astype(float)
    gap = (pair.given - wanted).flat[0]
    if gap and pair.gives(wanted + gap):
        yield f"Every value is {abs(gap):.4g} too {'large' if gap > 0 else 'small'}."


def _input_as_term(pair: Pair) -> Iterator[str]:
    if not pair.is_comparable:
        return
    wanted = pair.wanted.astype(float)
    for name, value in pair.case.items():
        if isinstance(value, np.ndarray) and value.dtype.kind == "f":
            if pair.gives(value):
                yield f"Your result is {name} itself, unchanged."
            if value.shape == wanted.shape and pair.gives(wanted - value):
                yield f"Your result lacks one term: {name} itself."
            if value.shape == wanted.shape and pair.gives(wanted + value):
                yield f"Your result has one term too many: {name} itself."


def _other_axis(pair: Pair) -> Iterator[str]:
    if not pair.is_comparable or pair.wanted.ndim < 2:
        return
    for total, words in ((1, "sum to 1"), (0, "have a mean of 0")):
        right, yours = pair.wanted.sum(-1) + 1, pair.given.sum(-1) + 1
        if _close(right, total + 1, pair) and not _close(yours, total + 1, pair):
            for axis, name in [*pair.axes[1:], (None, "the whole array")]:
                if _close(pair.given.sum(axis) + 1, total + 1, pair):
                    yield f"Your values {words} over {name}; they should over the last axis."


def _shifted(pair: Pair) -> Iterator[str]:
    for axis, name in pair.axes:
        if pair.given.ndim != pair.wanted.ndim:
            return
        given, wanted = (np.moveaxis(a, axis, 0) for a in (pair.given, pair.wanted))
        for words, mine, theirs in (
            ("lacks the first place", given, wanted[1:]),
            ("lacks the last place", given, wanted[:-1]),
            ("has one place too many at the start,", given[1:], wanted),
            ("has one place too many at the end,", given[:-1], wanted),
            ("is shifted one place later", given[1:], wanted[:-1]),
            ("is shifted one place earlier", given[:-1], wanted[1:]),
        ):
            varies = theirs.size > 1 and np.ptp(theirs.astype(float)) > 0
            if varies and mine.shape == theirs.shape and _close(mine, theirs, pair):
                yield f"It {words} along {name}."


def _partly_right(pair: Pair) -> Iterator[str]:
    if pair.given.shape != pair.wanted.shape or not pair.wanted.ndim:
        return
    wrong = wrong_entries(pair.given, pair.wanted, pair.tolerance)
    if not wrong.any():
        return
    is_square = wrong.ndim > 1 and wrong.shape[-1] == wrong.shape[-2] > 1
    if is_square and not (wrong & ~np.eye(wrong.shape[-1], dtype=bool)).any():
        yield "It is right except on the diagonal."
    for axis, name in pair.axes:
        rows = np.moveaxis(wrong, axis, 0).reshape(wrong.shape[axis], -1)
        places = np.asarray(rows.any(1))
        for words, rest in (
            ("except for the first place", places[1:]),
            ("except for the last place", places[:-1]),
            ("except for both ends", places[1:-1]),
        ):
            if rest.size and not rest.any():
                yield f"It is right {words} along {name}."
        if len(places) > 1 and not places[0] and places[1:].all():
            yield f"It is right only for the first place along {name}."
    for name, value in pair.case.items():
        if isinstance(value, np.ndarray) and value.shape == wrong.shape:
            for words, where in (
                ("negative", value < 0),
                ("positive", value > 0),
                ("0", value == 0),
            ):
                if (
                    value.dtype.kind == "f"
                    and not (wrong & ~where).any()
                    and not where.all()
                ):
                    yield f"It is wrong only where {name} is {words}."


def _reordered(pair: Pair) -> Iterator[str]:
    given, wanted = pair.given, pair.wanted
    as_many = given.size == wanted.size > 2 and wanted.dtype.kind == "f"
    if as_many and _close(np.sort(given, None), np.sort(wanted, None), pair):
        yield "The values are right, but in other places. Look at the order of the axes."


def _row_gap(pair: Pair) -> Iterator[str]:
    given, wanted = pair.given, pair.wanted
    if not pair.is_comparable or not wanted.ndim:
        return
    if pair.gives(wanted + (given - wanted)[..., :1]):
        yield "In each row, every value is off by the same amount."


def _row_factor(pair: Pair) -> Iterator[str]:
    given, wanted = pair.given, pair.wanted
    if not pair.is_comparable or not wanted.ndim:
        return
    factor = (given * wanted).sum(-1, keepdims=True) / (wanted**2).sum(
        -1, keepdims=True
    )
    if given.any() and pair.gives(wanted * np.nan_to_num(factor)):
        yield "Each row has the right proportions, but the wrong scale."


def _vague(pair: Pair) -> Iterator[str]:
    are_floats = pair.is_comparable and pair.wanted.dtype.kind == "f"
    if are_floats and not wrong_entries(pair.given, pair.wanted, 2e-3).any():
        yield "It is very nearly right. Is a small constant, or a rounding, different?"
    if pair.given.size > 1 and not pair.given.any():
        yield "Every value is 0."


# One case can fit these by chance.
WEAK_RULES = (_changed_argument, _partly_right)
# These choose a number to fit the result, so they fit any result of too few values.
FITTED_RULES = (
    _constant_gap,
    _constant_factor,
    _changing_factor,
    _row_gap,
    _row_factor,
)
# The most telling first.
RULES = (
    _arranged,
    _other_axis,
    _changed_argument,
    _transformed,
    _constant_gap,
    _input_as_term,
    _scaled,
    _constant_factor,
    _changing_factor,
    _shifted,
    _reordered,
    _row_gap,
    _row_factor,
    _partly_right,
    _vague,
)
