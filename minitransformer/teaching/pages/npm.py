"""Read files of pinned npm packages. pooch keeps each package, and checks its hash."""

import base64
import os
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pooch
from huggingface_hub import constants, get_session
from huggingface_hub.errors import HTTPError  # type: ignore[attr-defined]

from minitransformer.errors import InputError

REGISTRY = "https://registry.npmjs.org"

pooch.get_logger().setLevel("WARNING")  # a mirror's address may hold a password


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    integrity: str  # what `npm view NAME@VERSION dist.integrity` prints

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def read(self, *paths: str) -> list[bytes]:
        """Return the contents of these files of the package."""
        with tarfile.open(self.fetch()) as archive:
            files = (archive.extractfile(f"package/{path}") for path in paths)
            return [file.read() for file in files if file]

    def fetch(self) -> Path:
        """Return the tarball. It is kept with the models, so one folder has it all."""
        filename = f"{self.name.rpartition('/')[2]}-{self.version}.tgz"
        folder = Path(constants.HF_HUB_CACHE, "npm")
        registry = os.environ.get("NPM_CONFIG_REGISTRY", REGISTRY).rstrip("/")
        address = f"{registry}/{self.name}/-/{filename}"
        algorithm, digest = self.integrity.split("-")
        known_hash = f"{algorithm}:{base64.b64decode(digest).hex()}"
        try:
            pooch.retrieve(
                address, known_hash, filename, folder, downloader=self._download
            )
        except InputError:
            raise
        except ValueError:
            raise InputError(
                f"The download of {self} has the wrong hash; try again."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot keep {self} in {folder}: {error}") from None
        return folder / filename

    def _download(self, address: str, file: str, _: object) -> None:
        """Download with the hub's client, which knows the machine's certificates."""
        try:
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
        Path(file).write_bytes(response.content)
        Path(file).chmod(0o644)  # pooch makes it private, but a class may share it
