"""Predictive mean matching: a gap is drawn from the readings that were predicted most alike.

Draws are then values that really occur. A forest alone flattens straight-line relations, which
would bias every pooled slope, so readings are regressed on its prediction and on the other columns.
Each imputation draws the coefficients from their posterior, which makes the imputations proper.
"""

from typing import Annotated, NamedTuple

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.trees.splits import Indices, Singles
from fastimpute.models.forest import Forest

_CANDIDATES = 6
_ROWS_PER_SLOPE = 4
_RIDGE = 1e-4
_SWEEPS = 4
_COMMON_VALUE = 0.1  # a value with this share of the readings, such as no rain, is not moved


class Donors(NamedTuple):
    """Readings in the order of their out-of-bag predictions.

    A gap's prediction, on the same scale, is `share` · forest + `slopes` · row.
    """

    share: float
    slopes: Annotated[Floats, "columns"]
    predicted: Annotated[Floats, "donors"]
    actual: Annotated[Floats, "donors"]

    def draw(self, forest: Floats, X: Singles, rng: np.random.Generator) -> Floats:
        """A reading for each row of X (columns, rows), for which the forest predicts `forest`."""
        wanted, count = self.share * forest + self.slopes @ X, min(_CANDIDATES, len(self.actual))
        first, last = (self.predicted.searchsorted(wanted, side) for side in ("left", "right"))
        start = (rng.integers(first, last + 1) - count // 2).clip(0, len(self.actual) - count)
        chosen = start + rng.integers(count, size=len(wanted))
        # Where donors are few they are predicted less alike, so only their residual is taken.
        readings, own = np.sort(self.actual), self.actual[chosen]
        moved = own + wanted - self.predicted[chosen]
        nearest = readings[((readings[1:] + readings[:-1]) / 2).searchsorted(moved)]
        equal = readings.searchsorted(own, "right") - readings.searchsorted(own)
        return np.where(equal > _COMMON_VALUE * len(readings) + _CANDIDATES, own, nearest)


class OutOfBag(NamedTuple):
    """Some of a column's readings, and which trees (trees, rows) did not learn from each."""

    rows: Indices
    readings: Floats
    unseen: Bools


def learn_donors(
    forest: Floats, X: Singles, y: Floats, inputs: Ints, rng: np.random.Generator | None = None
) -> Donors:
    """For the readings y in the rows X (columns, rows), with their out-of-bag predictions `forest`.

    The columns `inputs` get slopes if rows are plenty. With `rng`, gaps are predicted by a draw of
    the coefficients, and the donors are resampled, which stands for the forest's own uncertainty.
    """
    n = len(y)
    inputs = inputs if _ROWS_PER_SLOPE * len(inputs) <= n else inputs[:0]
    design = np.vstack([np.ones(n), forest, X[inputs]])
    # The ridge draws the coefficients toward the forest alone.
    root = np.linalg.inv(np.linalg.cholesky(design @ design.T + _RIDGE * n * np.eye(len(design))))
    coef = root.T @ (root @ (design @ (y - forest)))
    coef[1] += 1
    predicted = coef @ design
    ranked = predicted.argsort(kind="stable")
    if rng is not None:
        variance = np.sum((y - predicted) ** 2) / rng.chisquare(max(n - len(coef), 1))
        coef += np.sqrt(variance) * rng.standard_normal(len(coef)) @ root
        ranked = ranked[np.sort(rng.integers(n, size=n))]
    slopes = np.zeros(len(X))
    slopes[inputs] = coef[2:]
    return Donors(float(coef[1]), slopes, predicted[ranked] - coef[0], y[ranked])


def draw_column(
    forest: Forest, donors: Donors | None, X: Singles, rows: Indices, rng: np.random.Generator
) -> np.ndarray:
    """Numbers from readings that were predicted alike, or without donors a random tree's answer."""
    answers = forest.answers(X, rows)
    if donors is None:
        return np.asarray(answers[rng.integers(len(answers), size=len(rows)), range(len(rows))])
    return donors.draw(answers.mean(axis=0, dtype=np.float64), X[:, rows], rng)


def redraw_donors(
    forests: list[Forest],
    X: Singles,
    gaps: list[tuple[int, Indices]],
    out_of_bag: dict[int, OutOfBag],
    rng: np.random.Generator,
) -> list[Donors | None]:
    """One imputation's donors, by chained equations: learn a column's, draw its `gaps`, and go on.

    Best fills would not do as inputs: they know the column, which then looks easier than it is.
    """
    donors: list[Donors | None] = [None] * len(X)
    numbers, incomplete = np.array([*out_of_bag], np.int64), [gap for gap in gaps if len(gap[1])]
    for j, rows in incomplete * (_SWEEPS - 1) + gaps:
        if j in out_of_bag:
            read, y, unseen = out_of_bag[j]
            predicted = (forests[j].answers(X, read) * unseen).sum(axis=0) / unseen.sum(axis=0)
            donors[j] = learn_donors(predicted, X[:, read], y, numbers[numbers != j], rng)
        X[j, rows] = draw_column(forests[j], donors[j], X, rows, rng)
    return donors
