"""Define the command `minitransformer download`."""

from typing import Annotated

import typer


def download(
    chapter: Annotated[int | None, typer.Option(help="Only this chapter's.")] = None,
    slides: Annotated[
        bool, typer.Option("--slides", help="Only what `slides` puts into every deck.")
    ] = False,
) -> None:
    """Fetch what the chapters and their slides use, for a class without network."""
    from huggingface_hub.constants import HF_HUB_CACHE

    from minitransformer.checkpoints.hub import find_file
    from minitransformer.teaching.lessons import all_lessons, find_lesson, read_lesson
    from minitransformer.teaching.slides.assets import PACKAGES

    everything = chapter is None and not slides
    lessons = all_lessons() if everything else []
    if chapter is not None:
        lessons = [read_lesson(find_lesson(chapter))]
    wanted = dict.fromkeys(each for lesson in lessons for each in lesson.downloads)
    if not wanted and not slides:
        print(f"Chapter {chapter} needs no download.")
        return
    for each in wanted:
        print(
            f"{each.model}: {', '.join(each.files)} ({each.megabytes} MB)", flush=True
        )
        for filename in each.files:
            find_file(each.model, filename)
    for package in PACKAGES if everything or slides else ():
        print(f"{package}, for slides", flush=True)
        package.fetch()
    print(f"They are in {HF_HUB_CACHE}")
    print("To share them, copy that folder, and set HF_HUB_CACHE to the copy.")
