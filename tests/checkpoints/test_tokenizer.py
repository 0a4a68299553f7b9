import numpy as np
import pytest
import tokenizers

from minitransformer.checkpoints import load_tokenizer
from minitransformer.checkpoints.hub import GPT2
from minitransformer.checkpoints.tokenizer import Tokenizer, as_tokenizer
from minitransformer.errors import InputError
from minitransformer.text import BPE, SENTENCE
from tests.checkpoints.vocabularies import (
    byte_level,
    sentencepiece,
    unigram,
    word_pieces,
)
from tests.downloads import fetch


def test_a_text_is_neither_padded_nor_cut(minilm):
    tokenizer = load_tokenizer(minilm)  # whose file asks for both, at 128
    assert len(tokenizer.encode("word").ids) == 3
    assert len(tokenizer.encode("word " * 200).ids) == 202


def test_word_pieces_are_readable(minilm):
    tokens = load_tokenizer(minilm).encode("Overloaded ##")
    assert tokens.pieces == ["[CLS]", "over", "##loaded", "#", "#", "[SEP]"]
    assert tokens.labels == ["[CLS]", "over", "·loaded", "#", "#", "[SEP]"]
    assert tokens.special == [True, False, False, False, False, True]


def test_byte_level_pieces_and_partial_characters_are_readable():
    fetch(GPT2, ("tokenizer.json",))
    labels = load_tokenizer(GPT2).encode("a café\n🔥").labels
    assert labels == ["a", "café", "\\n", "\\xf0\\x9f", "·\\x94", "·\\xa5"]


def test_sentencepiece_pieces_are_readable():
    vocabulary = [(piece, -1.0) for piece in ("<unk>", "▁over", "loaded", "▁it")]
    inner = tokenizers.Tokenizer(tokenizers.models.Unigram(vocabulary, 0))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    assert Tokenizer(inner).encode("it overloaded").labels == ["it", "over", "·loaded"]


@pytest.mark.parametrize(
    ("word", "index"),
    [("it", 7), ("IT", 7), ("the", 1), ("the#2", 4), ("overloaded", 9)]
    + [("##loaded", 10), ("loaded", 10), (".", 11), ("[CLS]", 0)],
)
def test_a_word_is_found_by_its_first_token(minilm, word, index):
    assert load_tokenizer(minilm).encode(SENTENCE).find(word) == index


@pytest.mark.parametrize("word", ["cat", "serve", "the#3", "", " ", "(", "it#0"])
def test_a_word_that_is_not_there_is_refused(minilm, word):
    with pytest.raises(InputError, match="is not in the sentence"):
        load_tokenizer(minilm).encode(SENTENCE).find(word)


@pytest.mark.parametrize("legacy", [True, False])
def test_labels_are_readable_where_the_text_is_not_split_into_words(legacy):
    labels = Tokenizer(sentencepiece(legacy)).encode("abc cé.\nb").labels
    assert labels == ["ab", "·c", "c", "·\\xc3", "·\\xa9", ".", "\\n", "b"]


def test_an_added_token_is_labelled_as_it_is_written():
    assert Tokenizer(byte_level()).encode("a<｜a b｜>").labels == ["a", "<｜a␣b｜>"]


@pytest.mark.parametrize("make", [sentencepiece, byte_level, word_pieces, unigram])
def test_a_stream_gives_what_decoding_adds_to_the_prompt(make):
    tokenizer = Tokenizer(make())
    parts = [
        "a",
        " a",
        "b",
        "c",
        " ",
        ".",
        "é",
        "🦊",
        "\n",
        "\ufffd",
        "<s>",
        "<｜a b｜>",
    ]
    rng = np.random.default_rng(0)
    for _ in range(100):
        first, second = ("".join(rng.choice(parts, rng.integers(6))) for _ in "12")
        prompt, ids = tokenizer.ids(first), tokenizer.ids(second)
        new = "".join(tokenizer.stream(ids, prompt))
        assert tokenizer.decode(prompt) + new == tokenizer.decode(prompt + ids)


@pytest.mark.parametrize(("make", "offset"), [(sentencepiece, 3), (byte_level, 0)])
def test_bytes_that_make_no_character_are_streamed_as_one_sign_each(make, offset):
    tokenizer, ids = Tokenizer(make()), [byte + offset for byte in b"\xc3\xa9\xa9"]
    ids += [9999, tokenizer.ids("b")[-1]]  # a model may have more ids than tokens
    assert list(tokenizer.stream(ids)) == ["é", "\ufffd", "b"]
    assert list(tokenizer.stream(ids[1:], ids[:1])) == ["é", "\ufffd", "b"]


@pytest.mark.parametrize(
    ("make", "unknown"),
    [(sentencepiece, []), (byte_level, []), (word_pieces, ["é"]), (unigram, ["é"])],
)
def test_what_the_vocabulary_lacks_is_named_once(make, unknown):
    assert Tokenizer(make()).unknown("a é c é") == unknown


def test_a_whole_character_is_streamed_though_its_token_begins_another():
    bpe = BPE([(b"\xae", b"\xe5")])  # the end of の, and the start of 家
    tokenizer = as_tokenizer(bpe)
    ids = tokenizer.ids("の家")
    assert len(ids) == 5 and list(tokenizer.stream(ids[:3])) == ["の"]


def test_damaged_settings_are_refused_and_not_taken_for_none(tmp_path):
    byte_level().save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_bytes(b'{"chat_template": "{{ mes')
    with pytest.raises(InputError, match="tokenizer_config.json as JSON"):
        load_tokenizer(tmp_path)
