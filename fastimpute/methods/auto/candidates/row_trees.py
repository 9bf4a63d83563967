"""Boosted trees for each column, number or label, which fill a cell from the rest of its row."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, NamedTuple, Self

import numpy as np

from fastimpute.kernels.boosting.bins import Codes, Singles, encode, learn_edges
from fastimpute.kernels.boosting.rounds import Boosting
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.threads import run_tasks
from fastimpute.methods.auto.boosted import BoostedTrees, Coverage, learn_trees, mean_of
from fastimpute.methods.auto.candidates.base import Candidate, Prediction, Workspace
from fastimpute.methods.auto.candidates.costly import unrelated_in_time
from fastimpute.methods.neighbours import closest_columns

_BOOSTING = {
    "standard": Boosting(rounds=300, leaves=32, fewest=4.0, clip=6.0),
    "fast": Boosting(rounds=100, rate=0.2, clip=6.0, patience=5),
}
_FEWEST_READINGS, _MOST_ROWS, _MOST_INPUTS, _MOST_CLASSES = 12, 20_000, 96, 128
_WIDEST = 200  # beyond it, only labels get trees
_HELD_OUT = 5  # one reading in so many decides when to stop
_FITS, _BAGGED_ROWS = {"standard": 3, "fast": 1}, 3000  # fewer readings get several fits
_LEAST_GAPS = 0.08  # the share that an input is given, so that the trees learn to do without it
_LEAST_WEIGHT = 0.03


class ColumnTrees(NamedTuple):
    """A label's trees tell apart its commonest `classes`, and the last output is all the others."""

    trees: Annotated[BoostedTrees, "inputs = columns", "outputs = len(classes) + 1"]
    classes: Annotated[Ints, "_", "0 <= ."]
    coverage: Coverage

    def chances(self, codes: Codes, count: int) -> Floats:
        found = self.trees.chances(codes)
        chances = np.repeat(found[:, -1:] / (count - len(self.classes)), count, axis=1)
        chances[:, self.classes] = found[:, :-1]
        return chances


def _learn_column(work: Workspace, codes: Codes, bins: int, j: int, inputs: Ints) -> ColumnTrees:
    table, how, rng = work.table, _BOOSTING[work.effort], np.random.default_rng([work.seed, j])
    y, classes = table.values[:, j], np.empty(0, np.int64)
    rows = rng.permutation(np.flatnonzero(y == y))[:_MOST_ROWS]
    if count := table.n_labels[j]:
        counts = np.bincount(y[rows].astype(np.int64), minlength=count)
        ranked = np.argsort(-counts, kind="stable")
        classes = ranked[: min(count, _MOST_CLASSES) - 1]
        y = np.minimum(np.argsort(ranked), len(classes))[np.nan_to_num(y).astype(np.int64)]
    how, outputs, fits = how._replace(bins=bins), len(classes) + 1 if count else 0, []
    learn = partial(learn_trees, codes, table.n_labels > 0, y, classes=outputs, inputs=inputs)
    for k in range(min(_BAGGED_ROWS // len(rows) + 1, _FITS[work.effort])):
        held = np.arange(len(rows)) % _HELD_OUT == k
        fits.append(learn(rows[~held], rows[held], how, rng))
    trees = mean_of(fits)
    return ColumnTrees(
        trees, classes, Coverage.of(trees, table.values.T, table.n_labels == 0, rows)
    )


@dataclass
class RowTrees(Candidate):
    prior = 0.25
    by_row = True

    edges: Annotated[Singles, "columns _"]
    by_column: dict[Annotated[int, "0 <= . < columns"], ColumnTrees]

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
        table, targets, rng = work.table, cls._targets(work), np.random.default_rng(work.seed)
        if work.weights is not None:
            used = (work.weights["row trees"] >= _LEAST_WEIGHT) | (table.n_labels > 0)
            targets = [j for j in targets if used[j]]
        if not targets:
            return None
        bins = int(np.clip(table.n_labels.max() + 2, Boosting().bins, 256))
        edges = learn_edges(table.values.T, table.n_labels > 0, bins)
        codes, lacking = encode(table.values.T, edges), _LEAST_GAPS - table.missing.mean(axis=0)
        for j in np.flatnonzero(lacking > 0):
            codes[j, rng.random(codes.shape[1]) < lacking[j]] = 0
        width = len(codes)
        if width > _MOST_INPUTS:
            closest = closest_columns(table.values, _MOST_INPUTS, n_jobs=work.n_jobs)

        def learn(j: int) -> ColumnTrees:
            inputs = closest[j] if width > _MOST_INPUTS else np.arange(width)
            inputs = inputs[table.origin[inputs] != table.origin[j]]
            return _learn_column(work, codes, bins, j, inputs)

        return cls(edges, dict(zip(targets, run_tasks(learn, targets, work.n_jobs), strict=True)))

    def predict(self, work: Workspace) -> Prediction:
        table, chances = work.table, {}
        mean, codes = np.full(len(table.gaps[0]), np.nan), encode(table.values.T, self.edges)

        def fill(j: int) -> None:
            own, cells = self.by_column[j], work.by_column[j]
            inputs = codes.take(rows := table.gaps[0][cells], axis=1)
            if table.n_labels[j]:
                chances[j] = own.chances(inputs, table.n_labels[j])
            else:
                beyond = own.coverage.is_left(table.values.T, rows)
                mean[cells] = np.where(beyond, np.nan, own.trees.numbers(inputs))

        asked = [j for j in self.by_column if len(work.by_column[j])]
        run_tasks(fill, asked, work.n_jobs if len(mean) > 1000 else 1)
        return Prediction(mean, None, chances)

    def explain(self, work: Workspace) -> dict[int, dict[str, float]]:
        names = [str(name) for name in work.table.columns]
        return {j: own.trees.effects(names) for j, own in self.by_column.items()}
