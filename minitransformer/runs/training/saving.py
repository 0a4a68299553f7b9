"""What `train` keeps in its folder: its settings and its tokenizer."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from minitransformer.checkpoints import own
from minitransformer.common.files import write_atomically
from minitransformer.config import Config
from minitransformer.config.recipe import Recipe
from minitransformer.runs.folder import RUN, refuse_different, stored_run, write_run
from minitransformer.runs.training.characters import Corpus

TOKENIZER = "tokenizer.json"


def kept_tokenizer(folder: Path) -> Path | None:
    """Return the BPE of an earlier start. Its ids are the ones that the weights know."""
    kept = (folder / RUN).is_file() and (folder / TOKENIZER).is_file()
    return folder / TOKENIZER if kept else None


def stored_settings(
    folder: Path, given: dict[str, Any]
) -> tuple[Config, Recipe, int | None] | None:
    """Return a stored run's model, recipe and --vocab, which replace the defaults.

    Each option that is `given`, by the name of its field, must agree.
    """
    if (stored := stored_run(folder, "train")) is None:
        return None
    config = own.revive(Config, stored["config"], folder / RUN)
    recipe = own.revive(Recipe, stored["recipe"], folder / RUN)
    for part, held in ("model", vars(config)), ("recipe", vars(recipe)):
        for name in sorted(given.keys() & held.keys()):
            option = f"--{name.replace('_', '-')} {held[name]}"
            refuse_different(
                folder, {f"{part}: it has {option}": given[name] == held[name]}
            )
    vocab = None if stored.get("vocab") is None else stored.count("vocab")
    refuse_different(folder, {"--vocab": given.get("vocab", vocab) == vocab})
    return config, recipe, vocab


def check_free(folder: Path, corpus: Corpus, config: Config, recipe: Recipe) -> None:
    """Refuse a folder that is not new or empty, unless it holds this very run."""
    if (stored := stored_run(folder, "train")) is None:
        return
    same = {
        "text": stored["text"] == corpus.digest,
        "model": own.revive(Config, stored["config"], folder / RUN) == config,
        "recipe": own.revive(Recipe, stored["recipe"], folder / RUN) == recipe,
    }
    refuse_different(folder, same)


def begin(folder: Path, corpus: Corpus, config: Config, recipe: Recipe) -> None:
    run = {
        "format_version": own.FORMAT_VERSION,
        "text": corpus.digest,
        "vocab": corpus.vocab,
        "config": asdict(config),
        "recipe": asdict(recipe),
    }
    write_run(folder, run)
    write_atomically(folder / TOKENIZER, corpus.tokenizer_file())
