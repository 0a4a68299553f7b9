"""A step of `train` on a text ten times as long:  python -m benchmarks.corpus_size"""

import multiprocessing
import tempfile
from pathlib import Path

import torch

from benchmarks.timing import added_memory
from minitransformer import text
from minitransformer.runs.training import defaults
from minitransformer.runs.training.characters import read_characters
from minitransformer.runs.training.processes import Place
from minitransformer.runs.training.run import run

STEPS = 100


def measure(copies: int) -> tuple[float, float]:
    """Milliseconds a step, and the MB that training adds to the text's own ids."""
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "text")).write_bytes(text.read_corpus().encode() * copies)
        corpus = read_characters(path, 650)
        config, recipe = (
            defaults.make_config(len(corpus.alphabet)),
            defaults.make_recipe(STEPS),
        )
        where = Path(folder, "run"), Place(torch.device("cpu"))
        added = added_memory(
            lambda: seconds.append(run(corpus, config, recipe, *where)[1].seconds)
        )
    return 1000 * seconds[0] / STEPS, added / 1e6


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        short, long = (pool.apply(measure, (copies,)) for copies in (1, 10))
    for unit, one, ten in zip(("ms a step", "MB added"), short, long, strict=True):
        print(f"{unit}: {one:.0f} on 1.2 MB, {ten:.0f} on 12 MB, {ten / one:.2f}x")
