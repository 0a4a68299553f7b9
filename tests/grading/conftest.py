import pytest

from minitransformer.grading.marking import mark_tasks
from minitransformer.grading.running.runner import Runner
from minitransformer.grading.tasks import TASKS
from tests.commands import shared_runner
from tests.grading.sandboxes import nothing


@pytest.fixture(scope="session")
def runner_without_fork():
    """A Runner as on Windows: with no sandbox, and one process for job after job."""
    with Runner(trusted=True, find_sandbox=nothing, fork=False) as runner:
        yield runner


@pytest.fixture
def runner(request):
    """This platform's Runner, unless the mark `also_without_fork` asks for the other."""
    if getattr(request, "param", None) == "without fork":
        yield request.getfixturevalue("runner_without_fork")
    else:
        with shared_runner() as shared:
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
