"""Regularised evolution with hurdles (Real et al., 2019; So et al., 2019 and 2021)."""

import os
import statistics
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from minitransformer.common.progress import progress_bar
from minitransformer.config.checks import check_counts, require_choice
from minitransformer.search.building import Rejected, build
from minitransformer.search.journal import open_journal
from minitransformer.search.mutations import mutate
from minitransformer.search.programs import PLAIN, Program, parse
from minitransformer.search.scoring import STAGES, stages

MAX_RANDOM_CHANGES = 8


@dataclass(frozen=True)
class Trial:
    program: Program
    parent: int | None  # its place among the trials
    losses: list[float]  # after each stage that it finished
    spent: float  # in whole trainings
    rejected: dict[str, int]  # the programs that were thrown out on the way to this one

    @property
    def rank(self) -> tuple[int, float]:
        """Return a key that sorts the best first: by how far it got, and then by its loss."""
        return -len(self.losses), self.losses[-1] if self.losses else 0.0


def search(
    budget: int,
    *,
    method: str = "evolution",
    steps: int = 300,
    population: int = 40,
    tournament: int = 8,
    seed: int = 0,
    file: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> list[Trial]:
    """Try programs until `budget` whole trainings are spent, beginning with PLAIN.

    The method "random" changes PLAIN a few times over, and learns nothing from results.
    Each trial is added to `file`, and the same call again goes on from there.
    """
    require_choice("method", method, ("evolution", "random"))
    sizes = {"steps": steps, "population": population, "tournament": tournament}
    check_counts(budget=budget, **sizes)
    check_counts(least=0, seed=seed)
    with (
        open_journal(file, {"method": method, "seed": seed, **sizes}) as journal,
        progress_bar(budget, disable=not progress) as bar,
    ):
        trials = [Trial(parse(each.pop("program")), **each) for each in journal.entries]
        spent = sum(trial.spent for trial in trials)
        bar.update(min(int(spent), budget))
        while spent < budget:
            # A trial's luck depends on its number alone, so stopping changes nothing.
            rng = np.random.default_rng([seed, len(trials)])
            if not trials:
                parent, changes = None, 0
            elif method == "evolution":
                parent, changes = choose_parent(trials, population, tournament, rng), 1
            else:
                parent, changes = 0, int(rng.integers(1, MAX_RANDOM_CHANGES + 1))
            program, rejected = propose(trials, parent, changes, rng)
            losses, cost = compete(program, trials[-population:], steps, seed)
            trials.append(Trial(program, parent, losses, cost, rejected))
            journal.add(vars(trials[-1]) | {"program": str(program)})
            spent += cost
            bar.update(min(int(spent), budget) - bar.n)
    return trials


def choose_parent(
    trials: list[Trial], population: int, tournament: int, rng: np.random.Generator
) -> int:
    """Return the best of a few, drawn from the youngest.

    The old die, however good they were.
    """
    alive = np.arange(len(trials))[-population:]
    drawn = rng.choice(alive, min(tournament, len(alive)), replace=False)
    return int(min(drawn, key=lambda index: trials[index].rank))


def propose(
    trials: list[Trial], parent: int | None, changes: int, rng: np.random.Generator
) -> tuple[Program, dict[str, int]]:
    """Mutate so many times. A change that cannot compete is drawn again, at no cost."""
    program = PLAIN if parent is None else trials[parent].program
    seen, rejected = {trial.program for trial in trials}, Counter[str]()
    while changes:
        child = mutate(program, rng)
        try:
            build(child, 0)
        except Rejected as reason:
            rejected[reason.kind] += 1
        else:
            program = child
            changes -= changes > 1 or child not in seen  # go on until it is a new one
    return program, dict(rejected)


def compete(
    program: Program, rivals: list[Trial], steps: int, seed: int
) -> tuple[list[float], float]:
    """Train while the program is in the better half at each hurdle. Return what it cost, too."""
    losses: list[float] = []
    with suppress(Rejected):
        for stage, loss in enumerate(stages(program, steps, seed)):
            losses.append(loss)
            others = [each.losses[stage] for each in rivals if each.losses[stage:]]
            if stage + 1 == len(STAGES) or (
                others and loss > statistics.median(others)
            ):
                return losses, STAGES[stage]
    return [], STAGES[len(losses)]
