"""The one-file Llama of each twin, against the general model and transformers."""

import ast
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from minitransformer import InputError
from tests.checkpoints.folders import save_tiny
from tests.downloads import fetch
from tests.twins.common import assert_close, both, give, take

IDS = np.array([[5, 9, 30, 2, 7, 7, 11], [4, 8, 3, 0, 1, 29, 6]])
TIED = {"tie_word_embeddings": True}


def one_file(twin):
    return import_module(f"{twin.__name__}.llama")


def assert_all_agree(twin, folder, tolerance):
    llama = one_file(twin)
    logits = llama.llama(give(twin, IDS), *llama.load(folder))
    peer = transformers.LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)
    assert take(logits).dtype == np.float32
    assert_close(logits, peer(torch.tensor(IDS)).logits, tolerance)
    assert_close(logits, twin.load(folder)(IDS).logits, tolerance)


@both
@pytest.mark.parametrize(
    "settings",
    [
        {"rope_theta": 50.0, "rms_norm_eps": 0.01},
        {"head_dim": 10, "num_key_value_heads": 1},
        {"num_hidden_layers": 11, "num_key_value_heads": 4},
    ],
)
def test_one_file_equals_the_general_model_and_transformers(twin, tmp_path, settings):
    save_tiny(tmp_path, "LlamaForCausalLM", torch.bfloat16, **TIED, **settings)
    assert_all_agree(twin, tmp_path, 1e-4)


@both
@pytest.mark.slow
def test_one_file_runs_smollm2(twin):
    assert_all_agree(twin, fetch("HuggingFaceTB/SmolLM2-135M"), 1e-3)


@both
@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"tie_word_embeddings": False}, "tied LM head"),
        (
            {},
            "tied LM head",
        ),  # the file has a head of its own, whatever the config says
        ({"rope_scaling": {"rope_type": "linear", "factor": 2}}, "rescales RoPE"),
        ({"attention_bias": True}, "attention_bias"),
        ({"hidden_act": "relu"}, "hidden_act"),
        ({"model_type": "qwen3"}, "model_type"),
    ],
)
def test_a_checkpoint_that_needs_other_maths_is_refused(twin, tmp_path, edit, cause):
    save_tiny(tmp_path, "LlamaForCausalLM", edit=TIED | edit)
    with pytest.raises(InputError, match=cause):
        one_file(twin).load(tmp_path)


@both
def test_one_file_has_no_branch_and_imports_none_of_our_maths(twin):
    nodes = list(ast.walk(ast.parse(Path(one_file(twin).__file__).read_bytes())))
    assert not any(isinstance(n, ast.If | ast.IfExp | ast.Match) for n in nodes)
    imported = {n.module for n in nodes if isinstance(n, ast.ImportFrom)}
    ours = {name for name in imported if name.startswith("minitransformer")}
    assert ours == {"minitransformer.checkpoints.plain_llama"}
