import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from minitransformer import pytorch
from minitransformer.config import AttentionConfig, MLPConfig
from minitransformer.errors import InputError
from minitransformer.search import PLAIN, Trial, evolution, mutate, parse, score, search
from minitransformer.search.building import CONFIG, Rejected, build
from minitransformer.search.journal import open_journal
from minitransformer.search.programs import prune
from tests.twins.common import assert_close


def changed(old, new):
    assert old in str(PLAIN)
    return parse(str(PLAIN).replace(old, new))


def test_the_first_program_is_the_librarys_transformer():
    attention = AttentionConfig(
        heads=1, kv_heads=1, head_size=32, causal=True, bias=False
    )
    mlp = MLPConfig(hidden=128, activation="relu", bias=False)
    oracle = pytorch.build(replace(CONFIG, attention=attention, mlp=mlp))
    model, _ = build(changed("0.18", str(32**-0.5)), 0)
    names = {
        "mixer.0": "query",
        "mixer.1": "key",
        "mixer.2": "value",
        "mixer.8": "output",
    }
    weights = {}
    for name, weight in pytorch.get_weights(model).items():
        name = name.replace("learned.", "")
        for ours, theirs in (names | {"mlp.0": "up", "mlp.2": "down"}).items():
            name = name.replace(ours, ours[:-1] + theirs)
        weights[name] = weight
    pytorch.set_weights(oracle, weights)
    ids = torch.arange(48).reshape(2, 24)
    assert_close(model(ids).logits, oracle(ids).logits, 1e-5)


def test_mutants_differ_have_no_dead_steps_and_read_back_from_their_code():
    program, rng, used = PLAIN, np.random.default_rng(0), set()
    for turn in range(1500):
        parent, program = program, mutate(program if turn % 15 else PLAIN, rng)
        assert program != parent or not turn % 15
        assert parse(str(program)) == program and prune(program.mlp) == program.mlp
        used |= {step.primitive for step in program.mixer}
    assert {"convolve", "multiply", "shift", "maximum"} <= used


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ("hide_future(e)", "tanh(e)", "not causal"),
        ("at_least(a, 0.0)", "shift(a, -1)", "not causal"),
        ("at_least(a, 0.0)", "mean_of_tokens(a)", "not causal"),
        ("softmax(f)", "sin(f)", "not finite"),
        ("at_least(a, 0.0)", "add(a, x)", "invalid"),
        ("project(b, 32)", "project(b, 64)", "invalid"),
    ],
)
def test_a_program_that_cannot_compete_is_rejected(old, new, kind):
    with pytest.raises(Rejected) as reason:
        score(changed(old, new))
    assert reason.value.kind == kind


@pytest.mark.parametrize("new", ["shift(a, 2)", "convolve(a, 5)", "mean_so_far(a)"])
def test_looking_back_is_allowed_and_a_further_step_has_a_price(new):
    program = changed("b = at_least(a, 0.0)", f"a = {new}\n    b = at_least(a, 0)")
    assert build(program, 0)[1] > build(PLAIN, 0)[1]


@pytest.mark.parametrize(
    ("new", "cause"),
    [
        ("relu(a)", "calls one of"),
        ("at_least(a)", "and a number"),
        ("tanh(z)", "earlier value"),
        ("tanh(tanh(a))", "earlier value"),
        ("tanh(a", "Line"),
    ],
)
def test_code_that_is_no_program_is_refused(new, cause):
    with pytest.raises(InputError, match=cause):
        changed("at_least(a, 0.0)", new)


def trial(*losses):
    return Trial(PLAIN, None, list(losses), 0, {})


def test_the_parent_is_the_best_of_the_young():
    trials = [trial(1, 1, 1), trial(2), trial(5, 5, 4), trial(5, 5, 3), trial()]
    assert evolution.choose_parent(trials, 4, 4, np.random.default_rng(0)) == 3


@pytest.mark.parametrize(
    ("losses", "finished", "cost"),
    [([3.1, 1, 1], 1, 1 / 8), ([2.9, 2.6, 1], 2, 3 / 8), ([2.9, 2.4, 9], 3, 1)],
)
def test_a_hurdle_passes_the_better_half(monkeypatch, losses, finished, cost):
    monkeypatch.setattr(evolution, "stages", lambda *_: iter(losses))
    rivals = [trial(2, 2, 2), trial(3, 3), trial(4)]
    assert evolution.compete(PLAIN, rivals, 8, 0) == (losses[:finished], cost)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["evolution", "random"])
def test_an_interrupted_search_ends_like_an_unbroken_one(tmp_path, method):
    file, how = tmp_path / "s.jsonl", {"method": method, "steps": 8, "progress": False}
    whole = search(4, file=file, **how)
    assert 4 <= sum(each.spent for each in whole) < 5
    assert len({each.program for each in whole}) == len(whole) > 4
    lines = file.read_bytes().splitlines(keepends=True)
    assert json.loads(lines[0])["search_format_version"] == 1
    file.write_bytes(b"".join(lines[:3]) + lines[3][:20])
    assert search(4, file=file, **how) == whole
    assert file.read_bytes() == b"".join(lines)
    with pytest.raises(InputError, match="other settings"):
        search(4, file=file, seed=1, **how)


def test_another_file_is_left_alone(tmp_path):
    (file := tmp_path / "notes.txt").write_bytes(b"mine")
    with pytest.raises(InputError, match="not the file of a search"):
        search(1, file=file)
    assert file.read_bytes() == b"mine"


def test_a_file_serves_one_search_at_a_time(tmp_path):
    with open_journal(tmp_path / "a.jsonl", {}), open_journal(tmp_path / "b.jsonl", {}):
        before = (tmp_path / "a.jsonl").read_bytes()
        with pytest.raises(InputError, match=r"Another run is using .*a\.jsonl;"):
            search(1, file=tmp_path / "a.jsonl")
    assert (tmp_path / "a.jsonl").read_bytes() == before
