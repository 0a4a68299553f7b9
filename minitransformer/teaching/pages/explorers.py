"""Run a lesson's explorers, since a stored notebook holds only their pictures."""

import ast
import functools
from typing import Any

from minitransformer.teaching.pages.statements import describe, needed_for
from minitransformer.viz.explorer.page import render_page

CALL = "viz.explore("


def explorer_page(code: list[str], projector: bool = False) -> str:
    """Return the page of the explorer that the last of these cells opens."""
    return render_page(*_run_explorer(tuple(code)), projector)


@functools.cache  # the site shows each explorer in its chapter and in its deck
def _run_explorer(code: tuple[str, ...]) -> tuple[dict[str, Any], bool, str]:
    """Run the call in the last of these cells, and only what it needs of the others."""
    before, _, arguments = code[-1].rpartition(CALL)
    cells = [*code[:-1], f"{before}explorer = {CALL}{arguments}"]
    names: dict[str, Any] = {}
    statements = [describe(node) for cell in cells for node in ast.parse(cell).body]
    for statement in needed_for("explorer", statements):
        exec(statement.source, names)
    found = names["explorer"]
    return found.scene, found.hide_special, found.view
