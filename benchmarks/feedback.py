"""The grader's feedback on a file of answers:  python -m benchmarks.feedback [FILE]

Each answer follows a line `#### task | right or wrong | what its writer says of it`.
This counts the wrong verdicts. Whether a cause is named is for a reader to judge, so it
prints each mistake beside its feedback.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from minitransformer.grading.feedback.report import Mark
from minitransformer.grading.marking import mark_tasks
from minitransformer.grading.running.runner import Runner
from minitransformer.grading.submission import read_submission
from minitransformer.grading.tasks import CHAPTERS, TASKS
from minitransformer.teaching.classroom.exercises import exercises_file

ANSWERS = Path(__file__).with_name("answers.txt")
_HEADER = re.compile(r"^#### (\w+) \| (right|wrong) \| (.*)\n", re.MULTILINE)


def read_answers(path: Path) -> Iterator[tuple[str, ...]]:
    """The task, the label, the writer's words, and the code."""
    parts = _HEADER.split(path.read_text(encoding="utf-8"))[1:]
    return (tuple(parts[start : start + 4]) for start in range(0, len(parts), 4))


def mark_answer(name: str, code: str, runner: Runner) -> Mark:
    """As the last cell of the blank handout."""
    (number,) = (n for n, chapter in CHAPTERS.items() if name in chapter.names)
    handout = read_submission(exercises_file(number))
    return mark_tasks([TASKS[name]], [*handout.cells, code], runner)[0]


if __name__ == "__main__":
    counts = Counter[str]()
    with Runner() as runner:
        answers = read_answers(Path(sys.argv[1]) if sys.argv[1:] else ANSWERS)
        for number, (name, label, words, code) in enumerate(answers, 1):
            mark = mark_answer(name, code, runner)
            verdict = f"{label} answers that {'pass' if mark.score else 'fail'}"
            counts[verdict] += 1
            if label == "wrong" or not mark.score:
                reason = mark.feedback.partition("\nThe smallest case")[0]
                print(f"{number}. {name}, {label}: {words}\n   > {reason}")
    print(*(f"{count} {verdict}" for verdict, count in counts.items()), sep="\n")
