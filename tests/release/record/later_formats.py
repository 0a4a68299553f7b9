"""What the first release could not store: runs of `finetune` and `--vocab`, and exams."""

import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from minitransformer import pytorch, text
from tests.classroom import classes, test_exams
from tests.commands import command
from tests.release import samples
from tests.release.record.models import TRAIN, interrupt
from tests.release.stored import copy_in, summary, write


def record(folder):
    with tempfile.TemporaryDirectory() as scratch:
        _runs(runs := Path(scratch, "more_runs"))
        _exam(exam := Path(scratch, "exam"))
        for made in runs, exam:
            copy_in(made, folder / made.name)


def _runs(folder):
    config = replace(samples.CONFIGS["decoder"], vocab_size=256, context=64)
    pytorch.save(pytorch.build(config, seed=0), folder / "base", text.BPE([]))
    roles = "user", "assistant"
    chats = [[{"role": r, "content": f"{r[0]}{n}"} for r in roles] for n in range(10)]
    lines = "".join(json.dumps({"messages": chat}) + "\n" for chat in chats)
    (folder / "chats.jsonl").write_bytes(lines.encode())
    (folder / "text.txt").write_bytes(" ".join(map(str, range(900))).encode())
    commands = {
        "finetuned": (
            15,
            ["finetune", "{}/chats.jsonl", "--model={}/base", "--steps=20"],
        ),
        "subwords": (55, ["train", "{}/text.txt", "--vocab=260", *TRAIN]),
    }
    expected = {}
    for name, (stop, words) in commands.items():
        arguments = [word.format(folder) for word in words]
        interrupt(stop, *arguments, "--out", folder / name)
        with tempfile.TemporaryDirectory() as scratch:
            finished = shutil.copytree(folder / name, Path(scratch, name))
            loss = summary(*arguments, "--out", finished)["val_loss"]
        expected[name] = {"command": words, "val_loss": loss}
    write(folder / "expected.json", expected)


def _exam(folder):
    """One student, whose written answer has been marked."""
    folder.mkdir()
    exam = shutil.copy(test_exams.EXAM, folder / "assignment.py")
    with tempfile.TemporaryDirectory() as out:
        command("assign", exam, "--out", out)
        (handout,) = Path(out).glob("*.ipynb")
        files = {"a.ipynb": test_exams.sat(handout.read_text("utf-8"), "s1001")}
    handed, marks = classes.folder(folder / "submissions", files), folder / "graded"
    grade = ["grade", handed, "--assignment", exam, "--out", marks]
    command(*grade)
    test_exams.save_sheet(marks, [x | {"score": 2} for x in test_exams.sheet(marks)])
    command(*grade)
