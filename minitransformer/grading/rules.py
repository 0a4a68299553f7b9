"""Put the rules of marking into words, for exercises and handouts."""

import numpy as np

from minitransformer.grading.running.limits import CPU_SECONDS
from minitransformer.grading.task import DEFAULT_TOLERANCE, FLOAT32_TOLERANCE, Task
from minitransformer.grading.tasks.common import FUSED_ATTENTION

LABEL = "**Rules.**"


def common_rules() -> str:
    """Return the rules that hold for every task, as a list in Markdown."""
    return f"""\
- Keep the names and the arguments as they are. Do not change a function's inputs, \
unless the task says so.
- Use NumPy, unless the task says otherwise. Do not call the `minitransformer` library \
in an answer.
- A task passes or fails whole. Your results must have the right shapes and values. \
Booleans do not count as numbers, nor numbers as booleans.
- Unless the task says otherwise, an integer must be exact, and a float within \
{_plain(100 * DEFAULT_TOLERANCE)}% of the right value. For a function that works in \
float32, {_plain(100 * FLOAT32_TOLERANCE)}% is enough.
- A task in PyTorch gets tensors, with floats in float32. Its code must also work on a \
GPU, as `torch.arange(n, device=x.device)` does. The check can test that without one.
- If a task builds on an earlier one, the check lends it a right answer to that one. So \
you can skip ahead.
- An answer has {CPU_SECONDS} seconds of processor time for each task.
- Your saved file is run from top to bottom when it is marked, so it must hold all that \
your answers need. It cannot read your other files, or use the network."""


def own_rules(task: Task, is_function: bool) -> str:
    """Return a paragraph of the rules that this task adds, or "" if it adds none.

    They follow from its fields alone, and so give nothing of its results away.
    """
    rules = []
    if task.torch:
        # A driver decides for itself what the answer returns.
        rules.append(
            "Use PyTorch." if task.driver else "Use PyTorch, and return tensors."
        )
        rules.append("Make new tensors on the device of the inputs.")
    if task.torch and task.gradients:
        rules.append(
            "Gradients must reach every input, and any parameter."
            if task.driver
            else "If you return floats, gradients must reach every input of floats."
        )
    if task.forbidden:
        rules.append(f"Do not call {_forbidden(task.forbidden)}.")
    if task.integers:
        rules.append("Return whole numbers as integers, not as floats.")
    if task.tolerance < task.usual_tolerance and not is_function:
        rules.append("Do not round your answer.")
    elif task.tolerance != task.usual_tolerance:
        what = "Your answer" if task.allows_estimates and not is_function else "A float"
        percent = _plain(100 * task.tolerance)
        rules.append(f"{what} must be within {percent}% of the right value.")
    if task.tolerance > 0.001:  # wide enough for rounding by hand
        most = _plain(task.tolerance)
        rules.append(
            f"Rounding is also fine if it changes the value by at most {most}, and "
            "does not give 0."
        )
    return " ".join([LABEL, *rules]) if rules else ""


def _forbidden(names: tuple[str, ...]) -> str:
    if names == FUSED_ATTENTION:  # most of these names are internal to PyTorch
        return "PyTorch's own attention functions or layers"
    *others, last = (f"`{name}`" for name in names)
    listed = f"{', '.join(others)} or {last}" if others else last
    return f"a library's function or method named {listed}"


def _plain(number: float) -> str:
    return np.format_float_positional(number, 6, fractional=False, trim="-")
