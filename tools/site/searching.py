"""Build the search index, which holds each section of each page as plain text."""

import html
import json
import re
from collections.abc import Iterator

from minitransformer.teaching.pages.formulas import FORMULA

_HEADING = re.compile(r'<h[123] id="([^"]*)">(.*?)</h[123]>')


def title_of(body: str) -> str:
    return _plain(_HEADING.findall(body)[0][1])


def index_script(bodies: dict[str, str]) -> str:
    """Return the index as a script, since a page opened from disk cannot fetch JSON."""
    sections = [each for page, body in bodies.items() for each in _sections(page, body)]
    return f"globalThis.SECTIONS = {json.dumps(sections)};"


def _sections(page: str, body: str) -> Iterator[dict[str, str]]:
    title, parts = title_of(body), _HEADING.split(body)
    for anchor, heading, text in zip(
        parts[1::3], parts[2::3], parts[3::3], strict=True
    ):
        name = title if _plain(heading) == title else f"{title}: {_plain(heading)}"
        yield {"page": page, "anchor": anchor, "title": name, "text": _plain(text)}


def _plain(markup: str) -> str:
    """Return the text. A formula that cannot be read as it is typed becomes "…"."""
    markup = FORMULA.sub(lambda latex: "…" if "\\" in latex[1] else latex[1], markup)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())
