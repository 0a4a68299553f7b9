"""Gather the tasks, one file a chapter. A task's name is unique in the whole course."""

from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pkgutil import iter_modules

from minitransformer.grading.task import Chapter


def _load(file: str) -> Chapter:
    """Return the chapter in this file, with its earlier versions if it has any."""
    chapter = import_module(f"{__name__}.{file}").CHAPTER
    retired = f"{__name__}.retired.{file}"
    earlier = import_module(retired).EARLIER if find_spec(retired) else {}
    return replace(chapter, earlier=earlier)


_FILES = sorted(file.name for file in iter_modules(__path__) if file.name[:2] == "ch")

CHAPTERS = {chapter.number: chapter for chapter in map(_load, _FILES)}
TASKS = {
    task.name: task
    for chapter in CHAPTERS.values()
    for tasks in (chapter.tasks, *chapter.earlier.values())
    for task in tasks
}
