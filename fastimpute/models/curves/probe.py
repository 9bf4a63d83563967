"""A quick test of whether trees would help a sensor, on a few of its readings."""

import numpy as np

from fastimpute.kernels.boosting.bins import encode, learn_edges
from fastimpute.kernels.boosting.rounds import Boosting
from fastimpute.kernels.policy import Ints
from fastimpute.models.boosted import learn_trees
from fastimpute.models.curves.surroundings import Surroundings

_ROWS, _WIDEST, _INPUTS = 1500, 12, 4
_BOOSTING = Boosting(rounds=16, leaves=8, rate=0.4, share=1.0, bins=16, fewest=16.0, clip=2.5)
_HELD_OUT = 3


def gain_of_trees(around: Surroundings, j: int, columns: Ints, rng: np.random.Generator) -> float:
    """The share of the held-out absolute error that a few trees take from a linear model.

    Both predict how far a reading lies from the line between two others, some rows to each side.
    """
    y, read = around.table.values[:, j], np.flatnonzero(~around.table.missing[:, j])
    places = np.linspace(_WIDEST, len(read) - _WIDEST - 1, min(_ROWS, len(read))).astype(np.int64)
    reach = rng.integers(1, _WIDEST + 1, len(places))
    rows = read[[places, places - reach, places + reach]]
    inputs = np.nan_to_num(around.filled[columns[:_INPUTS]].take(rows, axis=1))
    terms = np.concatenate([inputs, around.season[2:].take(rows, axis=1), y[rows][None]])
    lines = (terms[:, 1] + terms[:, 2]) / 2
    moves, held = terms[:, 0] - lines, around.blocks[rows[0]] % _HELD_OUT == 0
    if held.all() or not held.any():
        return 0.0
    X, target = moves[:-1], moves[-1]
    G = X[:, ~held] @ X[:, ~held].T
    linear = (
        np.linalg.solve(G + (1e-3 * G.diagonal() + 1e-9) * np.eye(len(X)), X @ (target * ~held)) @ X
    )
    features = [
        linear,
        lines[-1],
        reach,
        inputs[:, 0],
        moves[: len(inputs)],
        around.phases[:2, rows[0]],
    ]
    X, errors = np.vstack(features), target - linear
    is_label = np.zeros(len(X), bool)
    codes = encode(X, learn_edges(X, is_label, _BOOSTING.bins))
    trees = learn_trees(codes, is_label, errors, np.flatnonzero(~held), rows[0, :0], _BOOSTING, rng)
    left = errors[held] - trees.numbers(codes[:, held])
    return float(
        1
        - np.abs(left).sum()
        / (min(np.abs(errors[held]).sum(), np.abs(target[held]).sum()) + 1e-300)
    )
