"""A mixture of normals with full covariances, fitted to incomplete rows by EM.

Within a component, each label is independent of the other columns. There are many small components
with a weak prior: one such mixture overfits, but the mean of a few follows curves and clusters.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.mixtures.components import Components, lanes
from fastimpute.kernels.mixtures.em import Sums, expected_sums, inverses
from fastimpute.kernels.policy import Floats, Ints, as_array
from fastimpute.kernels.simd.lanes import DOUBLES

MOST_NUMBERS = 64  # beyond which a determinant could underflow
_FARTHEST = 1e6  # standard deviations; it keeps every distance finite
_LEAST_VARIANCE = 1e-4
# The prior of a component is worth these rows. Its spread is mostly that within the components.
_PRIOR_ROWS, _PRIOR_LABELS, _PRIOR_WEIGHT, _WITHIN = 0.5, 2.0, 0.1, 0.9
_FULL_ROUND = 3  # between these, a row is compared only with the components that were near it


class Rows(NamedTuple):
    """Standardised `numbers` with NaN for gaps, and `classes` with `starts` as in `Components`."""

    numbers: Floats
    classes: Ints
    starts: Ints

    @classmethod
    def of(cls, numbers: Floats, labels: Floats, starts: Ints) -> "Rows":
        # The kernel indexes by these, so they stay in range whatever a model file said.
        classes = np.where(labels == labels, np.minimum(labels + starts[:-1], starts[1:] - 1), -1)
        within = np.minimum(np.maximum(numbers, -_FARTHEST), _FARTHEST)
        return cls(as_array(within), as_array(classes, np.int64), starts)

    def usual_chances(self) -> Floats:
        """(classes, 1)"""
        counts = np.bincount(self.classes[self.classes >= 0], minlength=self.starts[-1])
        return self.shares(as_array(counts[None, :, None] + 0.5))[0]

    def shares(self, counts: Floats) -> Floats:
        """Counts (blocks, classes, lanes), divided by their label's total."""
        totals = np.add.reduceat(counts, self.starts[:-1], axis=1)
        return np.asarray(counts / np.repeat(totals, np.diff(self.starts), axis=1))


def _components(
    weight: Floats, mean: Floats, covariance: Floats, chances: Floats, starts: Ints
) -> Components:
    precision, determinant = inverses(
        covariance + _LEAST_VARIANCE * np.eye(mean.shape[1])[..., None]
    )
    height = np.log2(weight) - np.log2(determinant) / 2
    return Components(as_array(mean), precision, height, as_array(np.log2(chances)), starts)


def first_guess(rows: Rows, centres: Floats, pooled: Floats) -> Components:
    """Components as wide as the whole table, at `centres` (a multiple of `DOUBLES`, numbers)."""
    blocks, p = len(centres) // DOUBLES, len(pooled)
    mean = centres.reshape(blocks, DOUBLES, p).transpose(0, 2, 1)
    covariance = lanes(blocks, p, p) + pooled[..., None]
    chances = lanes(blocks, rows.starts[-1]) + rows.usual_chances()
    return _components(lanes(blocks) + 1, mean, covariance, chances, rows.starts)


def _maximise(
    model: Components, sums: Sums, rows: Rows, pooled: Floats, usual: Floats
) -> Components:
    n, first, second, counts = sums
    shift = first / (n[:, None] + 1e-3)
    scatter = second - shift[:, :, None] * first[:, None]
    spread = (1 - _WITHIN) * pooled + _WITHIN * scatter.sum(axis=(0, 3)) / n.sum()
    covariance = (scatter + _PRIOR_ROWS * spread[..., None]) / (n + _PRIOR_ROWS)[:, None, None]
    chances = rows.shares(counts + _PRIOR_LABELS * usual)
    return _components(n + _PRIOR_WEIGHT, model.mean + shift, covariance, chances, rows.starts)


def improve(model: Components, rows: Rows, pooled: Floats, rounds: int) -> Components:
    """Take `rounds` steps of EM. `pooled` is the covariance of the whole table."""
    # Rows with as many gaps go together, so that the kernel's loops are predictable.
    order = np.argsort(np.isnan(rows.numbers).sum(axis=1), kind="stable")
    numbers, classes, usual = rows.numbers[order], rows.classes[order], rows.usual_chances()
    near = np.ones((len(order), len(model.mean)), bool)
    for step in range(rounds):
        near |= step % _FULL_ROUND == 0
        model = _maximise(model, expected_sums(model, numbers, classes, near), rows, pooled, usual)
    return model
