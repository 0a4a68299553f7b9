"""Gather the scripts, styles and fonts that go into every deck."""

import functools
from pathlib import Path

from minitransformer.teaching.pages.fonts import font_faces
from minitransformer.teaching.pages.formulas import KATEX, katex_script, katex_style
from minitransformer.teaching.pages.markup import CODE_STYLE
from minitransformer.teaching.pages.npm import Package

WEB = Path(__file__).parent / "web"
REVEAL = Package(
    "reveal.js",
    "6.0.2",
    "sha512-JYIg5D9aoxoaLeb84O+OvAwsKWdIavVgEDScxtYEXFCT6t6TQrhNtSgogcjdCpdLsWglhJn3zyE3fUOwiH5KEg==",
)
# With a font of its own, a line breaks at the same word on every machine.
TEXT_FONT = Package(
    "@fontsource/source-sans-3",
    "5.3.2",
    "sha512-outzgu8IAX3zQ/YI5IxjDQ1Ibg7ksY/2lsqF2IoLWcy7awDHm6SuPVJCoqpLak8RIQbWvzqJqcx0b9tY8PSQKg==",
)
PACKAGES = REVEAL, TEXT_FONT, KATEX


@functools.cache
def inlined_assets() -> dict[str, list[str]]:
    files = "LICENSE", "dist/reveal.css", "dist/reveal.js", "dist/plugin/notes.js"
    licence, style, reveal, notes = (each.decode() for each in REVEAL.read(*files))
    faces = "400-normal", "400-italic", "600-normal"
    return {
        "styles": [
            style,
            font_faces(TEXT_FONT, "Source Sans 3", *faces),
            katex_style(),
            CODE_STYLE,
            _own("deck.css"),
        ],
        "libraries": [
            # The speaker's page is a string in the script, and must not end it.
            each.replace("</script", r"<\/script").replace("<!--", r"\x3C!--")
            for each in (f"/* reveal.js: {licence} */\n{reveal}", notes, katex_script())
        ],
        "modules": [_own("explorers.js"), _own("start.js")],
    }


def _own(name: str) -> str:
    return (WEB / name).read_text(encoding="utf-8")
