"""Deciding whether two values are the same."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy import ndarray as Array

Place = tuple[Any, ...]  # the keys and indexes that lead to one part of a result

_SHARE = 0.01  # of the largest right value: the most that an absolute error may be
_ROUNDING = 1 + 1e-9  # so that a value at the very edge of a tolerance is inside it


def same(actual: Any, expected: Any, tolerance: float, exact_ints: bool = True) -> bool:
    """Compare by value. A list may stand for an array; nothing is broadcast."""
    if isinstance(expected, str | bytes) or expected is None:
        return isinstance(actual, type(expected)) and actual == expected
    if isinstance(expected, dict):
        return (
            isinstance(actual, dict)
            and actual.keys() == expected.keys()
            and all(same(actual[k], expected[k], tolerance, exact_ints) for k in actual)
        )
    wanted, given = numbers(expected), numbers(actual)
    if wanted is not None:
        if given is None or given.shape != wanted.shape:
            return False
        if (wanted.dtype == bool) != (given.dtype == bool):
            return False
        is_exact = wanted.dtype.kind in ("biu" if exact_ints else "b")
        # A whole number that was worked out in floats may be off by their rounding.
        slack = min(tolerance, 1e-12) if is_exact else tolerance
        return np.allclose(given, wanted, rtol=slack, atol=slack, equal_nan=True)
    return (
        isinstance(actual, list | tuple)
        and isinstance(expected, list | tuple)
        and len(actual) == len(expected)
        and all(
            same(a, e, tolerance, exact_ints)
            for a, e in zip(actual, expected, strict=True)
        )
    )


def parts(
    actual: Any, expected: Any, place: Place = ()
) -> Iterator[tuple[Place, Array, Array]]:
    """Yield the arrays of two values that are `same`, side by side."""
    wanted, given = numbers(expected), numbers(actual)
    if isinstance(expected, dict):
        for key in expected:
            yield from parts(actual[key], expected[key], (*place, key))
    elif isinstance(expected, tuple) or (isinstance(expected, list) and wanted is None):
        for index, item in enumerate(expected):
            yield from parts(actual[index], item, (*place, index))
    elif wanted is not None and given is not None:
        yield place, given, wanted


def largest(values: Any) -> float:
    """Return the largest absolute value that is finite."""
    sizes = np.abs(np.asarray(values, float))
    return float(sizes[np.isfinite(sizes)].max(initial=0))


def absolute_tolerance(tolerance: float, size: float) -> float:
    """Shrink a tolerance for results of this size, so that 0 is not near to them."""
    return tolerance if is_zero(size) else min(tolerance, max(tolerance, _SHARE) * size)


def is_zero(size: float) -> bool:
    """Say whether this is 0, or what float64 leaves of a 0, as in cos(pi / 2)."""
    return size == 0 or 1e-18 < size < 1e-14


def wrong_entries(given: Array, wanted: Array, tolerance: float) -> Array:
    """Return True where two arrays of one shape differ."""
    slack = absolute_tolerance(tolerance, largest(wanted))
    return ~np.isclose(given, wanted, tolerance, slack)


def is_near(given: Array, wanted: Array, tolerance: float, absolute: float) -> bool:
    """Say whether each entry is within the tolerances, or is the right one rounded.

    Rounding may move an entry by `tolerance`, but may not leave zeros alone.
    """
    given, wanted = given.astype(float), wanted.astype(float)
    near = np.isclose(given, wanted, tolerance * _ROUNDING, absolute, equal_nan=True)
    if near.all() or not given.any():
        return bool(near.all())
    given, error = given[~near], abs(given[~near] - wanted[~near])
    rounded = np.zeros(given.shape, bool)
    for decimals in range(16):
        is_short = np.isclose(given, given.round(decimals), 1e-12, 0)
        rounded |= is_short & (error <= min(tolerance, 10**-decimals / 2) * _ROUNDING)
    return bool(rounded.all())


def has_floats_for_integers(actual: Any, expected: Any) -> bool:
    """Say whether a value that equals the expected one has floats for its integers."""
    if isinstance(expected, dict):
        return any(
            has_floats_for_integers(actual[key], expected[key]) for key in actual
        )
    if isinstance(expected, list | tuple):
        return any(map(has_floats_for_integers, actual, expected))
    wanted, given = numbers(expected), numbers(actual)
    if wanted is None or given is None or not wanted.size:
        return False
    return wanted.dtype.kind in "iu" and given.dtype.kind == "f"


def numbers(value: Any) -> Array | None:
    """Return the value as an array of numbers, if it is one."""
    try:
        array = np.asarray(value)
        if array.dtype == object and all(type(x) in (int, float) for x in array.flat):
            array = array.astype(float)  # it holds an integer of over 64 bits
    except (ValueError, OverflowError):  # it is ragged, or too large for a float
        return None
    return array if array.dtype.kind in "biuf" else None
