"""What a browser must be told, to set a formula as TeX does."""

from minitransformer.teaching.pages.formulas import formula
from minitransformer.teaching.pages.markup import render


def test_a_formula_in_a_folded_question_is_set():
    html = render("<details><summary>Is $a &lt; b$?</summary>\n\nNo.\n\n</details>")
    assert "$" not in html and "<mo>&lt;</mo>" in html


def test_a_function_stands_apart_from_letters_but_not_from_its_bracket():
    assert '<mo lspace="0.17em" rspace="0.17em">cos' in formula(r"a\cos\theta")
    assert '<mo lspace="0" rspace="0">exp' in formula(r"a + \exp(b)")


def test_aligned_rows_become_a_table():
    mathml = formula(r"\begin{aligned} a &= b \\ c &= d \end{aligned}")
    assert mathml.count("<mtr>") == 2 and "&amp;" not in mathml


def test_a_script_letter_is_its_own_character():
    assert "ℒ" in formula(r"\mathcal L")
