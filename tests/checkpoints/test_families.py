"""Logits and greedy text, against transformers."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import load_file, save_file

from minitransformer import pytorch, reference, text
from minitransformer.checkpoints import load_tokenizer, read_config
from minitransformer.checkpoints.hub import BERT, GPT2, SMOLLM2, T5
from minitransformer.errors import InputError
from minitransformer.sizes import size
from tests.checkpoints.folders import IDS, MASK, edit_config, save_tiny
from tests.downloads import fetch
from tests.twins.common import take

GPT, LLAMA, MISTRAL = "GPT2LMHeadModel", "LlamaForCausalLM", "MistralForCausalLM"
MIXTRAL, SEQ = "MixtralForCausalLM", "T5ForConditionalGeneration"
QWEN2, QWEN3, GRANITE = "Qwen2ForCausalLM", "Qwen3ForCausalLM", "GraniteMoeForCausalLM"
MULTIPLIERS = {
    "embedding_multiplier": 3.0,
    "attention_multiplier": 0.7,
    "residual_multiplier": 0.4,
    "logits_scaling": 5.0,
}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}
VERSION_4 = {"rope_parameters": ..., "rope_theta": 50.0}


def load_oracle(folder):
    (kind,) = json.loads((folder / "config.json").read_bytes())["architectures"]
    return getattr(transformers, kind).from_pretrained(
        folder, attn_implementation="eager", dtype=torch.float32
    )


@torch.no_grad()
def assert_logits_match(model, oracle, ids=IDS, mask=MASK):
    options = {"attention_mask": torch.tensor(mask).long()}
    arguments, masks, real = (ids,), {"mask": mask}, mask
    if oracle.config.is_encoder_decoder:
        target = ids[::-1, 1:].copy()
        options["decoder_input_ids"] = torch.tensor(target)
        arguments, masks, real = (ids, target), {"source_mask": mask}, ...
    expected = take(oracle(torch.tensor(ids), **options).logits)[real]
    for twin in (reference, pytorch):
        logits = take(twin.load(model)(*arguments, **masks).logits)[real]
        assert logits.dtype == np.float32
        assert np.abs(logits - expected).max() < 1e-4 * np.abs(expected).max()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("BertForMaskedLM", {"hidden_act": "relu"}),
        ("BertForMaskedLM", {"tie_word_embeddings": False}),
        ("RobertaForMaskedLM", {}),
        ("DistilBertForMaskedLM", {}),
        (GPT, {}),
        (GPT, {"n_inner": 7, "activation_function": "relu", "layer_norm_epsilon": 0.1}),
        (GPT, {"tie_word_embeddings": False, "dtype": torch.float16}),
        (LLAMA, {"dtype": torch.bfloat16, "saving": {"max_shard_size": "3KB"}}),
        (LLAMA, {"tie_word_embeddings": True, "head_dim": 10, "hidden_act": "gelu"}),
        (LLAMA, {"attention_bias": True, "mlp_bias": True, "rms_norm_eps": 0.1}),
        (LLAMA, {"rope_parameters": LLAMA3 | {"rope_theta": 50.0}}),
        (LLAMA, {"edit": VERSION_4 | {"rope_scaling": LLAMA3}}),
        (
            LLAMA,
            {"edit": VERSION_4 | {"rope_scaling": {"type": "linear", "factor": 3.0}}},
        ),
        (LLAMA, {"edit": VERSION_4 | {"rope_scaling": None, "head_dim": ...}}),
        (MISTRAL, {"sliding_window": 3, "num_key_value_heads": 1}),
        (MISTRAL, {"sliding_window": None, "hidden_act": "relu2"}),
        (MIXTRAL, {}),
        (MIXTRAL, {"num_experts_per_tok": 1, "sliding_window": 2}),
        (
            MIXTRAL,
            {"num_experts_per_tok": 3, "saving": {"save_original_format": False}},
        ),
        (MIXTRAL, {"edit": {"rope_parameters": ...}, "tie_word_embeddings": True}),
        (QWEN2, {}),
        (QWEN2, {"tie_word_embeddings": True, "edit": {"sliding_window": 2}}),
        (QWEN3, {"rms_norm_eps": 0.1}),
        (QWEN3, {"tie_word_embeddings": True, "attention_bias": True}),
        (QWEN3, {"head_dim": 128, "edit": VERSION_4 | {"head_dim": ...}}),
        (GRANITE, {}),
        (GRANITE, MULTIPLIERS | {"attention_bias": True, "rms_norm_eps": 0.1}),
        (GRANITE, MULTIPLIERS | {"tie_word_embeddings": True}),
        (GRANITE, MULTIPLIERS | {"num_experts_per_tok": 1, "dtype": torch.bfloat16}),
        (GRANITE, MULTIPLIERS | {"saving": {"save_original_format": False}}),
        (SEQ, {"num_decoder_layers": 3}),
        (
            SEQ,
            {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 6},
        ),
        (SEQ, {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
        (SEQ, {"feed_forward_proj": "gated-silu", "dtype": torch.bfloat16}),
        (SEQ, {"feed_forward_proj": "gelu", "edit": {"scale_decoder_outputs": ...}}),
    ],
    ids=str,
)
def test_a_saved_folder_gives_the_logits_of_transformers(tmp_path, kind, options):
    oracle = load_oracle(save_tiny(tmp_path, kind, **options))
    assert_logits_match(tmp_path, oracle)
    if kind.endswith("CausalLM"):
        assert size(read_config(tmp_path)).parameters == oracle.num_parameters()


@pytest.mark.parametrize(
    ("kind", "table", "edit"),
    [
        (SEQ, "shared", {"tie_word_embeddings": False, "scale_decoder_outputs": ...}),
        (SEQ, "shared", {}),
        (GPT, "transformer.wte", {}),
    ],
)
@pytest.mark.parametrize("factor", [1, -2])
def test_a_stored_readout_is_used_whatever_the_config_says(
    tmp_path, kind, table, edit, factor
):
    path = save_tiny(tmp_path, kind, edit=edit) / "model.safetensors"
    weights = {name: weight.copy() for name, weight in load_file(path).items()}
    save_file(weights | {"lm_head.weight": factor * weights[f"{table}.weight"]}, path)
    assert_logits_match(tmp_path, load_oracle(tmp_path))


@pytest.mark.parametrize(
    "kind", ["GPT2Model", "LlamaModel", "MixtralModel", "T5EncoderModel"]
)
def test_a_model_saved_without_its_readout_gives_hidden_states(tmp_path, kind):
    expected = load_oracle(save_tiny(tmp_path, kind))(
        torch.tensor(IDS)
    ).last_hidden_state
    assert np.abs(reference.load(tmp_path)(IDS).hidden - take(expected)).max() < 1e-4


@pytest.mark.parametrize("kind", [GPT, MISTRAL, QWEN2, QWEN3, GRANITE, SEQ])
@pytest.mark.parametrize("twin", [reference, pytorch])
def test_greedy_text_is_that_of_transformers_and_stops_at_an_end_token(
    tmp_path, kind, twin
):
    settings = {"eos_token_id": None, "pad_token_id": 0, "decoder_start_token_id": 4}
    oracle = load_oracle(save_tiny(tmp_path, kind, **settings))
    expected = oracle.generate(torch.tensor(IDS[:1]), max_new_tokens=8)[0, -8:].tolist()
    assert twin.generate(twin.load(tmp_path), IDS[0].tolist(), max_tokens=8) == expected
    edit_config(tmp_path, {"eos_token_id": [expected[-1]]})
    stopped = twin.generate(twin.load(tmp_path), IDS[0].tolist(), max_tokens=8)
    assert stopped == expected[: expected.index(expected[-1])]


@pytest.mark.parametrize(
    ("kind", "edit", "cause"),
    [
        (GPT, {"scale_attn_by_inverse_layer_idx": True}, "inverse_layer_idx=True"),
        (GPT, {"scale_attn_weights": False}, "scale_attn_weights=False"),
        (GPT, {"add_cross_attention": True}, "add_cross_attention=True"),
        (GPT, {"tie_word_embeddings": False}, "missing, such as readout.table"),
        (LLAMA, {"rope_parameters": {"rope_type": "yarn"}}, "rope_type='yarn'"),
        (LLAMA, {"rope_scaling": {"type": "dynamic"}}, "rope_type='dynamic'"),
        (LLAMA, {"partial_rotary_factor": 0.5}, "partial_rotary_factor=0.5"),
        (LLAMA, {"quantization_config": {"bits": 4}}, "quantization_config="),
        (LLAMA, {"rope_scaling": "long"}, "bad value"),
        (LLAMA, {"hidden_size": 10**6, "head_dim": 10**6}, "GB in float32"),
        (MISTRAL, {"layer_types": ["full_attention"]}, "layer_types="),
        (MIXTRAL, {"num_experts_per_tok": 12}, "12 of 11 experts"),
        (QWEN2, {"use_sliding_window": True}, "use_sliding_window=True"),
        (QWEN3, {"layer_types": ["sliding_attention"]}, "'sliding_attention' in layer"),
        (QWEN3, {"rope_scaling": {"type": "yarn"}}, "rope_type='yarn'"),
        (GRANITE, {"logits_scaling": 0}, "logits_scaling must be a number above 0"),
        (GRANITE, {"residual_multiplier": None}, "residual_multiplier must be"),
        (SEQ, {"dense_act_fn": "mish"}, "'mish' is not implemented"),
        ("RobertaForMaskedLM", {"hidden_act": "relu"}, "hidden_act='relu'"),
    ],
    ids=str,
)
def test_a_setting_that_is_not_implemented_is_refused_by_name(
    tmp_path, kind, edit, cause
):
    with pytest.raises(InputError, match=cause):
        reference.load(save_tiny(tmp_path, kind, edit=edit))


REAL = [
    GPT2,
    "distilbert/distilgpt2",
    BERT,
    T5,
    "google/flan-t5-small",
    SMOLLM2,
    f"{SMOLLM2}-Instruct",
]


@pytest.mark.slow
@pytest.mark.parametrize("model", REAL)
def test_a_real_model_gives_the_logits_of_transformers(model):
    oracle, tokenizer = load_oracle(fetch(model)), load_tokenizer(model)
    texts = [text.SENTENCE, text.read_corpus()[5000:5600]]
    assert_logits_match(
        model, oracle, *text.pad([tokenizer.encode(t).ids for t in texts])
    )
    assert size(read_config(model)).parameters == oracle.num_parameters()


PEAK = """
import sys, threading, time, psutil, ml_dtypes
from minitransformer import {twin} as twin
process, peak = psutil.Process(), [0]
def sample():
    while not time.sleep(0.002):
        peak[0] = max(peak[0], process.memory_info().rss)
before = process.memory_info().rss
threading.Thread(target=sample, daemon=True).start()
model = twin.load(sys.argv[1])
print(max(peak[0], process.memory_info().rss) - before)
"""


@pytest.mark.slow
@pytest.mark.parametrize("twin", ["reference", "pytorch"])
@pytest.mark.parametrize("model", [GPT2, T5, SMOLLM2])
def test_loading_never_holds_a_second_copy_of_the_weights(twin, model):
    command = [sys.executable, "-c", PEAK.format(twin=twin), fetch(model)]
    ratio = int(subprocess.check_output(command)) / (
        4 * size(read_config(model)).parameters
    )
    assert 0.9 < ratio < 1.5


@pytest.mark.parametrize("top_level", [..., 8])
def test_llama3_scaling_finds_its_trained_length_as_transformers_does(
    tmp_path, top_level
):
    name = "original_max_position_embeddings"
    rope = LLAMA3 if top_level == 8 else {k: v for k, v in LLAMA3.items() if k != name}
    edit = VERSION_4 | {"rope_scaling": rope, name: top_level}
    folder = save_tiny(tmp_path, "LlamaForCausalLM", edit=edit)
    expected = load_oracle(folder)(torch.tensor(IDS[:1])).logits.detach().numpy()
    np.testing.assert_allclose(
        reference.load(folder)(IDS[:1]).logits, expected, atol=1e-4
    )
