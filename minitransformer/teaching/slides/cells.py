"""Choose what a cell puts on the screen, as its `slideshow` metadata says."""

from dataclasses import dataclass
from typing import Any

from minitransformer.errors import InputError
from minitransformer.teaching.slides import code, prose
from minitransformer.teaching.slides.pieces import Piece

TYPES = ("slide", "subslide", "fragment", "-", "notes", "skip")
_ALWAYS = ("heading", "prediction", "question", "answer")
_BY_DEFAULT = ("block", "listing", "output", "figure")


@dataclass(frozen=True)
class Passage:
    """Holds the notes and the pieces of a paragraph, or of a whole code cell."""

    notes: str
    shown: list[Piece]


def slide_type(cell: Any) -> str:
    found = cell.metadata.get("slideshow", {}).get("slide_type") or "-"
    if found not in TYPES:
        raise InputError(f"{found!r} is no slide type; there are {', '.join(TYPES)}.")
    return found


def passages(cell: Any) -> list[Passage]:
    """Return a cell's passages. Its `show` may name pieces by their opening words."""
    if slide_type(cell) == "skip":
        return []
    if cell.cell_type == "markdown":
        parts = list(prose.paragraphs(cell.source))
    else:
        parts = [("", [*code.statements(cell.source), *code.outputs(cell.outputs)])]
    if slide_type(cell) == "notes":
        return [Passage(notes, []) for notes, _ in parts]

    show = cell.metadata.get("slideshow", {}).get("show")
    for opening in show or []:
        if not any(p.text.startswith(opening) for _, each in parts for p in each):
            raise InputError(f"Nothing starts with {opening!r}, which `show` names.")

    return [
        Passage(notes, list(code.joined([p for p in each if _is_shown(p, show)])))
        for notes, each in parts
    ]


def _is_shown(piece: Piece, show: list[str] | None) -> bool:
    if show is None:
        return piece.kind in _ALWAYS + _BY_DEFAULT
    return piece.kind in _ALWAYS or piece.text.startswith(tuple(show))
