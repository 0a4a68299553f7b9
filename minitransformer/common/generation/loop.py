"""Autoregressive generation: prefill with the prompt, then decode token by token."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from minitransformer.common.generation.cached_decoder import CachedDecoder
from minitransformer.common.validation.generation import check_generation
from minitransformer.config.sampling import Sampling
from minitransformer.text.batching import pad

Prompts = Sequence[Sequence[int]]


@dataclass(frozen=True)
class Generation:
    """The loop, with one twin's decoder and sampling."""

    decoder: type[CachedDecoder]
    probabilities: Callable[[Any, Sampling], Any]
    sample: Callable[[Any, np.random.Generator], Any]

    def stream(
        self,
        model: Any,
        prompts: Prompts,
        *,
        max_tokens: int,
        stop: Collection[int] = (),
        chunk: int = 512,
        **sampling: Any,
    ) -> Iterator[dict[int, int]]:
        """Yield each step's new tokens, by the number of their prompt, until all end.

        A text ends at a token in `stop`, or at the model's own end token. Prefill reads
        `chunk` tokens at a time. The other keywords are the fields of a `Sampling`.
        """
        settings, stop = Sampling(**sampling), {*stop, *model.config.end_tokens}
        check_generation(model.config, [len(p) for p in prompts], max_tokens, chunk)
        (ids, mask), source = pad(prompts, left=True), None
        if model.config.encoder_depth:  # the encoder reads the prompts, once
            with self.decoder.evaluating(model):
                source = model.encode(ids, mask)
            ids, mask = pad([[model.config.start_token]] * len(prompts))
        decoder = self.decoder(model, ids.shape[1] + max(max_tokens - 1, 0), source)
        for start in range(0, ids.shape[1], chunk):
            part = slice(start, start + chunk)
            logits = decoder(
                ids[:, part], None if mask.all() else mask[:, part], last=1
            )

        rng, active = np.random.default_rng(settings.seed), list(range(len(prompts)))
        for count in range(1, max_tokens + 1):
            tokens = self.sample(
                self.probabilities(logits[:, 0], settings), rng
            ).tolist()
            new = {row: tokens[row] for row in active if tokens[row] not in stop}
            if not new:
                return
            yield new
            if count < max_tokens:  # the last token need not be read
                logits, active = decoder([[each] for each in tokens]), list(new)

    def generate_batch(
        self, model: Any, prompts: Prompts, **options: Any
    ) -> list[list[int]]:
        """Return the new tokens of each prompt, without the one that ended it."""
        steps = list(self.stream(model, prompts, **options))
        return [
            [new[row] for new in steps if row in new] for row in range(len(prompts))
        ]

    def generate(self, model: Any, prompt: Sequence[int], **options: Any) -> list[int]:
        """Return the new tokens of one prompt. The keywords are those of `stream`."""
        return self.generate_batch(model, [prompt], **options)[0]
