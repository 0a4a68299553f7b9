import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from minitransformer import text
from minitransformer.errors import InputError

CLEAN = "Le café était fermé, alors nous sommes allés à côté.\nC'était très bien.\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_as_windows_saves_it_reads_like_the_clean_one(
    tmp_path, encoding, line_end
):
    (tmp_path / "f.txt").write_bytes(CLEAN.replace("\n", line_end).encode(encoding))
    assert text.read_corpus(tmp_path / "f.txt") == CLEAN


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "Cannot read"), (b" \n", "is empty"), (bytes(range(256)), "not a text")],
)
def test_a_file_without_text_is_refused(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "f.txt").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        text.read_corpus(tmp_path / "f.txt")


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("König".encode(), None),
        ("König".encode("utf-8-sig"), None),
        ("König".encode("utf-16"), "UTF-16"),
        ("König".encode("cp1252"), "Windows-1252"),
    ],
)
def test_any_encoding_but_utf8_is_named(tmp_path, caplog, content, named):
    (tmp_path / "f.txt").write_bytes(content)
    text.read_corpus(tmp_path / "f.txt")
    assert f"read as {named}" in caplog.text if named else not caplog.text


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("天下大势，分久必合，合久必分。\n".encode("gbk") * 50, 1),
        ("Все счастливые семьи похожи друг на друга.\n".encode("cp1251") * 50, 1),
        (CLEAN.encode() * 50 + b"\xff" + CLEAN.encode(), 101),
        (b"To be, or not to be.\n" * 900 + "Zoë’s caf".encode() + b"\xe9", 901),
        ("König ö".encode()[:-1], 1),
    ],
    ids=["GBK", "Windows-1251", "a stray byte", "one in English", "cut off"],
)
def test_a_text_that_would_be_misread_is_refused_by_its_line(tmp_path, content, line):
    (tmp_path / "f.txt").write_bytes(content)
    with pytest.raises(InputError, match=f"line {line} is not valid UTF-8"):
        text.read_corpus(tmp_path / "f.txt")


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.text(st.characters(min_codepoint=1, codec="utf-8", exclude_characters="\r")))
def test_utf8_is_never_taken_for_something_else(tmp_path_factory, sample):
    path = tmp_path_factory.getbasetemp() / "sample.txt"
    path.write_bytes(f"x{sample}".encode())
    assert text.read_corpus(path) == f"x{sample}"


def test_padding_marks_the_real_tokens():
    ids, mask = text.pad([[5, 0, 7], [8]])
    assert ids.tolist() == [[5, 0, 7], [8, 0, 0]]
    assert mask.tolist() == [[True, True, True], [True, False, False]]
