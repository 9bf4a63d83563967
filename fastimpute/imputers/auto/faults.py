"""Spikes and steps that one sensor shows and its likes do not. The models never see them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastimpute.imputers.auto.neighbours import correlations
from fastimpute.kernels.columns import ColumnSummary, largest_jumps, summarise
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.tracking import WITNESS_SHARE
from fastimpute.tables.gaps import interpolated

_WITNESSES = 3
_REACH = 4  # readings on each side of a spike that give its level
_MOST_STEPS = 5
_FEWEST_READINGS = 30


class Step(NamedTuple):
    """The sensor's level rose by `size` between two rows."""

    before: int
    after: int
    size: float


class Faults(NamedTuple):
    """A sensor's spikes and steps. Its levels are moved to match the one at `anchor`."""

    spikes: Ints
    steps: list[Step]
    anchor: int

    def shifts(self, rows: Ints) -> tuple[Floats, Floats]:
        """The level of these rows above the anchor's, and its variance inside a step's gap."""
        shift, variance = np.zeros((2, len(rows)))
        for before, after, size in self.steps:
            passed = np.clip((rows - before) / (after - before), 0, 1)
            shift += size * (passed - (self.anchor >= after))
            variance += size**2 * (passed > 0) * (passed < 1) * np.maximum(passed, 1 - passed) ** 2
        return shift, variance / 3


class Cleaned(NamedTuple):
    """Rows without their faults, in the screen's units. `summary` is of all but the spikes."""

    values: Floats
    faults: dict[int, Faults]
    summary: ColumnSummary


@dataclass
class Screen:
    """A jump past a sensor's `limit` is a fault unless its `witnesses` jump too.

    Faults distort a sensor's mean and SD, so it is standardised again by `center` and `scale`.
    """

    limit: Floats
    witnesses: Ints
    center: Floats
    scale: Floats

    def clean(self, values: Floats, t: Floats, anchor: int, learn: bool = False) -> Cleaned:
        """Blank the spikes, and level the steps to match row `anchor`."""
        found = {}
        for j in np.flatnonzero(largest_jumps(values) > self.limit).tolist():
            rows = np.flatnonzero(~np.isnan(values[:, j]))
            spikes = self._spikes(values, t, j, rows) if len(rows) > 2 * _REACH else rows[:0]
            steps = self._steps(values, t, j, np.delete(rows, np.searchsorted(rows, spikes)))
            if len(spikes) or steps:
                found[j] = Faults(spikes, steps, anchor)
        changed = found.keys() | set(np.flatnonzero(self.scale != 1).tolist())
        values = values.copy() if changed else values
        for j, faults in found.items():
            values[faults.spikes, j] = np.nan
        summary = summarise(values)
        for j in changed:
            y = values[:, j] - (found[j].shifts(np.arange(len(values)))[0] if j in found else 0)
            if learn:
                self.center[j], self.scale[j] = np.nanmean(y), max(np.nanstd(y), 1e-12)
            values[:, j] = (y - self.center[j]) / self.scale[j]
        return Cleaned(values, found, summary)

    def _confirmed(self, values: Floats, j: int, rows: Ints, others: Ints) -> Bools:
        """Whether most witnesses that were read changed between each row and its `others`."""
        witnesses = self.witnesses[j]
        change = np.abs(
            values[rows[:, None, None], witnesses] - values[others[..., None], witnesses]
        )
        jumped = (change > WITNESS_SHARE * self.limit[witnesses]).mean(axis=1) >= 0.5
        read = ~np.isnan(change).all(axis=1)
        return np.asarray(2 * jumped.sum(axis=1) > read.sum(axis=1))

    def _spikes(self, values: Floats, t: Floats, j: int, rows: Ints) -> Ints:
        y, size = values[rows, j], 2 * _REACH + 1
        jumps = np.flatnonzero(np.abs(np.diff(y)) > self.limit[j])
        near = np.unique(np.clip(jumps[:, None] + np.arange(-1, 3), 0, len(y) - 1))
        window = np.clip(near - _REACH, 0, len(y) - size)[:, None] + np.arange(size)
        level = np.median(y[window], axis=1)
        scatter = np.median(np.abs(y[window] - level[:, None]), axis=1)
        stretch = np.ptp(t[rows[window]], axis=1) / (2 * _REACH * np.median(np.diff(t[rows])))
        limit = np.maximum(self.limit[j] * np.sqrt(np.maximum(stretch, 1)), 8 * scatter)
        far = np.abs(y[near] - level) > limit
        suspects = rows[near[far]]
        return np.asarray(suspects[~self._confirmed(values, j, suspects, rows[window[far]])])

    def _steps(self, values: Floats, t: Floats, j: int, rows: Ints) -> list[Step]:
        if len(rows) <= 2 * _REACH:
            return []
        y, waits = values[rows, j], np.diff(t[rows])
        jumps = 1 + np.flatnonzero(
            np.abs(np.diff(y)) > self.limit[j] * (waits / np.median(waits)) ** 0.75
        )
        jumps = jumps[~self._confirmed(values, j, rows[jumps], rows[jumps - 1, None])]
        if len(jumps) > _MOST_STEPS:  # jumping is how this sensor behaves
            return []
        steps, levelled = [], y.copy()
        for k in jumps[(jumps >= _REACH) & (jumps <= len(y) - _REACH)]:
            size = y[k : k + 2].mean() - y[k - 2 : k].mean()
            lasting = np.median(y[k : k + 30]) - np.median(y[max(k - 30, 0) : k])
            if abs(size) > self.limit[j] and lasting / size > 0.7:
                steps.append(Step(int(rows[k - 1]), int(rows[k]), float(size)))
                levelled[k:] -= size
        return steps if levelled.std() < 1.1 * y.std() else []


def _quantiles(values: Floats, *shares: float) -> Floats:
    """Per column, over its numbers; NaN for a column with too few."""
    ordered, counts = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0)
    places = (np.array(shares)[:, None] * np.maximum(counts - 1, 0)).astype(np.int64)
    return np.where(counts >= _FEWEST_READINGS, np.take_along_axis(ordered, places, 0), np.nan)


def learn_screen(values: Floats, t: Floats, watched: Bools) -> Screen:
    """Set the limits from some rows: far beyond the usual change, and half the usual spread."""
    rows, sensors = np.arange(len(values))[:, None], np.arange(values.shape[1])
    latest = np.maximum.accumulate(np.where(np.isnan(values), 0, rows), axis=0)
    changes = np.abs(values[1:] - values[latest[:-1], sensors])
    changes[changes < 1e-6 * np.abs(values[1:])] = np.nan  # dry days say nothing of rain's size
    low, high = _quantiles(values, 0.05, 0.95)
    limit = np.maximum(8 * _quantiles(changes, 0.9)[0], (high - low) / 6.6)
    tamed = np.nan_to_num(interpolated(np.fmin(np.fmax(values, low), high) + 0 * values, t))
    likeness = np.abs(correlations(tamed)) + np.abs(correlations(np.diff(tamed, axis=0)))
    np.fill_diagonal(likeness, -1)
    count = min(_WITNESSES, len(sensors) - 1)
    witnesses = np.argpartition(-likeness, count, axis=1)[:, :count]
    limit = np.where(watched & (limit > 0), limit, np.inf)
    return Screen(limit, np.sort(witnesses, axis=1), np.zeros(len(limit)), np.ones(len(limit)))
