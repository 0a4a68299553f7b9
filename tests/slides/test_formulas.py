"""Formulas reach the browser as text, which KaTeX then sets."""

from minitransformer.teaching.pages.formulas import FORMULA
from minitransformer.teaching.pages.markup import render


def test_a_formula_in_a_folded_question_is_marked():
    html = render("<details><summary>Is $a &lt; b$?</summary>\n\nNo.\n\n</details>")
    assert "$" not in html and FORMULA.findall(html) == ["a &lt; b"]


def test_formulas_side_by_side_are_separate_but_aligned_rows_stay_together():
    assert FORMULA.findall(render(r"$$a \qquad b$$")) == ["a ", "b"]
    aligned = render(r"$$\begin{aligned} a \quad b \end{aligned}$$")
    assert len(FORMULA.findall(aligned)) == 1


def test_markup_in_a_formula_stays_text():
    html = render("$<b>$\n\n$$<i>$$")
    assert [each.strip() for each in FORMULA.findall(html)] == [
        "&lt;b&gt;",
        "&lt;i&gt;",
    ]
