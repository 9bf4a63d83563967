"""A forest's errors on readings that it did not see, and draws by predictive mean matching.

A score is an error divided by the disagreement of the trees at that row, so that bounds are wide
where the trees are unsure.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from fastimpute.kernels.forest import Indices, Task
from fastimpute.kernels.policy import Bools, Floats, Ints, Singles
from fastimpute.kernels.threads import ThreadPool
from fastimpute.methods.missforest.forest import Forest, grow_forest, vote_shares

_BLOCKS = 5
_FEWEST_IN_A_BLOCK = 8
# A few trees can agree by chance, so this share of the usual disagreement is always added.
_FLOOR = 0.2
_NONE = np.empty(0)


class Errors(NamedTuple):
    """`error` is the out-of-bag RMSE, or for labels the share that is wrong.

    `near` holds the sorted scores of the out-of-bag rows, and `far` those of readings held out in
    whole blocks, if that was measured.
    """

    error: float
    floor: float = 0.0
    near: Floats = _NONE
    far: Floats = _NONE


def errors_out_of_bag(answers: Singles, unseen: Bools, y: Singles, n_labels: int) -> Errors:
    """Score the `answers` (trees, rows) for y, from the trees to which each row was `unseen`."""
    if not len(y):
        return Errors(np.nan)
    if n_labels:
        return Errors(float(np.mean(vote_shares(answers, n_labels, unseen).argmax(axis=1) != y)))
    misses, counts = (answers - y) * unseen, np.count_nonzero(unseen, axis=0)
    miss = misses.sum(axis=0).astype(np.float64) / counts
    variance = np.maximum(np.einsum("tr,tr->r", misses, misses) / counts - miss**2, 0)
    mse = float(miss @ miss) / len(y)
    floor = _FLOOR * max(float(variance.mean()), 0.5 * mse, 1e-12)
    return Errors(mse**0.5, floor, np.sort(np.abs(miss) / np.sqrt(variance + floor)))


def errors_in_blocks(
    errors: Errors, task: Task, n_labels: Ints, seeds: Ints, probes: Indices, pool: ThreadPool
) -> Errors:
    """Add `far`. In a series, an out-of-bag row has close rows in the bag, unlike a long gap."""
    if len(probes) < _BLOCKS * _FEWEST_IN_A_BLOCK:
        return errors
    scores, seeds = [], seeds[: max(len(seeds) // _BLOCKS, 10)]
    for block in np.array_split(probes, _BLOCKS):
        rest = task.training[(task.training < block[0]) | (task.training > block[-1])]
        answers = grow_forest(task._replace(training=rest), n_labels, seeds, pool, block)[1]
        miss = answers.mean(axis=0) - task.y[block]
        scores.append(np.abs(miss) / np.sqrt(answers.var(axis=0) + errors.floor))
    return errors._replace(far=np.sort(np.concatenate(scores)).astype(np.float64))


def _quantile(scores: Floats, level: float) -> float:
    """The score that a new one stays below with probability `level`."""
    n = len(scores)
    rank = level * (n + 1)
    if rank <= n:
        return float(np.interp(rank, np.arange(n + 1), np.append(0, scores)))
    if not n:
        return np.nan
    from scipy.special import stdtrit

    # Too few scores for an empirical quantile, so Student's t stands in.
    return float(max(scores[-1], stdtrit(n, 0.5 + level / 2) * np.sqrt(np.mean(scores**2))))


def margins(errors: Errors, variance: Floats, remoteness: Floats, level: float) -> Floats:
    """Half-widths of bounds, where the trees differ by `variance`.

    `remoteness` runs from 0 for a gap among the readings learnt from to 1 for one far from them.
    """
    near = _quantile(errors.near, level)
    far = max(near, _quantile(errors.far, level)) if len(errors.far) else near
    return np.asarray((near + remoteness * (far - near)) * np.sqrt(variance + errors.floor))


# Predictive mean matching: a gap is drawn from the readings that were predicted most alike.
# Draws are then values that really occur. A forest alone flattens straight-line relations, which
# would bias every pooled slope, so readings are regressed on its prediction and on the other
# columns. Each imputation draws the coefficients from their posterior, which makes it proper.
_CANDIDATES = 6
_ROWS_PER_SLOPE = 4
_RIDGE = 1e-4
_COMMON_VALUE = 0.1  # a value with this share of the readings, such as no rain, is not moved


class Donors(NamedTuple):
    """Readings in the order of their out-of-bag predictions.

    A gap's prediction, on the same scale, is `share` · forest + `slopes` · row.
    """

    share: float
    slopes: Floats
    predicted: Floats
    actual: Floats

    def draw(self, forest: Floats, X: Singles, rng: Generator) -> Floats:
        """A reading for each row of X (columns, rows), for which the forest predicts `forest`."""
        wanted = self.share * forest + self.slopes @ X
        count = min(_CANDIDATES, len(self.actual))
        first, last = (self.predicted.searchsorted(wanted, side) for side in ("left", "right"))
        start = (rng.integers(first, last + 1) - count // 2).clip(0, len(self.actual) - count)
        chosen = start + rng.integers(count, size=len(wanted))
        # Where donors are few they are predicted less alike, so only their residual is taken.
        readings, matched = np.sort(self.actual), self.actual[chosen]
        moved = matched + wanted - self.predicted[chosen]
        nearest = readings[((readings[1:] + readings[:-1]) / 2).searchsorted(moved)]
        equal = readings.searchsorted(matched, "right") - readings.searchsorted(matched)
        return np.where(equal > _COMMON_VALUE * len(readings) + _CANDIDATES, matched, nearest)


def learn_donors(forest: Floats, X: Singles, y: Floats, inputs: Ints, rng: Generator) -> Donors:
    """For the readings y in the rows X (columns, rows), with their out-of-bag predictions `forest`.

    The columns `inputs` get slopes if rows are plenty. Gaps are predicted by a draw of the
    coefficients, and the donors are resampled, which stands for the forest's own uncertainty.
    """
    n = len(y)
    inputs = inputs if _ROWS_PER_SLOPE * len(inputs) <= n else inputs[:0]
    design = np.vstack([np.ones(n), forest, X[inputs]])
    # The ridge draws the coefficients toward the forest alone.
    root = np.linalg.inv(np.linalg.cholesky(design @ design.T + _RIDGE * n * np.eye(len(design))))
    coef = root.T @ (root @ (design @ (y - forest)))
    coef[1] += 1
    predicted = coef @ design
    variance = np.sum((y - predicted) ** 2) / rng.chisquare(max(n - len(coef), 1))
    coef += np.sqrt(variance) * rng.standard_normal(len(coef)) @ root
    ranked = predicted.argsort(kind="stable")[np.sort(rng.integers(n, size=n))]
    slopes = np.zeros(len(X))
    slopes[inputs] = coef[2:]
    return Donors(float(coef[1]), slopes, predicted[ranked] - coef[0], y[ranked])


def draw_column(
    forest: Forest, donors: Donors | None, X: Singles, rows: Indices, rng: Generator
) -> np.ndarray:
    """Numbers from readings that were predicted alike, or without donors a random tree's answer."""
    answers = forest.answers(X, rows)
    if donors is None:
        return np.asarray(answers[rng.integers(len(answers), size=len(rows)), range(len(rows))])
    return donors.draw(answers.mean(axis=0, dtype=np.float64), X[:, rows], rng)
