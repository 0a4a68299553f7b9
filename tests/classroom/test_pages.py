import re

from minitransformer.grading.feedback.report import NOT_ATTEMPTED, Mark
from minitransformer.teaching.classroom import batch
from tests.classroom.classes import FIRST_VERSION, folder, page


def test_the_report_puts_the_worst_task_first_and_counts_causes_and_overrides(
    hand_in, tmp_path, monkeypatch
):
    causes = {
        "a": {"window_mask": "Off by one.", "softmax": "Wrong axis."},
        "b": {"window_mask": "Off by one.", "softmax": "Wrong axis."},
        "c": {"window_mask": NOT_ATTEMPTED, "softmax": "Wrong axis."},
        "d": {"window_mask": ""},
    }

    def mark(submission, tasks, runner, seed):
        failed = causes[submission.cells[0][-1]]
        return [
            Mark(t.name, 0, t.points, "The old verdict.", cause=failed[t.name])
            if t.name in failed
            else Mark(t.name, t.points, t.points, "Correct.")
            for t in tasks
        ]

    monkeypatch.setattr(batch, "mark_submission", mark)
    overrides = "student,task,score,reason\nc,softmax,2,It is right.\n"
    out = folder(tmp_path / "out", {"overrides.csv": overrides})
    hand_in({f"{name}.py": f"{FIRST_VERSION}# {name}" for name in causes})
    report = (out / "report.html").read_text("utf-8")
    headings = re.findall(r"</meter> (.*) passed", report)
    assert headings[:2] == ["window_mask: 0 of 4", "softmax: 2 of 4"]
    assert re.findall(r'"count">(\d)</td>\s*<td>(.*)<', report) == [
        ("2", "Off by one."),
        ("1", NOT_ATTEMPTED),
        ("1", "No cause was found."),
        ("2", "Wrong axis."),
    ]
    assert page(out, "c").count("The old verdict.") == 2
    assert re.search(r"It is right.</p>\s*<p>The grader said: The old", page(out, "c"))


def test_names_are_shown_as_written_and_namesakes_by_their_ids(
    marker, hand_in, tmp_path
):
    name = "学生\u3000ب\u200cب"
    files = {
        f"{name}_{id}_assignsubmission_file/a.py": FIRST_VERSION for id in (71, 72)
    }
    hand_in(files | {"\x1b[2J.py": FIRST_VERSION})
    report = (tmp_path / "out/report.html").read_text("utf-8")
    assert f"{name} (71)" in report and "\x1b" not in report
    assert f"{name} (72)" in page(tmp_path / "out", "*-72")
