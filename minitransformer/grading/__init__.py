"""Mark exercises. docs/exercises.md follows an answer from notebook to mark."""

from minitransformer.grading.checking import check
from minitransformer.grading.private import PrivateTask, WrittenTask

__all__ = ["PrivateTask", "WrittenTask", "check"]
