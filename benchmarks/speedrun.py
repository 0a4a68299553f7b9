"""The default `train` beside nanoGPT's CPU recipe:  python -m benchmarks.speedrun FILE

FILE is Tiny Shakespeare, from karpathy/char-rnn. Both run on this project's code. The
last tenth is the validation set, scored whole, and the goal is a loss of 1.88.
"""

import json
import math
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from minitransformer import pytorch
from minitransformer.config import AttentionConfig, MLPConfig
from minitransformer.config.recipe import Recipe
from minitransformer.presets import PRESETS
from minitransformer.pytorch.pretraining import (
    draw_batches,
    new_decoder,
    split_ids,
    validation_loss,
)
from minitransformer.pytorch.trainer import Trainer, require_finite
from minitransformer.runs.training.characters import read_characters

NANOGPT = Recipe(
    steps=2000, batch=12, length=64, learning_rate=1e-3, warmup=100, decay=0.1, clip=1.0
)


def baseline(path: Path) -> dict[str, float]:
    """Its settings, but for a bias in each LayerNorm, which ours always has."""
    corpus = read_characters(path, 650)
    training, validation_ids = split_ids(corpus.ids)
    config = replace(
        PRESETS["gpt2"],
        vocab_size=len(corpus.alphabet),
        context=64,
        width=128,
        depth=4,
        attention=AttentionConfig(
            heads=4, kv_heads=4, head_size=32, causal=True, bias=False
        ),
        mlp=MLPConfig(hidden=512, bias=False),
    )
    began, model = time.perf_counter(), new_decoder(config, 0, "cpu")
    torch.manual_seed(0)
    for name, weight in model.named_parameters():
        if weight.ndim == 2:
            adds = name.endswith(("output.weight", "down.weight"))
            torch.nn.init.normal_(weight, std=0.02 / math.sqrt(8 if adds else 1))
    trainer, batches = Trainer(model, NANOGPT), draw_batches(training, NANOGPT)
    for step in range(1, 2001):
        cosine = 0.55 + 0.45 * math.cos(math.pi * (step - 100) / 1900)
        loss = partial(pytorch.next_token_loss, model, next(batches))
        lr_scale = step / 100 if step < 100 else cosine
        require_finite(trainer.step(loss, lr_scale).item(), step)
    seconds = time.perf_counter() - began
    return {"seconds": seconds, "val_loss": validation_loss(model, validation_ids, 64)}


def ours(path: Path, seed: int) -> Any:
    with tempfile.TemporaryDirectory() as out:
        command = [
            "train",
            str(path),
            f"--out={out}",
            f"--seed={seed}",
            "--device=cpu",
            "--json",
        ]
        printed = subprocess.check_output(
            [sys.executable, "-m", "minitransformer", *command],
            stderr=subprocess.DEVNULL,
        )
    return json.loads(printed.splitlines()[-1])


if __name__ == "__main__":
    peer = baseline(Path(sys.argv[1]))
    print(f"nanoGPT's recipe  loss {peer['val_loss']:.3f}  {peer['seconds']:5.1f} s")
    for seed in 41, 42, 43, 44, 45:  # none was used to tune the recipe
        run = ours(Path(sys.argv[1]), seed)
        sooner = peer["seconds"] / run["seconds"]
        print(
            f"default, seed {seed}   loss {run['val_loss']:.3f}  {run['seconds']:5.1f} s",
            f" {sooner:.1f}x sooner",
        )
