"""One sensor's two stages of trees, fitted and applied."""

from typing import Annotated, NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints
from fastimpute.methods.auto.boosted import Coverage
from fastimpute.methods.auto.curves.bridging import (
    Bridging,
    autocorrelation,
    learn_bridging,
    signs_of,
)
from fastimpute.methods.auto.curves.examples import made_up_gaps, real_gaps
from fastimpute.methods.auto.curves.relation import (
    Relation,
    feature_columns,
    features_of,
    learn_relation,
)
from fastimpute.methods.auto.curves.surroundings import Surroundings


class SensorTrees(NamedTuple):
    """`correlation` is that of the relation's residuals, by lag."""

    input_columns: Annotated[Ints, "_", "0 <= . < columns"]
    relation: Relation
    correlation: Annotated[Floats, "11"]
    bridging: Bridging
    coverage: Coverage

    def predict(self, around: Surroundings, j: int, rows: Ints) -> Floats:
        """The fills of column j in these `rows` of its gaps; NaN where its inputs are new to it."""
        y, X = around.table.values[:, j].copy(), features_of(around, self.input_columns)
        related = self.relation.predict(X, around.blocks, y == y)
        fills, levels = related[rows], X[: len(self.input_columns)]
        if not np.isnan(y).all():
            cells = real_gaps(around, j, self.input_columns, rows)
            parts = fills, levels[:, rows], cells.line(levels)
            signs = signs_of(around, y, y - related, self.correlation, cells, *parts)
            fills = self.bridging.predict(signs)
        return np.where(self.coverage.is_left(X, rows), np.nan, fills)


def learn_sensor(
    around: Surroundings, j: int, columns: Ints, rng: np.random.Generator
) -> SensorTrees | None:
    """Trees for column j, from the other `columns`. None if its readings are too close together."""
    y, X = around.table.values[:, j].copy(), features_of(around, columns)
    if (relation := learn_relation(around, j, columns, X, rng)) is None:
        return None
    related = relation.predict(X, around.blocks, y == y)
    correlation, cells = autocorrelation(y - related), made_up_gaps(around, j, columns, rng)
    rows, lines = cells.rows[0], cells.line(X[: len(columns)])
    # An input that is lost with the sensor is known no better than by its own line.
    made_up = cells.lost & ~around.table.missing[rows].T[columns]
    changed, values, own = np.flatnonzero(made_up.any(axis=0)), X.take(rows, axis=1), related[rows]
    for feature, k in enumerate(feature_columns(np.arange(len(columns)))):
        values[feature, made_up[k]] = lines[k, made_up[k]]
    own[changed] = relation.predict(values[:, changed], around.blocks[rows[changed]], True)
    signs = signs_of(around, y, y - related, correlation, cells, own, values[: len(columns)], lines)
    bridging = learn_bridging(signs, y[rows], around.blocks[rows], rng)
    is_number, read = around.table.n_labels[feature_columns(columns)] == 0, np.flatnonzero(y == y)
    coverage = Coverage.of(relation.folds[0], X[: len(is_number)], is_number, read)
    return SensorTrees(columns, relation, correlation, bridging, coverage)
