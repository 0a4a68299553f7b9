"""The texts that the lessons work on. `data/README.md` gives sources and licences."""

import os
from pathlib import Path

from minitransformer.common.files import read_text

SENTENCE = "The server refused the request because it was overloaded."


def read_corpus(path: str | os.PathLike[str] | None = None) -> str:
    """Read nine plays by Shakespeare (1.2 MB), or your own file."""
    return read_text(path or Path(__file__).parent / "data" / "shakespeare.txt")
