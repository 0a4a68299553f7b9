"""The Vision Transformer: patches, then an encoder (Dosovitskiy et al., 2021; chapter 12)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from minitransformer.common.validation.inputs import check_family, check_pixels
from minitransformer.config import Config
from minitransformer.reference.layout import make_layout
from minitransformer.reference.linear import Linear
from minitransformer.reference.models import Output
from minitransformer.reference.patches import to_patches
from minitransformer.reference.stack import Stack


class VisionTransformer:
    """Classifies pictures. Its logits, (batch, classes), come from the class token alone."""

    def __init__(self, config: Config) -> None:
        check_family(config, "vision")
        assert config.image
        self.config, self.patch = config, config.image.patch
        self.project = Linear(
            config.image.channels * math.prod(self.patch), config.width
        )
        self.class_token = np.zeros(config.width, np.float32)
        self.stack = Stack(config)
        self.readout = (
            Linear(config.width, config.vocab_size) if config.readout else None
        )

    def __call__(self, pixels: ArrayLike) -> Output:
        pixels = np.asarray(pixels)
        check_pixels(self.config, pixels)
        x = self.project(to_patches(pixels.astype(self.class_token.dtype), self.patch))
        x = np.concatenate([np.tile(self.class_token, (len(x), 1, 1)), x], axis=1)
        hidden = self.stack(x, make_layout(np.ones_like(x[..., 0], dtype=bool)))
        return Output(hidden, self.readout(hidden[:, 0]) if self.readout else None)
