"""`minitransformer generate`"""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from enum import StrEnum
from importlib import import_module
from typing import Annotated, Any

import typer

from minitransformer import checkpoints
from minitransformer.checkpoints.chat import read_template
from minitransformer.checkpoints.hub import SMOLLM2
from minitransformer.checkpoints.reader import read_first_token
from minitransformer.common.generation.long_text import generate_long
from minitransformer.common.validation.generation import check_generation
from minitransformer.config.sampling import Sampling
from minitransformer.errors import InputError
from minitransformer.text.labels import printable


class Backend(StrEnum):
    numpy = "numpy"
    torch = "torch"


def generate(
    prompt: str,
    model: Annotated[str, typer.Option(help="A hub name or a folder.")] = SMOLLM2,
    backend: Backend = Backend.torch,
    max_tokens: Annotated[int, typer.Option(min=1)] = 50,
    temperature: Annotated[float, typer.Option(help="0 is greedy.")] = 0.0,
    top_k: int | None = None,
    top_p: float = 1.0,
    seed: int = 0,
    chat: Annotated[
        bool, typer.Option("--chat", help="Use the model's chat template.")
    ] = False,
    draft: Annotated[
        str | None, typer.Option(help="A smaller model, for speculative decoding.")
    ] = None,
    lookup: Annotated[
        bool, typer.Option("--lookup", help="Take draft tokens from the text so far.")
    ] = False,
    int8: Annotated[
        bool, typer.Option("--int8", help="Round the weights to one byte each.")
    ] = False,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")] = "auto",
) -> None:
    """Continue a text. Only the new text goes to stdout, and the timings to stderr."""
    how = Sampling(temperature=temperature, top_k=top_k, top_p=top_p, seed=seed)
    if draft and lookup:
        raise InputError(
            "Draft tokens come from --draft or from --lookup, not from both."
        )
    if backend == "numpy" and device not in ("auto", "cpu"):
        raise InputError(f"NumPy runs on the CPU; --device {device} needs PyTorch.")
    place = {"device": device} if backend == "torch" else {}
    config = checkpoints.read_config(model)
    check_generation(config, [1], 1)
    tokenizer = checkpoints.load_tokenizer(model)
    stop: list[int] = []
    if chat:
        template = read_template(model)
        prompt = template.render([{"role": "user", "content": prompt}])
        stop = template.end_tokens(tokenizer, config.end_tokens)
    ids = tokenizer.ids(prompt, special=not chat)  # a template adds its own
    ids = ids or read_first_token(model)
    check_generation(config, [len(ids)], 1)  # before the weights are fetched
    if unknown := tokenizer.unknown(prompt):
        shown = ", ".join(map(repr, unknown[:10]))
        note = f"The model has no token for {shown}, and reads its unknown token there."
        logging.getLogger(__name__).warning(note)

    twin = import_module(
        f"minitransformer.{'pytorch' if backend == 'torch' else 'reference'}"
    )

    def load(name: str) -> Any:
        if int8:
            loading = import_module(f"{twin.__name__}.int8_loading")
            return loading.load_int8(name, **place)
        return twin.load(name, **place)

    options: dict[str, Any] = vars(how) | {
        "draft": draft and load(draft),
        "lookup": lookup,
        "stop": stop,
    }
    tokens = generate_long(twin, load(model), ids, max_tokens, **options)
    times = [time.perf_counter()]
    for text in tokenizer.stream(
        _timed(tokens, times), [] if config.encoder_depth else ids
    ):
        print(printable(text) if sys.stdout.isatty() else text, end="", flush=True)
    print(f"\n{_report(len(ids), times)}", file=sys.stderr)


def _timed(tokens: Iterable[int], times: list[float]) -> Iterator[int]:
    for token in tokens:
        times.append(time.perf_counter())
        yield token


def _report(prompt: int, times: list[float]) -> str:
    began, *written = times
    report = f"{prompt} tokens read, {len(written)} written"
    if written:
        report += f"; time to first token {written[0] - began:.2f} s"
    if len(written) > 1:
        report += f"; then {(len(written) - 1) / (written[-1] - written[0]):.1f} tokens a second"
    return report
