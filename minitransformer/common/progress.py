"""A progress bar that suits a terminal, a notebook and a log file."""

import math
import sys
from typing import Any

from tqdm.auto import tqdm

UPDATES_IN_A_FILE = 5


def progress_bar(total: int, **options: Any) -> "tqdm[Any]":
    """Make a bar that clears itself. A file keeps every update, so it gets only a few."""
    in_a_notebook = any(kind.__module__ == "tqdm.notebook" for kind in tqdm.__mro__)
    if not (in_a_notebook or sys.stderr.isatty()):
        every = math.ceil(total / UPDATES_IN_A_FILE)
        options |= {"miniters": every, "maxinterval": math.inf}
    return tqdm(total=total, leave=False, **options)
