"""The small changes to a statement that may undo a slip, each with its kind."""

import ast
import math
from collections.abc import Iterator
from typing import Any

# What the student is told. It says where to look, and not what to write.
KINDS = {
    "return": "A value is worked out, but not returned",
    "unused": "The result of a call is not kept",
    "axis": "Look at the axis",
    "keepdims": "Look at whether the reduced axis is kept",
    "transpose": "Look at which axes are transposed",
    "comparison": "Look at the comparison",
    "sign": "Look at a sign",
    "negation": "A condition is the wrong way round",
    "operator": "Look at an operator",
    "function": "Look at which function is called",
    "order": "Two operands or arguments are in the wrong order",
    "brackets": "Look at the brackets",
    "slice": "Look at the ends of a slice",
    "number": "Look at a number",
    "one": "Something is off by one",
    "root": "A square or a square root is missing",
    "factor": "A constant factor is missing",
    "exp": "A logarithm is used where the number itself is meant",
    "absolute": "A value that should count only by its size keeps its sign",
    "extra": "There is one operation too many",
    "lines": "This line is in the wrong place",
    "variable": "The wrong variable is used",
    "fixed": "A fixed number stands where the value depends on the inputs",
    "missing": "A term or a factor is missing",
}

_OPERATORS: dict[type, list[type]] = {
    ast.Add: [ast.Sub, ast.Mult],
    ast.Sub: [ast.Add, ast.Div],
    ast.Mult: [ast.Div, ast.MatMult, ast.Add, ast.Pow],
    ast.Div: [ast.Mult, ast.FloorDiv, ast.Sub],
    ast.FloorDiv: [ast.Div, ast.Mod],
    ast.Mod: [ast.FloorDiv],
    ast.MatMult: [ast.Mult],
    ast.Pow: [ast.Mult],
    ast.BitXor: [ast.Pow],
    ast.BitAnd: [ast.BitOr],
    ast.BitOr: [ast.BitAnd],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
}
_COMPARISONS = ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq
_CONFUSED = [
    group.split()
    for group in (
        "sum mean max min prod",
        "max amax maximum",
        "amax amin",
        "maximum minimum",
        "argmax argmin max",
        "var std",
        "tril triu",
        "sin cos",
        "floor ceil round",
        "repeat tile repeat_interleave",
        "log log2 log10 exp",
        "any all",
        "cumsum cumprod",
        "zeros ones",
        "zeros_like ones_like",
        "stack concatenate cat",
        "append extend",
        "softmax log_softmax",
        "sigmoid tanh relu silu gelu",
        "sqrt rsqrt",
        "sort argsort",
        "transpose swapaxes",
    )
]
_REDUCTIONS = {"sum", "mean", "max", "min", "amax", "var", "std", "norm", "cumsum"}
TAKE_AXIS = _REDUCTIONS | {
    "softmax",
    "argmax",
    "argsort",
    "concatenate",
    "repeat",
    "cat",
}

Edit = tuple[str, Any]  # a kind, and what takes the node's place


def expression_edits(node: ast.expr, variables: list[str]) -> Iterator[Edit]:
    match node:
        case ast.BinOp() | ast.BoolOp():
            yield from _operator_edits(node)
        case ast.Compare(left, [_], right):
            for other in _COMPARISONS:
                yield "comparison", ast.Compare(left, [other()], right)
        case ast.UnaryOp(ast.USub(), ast.Constant(int(size))):
            for whole in (size, 0, 1, -size - 1, 1 - size):
                yield "number", ast.Constant(whole)
            yield "number", _code("float('-inf')")
        case ast.UnaryOp(operator, operand):
            yield "sign" if isinstance(operator, ast.USub) else "negation", operand
        case ast.Constant(bool(value)):
            yield "negation", ast.Constant(not value)
        case ast.Constant(int(value) | float(value)):
            for number in dict.fromkeys((value + 1, value - 1, -value, -1, -2, 0, 1)):
                yield "number", ast.Constant(number)
            yield "number", _code("float('-inf')")
            for name in variables if value > 1 else ():
                for source in (name, f"{name}.shape[-1]", f"len({name})"):
                    yield "fixed", _code(source)
        case ast.Attribute(value, "T" | "mT" as name):
            yield "transpose", value
            yield "transpose", _with(node, attr="T" if name == "mT" else "mT")
        case ast.Call():
            yield from _call_edits(node)
        case ast.Slice(lower, upper, step):
            for ends in ((None, upper), (lower, None), (upper, lower)):
                yield "slice", ast.Slice(*ends, step)
            for source in ("x[1:]", "x[:-1]"):
                yield "slice", _code(source).slice
        case ast.Name(name):
            for other_name in variables if name in variables else ():
                yield "variable", ast.Name(other_name, ast.Load())
    if isinstance(node, ast.Name | ast.Call | ast.BinOp | ast.Subscript):
        for kind, pattern in _WRAPPERS:
            yield kind, pattern(node)
        for name in variables:
            for joint in (ast.Add(), ast.Sub(), ast.Mult(), ast.Div()):
                yield "missing", ast.BinOp(node, joint, ast.Name(name, ast.Load()))
    if isinstance(node, ast.Name | ast.Compare):
        yield "negation", ast.UnaryOp(ast.Invert(), node)


def _applying(operator: ast.operator, number: float) -> Any:
    return lambda node: ast.BinOp(node, operator, ast.Constant(number))


_WRAPPERS = (
    ("transpose", lambda node: ast.Attribute(node, "mT", ast.Load())),
    ("sign", lambda node: ast.UnaryOp(ast.USub(), node)),
    ("one", _applying(ast.Add(), 1)),
    ("one", _applying(ast.Sub(), 1)),
    ("root", _applying(ast.Pow(), 0.5)),
    ("root", _applying(ast.Pow(), 2)),
    ("factor", _applying(ast.Mult(), 2)),
    ("factor", _applying(ast.Div(), 2)),
    ("exp", lambda node: ast.BinOp(ast.Constant(math.e), ast.Pow(), node)),
    ("absolute", lambda node: _with(_code("abs(x)"), args=[node])),
    ("keepdims", lambda node: _with(_code("x[..., None]"), value=node)),
)


def _operator_edits(node: ast.BinOp | ast.BoolOp) -> Iterator[Edit]:
    for other in _OPERATORS.get(type(node.op), []):
        is_sign = {other, type(node.op)} == {ast.Add, ast.Sub}
        yield "sign" if is_sign else "operator", _with(node, op=other())
    if isinstance(node, ast.BinOp):
        left, right = node.left, node.right
        yield "order", ast.BinOp(right, node.op, left)
        yield from (("extra", left), ("extra", right))
        if isinstance(left, ast.BinOp):
            inner = ast.BinOp(left.right, node.op, right)
            yield "brackets", ast.BinOp(left.left, left.op, inner)
        if isinstance(right, ast.BinOp):
            inner = ast.BinOp(left, node.op, right.left)
            yield "brackets", ast.BinOp(inner, right.op, right.right)
        if isinstance(left, ast.Call) and left.args:  # f(a) + b, for f(a + b)
            inside = ast.BinOp(left.args[0], node.op, right)
            yield "brackets", _with(left, args=[inside, *left.args[1:]])


def _call_edits(node: ast.Call) -> Iterator[Edit]:
    function, args = node.func, node.args
    field = "attr" if isinstance(function, ast.Attribute) else "id"
    name = getattr(function, field, "")
    given = {each.arg: each for each in node.keywords}

    def setting(**values: object) -> ast.Call:
        kept = [each for each in node.keywords if each.arg not in values]
        new = [ast.keyword(key, _code(repr(value))) for key, value in values.items()]
        return _with(node, keywords=kept + new)

    if name == "len" and args:
        for place in (-1, -2, 1):
            yield "axis", _code(f"({ast.unparse(args[0])}).shape[{place}]")
    if name in _REDUCTIONS:
        word = "keepdim" if "keepdim" in given else "keepdims"
        for keep in (True, False):
            yield "keepdims", setting(**{word: keep})
    if name in TAKE_AXIS or given.keys() & {"axis", "dim"}:
        word = "dim" if "dim" in given else "axis"
        for axis in (-1, 0, -2, 1, None):
            yield "axis", setting(**{word: axis})
        if name in _REDUCTIONS and not given:
            yield "axis", setting(axis=-1, keepdims=True)
    for other in (each for group in _CONFUSED if name in group for each in group):
        yield "function", _with(node, func=_with(function, **{field: other}))
    for index in range(len(args) - 1):
        swapped = [*args[:index], args[index + 1], args[index], *args[index + 2 :]]
        yield "order", _with(node, args=swapped)
    for keyword in node.keywords:
        yield (
            "extra",
            _with(node, keywords=[k for k in node.keywords if k is not keyword]),
        )
    if args:
        yield "extra", args[0]
    if isinstance(function, ast.Attribute):
        yield "extra", function.value
    if args and isinstance(inner := args[0], ast.BinOp):  # f(a + b), for f(a) + b
        outside = _with(node, args=[inner.left, *args[1:]])
        yield "brackets", ast.BinOp(outside, inner.op, inner.right)


def block_edits(
    block: list[ast.stmt],
) -> Iterator[tuple[str, ast.stmt, list[ast.stmt]]]:
    """Yield a kind, the statement that it concerns, and the block as changed."""
    for index, node in enumerate(block):
        before, after = block[:index], block[index + 1 :]
        for kind, others in _statement_edits(node):
            yield kind, node, [*before, *others, *after]
        if after and not isinstance(after[0], ast.Return):
            yield "lines", node, [*before, after[0], node, *after[1:]]
        if isinstance(node, ast.For | ast.While | ast.If) and len(node.body) > 1:
            shorter = _with(node, body=node.body[:-1])  # its last line, unindented
            yield "lines", node.body[-1], [*before, shorter, node.body[-1], *after]
        if isinstance(node, ast.For | ast.While) and after:
            longer = _with(node, body=[*node.body, after[0]])
            yield "lines", after[0], [*before, longer, *after[1:]]


def _statement_edits(node: ast.stmt) -> Iterator[tuple[str, list[ast.stmt]]]:
    match node:
        case ast.Expr(ast.Constant()):
            return
        case ast.Expr(value):
            yield "return", [ast.Return(value)]
            for name in {n.id for n in ast.walk(value) if isinstance(n, ast.Name)}:
                yield "unused", [ast.Assign([ast.Name(name, ast.Store())], value)]
        case ast.AugAssign(target, operator, value):
            yield "operator", [ast.Assign([target], value)]
            for other in _OPERATORS.get(type(operator), []):
                yield "operator", [ast.AugAssign(target, other(), value)]
        case ast.Assign([ast.Name() | ast.Subscript() as target], value):
            yield "operator", [ast.AugAssign(target, ast.Add(), value)]
    if not isinstance(node, ast.Return):
        yield "extra", [ast.Pass()]


def _with(node: Any, **fields: Any) -> Any:
    return type(node)(**dict(ast.iter_fields(node)) | fields)


def _code(source: str) -> Any:
    return ast.parse(source, mode="eval").body
