"""Loading the model that is to be fine-tuned."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from minitransformer.checkpoints.hub import Model
from minitransformer.checkpoints.reader import check_room, read_config
from minitransformer.config import Config
from minitransformer.errors import InputError
from minitransformer.pytorch.models import Decoder
from minitransformer.pytorch.weights import load
from minitransformer.runs.finetuning.template import Format


def read_base_config(name: Model) -> Config:
    config = read_config(name)
    _check_decoder(name, config)
    check_room(f"Fine-tuning {name}", config, copies=4)  # to merge and write it
    return config


def load_base(name: Model, form: Format, device: torch.device) -> Decoder:
    """Return the model, which now stops at the end of a reply.

    A new token gets a random row.
    """
    model = load(name, device)
    _check_decoder(name, model.config)  # only the weights show a missing LM head
    assert isinstance(model, Decoder) and model.readout
    size = max(model.config.vocab_size, form.end_tokens[0] + 1)
    if size > model.config.vocab_size + 1 or form.tokenizer.vocab_size > size:
        raise InputError(f"The tokenizer of {name} has more tokens than the model.")
    if size > model.config.vocab_size:
        rng = np.random.default_rng(0)
        for table in filter(None, (model.tokens, model.readout.table)):
            old = table.weight.numpy(force=True)
            row = rng.normal(0, old.std(), old.shape[1])
            table.weight = nn.Parameter(table.weight.new_tensor(np.vstack([old, row])))
    model.config = replace(model.config, vocab_size=size, end_tokens=form.end_tokens)
    return model


def _check_decoder(name: Model, config: Config) -> None:
    if config.family != "decoder" or config.readout is None:
        kind = (
            "has no LM head"
            if config.family == "decoder"
            else f"is of the {config.family} family"
        )
        raise InputError(
            f"finetune needs a decoder with an LM head, and {name} {kind}."
        )
