"""A block's two layers as lists of steps, and as code that can be read and written."""

import ast
from dataclasses import dataclass, replace

from minitransformer.errors import InputError
from minitransformer.search.primitives import PRIMITIVES

MAX_STEPS = 24  # in one layer


@dataclass(frozen=True)
class Step:
    primitive: str
    inputs: tuple[int, ...]  # 0 is the layer's input, and n the result of the nth step
    number: float | None = None

    @property
    def numbers(self) -> list[float]:
        """Return the arguments that follow the inputs: the number, if there is one."""
        return [] if self.number is None else [self.number]


Steps = tuple[Step, ...]  # the last one's result is the layer's


@dataclass(frozen=True, repr=False)
class Program:
    """The norms, the residual stream and the embeddings are not searched."""

    mixer: Steps
    mlp: Steps

    def __repr__(self) -> str:
        return "\n\n".join(_write(name, steps) for name, steps in vars(self).items())


def prune(steps: Steps) -> Steps:
    """Drop the steps that the result does not depend on."""
    needed = {0, len(steps)}
    for index in range(len(steps), 0, -1):
        if index in needed:
            needed.update(steps[index - 1].inputs)
    kept = sorted(needed)
    return tuple(
        replace(step, inputs=tuple(map(kept.index, step.inputs)))
        for index, step in enumerate(steps, 1)
        if index in needed
    )


def _write(name: str, steps: Steps) -> str:
    names, lines = "xabcdefghijklmnopqrstuvwyz", [f"def {name}(x):"]
    for index, step in enumerate(steps, 1):
        given = [*(names[each] for each in step.inputs), *map(str, step.numbers)]
        arguments = ", ".join(given)
        start = "return" if index == len(steps) else f"{names[index]} ="
        lines.append(f"    {start} {step.primitive}({arguments})")
    return "\n".join(lines)


def parse(code: str) -> Program:
    """Read a program as it is printed: one primitive a line. The code is never run."""
    try:
        functions = ast.parse(code).body
    except SyntaxError as error:
        raise InputError(f"Line {error.lineno} of the program: {error.msg}.") from None
    layers = {
        f.name: _read(f.body) for f in functions if isinstance(f, ast.FunctionDef)
    }
    if len(functions) != 2 or layers.keys() != {"mixer", "mlp"}:
        raise InputError("A program is two functions: mixer(x) and mlp(x).")
    return Program(**layers)


def _read(lines: list[ast.stmt]) -> Steps:
    if len(lines) > MAX_STEPS or not isinstance(lines[-1], ast.Return):
        raise InputError(f"A layer has at most {MAX_STEPS} lines, and ends in return.")
    places, steps = {"x": 0}, []
    for line in lines:
        steps.append(_read_step(line, places))
        if isinstance(line, ast.Assign):
            places[ast.unparse(line.targets[0])] = len(steps)
    return prune(tuple(steps))


def _read_step(line: ast.stmt, places: dict[str, int]) -> Step:
    call, where = getattr(line, "value", None), f"In `{ast.unparse(line)}`"
    if not isinstance(call, ast.Call) or ast.unparse(call.func) not in PRIMITIVES:
        raise InputError(f"{where}: a line calls one of {', '.join(PRIMITIVES)}.")
    name, given = ast.unparse(call.func), [ast.unparse(each) for each in call.args]
    count, numbers = PRIMITIVES[name].inputs, PRIMITIVES[name].numbers
    inputs, rest = given[:count], given[count:]
    try:
        if len(given) != count + bool(numbers) or call.keywords:
            raise ValueError
        number = type(numbers[0])(rest[0]) if rest else None
        return Step(name, tuple(places[each] for each in inputs), number)
    except (KeyError, ValueError):
        raise InputError(
            f"{where}: {name} takes {count} earlier value{'s' * (count > 1)}"
            + (f" and a number, such as {numbers[-1]}." if numbers else ".")
        ) from None


PLAIN = parse("""
def mixer(x):
    q = project(x, 32)
    k = project(x, 32)
    v = project(x, 32)
    scores = match(q, k)
    scaled = times(scores, 0.18)
    masked = hide_future(scaled)
    weights = softmax(masked)
    mixed = mix(weights, v)
    return project(mixed, 32)

def mlp(x):
    up = project(x, 128)
    activated = at_least(up, 0)
    return project(activated, 32)
""")
