"""Fill any rows from a learnt MissForest: best values, their uncertainty, and random draws.

Nothing is refitted, and a row's best value depends on that row alone.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.columns import gap_cells
from fastimpute.kernels.forest import Indices
from fastimpute.kernels.policy import Floats, Singles
from fastimpute.kernels.row_blend import ROUGH_TREES, TREE_SWEEPS
from fastimpute.kernels.threads import chunks, run_tasks
from fastimpute.methods.missforest.errors import Donors, draw_column, margins
from fastimpute.methods.missforest.sweeps import MissForest, consensus, started
from fastimpute.methods.normal import normal_deviations, normal_fills
from fastimpute.tables.normal import normal_quantile

_DRAW_SWEEPS = 4
_CELLS_AT_ONCE, _WALKS_AT_ONCE = 8_000_000, 1_600_000
_THREADED_WALKS = 100_000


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
        self.X = started(values, model.start)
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
            self.X[j, rows] = consensus(answers, self.model.n_labels[j])
        for j, rows in self.gaps:
            answers = forests[j].answers(self.X, rows)
            self.X[j, rows] = consensus(answers, self.model.n_labels[j])
            out[1:, j, rows] = self._apart(answers, j, rows)
        # Each tree now fills a copy of its own, so that a value and its variance take in the
        # uncertainty of the row's other gaps.
        copies = np.tile(self.X, len(answers))
        for j, rows in self.shared * TREE_SWEEPS:
            answers = forests[j].answers(copies, rows, stride=n)
            copies[j].reshape(-1, n)[:, rows] = answers
            self.X[j, rows] = consensus(answers, self.model.n_labels[j])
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


def forest_fills(
    model: MissForest, values: Floats, n_draws: int = 0, seed: int = 0, n_jobs: int | None = None
) -> ForestFills:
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

    settled, parts = zip(*run_tasks(fill, blocks, n_jobs), strict=True)

    def draw(m: int) -> Floats:
        rng = np.random.default_rng([seed, m])
        donors = model.redrawn[m % len(model.redrawn)] if model.redrawn else model.donors
        jobs = zip(settled, rng.spawn(len(settled)), strict=True)
        return np.concatenate(run_tasks(lambda job: job[0].draw(donors, job[1]), jobs, n_jobs))

    draws = np.reshape([draw(m) for m in range(n_draws)], (n_draws, gaps.sum()))
    best, variance, local_variance = np.concatenate(parts, axis=1)
    return ForestFills(best, variance, local_variance, draws)


def forest_margins(
    model: MissForest,
    values: Floats,
    fills: ForestFills,
    level: float,
    remoteness: Floats | float = 0.0,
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
    remoteness = np.broadcast_to(remoteness, len(columns))
    for j in np.unique(columns[is_number[columns]]):
        cells = np.flatnonzero(columns == j)
        joint, local = margins(model.errors[j], variances[:, cells], remoteness[cells], level)
        margin[cells] = np.maximum(joint, np.sqrt(local**2 + lost[cells]))
    return margin
