"""Downloads, from a hub of our own that fails in the ways that the real one can."""

import hashlib
import shutil
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub import constants
from huggingface_hub.utils import _http

from minitransformer import reference
from minitransformer.checkpoints import read_config
from minitransformer.checkpoints.hub import find_file
from minitransformer.errors import InputError
from tests.checkpoints.folders import IDS, save_adapter, save_tiny

pytestmark = pytest.mark.slow
NAME = "owner/model"


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub, (*_, revision, name) = self.server.state, self.path.split("/")
        hub.asked.append(name)
        path = hub.folder / name
        content = path.read_bytes() if path.is_file() else b""
        status, code = (200, "") if content else (404, "EntryNotFound")
        if hub.failures:
            status, code = hub.failures.pop(), ""
        if status is None:
            return None  # the connection breaks
        status, code = hub.answers.get(name, (status, code))
        self.send_response(status)
        if status == 429:
            self.send_header("RateLimit", '"resolvers";r=0;t=55')
        self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", hub.main if revision == "main" else revision)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", len(content))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD() or b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """It offers a model in several files. After `unplug()`, it refuses connections."""

    def point_at(address):
        endpoint = "http://{}:{}".format(*address)
        url = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(
            constants.ENDPOINT, endpoint
        )
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    waits = []
    clock = SimpleNamespace(**vars(time) | {"sleep": waits.append})
    monkeypatch.setattr(_http, "time", clock)
    saving = {"max_shard_size": "20KB"}
    folder = save_tiny(tmp_path / "hub", "LlamaForCausalLM", saving=saving)
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server,
        socket.socket() as closed,
    ):
        closed.bind(("127.0.0.1", 0))  # ours, and never listening
        server.state = SimpleNamespace(
            folder=folder, main="a" * 40, asked=[], failures=[], answers={}, waits=waits
        )
        server.state.unplug = lambda: point_at(closed.getsockname())
        point_at(server.server_address)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.state
        server.shutdown()


def assert_loads(hub):
    ours, theirs = (reference.load(each)(IDS).logits for each in (NAME, hub.folder))
    assert np.array_equal(ours, theirs)


def test_a_cached_model_asks_the_hub_nothing(hub):
    (hub.folder / "generation_config.json").unlink()
    assert_loads(hub)
    assert "model.safetensors.index.json" in hub.asked
    hub.asked.clear()
    assert_loads(hub)
    assert hub.asked == []


def test_a_sharded_model_loads_offline_from_a_copy_without_links(
    hub, tmp_path, monkeypatch, caplog
):
    assert_loads(hub)
    hub.unplug()

    def lost(folder, names):  # the first release left no note of missing files
        links = [name for name in names if (tmp_path / folder / name).is_symlink()]
        return [*links, ".no_exist", "blobs"]

    stick = shutil.copytree(tmp_path / "cache", tmp_path / "stick", ignore=lost)
    find_file(NAME, "generation_config.json").unlink()  # nor did it fetch this
    assert_loads(hub)
    assert "has a file generation_config.json" in caplog.text
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(stick))
    assert_loads(hub)
    assert hub.waits == []


def test_a_later_commit_on_the_hub_does_not_split_a_cached_model(hub):
    first = find_file(NAME, "config.json")
    hub.main = "b" * 40
    assert find_file(NAME, "generation_config.json").parent == first.parent


@pytest.mark.parametrize("failure", [None, 429, 503])
def test_failed_requests_are_tried_again(hub, failure):
    hub.failures += [failure] * 2
    assert read_config(NAME) == read_config(hub.folder)
    assert hub.failures == []


def test_a_hub_with_too_many_requests_is_left_alone_as_long_as_it_asks(hub):
    hub.failures += [429] * 2
    read_config(NAME)
    assert hub.waits[0] >= 55


@pytest.mark.parametrize(
    "name", ["config.json", "generation_config.json", "model.safetensors"]
)
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((401, "GatedRepo"), "is gated.*HF_TOKEN"),
        ((403, "GatedRepo"), "is gated.*HF_TOKEN"),
        ((401, ""), "gated or private.*HF_TOKEN.*spelling"),
        ((403, ""), "gated or private.*HF_TOKEN"),
        ((429, ""), "too many requests"),
        ((503, ""), "answered 503"),
    ],
    ids=str,
)
def test_only_a_404_means_that_a_file_is_absent(hub, name, answer, cause):
    hub.answers[name] = answer
    with pytest.raises(InputError, match=cause):
        reference.load(NAME)


def test_a_name_that_the_hub_does_not_know_is_refused(hub):
    hub.answers |= dict.fromkeys(["adapter_config.json", "config.json"], (404, ""))
    with pytest.raises(InputError, match="Check the spelling"):
        reference.load(NAME)


def test_a_network_that_fails_after_the_config_does_not_lose_the_end_tokens(hub):
    find_file(NAME, "config.json")
    hub.unplug()
    with pytest.raises(InputError, match="cannot be reached.*minitransformer download"):
        read_config(NAME)


def test_an_adapter_on_the_hub_opens_on_its_base_and_again_offline(hub, tmp_path):
    base, hub.folder = hub.folder, tmp_path / "adapter"
    save_adapter(base, hub.folder)
    assert_loads(hub)
    hub.unplug()
    assert_loads(hub)
