"""The three families: encoder, decoder and encoder-decoder (chapter 08).

Token ids are (batch, time). A mask is False on padding, whose outputs mean nothing.
In its place, `documents` can number the texts that are packed into each row, from 1.
"""

import math
from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from torch import Tensor, nn

from minitransformer.common.validation.inputs import (
    check_batches,
    check_documents,
    check_family,
    check_segments,
    check_shape,
    check_tokens,
)
from minitransformer.config import Config
from minitransformer.pytorch.cross_attention import CrossBlock, Source
from minitransformer.pytorch.devices import send
from minitransformer.pytorch.embeddings import Embedding
from minitransformer.pytorch.fast.spans import unpadded_layout
from minitransformer.pytorch.layout import Layout, make_layout, packed_layout
from minitransformer.pytorch.lm_head import make_lm_head
from minitransformer.pytorch.stack import Stack

TensorLike = Tensor | ArrayLike


@dataclass(frozen=True)
class Output:
    hidden: Float[Tensor, "batch time width"]
    logits: Float[Tensor, "batch ... vocab"] | None  # None without an LM head


class Model(nn.Module):
    """Holds what the families share: the token embeddings, and the LM head."""

    def __init__(self, config: Config, family: str) -> None:
        super().__init__()
        check_family(config, family)
        self.config = config
        self.tokens = Embedding(config.vocab_size, config.width)
        self.readout = make_lm_head(config)

    def embed(
        self,
        ids: TensorLike,
        mask: TensorLike | None = None,
        documents: TensorLike | None = None,
    ) -> tuple[Float[Tensor, "batch time width"], Layout]:
        ids = torch.as_tensor(ids)
        check_tokens(self.config, ids)
        device = next(self.tokens.parameters()).device
        x = self.tokens(send(ids, device))
        if self.config.scale_embeddings:
            x = x * math.sqrt(self.config.width)
        if documents is not None:
            documents = torch.as_tensor(documents)
            check_documents(documents, ids.shape, mask)
            return x, packed_layout(send(documents, device))
        if mask is not None:
            mask = torch.as_tensor(mask).bool()
            check_shape("mask", mask, ids.shape)
            if not (mask.is_cpu and mask.all()):  # to read it on a GPU is to wait
                return x, make_layout(send(mask, device))
        return x, unpadded_layout(len(ids), ids.shape[1], device)

    def read_out(self, hidden: Float[Tensor, "batch time width"]) -> Output:
        logits = self.readout(hidden, self.tokens) if self.readout else None
        return Output(hidden, logits)


class Encoder(Model):
    """Lets each token attend to all. `segments` is 1 on the second of two sentences."""

    def __init__(self, config: Config) -> None:
        super().__init__(config, "encoder")
        if config.segments:
            self.segments = Embedding(config.segments, config.width)
        self.stack = Stack(config)

    def forward(
        self,
        ids: TensorLike,
        *,
        mask: TensorLike | None = None,
        documents: TensorLike | None = None,
        segments: TensorLike | None = None,
    ) -> Output:
        x, layout = self.embed(ids, mask, documents)
        if segments is not None:
            segments = torch.as_tensor(segments)
            check_segments(self.config, segments, x.shape[:2])
            x = x + self.segments(send(segments, x.device))
        elif self.config.segments:
            x = x + self.segments.weight[0]
        return self.read_out(self.stack(x, layout))


class Decoder(Model):
    """Lets each token attend to those before it, and predict the next."""

    def __init__(self, config: Config) -> None:
        super().__init__(config, "decoder")
        self.stack = Stack(config)

    def forward(
        self,
        ids: TensorLike,
        *,
        mask: TensorLike | None = None,
        documents: TensorLike | None = None,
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

    def encode(self, ids: TensorLike, mask: TensorLike | None = None) -> Source:
        x, layout = self.embed(ids, mask)
        return Source(self.encoder(x, layout), layout)

    def decode(
        self, source: Source, ids: TensorLike, mask: TensorLike | None = None
    ) -> Output:
        x, layout = self.embed(ids, mask)
        check_batches(source.hidden, x)
        return self.read_out(self.decoder(x, layout, source))

    def forward(
        self,
        source: TensorLike,
        target: TensorLike,
        *,
        source_mask: TensorLike | None = None,
        target_mask: TensorLike | None = None,
    ) -> Output:
        return self.decode(self.encode(source, source_mask), target, target_mask)


TextModel = Encoder | Decoder | EncoderDecoder
