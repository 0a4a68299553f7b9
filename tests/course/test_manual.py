"""The Python code in the manual runs, a page at a time, from top to bottom."""

import re
from dataclasses import replace

import pytest

from minitransformer import pytorch, text
from minitransformer.checkpoints.hub import REVISIONS
from minitransformer.presets import PRESETS
from tests.commands import ROOT

PAGES = {
    page.name: "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
}


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    """Work in a folder where each of the course's models is a tiny one of that name."""
    monkeypatch.chdir(tmp_path)
    model = pytorch.build(replace(PRESETS["tiny"], vocab_size=256, depth=1), seed=0)
    for name in REVISIONS:
        pytorch.save(model, name, text.BPE([]))


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.slow
def test_the_code_of_a_page_runs(page, stand_ins, capsys):
    exec(compile(PAGES[page], page, "exec"), {"__name__": "page"})
    if page == "extending.md":
        assert "MeanMixer" in capsys.readouterr().out  # in the refusal of `save`
        assert pytorch.load("standard").config.width == 32
