"""A lesson's explorers. A stored notebook holds only their pictures."""

import ast
from typing import Any

from minitransformer.teaching.pages.statements import describe, needed_for
from minitransformer.viz.explorer.page import render_page

CALL = "viz.explore("


def explorer_page(code: list[str], projector: bool = False) -> str:
    """Run the call in the last of these cells, and only what it needs of the others."""
    before, _, arguments = code[-1].rpartition(CALL)
    cells = [*code[:-1], f"{before}explorer = {CALL}{arguments}"]
    names: dict[str, Any] = {}
    statements = [describe(node) for cell in cells for node in ast.parse(cell).body]
    for statement in needed_for("explorer", statements):
        exec(statement.source, names)
    found = names["explorer"]
    return render_page(found.scene, found.hide_special, found.view, projector)
