"""Adapters that peft saved, beside their base model and alone."""

import pytest
import torch
import transformers
from safetensors.numpy import load_file, save_file

from minitransformer import checkpoints, reference
from minitransformer.errors import InputError
from tests.checkpoints.folders import IDS, edit_config, save_adapter, save_tiny
from tests.checkpoints.vocabularies import byte_level, word_pieces
from tests.twins.common import assert_close, both

LLAMA, SETTINGS = "LlamaForCausalLM", "adapter_config.json"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")


def logits(model):
    return model(torch.tensor(IDS[:1])).logits.detach().numpy()


@pytest.fixture
def adapter(tmp_path):
    save_adapter(save_tiny(tmp_path / "base", LLAMA), tmp_path / "adapter")
    return tmp_path / "adapter"


@both
@pytest.mark.parametrize("place", ["base", "alone"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (LLAMA, {"use_rslora": True, "target_modules": ["q_proj", "lm_head"]}),
        (LLAMA, {"rank_pattern": {"up_proj": 3}, "alpha_pattern": {"1.*v_proj": 3}}),
        ("GPT2LMHeadModel", {}),
    ],
)
def test_an_adapter_gives_the_logits_of_transformers(
    twin, tmp_path, place, kind, options
):
    base, folder = save_tiny(tmp_path / "base", kind), tmp_path / place
    before = twin.load(base)(IDS[:1]).logits
    save_adapter(base, folder, **options)
    expected = logits(transformers.AutoModelForCausalLM.from_pretrained(folder))
    assert_close(twin.load(folder)(IDS[:1]).logits, expected, 1e-4)
    assert abs(expected - torch.as_tensor(before).numpy(force=True)).max() > 0.1


def test_an_adapter_fits_a_checkpoint_whose_names_lack_the_prefix(tmp_path):
    expected = logits(save_adapter(save_tiny(tmp_path, "GPT2LMHeadModel"), tmp_path))
    weights = load_file(path := tmp_path / "model.safetensors")
    save_file({n.removeprefix("transformer."): w for n, w in weights.items()}, path)
    assert_close(reference.load(tmp_path)(IDS[:1]).logits, expected, 1e-4)


def test_an_adapter_has_its_own_tokenizer_or_else_that_of_its_base(adapter):
    word_pieces().save(str(adapter.parent / "base/tokenizer.json"))
    assert checkpoints.load_tokenizer(adapter).ids("a") == [1]
    byte_level().save(str(adapter / "tokenizer.json"))
    assert checkpoints.load_tokenizer(adapter).ids("a") == [97]


@pytest.mark.parametrize(
    "change",
    [
        {"peft_type": "IA3"},
        {"use_dora": True},
        {"bias": "all"},
        {"modules_to_save": ["lm_head"]},
        {"init_lora_weights": "pissa"},
        {"a_later_option": 1},
        {"lora_alpha": "high"},
        {"base_model_name_or_path": "/gone/away"},
    ],
    ids=str,
)
def test_an_option_that_cannot_be_applied_is_refused_by_name(adapter, change):
    edit_config(adapter, change, SETTINGS)
    with pytest.raises(InputError, match=next(iter(change))):
        reference.load(adapter)


@pytest.mark.parametrize("layer", ["lm_head", "embed_tokens"])
def test_an_update_of_a_tied_table_is_refused(tmp_path, layer):
    save_tiny(tmp_path, LLAMA, tie_word_embeddings=True)
    save_adapter(tmp_path, tmp_path, target_modules=[layer])
    with pytest.raises(InputError, match=f"{layer}.* is not implemented"):
        reference.load(tmp_path)


@pytest.mark.parametrize(
    ("other", "cause"),
    [({"num_hidden_layers": 1}, "base lacks"), ({"hidden_size": 16}, "does not fit")],
)
def test_an_adapter_of_another_model_is_refused(adapter, other, cause):
    save_tiny(adapter, LLAMA, **other)
    with pytest.raises(InputError, match=cause):
        reference.load(adapter)
