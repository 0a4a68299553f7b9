"""Define the command `minitransformer slides`."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def slides(
    chapter: Annotated[int, typer.Argument(help="The chapter's number.")],
    out: Annotated[Path, typer.Option(help="The HTML file to write.")],
) -> None:
    """Make a chapter's lecture slides: one file, which needs no network."""
    from minitransformer.teaching.lessons import find_lesson
    from minitransformer.teaching.slides.deck import write_deck

    for warning in write_deck(find_lesson(chapter), out):
        print(warning, file=sys.stderr)
    print(
        f"Open {out}. Space goes on, S opens the speaker's notes, F fills the screen."
    )
