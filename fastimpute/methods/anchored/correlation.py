"""Correlation tiers: each gap is regressed on the best-correlated sensors read at that time.

The best-correlated gaps are filled and put back first, and the threshold falls when none is left.
"""

import functools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastimpute.kernels.anchored.anchors import ESTIMATE_SIZE, FOLDS, blank_models, estimate_gaps
from fastimpute.kernels.anchored.tiers import (
    KEY_SHIFT,
    Batch,
    RankedNeighbours,
    TierFills,
    TierStream,
    TrainingRows,
    TrainingSet,
    add_neighbour_sums,
    choose_inputs,
    put_back,
    rank_neighbours,
    step_tiers,
    train,
    workspace_for,
)
from fastimpute.kernels.anchored.working import WorkingTable, close_row, open_row
from fastimpute.kernels.matrices import sum_over_rows
from fastimpute.kernels.policy import Floats, Ints, as_array
from fastimpute.kernels.simd import DOUBLES
from fastimpute.kernels.threads import chunks, run_tasks
from fastimpute.methods.anchored.cores import CORES, Core
from fastimpute.methods.anchored.working import RecentRows, ending_of, learning_rows, working_table
from fastimpute.methods.base import FillMethod, Tracker
from fastimpute.methods.neighbours import closest_columns
from fastimpute.options import check_between, check_choice, check_count, check_flag
from fastimpute.tables.fills import Fills, normal_fills
from fastimpute.tables.table import StandardTable

MOST_INPUTS = KEY_SHIFT
_NEIGHBOURS = 24
_TRAINING_TASK = 2**20  # models × rows
_MODELS_PER_SENSOR = 128  # in a stream's cache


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

    def fill(
        self, work: WorkingTable, pieces: list[Ints], core: Core | None, is_one_site: bool = True
    ) -> TierFills:
        """Fill the table in place, and use up the pieces. Gaps that no tier reaches are NaN.

        Within a sweep, no gap sees another's new fill. Fills count toward the correlations only in
        one site, so that no site depends on its company.
        """
        size, kinds = sum(map(len, pieces)), (np.int16, np.uint32, np.uint8)
        fills = TierFills(*np.full((2, size), np.nan), *(np.zeros(size, kind) for kind in kinds))
        added, room = np.zeros_like(self.sums), workspace_for(self.training)
        ranking, tier = self.rank(added), 0

        def choose(gaps: Ints) -> tuple[Ints, Ints, Ints]:
            """The gaps that the tier reaches, their keys, and the other gaps."""
            (threshold, need), keys = self.steps[tier], np.empty(len(gaps), np.int64)
            choose_inputs(work, ranking, gaps, threshold, int(need), self.most, keys)
            taken = np.flatnonzero(keys >= 0)
            left = gaps.compress(keys < 0, axis=0) if len(taken) else gaps
            return gaps.take(taken, axis=0), keys[taken], left

        def commit(batch: Batch) -> Floats:
            sums = np.zeros(added.shape)
            put_back(work, batch, self.training.neighbours, tier, sums, fills)
            return sums

        while pieces and tier < len(self.steps):
            chosen = run_tasks(choose, pieces)
            pieces[:] = [left for _, _, left in chosen if len(left)]
            if keyed := [(gaps, keys) for gaps, keys, _ in chosen if len(gaps)]:
                added = sum(run_tasks(commit, self._estimate(work, keyed, core, room)), added)
                ranking = self.rank(added) if is_one_site else ranking
            else:
                tier += 1
        return fills

    def _estimate(
        self, work: WorkingTable, keyed: list[tuple[Ints, Ints]], core: Core | None, room: Floats
    ) -> list[Batch]:
        """Train a model for each key that these gaps have, and estimate them by it."""
        wanted = np.sort(np.concatenate([keys for _, keys in keyed]))
        wanted = wanted[np.diff(wanted, prepend=-1) != 0]
        used, models = wanted.copy(), blank_models(len(wanted), self.most)

        def fit(part: slice) -> None:
            free_room = room if part.start == 0 else workspace_for(self.training)
            train(self.training, used[part], models, part.start, free_room)

        def estimate(task: tuple[Ints, Ints]) -> Batch:
            gaps, which = task[0], wanted.searchsorted(task[1])
            estimates = np.empty((len(gaps), ESTIMATE_SIZE))
            estimate_gaps(work, models, which, gaps, estimates)
            if core is not None:
                core.revise(work, models, which, gaps, estimates)
            return Batch(gaps, used[which], estimates)

        run_tasks(fit, chunks(len(used), max(_TRAINING_TASK // len(self.training.history.at), 1)))
        return run_tasks(estimate, keyed, None if core is None else 1)


class _LinearTracker:
    """Correlations stay as fitted. Models are trained on demand, into a cache of fixed size."""

    def __init__(self, tiers: Tiers, recent: RecentRows) -> None:
        size = 1 << min(_MODELS_PER_SENSOR * len(tiers.sums), 2**15).bit_length()
        ranking, room = tiers.rank(np.zeros_like(tiers.sums)), workspace_for(tiers.training)
        keys, cache = np.full(size, -1, np.int64), blank_models(size, tiers.most)
        self._stream = TierStream(tiers.training, ranking, tiers.steps, keys, cache, room)
        self._recent = recent

    def step(self, row: Floats, at: float, out: Floats) -> None:
        step_tiers(self._stream, *self._recent.next_row(), row, at, out)


class _CoreTracker(NamedTuple):
    """Tiers with a core that only Python can call."""

    tiers: Tiers
    core: Core
    recent: RecentRows

    def step(self, row: Floats, at: float, out: Floats) -> None:
        past, now = self.recent.next_row()
        if len(gaps := open_row(past, now, row, at)):
            self.tiers.fill(past.work, [gaps], self.core)
        close_row(past, now, out)


@dataclass(frozen=True)
class CorrelationFit:
    """The tiers, and the last rows of the fit, from which a stream starts."""

    tiers: Tiers
    ending: WorkingTable
    seed: int


@dataclass(kw_only=True, repr=False, eq=False)
class Correlation(FillMethod[CorrelationFit]):
    """Fill groups of correlated sensors from each other, the closest relations first.

    `result.cells` gives each fill's `tier` and `inputs`. A gap with no input goes to the fallback.

    Parameters
    ----------
    core : "linear", "svr", "mlp", "lssvm" or a scikit-learn regressor
        One is trained for each sensor and set of inputs.
    threshold, step, min_threshold : float
        The |r| of the first tier, its fall from tier to tier, and the |r| of the last.
    min_inputs : int
        The inputs a gap needs. Sensors already filled in its row can make up the number, and
        after the last tier one is enough.
    max_inputs : int, optional
        By default 6 for the linear core, and `min_inputs` for the others, which train slowly.
    min_shared : int
        The rows two sensors must share before their r is trusted.
    core_rows : int
        The most rows that a core other than the linear one trains on.
    anchor : bool
        Correct each fill by the readings at both ends of its gap. False is the published method.

    The other parameters are those of every imputer.
    """

    name = "correlation"
    has_bounds = True

    core: Any = "linear"
    threshold: float = 0.95
    step: float = 0.05
    min_threshold: float = 0.3
    min_inputs: int = 3
    max_inputs: int | None = None
    min_shared: int = 12
    core_rows: int = 250
    anchor: bool = True

    def check_options(self) -> None:
        super().check_options()
        check_flag("anchor", self.anchor)
        if not (hasattr(self.core, "fit") and hasattr(self.core, "predict")):
            check_choice("core", self.core, ("linear", *CORES))
        check_between("threshold", self.threshold, 0, 1)
        check_between("step", self.step, 0.001, 1)
        check_between("min_threshold", self.min_threshold, 0, 1)
        check_count("min_inputs", self.min_inputs)
        check_count("max_inputs", self.max_inputs, self.min_inputs, optional=True)
        check_count("min_shared", self.min_shared, FOLDS)
        check_count("core_rows", self.core_rows, FOLDS)
        if (most := self._most_inputs()) > MOST_INPUTS:
            raise ValueError(f"A gap can take up to {MOST_INPUTS} inputs, not {most}.")

    def _most_inputs(self) -> int:
        return int(self.max_inputs or max(self.min_inputs, 6 if self.core == "linear" else 1))

    def _steps(self) -> Floats:
        last = min(self.min_threshold, self.threshold)
        thresholds = [*np.arange(self.threshold, last + 1e-9, -self.step).round(9), last]
        return np.array([*((r, self.min_inputs) for r in thresholds), (last, 1)], float)

    def _core(self, fitted: CorrelationFit) -> Core | None:
        if self.core == "linear":
            return None
        return Core(self.core, fitted.tiers.training.history, self.core_rows, fitted.seed)

    def learn(self, table: StandardTable) -> CorrelationFit:
        return self._learn(table, working_table(table)[0])

    def estimate(self, fitted: CorrelationFit, table: StandardTable) -> Fills:
        return self._fill(fitted, table, *working_table(table))

    def learn_and_estimate(self, table: StandardTable) -> tuple[CorrelationFit, Fills]:
        work, pieces = working_table(table)
        fitted = self._learn(table, work)
        return fitted, self._fill(fitted, table, work, pieces)

    def _learn(self, table: StandardTable, work: WorkingTable) -> CorrelationFit:
        values, rows = as_array(table.values), learning_rows(table.missing)
        width, most = values.shape[1], self._most_inputs()
        slots = min(width - 1, max(_NEIGHBOURS, min(2 * most, MOST_INPUTS)))
        neighbours = closest_columns(values, slots, rows)

        def add(part: slice, sums: Floats) -> None:
            add_neighbour_sums(values[part], neighbours, sums)

        sums = sum_over_rows(add, len(values), 10 * width * (slots + 4), (width, slots, DOUBLES))
        is_mirror = neighbours[neighbours] == np.arange(width)[:, None, None]
        mirror = is_mirror @ np.arange(1, slots + 1) - 1
        kept = as_array(work.values[rows].T), as_array(~table.missing[rows].T, np.bool_)
        history, anchor = TrainingRows(work.at[rows], *kept), bool(self.anchor and table.ordered)
        training = TrainingSet(history, neighbours, int(self.min_shared), anchor)
        # A narrow table cannot offer as many inputs as a tier asks for.
        steps = np.minimum(self._steps(), [1.0, slots])[: None if slots else 0]
        tiers = Tiers(sums, mirror, training, steps, max(min(most, slots), 1))
        return CorrelationFit(tiers, ending_of(work, width), self.draw_seed())

    def _fill(
        self, fitted: CorrelationFit, table: StandardTable, work: WorkingTable, pieces: list[Ints]
    ) -> Fills:
        tiers, is_one_site = fitted.tiers, not len(table.axis.seams)
        fills = tiers.fill(work, pieces, self._core(fitted), is_one_site)
        estimate = normal_fills(table.gaps, fills.values, fills.variances, self.level)
        estimate.per_gap = functools.partial(
            _inputs_of, fills, table.gaps[1], tiers.steps, tiers.training.neighbours, table.columns
        )
        return estimate

    def tracker(self, fitted: CorrelationFit, table: StandardTable) -> Tracker:
        recent = RecentRows(fitted.ending, table, self.level, self.anchor)
        if (core := self._core(fitted)) is None:
            return _LinearTracker(fitted.tiers, recent)
        return _CoreTracker(fitted.tiers, core, recent)


def _inputs_of(
    fills: TierFills, columns: Ints, steps: Floats, neighbours: Ints, names: Sequence[Hashable]
) -> dict[str, Any]:
    """Each gap's tier, its inputs, and how many of those were fills themselves."""
    keys, which = np.unique(columns << KEY_SHIFT | fills.inputs, return_inverse=True)
    labels = [
        ", ".join(
            str(names[c]) for slot, c in enumerate(neighbours[key >> KEY_SHIFT]) if key >> slot & 1
        )
        for key in keys.tolist()
    ]
    return {
        "tier": np.append(steps[:, 0], np.nan)[fills.tier],
        "inputs": np.array(labels, object)[which],
        "filled_inputs": np.bitwise_count(fills.inputs) - fills.read_inputs,
    }
