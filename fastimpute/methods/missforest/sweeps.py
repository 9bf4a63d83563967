"""MissForest: learn a forest for each column from the others, in sweeps over a gappy table.

Tables here are (rows, columns) with NaN for gaps: standardised numbers, or codes below `n_labels`.
`forest_fills` uses the model on any rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastimpute.kernels.forest import Indices, Task
from fastimpute.kernels.policy import Bools, Floats, Ints, Singles, as_array
from fastimpute.kernels.threads import ThreadPool
from fastimpute.methods.missforest.errors import (
    Donors,
    Errors,
    OutOfBag,
    errors_in_blocks,
    errors_out_of_bag,
    learn_donors,
    redraw_donors,
)
from fastimpute.methods.missforest.forest import Forest, Growth, grow_forest, vote_shares
from fastimpute.methods.normal import Normal, learn_normal

_SETTLED = 0.6  # with few trees, a change that falls less than this is mostly their own noise
_MOST_PROBES = 2000
_THREADED_CELLS = 3000
# The normal model serves only bounds and draws, so a rough one will do, and none if very wide.
_NORMAL_ROUNDS, _NORMAL_TOLERANCE, _NORMAL_COLUMNS = 20, 3e-3, 300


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
    """A forest, its errors and its donors per column. `start` holds the means and modes.

    `order` is the sweep's order of columns, and `sweeps` the number run, the discarded one too.
    `normal` covers the numeric columns. `redrawn` has the donors of each imputation.
    """

    forests: list[Forest]
    errors: list[Errors]
    donors: list[Donors | None]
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


def consensus(answers: np.ndarray, n_labels: int) -> np.ndarray:
    """The mean of the trees' answers (trees, rows), or the label with the most votes."""
    if n_labels:
        return np.asarray(vote_shares(answers, n_labels).argmax(axis=1))
    return np.asarray(answers.sum(axis=0, dtype=np.float64) / len(answers))


def started(values: Floats, start: Singles) -> Singles:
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
        starts = (consensus(values[rows, j, None], n_labels[j]) for j, rows in enumerate(self.read))
        self.start = np.concatenate(list(starts)).astype(np.float32)
        self.X = started(values, self.start)
        self.out_of_bag: dict[int, OutOfBag] = {}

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

    def grow(self, j: int, n_trees: int) -> tuple[Growth, Singles]:
        task, seeds = self.task(j), self.seeds(n_trees)
        return grow_forest(task, self.n_labels, seeds, self.pool, self.gaps[j], self.probes(j))

    def sweep(self, columns: list[int], n_trees: int) -> tuple[dict[int, Growth], Floats]:
        """Refill the columns in turn. Returns the forests, and the change in numbers and labels."""
        grown, change = {}, np.zeros(2)
        for j in columns:
            grown[j], answers = self.grow(j, n_trees)
            fills = consensus(answers, self.n_labels[j])
            step = fills - self.X[j, self.gaps[j]]
            if self.n_labels[j]:
                change[1] += np.count_nonzero(step)
            else:
                change[0] += step @ step
            self.X[j, self.gaps[j]] = fills
        return grown, change

    def sweep_until_settled(self, order: list[int]) -> tuple[dict[int, Growth], int]:
        """The last useful sweep's forests, if they have all their trees, and the sweeps run."""
        gappy = [j for j in order if len(self.gaps[j])]
        kept: dict[int, Growth] = {}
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

    def assess(self, j: int, growth: Growth) -> tuple[Forest, Errors, Donors | None]:
        forest, in_bag = growth.joined()
        probes = self.probes(j)
        n_labels = self.n_labels[j]
        answers = forest.answers(self.X, probes)
        errors, predicted = errors_out_of_bag(answers, ~in_bag, self.X[j, probes], n_labels)
        out, numbers = ~np.isnan(predicted), np.flatnonzero(self.n_labels == 0)
        if n_labels or not out.any():
            return forest, errors, None
        y = self.values[probes[out], j]
        self.out_of_bag[j] = OutOfBag(probes[out], y, ~in_bag[:, out])
        X = self.X[:, probes[out]]
        return forest, errors, learn_donors(predicted[out], X, y, numbers[numbers != j])

    def redraw(self, model: MissForest) -> list[list[Donors | None]]:
        """Donors for each imputation. Only the gaps in the donors' own rows need drawing."""
        out_of_bag = dict(sorted(self.out_of_bag.items()))
        needed = np.zeros(self.X.shape[1], bool)
        for rows, *_ in out_of_bag.values():
            needed[rows] = True
        gaps = [(j, self.gaps[j][needed[self.gaps[j]]]) for j in model.order.tolist()]
        return self.pool.run(
            lambda rng: redraw_donors(model.forests, self.X.copy(), gaps, out_of_bag, rng),
            self.rng.spawn(self.settings.n_draws),
        )


def _normal_model(values: Floats, n_labels: Ints, n_jobs: int | None) -> Normal | None:
    numbers = np.flatnonzero(n_labels == 0)
    if not 1 < len(numbers) <= _NORMAL_COLUMNS:
        return None
    return learn_normal(values[:, numbers], None, _NORMAL_ROUNDS, _NORMAL_TOLERANCE, n_jobs)


def learn_missforest(
    values: Floats,
    n_labels: Ints,
    settings: Settings = Settings(),  # noqa: B008
    seed: int = 0,
    n_jobs: int | None = None,
    in_order: Bools | None = None,
) -> MissForest:
    """Sweep from the least to the most incomplete column, and keep the last sweep that helped.

    The sweeps stop when the change they make has stopped falling for both numbers and labels.
    Columns `in_order` drift along the rows, so their errors are also measured on whole blocks.
    Every column needs a reading.
    """
    if np.isnan(values).all(axis=0).any():
        raise ValueError("Every column needs a reading to learn a forest from.")
    normal = _normal_model(values, n_labels, n_jobs)
    with ThreadPool(n_jobs) as pool:
        table = _Sweeper(values, n_labels, settings, seed, pool)
        order = np.argsort([len(gaps) for gaps in table.gaps], kind="stable")
        kept, sweeps = table.sweep_until_settled(order.tolist())
        kept |= table.sweep([j for j in order.tolist() if j not in kept], settings.n_trees)[0]

        def assess(j: int) -> tuple[Forest, Errors, Donors | None]:
            return table.assess(j, kept.pop(j))

        run = pool.run if values.size > _THREADED_CELLS else map
        forests, errors, donors = map(list, zip(*run(assess, range(len(order))), strict=True))
        for j in () if in_order is None else np.flatnonzero(in_order & (n_labels == 0)).tolist():
            task, probes = table.task(j), table.probes(j)
            seeds = table.seeds(settings.n_trees)
            errors[j] = errors_in_blocks(errors[j], task, n_labels, seeds, probes, pool)
        model = MissForest(forests, errors, donors, n_labels, table.start, order, sweeps, normal)
        model.redrawn = table.redraw(model) if settings.n_draws else []
    return model
