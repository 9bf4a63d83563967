"""Fill the best-correlated gaps first, put them back, and lower the threshold when none is left."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastimpute.kernels.anchored.anchors import ESTIMATE_SIZE, Models, blank_models, estimate_gaps
from fastimpute.kernels.anchored.tiers import (
    KEY_SHIFT,
    RankedNeighbours,
    TierFills,
    TrainingRows,
    TrainingSet,
    add_neighbour_sums,
    choose_inputs,
    put_back,
    rank_neighbours,
    record,
    take_keyed,
    train,
    workspace_for,
)
from fastimpute.kernels.anchored.working import GAP_SIZE, WorkingTable
from fastimpute.kernels.matrices import sum_over_rows
from fastimpute.kernels.policy import Floats, Ints, as_array
from fastimpute.kernels.simd import DOUBLES
from fastimpute.kernels.threads import Item, Outcome, chunks, run_tasks
from fastimpute.methods.anchored.cores import Core
from fastimpute.methods.anchored.working import learning_rows
from fastimpute.methods.neighbours import closest_columns
from fastimpute.tables.table import StandardTable

MOST_INPUTS = KEY_SHIFT
_NEIGHBOURS = 24
_TRAINING_TASK = 2**20  # models × rows


@dataclass
class Tiers:
    """What `fit` learns. `steps` is (tiers, 2): each threshold and the inputs that it needs."""

    sums: Floats
    mirror: Ints
    training: TrainingSet
    steps: Floats
    most: int

    def check_state(self, sizes: Mapping[str, int]) -> None:
        need, slots = self.steps[:, 1], self.mirror.shape[1]
        if slots > MOST_INPUTS or not ((need >= 1) & (need <= min(self.most, slots))).all():
            raise ValueError("a tier needs more inputs than it can have")

    def rank(self, added: Floats) -> RankedNeighbours:
        _, neighbours, min_shared, _ = self.training
        slots, columns = np.empty((2, *neighbours.shape), np.int64)
        ranking = RankedNeighbours(np.empty(neighbours.shape), slots, columns)
        rank_neighbours(self.sums, added, neighbours, self.mirror, min_shared, ranking)
        return ranking


def learn_tiers(
    table: StandardTable,
    work: WorkingTable,
    steps: Floats,
    most: int,
    min_shared: int,
    anchor: bool,
    n_jobs: int | None,
) -> Tiers:
    values, rows = as_array(table.values), learning_rows(table.missing)
    width = values.shape[1]
    slots = min(width - 1, max(_NEIGHBOURS, min(2 * most, MOST_INPUTS)))
    neighbours = closest_columns(values, slots, rows, n_jobs)

    def add(part: slice, sums: Floats) -> None:
        add_neighbour_sums(values[part], neighbours, sums)

    row_work = 10 * width * (slots + 4)
    sums = sum_over_rows(add, len(values), row_work, (width, slots, DOUBLES), n_jobs)
    is_mirror = neighbours[neighbours] == np.arange(width)[:, None, None]
    mirror = is_mirror @ np.arange(1, slots + 1) - 1
    kept = as_array(work.values[rows].T), as_array(~table.missing[rows].T, np.bool_)
    training = TrainingSet(
        TrainingRows(work.at[rows], *kept), neighbours, int(min_shared), bool(anchor)
    )
    # A narrow table cannot offer as many inputs as a tier asks for.
    steps = np.minimum(steps, [1.0, slots])[: len(steps) if slots else 0]
    return Tiers(sums, mirror, training, steps, max(min(most, slots), 1))


class _Batch(NamedTuple):
    """The gaps that a sweep takes from one piece. `which` indexes their distinct `keys`."""

    gaps: Ints
    which: Ints
    keys: Ints


def _in_groups(
    task: Callable[[Item], Outcome], items: list[Item], n_jobs: int | None
) -> list[Outcome]:
    """As `run_tasks`, for tasks so short that handing each to a thread would cost much."""
    groups = [items[part] for part in chunks(len(items), min(len(items) // 12 + 1, 16))]
    done = run_tasks(lambda group: [task(item) for item in group], groups, n_jobs)
    return [outcome for outcomes in done for outcome in outcomes]


class _Run:
    """Fills one table, tier by tier. Within a sweep, no gap sees another's new fill."""

    def __init__(
        self,
        tiers: Tiers,
        work: WorkingTable,
        pieces: list[Ints],
        core: Core | None,
        n_jobs: int | None,
    ) -> None:
        self.tiers, self.work, self.core, self.n_jobs = tiers, work, core, n_jobs
        self.pending, size = pieces, sum(map(len, pieces))
        kinds = (np.int16, np.uint32, np.uint8)
        self.fills = TierFills(*np.full((2, size), np.nan), *(np.zeros(size, k) for k in kinds))
        self.added = np.zeros_like(tiers.sums)
        self.ranking, self.room = tiers.rank(self.added), workspace_for(tiers.training)

    def _train(self, keys: Ints) -> Models:
        training = self.tiers.training
        models = blank_models(len(keys), self.tiers.most)
        parts = chunks(len(keys), max(_TRAINING_TASK // len(training.history.at), 1))

        def fit(part: slice) -> None:
            room = self.room if part.start == 0 else workspace_for(training)
            train(training, keys[part], models, part.start, room)

        run_tasks(fit, parts, self.n_jobs)
        return models

    def _choose(self, pending: Ints, tier: int) -> _Batch:
        threshold, need = self.tiers.steps[tier]
        keys = np.empty(len(pending), np.int64)
        choose_inputs(self.work, self.ranking, pending, threshold, int(need), self.tiers.most, keys)
        n = np.count_nonzero(keys >= 0)
        gaps, (which, distinct) = np.empty((n, GAP_SIZE), np.int64), np.empty((2, n), np.int64)
        count = take_keyed(pending, keys, gaps, which, distinct) if n else 0
        return _Batch(gaps, which, distinct[:count])

    def sweep(self, tier: int) -> bool:
        """Fill what the tier can. Returns whether that was anything."""
        batches = _in_groups(lambda pending: self._choose(pending, tier), self.pending, self.n_jobs)
        pairs = zip(self.pending, batches, strict=True)
        self.pending = [a[: len(a) - len(b.gaps)] for a, b in pairs if len(a) > len(b.gaps)]
        batches = [batch for batch in batches if len(batch.gaps)]
        if not batches:
            return False
        keys = np.sort(np.concatenate([batch.keys for batch in batches]))
        keys = keys[np.diff(keys, prepend=-1) != 0]
        models = self._train(used := keys.copy())

        def estimate(batch: _Batch) -> tuple[Ints, Floats]:
            which = np.searchsorted(keys, batch.keys).take(batch.which)
            estimates = np.empty((len(which), ESTIMATE_SIZE))
            estimate_gaps(self.work, models, which, batch.gaps, estimates)
            if self.core is not None:
                self.core.revise(self.work, models, which, batch.gaps, estimates)
            record(batch.gaps, estimates, used.take(which), tier, self.fills)
            return batch.gaps, estimates

        def commit(outcome: tuple[Ints, Floats]) -> Floats:
            added = np.zeros(self.added.shape)
            put_back(self.work, *outcome, self.tiers.training.neighbours, added)
            return added

        outcomes = _in_groups(estimate, batches, self.n_jobs if self.core is None else 1)
        for added in _in_groups(commit, outcomes, self.n_jobs):
            self.added += added
        return True


def fill_by_tiers(
    tiers: Tiers,
    work: WorkingTable,
    pieces: list[Ints],
    core: Core | None,
    n_jobs: int | None,
    is_one_site: bool = True,
) -> TierFills:
    """Fill the table in place, and use up the pieces. Gaps that no tier reaches are NaN.

    Fills count toward the correlations only in one site, so that no site depends on its company.
    """
    run = _Run(tiers, work, pieces, core, n_jobs)
    for tier in range(len(tiers.steps)):
        while run.pending and run.sweep(tier):
            if is_one_site:
                run.ranking = tiers.rank(run.added)
    return run.fills
