from itertools import islice, repeat
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from minitransformer import pytorch
from minitransformer.config.recipe import Recipe
from minitransformer.errors import InputError
from minitransformer.pytorch.precision import training_dtype
from minitransformer.pytorch.trainer import Trainer
from minitransformer.runs.folder import Progress, restore, save_state
from tests.twins.common import CAUSAL, assert_close, both, give, randomized, take


def descend(twin, make, shape):
    """The change in a weight after five steps on random gradients."""
    first, *gradients = np.random.default_rng(0).normal(size=(6, *shape))
    weight = give(twin, first.copy())
    optimiser = make({"w": weight})
    for gradient in gradients:
        if isinstance(optimiser, torch.optim.Optimizer):
            weight.grad = torch.tensor(gradient)
            optimiser.step()
        else:
            optimiser.step({"w": give(twin, gradient)}, lr_scale=0.5)
    return take(weight) - first


@both
@pytest.mark.parametrize(("shape", "decay"), [((3, 4), 0.3), ((4,), 0)])
def test_adamw_is_pytorchs_and_decays_only_matrices(twin, shape, decay):
    assert_close(
        descend(twin, lambda w: twin.AdamW(w, 0.2, weight_decay=0.3), shape),
        descend(
            pytorch,
            lambda w: torch.optim.AdamW(
                w.values(), 0.1, (0.9, 0.99), weight_decay=decay
            ),
            shape,
        ),
    )


@both
@pytest.mark.parametrize("shape", [(5, 12), (12, 5)])
def test_muon_is_pytorchs_up_to_its_bfloat16(twin, shape):
    assert_close(
        descend(twin, lambda w: twin.Muon(w, 0.2, weight_decay=0.3), shape),
        descend(pytorch, lambda w: torch.optim.Muon(w.values(), 0.1, 0.3, 0.9), shape),
        1e-2,
    )


@both
def test_muon_moves_each_matrix_as_if_it_were_alone(twin):
    rng, shapes = np.random.default_rng(0), [(3, 5), (5, 3), (3, 5), (5, 3)]
    gradients = {
        str(n): give(twin, 10**n * rng.normal(size=shape))
        for n, shape in enumerate(shapes)
    }
    together = {name: 0 * each for name, each in gradients.items()}
    twin.Muon(together, 0.1).step(gradients)
    for name, gradient in gradients.items():
        twin.Muon(alone := {name: 0 * gradient}, 0.1).step(gradients)
        assert_close(together[name], alone[name])


@both
def test_orthogonalising_keeps_the_directions_and_evens_their_strengths(twin):
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=(4, 7)), False)
    result = take(
        twin.optimisers.orthogonalise(give(twin, left * [9, 3, 1, 0.1] @ right))
    )
    strengths = left.T @ result @ right.T
    assert_close(strengths, np.diag(strengths.diagonal()))
    assert all(abs(strengths.diagonal() - 1) < 0.35)


@both
@pytest.mark.parametrize(("limit", "factor"), [(1.0, 0.2), (10.0, 1)])
def test_clipping_shortens_all_the_gradients_together(twin, limit, factor):
    gradients = {
        "a": give(twin, np.array([3.0])),
        "b": give(twin, np.array([[0, 4.0]])),
    }
    for name, clipped in twin.clip_gradients(gradients, limit).items():
        assert_close(clipped, gradients[name] * factor)


def test_the_rate_climbs_holds_and_falls():
    recipe = Recipe(steps=8, warmup=2, cooldown=4)
    assert [4 * recipe.schedule(step) for step in range(1, 9)] == [
        2,
        4,
        4,
        4,
        4,
        3,
        2,
        1,
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"batch": 0},
        {"clip": -1},
        {"decay": float("nan")},
        {"seed": -1},
        {"muon_beta": 1},
        {"precision": "int8"},
    ],
)
def test_a_recipe_that_makes_no_sense_is_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Recipe(**options)


@pytest.mark.parametrize(
    ("card", "dtype"), [((7, 5), torch.float16), ((8, 0), torch.bfloat16)]
)
def test_a_t4_trains_in_float16_and_later_cards_in_bfloat16(monkeypatch, card, dtype):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: card)
    assert training_dtype("auto", torch.device("cuda")) == dtype
    assert training_dtype("auto", torch.device("cpu")) is None


@pytest.mark.parametrize(
    "size", [1e-6, 1e3], ids=["would vanish", "overflows at first"]
)
def test_loss_scaling_keeps_the_gradients_of_float16(size):
    means = []
    for precision in "float32", "float16":
        model = randomized(pytorch, pytorch.build(CAUSAL), dtype=np.float32)
        trainer = Trainer(model, Recipe(precision=precision))
        while trainer.adamw.steps == 0 and trainer.steps < 30:  # an overflow is skipped
            trainer.step(
                lambda m=model: size * pytorch.next_token_loss(m, [range(9)]), 1.0
            )
        means.append(trainer.adamw.first_moments["stack.blocks.0.mlp.up.weight"])
    assert (means[0] - means[1]).norm() < 0.05 * means[0].norm()
    assert trainer.scaler.get_scale() == 65_536 / 2 ** (trainer.steps - 1)
    assert (trainer.steps > 1) == (size > 1)


def overflowing(precision):
    """A trainer whose first steps overflow in float16, and its loss."""
    model = torch.nn.Linear(2, 1)
    pytorch.set_weights(model, {"weight": np.ones((1, 2)), "bias": np.ones(1)})
    trainer = Trainer(model, Recipe(steps=9, precision=precision))
    return trainer, lambda _: 4 * model(torch.ones(2)).float().sum()


def resumed(folder, before, after):
    first, loss = overflowing(before)
    steps = islice(first.loop(repeat(None), loss, disable=True), 5)
    save_state(folder, first, Progress([value for _, value in steps]))
    second, loss = overflowing(after)
    restore(folder, second)
    return second, list(second.loop(repeat(None), loss, disable=True))


def test_a_run_in_float16_resumes_with_its_scaler_and_its_skipped_steps(tmp_path):
    whole, loss = overflowing("float16")
    losses = list(whole.loop(repeat(None), loss, disable=True))
    trainer, rest = resumed(tmp_path, "float16", "float16")
    assert rest == losses[5:] and trainer.adamw.steps == whole.adamw.steps == 6
    assert trainer.scaler.state_dict() == whole.scaler.state_dict()


def test_a_run_that_moves_from_float32_to_float16_scales_its_loss(tmp_path):
    assert resumed(tmp_path, "float32", "float16")[0].scaler.get_scale() == 8192


def test_fit_draws_one_batch_a_step_even_after_an_overflow():
    trainer, loss = overflowing("float16")
    draw = Mock(side_effect=lambda: loss(None))
    pytorch.fit(trainer.model, draw, steps=9, precision="float16", progress=False)
    assert draw.call_count == 9


def test_a_seed_fixes_the_random_numbers_of_fit():
    def losses(seed):
        model = overflowing("float32")[0].model
        return pytorch.fit(
            model,
            lambda: model(torch.rand(2)).sum(),
            steps=3,
            seed=seed,
            progress=False,
        )

    assert losses(1) == losses(1) != losses(2)


def test_a_file_gets_a_few_updates_of_the_bar(capsys):
    trainer, loss = overflowing("float32")
    trainer = Trainer(trainer.model, Recipe(steps=100))
    list(trainer.loop(repeat(None), loss, mininterval=0))
    assert 2 <= capsys.readouterr().err.count("/100") <= 6


def test_fit_leaves_frozen_weights_alone_and_gives_muon_the_inner_matrices():
    model = pytorch.build(CAUSAL)
    before = pytorch.get_weights(model)
    model.tokens.weight.requires_grad = False
    losses = pytorch.fit(
        model,
        lambda: pytorch.next_token_loss(model, [range(9)]),
        steps=9,
        warmup=0,
        muon_rate=0.05,
        progress=False,
    )
    assert len(losses) == 9 and losses[-1] < losses[0] - 0.5
    assert_close(model.tokens.weight, before["tokens.weight"])
    assert len(Trainer(model, Recipe(muon_rate=0.1)).muon.weights) == 6 * CAUSAL.depth
