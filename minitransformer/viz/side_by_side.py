"""The twins' code side by side, read from their files so that it cannot drift."""

import ast
import textwrap
from itertools import groupby
from pathlib import Path

from IPython.display import Markdown

from minitransformer.errors import InputError
from minitransformer.viz.style import GREY, NUMPY, PYTORCH

PACKAGE = Path(__file__).parent.parent
# A box is as wide as its code. So two stand side by side only where whole lines fit.
_BOX = "display:inline-block;vertical-align:top;max-width:100%;margin:0 12px 8px 0"
_PATH = "float:right;margin-left:1em"
_TWINS = {"reference": ("NumPy", NUMPY), "pytorch": ("PyTorch", PYTORCH)}


def twins(*names: str, file: str = "*.py") -> Markdown:
    """Show functions, classes or methods ("Class.method") from both twins.

    Those of the one-file model need `file="llama.py"` where the general model has the
    same name.
    """
    pairs = ("".join(_box(twin, name, file) for twin in _TWINS) for name in names)
    return Markdown("\n".join(f'<div class="twins">{pair}</div>' for pair in pairs))


def _box(twin: str, name: str, file: str) -> str:
    label, colour = _TWINS[twin]
    path, code = _source(twin, name, file)
    owner = name.rpartition(".")[0]  # a method's code does not show its class
    title = f'<b>{label}</b> {owner} <span style="{_PATH}">{path}</span>'
    return f'<div style="{_BOX};font-size:12px">{_titled(title, colour, code)}</div>'


def listing(folder: str, *names: str) -> Markdown:
    """Show code that has no twin, from a folder of the package."""
    sources = (_source(folder, name, "*.py") for name in names)
    return Markdown(
        "".join(
            _titled(path, GREY, "\n\n\n".join(code for _, code in found))
            for path, found in groupby(sources, key=lambda source: source[0])
        )
    )


def _titled(title: str, colour: str, code: str) -> str:
    head = f'<div style="border-bottom:3px solid {colour};font-size:12px">{title}</div>'
    # The blank lines make a renderer treat the code as Markdown, and colour it.
    return f"{head}\n\n```python\n{code}\n```\n\n"


def _source(folder: str, name: str, pattern: str) -> tuple[str, str]:
    """Return the path of the file that defines a name, and the definition's code."""
    wanted = name.replace("__call__", "forward") if folder == "pytorch" else name
    files = (PACKAGE / folder).glob(pattern)
    for file in sorted(files, key=lambda each: (each.name == "llama.py", each)):
        code = file.read_text(encoding="utf-8")
        if node := _find(ast.parse(code).body, wanted.split(".")):
            start = min(each.lineno for each in [node, *node.decorator_list])
            lines = code.splitlines()[start - 1 : node.end_lineno]
            shown = textwrap.dedent("\n".join(lines)).replace("  # fmt: skip", "")
            return file.relative_to(PACKAGE.parent).as_posix(), shown
    raise InputError(f"minitransformer.{folder} has no {name}.")


def _find(
    body: list[ast.stmt], path: list[str]
) -> ast.FunctionDef | ast.ClassDef | None:
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == path[0]:
            return _find(node.body, path[1:]) if path[1:] else node
    return None
