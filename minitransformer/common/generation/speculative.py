"""Speculative decoding: draft several tokens cheaply, and verify them in one pass.

The text has the same distribution as without a draft (Leviathan et al., 2023).
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np

from minitransformer.common.generation.cached_decoder import CachedDecoder
from minitransformer.common.generation.loop import Generation
from minitransformer.common.generation.prompt_lookup import prompt_lookup
from minitransformer.common.validation.generation import check_speculation
from minitransformer.config.sampling import Sampling


@dataclass(frozen=True)
class SpeculativeDecoding:
    """The loop, with one twin's decoder, sampling and acceptance rule."""

    twin: Generation
    verify: Callable[..., list[int]]

    def speculate(
        self,
        model: Any,
        prompt: Sequence[int],
        *,
        max_tokens: int,
        draft: Any = None,
        ahead: int = 8,
        stop: Collection[int] = (),
        **sampling: Any,
    ) -> Iterator[list[int]]:
        """Yield the new tokens of each pass of the model.

        Up to `ahead` draft tokens come from a `draft` model, or else by prompt lookup.
        """
        settings, stop = Sampling(**sampling), {*stop, *model.config.end_tokens}
        check_speculation(
            model.config, draft and draft.config, len(prompt), max_tokens, ahead
        )
        ids, end = list(prompt), len(prompt) + max_tokens
        rng = np.random.default_rng(settings.seed)
        target, *drafter = (
            self.twin.decoder(each, max(end - 1, 1), rolling=False)
            for each in (model, draft)
            if each
        )
        for decoder in target, *drafter:
            decoder.check_rewinds()
        while len(ids) < end:
            count = min(ahead, end - len(ids) - 1)
            if drafter:
                tokens, q = self._draft(drafter[0], ids, count, settings, rng)
            else:
                tokens, q = prompt_lookup(ids, count), []
            logits = target([ids[target.length :] + tokens], last=len(tokens) + 1)
            p = self.twin.probabilities(logits[0], settings)
            accepted = self.verify(tokens, q, p, rng)
            ids += accepted
            for decoder in target, *drafter:  # forget the rejected tokens
                decoder.rewind(min(decoder.length, len(ids) - 1))
            if new := list(takewhile(lambda token: token not in stop, accepted)):
                yield new
            if new != accepted:
                return

    def _draft(
        self,
        drafter: CachedDecoder,
        ids: list[int],
        count: int,
        settings: Sampling,
        rng: np.random.Generator,
    ) -> tuple[list[int], list[Any]]:
        """Return the draft model's tokens, and the probabilities that each was sampled from."""
        tokens: list[int] = []
        q = []
        for _ in range(count):
            logits = drafter([(ids + tokens)[drafter.length :]], last=1)
            q.append(self.twin.probabilities(logits[0, 0], settings))
            tokens.append(int(self.twin.sample(q[-1], rng)))
        return tokens, q
