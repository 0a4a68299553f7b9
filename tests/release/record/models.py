"""Checkpoints, training runs and searches, each with what this release makes of it."""

import itertools
import shutil
import time
from dataclasses import MISSING, fields, is_dataclass
from unittest.mock import patch

import numpy as np

from minitransformer import config, reference, search
from minitransformer.checkpoints.own import write_checkpoint
from minitransformer.config.model import MIXERS, NORMS, POSITIONS
from minitransformer.pytorch.trainer import Trainer
from minitransformer.search.primitives import PRIMITIVES
from tests.commands import command
from tests.release import samples
from tests.release.stored import summary, write
from tests.release.uses import USES, numbers

# The smallest model that the command makes, ten steps past its first checkpoint.
TRAIN = ["--width", "32", "--depth", "1", "--steps", "60", "--device", "cpu"]
SEARCH = {"steps": 4, "population": 4, "tournament": 2, "seed": 1, "progress": False}


def record(folder):
    results = {name: _rounded(use(reference)) for name, use in USES.items()}
    write(folder / "uses.json", results)
    _checkpoints(folder / "checkpoints")
    _runs(folder / "runs")
    _searches(folder / "searches")


def _rounded(value):
    return None if value is None else numbers(value).round(5).tolist()


def _checkpoints(folder):
    _require_every_setting()
    expected = {}
    for name, shape in samples.CONFIGS.items():
        model = samples.model(reference, name)
        write_checkpoint(folder / name, shape, reference.get_weights(model))
        output = vars(samples.run_model(model))
        expected[name] = {part: _rounded(value) for part, value in output.items()}
    write(folder / "expected.json", expected)


def _require_every_setting():
    def settings(part):
        for field in fields(part):
            value = getattr(part, field.name)
            if field.default is MISSING or value != field.default:
                yield type(part).__name__, field.name
            yield from settings(value) if is_dataclass(value) else [value]

    held = {each for shape in samples.CONFIGS.values() for each in settings(shape)}
    held |= {mixer for shape in samples.CONFIGS.values() for mixer in shape.pattern}
    wanted = {(n, f.name) for n in config.__all__ for f in fields(getattr(config, n))}
    wanted |= {*reference.ACTIVATIONS, *MIXERS, *NORMS, *POSITIONS}
    assert wanted <= held, f"No sample has {wanted - held}"


def interrupt(steps, *words):
    """Run a command that trains, and press Ctrl-C after so many steps."""
    step, clock = Trainer.step, time.perf_counter

    def step_until_ctrl_c(trainer, *arguments):
        if trainer.adamw.steps == steps:
            raise KeyboardInterrupt
        # An hour passes. A run that began again would not count it.
        time.perf_counter = lambda: clock() + 3600
        return step(trainer, *arguments)

    with (
        patch.object(Trainer, "step", step_until_ctrl_c),
        patch.object(time, "perf_counter", clock),
    ):
        command(*words, status=130)


def _runs(folder):
    folder.mkdir()
    words = np.random.default_rng(0).choice(["été ", "tête ", "et\n"], 170)
    (folder / "text.txt").write_bytes("".join(words).encode())
    train = ["train", folder / "text.txt", *TRAIN, "--out"]
    interrupt(55, *train, folder / "interrupted")
    finished = shutil.copytree(folder / "interrupted", folder / "finished")
    expected = {"options": TRAIN, "summary": summary(*train, finished)}
    (finished / "loss.png").unlink()  # large, and nothing reads it
    expected["prompt"] = "té!"  # the text has no "!"
    expected["generated"] = command("generate", expected["prompt"], "--model", finished)
    expected["size"] = summary("size", finished)
    write(folder / "expected.json", expected)


def _searches(folder):
    folder.mkdir()
    expected = {"settings": SEARCH}
    for method in "evolution", "random":
        file = folder / f"{method}.jsonl"
        stored = search.search(4, method=method, file=file, **SEARCH)
        following = search.search(6, method=method, **SEARCH)[len(stored)]
        expected[method] = {"parent": following.parent, "code": str(following.program)}
    # A journal may hold any primitive.
    expected["programs"], unseen = [], set(PRIMITIVES)
    for seed in itertools.count():
        program = search.mutate(search.PLAIN, np.random.default_rng(seed))
        if new := unseen & {step.primitive for step in program.mixer + program.mlp}:
            expected["programs"].append(str(program))
            if not (unseen := unseen - new):
                break
    write(folder / "expected.json", expected)
