import shutil
import socket

import pytest

from minitransformer.checkpoints.hub import DEFAULT_MODEL
from tests.downloads import fetch


@pytest.fixture
def minilm():
    fetch(DEFAULT_MODEL)
    return DEFAULT_MODEL


@pytest.fixture
def offline(tmp_path):
    """The environment of a machine with no models, whose hub refuses connections.

    The hub's library is told so, or it would retry for half a minute.
    """
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and never listening
        yield {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "HF_HUB_OFFLINE": "1",
            "HF_HUB_CACHE": str(tmp_path / "empty-cache"),
        }


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome", "chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=path, args=quiet)
