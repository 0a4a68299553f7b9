"""Finding out, before the first real launch, whether Triton works on this machine.

Triton needs a C compiler and Python's headers, NVIDIA's driver library and assembler,
and a cache folder. Each fails with another exception, and only at a launch. Nothing
of our attention runs here, so a fault in that is never blamed on the machine.
"""

import functools
import tempfile
from subprocess import CalledProcessError

import torch
import triton
from triton.runtime.build import compile_module_from_src
from triton.runtime.errors import PTXASError

# Triton asserts that it has found the driver library.
FAULTS = (
    RuntimeError,
    OSError,
    ImportError,
    AssertionError,
    CalledProcessError,
    PTXASError,
)
EMPTY_MODULE = """
#include <Python.h>
static PyModuleDef empty = {PyModuleDef_HEAD_INIT, "empty"};
PyMODINIT_FUNC PyInit_empty(void) { return PyModule_Create(&empty); }
"""


@triton.jit  # type: ignore[untyped-decorator]
def empty_kernel() -> None:
    pass


@functools.cache
def failure(gpu: int) -> str:
    """Say why Triton cannot start a kernel on this GPU, or return "" if it can."""
    try:
        # Not from the cache: Triton 3.6 builds more C for each new kind of launch.
        with tempfile.TemporaryDirectory() as folder, triton.knobs.cache.scope():
            triton.knobs.cache.dir = folder
            compile_module_from_src(EMPTY_MODULE, "empty")
    except CalledProcessError as error:
        return f"needs a C compiler with Python's headers, and {error.cmd[0]} failed"
    except FAULTS as error:
        return f"needs a C compiler ({_one_line(error)})"
    try:
        with torch.cuda.device(gpu):
            empty_kernel[(1,)](enable_fp_fusion=False)  # Triton 3.9 warns without it
    except FAULTS as error:
        if "out of memory" in str(error):  # not a fault of the installation
            raise
        return f"cannot be compiled here ({_one_line(error)})"
    return ""


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
