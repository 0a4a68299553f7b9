"""From cells to slides."""

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from minitransformer.errors import InputError
from minitransformer.teaching.slides.deck import make_slides


def cell(source, slide_type, output=None, **more):
    metadata = {"slideshow": {"slide_type": slide_type, **more}}
    if output is None:
        return new_markdown_cell(source, metadata=metadata)
    outputs = [new_output("stream", text=output)]
    return new_code_cell(source, metadata=metadata, outputs=outputs)


@pytest.fixture
def slides(tmp_path):
    def make(*cells):
        nbformat.write(new_notebook(cells=cells), tmp_path / "lesson.ipynb")
        return make_slides(tmp_path / "lesson.ipynb")[0]

    return make


def texts(slide):
    return [piece.text.strip() for piece in slide.pieces]


def test_a_long_cell_gives_its_formula_and_the_prose_goes_to_the_notes(slides):
    (slide,) = slides(cell("## Sums\n\nSome prose.\n\n$$a + b$$", "slide"))
    assert (slide.heading, texts(slide)) == ("Sums", ["$$a + b$$"])
    assert "Some prose." in "".join(slide.notes)


def test_show_picks_whole_sentences(slides):
    source = "One. Su et al. (2021) set `x. Y` to $0. 5$, e.g. here. **No. Yes.** Last."
    (slide,) = slides(cell(source, "slide", show=["Su et", "**No"]))
    assert texts(slide) == [source[5:-19], "**No. Yes.**"]


def test_show_cannot_name_what_the_lesson_no_longer_says(slides):
    with pytest.raises(InputError, match="lesson.ipynb, cell 1: .*'Gone'"):
        slides(cell("Here.", "slide", show=["Gone"]))


def test_a_prediction_hides_its_heading_and_all_that_follows_its_code(slides):
    (slide,) = slides(
        cell("## It is four\n\n**Predict:** how much? Then run it.", "slide"),
        cell("x = 2\nprint(x + x)", "-", output="4", show=["print", "output"]),
        cell("y = 4", "-", output="", show=["y ="]),
    )
    assert slide.heading == "Predict"
    assert texts(slide) == ["How much?", "print(x + x)", "output", "y = 4"]
    assert [piece.step for piece in slide.pieces] == [False, False, True, True]


def test_what_finds_no_room_goes_on_under_the_same_heading(slides):
    long = cell("print(x)", "-", output="line\n" * 15)
    made = slides(cell("## Rows", "slide"), long, cell("x", "-", output="y\n" * 15))
    assert [(each.heading, len(each.pieces)) for each in made] == [("Rows", 1)] * 2


def test_an_output_stays_text(slides):
    (slide,) = slides(cell("x", "slide", output="<script>"))
    assert "&lt;script&gt;" in slide.pieces[0].html
