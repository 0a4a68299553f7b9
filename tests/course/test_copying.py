"""Only a chapter's first task can be answered by pasting a function of the course.

This finds exact copies. One that needs another order of arguments, a batch axis or the
result of a lesson's cell is left to the author of the task.
"""

import ast
import contextlib
import functools
import importlib
import inspect
import pkgutil
import re
import socket
import tracemalloc

import jaxtyping
import numpy as np
import pytest
import torch

from minitransformer import pytorch, reference
from minitransformer.grading.feedback.comparing import same
from minitransformer.grading.feedback.oracles import call, make_key
from minitransformer.grading.tasks import CHAPTERS
from tests.course.test_notebooks import LESSONS, code_cells

pytestmark = pytest.mark.slow

# Given a task's arguments, these could download, write a file, draw or fill the memory.
SIDE_EFFECTS = re.compile(
    r"\b(\w*load\w*|save|train|evaluate|pytorch\.fit|open)\(|\b(viz|checkpoints|search)\."
)


@pytest.fixture(autouse=True)
def no_network_and_no_files(monkeypatch, tmp_path):
    """Stop a function that SIDE_EFFECTS misses from doing harm."""

    def refuse(*_, **__):
        pytest.fail("A function used the network. Add it to SIDE_EFFECTS.")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def no_check_of_shapes():
    """Turn off the check of shapes, which a student's copy lacks, and which is slow."""
    jaxtyping.config.update("jaxtyping_disable", True)
    yield
    jaxtyping.config.update("jaxtyping_disable", False)


def is_harmless(source):
    return not SIDE_EFFECTS.search(source)


def is_constant(statement):
    return isinstance(statement, ast.Assign) and not any(
        isinstance(node, ast.Call) for node in ast.walk(statement)
    )


@pytest.fixture(autouse=True)
def stop_tracing_memory():
    """A function of chapter 15 starts it, and then fails on another task's inputs.

    If it stayed on, every later test would take four times as long.
    """
    yield
    tracemalloc.stop()


@functools.cache
def functions_of_lesson(path):
    """Return a lesson's functions. Only its imports, definitions and constants are run."""
    names, functions = {}, {}
    for cell in code_cells(path):
        for statement in ast.parse(cell.source).body:
            code = compile(ast.Module([statement], []), path.name, "exec")
            if isinstance(statement, ast.Import | ast.ImportFrom):
                exec(code, names)
            elif is_constant(statement):
                with contextlib.suppress(NameError, LookupError):  # of a cell's results
                    exec(code, names)
            elif isinstance(statement, ast.FunctionDef) and is_harmless(
                ast.unparse(statement)
            ):
                with contextlib.suppress(NameError):  # for a default argument
                    exec(code, names)
                    label = f"{path.stem}: {statement.name}"
                    functions[label] = names[statement.name]
    return functions


@functools.cache
def functions_of_twins():
    modules = [
        importlib.import_module(each.name)
        for twin in (reference, pytorch)
        for each in pkgutil.walk_packages(twin.__path__, f"{twin.__name__}.")
        if ".kernels" not in each.name  # these run only inside Triton
    ]
    return {
        f"{module.__name__}.{name}": function
        for module in modules
        for name, value in vars(module).items()
        if callable(value)
        and inspect.isfunction(function := inspect.unwrap(value))
        and function.__module__ == module.__name__
        and is_harmless(inspect.getsource(function))
    }


def converted(value, kind, convert):
    if isinstance(value, dict):
        return {key: converted(item, kind, convert) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [converted(item, kind, convert) for item in value]
    return convert(value) if isinstance(value, kind) else value


def with_tensors(function):
    def wrapped(*arguments):
        result = function(*converted(arguments, np.ndarray, torch.tensor))
        return converted(result, torch.Tensor, lambda each: each.numpy(force=True))

    return wrapped


@functools.cache
def takes(function, count):
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    return True


def solves(function, key):
    def is_right(answer, case, expected):
        try:
            return same(call(answer, case), expected, max(key.task.tolerance, 1e-4))
        except (TypeError, RuntimeError):  # a result that is nothing like an array
            return False

    pairs = list(zip(key.cases, key.expected, strict=True))
    return takes(function, len(key.cases[0])) and any(
        all(is_right(answer, *pair) for pair in pairs)
        for answer in (function, with_tensors(function))
    )


def copies(chapter):
    """Return, for each task but the first, the functions that solve it as they are."""
    functions = dict(functions_of_twins())
    for path in LESSONS:
        if int(path.name[:2]) <= chapter.number:
            functions |= functions_of_lesson(path)
    keys = [make_key(task, seed=0) for task in chapter.tasks[1:] if task.cases]
    found = {
        key.task.name: [name for name, each in functions.items() if solves(each, key)]
        for key in keys
    }
    return {task: names for task, names in found.items() if names}


@pytest.mark.parametrize("chapter", CHAPTERS.values(), ids=CHAPTERS)
def test_no_task_but_the_first_is_solved_by_a_function_of_a_lesson_or_twin(chapter):
    assert copies(chapter) == {}


def test_the_tasks_that_were_replaced_for_being_copies_are_found():
    found = copies(CHAPTERS[14].at_version(1))
    assert "14_smaller_cache: decode_step" in found["grouped_step"]
    assert set(found["pool_kv"]) == {
        "14_smaller_cache: pool",
        "minitransformer.reference.gqa.pool_heads",
        "minitransformer.pytorch.gqa.pool_heads",
    }
