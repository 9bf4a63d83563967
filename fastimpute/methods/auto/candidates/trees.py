"""Two candidates that fill a cell from the rest of its row: boosted trees, and MissForest.

`BoostedTrees` also serves `series_trees`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from fastimpute.kernels.boosting import (
    Boosting,
    Codes,
    Splits,
    boost,
    encode,
    learn_edges,
    sum_of_trees,
)
from fastimpute.kernels.policy import Bools, Floats, Ints, Singles
from fastimpute.kernels.row_blend import FOREST_VARIANCE
from fastimpute.kernels.threads import run_tasks
from fastimpute.methods.auto.candidates.base import (
    Candidate,
    Prediction,
    Workspace,
    unrelated_in_time,
)
from fastimpute.methods.missforest.sweeps import (
    MissForest,
    Settings,
    forest_fills,
    learn_missforest,
)
from fastimpute.methods.neighbours import closest_columns

_USUAL_EFFECT = 0.5
_LEADING, _MARGIN = 0.1, 0.1  # shares of the gains, and of an input's range


class BoostedTrees(NamedTuple):
    """The trees add to `start`: a number's mean, or the logarithms of the classes' shares.

    `gains` has each input's share of the gains of all splits.
    """

    splits: Splits
    values: Singles
    start: Floats
    gains: Floats

    def numbers(self, codes: Codes) -> Floats:
        """The predicted number (rows,), for codes (inputs, rows)."""
        return np.asarray(sum_of_trees(codes, self.splits, self.values)[:, 0] + self.start[0])

    def chances(self, codes: Codes) -> Floats:
        """The probability of each class, (rows, classes)."""
        scores = sum_of_trees(codes, self.splits, self.values) + self.start
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def effects(self, names: Sequence[str]) -> dict[str, float]:
        """The share of the gains of each of these names, on the scale of a standardised slope."""
        shares: dict[str, float] = {}
        for name, gain in zip(names, self.gains.tolist(), strict=True):
            shares[name] = shares.get(name, 0.0) + gain
        return {name: _USUAL_EFFECT * share for name, share in shares.items() if len(self.splits)}

    def check_state(self, sizes: Mapping[str, int]) -> None:
        if not 0 < self.values.shape[1] <= 256 or not len(self.start):
            raise ValueError("a tree has no output, no leaf or too many")
        if self.splits[..., 1].max(initial=0) >= len(self.gains):
            raise ValueError("a tree splits on an input that does not exist")


class Coverage(NamedTuple):
    """The range of the leading inputs in the fitted rows. Outside it, trees are flat."""

    leading: Ints
    low: Floats
    high: Floats

    @classmethod
    def of(cls, trees: BoostedTrees, X: np.ndarray, is_number: Bools, rows: Ints) -> "Coverage":
        """X is (inputs, rows), and may stop short of the last inputs."""
        leading = np.flatnonzero((trees.gains[: len(X)] >= _LEADING) & is_number)
        seen = X[leading].take(rows, axis=1).astype(float)
        low, high = np.fmin.reduce(seen, axis=1), np.fmax.reduce(seen, axis=1)
        return cls(leading, low - _MARGIN * (high - low), high + _MARGIN * (high - low))

    def is_outside(self, X: np.ndarray, rows: Ints) -> Bools:
        values = X.T[rows[:, None], self.leading]
        return np.asarray(((values < self.low) | (values > self.high)).any(axis=1))


def learn_trees(
    codes: Codes,
    is_label: Bools,
    y: Floats,
    rows: Ints,
    held_out: Ints,
    how: Boosting,
    rng: np.random.Generator,
    *,
    classes: int = 0,
    inputs: Ints | None = None,
) -> BoostedTrees:
    """Fit y in `rows` of codes (inputs, rows), and stop when the rows `held_out` gain no more.

    y holds numbers, or codes of two or more `classes`. Only the `inputs` are used, if given.
    """
    inputs = np.arange(len(codes)) if inputs is None else inputs
    order, chances = np.append(rng.permutation(rows), held_out), None
    if classes:
        counts = np.bincount(y[rows].astype(np.int64), minlength=classes) + 0.5
        start, target = np.log(counts / counts.sum()), y[order]
        chances = np.broadcast_to(np.exp(start), (len(order), classes))
    else:
        start = y[rows].mean(keepdims=True)
        target = y[order] - start
    taken, gains = codes[inputs].take(order, axis=1), np.zeros(len(codes))
    splits, values, found = boost(taken, is_label[inputs], target, chances, len(rows), how, rng)
    splits[..., 1] = inputs[splits[..., 1]]
    gains[inputs] = found / (found.sum() + 1e-300)
    return BoostedTrees(splits, values, start, gains)


def mean_of(fits: Sequence[BoostedTrees]) -> BoostedTrees:
    """The mean of several fits with the same inputs and the same number of leaves."""
    splits, values, starts, gains = zip(*fits, strict=True)
    shrunk = np.concatenate(values) / np.float32(len(fits))
    return BoostedTrees(np.concatenate(splits), shrunk, np.mean(starts, 0), np.mean(gains, 0))


_BOOSTING = {
    "standard": Boosting(rounds=300, leaves=32, fewest=4.0, clip=6.0),
    "fast": Boosting(rounds=100, rate=0.2, clip=6.0, patience=5),
}
_BOOSTING["thorough"] = _BOOSTING["standard"]  # slower trees gained nothing
_FEWEST_READINGS, _MOST_ROWS, _MOST_INPUTS, _MOST_CLASSES = 12, 20_000, 96, 128
_WIDEST = 200  # beyond it, only labels get trees
_HELD_OUT = 5  # one reading in so many decides when to stop
_FITS, _BAGGED_ROWS = (
    {"standard": 3, "fast": 1, "thorough": 5},
    3000,
)  # fewer readings get several fits
_LEAST_GAPS = 0.08  # the share that an input is given, so that the trees learn to do without it
_LEAST_WEIGHT = 0.03


class ColumnTrees(NamedTuple):
    """A label's trees tell apart its commonest `classes`, and the last output is all the others."""

    trees: BoostedTrees
    classes: Ints
    coverage: Coverage

    def chances(self, codes: Codes, count: int) -> Floats:
        found = self.trees.chances(codes)
        chances = np.repeat(found[:, -1:] / (count - len(self.classes)), count, axis=1)
        chances[:, self.classes] = found[:, :-1]
        return chances


def _learn_column(work: Workspace, codes: Codes, bins: int, j: int, inputs: Ints) -> ColumnTrees:
    table = work.table
    how = _BOOSTING[work.effort]
    rng = np.random.default_rng([work.seed, j])
    y, classes = table.values[:, j], np.empty(0, np.int64)
    rows = rng.permutation(np.flatnonzero(y == y))[:_MOST_ROWS]
    if count := table.n_labels[j]:
        counts = np.bincount(y[rows].astype(np.int64), minlength=count)
        ranked = np.argsort(-counts, kind="stable")
        classes = ranked[: min(count, _MOST_CLASSES) - 1]
        y = np.minimum(np.argsort(ranked), len(classes))[np.nan_to_num(y).astype(np.int64)]
    how = how._replace(bins=bins)
    outputs = len(classes) + 1 if count else 0
    fits = []
    learn = partial(learn_trees, codes, table.n_labels > 0, y, classes=outputs, inputs=inputs)
    for k in range(min(_BAGGED_ROWS // len(rows) + 1, _FITS[work.effort])):
        held = np.arange(len(rows)) % _HELD_OUT == k
        fits.append(learn(rows[~held], rows[held], how, rng))
    trees = mean_of(fits)
    coverage = Coverage.of(trees, table.values.T, table.n_labels == 0, rows)
    return ColumnTrees(trees, classes, coverage)


@dataclass
class RowTrees(Candidate):
    """Boosted trees for each column, number or label, on the other columns."""

    prior = 0.25
    by_row = True

    edges: Singles
    by_column: dict[int, ColumnTrees]

    @classmethod
    def applies(cls, work: Workspace) -> bool:
        return bool(cls._targets(work))

    @staticmethod
    def _targets(work: Workspace) -> list[int]:
        table, width = work.table, len(work.table.columns)
        wanted = unrelated_in_time(work) & ((table.n_labels > 0) | (width <= _WIDEST))
        wanted &= (table.origin != table.origin[:, None]).any(axis=1)
        return np.flatnonzero(wanted & ((~table.missing).sum(axis=0) >= _FEWEST_READINGS)).tolist()

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self | None:
        table = work.table
        targets = cls._targets(work)
        rng = np.random.default_rng(work.seed)
        if work.weights is not None:
            used = (work.weights["row trees"] >= _LEAST_WEIGHT) | (table.n_labels > 0)
            targets = [j for j in targets if used[j]]
        if not targets:
            return None
        bins = int(np.clip(table.n_labels.max() + 2, Boosting().bins, 256))
        edges = learn_edges(table.values.T, table.n_labels > 0, bins)
        codes = encode(table.values.T, edges)
        lacking = _LEAST_GAPS - table.missing.mean(axis=0)
        for j in np.flatnonzero(lacking > 0):
            codes[j, rng.random(codes.shape[1]) < lacking[j]] = 0
        width = len(codes)
        if width > _MOST_INPUTS:
            closest = closest_columns(table.values, _MOST_INPUTS)

        def learn(j: int) -> ColumnTrees:
            inputs = closest[j] if width > _MOST_INPUTS else np.arange(width)
            inputs = inputs[table.origin[inputs] != table.origin[j]]
            return _learn_column(work, codes, bins, j, inputs)

        return cls(edges, dict(zip(targets, run_tasks(learn, targets, work.n_jobs), strict=True)))

    def predict(self, work: Workspace) -> Prediction:
        table, chances = work.table, {}
        mean = np.full(len(table.gaps[0]), np.nan)
        codes = encode(table.values.T, self.edges)

        def fill(j: int) -> None:
            column, cells = self.by_column[j], work.by_column[j]
            inputs = codes.take(rows := table.gaps[0][cells], axis=1)
            if table.n_labels[j]:
                chances[j] = column.chances(inputs, table.n_labels[j])
            else:
                beyond = column.coverage.is_outside(table.values.T, rows)
                mean[cells] = np.where(beyond, np.nan, column.trees.numbers(inputs))

        asked = [j for j in self.by_column if len(work.by_column[j])]
        run_tasks(fill, asked, work.n_jobs if len(mean) > 1000 else 1)
        return Prediction(mean, None, chances)

    def explain(self, work: Workspace) -> dict[int, dict[str, float]]:
        names = [str(name) for name in work.table.columns]
        return {j: column.trees.effects(names) for j, column in self.by_column.items()}


_FOREST_ROWS, _FOREST_CELLS = 500, 5000  # below which it took 2 to 6% from the blend's error
_SETTINGS = Settings(n_trees=64, max_sweeps=3)


@dataclass
class RowForest(Candidate):
    """MissForest, which is worth its time on small tables only."""

    prior = 0.5
    by_row = True

    forest: MissForest

    @classmethod
    def applies(cls, work: Workspace) -> bool:
        rows, width = work.table.values.shape
        small = rows <= _FOREST_ROWS and rows * width <= _FOREST_CELLS and width > 1
        return small and work.effort != "fast" and work.layout is None

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self:
        values, n_labels = work.table.values, work.table.n_labels
        return cls(learn_missforest(values, n_labels, _SETTINGS, work.seed))

    def predict(self, work: Workspace) -> Prediction:
        table, probabilities = work.table, {}
        mean, variance = forest_fills(self.forest, table.values)[:2]
        for j in np.flatnonzero(table.n_labels).tolist():
            cells, count = work.by_column[j], table.n_labels[j]
            chosen = mean[cells, None] == np.arange(count)
            others = variance[cells, None]
            probabilities[j] = np.where(chosen, 1 - others, others / max(count - 1, 1))
        return Prediction(mean, variance + FOREST_VARIANCE, probabilities)
