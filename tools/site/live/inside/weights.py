"""Store a model in half the bytes of float32: int16, with a scale for each row.

float16 would be as small, but keeps 11 bits of a row's largest weights, and this 15.
"""

import io
import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np

from minitransformer.config import Config
from minitransformer.reference.families import build
from minitransformer.reference.modules import named_members


def pack_model(config: Config, weights: Mapping[str, np.ndarray]) -> bytes:
    arrays: dict[str, Any] = {"config": np.frombuffer(pickle.dumps(config), np.uint8)}
    for name, weight in weights.items():
        scale = np.abs(weight).max(axis=-1, keepdims=True).clip(1e-20) / 32767
        arrays[name] = np.round(weight / scale).astype(np.int16)
        arrays[f"{name}.scale"] = scale
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def unpack_model(content: bytes) -> Any:
    arrays = np.load(io.BytesIO(content))
    model = build(pickle.loads(arrays["config"].tobytes()))
    for name, holder, key in named_members(model):
        if isinstance(holder[key], np.ndarray):
            np.multiply(arrays[name], arrays[f"{name}.scale"], out=holder[key])
    return model
