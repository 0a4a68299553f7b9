import pytest

from minitransformer.grading.marking import mark_tasks
from minitransformer.grading.running.runner import Runner
from minitransformer.grading.tasks import TASKS
from tests.grading.sandboxes import nothing

ON_WINDOWS = {"trusted": True, "find_sandbox": nothing, "fork": False}


@pytest.fixture(
    scope="package",
    params=[
        pytest.param({}, id="as the platform does"),
        pytest.param(ON_WINDOWS, id="without fork", marks=pytest.mark.slow),
    ],
)
def runner(request):
    with Runner(**request.param) as shared:
        yield shared


@pytest.fixture
def feedback(runner):
    """feedback("softmax", cell, ...) marks one task, and returns what it says."""

    def mark(name, *cells):
        (result,) = mark_tasks([TASKS[name]], list(cells), runner)
        assert result.score == (
            result.max_score if result.feedback == "Correct." else 0
        )
        return result.feedback

    return mark
