"""Which numbers pass, and what is claimed of those that fail."""

import math

import numpy as np
import pytest

from minitransformer.grading.feedback.comparing import largest, parts
from minitransformer.grading.feedback.oracles import make_key
from minitransformer.grading.task import Task
from minitransformer.grading.tasks import TASKS
from tests.grading.test_tasks import verdict


def predicted(right, given, **rules):
    task = Task(name="x", points=1, oracle=lambda: right, **rules)
    return verdict(make_key(task, 0), lambda: given).fault


def answered(oracle, answer, inputs, **rules):
    cases = [{"x": each} for each in inputs]
    task = Task(name="f", points=1, cases=lambda rng: cases, oracle=oracle, **rules)
    return verdict(make_key(task, 0), answer).fault


@pytest.mark.parametrize(
    ("right", "tolerance", "passing", "failing"),
    [
        (0.0007, 0.005, [0.0007, 0.000701], [0, -0.003, 0.003, 0.0008, -0.0007]),
        (0.000683, 0.005, [0.00068, 0.0007], [0.0006, 0.004]),
        (1 / 3, 0.005, [0.33, 0.333, 0.334], [0.3, 0.34, 0.338]),
        (0.125, 0.005, [0.12, 0.13], [0.1, 0.129]),
        (84_934_656, 0.005, [84_900_000, 8.5e7], [84_000_000]),
        (84_934_656, 1e-6, [84_934_656.0], [84_934_657]),
        (84 * 10**21, 1e-6, [8.4e22, 84 * 10**21], [8.5e22]),
        (100.0, 0.02, [98, 102], [97.9]),
        (3e-9, 1e-6, [3e-9], [0, 4e-9]),
        (2.0**-80, 0.005, [8.27e-25], [0]),
        (math.cos(math.pi / 2), 0.005, [0], [0.003]),
        ([0.9993, 0.0007], 0.005, [[1, 0], [0.999, 0.001]], [[1, -0.003]]),
        (True, 2, [True], [False]),
    ],
)
def test_a_prediction_passes_if_it_is_near_or_rounded(
    right, tolerance, passing, failing
):
    for given in passing + failing:
        fault = predicted(right, given, tolerance=tolerance)
        assert bool(fault) == (given in failing), given


@pytest.mark.parametrize("rules", [{}, {"tolerance": 0.005}, {"torch": True}], ids=str)
def test_zero_does_not_pass_for_a_function_whose_results_are_tiny(rules):
    def fault(answer):
        inputs = [np.array([1.0, 2.0]), np.array([3.0, -1.0, 0.5])]
        return answered(lambda x: (x, x * 1e-8), answer, inputs, **rules)

    assert fault(lambda x: (x, np.float32(x) / 1e8)) == ""
    assert fault(lambda x: (x, x * 0)).startswith("Part 2 of your 2 is wrong")
    assert "3 times the right one" in fault(lambda x: (x, x * 3e-8))


def test_a_functions_integer_is_exact_unless_the_tolerance_can_only_mean_it():
    def off_by_one(oracle, **rules):
        return answered(oracle, lambda x: oracle(x + 1), [50_000], **rules)

    assert not off_by_one(lambda x: x, tolerance=0.005)
    assert off_by_one(lambda x: x, torch=True)
    assert off_by_one(lambda x: x, tolerance=0.005, integers=True)
    assert off_by_one(lambda x: (x, np.ones(2)), tolerance=0.005)


def scaled(value, factor):
    if isinstance(value, dict):
        return {key: scaled(item, factor) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(scaled(item, factor) for item in value)
    return value * factor if np.asarray(value).dtype.kind in "iuf" else value


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_no_task_of_the_course_passes_zero_or_a_near_miss(task):
    key = make_key(task, 0)
    arrays = [array for each in key.expected for _, _, array in parts(each, each)]
    kinds = {array.dtype.kind for array in arrays if largest(array)}
    factors = [0, 1.03] if "f" in kinds else [0, 1.001] if "i" in kinds else []
    assert factors or kinds <= {"b"}
    for factor in factors:
        assert verdict(key, lambda *a, f=factor: scaled(task.oracle(*a), f)).fault


@pytest.mark.parametrize(
    ("oracle", "answer"),
    [
        (lambda x: x, lambda x: x**3 + 0.7),
        (lambda x: np.array([x]), lambda x: np.array([x**3 + 0.7])),
        (lambda x: np.array([0, x]), lambda x: np.array([0, x**3 + 0.7])),
        (lambda x: np.full(3, x), lambda x: np.full(3, x**3 + 0.7)),
        (lambda x: np.diag([x, 2 * x]), lambda x: np.diag([x**3 + 0.7, x + 9])),
        (lambda x: 2.0, lambda x: 7.3),
        (lambda x: x > 3, lambda x: x > 9),
    ],
    ids=["number", "array", "zeros", "constant", "rows", "repeated", "boolean"],
)
def test_no_claim_is_made_that_any_number_would_fit(oracle, answer):
    fault = answered(oracle, answer, [2.5, 3.5, 6.1])
    claims = "factor", "times", "too large", "same amount", "proportions", "exchanged"
    assert fault and not any(claim in fault for claim in claims)


def test_one_factor_in_several_single_numbers_is_named():
    assert "2.5 times" in answered(lambda x: x, lambda x: 2.5 * x, [1.1, 3.5, 6.1])


@pytest.mark.parametrize(
    ("name", "given", "said"),
    [
        ("cell_after_ten", 8 * 0.1**10, "keeps nine tenths"),
        ("candidates_tried", 288, "450 steps"),
    ],
)
def test_a_known_wrong_prediction_is_named_without_its_decimals(name, given, said):
    assert said in verdict(make_key(TASKS[name], 0), lambda: given).fault


def test_a_hint_on_a_prediction_is_not_one_that_any_number_would_get():
    assert "whole factor" not in predicted(1, 7) + predicted(7, 1)
    assert "whole factor" in predicted(7, 21)
    assert "wrong order" not in predicted([1e-5, 2e-5], [5e-5, 7e-5])
