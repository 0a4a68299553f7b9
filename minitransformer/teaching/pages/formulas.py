"""Give a page KaTeX, which sets its formulas in the browser."""

import re
from html import escape
from pathlib import Path

from minitransformer.teaching.pages.fonts import font_source
from minitransformer.teaching.pages.npm import Package

KATEX = Package(
    "katex",
    "0.19.5",
    "sha512-S25t9vxEtuKec76SkvZRZCef14ft4/fhIqG9ony76PqBg3abLCl48uI0IhljR3kR0MgJ17WiulJ4mOlLha+yBw==",
)
# A formula as it stands in a page. The group is its LaTeX, escaped as HTML.
FORMULA = re.compile(r'<(?:span|div) class="math \w+">([^<]*)</(?:span|div)>')

_FONT_SOURCE = re.compile(r"src:url\((fonts/[\w-]+\.woff2)\)[^}]*")


def displayed(latex: str) -> str:
    """Return the HTML of a displayed formula. Parts that stand side by side can wrap."""
    parts = [latex] if "aligned" in latex else re.split(r"(?:\\q?quad\b\s*)+", latex)
    html = "".join(f'<div class="math block">{escape(part)}</div>' for part in parts)
    return f'<div class="formulas">{html}</div>\n'


def katex_style() -> str:
    """Return KaTeX's CSS, with its fonts (0.35 MB) inside."""
    style = KATEX.read("dist/katex.min.css")[0].decode()
    fonts = iter(KATEX.read(*(f"dist/{path}" for path in _FONT_SOURCE.findall(style))))
    return _FONT_SOURCE.sub(lambda _: font_source(next(fonts)), style)


def katex_script() -> str:
    """Return KaTeX and its licence, followed by the script that calls it."""
    licence, library = KATEX.read("LICENSE", "dist/katex.min.js")
    start = Path(__file__).with_name("formulas.js").read_text(encoding="utf-8")
    return f"/* KaTeX: {licence.decode()} */\n{library.decode()}\n{start}"
