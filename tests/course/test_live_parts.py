"""The parts of the live page that need no browser."""

import json
import zipfile

import pytest
from huggingface_hub import constants
from hypothesis import example, given, settings
from hypothesis import strategies as st

from minitransformer.checkpoints import DEFAULT_MODEL, load_tokenizer
from minitransformer.errors import InputError
from tests.downloads import fetch
from tools.site.live import bundle
from tools.site.live.inside.wordpiece import WordPiece
from tools.site.live.wheels import PINS, fetch_wheels

pytestmark = pytest.mark.slow

PARTS = st.sampled_from(
    [
        *"ab ßİΣς#$…“é\u0301\t\n\x85\xa0\u200d\ufffd한字豈👍🏽ي",
        "[MASK]",
        "ing",
        "x" * 50,
    ]
) | st.characters(max_codepoint=0x52F)


@pytest.fixture(scope="module")
def tokenizers():
    stored = json.loads((fetch(DEFAULT_MODEL) / "tokenizer.json").read_bytes())
    return WordPiece(stored), load_tokenizer()


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(PARTS).map("".join))
@example("x" * 100 + " " + "x" * 101)
@example("ΟΔΟΣ नमस्ते ไม่ใช่ がぎ 𠀀𠀁 a\u2028b")
def test_wordpiece_gives_the_librarys_ids_labels_and_spans(tokenizers, text):
    ours, theirs = (each.encode(f"a {text}") for each in tokenizers)
    assert ours == {name: getattr(theirs, name) for name in ours}


def test_a_damaged_wheel_is_fetched_again_and_a_wrong_one_refused(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", tmp_path)
    pin = PINS.read_text("utf-8").splitlines()[-1]
    (pins := tmp_path / "pins.txt").write_text(pin, "utf-8")
    kept = tmp_path / "wheels/jaxtyping-0.3.11-py3-none-any.whl"
    kept.parent.mkdir()
    kept.write_bytes(b"damaged")
    assert (whole := fetch_wheels(pins)) == {"jaxtyping": kept.read_bytes()}
    assert zipfile.is_zipfile(kept)

    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert fetch_wheels(pins) == whole
    monkeypatch.setenv("PIP_FIND_LINKS", str(kept.parent.rename(tmp_path / "mirror")))
    pins.write_text(pin[:-8] + "0" * 8, "utf-8")
    with pytest.raises(InputError, match="pip cannot fetch .* DO NOT MATCH THE HASHES"):
        fetch_wheels(pins)


def test_a_model_file_with_another_hash_is_refused(minilm, monkeypatch):
    monkeypatch.setitem(bundle.MODEL_SHA256, "config.json", "0")
    with pytest.raises(InputError, match="wrong hash"):
        bundle.downloads()
