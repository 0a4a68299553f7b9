"""Find a running notebook's file, and its cells that did not run, for `check`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from minitransformer.errors import InputError
from minitransformer.grading.parsing import (
    last_definitions,
    names_behind,
    parse_cells,
)
from minitransformer.grading.submission import Submission, read_submission


def find_saved(shell: Any, ran: Submission) -> tuple[Path, Submission] | None:
    """Return the notebook's file, with its content.

    A kernel keeps the name that the notebook had at its start. After a renaming, that
    name is free, or another file has it. So a notebook beside it counts instead, if
    it holds more of the cells that were run.
    """
    names = shell.user_ns  # where VS Code and JupyterLab leave the notebook's path
    given = names.get("__vsc_ipynb_file__") or names.get("__session__")
    if not (given := given or os.environ.get("JPY_SESSION_NAME")):
        return None
    named, files = Path(given), {}
    for path in dict.fromkeys([named, *sorted(named.parent.glob("*.ipynb"))]):
        with suppress(InputError):
            saved = read_submission(path)
            if path == named or (saved.chapter == ran.chapter and _shared(saved, ran)):
                files[path] = saved
    return max(files.items(), key=lambda each: _shared(each[1], ran), default=None)


def _shared(saved: Submission, ran: Submission) -> int:
    return len({c.strip() for c in saved.cells} & {c.strip() for c in ran.cells} - {""})


def cell_that_failed(name: str, ran: Submission, shell: Any) -> str:
    """Return the error of a cell that was to replace this answer or a helper, and did not."""
    parsed = [(cell, parse_cells([cell])) for cell in ran.cells]
    whole = [piece for piece in ran.pieces if piece.is_whole]
    needed = set(names_behind(name, last_definitions(whole)))
    lines: dict[str, set[str]] = {}  # of the last cell that defined each name
    errors: dict[str, str] = {}
    previous = shell.last_execution_result
    for cell, pieces in parsed:
        defined = last_definitions(pieces).keys() & needed
        own_lines = {line for line in cell.splitlines() if line.strip()}
        if error := next((piece.error for piece in pieces if piece.error), ""):
            # The error may be in the very line that names the function.
            edited = {
                n for n, old in lines.items() if 2 * len(old & own_lines) >= len(old)
            }
            errors |= dict.fromkeys(defined | edited, error)
            continue
        for each in defined:
            errors.pop(each, "")
            is_last = previous and previous.info.raw_cell.strip() == cell.strip()
            if (
                is_last
                and previous.error_in_exec
                and lines.get(each, own_lines) != own_lines
            ):
                errors[each] = type(previous.error_in_exec).__name__
            lines[each] = own_lines
    return next(iter(errors.values()), "")
