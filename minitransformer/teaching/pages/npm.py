"""Files of pinned npm packages, which are fetched once and checked at every use."""

import base64
import hashlib
import io
import os
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from huggingface_hub import constants, get_session
from huggingface_hub.errors import HTTPError  # type: ignore[attr-defined]

from minitransformer.common.files import read_bytes, write_atomically
from minitransformer.errors import InputError

REGISTRY = "https://registry.npmjs.org"


def fetch_once(
    name: str,
    kept: Path,
    download: Callable[[], bytes],
    is_whole: Callable[[bytes], bool],
) -> bytes:
    """The kept file, or if that is missing or damaged, a download that replaces it."""
    if os.path.isfile(kept) and is_whole(content := read_bytes(kept)):
        return content
    if not is_whole(content := download()):
        raise InputError(f"The download of {name} has the wrong hash; try again.")
    write_atomically(kept, content)
    return content


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    integrity: str  # what `npm view NAME@VERSION dist.integrity` prints

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def read(self, *paths: str) -> list[bytes]:
        """The contents of these files of the package."""
        with tarfile.open(fileobj=io.BytesIO(self.fetch())) as archive:
            files = (archive.extractfile(f"package/{path}") for path in paths)
            return [file.read() for file in files if file]

    def fetch(self) -> bytes:
        """The tarball. It is kept with the models, so one copied folder has it all."""
        filename = f"{self.name.rpartition('/')[2]}-{self.version}.tgz"
        kept = Path(constants.HF_HUB_CACHE, "npm", filename)
        registry = os.environ.get("NPM_CONFIG_REGISTRY", REGISTRY).rstrip("/")
        download = partial(self._download, f"{registry}/{self.name}/-/{filename}")
        return fetch_once(str(self), kept, download, self._is_whole)

    def _is_whole(self, content: bytes) -> bool:
        digest = base64.b64encode(hashlib.sha512(content).digest()).decode()
        return self.integrity == f"sha512-{digest}"

    def _download(self, address: str) -> bytes:
        try:  # the hub's client knows the machine's proxies and certificates
            response = get_session().get(address, timeout=30)
        except (OSError, HTTPError) as error:
            raise InputError(
                f"{self} is not on this machine, and npm's registry cannot be reached "
                f"({type(error).__name__}). Connect and try again, or set HF_HUB_CACHE "
                "to a copy of the folder that `minitransformer download` fills."
            ) from None
        if response.status_code != 200:
            raise InputError(
                f"npm's registry answered {response.status_code} for {self}; try later."
            )
        return response.content
