"""Commands under another locale, on a full disk, and with files in other encodings."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.commands import PROGRAM, ROOT, command, refusal, run

pytestmark = pytest.mark.slow
ASCII = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


def test_a_name_with_an_accent_is_marked_under_an_ascii_locale(tmp_path):
    (tmp_path / "in").mkdir()
    shutil.copy(ROOT / "solutions/00_warmup.ipynb", tmp_path / "in/Zoë.ipynb")
    command("grade", "in", "--chapter", 0, "--out", "out", env=ASCII, cwd=tmp_path)
    (sheet,) = (tmp_path / "out").glob("grades.csv")
    assert "Zoë" in sheet.read_text("utf-8")


def size_into(stdout, unbuffered=""):
    done = subprocess.run(
        [*PROGRAM, "size", "gpt2"],
        stdout=stdout,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
        check=False,
    )
    return done.returncode, done.stderr.decode().splitlines()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /dev/full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_full_disk_gets_one_line(unbuffered):
    with open("/dev/full", "wb") as full:
        status, (line,) = size_into(full, unbuffered)
    assert status == 2 and "No space left" in line


@pytest.mark.skipif(os.name == "nt", reason="Windows reports it as another error")
def test_a_pipe_that_nobody_reads_ends_the_command_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        assert size_into(pipe) == (1, [])


def test_a_command_names_the_encoding_and_a_refusal_stays_one_line(tmp_path):
    (path := tmp_path / "a.py").write_bytes("# König".encode("cp1252"))
    done = run("check", path, "--chapter", 0)
    (note,) = done.stderr.splitlines()
    assert done.returncode == 0 and "a.py" in note and "as Windows-1252" in note
    line = refusal("train", path, "--out", tmp_path / "out")
    assert "too short" in line and "as Windows-1252" in line
