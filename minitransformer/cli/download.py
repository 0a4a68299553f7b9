"""`minitransformer download`"""

from typing import Annotated

import typer

from minitransformer.errors import InputError


def download(
    chapter: Annotated[int | None, typer.Option(help="Only this chapter's.")] = None,
    slides: Annotated[
        bool, typer.Option("--slides", help="Only what `slides` puts into every deck.")
    ] = False,
) -> None:
    """Fetch what the chapters and their slides use, for a class without network."""
    from huggingface_hub.constants import HF_HUB_CACHE

    from minitransformer.checkpoints.catalogue import DOWNLOADS, LAST_CHAPTER
    from minitransformer.checkpoints.hub import find_file
    from minitransformer.teaching.slides.assets import PACKAGES

    if chapter is not None and not 0 <= chapter <= LAST_CHAPTER:
        raise InputError(f"There is no chapter {chapter}; the last is {LAST_CHAPTER}.")
    everything = chapter is None and not slides
    wanted = [each for each in DOWNLOADS if everything or chapter in each.chapters]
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
