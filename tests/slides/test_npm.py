"""Pinned packages, from a registry of our own."""

import base64
import hashlib
import io
import stat
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from huggingface_hub import constants

from minitransformer.errors import InputError
from minitransformer.teaching.pages.npm import Package


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A package, and the file that the registry serves for it."""
    tarball = tmp_path / "@a/b/-/b-1.0.0.tgz"
    tarball.parent.mkdir(parents=True)
    with tarfile.open(tarball, "w:gz") as archive:
        member = tarfile.TarInfo("package/x.js")
        member.size = 2
        archive.addfile(member, io.BytesIO(b"hi"))
    digest = base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as registry:
        threading.Thread(target=registry.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{registry.server_port}"
        monkeypatch.setenv("NPM_CONFIG_REGISTRY", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        yield Package("@a/b", "1.0.0", f"sha512-{digest}"), tarball
        registry.shutdown()


def test_a_package_is_fetched_once(served):
    package, tarball = served
    package.fetch()
    tarball.unlink()
    assert package.read("x.js") == [b"hi"]


def test_a_damaged_copy_is_fetched_again(served, tmp_path):
    package, _ = served
    package.fetch()
    (tmp_path / "cache/npm/b-1.0.0.tgz").write_bytes(b"damaged")
    assert package.read("x.js") == [b"hi"]


def test_a_wrong_download_is_refused_and_not_kept(served, tmp_path):
    package, tarball = served
    tarball.write_bytes(b"other")
    with pytest.raises(InputError, match="wrong hash"):
        package.fetch()
    tarball.unlink()
    with pytest.raises(InputError, match="answered 404 for @a/b 1.0.0"):
        package.fetch()
    assert not list(tmp_path.glob("cache/npm/*"))


def test_other_users_can_read_a_kept_package(served):
    package, _ = served
    assert package.fetch().stat().st_mode & stat.S_IROTH
