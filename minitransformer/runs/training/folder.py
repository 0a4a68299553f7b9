"""A run's folder: what the run is, how far it has come, and the model so far.

Everything that resuming needs is in one file, so that its parts cannot disagree.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from minitransformer.checkpoints import own
from minitransformer.checkpoints.hub import read_json
from minitransformer.checkpoints.settings import Settings
from minitransformer.checkpoints.tensors import opened
from minitransformer.common.files import LOCK, UNFINISHED, write_atomically
from minitransformer.config import Config
from minitransformer.config.recipe import Recipe
from minitransformer.errors import InputError
from minitransformer.pytorch.trainer import Trainer
from minitransformer.pytorch.weights import get_weights
from minitransformer.runs.training.characters import Corpus

RUN, STATE, TOKENIZER = "run.json", "state.safetensors", "tokenizer.json"
LITTER = (LOCK, UNFINISHED, ".DS_Store", "Thumbs.db", "desktop.ini")


@dataclass
class Progress:
    losses: list[float] = field(default_factory=list)  # on the batch of each step
    seconds: float = 0.0


def kept_tokenizer(folder: Path) -> Path | None:
    """The BPE of an earlier start. Its ids are the ones that the weights know."""
    kept = (folder / RUN).is_file() and (folder / TOKENIZER).is_file()
    return folder / TOKENIZER if kept else None


def stored_run(folder: Path, command: str) -> Settings | None:
    """The folder must be new, empty, or hold a run of this command."""
    if not (folder / RUN).is_file():
        if folder.is_file() or any(
            not p.name.endswith(LITTER) for p in folder.glob("*")
        ):
            raise InputError(
                f"{folder} already holds something else. Choose another --out."
            )
        return None
    stored = read_json(folder, RUN)
    own.check_version(stored)
    refuse_different(folder, {"command": stored.get("command", "train") == command})
    return stored


def refuse_different(folder: Path, same: dict[str, bool]) -> None:
    if different := [name for name in same if not same[name]]:
        raise InputError(
            f"{folder} holds another run, with a different {different[0]}. Choose "
            f"another --out, or resume with the settings in its {RUN}."
        )


def stored_settings(
    folder: Path, given: dict[str, Any]
) -> tuple[Config, Recipe, int | None] | None:
    """A run resumes with its own model, recipe and --vocab, whatever the defaults are.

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
    """The folder must be new, empty, or hold this very run."""
    if (stored := stored_run(folder, "train")) is None:
        return
    same = {
        "text": stored["text"] == corpus.digest,
        "model": own.revive(Config, stored["config"], folder / RUN) == config,
        "recipe": own.revive(Recipe, stored["recipe"], folder / RUN) == recipe,
    }
    refuse_different(folder, same)


def write_run(folder: Path, run: dict[str, Any]) -> None:
    write_atomically(folder / RUN, json.dumps(run, indent=2).encode())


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


def save(folder: Path, config: Config, trainer: Trainer, progress: Progress) -> None:
    """The model goes first, so that it is never older than the state."""
    own.write_checkpoint(folder, config, get_weights(trainer.model))
    save_state(folder, trainer, progress)


def save_state(folder: Path, trainer: Trainer, progress: Progress) -> None:
    tensors = {name: each.detach().cpu() for name, each in _tensors(trainer).items()}
    tensors["losses"] = torch.tensor(progress.losses, dtype=torch.float64)
    notes = {
        "seconds": repr(progress.seconds),
        "updates": repr(trainer.adamw.steps),
        "scale": repr(trainer.scaler.get_scale()),
        "growth": repr(trainer.scaler.state_dict().get("_growth_tracker", 0)),
    }
    write_atomically(folder / STATE, safetensors.torch.save(tensors, notes))


@torch.no_grad()
def restore(folder: Path, trainer: Trainer) -> Progress:
    if not (folder / STATE).exists():
        return Progress()
    with opened(folder / STATE) as file:
        for name, tensor in _tensors(trainer).items():
            tensor.copy_(torch.from_numpy(file.get_tensor(name)))
        notes, losses = file.metadata(), file.get_tensor("losses").tolist()
    trainer.steps = len(losses)
    trainer.adamw.steps = int(notes.get("updates", len(losses)))
    if (scale := float(notes["scale"])) != 1:  # or the run has not been in float16
        stored = {"scale": scale, "_growth_tracker": int(notes.get("growth", 0))}
        trainer.scaler.load_state_dict(trainer.scaler.state_dict() | stored)
    return Progress(losses, float(notes["seconds"]))


def _tensors(trainer: Trainer) -> dict[str, torch.Tensor]:
    groups = {
        "weights": trainer.weights,
        "means": trainer.adamw.first_moments | trainer.muon.first_moments,
        "squares": trainer.adamw.second_moments,
    }
    return {f"{g}.{name}": each for g in groups for name, each in groups[g].items()}
