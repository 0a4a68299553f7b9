import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import load_file, save_file

from minitransformer import pytorch, reference, text
from minitransformer.checkpoints import load_tokenizer
from minitransformer.checkpoints.hub import DEFAULT_MODEL
from minitransformer.errors import InputError
from tests.checkpoints.folders import IDS, MASK, save_tiny
from tests.downloads import fetch
from tests.twins.common import both, take


def assert_matches_transformers(model, folder, ids, mask, segments=None):
    oracle = transformers.AutoModel.from_pretrained(
        folder, attn_implementation="eager", dtype=torch.float64
    ).eval()  # in float64, so that only our rounding counts against the limit
    extra = {} if segments is None else {"token_type_ids": torch.tensor(segments)}
    expected = oracle(
        torch.tensor(ids),
        attention_mask=torch.tensor(mask).long(),
        output_attentions=True,
        output_hidden_states=True,
        **extra,
    )
    for twin in reference, pytorch:
        ours = twin.load(model)
        hidden = take(ours(ids, mask=mask, segments=segments).hidden)
        assert hidden.dtype == np.float32
        assert np.abs(hidden - take(expected.last_hidden_state))[mask].max() < 1e-4
        traces = twin.trace(ours, ids, mask=mask, segments=segments)
        states = expected.hidden_states[:-1]
        for trace, x, weights in zip(traces, states, expected.attentions, strict=True):
            # Inside RoBERTa, entries reach 27, where float32 itself drifts by 1e-4.
            limit = max(1e-4, 1e-5 * np.abs(take(x)).max())
            assert np.abs(take(trace.x) - take(x))[mask].max() < limit
            error = np.abs(take(trace.weights) - take(weights))
            assert error.swapaxes(1, 2)[mask].max() < 1e-4


@pytest.mark.parametrize(
    "model",
    [
        DEFAULT_MODEL,
        pytest.param("distilbert/distilbert-base-uncased", marks=pytest.mark.slow),
        pytest.param("FacebookAI/roberta-base", marks=pytest.mark.slow),
    ],
)
def test_a_real_model_matches_transformers_on_a_padded_batch(model):
    folder, tokenizer = fetch(model), load_tokenizer(model)
    texts = [text.SENTENCE, "Yes.", text.read_corpus()[5000:5400]]
    ids, mask = text.pad([tokenizer.encode(each).ids for each in texts])
    assert_matches_transformers(model, folder, ids, mask)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kind": "BertForMaskedLM", "hidden_act": "gelu_new", "layer_norm_eps": 0.01},
        {"kind": "BertForSequenceClassification", "hidden_act": "relu"},
        {"dtype": torch.bfloat16},
        {"dtype": torch.float16, "saving": {"max_shard_size": "5KB"}},
        {"kind": "RobertaForMaskedLM"},
        {"kind": "XLMRobertaModel"},
        {"kind": "DistilBertForMaskedLM"},
        {"kind": "DistilBertModel", "sinusoidal_pos_embds": True},
    ],
    ids=str,
)
def test_a_saved_folder_matches_transformers(tmp_path, options):
    folder = save_tiny(tmp_path, **options)
    assert_matches_transformers(folder, folder, IDS, MASK)


def test_a_pair_of_sentences_matches_transformers(tmp_path):
    folder, segments = save_tiny(tmp_path), (np.arange(7) > np.array([[3], [1]])) * 1
    assert_matches_transformers(folder, folder, IDS, MASK, segments)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "mpnet"}, "model_type 'mpnet'"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type="),
        ({"is_decoder": True}, "is_decoder=True"),
        ({"hidden_act": "mish"}, "'mish' is not implemented"),
        ({"num_attention_heads": 0}, "bad value"),
        ({"num_hidden_layers": 12}, "missing, such as stack.blocks.11"),
        ({"num_hidden_layers": 10}, "no place, such as stack.blocks.10"),
        ({"intermediate_size": 21}, "but the model needs"),
    ],
    ids=str,
)
def test_a_setting_that_does_not_fit_is_refused_by_name(tmp_path, change, cause):
    save_tiny(tmp_path, edit=change)
    with pytest.raises(InputError, match=cause):
        reference.load(tmp_path)


@both
@pytest.mark.parametrize(
    ("name", "keep", "cause"),
    [
        ("model.safetensors", 0, "cut off"),
        ("model.safetensors", 100, "cut off"),
        ("model.safetensors", -1, "cut off"),
        ("model.safetensors", None, "has no model.safetensors"),
        ("config.json", 30, "as JSON"),
        ("config.json", None, "has no config.json"),
    ],
)
def test_a_missing_or_cut_off_file_is_named(twin, tmp_path, name, keep, cause):
    path = save_tiny(tmp_path) / name
    if keep is None:
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(InputError, match=cause):
        twin.load(tmp_path)


def test_weights_of_another_kind_of_model_are_refused(tmp_path):
    path = save_tiny(tmp_path) / "model.safetensors"
    renamed = {
        f"other.{name}": weight.copy() for name, weight in load_file(path).items()
    }
    save_file(renamed, path)
    with pytest.raises(InputError, match="None of the weights"):
        reference.load(tmp_path)
