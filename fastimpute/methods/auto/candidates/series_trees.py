"""Boosted trees for the sensors whose relation to the others, or to the clock, is not linear.

A `Relation` predicts a sensor from the others and the clock, by trees that never saw the row's
block. `bridging` joins that to the readings around a gap. A quick probe, `gain_of_curves`, first
says whether the trees are worth their time. It is plain NumPy, so that a linear table never has to
compile them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from fastimpute.kernels.boosting import Boosting, encode, learn_edges
from fastimpute.kernels.policy import Bools, Floats, Ints, Singles
from fastimpute.kernels.threads import run_tasks
from fastimpute.methods.auto.candidates.base import Candidate, Prediction, Workspace, rough_sensors
from fastimpute.methods.auto.candidates.bridging import (
    CLOCKS,
    Bridging,
    Surroundings,
    autocorrelation,
    learn_bridging,
    made_up_gaps,
    real_gaps,
    signs_of,
)
from fastimpute.methods.auto.candidates.trees import BoostedTrees, Coverage, learn_trees

DELAYED = 3  # the first inputs, which also come smoothed
_FOLDS = {"standard": 2, "thorough": 4}
_MOST_ROWS = 20_000
_BOOSTING = Boosting(rounds=150, rate=0.25, width=8, clip=2.5, patience=6)


def features_of(around: Surroundings, columns: Ints) -> Singles:
    """(features, rows): the columns, their first few smoothed, and the clock."""
    return np.vstack([around.filled[columns], around.smoothed(columns[:DELAYED]), around.phases])


def feature_columns(columns: Ints) -> Ints:
    """The column behind each feature but those of the clock."""
    return np.append(columns, np.tile(columns[:DELAYED], 3))


class Relation(NamedTuple):
    """`folds[k]` were fitted without every block whose number leaves the remainder k."""

    edges: Singles
    folds: list[BoostedTrees]

    def check_state(self, sizes: Mapping[str, int]) -> None:
        if len(self.folds) < 2:
            raise ValueError("a relation has under two folds")

    def predict(self, X: Singles, blocks: Ints, is_read: Bools | bool) -> Floats:
        """A reading is predicted out of fold, so its residual is as large as a gap's would be."""
        codes = encode(X, self.edges)
        found = np.array([trees.numbers(codes) for trees in self.folds])
        unseen = found[blocks % len(found), np.arange(len(blocks))]
        return np.where(is_read, unseen, found.mean(axis=0))


def learn_relation(
    around: Surroundings, j: int, columns: Ints, X: Singles, rng: np.random.Generator, count: int
) -> Relation | None:
    """With `count` folds. None if one of them has no reading."""
    table, y = around.table, around.table.values[:, j]
    is_label = np.append(table.n_labels[feature_columns(columns)] > 0, np.zeros(CLOCKS, bool))
    edges = learn_edges(X, is_label, _BOOSTING.bins)
    codes, rows = encode(X, edges), np.flatnonzero(y == y)
    # An input's fills would blur the curve, and some were made from this very sensor.
    codes[: len(columns)] *= ~table.missing.T[columns]
    rows = rows[:: -(-len(rows) // _MOST_ROWS)]
    parts = [rows[around.blocks[rows] % count == k] for k in range(count)]
    if not all(map(len, parts)):
        return None
    folds = []
    for k, held_out in enumerate(parts):
        fitted = np.concatenate(parts[:k] + parts[k + 1 :])
        folds.append(learn_trees(codes, is_label, y, fitted, held_out, _BOOSTING, rng))
    return Relation(edges, folds)


_PROBED_ROWS, _WIDEST, _PROBED_INPUTS = 2500, 12, 3
_BINS, _SHRINKAGE, _CLIP = 12, 30.0, 3.0  # the shrinkage in rows, the clip in mean errors
_GRID, _HELD_OUT = 6, 3


def _linear_fit(X: Floats, y: Floats, fitted: Bools) -> Floats:
    G = (X * fitted) @ X.T
    beta = np.linalg.solve(G + np.diag(1e-3 * G.diagonal() + 1e-9), X @ (y * fitted))
    return np.asarray(beta @ X)


def _bins(X: Floats, count: int) -> Ints:
    """For each row of X, the bin of each entry among `count` that are equally full."""
    edges = np.sort(X)[:, np.arange(1, count) * X.shape[1] // count]
    return np.asarray((X[:, None] > edges[..., None]).sum(axis=1, dtype=np.uint8), np.int64)


def _joint_moves(inputs: np.ndarray, y: Floats, fitted: Bools) -> Floats:
    """How the mean of y moves on a grid of two inputs, which may matter only together."""
    cells = np.zeros(y.size, np.int64)
    for bins in _bins(inputs[:2].reshape(-1, y.size), _GRID):
        cells = cells * _GRID + bins
    counts = np.bincount(cells, np.tile(fitted, len(y)))
    means = (np.bincount(cells, (y * fitted).ravel()) / (counts + 1)).take(cells).reshape(y.shape)
    return np.asarray(means[0] - (means[1] + means[2]) / 2)


def _less_steps(errors: Floats, features: Floats, factors: Floats, fitted: Bools) -> Floats:
    """Take from the errors, in turn, each factor times a step function of each feature."""
    weights, limit = factors * fitted, _CLIP * np.abs(errors).mean()
    for bins in _bins(features, _BINS):
        for factor, weight, square in zip(factors, weights, factors * weights, strict=True):
            pull = np.bincount(bins, errors.clip(-limit, limit) * weight)
            mass = np.bincount(bins, square)
            steps = pull / (mass + _SHRINKAGE * mass.sum() / len(bins) + 1e-300)
            errors = errors - steps.take(bins) * factor
    return errors


def gain_of_curves(around: Surroundings, j: int, columns: Ints, rng: np.random.Generator) -> float:
    """The share of the held-out absolute error that step functions take from a linear model.

    Both predict how far a reading lies from the line between two others, some rows to each side.
    """
    y = around.table.values[:, j]
    read = np.flatnonzero(~around.table.missing[:, j])
    count = min(_PROBED_ROWS, len(read))
    places = np.linspace(_WIDEST, len(read) - _WIDEST - 1, count).astype(np.int64)
    reach = rng.integers(1, _WIDEST + 1, len(places))
    rows = read[np.array([places, places - reach, places + reach])]
    inputs = around.filled[columns[:_PROBED_INPUTS]].take(rows, axis=1)
    inputs[np.isnan(inputs)] = 0
    terms = np.concatenate([inputs, around.season[2:].take(rows, axis=1), y[rows][None]])
    lines = (terms[:, 1] + terms[:, 2]) / 2
    moves, held = terms[:, 0] - lines, around.blocks[rows[0]] % _HELD_OUT == 0
    linear = _linear_fit(moves[:-1], moves[-1], ~held)
    features = np.vstack([lines[-1], inputs[:, 0], around.phases[:2, rows[0]], linear])
    errors = moves[-1] - linear
    joint = _joint_moves(inputs, terms[-1], ~held)
    left = moves[-1] - _linear_fit(np.array([linear, joint]), moves[-1], ~held)
    left = _less_steps(left, features, np.array([linear, np.ones(len(linear))]), ~held)
    before, plain, after = (np.abs(part[held]).sum() for part in (errors, moves[-1], left))
    return float(1 - (after + 1e-300) / (min(before, plain) + 1e-300))


class SensorTrees(NamedTuple):
    """`correlation` is that of the relation's residuals, by lag."""

    input_columns: Ints
    relation: Relation
    correlation: Floats
    bridging: Bridging
    coverage: Coverage

    def predict(self, around: Surroundings, j: int, rows: Ints) -> Floats:
        """The fills of column j in these `rows`; NaN where an input leaves its fitted range."""
        y, X = around.table.values[:, j].copy(), features_of(around, self.input_columns)
        related = self.relation.predict(X, around.blocks, y == y)
        fills, levels = related[rows], X[: len(self.input_columns)]
        if not np.isnan(y).all():
            cells = real_gaps(around, j, self.input_columns, rows)
            parts = fills, levels[:, rows], cells.line(levels)
            signs = signs_of(around, y, y - related, self.correlation, cells, *parts)
            fills = self.bridging.predict(signs)
        return np.where(self.coverage.is_outside(X, rows), np.nan, fills)


def learn_sensor(
    around: Surroundings, j: int, columns: Ints, rng: np.random.Generator, folds: int
) -> SensorTrees | None:
    """Trees for column j, from the other `columns`. None if its readings are too close together."""
    y, X = around.table.values[:, j].copy(), features_of(around, columns)
    if (relation := learn_relation(around, j, columns, X, rng, folds)) is None:
        return None
    related = relation.predict(X, around.blocks, y == y)
    correlation = autocorrelation(y - related)
    cells = made_up_gaps(around, j, columns, rng)
    rows, lines = cells.rows[0], cells.line(X[: len(columns)])
    # An input that is lost with the sensor is known no better than by interpolation.
    made_up = cells.lost & ~around.table.missing[rows].T[columns]
    changed = np.flatnonzero(made_up.any(axis=0))
    values = X.take(rows, axis=1)
    in_gap = related[rows]
    for feature, k in enumerate(feature_columns(np.arange(len(columns)))):
        values[feature] = np.where(made_up[k], lines[k], values[feature])
    in_gap[changed] = relation.predict(values[:, changed], around.blocks[rows[changed]], True)
    inputs = values[: len(columns)]
    signs = signs_of(around, y, y - related, correlation, cells, in_gap, inputs, lines)
    bridging = learn_bridging(signs, y[rows], around.blocks[rows], rng)
    is_number = around.table.n_labels[feature_columns(columns)] == 0
    read = np.flatnonzero(y == y)
    coverage = Coverage.of(relation.folds[0], X[: len(is_number)], is_number, read)
    return SensorTrees(columns, relation, correlation, bridging, coverage)


_FEWEST_READINGS = 600
_INPUTS, _LABELS = 8, 4
_FIRST_PROBED = 9
_SMOOTH = 0.003  # the roughness under which the steps of a tree are coarser than a line's error
# In the probe, which finds about a third of what the trees gain
_LEAST_GAIN = {"standard": 0.02, "thorough": 0.005}
_LEAST_WEIGHT = 0.05


def _surroundings(work: Workspace) -> Surroundings:
    assert work.layout is not None
    return Surroundings(work.table, work.layout.clock, work.consensus())


def _sensors(work: Workspace) -> list[int]:
    rough = rough_sensors(work, _SMOOTH)
    return [j for j in rough if len(work.table.values) - len(work.by_column[j]) >= _FEWEST_READINGS]


def _inputs(work: Workspace, j: int) -> Ints:
    """The columns behind the sensor's best neighbours, and then some labels."""
    origin, (neighbours, shares, _) = work.panel.origin, work.neighbours
    sensor = np.searchsorted(origin, j)
    ranked = origin[neighbours[sensor, shares[sensor] > 0]][:_INPUTS]
    columns = np.append(ranked, np.flatnonzero(work.table.n_labels)[:_LABELS])
    return np.array(list(dict.fromkeys(columns.tolist())), np.int64)


def _curved(work: Workspace, around: Surroundings) -> list[int]:
    """The sensors that pass the probe. Of many, the rest are tried only if one of a few passes."""

    @cache
    def passes(j: int) -> bool:
        rng = np.random.default_rng([work.seed, j])
        return gain_of_curves(around, j, _inputs(work, j), rng) >= _LEAST_GAIN[work.effort]

    sensors = _sensors(work)
    first = sensors[:: len(sensors) // _FIRST_PROBED + 1]
    return list(filter(passes, sensors)) if any(map(passes, first)) else []


@dataclass
class SeriesTrees(Candidate):
    prior = 3.0  # it runs only where the probe passed, and is then mostly the best

    by_column: dict[int, SensorTrees]

    @classmethod
    def applies(cls, work: Workspace) -> bool:
        return work.effort != "fast" and bool(_sensors(work))

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self | None:
        around = _surroundings(work)
        sensors = _curved(work, around) if previous is None else list(previous.by_column)
        if work.weights is not None:
            sensors = [j for j in sensors if work.weights["series trees"][j] >= _LEAST_WEIGHT]
        inputs = {j: _inputs(work, j) for j in sensors}

        def learn(j: int) -> SensorTrees | None:
            rng = np.random.default_rng([work.seed, j])
            return learn_sensor(around, j, inputs[j], rng, _FOLDS[work.effort])

        found = zip(sensors, run_tasks(learn, sensors, work.n_jobs), strict=True)
        by_column = {j: trees for j, trees in found if trees is not None}
        return cls(by_column) if by_column else None

    def predict(self, work: Workspace) -> Prediction:
        around, rows = _surroundings(work), work.table.gaps[0]
        mean = np.full(len(rows), np.nan)

        def fill(j: int) -> None:
            cells = work.by_column[j]
            if len(cells := cells if work.wanted is None else cells[work.wanted[cells]]):
                mean[cells] = self.by_column[j].predict(around, j, rows[cells])

        run_tasks(fill, self.by_column, work.n_jobs)
        return Prediction(mean)

    def explain(self, work: Workspace) -> dict[int, dict[str, float]]:
        assert work.layout is not None
        clock = ([cycle.name for cycle in work.layout.clock.cycles] + [""] * CLOCKS)[:CLOCKS]
        effects = {}
        for j, trees in self.by_column.items():
            names = [str(work.table.columns[k]) for k in feature_columns(trees.input_columns)]
            effects[j] = trees.relation.folds[0].effects(names + clock)
        return effects
