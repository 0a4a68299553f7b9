"""The twins' code side by side, read from their files so that it cannot drift."""

import ast
import textwrap
from pathlib import Path

from IPython.display import Markdown

from minitransformer.errors import InputError
from minitransformer.viz.style import NUMPY, PYTORCH

PACKAGE = Path(__file__).parent.parent
# A box is as wide as its code. So two stand side by side only where whole lines fit.
_BOX = "display:inline-block;vertical-align:top;max-width:100%;margin:0 12px 8px 0"
_TWINS = {"reference": ("NumPy", NUMPY), "pytorch": ("PyTorch", PYTORCH)}


def twins(*names: str) -> Markdown:
    """Show functions, classes or methods ("Class.method") from both twins."""
    pairs = ("".join(_box(twin, name) for twin in _TWINS) for name in names)
    return Markdown("\n".join(f'<div class="twins">{pair}</div>' for pair in pairs))


def _box(twin: str, name: str) -> str:
    label, colour = _TWINS[twin]
    owner = name.rpartition(".")[0]  # a method's code does not show its class
    head = f'<div style="border-bottom:3px solid {colour}"><b>{label}</b> {owner}</div>'
    # The blank lines make a renderer treat the code as Markdown, and colour it.
    code = f"\n\n```python\n{_source(twin, name)}\n```\n\n"
    return f'<div style="{_BOX};font-size:12px">{head}{code}</div>'


def listing(folder: str, *names: str) -> Markdown:
    """Show code that has no twin, from a folder of the package."""
    code = "\n\n\n".join(_source(folder, name) for name in names)
    return Markdown(f"```python\n{code}\n```")


def _source(twin: str, name: str) -> str:
    path = (name.replace("__call__", "forward") if twin == "pytorch" else name).split(
        "."
    )
    for file in sorted((PACKAGE / twin).glob("*.py")):
        code = file.read_text(encoding="utf-8")
        if node := _find(ast.parse(code).body, path):
            start = min(each.lineno for each in [node, *node.decorator_list])
            lines = code.splitlines()[start - 1 : node.end_lineno]
            return textwrap.dedent("\n".join(lines)).replace("  # fmt: skip", "")
    raise InputError(f"minitransformer.{twin} has no {name}.")


def _find(
    body: list[ast.stmt], path: list[str]
) -> ast.FunctionDef | ast.ClassDef | None:
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == path[0]:
            return _find(node.body, path[1:]) if path[1:] else node
    return None
