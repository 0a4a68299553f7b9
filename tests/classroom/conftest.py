import itertools

import pytest

from minitransformer.grading.feedback.report import Mark
from minitransformer.teaching.classroom import batch
from tests.classroom.classes import grade, zipped


@pytest.fixture
def marker(monkeypatch):
    """Marks without running anything: full points for each task that is attempted."""

    def mark(submission, tasks, runner, seed):
        done = submission.attempted([task.name for task in tasks])
        mark.seeds.append(seed)
        mark.calls.append([task.name for task in tasks])
        return [
            Mark(t.name, 0, t.points, "The disk is full.", unmarked=True)
            if t.name in mark.failing
            else Mark(t.name, t.points * (t.name in done), t.points, "")
            for t in tasks
        ]

    mark.calls, mark.seeds, mark.failing = [], [], set()
    monkeypatch.setattr(batch, "mark_submission", mark)
    return mark


@pytest.fixture
def hand_in(tmp_path):
    numbers = itertools.count()

    def hand_in(files, *options, out="out", status=0):
        source = zipped(tmp_path / f"{next(numbers)}.zip", files)
        return grade(source, tmp_path / out, *options, status=status)

    return hand_in
