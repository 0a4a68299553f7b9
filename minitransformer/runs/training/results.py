"""What a finished run has to show: its score, a plot and a sample."""

from pathlib import Path

import tokenizers

from minitransformer import pytorch
from minitransformer.common.files import write_atomically
from minitransformer.common.generation.long_text import generate_long
from minitransformer.config.recipe import Recipe
from minitransformer.pytorch.models import Decoder
from minitransformer.pytorch.pretraining import validation_loss
from minitransformer.runs.folder import Progress
from minitransformer.runs.training.characters import Corpus
from minitransformer.runs.training.subwords import Subwords
from minitransformer.text.labels import printable
from minitransformer.viz.charts import lines

SAMPLE = 300  # tokens


def wrap_up(
    model: Decoder, corpus: Corpus, recipe: Recipe, progress: Progress, out: Path
) -> tuple[str, dict[str, float]]:
    validation_ids = corpus.split()[1]
    score = validation_loss(model, validation_ids, recipe.length)
    plot = lines(
        range(1, recipe.steps + 1),
        {"training": progress.losses},
        level=(score, f"validation loss, at the end: {score:.2f}"),
        title="The loss on each step's batch",
        alt="The training loss against the step.",
        xlabel="step",
        ylabel=f"cross-entropy for each {'token' if corpus.vocab else 'character'}",
    )
    write_atomically(out / "loss.png", plot.png)
    ids = generate_long(
        pytorch, model, [int(validation_ids[0])], SAMPLE, temperature=1.0
    )
    tokenizer = tokenizers.Tokenizer.from_buffer(corpus.tokenizer_file())
    summary = {
        "val_loss": score,
        "seconds": progress.seconds,
        "tokens": recipe.steps * recipe.batch * recipe.length,
    }
    if isinstance(corpus, Subwords):  # this one compares runs with different tokens
        per_character = len(validation_ids) / corpus.validation_characters
        summary["val_loss_per_character"] = score * per_character
    return printable(tokenizer.decode(list(ids))), summary
