"""A task's rules in words, so that a handout states all that can cost marks."""

import numpy as np

from minitransformer.grading.task import FLOAT32_TOLERANCE, Task


def rules(task: Task, is_function: bool) -> list[str]:
    """Return a sentence or two of Markdown for each rule by which the task is marked.

    They follow from its fields alone, and so give nothing of its results away.
    """
    found = [_precision(task, is_function)]
    if not is_function:
        return found
    found += [
        "Do not change your inputs.",
        "The result must have the right shape. Booleans do not count as numbers, nor "
        "numbers as booleans.",
    ]
    if task.integers:
        found.append("Return whole numbers as integers, not as floats.")
    if task.forbidden:
        names = ", ".join(f"`{name}`" for name in task.forbidden)
        found.append(f"Do not call a library's function or method named {names}.")
    if task.torch:
        found += [
            "Use PyTorch. Arrays are given as tensors, with floats in float32, and you "
            "must return tensors.",
            "Make every new tensor on the device of the inputs, so that your code would "
            "run on a GPU too.",
        ]
    if task.torch and task.gradients:
        found.append(
            "If the result holds floats, gradients must flow from it to every input "
            "tensor of floats."
        )
    return found


def _precision(task: Task, is_function: bool) -> str:
    words = (
        f"A number must be within {_plain(100 * task.tolerance)}% of the right one. You "
        f"may also round it, if that moves it by at most {_plain(task.tolerance)} and "
        "does not make it 0."
    )
    if not task.allows_estimates:
        words += " An integer must be exact."
    elif is_function:
        words += " An integer that is returned beside floats must be exact."
    if is_function and task.tolerance < FLOAT32_TOLERANCE:
        words += f" If you work in float32, {_plain(100 * FLOAT32_TOLERANCE)}% will do."
    return words


def _plain(number: float) -> str:
    return np.format_float_positional(number, 6, fractional=False, trim="-")
