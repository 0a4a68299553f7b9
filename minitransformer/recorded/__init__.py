"""Results of the experiments that are too long for a class.

`benchmarks/experiments.py` writes them, with the command, seeds, commit and hardware.
"""

import json
from pathlib import Path
from typing import Any

from minitransformer.errors import InputError

__all__ = ["load"]

FOLDER = Path(__file__).parent


def load(name: str) -> dict[str, Any]:
    """Return how an experiment was run, and under "results", a row for each seed."""
    known = {path.stem: path for path in sorted(FOLDER.glob("*.json"))}
    if name not in known:
        raise InputError(f"{name!r} is not recorded; these are: {', '.join(known)}.")
    return json.loads(known[name].read_bytes())
