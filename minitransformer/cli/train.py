"""`minitransformer train`"""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer


def train(
    context: typer.Context,
    text_file: Annotated[
        Path, typer.Argument(help="Any text, from 650 characters up.")
    ],
    out: Annotated[
        Path, typer.Option(help="A new folder, or that of a run to resume.")
    ],
    vocab: Annotated[
        int | None,
        typer.Option(help="Learn a BPE of so many tokens, in place of characters."),
    ] = None,
    seed: int = 0,
    steps: Annotated[int | None, typer.Option(help="Each reads 1,024 tokens.")] = None,
    width: Annotated[int | None, typer.Option(help="A multiple of 32.")] = None,
    depth: int | None = None,
    learning_rate: float | None = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")] = "auto",
    as_json: Annotated[
        bool, typer.Option("--json", help="End with a line of JSON.")
    ] = False,
) -> None:
    """Train a small decoder on a text, holding out the last tenth."""
    from minitransformer.runs.training import defaults
    from minitransformer.runs.training.characters import read_characters
    from minitransformer.runs.training.processes import locked_by_the_writer, take_part
    from minitransformer.runs.training.results import wrap_up
    from minitransformer.runs.training.run import run
    from minitransformer.runs.training.saving import kept_tokenizer, stored_settings
    from minitransformer.runs.training.subwords import read_subwords

    def given(**options: float | None) -> dict[str, Any]:
        return {name: value for name, value in options.items() if value is not None}

    source = context.get_parameter_source("seed")
    typed_seed = None if source and source.name == "DEFAULT" else seed
    shape = given(width=width, depth=depth)
    plan = given(steps=steps, learning_rate=learning_rate, seed=typed_seed)
    stored = stored_settings(out, shape | plan | given(vocab=vocab))
    config, recipe, vocab = stored or (None, defaults.make_recipe(**plan), vocab)
    least = 10 * (recipe.length + 1)
    try:
        corpus = (
            read_characters(text_file, least)
            if vocab is None
            else read_subwords(text_file, least, vocab, kept_tokenizer(out))
        )
        config = config or defaults.make_config(len(corpus.alphabet), **shape)
        with locked_by_the_writer(out):
            with take_part(device) as place:
                model, progress = run(corpus, config, recipe, out, place)
            if place.rank > 0:
                return
            sample, summary = wrap_up(model, corpus, recipe, progress, out)
    except KeyboardInterrupt:
        print("Stopped. Run the same command again to resume.", file=sys.stderr)
        raise typer.Exit(130) from None
    print(f"A sample:\n\n{sample}\n")
    if vocab and config.vocab_size < vocab:
        print(
            f"The text had no pairs left to merge, so the vocabulary has "
            f"{config.vocab_size} tokens, not {vocab}."
        )
    loss = f"{summary['val_loss']:.3f}"
    if vocab:
        loss += f" per token ({summary['val_loss_per_character']:.3f} per character)"
    print(f"Validation loss {loss}, after {progress.seconds:.1f} s of training.")
    print(f"The model and loss.png are in {out}")
    if as_json:
        print(json.dumps(summary))
