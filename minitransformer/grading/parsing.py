"""Read cells without running them: what they define, and where they do not parse."""

import ast
import re
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

# A class is marked in threads, and two at once in `ast` can raise a SystemError.
PARSING = threading.Lock()
_UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)
# These run the rest of their cell as it is, but hide its lines from a traceback.
_TRANSPARENT_MAGIC = re.compile(r"\A\s*%%(time\b.*|prun\b.*|capture *$)", re.MULTILINE)
# A line that can only begin a new statement, even if the one before is broken.
_FRESH_START = re.compile(
    r"(def|class|import|from)\s|@\w|[^\W\d]\w*\s*(=[^=]|\()|# (%%|In\[)"
)
_DEFINES = re.compile(
    r"^\s*(?:def|class)\s+(\w+)|^(\w+)\s*(?::.*)?=(?!=)", re.MULTILINE
)


@dataclass(frozen=True)
class ParsedCode:
    """This is a cell, or a part of one that a syntax error elsewhere must not spoil."""

    source: str
    is_whole: bool
    statements: list[ast.stmt] = field(default_factory=list)
    error: str = ""  # why it does not parse

    def definitions(self) -> Iterator[tuple[str, "ast.stmt | ParsedCode"]]:
        """Yield each name with its statement, or with this code if it does not parse."""
        if self.error and (found := _DEFINES.search(self.source)):
            yield found[1] or found[2], self
        for statement in self.statements:
            yield from ((name, statement) for name in _names(statement))


def parse_cells(cells: list[str]) -> list[ParsedCode]:
    with PARSING, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # such as "invalid escape sequence"
        return [piece for cell in cells for piece in _parse_cell(cell)]


def last_definitions(pieces: list[ParsedCode]) -> dict[str, ast.stmt | ParsedCode]:
    return dict(each for piece in pieces for each in piece.definitions())


def names_behind(name: str, definitions: dict[str, ast.stmt | ParsedCode]) -> list[str]:
    """Return this name, and those of the helpers and constants that it uses."""
    found = [name] if name in definitions else []
    for each in found:  # which grows
        if isinstance(statement := definitions[each], ast.stmt):
            used = (n.id for n in ast.walk(statement) if isinstance(n, ast.Name))
            found += [
                n for n in dict.fromkeys(used) if n in definitions and n not in found
            ]
    return found


def is_stub(definition: ast.stmt | ParsedCode) -> bool:
    match definition:
        case ast.Assign(value=ast.Constant(value=None)):
            return True
        case ast.Raise(exc=ast.Name(id="NotImplementedError")):
            return True
        case ast.FunctionDef(body=[*_, last]) | ast.ClassDef(body=[*_, last]):
            return is_stub(last)
    return False


def _names(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return [name]
        case ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
        case ast.Assign(targets=targets):
            return [
                node.id
                for target in targets
                for node in ast.walk(target)
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
            ]
        case ast.ImportFrom(names=aliases):
            return [alias.asname or alias.name for alias in aliases]
    return []


def _parse_cell(cell: str) -> Iterator[ParsedCode]:
    cell = _TRANSPARENT_MAGIC.sub("", cell)
    try:
        yield ParsedCode(cell, True, _parse(cell))
    except _UNPARSABLE:
        for source in _cut(cell):
            try:
                yield ParsedCode(source, False, _parse(source))
            except _UNPARSABLE as error:
                yield ParsedCode(source, False, error=_explain(source, error))


def _parse(code: str) -> list[ast.stmt]:
    try:
        tree = ast.parse(code)
    except SyntaxError:  # perhaps only for %magics and !commands
        from IPython.core.inputtransformer2 import TransformerManager

        tree = ast.parse(TransformerManager().transform_cell(code))
    # The compiler finds what the parser does not, such as a return outside a function.
    for statement in tree.body:
        module = ast.Module([statement], [])
        compile(module, "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    return tree.body


def _cut(cell: str) -> list[str]:
    parts = [""]
    for line in cell.splitlines(keepends=True):
        in_string = parts[-1].count('"""') % 2 and not line.startswith(("def ", "# "))
        after_decorator = parts[-1].rstrip().rpartition("\n")[2].startswith("@")
        if _FRESH_START.match(line) and not in_string and not after_decorator:
            parts.append("")
        parts[-1] += line
    return [part for part in parts if part.strip()]


def _explain(source: str, error: Exception) -> str:
    if not isinstance(error, SyntaxError):
        return "The code is nested too deeply to read."
    lines = source.lstrip("\n").splitlines()
    line = error.text or lines[min(error.lineno or 1, len(lines)) - 1]
    cause = re.sub(r" (on line \d+|\(detected at line \d+\))", "", error.msg)
    return f"{type(error).__name__}: {cause}, at: {line.strip()[:120]}"
