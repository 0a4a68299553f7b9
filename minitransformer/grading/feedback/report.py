"""Marks, as text, as JSON and in a notebook."""

import html
import textwrap
from dataclasses import dataclass, field
from typing import Any

from minitransformer.text.labels import printable

PRACTICE = (
    "These were practice inputs. An instructor may mark the same tasks on others."
)
NOT_ATTEMPTED = "Not attempted."  # a cause
_SHOWN = "name", "score", "max_score", "feedback"


@dataclass(frozen=True)
class Mark:
    name: str
    score: int
    max_score: int
    feedback: str
    failing_input: Any = None  # packed, for the record of a graded class
    cause: str = ""  # of a failure, in the same words for everyone who shares it
    unmarked: bool = False  # the machine or the oracle failed, as the feedback says
    attempted: bool = True  # False for an answer that is missing, or as handed out

    @property
    def heading(self) -> str:
        if self.unmarked:
            return f"{self.name}: could not be marked"
        verdict = "passed" if self.score else "not yet"
        return f"{self.name}: {verdict} ({self.score}/{self.max_score})"


@dataclass(frozen=True)
class Report:
    marks: list[Mark]
    chapter: int
    version: int  # of the tasks that marked it
    file_version: int | None = None  # of the exercise file, if it says
    newest: int | None = None  # the version that is handed out now
    warning: str = ""
    is_handout: bool = False  # the tasks and the points are those of an assignment
    # The points of its tasks that only the instructor can mark.
    private: dict[str, int] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return bool(self.marks) and all(mark.score for mark in self.marks)

    def as_dict(self) -> dict[str, Any]:
        return {
            "score": sum(mark.score for mark in self.marks),
            "max_score": sum(mark.max_score for mark in self.marks),
            "tasks": [{key: getattr(m, key) for key in _SHOWN} for m in self.marks],
            "private_tasks": [
                {"name": name, "max_score": points}
                for name, points in self.private.items()
            ],
            "chapter": self.chapter,
            "version": self.version,
            "file_version": self.file_version,
        }

    def _footer(self) -> list[str]:
        lines = [
            f"{name}: only your instructor can mark it ({worth(points)})"
            for name, points in self.private.items()
        ]
        if not any(mark.unmarked for mark in self.marks):
            lines += self._total()
        if self.file_version not in (None, self.newest) and not self.is_handout:
            lines.append(
                f"This file is version {self.file_version} of the exercises, marked on its "
                f"own tasks; `minitransformer start` puts version {self.newest} beside it."
            )
        return lines + printable(self.warning).splitlines()

    def _total(self) -> list[str]:
        checked = sum(mark.max_score for mark in self.marks)
        total = f"{sum(mark.score for mark in self.marks)}/{checked}"
        if not self.is_handout:
            several = len(self.marks) > 1
            return (
                [f"Chapter {self.chapter:02}: {total}. {PRACTICE}"] if several else []
            )
        if rest := sum(self.private.values()):
            total += f" here. Your instructor marks the other {rest} of its {checked + rest} points"
        return [f"This assignment: {total}. {PRACTICE}"]

    def __repr__(self) -> str:
        lines = []
        for mark in self.marks:
            lines.append(mark.heading)
            if not mark.score:
                lines.append(textwrap.indent(printable(mark.feedback), "    "))
        return "\n".join(lines + self._footer())

    def _repr_html_(self) -> str:
        parts = []
        for mark in self.marks:
            sign, colour = ("✓", "#009e73") if mark.score else ("✗", "#d55e00")
            reason, _, case = html.escape(printable(mark.feedback)).partition("\n")
            body = f"<br>{reason}" * (
                not mark.score
            ) + f'<pre style="white-space:pre-wrap">{case}</pre>' * bool(case)
            # The classes keep a student's $ signs from being typeset as maths.
            parts.append(
                f'<div class="tex2jax_ignore mathjax_ignore" style="border-left:4px solid '
                f'{colour};margin:4px 0;padding:2px 10px"><b>{sign} {mark.heading}</b>{body}</div>'
            )
        return "".join(
            parts + [f"<p>{html.escape(line)}</p>" for line in self._footer()]
        )


def worth(points: int) -> str:
    """Return a number of points in words."""
    return "1 point" if points == 1 else f"{points} points"
