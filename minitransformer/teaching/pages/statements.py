"""Find the statements of a lesson that one name needs."""

import ast
import symtable
from collections.abc import Collection, Iterator
from dataclasses import dataclass

Names = frozenset[str]

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_ONLY_SHOW = {"print", "display", "check"}


@dataclass(frozen=True, kw_only=True)
class Statement:
    """Holds one top-level statement, and what it does with global names."""

    source: str
    defines: Names = frozenset()  # gives these a new value, whatever they held
    changes: Names = frozenset()  # may assign to these, or to a part of them
    passes: Names = frozenset()  # hands these to a call, which may change data
    reads: Names = frozenset()  # when it runs
    reads_later: Names = frozenset()  # when a function that it defines is called
    is_data: bool = False  # an assignment, not a function or a module


def describe(node: ast.stmt) -> Statement:
    source = ast.unparse(node)
    scope = symtable.symtable(source, "<answer>", "exec")
    symbols = scope.get_symbols()
    bound = {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}
    reads = {s.get_name() for s in symbols if s.is_referenced()}
    reads_later = set(_globals_in(scope))
    if not isinstance(node, ast.FunctionDef):  # its inner scopes may run at once
        reads |= reads_later
    if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
        bound = {"*"}

    certain = isinstance(node, (*_DEFINITIONS, *_IMPORTS, ast.Assign, ast.AnnAssign))
    if isinstance(node, ast.Import) and any("." in each.name for each in node.names):
        certain = False  # `import a.b` adds to `a`
    changes, passes = _effects(node)
    return Statement(
        source=source,
        defines=frozenset(bound if certain else ()),
        changes=frozenset(changes if certain else changes | bound),
        passes=frozenset(passes),
        reads=frozenset(reads | changes | (set() if certain else bound)),
        reads_later=frozenset(reads_later),
        is_data=not isinstance(node, (*_DEFINITIONS, *_IMPORTS)),
    )


def _globals_in(scope: symtable.SymbolTable) -> Iterator[str]:
    for inner in scope.get_children():
        yield from (s.get_name() for s in inner.get_symbols() if s.is_global())
        yield from _globals_in(inner)


def _effects(statement: ast.stmt) -> tuple[set[str], set[str]]:
    """Return the x of `x[i] = ...` or `x.a = ...`, and of a bare `x.f()` or `f(x)`."""
    changes: set[str] = set()
    passes: set[str] = set()
    if isinstance(statement, _DEFINITIONS):
        return changes, passes
    for node in ast.walk(statement):
        match node:
            case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                changes |= _root(node)
            case ast.Expr(ast.Call(function, arguments)):
                if not _root(function) & _ONLY_SHOW:
                    receiver = [function] if isinstance(function, ast.Attribute) else []
                    passes.update(*map(_root, receiver + arguments))
    return changes, passes


def _root(node: ast.expr) -> set[str]:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return {node.id} if isinstance(node, ast.Name) else set()


def needed_for(
    name: str, statements: list[Statement], supplied: Collection[str] = ()
) -> list[Statement]:
    """Return the statements behind the last definition of a name, in their order.

    Names in `supplied` are given from outside, so their definitions are left out.
    """
    chosen = {i for i, each in enumerate(statements) if "*" in each.defines}
    # A want is a name, and the statement before which it must have its value.
    wants, seen = [(name, len(statements))], set()
    while wants:
        wanted, before = want = wants.pop()
        if want in seen or wanted in supplied:
            continue
        seen.add(want)
        for index in _behind(wanted, statements[:before]):
            chosen.add(index)
            wants += [(read, index) for read in statements[index].reads]
            wants += [(read, before) for read in statements[index].reads_later]
    return [statements[index] for index in sorted(chosen)]


def _behind(name: str, statements: list[Statement]) -> list[int]:
    """Return the last definition of a name, and what may have changed it since."""
    changers: list[int] = []
    callers: list[int] = []
    for index in reversed(range(len(statements))):
        statement = statements[index]
        if name in statement.defines:
            return [index, *changers, *(callers if statement.is_data else [])]
        if name in statement.changes:
            changers.append(index)
        elif name in statement.passes:
            callers.append(index)
    return changers
