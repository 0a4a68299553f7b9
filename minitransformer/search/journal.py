"""A search's file: a line of JSON for its settings, and then one for each trial."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from minitransformer.common.files import (
    LOCK,
    locked,
    parse_json,
    read_bytes,
    write_atomically,
)
from minitransformer.errors import InputError

FORMAT_VERSION = 1
FIELDS = {"program", "parent", "losses", "spent", "rejected"}


class Journal:
    """Without a file, it keeps nothing."""

    def __init__(
        self, file: str | os.PathLike[str] | None, settings: dict[str, Any]
    ) -> None:
        self.path = None if file is None else Path(file)
        self.entries: list[dict[str, Any]] = []
        header = {"search_format_version": FORMAT_VERSION, **settings}
        if self.path is None:
            return
        if self.path.exists():
            found, *self.entries = _read(self.path)
            if found != header:
                raise InputError(
                    f"{self.path} holds a search with other settings: {found}. "
                    "Use those, or another file."
                )
        # Written afresh, so that a line cut short by a crash is gone.
        write_atomically(self.path, b"".join(map(_line, [header, *self.entries])))

    def add(self, entry: dict[str, Any]) -> None:
        if self.path:
            with self.path.open("ab") as file:
                file.write(_line(entry))


@contextmanager
def open_journal(
    file: str | os.PathLike[str] | None, settings: dict[str, Any]
) -> Iterator[Journal]:
    """Open a journal, and keep every other search out of its file."""
    path = None if file is None else Path(file)
    with locked(path.parent, path.name + LOCK) if path else nullcontext():
        yield Journal(path, settings)


def _line(entry: dict[str, Any]) -> bytes:
    return json.dumps(entry).encode() + b"\n"


def _read(path: Path) -> list[dict[str, Any]]:
    lines = [parse_json(line) for line in read_bytes(path).split(b"\n")[:-1]]
    match lines:
        case [{"search_format_version": _}, *trials] if all(
            isinstance(each, dict) and each.keys() == FIELDS for each in trials
        ):
            return lines
    raise InputError(f"{path} is not the file of a search, or is damaged.")
