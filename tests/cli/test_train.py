import json
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given

from minitransformer import checkpoints, pytorch, reference, text
from minitransformer.checkpoints import own
from minitransformer.common.files import locked
from minitransformer.errors import InputError
from minitransformer.pytorch.pretraining import new_decoder, validation_loss
from minitransformer.pytorch.trainer import Trainer
from minitransformer.runs.training import characters, defaults
from minitransformer.runs.training.processes import Place
from minitransformer.runs.training.run import run
from minitransformer.runs.training.saving import stored_settings
from tests.commands import PROGRAM, command, refusal
from tests.release import RELEASES
from tests.twins.common import CAUSAL, assert_close
from tests.twins.configs import configs, seeded

TEXT = "Café. " + text.read_corpus()[20_000:26_000]
QUICK = ("--steps", 120, "--width", 32, "--seed", 3, "--device", "cpu")


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "book.txt"
    path.write_bytes(TEXT.encode())
    return path


@pytest.fixture(scope="module")
def finished(book):
    """The folder of an unbroken run, and its summary."""
    printed = command("train", book, "--out", book.parent / "run", "--json", *QUICK)
    return book.parent / "run", json.loads(printed.splitlines()[-1])


def losses(folder):
    return safetensors.numpy.load_file(folder / "state.safetensors")["losses"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.slow
def test_a_run_reports_the_loss_of_the_model_that_it_saved(finished):
    folder, summary = finished
    assert summary["tokens"] == 120 * 1024 and summary["seconds"] > 0
    assert (folder / "loss.png").read_bytes().startswith(b"\x89PNG")
    tokenizer = checkpoints.load_tokenizer(folder)
    ids = np.array(tokenizer.encode(TEXT).ids)
    assert tokenizer.decode(ids) == TEXT
    model, validation_ids = reference.load(folder), ids[len(ids) * 9 // 10 :]
    pieces = [
        validation_ids[None, start : start + 65]
        for start in range(0, len(validation_ids) - 1, 64)
    ]
    total = sum(
        reference.next_token_loss(model, each) * (each.size - 1) for each in pieces
    )
    assert summary["val_loss"] == pytest.approx(
        total / (len(validation_ids) - 1), abs=1e-4
    )
    assert summary["val_loss"] == pytest.approx(
        validation_loss(pytorch.load(folder), validation_ids, 64), abs=1e-4
    )
    assert summary["val_loss"] < 3


@pytest.mark.slow
def test_attend_opens_the_model_even_on_unseen_characters(finished, tmp_path):
    command("attend", "it is ☃", "--model", finished[0], "--out", tmp_path / "a.json")
    seen = json.loads((tmp_path / "a.json").read_bytes())
    assert np.shape(seen["attention"]) == (1, 1, 7, 7)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM"])
def test_a_resumed_run_has_the_losses_of_an_unbroken_one(book, finished, tmp_path, how):
    arguments = ["train", str(book), "--out", str(tmp_path), *map(str, QUICK)]
    child = subprocess.Popen(
        [*PROGRAM, *arguments],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not (tmp_path / "state.safetensors").exists():
        assert child.poll() is None
        time.sleep(0.005)
    child.send_signal(getattr(signal, how))
    said = child.communicate()[1]
    assert len(losses(tmp_path)) < 120 and b"Traceback" not in said
    assert (b"again to resume" in said) == (how == "SIGINT")
    (tmp_path / "state.safetensors.unfinished").write_bytes(b"half a file")
    command(*arguments if how == "SIGINT" else [*arguments[:4], "--device", "cpu"])
    assert losses(tmp_path).tolist() == losses(finished[0]).tolist()
    assert (
        contents(tmp_path)["model.safetensors"]
        == contents(finished[0])["model.safetensors"]
    )


@pytest.mark.slow
def test_two_processes_match_one(book, finished, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = [
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    train = ["-m", "minitransformer", "train", book, "--out", tmp_path, "--json"]
    printed = subprocess.check_output(
        [*torchrun, *local, *train, *map(str, QUICK)], encoding="utf-8"
    )
    assert printed.count("val_loss") == 1
    assert_close(losses(tmp_path)[:20], losses(finished[0])[:20], 1e-4)
    assert_close(losses(tmp_path), losses(finished[0]), 2e-2)  # rounding errors grow


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (TEXT + "!", (), "different text"),
        (TEXT, ("--seed", 0), "recipe: it has --seed 3"),
    ],
    ids=["text", "seed"],
)
def test_another_run_is_not_overwritten(finished, tmp_path, content, options, cause):
    (tmp_path / "a.txt").write_bytes(content.encode())
    before = contents(finished[0])
    assert cause in refusal("train", tmp_path / "a.txt", "--out", finished[0], *options)
    assert contents(finished[0]) == before


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"width": 64}, "model: it has --width 32"),
        ({"depth": 2}, "model: it has --depth 1"),
        ({"steps": 61, "seed": 0}, "recipe: it has --steps 60"),
        ({"learning_rate": 0.02}, "recipe: it has --learning-rate 0.01"),
        ({"vocab": 300}, "different --vocab"),
    ],
)
def test_an_option_that_disagrees_with_the_stored_run_is_named(given, cause):
    with pytest.raises(InputError, match=cause):
        stored_settings(RELEASES[0] / "runs/interrupted", given)


@pytest.mark.slow
def test_a_run_of_other_defaults_resumes_with_its_own(tmp_path):
    runs = shutil.copytree(RELEASES[0] / "runs", tmp_path / "runs")
    old = runs / "interrupted"
    config, recipe, _ = stored_settings(old, {})
    assert config != defaults.make_config(7, 32, 1)
    assert recipe != defaults.make_recipe(60)
    command("train", runs / "text.txt", "--out", old, "--device", "cpu")
    assert_close(losses(old), losses(runs / "finished"), 1e-4)
    assert checkpoints.read_config(old) == config


def test_the_default_model_begins_by_reading_the_last_few_tokens():
    model = new_decoder(defaults.make_config(64), 0, "cpu")
    defaults.local_init(model)
    weights = pytorch.trace(model, np.arange(64)[None])[0].weights
    assert (weights[0, :, -1, -4:].sum(dim=-1) > 3 * 4 / 64).all()
    values = model.stack.blocks[0].mixer.convolution.weight[:, 128:]
    assert values.sum(dim=1).tolist() == [0, 22, 21, 21]
    assert (values.sum(dim=0) == 1).all()


@pytest.mark.slow
def test_a_model_that_breaks_later_leaves_the_last_checkpoint(
    book, tmp_path, monkeypatch
):
    def step_and_break(trainer, *arguments, step=Trainer.step):
        loss = step(trainer, *arguments)
        if trainer.adamw.steps == 100:  # its own loss is still finite
            trainer.model.tokens.weight.data.fill_(np.nan)
        return loss

    monkeypatch.setattr(Trainer, "step", step_and_break)
    corpus = characters.read_characters(book, 650)
    config = defaults.make_config(len(corpus.alphabet), 32)
    place = Place(pytorch.pick_device("cpu"))
    with pytest.raises(InputError, match="NaN at step 100"):
        run(corpus, config, defaults.make_recipe(120), tmp_path, place)
    assert len(losses(tmp_path)) == 50
    assert np.isfinite(reference.load(tmp_path)([[1, 2]]).logits).all()


@pytest.mark.slow
def test_a_folder_of_other_files_is_refused(book):
    assert "already holds something else" in refusal(
        "train", book, "--out", book.parent
    )
    assert not (book.parent / ".lock").exists()


def test_a_second_run_in_one_folder_is_refused(book, tmp_path):
    with locked(tmp_path):
        line = refusal("train", book, "--out", tmp_path, *QUICK)
    assert "Another run is using" in line
    assert set(contents(tmp_path)) <= {".lock"}


@pytest.mark.slow
def test_a_loss_that_turns_nan_leaves_no_broken_model(book, tmp_path):
    assert "NaN" in refusal(
        "train", book, "--out", tmp_path, *QUICK, "--learning-rate", 1e30
    )
    assert set(contents(tmp_path)) <= {".lock"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"To be.", "too short"),
        (bytes(range(256)) * 9, "not a text file"),
        (b"a" * 3001, "limit"),
    ],
    ids=["short", "binary", "large"],
)
def test_a_file_that_cannot_be_learned_is_refused(
    tmp_path, monkeypatch, content, cause
):
    monkeypatch.setattr(characters, "MAX_BYTES", 3000)
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        characters.read_characters(tmp_path / "a.txt", 650)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_text_as_windows_saves_it_is_the_same_corpus(
    book, tmp_path, monkeypatch, encoding
):
    clean = characters.read_characters(book, 650)
    monkeypatch.setattr(characters, "CHUNK", 999)
    (tmp_path / "a.txt").write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    saved = characters.read_characters(tmp_path / "a.txt", 650)
    assert (saved.digest, saved.ids.tolist()) == (clean.digest, clean.ids.tolist())


@pytest.mark.slow
def test_an_accent_is_one_character_however_it_is_spelled(book, finished, tmp_path):
    (tmp_path / "a.txt").write_bytes(TEXT.replace("é", "e\u0301").encode())
    saved, clean = (
        characters.read_characters(p, 650) for p in (tmp_path / "a.txt", book)
    )
    assert saved.digest == clean.digest
    assert checkpoints.load_tokenizer(finished[0]).ids("e\u0301") == [clean.ids[3]]


@seeded(30)
@given(configs())
def test_any_config_survives_a_checkpoint(tmp_path_factory, config):
    own.write_checkpoint(folder := tmp_path_factory.mktemp("own"), config, {})
    assert checkpoints.read_config(folder) == config


def test_a_later_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(own, "FORMAT_VERSION", 2)
        own.write_checkpoint(tmp_path, CAUSAL, {})
    with pytest.raises(InputError, match="format version 2"):
        reference.load(tmp_path)
