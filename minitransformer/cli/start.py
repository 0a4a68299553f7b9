"""`minitransformer start`"""

from pathlib import Path
from typing import Annotated

import typer

from minitransformer.teaching.classroom.course import START_PAGE, copy_course


def start(
    folder: Annotated[Path, typer.Argument(metavar="DIR")] = Path("my-course"),
    copy_only: Annotated[
        bool, typer.Option("--copy-only", help="Do not open JupyterLab.")
    ] = False,
) -> None:
    """Copy the course to DIR and open it. Your edits are never overwritten."""
    for change in copy_course(folder):
        print(change)
    print(f"The course is in {folder}. Begin with {START_PAGE}.", flush=True)
    if not copy_only:
        from minitransformer.teaching.classroom.lab import launch

        launch(folder)
