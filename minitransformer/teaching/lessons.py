"""Find the course's lessons. Their files are the only list of the chapters."""

import json
from dataclasses import dataclass
from pathlib import Path

from minitransformer.errors import InputError

PACKAGE = Path(__file__).parents[1]
# A wheel holds the course inside the package; a checkout has it beside the package.
SOURCE = PACKAGE / "_course" if (PACKAGE / "_course").is_dir() else PACKAGE.parent


@dataclass(frozen=True)
class Download:
    """These are the files of one model on the hub that a chapter needs."""

    model: str
    files: tuple[str, ...]
    megabytes: int


@dataclass(frozen=True)
class Lesson:
    path: Path  # its exercises and its solutions have the same file name
    number: int
    title: str  # such as "02 · Attention"
    downloads: list[Download]


def read_lesson(path: Path) -> Lesson:
    """Return the lesson. Its metadata lists its downloads, under "minitransformer"."""
    notebook = json.loads(path.read_bytes())
    title = "".join(notebook["cells"][0]["source"]).splitlines()[0].removeprefix("# ")
    downloads = [
        Download(each["model"], tuple(each["files"]), each["megabytes"])
        for each in notebook["metadata"].get("minitransformer", {}).get("downloads", [])
    ]
    return Lesson(path, int(path.name[:2]), title, downloads)


def all_lessons(source: Path = SOURCE) -> list[Lesson]:
    return [read_lesson(path) for path in _files(source)]


def find_lesson(chapter: int) -> Path:
    files = {int(path.name[:2]): path for path in _files(SOURCE)}
    if chapter not in files:
        raise InputError(f"There is no chapter {chapter}; the last is {max(files)}.")
    return files[chapter]


def _files(source: Path) -> list[Path]:
    return sorted(source.glob("notebooks/[0-9][0-9]_*.ipynb"))
