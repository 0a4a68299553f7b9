"""`train --vocab N`"""

import json

import numpy as np
import pytest

from minitransformer import InputError, checkpoints, pytorch, text
from minitransformer.checkpoints.gpt2_merges import to_bytes
from minitransformer.pytorch.pretraining import validation_loss
from minitransformer.runs import folder
from minitransformer.runs.training import defaults, saving, subwords
from minitransformer.runs.training.processes import Place
from minitransformer.runs.training.run import run
from tests.commands import command, refusal

TRAINING = ("Café 🔥. " + text.read_corpus()[20_000:])[:9000]
VALIDATION = (" zqzq" * 40 + text.read_corpus()[40_000:])[:1000]
QUICK = ("--steps", 60, "--width", 32, "--depth", 1, "--device", "cpu")


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "book.txt"
    path.write_bytes((TRAINING + VALIDATION).encode())
    return path


@pytest.fixture(scope="module")
def finished(book):
    out = book.parent / "run"
    printed = command("train", book, "--out", out, "--vocab", 400, "--json", *QUICK)
    assert "no pairs left" not in printed
    return out, json.loads(printed.splitlines()[-1])


def test_the_merges_come_from_the_training_set_alone(book):
    corpus, bpe = (
        subwords.read_subwords(book, 650, 400, None),
        text.train_bpe(TRAINING, 400),
    )
    assert [to_bytes(token) for token in corpus.alphabet] == bpe.vocabulary
    assert b"zq" in text.train_bpe(TRAINING + VALIDATION, 400).vocabulary
    assert b"zq" not in bpe.vocabulary
    parts = [part.tolist() for part in corpus.split()]
    assert parts == [bpe.encode(TRAINING), bpe.encode(VALIDATION)]


def test_a_long_text_is_sampled_to_its_end_and_encoded_whole(tmp_path, monkeypatch):
    training = text.read_corpus()[:230_000] + " zqzq" * 8000
    (tmp_path / "a.txt").write_bytes((training + "a b " * 7500).encode())
    seen = []
    monkeypatch.setattr(subwords, "SAMPLE", 20_000)
    monkeypatch.setattr(
        subwords,
        "train_bpe",
        lambda *given: seen.append(given) or text.train_bpe(*given),
    )
    corpus = subwords.read_subwords(tmp_path / "a.txt", 650, 300, None)
    assert len(seen[0][0]) < 21_000 and "zq" in corpus.alphabet
    assert corpus.split()[0].tolist() == text.train_bpe(*seen[0]).encode(training)


@pytest.mark.parametrize(
    ("content", "vocab", "cause"),
    [
        (TRAINING, 255, "from 256"),
        (TRAINING, 0, "not 0"),
        (TRAINING, 10**9, "to 65,536"),
        (TRAINING[:900], 900, "too short for --vocab 900"),
        ("a" * 9000, 300, "tokens for training"),
    ],
    ids=["few", "zero", "many", "short", "one word"],
)
def test_a_bad_size_or_too_few_tokens_is_refused(tmp_path, content, vocab, cause):
    (tmp_path / "a.txt").write_bytes(content.encode())
    with pytest.raises(InputError, match=cause):
        subwords.read_subwords(tmp_path / "a.txt", 650, vocab, None)


@pytest.mark.slow
def test_a_run_reports_the_loss_of_the_model_and_tokenizer_that_it_saved(finished):
    out, summary = finished
    model, ids = pytorch.load(out), checkpoints.load_tokenizer(out).ids(VALIDATION)
    loss = validation_loss(model, np.array(ids), 64)
    assert model.config.vocab_size == 400
    assert summary["val_loss"] == pytest.approx(loss, abs=1e-4)
    per_character = loss * len(ids) / len(VALIDATION)
    assert summary["val_loss_per_character"] == pytest.approx(per_character, abs=1e-4)


@pytest.mark.slow
def test_generate_and_attend_open_the_run(finished, tmp_path):
    model, prompt = ("--model", finished[0]), "the ☃ is"
    options = ("--temperature", 5, "--max-tokens", 200, "--backend", "numpy")
    assert len(command("generate", prompt, *model, *options)) > 150
    command("attend", prompt, *model, "--out", tmp_path / "a.json")
    count = len(text.train_bpe(TRAINING, 400).encode(prompt))
    seen = json.loads((tmp_path / "a.json").read_bytes())
    assert np.shape(seen["attention"]) == (1, 1, count, count)


@pytest.mark.slow
def test_a_resumed_run_ends_where_an_unbroken_one_does(
    book, finished, tmp_path, monkeypatch
):
    def save_and_stop(*arguments, save=folder.save_state):
        save(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(folder, "save_state", save_and_stop)
    corpus = subwords.read_subwords(book, 650, 400, None)
    config, recipe = defaults.make_config(400, 32, 1), defaults.make_recipe(60)
    with pytest.raises(KeyboardInterrupt):
        run(corpus, config, recipe, tmp_path, Place(pytorch.pick_device("cpu")))
    monkeypatch.undo()
    monkeypatch.delattr(subwords, "train_bpe")  # the folder's BPE is the one to use
    kept = subwords.read_subwords(book, 650, 400, saving.kept_tokenizer(tmp_path))
    assert kept.ids.tolist() == corpus.ids.tolist()
    command("train", book, "--out", tmp_path, "--device", "cpu")  # with no --vocab
    for name in "model.safetensors", "tokenizer.json":
        assert (tmp_path / name).read_bytes() == (finished[0] / name).read_bytes()


@pytest.mark.slow
def test_a_run_is_not_resumed_with_other_tokens(book, finished):
    said = refusal("train", book, "--out", finished[0], *QUICK, "--vocab", 401)
    assert "different --vocab" in said


@pytest.mark.slow
def test_the_command_says_when_pairs_run_out(book, tmp_path):
    printed = command("train", book, "--out", tmp_path, "--vocab", 9000, "--steps", 1)
    size = checkpoints.read_config(tmp_path).vocab_size
    assert f"the vocabulary has {size} tokens, not 9000" in printed
