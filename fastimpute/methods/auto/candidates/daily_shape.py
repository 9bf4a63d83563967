"""The shape of the day, for counts and demand whose days are of a few kinds.

A sensor's days are the rows, and its times of day the columns, of a normal model of low rank. The
leading components are the ways in which whole days differ, such as workdays from holidays. The
readings of a day tell its kind, and so the shape across a gap in it.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fastimpute.kernels.policy import Floats, Ints
from fastimpute.methods.auto.candidates.base import Candidate, Prediction, Workspace, rough_sensors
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
    rank = _FEWEST_COMPONENTS + 1
    # The components fit part of the noise too, and with few days a large part.
    left = _components(days, rank)[1].mean() / (1 - (rank + 1) / len(days))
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
    filled[np.isnan(days)] = normal_fills(model, days)[0]
    return filled


def learn_shape(days: Floats, filled: Floats) -> Normal:
    """`days` has NaN in its gaps, and `filled` has a first guess in them."""
    for _ in range(_ROUNDS):
        filled = shape_fills(_normal(filled), days)
    return _normal(filled)


_FEWEST_SLOTS, _MOST_SLOTS, _FEWEST_DAYS = 12, 144, 14
_LEAST_ROUGHNESS = 0.02  # a smoother sensor has no sharp shape, and is not probed


def _slots(work: Workspace) -> int:
    """The rows of a day, or 0 unless they are a whole number that suits the model."""
    if work.layout is None or work.table.axis.kind != "time":
        return 0
    slots = 1 / work.layout.clock.step
    whole = abs(slots - round(slots)) < 1e-3 and _FEWEST_SLOTS <= round(slots) <= _MOST_SLOTS
    return round(slots) if whole else 0


@dataclass
class DailyShape(Candidate):
    prior = 0.3

    slots: int
    by_column: dict[int, Normal]

    @classmethod
    def applies(cls, work: Workspace) -> bool:
        fewest_rows = _FEWEST_DAYS * _slots(work)
        return work.effort != "fast" and 0 < fewest_rows <= len(work.table.values)

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self | None:
        table = work.table
        slots = previous.slots if previous else _slots(work)
        by_column = {}
        if not slots:
            return None
        days, filled = Days.of(table.axis.local, slots), table.values.copy()
        filled[table.gaps] = work.consensus()
        for j in previous.by_column if previous else rough_sensors(work, _LEAST_ROUGHNESS):
            readings, first = days.matrix(table.values[:, j]), days.matrix(filled[:, j])
            kept = (np.isnan(readings).mean(axis=1) < 0.5) & ~np.isnan(first).any(axis=1)
            if kept.sum() >= _FEWEST_DAYS / 2 and (previous or has_sharp_shape(first[kept])):
                by_column[j] = learn_shape(readings[kept], first[kept])
        return cls(slots, by_column) if by_column else None

    def predict(self, work: Workspace) -> Prediction:
        table, mean = work.table, np.full(len(work.table.gaps[0]), np.nan)
        if table.axis.kind == "time":
            days = Days.of(table.axis.local, self.slots)
            for j, model in self.by_column.items():
                if not len(rows := table.gaps[0][cells := work.by_column[j]]):
                    continue
                filled = shape_fills(model, days.matrix(table.values[:, j]))
                mean[cells] = filled[days.day[rows], days.slot[rows]]
        return Prediction(mean)
