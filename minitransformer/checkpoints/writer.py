"""From a `Config`, arrays and a tokenizer to a folder. Every refusal comes first."""

import os
from pathlib import Path

from minitransformer.checkpoints import llama_export, own
from minitransformer.checkpoints.naming import Weights
from minitransformer.checkpoints.tokenizer import AnyTokenizer, as_tokenizer
from minitransformer.common.files import parse_json, read_bytes
from minitransformer.config import Config
from minitransformer.config.checks import require_choice
from minitransformer.errors import InputError

SIGNATURE = {"saved_by": "minitransformer"}  # tells our Llama folders from others'
TOKENIZER = ("tokenizer.json", "tokenizer_config.json")
WRITTEN = ("config.json", "model*.safetensors", *TOKENIZER)
OTHERS = (  # `load` or transformers would take these for a part of the model
    *("model*.index.json", "pytorch_model*", "adapter_*", "generation_config.json"),
    *("special_tokens_map.json", "added_tokens.json", "chat_template.*"),
    *("tokenizer.model", "vocab.json", "merges.txt", "preprocessor_config.json"),
)


def write_model(
    folder: str | os.PathLike[str],
    config: Config,
    weights: Weights,
    tokenizer: AnyTokenizer | None,
    model_type: str,
) -> None:
    require_choice("model_type", model_type, (own.MODEL_TYPE, "llama"))
    if not isinstance(folder, str | os.PathLike):
        raise InputError(f"folder is a path, not a {type(folder).__name__}.")
    if model_type == "llama":
        settings = llama_export.write_config(config) | SIGNATURE
        weights = llama_export.write_weights(config, weights)
    else:
        settings = own.write_config(config)
    files = {} if tokenizer is None else _tokenizer_files(tokenizer, config)
    _check_folder(Path(folder), has_tokenizer=bool(files))
    own.write_files(Path(folder), settings, weights, files)


def _tokenizer_files(given: AnyTokenizer, config: Config) -> dict[str, bytes]:
    tokenizer = as_tokenizer(given)
    if tokenizer.vocab_size > config.vocab_size:
        raise InputError(
            f"The tokenizer has {tokenizer.vocab_size:,} tokens, and the model only "
            f"{config.vocab_size:,}."
        )
    return tokenizer.files()


def _check_folder(folder: Path, has_tokenizer: bool) -> None:
    """Refuse a folder in which saving would lose or mix files.

    Only what `save` wrote is replaced, and nothing old may pass for part of the new.
    """

    def find(*patterns: str) -> str | None:
        return next((p.name for each in patterns for p in folder.glob(each)), None)

    if os.path.isfile(folder):
        raise InputError(f"{folder} is a file; name a folder.")
    if find("run.json", "state.safetensors"):
        raise InputError(f"{folder} holds a training run. Choose another folder.")
    if name := find(*OTHERS, *(() if _is_ours(folder) else WRITTEN)):
        raise InputError(
            f"{folder} holds {name}, which save did not write. Choose another folder."
        )
    if not has_tokenizer and find(*TOKENIZER):
        raise InputError(
            f"{folder} holds the tokenizer of an earlier model. If it fits this one, "
            "pass tokenizer=checkpoints.load_tokenizer(folder); or choose another folder."
        )


def _is_ours(folder: Path) -> bool:
    path = folder / "config.json"
    settings = parse_json(read_bytes(path)) if os.path.isfile(path) else None
    return isinstance(settings, dict) and (
        settings.get("model_type") == own.MODEL_TYPE
        or SIGNATURE.items() <= settings.items()
    )
