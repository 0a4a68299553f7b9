"""Reading a LoRA adapter that peft saved, and merging it into its base's weights."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from minitransformer.checkpoints.hub import (
    ADAPTER,
    Model,
    find_extra,
    find_file,
    read_json,
)
from minitransformer.checkpoints.naming import Stored
from minitransformer.checkpoints.settings import Settings
from minitransformer.checkpoints.tensors import Tensors
from minitransformer.config import Config
from minitransformer.errors import InputError

# Any other option that is set is refused, since it may change the maths.
FREE = {
    *("r", "lora_alpha", "rank_pattern", "alpha_pattern", "use_rslora"),
    # The stored matrices show which layers were chosen.
    *("target_modules", "exclude_modules", "layers_to_transform", "layers_pattern"),
    # These change nothing in a trained adapter, or act only beside another option.
    *("task_type", "auto_mapping", "peft_version", "base_model_name_or_path"),
    *("inference_mode", "lora_dropout", "fan_in_fan_out", "eva_config"),
    *("megatron_core", "qalora_group_size", "runtime_config"),
}
CHOICES: dict[str, tuple[object, ...]] = {
    "peft_type": ("LORA",),
    "bias": ("none",),
    "revision": ("main",),
    # The others, such as PiSSA, change the base model's weights.
    "init_lora_weights": (True, "gaussian", "eva", "orthogonal"),
}
MATRIX = re.compile(r"(?:base_model\.model\.)?(.+)\.lora_([AB])\.weight")
# A model that has a task head has one of these before most names.
PREFIX = re.compile(r"^(model|transformer|bert|distilbert|roberta|vit)\.")


@dataclass(frozen=True)
class Update:
    """A layer's weight grows by scale * b @ a."""

    a: np.ndarray
    b: np.ndarray
    scale: float


def read_adapter(model: Model) -> dict[str, Update]:
    """Read the update of each layer, by the layer's name. Most models have none."""
    if not find_extra(model, ADAPTER):
        return {}
    settings = read_json(model, ADAPTER)
    for name in sorted(settings.keys() - FREE, key=lambda name: name != "peft_type"):
        if (value := settings[name]) and value not in CHOICES.get(name, ()):
            raise _cannot_apply(f"option {name}={value!r:.80}")
    path = find_file(model, "adapter_model.safetensors")
    layers: dict[str, Settings] = {}
    for name, matrix in Tensors([path]).items():
        if not (match := MATRIX.fullmatch(name)) or matrix.ndim != 2:
            raise _cannot_apply(f"weight {name}")
        pair = layers.setdefault(match[1], Settings({}, f"{match[1]} in {path}"))
        pair[f"lora_{match[2]}"] = matrix
    if not layers:
        raise InputError(f"{path} holds no weights.")
    return {
        layer: Update(
            a := pair["lora_A"], pair["lora_B"], _scale(settings, layer, rank=len(a))
        )
        for layer, pair in layers.items()
    }


def _scale(settings: Settings, layer: str, rank: int) -> float:
    patterns = settings.optional("alpha_pattern", dict)
    try:
        own = [a for p, a in patterns.items() if re.fullmatch(rf"(.*\.)?({p})", layer)]
        alpha = float(own[0] if own else settings.get("lora_alpha", 8))
    except (re.error, TypeError, ValueError):
        raise InputError(
            f"{settings.source} has a bad lora_alpha or alpha_pattern."
        ) from None
    return alpha / (math.sqrt(rank) if settings.get("use_rslora") else rank)


def _cannot_apply(what: str) -> InputError:
    return InputError(
        f"The adapter's {what} is not implemented. Save a plain model into a new "
        "folder, with peft's merge_and_unload()."
    )


class Merged(Mapping[str, np.ndarray]):
    """A checkpoint's tensors, each with its update added when it is asked for.

    They are `transposed` if the checkpoint stores (inputs, outputs).
    """

    def __init__(
        self, base: Stored, updates: dict[str, Update], config: Config, transposed: bool
    ) -> None:
        self._base, self._transposed = base, transposed
        self._updates: dict[str, Update] = {}
        stored = {PREFIX.sub("", name): name for name in base}
        tied = config.readout is not None and config.readout.tied
        for layer, update in updates.items():
            name = stored.get(PREFIX.sub("", f"{layer}.weight"))
            if len(update.b) == config.vocab_size and (tied or transposed):
                raise _cannot_apply(f"update of the LM head, {layer},")
            if name is None:
                raise InputError(f"The adapter changes {layer}, which its base lacks.")
            self._updates[name] = update

    def __getitem__(self, name: str) -> np.ndarray:
        tensor = self._base[name]
        if update := self._updates.get(name):
            weight, a, b = tensor.T if self._transposed else tensor, update.a, update.b
            if weight.shape != (len(b), a.shape[1]) or b.shape[1] != len(a):
                raise InputError(f"The adapter does not fit the shape of {name}.")
            weight += update.scale * b @ a
        return tensor

    def __iter__(self) -> Iterator[str]:
        return iter(self._base)

    def __len__(self) -> int:
        return len(self._base)
