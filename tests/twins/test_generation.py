from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
import transformers

from minitransformer import checkpoints, pytorch, reference
from minitransformer.checkpoints.hub import GPT2, SMOLLM2, T5
from minitransformer.common.generation.prompt_lookup import prompt_lookup
from minitransformer.common.generation.speculative import SpeculativeDecoding
from minitransformer.config.sampling import Sampling
from minitransformer.errors import InputError
from tests.downloads import fetch
from tests.twins.common import (
    CAUSAL,
    EVERY_PART,
    assert_close,
    both,
    give,
    randomized,
    take,
)

LONG = replace(CAUSAL, context=40, depth=1)
PROMPTS = [[3, 1, 4, 1, 5, 9, 2], [6], [5, 3, 5]]


def probabilities(twin, logits, **how):
    return take(
        twin.sampling.next_token_probabilities(give(twin, logits), Sampling(**how))
    )


@both
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("how", "kept"),
    [
        ({"top_p": 0.8}, [3, 0, 0, 5]),
        ({"top_p": 0.81}, [3, 1, 0, 5]),
        ({"top_p": 0}, [0, 0, 0, 1]),
        ({"top_k": 3}, [3, 1, 0, 5]),
        ({"top_k": 9}, [3, 1, 1, 5]),
        ({"top_k": 2, "top_p": 0.6}, [0, 0, 0, 1]),
        ({"temperature": 0.5}, [9, 1, 1, 25]),
        ({"temperature": 1e-40}, [0, 0, 0, 1]),
    ],
)
def test_each_rule_keeps_the_right_tokens(twin, dtype, how, kept):
    result = probabilities(
        twin, np.log([0.3, 0.1, 0.1, 0.5]).astype(dtype), **{"temperature": 1} | how
    )
    assert result.dtype == dtype
    assert_close(result, np.array(kept) / sum(kept), 1e-6)


@both
def test_the_three_rules_together_are_those_of_transformers(twin):
    logits = np.random.default_rng(0).normal(size=(9, 30))
    expected = torch.tensor(logits)
    for rule in (
        transformers.TemperatureLogitsWarper(0.7),
        transformers.TopKLogitsWarper(12),
        transformers.TopPLogitsWarper(0.8),
    ):
        expected = rule(None, expected)
    assert_close(
        probabilities(twin, logits, temperature=0.7, top_k=12, top_p=0.8),
        expected.softmax(-1),
    )


@both
def test_draws_follow_the_weights(twin):
    weights, rng = give(twin, np.array([0, 2.0, 0, 6, 0])), np.random.default_rng(0)
    counts = Counter(int(twin.sampling.sample(weights, rng)) for _ in range(800))
    assert counts.keys() == {1, 3} and abs(counts[1] - 200) < 40


@pytest.mark.parametrize(
    "config", [LONG, replace(EVERY_PART, context=40)], ids=["decoder", "every part"]
)
@pytest.mark.parametrize("how", [{}, {"temperature": 1.5, "top_k": 9, "seed": 3}])
def test_a_batch_in_chunks_gives_what_each_prompt_gives_alone_in_either_twin(
    config, how
):
    results = []
    for twin in reference, pytorch:
        model = randomized(twin, twin.build(config))
        results.append(
            twin.generate_batch(model, PROMPTS, max_tokens=6, chunk=2, **how)
        )
        results.append(
            [twin.generate(model, each, max_tokens=6, **how) for each in PROMPTS]
        )
    assert all(each == results[0] for each in results) and len(results[0][0]) == 6


@both
def test_two_calls_each_equal_the_uncached_run(twin):
    model = randomized(twin, twin.build(LONG))
    for prompt in PROMPTS[:2]:
        ids = list(prompt)
        for _ in range(8):
            ids.append(int(model([ids]).logits[0, -1].argmax()))
        assert twin.generate(model, prompt, max_tokens=8) == ids[len(prompt) :]


@both
def test_a_stop_token_ends_only_its_own_text_and_seeds_differ(twin):
    model, how = (
        randomized(twin, twin.build(LONG)),
        {"max_tokens": 12, "temperature": 0.5},
    )
    free = twin.generate_batch(model, PROMPTS, **how)
    stop = free[2][1]
    stopped = twin.generate_batch(model, PROMPTS, stop=[stop], **how)
    assert stopped == [each[: [*each, stop].index(stop)] for each in free]
    assert len(set(map(len, stopped))) > 1
    assert twin.generate_batch(model, PROMPTS, seed=1, **how) != free


@both
@pytest.mark.parametrize("window", [None, 3])
@pytest.mark.parametrize(
    "seed", [None, 0, 1], ids=["lookup", "perfect draft", "poor draft"]
)
def test_greedy_speculation_writes_the_same_text(twin, window, seed):
    config = replace(LONG, attention=replace(LONG.attention, window=window))
    model = randomized(twin, twin.build(config))
    draft = None if seed is None else randomized(twin, twin.build(config), seed)
    expected = twin.generate(model, PROMPTS[0], max_tokens=34)
    passes = list(
        twin.speculate(model, PROMPTS[0], max_tokens=34, draft=draft, ahead=3)
    )
    assert sum(passes, []) == expected
    assert len(passes) <= {None: 33, 0: 9, 1: 34}[seed]
    stop = expected[9]
    passes = twin.speculate(model, PROMPTS[0], max_tokens=34, draft=draft, stop=[stop])
    assert sum(passes, []) == expected[: expected.index(stop)]


def misfit(twin, draft_seed, runs=400):
    """Chi-squared of the first two tokens against the model; 8 degrees of freedom."""
    config, how = replace(LONG, vocab_size=4), {"temperature": 1.2, "top_k": 3}
    model = randomized(twin, twin.build(config))
    # Lookup guesses the middle token. A wrong rule shows best if that is an even bet.
    prompts = [[0, 1, guess, 0, 1] for guess in range(4)]
    bets = probabilities(
        reference, take(model(prompts).logits)[:, -1], **how
    ).diagonal()
    prompt = prompts[abs(bets - 0.5).argmin()]
    draft = draft_seed and randomized(twin, twin.build(config), draft_seed)
    seen = Counter(
        tuple(
            sum(
                twin.speculate(model, prompt, max_tokens=3, draft=draft, seed=s, **how),
                [],
            )[:2]
        )
        for s in range(runs)
    )
    total = 0
    for a, b in product(range(4), repeat=2):
        p = probabilities(reference, take(model([[*prompt, a]]).logits)[0, -2:], **how)
        expected = runs * p[0, a] * p[1, b]
        total += (seen[a, b] - expected) ** 2 / max(expected, 1e-9)
    return total


LIMIT = 26.1  # passed by chance once in a thousand


@pytest.mark.slow
@both
@pytest.mark.parametrize("draft_seed", [None, 1], ids=["lookup", "draft"])
def test_sampled_speculation_keeps_the_models_distribution(twin, draft_seed):
    assert misfit(twin, draft_seed) < LIMIT


@pytest.mark.slow
def test_that_test_fails_if_a_refused_guess_is_drawn_again_from_the_model(monkeypatch):
    def wrong(guesses, drafted, wanted, rng):
        keep = guesses and rng.random() < wanted[0, guesses[0]]
        return [guesses[0] if keep else int(reference.sampling.sample(wanted[0], rng))]

    loop = SpeculativeDecoding(reference.generate.__self__, wrong)
    monkeypatch.setattr(reference, "speculate", loop.speculate)
    assert misfit(reference, None) > LIMIT


@pytest.mark.parametrize(
    ("ids", "guesses"),
    [
        ([1, 2, 3, 4, 9, 2, 3, 5, 1, 2, 3], [4, 9]),
        ([1, 2, 7, 1, 2, 8, 1, 2], [8, 1]),
        ([1, 2, 1], []),
        ([1], []),
    ],
)
def test_lookup_prefers_a_longer_match_and_then_a_later_one(ids, guesses):
    assert prompt_lookup(ids, 2) == guesses


@both
@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (
            lambda t, m: t.generate(m, [1] * 41, max_tokens=1),
            "41 tokens.*context is 40",
        ),
        (lambda t, m: t.generate(m, [1], max_tokens=1, temperature=-1), "temperature"),
        (lambda t, m: t.generate(m, [1], max_tokens=1, top_p=2), "top_p"),
        (lambda t, m: t.generate(m, [1], max_tokens=1, top_k=0), "top_k"),
        (lambda t, m: t.generate_batch(m, [[1], []], max_tokens=1), "needs a prompt"),
        (
            lambda t, m: next(t.speculate(t.build(EVERY_PART), [1], max_tokens=1)),
            "for decoders",
        ),
        (
            lambda t, m: next(
                t.speculate(
                    m, [1], max_tokens=1, draft=t.build(replace(LONG, vocab_size=5))
                )
            ),
            "same tokenizer",
        ),
    ],
)
def test_bad_requests_are_refused(twin, misuse, cause):
    with pytest.raises(InputError, match=cause):
        misuse(twin, twin.build(LONG))


@pytest.mark.slow
@pytest.mark.parametrize("name", [GPT2, SMOLLM2, T5])
def test_greedy_tokens_are_those_of_transformers(name):
    kind = (
        transformers.AutoModelForSeq2SeqLM
        if name == T5
        else transformers.AutoModelForCausalLM
    )
    peer = kind.from_pretrained(fetch(name), dtype=torch.float32)
    texts = [
        "translate English to German: The server refused the request.",
        "Once upon a",
    ]
    prompts = [checkpoints.load_tokenizer(name).ids(each) for each in texts]
    expected = []
    for prompt in prompts:
        ids = peer.generate(torch.tensor([prompt]), max_new_tokens=16, do_sample=False)[
            0
        ].tolist()
        expected.append(
            [
                i
                for i in ids[1 if name == T5 else len(prompt) :]
                if i != peer.config.eos_token_id
            ]
        )
    for twin in reference, pytorch:
        assert (
            twin.generate_batch(twin.load(name), prompts, max_tokens=16, chunk=5)
            == expected
        )
