"""The grader and a real Jupyter kernel run the same cells, and must agree."""

import functools
import tempfile

import nbformat
import pytest
from nbclient import NotebookClient

from tests.grading.habits import FAIL, PASS
from tests.grading.runners import also_without_fork

pytestmark = pytest.mark.slow

FIRST = "import math\nimport numpy as np"
# It shares nothing with the grader, and no name with a student.
VERDICT = """
def _verdict():
    import builtins, numpy
    scores = numpy.array([[0.0, 1.0, 1000.0], [-1.0, 0.0, -2000.0]])
    low = 1 / (1 + numpy.e)
    right = numpy.allclose(softmax(scores), [[0, 0, 1], [low, 1 - low, 0]])
    builtins.print("RIGHT" if right else "WRONG")
_verdict()
"""


@functools.cache  # the grader is tried with and without fork
def passes_in_a_kernel(*cells):
    notebook = nbformat.v4.new_notebook()
    notebook.cells = [nbformat.v4.new_code_cell(each) for each in (*cells, VERDICT)]
    with tempfile.TemporaryDirectory() as folder:
        where = {"metadata": {"path": folder}}
        NotebookClient(
            notebook, allow_errors=True, resources=where, shutdown_kernel="immediate"
        ).execute()
    return any("RIGHT" in each.get("text", "") for each in notebook.cells[-1].outputs)


@pytest.mark.parametrize("habit", PASS | FAIL)
@also_without_fork
def test_the_grader_agrees_with_jupyter(feedback, habit):
    cells = [FIRST, *(PASS | FAIL)[habit]]
    assert passes_in_a_kernel(*cells) == (habit in PASS)
    said = feedback("softmax", *cells)
    assert (said == "Correct.") == (habit in PASS), said
