"""The download cache, and asking the hub for what it lacks."""

import os
from contextlib import suppress
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import (  # type: ignore[attr-defined]
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    HTTPError,  # that of its HTTP client, which differs between versions
    LocalEntryNotFoundError,
)

from minitransformer.errors import InputError, NoNetwork

WEIGHTS = ("model.safetensors", "model.safetensors.index.json")
LOG_IN = "set HF_TOKEN to your access token, or run `hf auth login`"


def cached(name: str, filename: str, revision: str | None) -> Path | None:
    with suppress(HFValidationError):
        found = hub.try_to_load_from_cache(name, filename, revision=revision)
        if isinstance(found, str):
            return Path(found)
    return None


def download(name: str, filename: str, revision: str | None) -> Path | None:
    """Fetch a file, or return None if the hub has said that it has no such file."""
    for first in "config.json", "adapter_config.json":
        if path := cached(name, first, revision):
            revision = path.parent.name  # all the files of a model come from one commit
    has_weights = any(cached(name, each, revision) for each in WEIGHTS)
    try:
        found = hub.try_to_load_from_cache(name, filename, revision=revision)
        if found is None:
            if has_weights:  # a download would retry a dead network for half a minute
                with suppress(HfHubHTTPError):
                    hub.get_hf_file_metadata(
                        hub.hf_hub_url(name, filename, revision=revision)
                    )
            found = hub.hf_hub_download(name, filename, revision=revision)
    except HFValidationError:
        raise InputError(f"'{name}' is not a folder, nor a valid hub name.") from None
    except (OSError, HTTPError) as error:
        wrapped = isinstance(error, LocalEntryNotFoundError) and error.__cause__
        if isinstance(cause := wrapped or error, HfHubHTTPError):
            if cause.response.status_code == 404:
                return None
            raise InputError(_explain(name, cause)) from None
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"Cannot store {name}: {error}.") from None
        raise (NoNetwork if has_weights else InputError)(
            f"{name} is not on this machine{f' with its {filename}' * has_weights}, and "
            f"the hub cannot be reached ({type(cause).__name__}). Connect and try again, "
            "or set HF_HUB_CACHE to a copy of the folder that `minitransformer download` "
            "fills on another machine."
        ) from None
    return _as_plain_file(Path(found)) if isinstance(found, str) else None


def _explain(name: str, error: HfHubHTTPError) -> str:
    if isinstance(error, GatedRepoError):
        return (
            f"{name} is gated. Accept its terms on its page on the hub, and {LOG_IN}."
        )
    answer = f"The hub answered {(status := error.response.status_code)} for {name}"
    if status in (401, 403):  # it does not tell a private model from a wrong name
        return (
            f"{answer}. If the model is gated or private, get access on its page, and "
            f"{LOG_IN}. If not, check the spelling of this name or folder."
        )
    if status == 429:
        return f"{answer}: too many requests from this address. Wait, or {LOG_IN}."
    return f"{answer}; try later."


def _as_plain_file(path: Path) -> Path:
    """Replace a link in the cache by its file, since a USB stick cannot hold links.

    A hard link takes no more room, and is copied as the file itself.
    """
    if path.is_symlink():
        draft = path.with_name(f"{path.name}.{os.getpid()}")
        with suppress(OSError):  # a read-only cache is used as it is
            draft.hardlink_to(path.resolve())
            draft.replace(path)
            draft.unlink(missing_ok=True)  # it stays if another process came first
    return path
