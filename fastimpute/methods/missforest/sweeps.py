"""MissForest: learn a forest for each column from the others, in sweeps, and fill rows by them.

Tables here are (rows, columns) with NaN for gaps: standardised numbers, or codes below `n_labels`.
A fill refits nothing, and a row's best value depends on that row alone.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastimpute.kernels.columns import gap_cells
from fastimpute.kernels.forest import Indices, Task
from fastimpute.kernels.policy import Bools, Floats, Ints, Singles, as_array
from fastimpute.kernels.row_blend import ROUGH_TREES, TREE_SWEEPS
from fastimpute.kernels.threads import ThreadPool, chunks, run_tasks
from fastimpute.methods.missforest.errors import (
    Donors,
    Errors,
    draw_column,
    errors_in_blocks,
    errors_out_of_bag,
    learn_donors,
    margins,
)
from fastimpute.methods.missforest.forest import Forest, grow_forest, vote_shares
from fastimpute.methods.normal import Normal, learn_normal, normal_deviations, normal_fills
from fastimpute.tables.normal import normal_quantile

_SETTLED = 0.6  # with few trees, a change that falls less than this is mostly their own noise
_MOST_PROBES = 2000
_THREADED_CELLS = 3000
# The normal model serves only bounds and draws, so a rough one will do, and none if very wide.
_NORMAL_ROUNDS, _NORMAL_TOLERANCE, _NORMAL_COLUMNS = 20, 3e-3, 300
_DRAW_SWEEPS = 4
_CELLS_AT_ONCE, _WALKS_AT_ONCE = 8_000_000, 1_600_000
_THREADED_WALKS = 100_000
_Grown = dict[int, tuple[Forest, Bools]]  # by column, with the probes that each tree drew


class Settings(NamedTuple):
    """`tries` is features per node, or 0 for √columns. `min_leaf` is for numbers; labels use 1.

    Sweeps grow `sweep_trees` a forest. If that is fewer than `n_trees`, a last one grows them all.
    """

    n_trees: int = 100
    max_sweeps: int = 10
    tries: int = 0
    min_leaf: int = 3
    n_draws: int = 0
    sweep_trees: int = 10


@dataclass
class MissForest:
    """A forest and its errors per column. `start` holds the means and modes.

    `order` is the sweep's order of columns, and `sweeps` the number run, the discarded one too.
    `normal` covers the numeric columns. `redrawn` has the donors of each imputation.
    """

    forests: list[Forest]
    errors: list[Errors]
    n_labels: Ints
    start: Singles
    order: Ints
    sweeps: int
    normal: Normal | None
    redrawn: list[list[Donors | None]] = field(default_factory=list)

    def check_state(self, sizes: Mapping[str, int]) -> None:
        if len({len(forest.trees.starts) for forest in self.forests}) > 1:
            raise ValueError("the forests differ in their number of trees")
        if len(np.unique(self.order)) < len(self.order):
            raise ValueError("the sweep leaves out a column")


def _consensus(answers: np.ndarray, n_labels: int) -> np.ndarray:
    """The mean of the trees' answers (trees, rows), or the label with the most votes."""
    if n_labels:
        return np.asarray(vote_shares(answers, n_labels).argmax(axis=1))
    return np.asarray(answers.sum(axis=0, dtype=np.float64) / len(answers))


def _started(values: Floats, start: Singles) -> Singles:
    """The table as the kernels take it, (columns, rows), with `start` in the gaps."""
    # Clipping keeps a wild reading finite in single precision; a tree only compares it.
    X = as_array(values.T.clip(-1e30, 1e30), np.float32)
    np.copyto(X, start[:, None], where=np.isnan(X))
    return X


class _Sweeper:
    """The table as it is being filled, with the rows to learn from and to fill in each column."""

    def __init__(
        self, values: Floats, n_labels: Ints, settings: Settings, seed: int, pool: ThreadPool
    ) -> None:
        self.n_labels, self.settings, self.pool = n_labels, settings, pool
        self.values, self.rng = values, np.random.default_rng(seed)
        missing = np.isnan(values.T)
        self.read = [np.flatnonzero(~gaps).astype(np.int32) for gaps in missing]
        # A row with no reading teaches nothing, and its wandering fills would upset the stop.
        missing &= ~missing.all(axis=0)
        self.gaps = [np.flatnonzero(gaps).astype(np.int32) for gaps in missing]
        starts = (
            _consensus(values[rows, j, None], n_labels[j]) for j, rows in enumerate(self.read)
        )
        self.start = np.concatenate(list(starts)).astype(np.float32)
        self.X = _started(values, self.start)
        # Per column: some rows that were read, and which trees (trees, rows) did not draw each.
        self.out_of_bag: dict[int, tuple[Indices, Bools]] = {}

    def probes(self, j: int) -> Indices:
        return self.read[j][:: -(-len(self.read[j]) // _MOST_PROBES)].copy()

    def task(self, j: int) -> Task:
        p, classify = len(self.X), bool(self.n_labels[j])
        others = np.arange(p - 1, dtype=np.int32)
        others[j:] += 1
        tries = min(self.settings.tries or int(p**0.5), p - 1)
        # A short column still gets a few cuts.
        leaf = 1 if classify else min(self.settings.min_leaf, max(len(self.read[j]) // 8, 1))
        return Task(self.X, self.X[j], self.read[j], others, classify, int(tries), int(leaf))

    def seeds(self, count: int) -> Ints:
        return self.rng.integers(2**63, size=count)

    def sweep(self, columns: list[int], n_trees: int) -> tuple[_Grown, Floats]:
        """Refill the columns in turn. Returns the forests, and the change in numbers and labels."""
        grown, change = {}, np.zeros(2)
        for j in columns:
            task, seeds, rows = self.task(j), self.seeds(n_trees), (self.gaps[j], self.probes(j))
            forest, answers, in_bag = grow_forest(task, self.n_labels, seeds, self.pool, *rows)
            grown[j] = forest, in_bag
            fills = _consensus(answers, self.n_labels[j])
            step = fills - self.X[j, self.gaps[j]]
            if self.n_labels[j]:
                change[1] += np.count_nonzero(step)
            else:
                change[0] += step @ step
            self.X[j, self.gaps[j]] = fills
        return grown, change

    def sweep_until_settled(self, order: list[int]) -> tuple[_Grown, int]:
        """The last useful sweep's forests, if they have all their trees, and the sweeps run."""
        gappy = [j for j in order if len(self.gaps[j])]
        kept: _Grown = {}
        # With one gappy column the inputs never change, so another sweep would only redraw trees.
        most = self.settings.max_sweeps if len(gappy) > 1 else 1
        whole = self.settings.n_trees
        n_trees = min(self.settings.sweep_trees, whole)
        last_change, sweeps = np.full(2, np.inf), 0
        while sweeps < most - (n_trees < whole):
            before = self.X.copy()
            grown, change = self.sweep(gappy, n_trees)
            sweeps += 1
            if (change >= last_change).all():
                self.X = before
                break
            if n_trees < whole and (change >= _SETTLED * last_change).all():
                break
            kept, last_change = grown, change
        return (kept, sweeps) if n_trees == whole else ({}, sweeps + 1)

    def assess(self, j: int, forest: Forest, in_bag: Bools) -> Errors:
        is_out = ~in_bag.all(axis=0)
        rows, unseen = self.probes(j)[is_out], ~in_bag.compress(is_out, axis=1)
        if len(rows) and not self.n_labels[j]:
            self.out_of_bag[j] = rows, unseen
        answers = forest.answers(self.X, rows)
        return errors_out_of_bag(answers, unseen, self.X[j, rows], self.n_labels[j])

    def draw_donors(self, model: MissForest, rng: np.random.Generator) -> list[Donors | None]:
        """One imputation's donors, by chained equations: learn a column's, draw its gaps, go on.

        The inputs are draws. Best fills were made from this column, and would understate its
        errors. Only the gaps in the donors' own rows need drawing.
        """
        X, is_needed = self.X.copy(), np.zeros(self.X.shape[1], bool)
        for read, _ in self.out_of_bag.values():
            is_needed[read] = True
        gaps = [(j, self.gaps[j][is_needed[self.gaps[j]]]) for j in model.order.tolist()]
        numbers = np.array(sorted(self.out_of_bag), np.int64)
        donors: list[Donors | None] = [None] * len(X)
        for j, rows in [gap for gap in gaps if len(gap[1])] * (_DRAW_SWEEPS - 1) + gaps:
            if j in self.out_of_bag:
                read, unseen = self.out_of_bag[j]
                predicted = (model.forests[j].answers(X, read) * unseen).sum(0) / unseen.sum(0)
                y, inputs = self.values[read, j], numbers[numbers != j]
                donors[j] = learn_donors(predicted, X[:, read], y, inputs, rng)
            X[j, rows] = draw_column(model.forests[j], donors[j], X, rows, rng)
        return donors


def learn_missforest(
    values: Floats, n_labels: Ints, settings: Settings, seed: int, in_order: Bools | None = None
) -> MissForest:
    """Sweep from the least to the most incomplete column, and keep the last sweep that helped.

    The sweeps stop when the change they make has stopped falling for both numbers and labels.
    Columns `in_order` drift along the rows, so their errors are also measured on whole blocks.
    Every column needs a reading.
    """
    if np.isnan(values).all(axis=0).any():
        raise ValueError("Every column needs a reading to learn a forest from.")
    numbers, normal = np.flatnonzero(n_labels == 0), None
    if 1 < len(numbers) <= _NORMAL_COLUMNS:
        normal = learn_normal(values[:, numbers], None, _NORMAL_ROUNDS, _NORMAL_TOLERANCE)
    with ThreadPool(None) as pool:
        table = _Sweeper(values, n_labels, settings, seed, pool)
        order = np.argsort([len(gaps) for gaps in table.gaps], kind="stable")
        kept, sweeps = table.sweep_until_settled(order.tolist())
        kept |= table.sweep([j for j in order.tolist() if j not in kept], settings.n_trees)[0]
        run = pool.run if values.size > _THREADED_CELLS else map
        errors = list(run(lambda j: table.assess(j, *kept[j]), range(len(order))))
        for j in () if in_order is None else numbers[in_order[numbers]].tolist():
            task, probes = table.task(j), table.probes(j)
            seeds = table.seeds(settings.n_trees)
            errors[j] = errors_in_blocks(errors[j], task, n_labels, seeds, probes, pool)
        forests = [kept[j][0] for j in range(len(order))]
        model = MissForest(forests, errors, n_labels, table.start, order, sweeps, normal)
        rngs = table.rng.spawn(settings.n_draws)
        model.redrawn = pool.run(lambda rng: table.draw_donors(model, rng), rngs)
    return model


class ForestFills(NamedTuple):
    """One entry per NaN of the table, in row-major order; `draws` is (imputations, gaps).

    `variance` is the disagreement of the trees: their mean squared distance from the value, or
    for a label the share that chose another. `local_variance` takes the row's other fills as sure.
    """

    values: Floats
    variance: Floats
    local_variance: Floats
    draws: Floats


class _Rows:
    """Some gappy rows, as X (columns, rows)."""

    def __init__(self, model: MissForest, values: Floats) -> None:
        self.model = model
        self.X = _started(values, model.start)
        self.missing = np.isnan(values)
        if model.normal is not None:  # fixed forests settle near their start, so it must be good
            is_number = model.n_labels == 0
            start = normal_fills(model.normal, values[:, is_number])[0]
            self.X.T[self.missing & is_number] = start.clip(-1e30, 1e30)
        gaps = ((j, np.flatnonzero(self.missing[:, j])) for j in model.order.tolist())
        self.gaps = [(j, rows.astype(np.int32)) for j, rows in gaps if len(rows)]
        shared = np.count_nonzero(self.missing, axis=1) > 1
        self.shared = [(j, rows[shared[rows]]) for j, rows in self.gaps if shared[rows].any()]

    def _apart(self, answers: Singles, j: int, rows: Indices) -> Floats:
        apart = answers - self.X[j, rows]
        apart = apart != 0 if self.model.n_labels[j] else apart * apart
        return np.asarray(apart.sum(axis=0, dtype=np.float64) / len(answers))

    def settle(self) -> Floats:
        """The value, variance and local variance of each gap, (3, gaps)."""
        (p, n), forests = self.X.shape, self.model.forests
        out = np.empty((3, p, n))
        # Labels go first: numbers fitted to the commonest label would then vote to keep it.
        labels = [(j, rows) for j, rows in self.shared if self.model.n_labels[j]]
        for j, rows in labels + self.shared:
            answers = forests[j].first(ROUGH_TREES).answers(self.X, rows)
            self.X[j, rows] = _consensus(answers, self.model.n_labels[j])
        for j, rows in self.gaps:
            answers = forests[j].answers(self.X, rows)
            self.X[j, rows] = _consensus(answers, self.model.n_labels[j])
            out[1:, j, rows] = self._apart(answers, j, rows)
        # Each tree now fills a copy of its own, so that a value and its variance take in the
        # uncertainty of the row's other gaps.
        copies = np.tile(self.X, len(answers))
        for j, rows in self.shared * TREE_SWEEPS:
            answers = forests[j].answers(copies, rows, stride=n)
            copies[j].reshape(-1, n)[:, rows] = answers
            self.X[j, rows] = _consensus(answers, self.model.n_labels[j])
            out[1, j, rows] = self._apart(answers, j, rows)
        out[0] = self.X
        return np.asarray(out.transpose(0, 2, 1)[:, self.missing])

    def draw(self, donors: list[Donors | None], rng: np.random.Generator) -> Floats:
        X = self.X.copy()
        normal = self.model.normal
        is_number = self.model.n_labels == 0
        if normal is not None:  # a few sweeps cannot move closely related gaps far, so start apart
            deviations = normal_deviations(normal, self.missing[:, is_number], rng)
            X.T[self.missing & is_number] += deviations
        drawn = np.empty(X.shape)  # in double precision, so that a draw equals its reading
        for j, rows in self.shared * (_DRAW_SWEEPS - 1) + self.gaps:
            drawn[j, rows] = draw_column(self.model.forests[j], donors[j], X, rows, rng)
            X[j, rows] = drawn[j, rows]
        return np.asarray(drawn.T[self.missing])


def forest_fills(model: MissForest, values: Floats, n_draws: int = 0, seed: int = 0) -> ForestFills:
    """Fill the gaps of `values` (rows, columns), which is coded as at `learn_missforest`."""
    if values.shape[1] != len(model.forests):
        raise ValueError(f"The model has {len(model.forests)} columns, not {values.shape[1]}.")
    gaps = np.count_nonzero(np.isnan(values), axis=1)
    gappy = np.flatnonzero(gaps)
    if not len(gappy):
        return ForestFills(np.empty(0), np.empty(0), np.empty(0), np.empty((n_draws, 0)))
    n_trees = len(model.forests[0].trees.starts) - 1
    cells = len(gappy) * values.shape[1] * n_trees
    walks = int(gaps.sum()) * n_trees
    count = max(-(-cells // _CELLS_AT_ONCE), -(-walks // _WALKS_AT_ONCE))
    # Equal blocks, in fours, keep threads equally busy. Draws depend on them, so `n_jobs` must not.
    count = -(-count // 4) * 4 if walks > _THREADED_WALKS else count
    blocks = chunks(len(gappy), -(-len(gappy) // count))

    def fill(block: slice) -> tuple[_Rows, Floats]:
        rows = _Rows(model, values[gappy[block]])
        return rows, rows.settle()

    settled, parts = zip(*run_tasks(fill, blocks), strict=True)

    def draw(m: int) -> Floats:
        rng = np.random.default_rng([seed, m])
        donors = model.redrawn[m % len(model.redrawn)]
        jobs = zip(settled, rng.spawn(len(settled)), strict=True)
        return np.concatenate(run_tasks(lambda job: job[0].draw(donors, job[1]), jobs))

    draws = np.reshape([draw(m) for m in range(n_draws)], (n_draws, gaps.sum()))
    best, variance, local_variance = np.concatenate(parts, axis=1)
    return ForestFills(best, variance, local_variance, draws)


def forest_margins(
    model: MissForest, values: Floats, fills: ForestFills, level: float, remoteness: Floats
) -> Floats:
    """Half the width of each gap's bounds; 0 for labels. See `margins` for `remoteness`.

    Where closely related columns are missing together, the trees agree and can all be wrong. So the
    variance that the joint loss adds under a normal model is added to theirs.
    """
    columns, is_number = gap_cells(values)[1], model.n_labels == 0
    lost, margin = np.zeros((2, len(columns)))
    if model.normal is not None:
        alone = np.zeros(len(is_number))
        alone[is_number] = 1 / model.normal.precision.diagonal()
        lost[is_number[columns]] = normal_fills(model.normal, values[:, is_number])[1]
        lost = (lost - alone[columns]).clip(0) * normal_quantile(level) ** 2
    variances = np.stack([fills.variance, fills.local_variance])
    for j in np.unique(columns[is_number[columns]]):
        cells = np.flatnonzero(columns == j)
        joint, local = margins(model.errors[j], variances[:, cells], remoteness[cells], level)
        margin[cells] = np.maximum(joint, np.sqrt(local**2 + lost[cells]))
    return margin
