import pytest

from minitransformer.checkpoints.hub import DEFAULT_MODEL
from minitransformer.text import SENTENCE
from minitransformer.viz.explorer.reading import Reader
from minitransformer.viz.explorer.scene import open_scene
from tests.commands import command
from tests.downloads import fetch
from tests.viz.common import MALFORMED


@pytest.fixture
def open_page(browser, minilm, tmp_path):
    problems, path = [], tmp_path / "x.html"

    def load(*arguments, **options):
        command("attend", *arguments, "--out", path)
        page = browser.new_page(**options)
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("console", problems.append)
        page.on("request", lambda r: r.url == path.as_uri() or problems.append(r.url))
        page.goto(path.as_uri())
        return page

    yield load
    for context in browser.contexts:
        context.close()
    assert problems == []


@pytest.fixture(scope="session")
def readings():
    fetch(DEFAULT_MODEL)
    return open_scene(Reader(DEFAULT_MODEL), SENTENCE, MALFORMED)[0]
