"""A chapter's exercise notebook, cut at its headings."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

import nbformat
from nbformat import NotebookNode as Cell

from minitransformer.grading.parsing import PARSING
from minitransformer.grading.tasks import CHAPTERS
from minitransformer.teaching.lessons import SOURCE

EXERCISES = SOURCE / "exercises"
HEADING = re.compile(r"\A## \d+\. (.*) \(\d+ points?\)")


@dataclass(frozen=True)
class Section:
    task: str | None  # None for a demonstration
    cells: list[Cell]

    @property
    def title(self) -> str:
        """Return a task's heading, without its number and points."""
        return str(HEADING.findall(self.cells[0].source)[0])

    @property
    def statement(self) -> str:
        """Return a task's text, without its heading and hints."""
        text = HEADING.sub("", self.cells[0].source)
        return text.partition("<details>")[0].strip()


@dataclass(frozen=True)
class Exercises:
    file_name: str
    metadata: Cell
    opening: list[Cell]  # the rules, the imports, and any functions that are given
    sections: list[Section]
    closing: list[Cell]  # "Your total", and its check

    @property
    def cells(self) -> list[Cell]:
        return self.opening + [cell for each in self.sections for cell in each.cells]


def exercises_file(number: int) -> Path:
    (path,) = EXERCISES.glob(f"{number:02}_*.ipynb")
    return path


def read_exercises(number: int) -> Exercises:
    path = exercises_file(number)
    notebook = nbformat.read(path, as_version=4)
    names = (task.name for task in CHAPTERS[number].tasks)
    opening, sections = Section(None, []), list[Section]()
    for cell in notebook.cells[:-2]:
        if cell.cell_type == "markdown" and cell.source.startswith("##"):
            task = next(names) if HEADING.match(cell.source) else None
            sections.append(Section(task, []))
        (sections[-1] if sections else opening).cells.append(cell)
    return Exercises(
        path.name, notebook.metadata, opening.cells, sections, notebook.cells[-2:]
    )


def definitions(cells: list[Cell]) -> dict[str, str]:
    """The source of each function and class that these cells define."""
    with PARSING:
        return {
            node.name: ast.get_source_segment(cell.source, node) or ""
            for cell in cells
            if cell.cell_type == "code"
            for node in ast.parse(cell.source).body
            if isinstance(node, ast.FunctionDef | ast.ClassDef)
        }
