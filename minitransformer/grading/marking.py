"""From a student's cells to a mark for each task."""

import functools
from collections.abc import Iterator
from typing import Any

from minitransformer.grading.execution import Execution
from minitransformer.grading.feedback import Verdict, judge
from minitransformer.grading.oracles import Key, OracleFault, make_key
from minitransformer.grading.parsing import last_definitions, parse_cells
from minitransformer.grading.plain import pack
from minitransformer.grading.report import Mark
from minitransformer.grading.runner import Runner
from minitransformer.grading.task import Task
from minitransformer.grading.tasks import TASKS

PRACTICE_SEED = 0


def mark_tasks(
    tasks: list[Task],
    cells: list[str],
    runner: Runner,
    seed: int = PRACTICE_SEED,
    skip: dict[str, str] | None = None,
) -> list[Mark]:
    """`skip` gathers the statements that had to be stopped, to spare the next call."""
    execution = Execution(parse_cells(cells), runner, {} if skip is None else skip)
    keys, verdicts = {}, {}
    for index, task in enumerate(tasks):
        try:
            is_ours = TASKS.get(task.name) is task
            keys[index] = _our_key(task.name, seed) if is_ours else make_key(task, seed)
        except OracleFault as fault:
            verdicts[index] = Verdict(str(fault), unmarked=True)
    verdicts |= _judge_all(keys, execution)
    return [_mark(task, verdicts[index]) for index, task in enumerate(tasks)]


@functools.lru_cache(32)
def _our_key(name: str, seed: int) -> Key:
    """Made once for a whole class."""
    return make_key(TASKS[name], seed)


def _judge_all(keys: dict[int, Key], execution: Execution) -> dict[int, Verdict]:
    definitions = last_definitions(execution.pieces)

    def attempt(indexes: list[int], **how: Any) -> dict[int, Verdict]:
        results = execution.run({i: _job(keys[i]) for i in indexes}, **how)
        return {i: judge(keys[i], results[i], definitions) for i in indexes}

    def by_loan(indexes: list[int]) -> Iterator[tuple[list[int], dict[str, Any]]]:
        for lent in {keys[index].task.builds_on for index in indexes}:
            group = [i for i in indexes if keys[i].task.builds_on == lent]
            yield group, {"lenient": True, "lent": lent}

    # First exactly as Jupyter would: whatever passes there, passes.
    verdicts = attempt(list(keys))
    # Then with help: right answers to the earlier tasks, and the rest of broken cells.
    failed = [
        index
        for index, verdict in verdicts.items()
        if verdict.fault and (execution.had_errors or keys[index].task.builds_on)
    ]
    for group, how in by_loan(failed):
        for index, helped in attempt(group, **how).items():
            # Their earlier answers may take arguments that our right ones do not.
            misfit = (
                "unexpected keyword" in helped.fault or " given, at:" in helped.fault
            )
            if not helped.fault or not (verdicts[index].unmarked or misfit):
                verdicts[index] = helped
    # Last, with the marks settled, look for the line where an unknown mistake lies.
    unknown = [index for index, verdict in verdicts.items() if verdict.wants_repair]
    for group, how in by_loan(unknown):
        jobs = {i: _job(keys[i]) | _expected(keys[i], verdicts[i]) for i in group}
        for index, events in execution.run(jobs, **how).items():
            verdicts[index] = verdicts[index].with_repair(events)
    return verdicts


def _job(key: Key) -> dict[str, Any]:
    task = key.task
    return {
        "name": task.name,
        "prediction": task.cases is None,
        "forbidden": task.forbidden,
        "tensors": task.torch,
        "gradients": task.gradients,
        "driver": task.driver is not None,
        "cases": [[pack(each) for each in case.values()] for case in key.cases if case],
    }


def _expected(key: Key, verdict: Verdict) -> dict[str, Any]:
    return {
        "expected": pack(key.expected),
        "tolerance": key.task.tolerance,
        "integers": key.task.integers,
        "failing": verdict.failing,
    }


def _mark(task: Task, verdict: Verdict) -> Mark:
    if not verdict.fault:
        return Mark(task.name, task.points, task.points, "Correct.")
    return Mark(
        task.name,
        0,
        task.points,
        verdict.feedback(),
        pack(verdict.case) if verdict.case else None,
        verdict.cause,
        verdict.unmarked,
    )
