"""What a pretrained vision model expects of a photo, and what it calls its classes."""

import os

import numpy as np

from minitransformer.checkpoints import vit
from minitransformer.checkpoints.hub import Model, read_json
from minitransformer.checkpoints.reader import read_config
from minitransformer.checkpoints.settings import require
from minitransformer.errors import InputError


def load_classes(model: Model) -> list[str]:
    """Return the name for each logit."""
    return vit.class_names(read_json(model, "config.json"))


def load_pixels(
    model: Model, photo: str | os.PathLike[str] | None = None
) -> np.ndarray:
    """Return a photo as (1, channels, height, width), resized and scaled for the model."""
    from minitransformer.images import read_photo  # the twins do without Pillow

    image = read_config(model).image
    if image is None or image.channels != 3:
        raise InputError(f"{model} does not read colour pictures.")
    settings = read_json(model, "preprocessor_config.json")
    require(
        settings, do_center_crop=False, do_rescale=True, do_normalize=True, resample=2
    )
    mean, spread = (
        np.reshape(settings.get(n, 0.5), (-1, 1, 1))
        for n in ("image_mean", "image_std")
    )
    return ((read_photo(photo, image.size) - mean) / spread).astype(np.float32)[None]
