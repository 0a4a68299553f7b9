"""Turn Markdown into HTML, with coloured code and with formulas marked for KaTeX."""

import re

from markdown_it import MarkdownIt
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from minitransformer.teaching.pages.formulas import displayed

CODE_STYLE: str = HtmlFormatter(style="friendly").get_style_defs("code")  # type: ignore[no-untyped-call]

# The README is the front page. Every other page keeps its place in the repository.
_LINK = re.compile(r'(href="(?!\w+:)[^"#]*?)(README\.md|\.md|\.ipynb)(?=["#])')
# Markdown leaves the inside of an HTML tag alone, but Jupyter sets formulas there too.
_SUMMARY, _FORMULA = re.compile("<summary>.*?</summary>"), re.compile(r"\$([^$]+)\$")


def colour(code: str, language: str = "python", _: str = "") -> str:
    if language != "python":
        return ""  # the renderer then escapes it
    return highlight(code, PythonLexer(), HtmlFormatter(nowrap=True))


PARSER = (
    MarkdownIt("commonmark", {"highlight": colour})
    .enable("table")
    .use(anchors_plugin, max_level=3)
    .use(dollarmath_plugin, double_inline=True)
)
PARSER.add_render_rule(
    "math_block", lambda _, tokens, n, *__: displayed(tokens[n].content)
)


def render(markdown: str) -> str:
    html = _SUMMARY.sub(
        lambda tag: _FORMULA.sub(r'<span class="math inline">\1</span>', tag[0]),
        PARSER.render(markdown),
    )
    return _LINK.sub(
        lambda link: link[1] + ("index.html" if "README" in link[2] else ".html"), html
    )
