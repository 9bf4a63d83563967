"""A quick test of whether trees would help a sensor, on a few of its readings.

It is plain NumPy, so that a table with no curve never has to compile the trees.
"""

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.methods.auto.curves.surroundings import Surroundings

_ROWS, _WIDEST, _INPUTS = 2500, 12, 3
_BINS, _SHRINKAGE, _CLIP = 12, 30.0, 3.0  # the shrinkage in rows, the clip in mean errors
_GRID, _HELD_OUT = 6, 3


def _linear_fit(X: Floats, y: Floats, fitted: Bools) -> Floats:
    G = (X * fitted) @ X.T
    return np.asarray(
        np.linalg.solve(G + np.diag(1e-3 * G.diagonal() + 1e-9), X @ (y * fitted)) @ X
    )


def _bins(x: Floats, count: int) -> Ints:
    return np.sort(x, axis=None)[np.arange(1, count) * x.size // count].searchsorted(x)


def _joint_moves(inputs: np.ndarray, y: Floats, fitted: Bools) -> Floats:
    """How the mean of y moves on a grid of two inputs, which may matter only together."""
    cells = np.zeros(y.shape, np.int64)
    for x in inputs[:2]:
        cells = cells * _GRID + _bins(x, _GRID)
    counts = np.bincount(cells.ravel(), np.tile(fitted, len(y)))
    means = (np.bincount(cells.ravel(), (y * fitted).ravel()) / (counts + 1))[cells]
    return np.asarray(means[0] - (means[1] + means[2]) / 2)


def _less_steps(errors: Floats, features: Floats, factors: Floats, fitted: Bools) -> Floats:
    """Take from the errors, in turn, each factor times a step function of each feature."""
    squares, limit = factors**2 * fitted, _CLIP * np.abs(errors).mean()
    for feature in features:
        bins = _bins(feature, _BINS)
        for factor, square in zip(factors, squares, strict=True):
            pull = np.bincount(bins, errors.clip(-limit, limit) * factor * fitted)
            steps = pull / (np.bincount(bins, square) + _SHRINKAGE * square.mean() + 1e-300)
            errors = errors - steps[bins] * factor
    return errors


def gain_of_curves(around: Surroundings, j: int, columns: Ints, rng: np.random.Generator) -> float:
    """The share of the held-out absolute error that step functions take from a linear model.

    Both predict how far a reading lies from the line between two others, some rows to each side.
    """
    y, read = around.table.values[:, j], np.flatnonzero(~around.table.missing[:, j])
    places = np.linspace(_WIDEST, len(read) - _WIDEST - 1, min(_ROWS, len(read))).astype(np.int64)
    reach = rng.integers(1, _WIDEST + 1, len(places))
    rows = read[np.array([places, places - reach, places + reach])]
    inputs = np.nan_to_num(around.filled[columns[:_INPUTS]].take(rows, axis=1))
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
