"""Fine-tuning from the last checkpoint to the last step."""

import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from minitransformer import pytorch
from minitransformer.checkpoints.hub import Model
from minitransformer.common.files import locked
from minitransformer.config.recipe import Recipe
from minitransformer.pytorch.models import Decoder
from minitransformer.pytorch.trainer import Trainer, require_finite
from minitransformer.runs.finetuning import folder
from minitransformer.runs.finetuning.base import load_base, read_base_config
from minitransformer.runs.finetuning.chats import read_chats, split_chats
from minitransformer.runs.finetuning.defaults import LAYERS, Options
from minitransformer.runs.finetuning.end_token import training_row
from minitransformer.runs.finetuning.examples import Example, encode_chats
from minitransformer.runs.finetuning.replies import (
    Batch,
    epochs,
    reply_loss,
    validation_loss,
)
from minitransformer.runs.finetuning.template import choose_format
from minitransformer.runs.training.folder import restore, save_state, write_run

SAVE_EVERY = 10  # steps
SAMPLE = 100  # tokens


@dataclass(frozen=True)
class Result:
    val_loss_before: float
    val_loss: float
    seconds: float
    sample: str  # a prompt of the validation set, and the model's reply


def run(
    path: Path,
    name: Model,
    out: Path,
    options: Options,
    device: str = "auto",
    tell: Callable[[str], None] = print,
) -> Result:
    """`tell` gets what the user should know. It is silent until every check has passed."""
    notes: list[str] = []
    chats, chosen = read_chats(path), pytorch.pick_device(device)
    folder.check_free(out, name)
    config = read_base_config(name)
    form = choose_format(name, config, notes.append)
    length = min(options.max_length, config.context)
    encoded = encode_chats(chats, form, length, options.skip_long, notes.append)
    split = split_chats([chat for chat in chats if chat.line in encoded])
    training, validation = (
        [e for c in part for e in encoded[c.line]] for part in split
    )
    plan = epochs(training, options.batch, options.max_length, options.seed)
    first = next(plan)
    recipe = options.recipe(len(first))

    with locked(out):
        model = load_base(name, form, chosen)
        record = folder.describe(chats, model, form, options.rank, recipe)
        record = folder.resumed(out, record)
        model = pytorch.add_lora(
            model, LAYERS, options.rank, 2.0 * options.rank, recipe.seed
        )
        for note in notes:
            tell(note)
        tell(
            f"Chats: {len(split[0]):,} for training, {len(split[1]):,} for validation. "
            f"Steps: {recipe.steps:,}, where an epoch has {len(first):,}."
        )

        before = validation_loss(model, validation, options.max_length)  # B is still 0
        batches = chain(first, chain.from_iterable(plan))
        end = form.end_tokens[0]
        with training_row(model, end) if record["end_row"] else nullcontext():
            seconds = _train(model, recipe, batches, out, record)
        model = pytorch.merge_lora(model)
        after = validation_loss(model, validation, options.max_length)
        require_finite(after, recipe.steps)
        folder.write_model(out, model, form)
    sample = form.tokenizer.decode(_sample(model, validation[0]))
    return Result(before, after, seconds, sample)


def _train(
    model: Decoder,
    recipe: Recipe,
    batches: Iterator[Batch],
    out: Path,
    record: dict[str, Any],
) -> float:
    trainer = Trainer(model, recipe)
    progress = restore(out, trainer)
    began = time.perf_counter() - progress.seconds
    remaining = islice(batches, len(progress.losses), None)
    loss = partial(reply_loss, model)
    saves = range(0, recipe.steps, SAVE_EVERY)
    for step, value in trainer.loop(remaining, loss, saves, delay=2):
        progress.losses.append(value)
        progress.seconds = time.perf_counter() - began
        if step % SAVE_EVERY == 0 or step == recipe.steps:
            if step <= SAVE_EVERY:  # a run that fails at once leaves nothing behind
                write_run(out, record)
            save_state(out, trainer, progress)
    return progress.seconds


def _sample(model: Decoder, example: Example) -> list[int]:
    prompt = example.ids[: example.is_reply.index(True)]
    room = min(SAMPLE, model.config.context - len(prompt))
    return prompt + pytorch.generate(model, prompt, max_tokens=room, temperature=0.0)
