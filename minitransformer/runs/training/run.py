"""Training from the last checkpoint to the last step."""

import time
from functools import partial
from pathlib import Path

from minitransformer.checkpoints.own import write_checkpoint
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
from minitransformer.pytorch.weights import get_weights
from minitransformer.runs.folder import Progress, train_in
from minitransformer.runs.training import saving
from minitransformer.runs.training.characters import Corpus
from minitransformer.runs.training.defaults import local_init, zero_init
from minitransformer.runs.training.processes import Place

SAVE_EVERY = 50  # steps


def run(
    corpus: Corpus, config: Config, recipe: Recipe, out: Path, place: Place
) -> tuple[Decoder, Progress]:
    if recipe.batch % place.processes:
        raise InputError(
            f"{place.processes} processes cannot share a batch of {recipe.batch}."
        )
    check_room("Training", config, copies=4)  # weights, gradients and two moments
    saving.check_free(out, corpus, config, recipe)
    began = time.perf_counter()
    model = new_decoder(config, recipe.seed, place.device)
    zero_init(model)
    local_init(model)

    def save_model(step: int) -> None:
        """Save it before the state, so that it is never the older of the two."""
        # Never replace a good model by a broken one.
        validation = evaluate(model, corpus.ids, recipe.length, 1024)
        require_finite(float(validation.mean()), step)
        if step <= SAVE_EVERY:  # a run that fails at once leaves nothing behind
            saving.begin(out, corpus, config, recipe)
        write_checkpoint(out, config, get_weights(model))

    trainer = Trainer(model, recipe)  # this waits for every process to get here
    batches = draw_batches(corpus.split()[0], recipe)
    own_rows = (batch[place.rank :: place.processes] for batch in batches)
    loss, writes = partial(next_token_loss, model), place.rank == 0
    return model, train_in(
        out, trainer, own_rows, loss, SAVE_EVERY, save_model, writes, began
    )
