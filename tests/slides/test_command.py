"""`minitransformer slides`, and what `download` fetches for it."""

import shutil
from pathlib import Path

import pytest
from huggingface_hub.constants import HF_HUB_CACHE

from minitransformer.errors import InputError
from minitransformer.teaching.lessons import find_lesson
from minitransformer.teaching.slides.deck import write_deck
from tests.commands import command, refusal, run


@pytest.fixture
def no_network(offline):
    return offline | {"NPM_CONFIG_REGISTRY": offline["HF_ENDPOINT"]}


@pytest.mark.parametrize("name", ["lesson.ipynb", "page.html"])
def test_a_file_that_is_no_deck_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        write_deck(find_lesson(0), tmp_path / name)
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("chapter", [-1, 99])
def test_a_missing_chapter_is_named(chapter):
    with pytest.raises(InputError, match=f"no chapter {chapter}"):
        find_lesson(chapter)


@pytest.mark.slow
def test_without_its_packages_the_command_says_how_to_get_them(no_network, tmp_path):
    line = refusal("slides", 0, "--out", tmp_path / "x.html", env=no_network)
    assert "reveal.js" in line and "minitransformer download" in line
    assert not (tmp_path / "x.html").exists()


@pytest.mark.slow
def test_without_the_model_an_explorer_is_its_picture(packages, no_network, tmp_path):
    shutil.copytree(Path(HF_HUB_CACHE, "npm"), Path(no_network["HF_HUB_CACHE"], "npm"))
    assert "reveal.js" in command("download", "--slides", env=no_network)
    write_deck(find_lesson(0), out := tmp_path / "x.html")  # a deck may be replaced
    result = run("slides", 2, "--out", out, env=no_network)
    assert result.returncode == 0 and "hub cannot be reached" in result.stderr
    deck = out.read_text("utf-8")
    assert 'alt="The attention explorer.' in deck and "Only a picture" in deck
