"""Every lesson's slide metadata, without a browser."""

import nbformat
import pytest

from minitransformer.teaching.slides.cells import TYPES, passages
from tests.commands import ROOT

LESSONS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def cells_of(lesson):
    return nbformat.reader.reads(lesson.read_text("utf-8")).cells


def test_every_cell_of_a_lesson_has_a_slide_type():
    untyped = [
        (lesson.name, index)
        for lesson in LESSONS
        for index, cell in enumerate(cells_of(lesson))
        if cell.metadata.get("slideshow", {}).get("slide_type") not in TYPES
    ]
    assert LESSONS and untyped == []


@pytest.mark.slow
@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_slides_show_what_they_name_and_every_prediction_and_answer(lesson):
    cells = cells_of(lesson)
    kinds = [p.kind for cell in cells for each in passages(cell) for p in each.shown]
    prose = "".join(cell.source for cell in cells if cell.cell_type == "markdown")
    assert kinds.count("prediction") == prose.count("**Predict") > 0
    assert kinds.count("answer") == prose.count("<details>")
