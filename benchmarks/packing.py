"""Training on packed rows, beside padded ones:  python -m benchmarks.packing"""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.timing import race
from minitransformer import pytorch, text
from minitransformer.pytorch.pretraining import new_decoder
from minitransformer.runs.training.defaults import make_config

LENGTH, ROWS = 256, 8

if __name__ == "__main__":
    speeches = [
        list(each.encode()[:LENGTH]) for each in text.read_corpus().split("\n\n")
    ]
    speeches = [each for each in speeches if len(each) > 1][1000:1256]
    model = new_decoder(replace(make_config(128), context=LENGTH), 0, "auto")
    ids, documents = text.pack(speeches, LENGTH)
    batches = {
        "padded": [
            text.pad(speeches[i : i + ROWS]) for i in range(0, len(speeches), ROWS)
        ],
        "packed": [
            (ids[i : i + ROWS], documents[i : i + ROWS])
            for i in range(0, len(ids), ROWS)
        ],
    }

    def one_pass(name: str) -> None:
        for rows, numbers in batches[name]:
            found = pytorch.gradients(model, rows, numbers.astype(np.int64))
            found["tokens.weight"].sum().item()  # waits for a GPU

    tokens = sum(map(len, speeches))
    title = f"The gradients of {len(speeches)} speeches, {tokens:,} useful tokens"
    for name, seconds in race(
        title, {n: partial(one_pass, n) for n in batches}, 3
    ).items():
        print(f"  {name}: {tokens / seconds:,.0f} useful tokens a second")
