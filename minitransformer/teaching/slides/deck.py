"""Write a lesson's slides as one HTML file, with reveal.js and the fonts inside."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
import nbformat

from minitransformer.common.files import read_bytes, write_atomically
from minitransformer.errors import InputError
from minitransformer.teaching.pages.explorers import CALL, explorer_page
from minitransformer.teaching.slides.assets import WEB, inlined_assets
from minitransformer.teaching.slides.cells import Passage, passages, slide_type
from minitransformer.teaching.slides.layout import Slide, SlideFiller
from minitransformer.teaching.slides.pieces import HEIGHT, Piece

STAMP = '<meta name="generator" content="minitransformer slides">'
SLIDERS = "<p>In the notebook, this picture has controls.</p>"


def write_deck(lesson: Path, out: Path) -> list[str]:
    """Write the deck, and return a warning for each explorer that stays a picture."""
    _check_destination(out)
    assets = inlined_assets()
    slides, warnings = make_slides(lesson)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(WEB), autoescape=True, trim_blocks=True
    )
    page = environment.get_template("deck.html").render(
        stamp=STAMP, slides=slides, **assets
    )
    write_atomically(out, page.encode())
    return warnings


def make_slides(lesson: Path) -> tuple[list[Slide], list[str]]:
    filler, code, warnings = SlideFiller(), [], list[str]()
    for index, cell in enumerate(nbformat.read(lesson, as_version=4).cells):
        try:
            kind, parts = slide_type(cell), passages(cell)
        except InputError as error:
            raise InputError(f"{lesson.name}, cell {index + 1}: {error}") from None
        if cell.cell_type == "code":
            code.append(cell.source)
            if parts and parts[0].shown:
                parts = [_live(cell, parts[0], code, warnings)]
        filler.add_cell(kind, parts)
    return filler.slides(), warnings


def _live(cell: Any, stored: Passage, code: list[str], warnings: list[str]) -> Passage:
    """Return what stands in a deck for a cell's widget."""
    if "viz.sliders(" in cell.source:
        return Passage(
            SLIDERS,
            [
                replace(each, kind="sliders") if each.kind == "figure" else each
                for each in stored.shown
            ],
        )
    if CALL not in cell.source:
        return stored
    try:
        page = explorer_page(code, projector=True)
    except InputError as error:
        warnings.append(f"An explorer is only a picture: {error}")
        why = "<p>Only a picture: the model could not be loaded for these slides.</p>"
        return Passage("", [*stored.shown, Piece("sentence", "", why)])
    return Passage("", [Piece("explorer", "", page, HEIGHT)])


def _check_destination(out: Path) -> None:
    if out.suffix.lower() != ".html":
        raise InputError(f"Cannot write {out}: it must end in .html.")
    if not out.parent.is_dir():
        raise InputError(f"Cannot write {out}: there is no folder {out.parent}.")
    if out.exists() and (start := read_bytes(out, 200)) and STAMP.encode() not in start:
        raise InputError(f"{out} is not a deck of slides; name another file.")
