import numpy as np
import pytest

from minitransformer.grading.events import Called, TaskResult
from minitransformer.grading.feedback.oracles import Raised, call, make_key
from minitransformer.grading.feedback.verdicts import earns_marks, judge
from minitransformer.grading.plain import pack
from minitransformer.grading.task import Task
from minitransformer.grading.tasks import CHAPTERS, TASKS


def calls(key, function):
    """Return the events of an answer that behaves as the function does."""
    results = [call(function, case) for case in key.cases]
    return [
        Called(error=each.error) if isinstance(each, Raised) else Called(pack(each))
        for each in results
    ]


def verdict(key, function):
    return judge(key, TaskResult(calls(key, function)), {})


def in_float32(function):
    def narrow(value):
        is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f"
        return value.astype(np.float32) if is_float else value

    return lambda *arguments: narrow(function(*map(narrow, arguments)))


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
@pytest.mark.parametrize(
    "seeds", [range(1), pytest.param(range(1, 30), marks=pytest.mark.slow)], ids=len
)
def test_each_misconception_fails_with_its_own_message_on_any_seed(task, seeds):
    assert len(task.misconceptions) >= 2
    for seed in seeds:
        key = make_key(task, seed)
        assert verdict(key, task.oracle).fault == "", seed
        assert verdict(key, in_float32(task.oracle)).fault == "", seed
        for message, wrong in task.misconceptions.items():
            assert verdict(key, wrong).fault.endswith(message), seed
            assert not earns_marks(key, calls(key, in_float32(wrong))), (seed, message)
        if task.buggy:
            assert not verdict(key, task.buggy).attempted


ODD = [None, True, 0, 10**400, np.nan, "a", b"", [], [[]], [[1], 2], (None, None), {}]
ODD += [np.ones((2, 3, 1, 2), kind) for kind in (bool, np.uint8, np.float16)] + [{1: 2}]


def spoiled(right):
    """Yield results of the wrong kind, and ones that are nearly of the right kind."""
    yield from ODD
    if isinstance(right, dict):
        yield from (dict.fromkeys(right, each) for each in ODD)
    elif isinstance(right, tuple):
        yield from ((each, *right[1:]) for each in spoiled(right[0]))
    elif isinstance(right, np.ndarray):
        yield from (
            right > 0,
            right * 0,
            right * 1.5,
            right * -np.inf,
            right.ravel()[:0],
        )
        yield from (right[None], right.T, right.ravel()[:1], right.tolist())


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_any_result_gets_a_verdict_in_twelve_lines(task):
    key = make_key(task, 0)
    with np.errstate(all="ignore"):
        kinds = list(zip(*map(spoiled, key.expected), strict=False))
    for results in kinds:
        events = [Called(pack(each)) for each in results]
        assert len(judge(key, TaskResult(events), {}).feedback().splitlines()) < 12


def test_a_diagnosis_ends_though_the_oracle_would_not():
    def digits(number, base):
        count = 0
        while number:  # for ever, with a base of 1
            number, count = number // base, count + 1
        return count

    cases = [{"number": number, "base": 2} for number in (5, 70)]
    task = Task(name="digits", points=1, cases=lambda rng: cases, oracle=digits)
    assert verdict(make_key(task, 0), lambda number, base: number).fault


@pytest.mark.parametrize("chapter", CHAPTERS.values(), ids=CHAPTERS)
def test_a_chapter_has_four_to_seven_tasks_with_a_bug_hunt_and_pytorch(chapter):
    assert 4 <= len(chapter.tasks) <= 7
    assert any(task.torch for task in chapter.tasks)
    assert any(task.buggy for task in chapter.tasks)
    assert sorted(chapter.earlier) == list(range(1, chapter.version))
    for tasks in (chapter.tasks, *chapter.earlier.values()):
        names = [task.name for task in tasks]
        for index, task in enumerate(tasks):
            assert TASKS[task.name] is task  # no other chapter uses the name
            assert set(task.builds_on) <= set(names[:index])
