"""Training from the last checkpoint to the last step."""

import time
from functools import partial
from itertools import islice
from pathlib import Path

from minitransformer.checkpoints.reader import check_room
from minitransformer.config import Config
from minitransformer.config.recipe import Recipe
from minitransformer.errors import InputError
from minitransformer.pytorch.causal_lm import next_token_loss
from minitransformer.pytorch.models import Decoder
from minitransformer.pytorch.pretraining import (
    draw_batches,
    evaluate,
    new_decoder,
)
from minitransformer.pytorch.trainer import Trainer, require_finite
from minitransformer.runs.training import folder
from minitransformer.runs.training.characters import Corpus
from minitransformer.runs.training.defaults import local_init, zero_init
from minitransformer.runs.training.processes import Place

SAVE_EVERY = 50  # steps


def run(
    corpus: Corpus, config: Config, recipe: Recipe, out: Path, place: Place
) -> tuple[Decoder, folder.Progress]:
    if recipe.batch % place.processes:
        raise InputError(
            f"{place.processes} processes cannot share a batch of {recipe.batch}."
        )
    check_room("Training", config, copies=4)  # weights, gradients and two moments
    folder.check_free(out, corpus, config, recipe)
    began = time.perf_counter()
    model = new_decoder(config, recipe.seed, place.device)
    zero_init(model)
    local_init(model)
    trainer = Trainer(model, recipe)  # this waits for every process to get here
    progress = folder.restore(out, trainer)
    began, done = began - progress.seconds, len(progress.losses)

    # Drawing the earlier batches again puts the generator where it was.
    batches = islice(draw_batches(corpus.split()[0], recipe), done, None)
    own_rows = (batch[place.rank :: place.processes] for batch in batches)
    loss = partial(next_token_loss, model)
    saves = range(0, recipe.steps, SAVE_EVERY)
    steps = trainer.loop(own_rows, loss, saves, delay=2, disable=place.rank > 0)
    for step, value in steps:
        progress.losses.append(value)
        progress.seconds = time.perf_counter() - began
        if place.rank == 0 and (step % SAVE_EVERY == 0 or step == recipe.steps):
            # Never replace a good model by a broken one.
            require_finite(
                float(evaluate(model, corpus.ids, recipe.length, 1024).mean()), step
            )
            if step <= SAVE_EVERY:  # a run that fails at once leaves nothing behind
                folder.begin(out, corpus, config, recipe)
            folder.save(out, config, trainer, progress)
    return model, progress
