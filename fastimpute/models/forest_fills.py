"""Fill any rows from a learnt MissForest: best values, their uncertainty, and random draws.

Nothing is refitted, and a row's best value depends on that row alone.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats
from fastimpute.kernels.splits import Indices
from fastimpute.kernels.threads import chunks, run_tasks
from fastimpute.models.forest_errors import Errors
from fastimpute.models.missforest import MissForest, consensus, started

_SWEEPS, _TREE_SWEEPS, _DRAW_SWEEPS = 5, 2, 4
_DONORS = 5
_CELLS_AT_ONCE, _WALKS_AT_ONCE = 8_000_000, 400_000


class ForestFills(NamedTuple):
    """One entry per NaN of the table, in row-major order; `draws` is (imputations, gaps).

    `variance` is the disagreement of the trees: their mean squared distance from the value, or
    for a label the share that chose another.
    """

    values: Floats
    variance: Floats
    draws: Floats


class _Rows:
    """Some gappy rows, as X (columns, rows)."""

    def __init__(self, model: MissForest, values: Floats) -> None:
        self.model, self.X, self.missing = model, started(values, model.start), np.isnan(values)
        gaps = ((j, np.flatnonzero(self.missing[:, j])) for j in model.order.tolist())
        self.gaps = [(j, rows.astype(np.int32)) for j, rows in gaps if len(rows)]
        shared = np.count_nonzero(self.missing, axis=1) > 1
        self.shared = [(j, rows[shared[rows]]) for j, rows in self.gaps if shared[rows].any()]

    def sweeps(self, count: int) -> Iterator[tuple[int, Indices]]:
        """Columns with their rows to fill. A row's only gap waits for the last sweep."""
        for _ in range(count - 1):
            yield from self.shared
        yield from self.gaps

    def settle(self) -> Floats:
        for j, rows in self.sweeps(_SWEEPS):
            answers = self.model.forests[j].answers(self.X, rows)
            self.X[j, rows] = consensus(answers, self.model.n_labels[j])
        return self.X.T[self.missing].astype(np.float64)

    def disagreement(self) -> Floats:
        """Each tree fills its own copy of the rows, so doubt about one gap reaches the others."""
        (p, n), n_trees = self.X.shape, len(self.model.forests[0].trees.starts) - 1
        copies, variance = np.tile(self.X, n_trees), np.empty((p, n))
        for j, rows in self.sweeps(_TREE_SWEEPS):
            answers = self.model.forests[j].answers(copies, rows, stride=n)
            copies[j].reshape(n_trees, n)[:, rows] = answers
            apart = answers - self.X[j, rows]
            apart = apart != 0 if self.model.n_labels[j] else apart * apart
            variance[j, rows] = apart.sum(axis=0, dtype=np.float64) / n_trees
        return np.asarray(variance.T[self.missing])

    def draw(self, donors: list[tuple[Floats, Floats]], rng: np.random.Generator) -> Floats:
        """Take labels from random trees, and numbers from readings that were predicted alike."""
        X = self.X.copy()
        for j, rows in self.sweeps(_DRAW_SWEEPS):
            answers, (predicted, actual) = self.model.forests[j].answers(X, rows), donors[j]
            if len(actual):
                count = min(_DONORS, len(actual))
                first = np.searchsorted(predicted, consensus(answers, 0), "left")
                last = np.searchsorted(predicted, consensus(answers, 0), "right")
                place = rng.integers(first, last + 1) - rng.integers(
                    count // 2, count // 2 + 2, len(rows)
                )
                X[j, rows] = actual[
                    place.clip(0, len(actual) - count) + rng.integers(count, size=len(rows))
                ]
            else:
                X[j, rows] = answers[rng.integers(len(answers), size=len(rows)), range(len(rows))]
        return X.T[self.missing].astype(np.float64)


def _resampled(errors: Errors, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Donors drawn anew for each imputation, which carries the doubt about the model itself."""
    count = len(errors.actual)
    chosen = np.sort(rng.integers(max(count, 1), size=count))
    return errors.predicted[chosen], errors.actual[chosen]


def forest_fills(
    model: MissForest, values: Floats, n_draws: int = 0, seed: int = 0, n_jobs: int | None = None
) -> ForestFills:
    """Fill the gaps of `values` (rows, columns), which is coded as at `learn_missforest`."""
    if values.shape[1] != len(model.forests):
        raise ValueError(f"The model has {len(model.forests)} columns, not {values.shape[1]}.")
    gaps = np.count_nonzero(np.isnan(values), axis=1)
    gappy = np.flatnonzero(gaps)
    if not len(gappy):
        return ForestFills(np.empty(0), np.empty(0), np.empty((n_draws, 0)))
    n_trees = len(model.forests[0].trees.starts) - 1
    step = min(_CELLS_AT_ONCE / values.shape[1], _WALKS_AT_ONCE / gaps[gappy].mean()) / n_trees
    blocks = chunks(len(gappy), max(int(step), 1))

    def fill(block: slice) -> tuple[_Rows, Floats, Floats]:
        rows = _Rows(model, values[gappy[block]])
        return rows, rows.settle(), rows.disagreement()

    settled, fills, variance = zip(*run_tasks(fill, blocks, n_jobs), strict=True)

    def draw(m: int) -> Floats:
        rng = np.random.default_rng([seed, m])
        donors = [_resampled(errors, rng) for errors in model.errors]
        jobs = zip(settled, rng.spawn(len(settled)), strict=True)
        return np.concatenate(run_tasks(lambda job: job[0].draw(donors, job[1]), jobs, n_jobs))

    draws = np.reshape([draw(m) for m in range(n_draws)], (n_draws, gaps.sum()))
    return ForestFills(np.concatenate(fills), np.concatenate(variance), draws)
