"""Fill the best-correlated gaps first, put them back, and lower the threshold when none is left."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastimpute.kernels.anchors import (
    ESTIMATE_SIZE,
    READ_INPUTS,
    VALUE,
    VARIANCE,
    Draft,
    Models,
    blank_models,
    estimate_gaps,
)
from fastimpute.kernels.policy import Floats, Ints, as_array
from fastimpute.kernels.products import sum_over_rows
from fastimpute.kernels.regressions import KEY_SHIFT, History, Training, bench_for, train
from fastimpute.kernels.simd import LANES
from fastimpute.kernels.threads import chunks, run_tasks
from fastimpute.kernels.tiers import (
    Ranking,
    add_partner_sums,
    choose_inputs,
    put_back,
    rank_partners,
)
from fastimpute.models.cores import Core
from fastimpute.models.drafts import Piece, closest_columns, learning_rows
from fastimpute.tables.table import Table

MOST_INPUTS = KEY_SHIFT
_PARTNERS = 24
_TRAINING_TASK = 2**21  # models × rows


@dataclass
class Tiers:
    """What `fit` learns. `steps` is (tiers, 2): each threshold and the inputs that it needs."""

    training: Training
    sums: Floats
    mirror: Ints
    steps: Floats
    most: int

    def rank(self, added: Floats) -> Ranking:
        _, partners, min_shared, _ = self.training
        ranking = Ranking(
            np.empty(partners.shape), np.empty_like(partners), np.empty_like(partners)
        )
        rank_partners(self.sums, added, partners, self.mirror, min_shared, ranking)
        return ranking


class TierFills(NamedTuple):
    """Per gap. `inputs` has a bit for each slot of the partners, and `tier` indexes the steps."""

    values: Floats
    variances: Floats
    tier: np.ndarray
    inputs: np.ndarray
    read_inputs: np.ndarray


def learn_tiers(
    table: Table,
    draft: Draft,
    steps: Floats,
    most: int,
    min_shared: int,
    anchor: bool,
    n_jobs: int | None,
) -> Tiers:
    values, rows = as_array(table.values), learning_rows(table.missing)
    width = values.shape[1]
    slots = min(width - 1, max(_PARTNERS, min(2 * most, MOST_INPUTS)))
    partners = closest_columns(values, rows, slots, n_jobs)

    def add(part: slice, sums: Floats) -> None:
        add_partner_sums(values[part], partners, sums)

    sums = sum_over_rows(add, len(values), 10 * width * (slots + 4), (width, slots, LANES), n_jobs)
    is_mirror = partners[partners] == np.arange(width)[:, None, None]
    mirror = is_mirror @ np.arange(1, slots + 1) - 1
    kept = as_array(draft.values[rows].T), as_array(~table.missing[rows].T, np.bool_)
    training = Training(History(draft.at[rows], *kept), partners, int(min_shared), bool(anchor))
    # A narrow table cannot offer as many inputs as a tier asks for.
    steps = np.minimum(steps, [1.0, slots])[: len(steps) if slots else 0]
    return Tiers(training, sums, mirror, steps, max(min(most, slots), 1))


class _Run:
    """One table's way down the tiers. In a sweep, every gap sees the draft as it was before."""

    def __init__(
        self, tiers: Tiers, draft: Draft, pieces: list[Piece], core: Core | None, n_jobs: int | None
    ) -> None:
        self.tiers, self.draft, self.core, self.n_jobs = tiers, draft, core, n_jobs
        self.pending = [(np.arange(at.start, at.stop), gaps) for at, gaps in pieces]
        size = pieces[-1].places.stop if pieces else 0
        kinds = (np.int16, np.uint32, np.uint8)
        self.fills = TierFills(*np.full((2, size), np.nan), *(np.zeros(size, k) for k in kinds))
        self.added = np.zeros_like(tiers.sums)
        self.ranking, self.bench = tiers.rank(self.added), bench_for(tiers.training)

    def _train(self, keys: Ints) -> Models:
        training, models = self.tiers.training, blank_models(len(keys), self.tiers.most)
        parts = chunks(len(keys), max(_TRAINING_TASK // len(training.history.at), 1))

        def fit(part: slice) -> None:
            bench = self.bench if part.start == 0 else bench_for(training)
            train(training, keys[part], models, part.start, bench)

        run_tasks(fit, parts, self.n_jobs)
        return models

    def sweep(self, tier: int) -> bool:
        """Fill what the tier can. Returns whether that was anything."""
        threshold, need = self.tiers.steps[tier]
        partners, draft, fills = self.tiers.training.partners, self.draft, self.fills

        def choose(pending: tuple[Ints, Ints]) -> tuple[Ints, Ints, Ints]:
            keys = np.empty(len(pending[0]), np.int64)
            choose_inputs(
                draft, self.ranking, pending[1], threshold, int(need), self.tiers.most, keys
            )
            cells = np.flatnonzero(keys >= 0)
            return cells, keys[cells], _distinct(keys[cells])

        choices = run_tasks(choose, self.pending, self.n_jobs)
        busy = [k for k, choice in enumerate(choices) if len(choice[0])]
        if not busy:
            return False
        keys = _distinct(np.concatenate([choices[k][2] for k in busy]))
        models = self._train(keys)
        is_used = partners[keys >> KEY_SHIFT][:, :, None] == models.inputs[:, None, :]
        used = is_used.any(axis=2) @ (1 << np.arange(partners.shape[1]))

        def estimate(k: int) -> tuple[int, Ints, Ints, Floats]:
            which, gaps = np.searchsorted(keys, choices[k][1]), self.pending[k][1][choices[k][0]]
            estimates = np.empty((len(gaps), ESTIMATE_SIZE))
            estimate_gaps(draft, models, which, gaps, estimates)
            if self.core is not None:
                self.core.revise(draft, models, which, gaps, estimates)
            return k, which, gaps, estimates

        def commit(outcome: tuple[int, Ints, Ints, Floats]) -> Floats:
            k, which, gaps, estimates = outcome
            added, (places, pending) = np.zeros_like(self.added), self.pending[k]
            put_back(draft, gaps, estimates, partners, added)
            done = places[choices[k][0]]
            fills.values[done], fills.variances[done] = estimates[:, VALUE], estimates[:, VARIANCE]
            fills.tier[done], fills.inputs[done] = tier, used[which]
            fills.read_inputs[done] = estimates[:, READ_INPUTS]
            left = np.flatnonzero(np.isnan(fills.values[places]))
            self.pending[k] = places[left], pending[left]
            return added

        waiting = sum(len(places) for places, _ in self.pending)
        outcomes = run_tasks(estimate, busy, self.n_jobs if self.core is None else 1)
        self.added += sum(run_tasks(commit, outcomes, self.n_jobs))
        self.ranking = self.tiers.rank(self.added)
        self.pending = [pending for pending in self.pending if len(pending[0])]
        return sum(len(places) for places, _ in self.pending) < waiting


def _distinct(keys: Ints) -> Ints:
    ordered = np.sort(keys)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def fill_by_tiers(
    tiers: Tiers, draft: Draft, pieces: list[Piece], core: Core | None, n_jobs: int | None
) -> TierFills:
    """Fill the draft's gaps in place. Those that no tier reaches are NaN."""
    run = _Run(tiers, draft, pieces, core, n_jobs)
    for tier in range(len(tiers.steps)):
        while run.pending and run.sweep(tier):
            pass
    return run.fills
