import pytest

from minitransformer.errors import InputError
from minitransformer.teaching.classroom.gradebook import read_gradebook
from minitransformer.teaching.classroom.sheets import read_score
from tests.classroom.classes import SOLVED, folder


def book(tmp_path, text):
    return folder(tmp_path, {"book.csv": text}) / "book.csv"


@pytest.mark.parametrize(
    ("cell", "possible", "mark"),
    [
        ("10", 10, "."),
        ("10.00", 10, "."),
        ("12,50", 12.5, ","),
        ("1,000.00", 1000, "."),
        ("1.000,00", 1000, ","),
        ("1\u202f000,00", 1000, ","),
        ("1\xa0000,00", 1000, ","),
        ("1'000.00", 1000, "."),
        ("1’000.00", 1000, "."),
        ("1,00,000.00", 100_000, "."),
        ("١٬٠٠٠٫٥٠", 1000.5, "٫"),
        ("\xa010.00\xa0", 10, "."),
        ("١٠٫٠٠", 10, "٫"),
    ],
)
def test_points_possible_is_read_in_any_locale(tmp_path, cell, possible, mark):
    text = f'Student,ID,Hw (1)\nPoints Possible,,"{cell}"'
    found = read_gradebook(book(tmp_path, text), None)
    assert (found.possible, found.decimal_mark) == (possible, mark)


UNCLEAR = "1,000", "1.000", "1,0,0", "1 0", "nan", "1e3", "-5"


@pytest.mark.parametrize(
    "row", [*(f'Points Possible,,"{cell}"' for cell in UNCLEAR), "Puntos posibles,,10"]
)
def test_unclear_points_are_refused(tmp_path, row):
    with pytest.raises(InputError, match="out of"):
        read_gradebook(book(tmp_path, f"Student,ID,Hw (1)\n{row}"), None)


def test_a_score_is_read_only_if_one_of_its_meanings_is_in_range():
    cells = "1,250", "1.25", ",5", "2", "0"
    assert [read_score(cell, 2, "here") for cell in cells] == [1.25, 1.25, 0.5, 2, 0]
    with pytest.raises(InputError, match="may mean 1250 or 1.25"):
        read_score("1,250", 2000, "here")


def test_a_second_column_of_ids_is_never_taken_for_canvass(marker, hand_in, tmp_path):
    text = "Id,Student,ID,Hw (1)\n,Points Possible,,10\n1,B,2,\n2,A,1,\n"
    hand_in({"a_1_10_x.ipynb": SOLVED}, "--gradebook", book(tmp_path, text))
    filled = (tmp_path / "out/gradebook.csv").read_text("utf-8")
    assert filled.endswith("1,B,2,\n2,A,1,10\n")
    with pytest.raises(InputError, match="two columns 'ID'"):
        read_gradebook(book(tmp_path, text.replace("Id", "ID")), None)


def test_totals_are_scaled_wherever_the_columns_are(marker, hand_in, tmp_path):
    text = "ID,Student,Hw (1)\n,\xa0 Points\xa0Possible,10.00\n1,A,\n"
    hand_in({"a_1_10_x.ipynb": SOLVED}, "--gradebook", book(tmp_path, text))
    assert (tmp_path / "out/gradebook.csv").read_text("utf-8").endswith("1,A,10\n")
