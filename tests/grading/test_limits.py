import time

import psutil
import pytest

from minitransformer.grading.marking import mark_tasks
from minitransformer.grading.running import limits
from minitransformer.grading.tasks import TASKS
from tests.grading.answers import ATTENTION, SOFTMAX, WINDOW, softmax_after
from tests.grading.runners import also_without_fork

THREE = [TASKS[name] for name in ("softmax", "attention", "window_mask")]


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("x = = 1", "SyntaxError"),
        ("1 / 0", "ZeroDivisionError"),
        ("while True: pass", "Does every loop end?"),
        ("import sys; sys.exit(0)", "sys.exit"),
        ("import os; os._exit(0)", "ended Python"),
        ("import os; os.abort()", "crashed Python"),
        ("input('?')", "input()"),
        ("while True: print('x' * 1000)", "printed over"),
        ("hog = [np.ones(10**7) for _ in range(40)]", "memory"),
        ("np.ones(10**15)", "MemoryError"),
        ("softmax(scores)", "RecursionError"),
    ],
)
@also_without_fork
@pytest.mark.slow
def test_an_accident_costs_only_its_own_task_and_says_why(
    runner, monkeypatch, line, why
):
    monkeypatch.setattr(limits, "MEMORY_BYTES", 200_000_000)
    monkeypatch.setattr(limits, "CPU_SECONDS", 0.5 if "pass" in line else 3)
    marks = mark_tasks(THREE, [softmax_after(line) + ATTENTION + WINDOW], runner)
    assert [mark.score > 0 for mark in marks] == [False, True, True]
    assert why.lower() in marks[0].feedback.lower()


@also_without_fork
def test_code_that_waits_forever_is_stopped(feedback, monkeypatch):
    monkeypatch.setattr(limits, "WAITING_SECONDS", 0.5)
    assert "not finished" in feedback(
        "softmax", softmax_after("import time; time.sleep(99)")
    )


@also_without_fork
@pytest.mark.slow
def test_a_hang_outside_any_function_is_placed_there(feedback, monkeypatch):
    monkeypatch.setattr(limits, "CPU_SECONDS", 0.3)
    said = feedback("softmax", "n = [0 for _ in iter(int, 1) if 0]", softmax_after("n"))
    assert "outside your functions" in said


@pytest.mark.parametrize(
    "forged",
    [
        '{"score": 2}',
        '["Called", {"value": {"array": ["O", [1], [1]]}}]',
        '["BrokeRule", {"reason": ""}]',
        '["TaskBegan", {"index": []}]',
        '["Finished", {}]',
        "[1]",
        "{",
    ],
)
def test_forged_results_earn_nothing(feedback, forged):
    line = (
        f"open('events.jsonl', 'a').write({forged!r} + '\\n'); import os; os._exit(0)"
    )
    assert feedback("softmax", softmax_after(line)) != "Correct."


@also_without_fork
def test_no_child_process_outlives_its_attempt(feedback):
    start = "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)'])"
    line = f"import subprocess, sys; raise ValueError({start}.pid)"
    pid = int(feedback("softmax", softmax_after(line)).split()[1].rstrip(","))
    for _ in range(100):  # a kill takes a moment
        states = [
            p.info["status"] for p in psutil.process_iter(["status"]) if p.pid == pid
        ]
        if states in ([], [psutil.STATUS_ZOMBIE]):
            return
        time.sleep(0.05)
    pytest.fail("the child is still running")


@pytest.mark.parametrize(
    "trace",
    [
        "AXIS = 0",
        "np.exp = np.sin",
        "np.seterr(all='raise')",
        "import builtins; builtins.len = None",
        "%%writefile mine.py\nAXIS = 0",
    ],
)
@also_without_fork
def test_one_students_code_leaves_nothing_to_the_next(feedback, trace):
    feedback("softmax", trace, "import mine", SOFTMAX)
    fresh = (
        "assert len('') == 0 and 'AXIS' not in globals(); import mine; assert mine.AXIS"
    )
    cells = "%%writefile mine.py\nAXIS = -1", softmax_after(fresh)
    assert feedback("softmax", *cells) == "Correct."
