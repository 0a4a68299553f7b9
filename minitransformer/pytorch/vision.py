"""The Vision Transformer: patches, then an encoder (Dosovitskiy et al., 2021; chapter 12)."""

import math

import torch
from torch import nn

from minitransformer.common.validation.inputs import check_family, check_pixels
from minitransformer.config import Config
from minitransformer.pytorch.layout import make_layout
from minitransformer.pytorch.models import Output, TensorLike
from minitransformer.pytorch.patches import to_patches
from minitransformer.pytorch.stack import Stack


class VisionTransformer(nn.Module):
    """Classifies pictures. Its logits, (batch, classes), come from the class token alone."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        check_family(config, "vision")
        assert config.image
        self.config, self.patch = config, config.image.patch
        self.project = nn.Linear(
            config.image.channels * math.prod(self.patch), config.width
        )
        self.class_token = nn.Parameter(torch.zeros(config.width))
        self.stack = Stack(config)
        self.readout = (
            nn.Linear(config.width, config.vocab_size) if config.readout else None
        )

    def forward(self, pixels: TensorLike) -> Output:
        pixels = torch.as_tensor(pixels)
        check_pixels(self.config, pixels)
        x = self.project(to_patches(pixels.to(self.class_token), self.patch))
        x = torch.cat([self.class_token.expand(len(x), 1, -1), x], dim=1)
        hidden = self.stack(
            x, make_layout(torch.ones_like(x[..., 0], dtype=torch.bool))
        )
        return Output(hidden, self.readout(hidden[:, 0]) if self.readout else None)
