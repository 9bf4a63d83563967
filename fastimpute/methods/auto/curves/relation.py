"""A sensor as a function of the others and the clock, by trees that never saw the row's block."""

from typing import Annotated, NamedTuple

import numpy as np

from fastimpute.kernels.boosting.bins import Singles, encode, learn_edges
from fastimpute.kernels.boosting.rounds import Boosting
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.methods.auto.boosted import BoostedTrees, learn_trees
from fastimpute.methods.auto.curves.surroundings import CLOCKS, Surroundings

DELAYED = 3  # the first inputs, which also come smoothed
_FOLDS = 2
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

    edges: Annotated[Singles, "inputs _"]
    folds: Annotated[list[BoostedTrees], "2", "outputs = 1"]

    def predict(self, X: Singles, blocks: Ints, is_read: Bools | bool) -> Floats:
        """A reading is predicted out of fold, so its residual is as large as a gap's would be."""
        codes = encode(X, self.edges)
        found = np.array([trees.numbers(codes) for trees in self.folds])
        return np.where(is_read, found[blocks % _FOLDS, np.arange(len(blocks))], found.mean(axis=0))


def learn_relation(
    around: Surroundings, j: int, columns: Ints, X: Singles, rng: np.random.Generator
) -> Relation | None:
    """None if the readings all lie in one fold."""
    table, y = around.table, around.table.values[:, j]
    is_label = np.append(table.n_labels[feature_columns(columns)] > 0, np.zeros(CLOCKS, bool))
    edges = learn_edges(X, is_label, _BOOSTING.bins)
    codes, rows = encode(X, edges), np.flatnonzero(y == y)
    # An input's fills would blur the curve, and some were made from this very sensor.
    codes[: len(columns)] *= ~table.missing.T[columns]
    rows = rows[:: -(-len(rows) // _MOST_ROWS)]
    parts = [rows[around.blocks[rows] % _FOLDS == k] for k in range(_FOLDS)]
    if not all(map(len, parts)):
        return None
    folds = [
        learn_trees(
            codes, is_label, y, np.concatenate(parts[:k] + parts[k + 1 :]), own, _BOOSTING, rng
        )
        for k, own in enumerate(parts)
    ]
    return Relation(edges, folds)
