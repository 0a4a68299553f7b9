"""The three families: encoder, decoder and encoder-decoder (chapter 08).

Token ids are (batch, time). A mask is False on padding, whose outputs mean nothing.
In its place, `documents` can number the texts that are packed into each row, from 1.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float
from numpy import ndarray as Array
from numpy.typing import ArrayLike

from minitransformer.common.validation.inputs import (
    check_batches,
    check_documents,
    check_family,
    check_segments,
    check_shape,
    check_tokens,
)
from minitransformer.config import Config
from minitransformer.reference.cross_attention import CrossBlock, Source
from minitransformer.reference.embeddings import Embedding
from minitransformer.reference.layout import Layout, make_layout, packed_layout
from minitransformer.reference.lm_head import make_lm_head
from minitransformer.reference.stack import Stack


@dataclass(frozen=True)
class Output:
    hidden: Float[Array, "batch time width"]
    logits: Float[Array, "batch ... vocab"] | None  # None without an LM head


class Model:
    """Holds what the families share: the token embeddings, and the LM head."""

    def __init__(self, config: Config, family: str) -> None:
        check_family(config, family)
        self.config = config
        self.tokens = Embedding(config.vocab_size, config.width)
        self.readout = make_lm_head(config)

    def embed(
        self,
        ids: ArrayLike,
        mask: ArrayLike | None = None,
        documents: ArrayLike | None = None,
    ) -> tuple[Float[Array, "batch time width"], Layout]:
        ids = np.asarray(ids)
        check_tokens(self.config, ids)
        x = self.tokens(ids)
        if self.config.scale_embeddings:
            x = x * math.sqrt(self.config.width)
        if documents is not None:
            documents = np.asarray(documents)
            check_documents(documents, ids.shape, mask)
            return x, packed_layout(documents)
        mask = np.asarray(np.ones_like(ids) if mask is None else mask).astype(bool)
        check_shape("mask", mask, ids.shape)
        return x, make_layout(mask)

    def read_out(self, hidden: Float[Array, "batch time width"]) -> Output:
        logits = self.readout(hidden, self.tokens) if self.readout else None
        return Output(hidden, logits)


class Encoder(Model):
    """Lets each token attend to all. `segments` is 1 on the second of two sentences."""

    def __init__(self, config: Config) -> None:
        super().__init__(config, "encoder")
        if config.segments:
            self.segments = Embedding(config.segments, config.width)
        self.stack = Stack(config)

    def __call__(
        self,
        ids: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        documents: ArrayLike | None = None,
        segments: ArrayLike | None = None,
    ) -> Output:
        x, layout = self.embed(ids, mask, documents)
        if segments is not None:
            segments = np.asarray(segments)
            check_segments(self.config, segments, x.shape[:2])
            x = x + self.segments(segments)
        elif self.config.segments:
            x = x + self.segments.weight[0]
        return self.read_out(self.stack(x, layout))


class Decoder(Model):
    """Lets each token attend to those before it, and predict the next."""

    def __init__(self, config: Config) -> None:
        super().__init__(config, "decoder")
        self.stack = Stack(config)

    def __call__(
        self,
        ids: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        documents: ArrayLike | None = None,
    ) -> Output:
        x, layout = self.embed(ids, mask, documents)
        return self.read_out(self.stack(x, layout))


class EncoderDecoder(Model):
    """Encodes a source, and predicts a target from that and from the target so far."""

    def __init__(self, config: Config) -> None:
        super().__init__(config, "encoder-decoder")
        unmasked = replace(config.attention, causal=False, window=None)
        depth = config.encoder_depth
        self.encoder = Stack(
            replace(config, attention=unmasked, depth=depth, encoder_depth=0)
        )
        self.decoder = Stack(config, CrossBlock)

    def encode(self, ids: ArrayLike, mask: ArrayLike | None = None) -> Source:
        x, layout = self.embed(ids, mask)
        return Source(self.encoder(x, layout), layout)

    def decode(
        self, source: Source, ids: ArrayLike, mask: ArrayLike | None = None
    ) -> Output:
        x, layout = self.embed(ids, mask)
        check_batches(source.hidden, x)
        return self.read_out(self.decoder(x, layout, source))

    def __call__(
        self,
        source: ArrayLike,
        target: ArrayLike,
        *,
        source_mask: ArrayLike | None = None,
        target_mask: ArrayLike | None = None,
    ) -> Output:
        return self.decode(self.encode(source, source_mask), target, target_mask)


TextModel = Encoder | Decoder | EncoderDecoder
