"""A sensor's days as rows and its times of day as columns, under a normal model of low rank.

The leading components are the ways in which whole days differ, such as workdays from holidays. The
readings of a day tell its kind, and so the shape across a gap in it.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints
from fastimpute.methods.normal import Normal, normal_fills

MARGIN = 3  # slots of the days before and after
_DAYS_A_COMPONENT, _FEWEST_COMPONENTS, _MOST_COMPONENTS = 10, 2, 6
# The remainder is this much larger on days that were not fitted. Most of it is noise, and the rest
# lasts for this share of a day.
_UNSEEN, _NOISE, _MEMORY = 3.0, 0.7, 0.1
_ROUNDS = 2
_LEAST_VARIANCE = 1e-4


class Days(NamedTuple):
    """`rows` (days, slots + 2 MARGIN) has a table's row or -1; each row is at its `day`, `slot`."""

    rows: Ints
    day: Ints
    slot: Ints

    @classmethod
    def of(cls, local: Floats, slots: int) -> "Days":
        """From the dates in days by the wall clock, for days of so many `slots`."""
        counted = np.maximum.accumulate(np.floor(local * slots + 0.25).astype(np.int64))
        dates, day = np.unique(counted // slots, return_inverse=True)
        wanted = dates[:, None] * slots + np.arange(-MARGIN, slots + MARGIN)
        rows = np.minimum(counted.searchsorted(wanted), len(local) - 1)
        return cls(np.where(counted[rows] == wanted, rows, -1), day, counted % slots + MARGIN)

    def matrix(self, y: Floats) -> Floats:
        return np.append(y, np.nan)[self.rows]


def _components(days: Floats, rank: int) -> tuple[Floats, Floats]:
    """The covariance of the leading components, and the variance that they leave in each slot."""
    covariance = np.cov(days.T, bias=True)
    sizes, directions = np.linalg.eigh(covariance)
    leading = directions[:, -rank:] * sizes[-rank:] @ directions[:, -rank:].T
    return leading, np.maximum((covariance - leading).diagonal(), 0)


def has_sharp_shape(days: Floats) -> bool:
    """Whether a few kinds of day explain most of the series, and more than a short line does."""
    bends = days[:, 2:-2] - (days[:, :-4] + days[:, 4:]) / 2
    left = _components(days, _FEWEST_COMPONENTS + 1)[1].mean()
    return bool(left < min(np.square(bends).mean() / 2, days.var() / 5))


def _normal(days: Floats) -> Normal:
    rank = np.clip(len(days) // _DAYS_A_COMPONENT, _FEWEST_COMPONENTS, _MOST_COMPONENTS)
    (leading, left), slots = _components(days, rank), np.arange(days.shape[1])
    sd = np.sqrt(_UNSEEN * (left + left.mean()) + _LEAST_VARIANCE)
    lasting = np.exp(-np.abs(slots - slots[:, None]) / (_MEMORY * len(slots)))
    covariance = leading + np.outer(sd, sd) * (_NOISE * np.eye(len(sd)) + (1 - _NOISE) * lasting)
    return Normal(days.mean(axis=0), covariance, np.linalg.inv(covariance), 0.0, 0 * sd, True)


def shape_fills(model: Normal, days: Floats) -> Floats:
    """The days with their gaps filled."""
    filled = days.copy()
    filled[np.isnan(days)] = normal_fills(model, days, 1)[0]
    return filled


def learn_shape(days: Floats, filled: Floats) -> Normal:
    """`days` has NaN in its gaps, and `filled` has a first guess in them."""
    for _ in range(_ROUNDS):
        filled = shape_fills(_normal(filled), days)
    return _normal(filled)
