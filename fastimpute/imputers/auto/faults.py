"""Spikes and steps that one sensor shows and its likes do not. The models never see them."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastimpute.imputers.auto.neighbours import correlations
from fastimpute.kernels.columns import ColumnSummary, copy_of, largest_jumps, summarise
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.series.streaming import WITNESS_SHARE
from fastimpute.tables.axis import Axis
from fastimpute.tables.gaps import interpolated

_WITNESSES = 3
_REACH = 4  # readings on each side of a spike that give its level
_MOST_STEPS = 5
_LASTING = 30  # readings; a shorter change of level is a burst, not a step
_FEWEST_READINGS = 30


class Step(NamedTuple):
    """The level rose by `size` between two times. With `past`, the models know the later level.

    If no witness could tell whether it was real, they are all `blind`.
    """

    before: float
    after: float
    size: float
    past: bool
    blind: list[int]


class Faults(NamedTuple):
    """A sensor's spikes, by row, and its steps."""

    spikes: Ints
    steps: list[Step]

    def shifts(self, t: Floats) -> tuple[Floats, Floats]:
        """How far the level is above the one the models know, and its variance inside a step."""
        shift, variance = np.zeros((2, len(t)))
        for before, after, size, past, _ in self.steps:
            passed = np.clip((t - before) / (after - before), 0, 1)
            shift += size * (passed - past)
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
    `steps` are those of the fit, for rows on the same axis.
    """

    limit: Floats
    witnesses: Ints
    center: Floats
    scale: Floats
    steps: dict[int, list[Step]]

    def clean(self, values: Floats, axis: Axis, anchor: int, learn: bool = False) -> Cleaned:
        """Blank the spikes, and level the steps to match row `anchor`."""
        t, known = axis.at, {} if axis.kind == "rows" else self.steps
        found = {j: Faults(np.empty(0, np.int64), steps) for j, steps in known.items()}
        shields: dict[int, tuple[Ints, Floats]] = {}
        for j in np.flatnonzero(largest_jumps(values) > self.limit).tolist():
            y = values[:, j] - (found[j].shifts(t)[0] if j in found else 0)
            rows = np.flatnonzero(~np.isnan(y))
            if len(rows) <= 2 * _REACH:
                continue
            wild, shared, level = self._spikes(values, j, y[rows], t[rows], rows)
            shields[j] = _shields(rows, shared, level + (values[:, j] - y)[rows[shared]])
            wild[~wild] = self._bursts(values, j, y[rows[~wild]], rows[~wild])
            steps = self._steps(values, j, y[rows[~wild]], t, rows[~wild], anchor)
            if wild.any() or steps or len(shields[j][0]):
                found[j] = Faults(rows[wild], known.get(j, []) + steps)
        changed = found.keys() | set(np.flatnonzero(self.scale != 1).tolist())
        values = copy_of(values) if changed else values
        for j, faults in found.items():
            values[faults.spikes, j] = np.nan
            if j in shields:
                values[shields[j][0], j] = shields[j][1]
        summary = summarise(values)
        for j in changed:
            y = values[:, j] - (found[j].shifts(t)[0] if j in found else 0)
            if learn:
                self.center[j], self.scale[j] = np.nanmean(y), np.nanstd(y) + 1e-12
            values[:, j] = (y - self.center[j]) / self.scale[j]
        if learn and axis.kind != "rows":
            self.steps = {j: faults.steps for j, faults in found.items() if faults.steps}
        return Cleaned(values, found, summary)

    def _votes(self, values: Floats, j: int, rows: Ints, others: Ints) -> tuple[Ints, Ints]:
        """How many witnesses changed between each row and its `others`, and how many did not."""
        witnesses = self.witnesses[j]
        here, there = values[rows[:, None, None], witnesses], values[others[..., None], witnesses]
        change, least = np.abs(here - there), WITNESS_SHARE * self.limit[witnesses]
        lead = np.sum(change > least, axis=1) - np.sum(change <= least, axis=1)
        return np.sum(lead > 0, axis=1), np.sum(lead < 0, axis=1)

    def _spikes(
        self, values: Floats, j: int, y: Floats, t: Floats, rows: Ints
    ) -> tuple[Bools, Ints, Floats]:
        """Which of the readings y lie far from the median of those around them, on their own.

        Also returns where those lie that the witnesses share, and the median around each.
        """
        size, jumps = 2 * _REACH + 1, np.flatnonzero(np.abs(np.diff(y)) > self.limit[j])
        near = np.unique(np.clip(jumps[:, None] + np.arange(-1, 3), 0, len(y) - 1))
        window = np.clip(near - _REACH, 0, len(y) - size)[:, None] + np.arange(size)
        level = np.median(y[window], axis=1)
        scatter = np.median(np.abs(y[window] - level[:, None]), axis=1)
        stretch = np.ptp(t[window], axis=1) / (2 * _REACH * np.median(np.diff(t)))
        limit = np.maximum(self.limit[j] * np.sqrt(np.maximum(stretch, 1)), 8 * scatter)
        real, lone = self._votes(values, j, rows[near], rows[window])
        wild = np.zeros(len(y), bool)
        far = np.abs(y[near] - level) > limit
        wild[near], shared = far & (real <= lone), far & (real > lone)
        return wild, near[shared], level[shared]

    def _bursts(self, values: Floats, j: int, y: Floats, rows: Ints) -> Bools:
        """Which readings lie between a huge jump and the one that soon undoes it."""
        change, wild = np.diff(y), np.zeros(len(y), bool)
        jumps = np.flatnonzero(np.abs(change) > 3 * self.limit[j])
        real, lone = self._votes(values, j, rows[jumps + 1], rows[jumps, None])
        jumps = jumps[real <= lone]
        for up, down in itertools.pairwise(jumps if len(jumps) <= 4 * _MOST_STEPS else ()):
            if down - up <= _LASTING and abs(y[down + 1] - y[up]) < 0.2 * abs(change[up]):
                wild[up + 1 : down + 1] |= not wild[up]
        return wild

    def _steps(
        self, values: Floats, j: int, y: Floats, t: Floats, rows: Ints, anchor: int
    ) -> list[Step]:
        waits = np.diff(t[rows])
        limit = self.limit[j] * (waits / np.median(waits)) ** 0.75
        jumps = 1 + np.flatnonzero(np.abs(np.diff(y)) > limit)
        real, lone = self._votes(values, j, rows[jumps], rows[jumps - 1, None])
        if np.count_nonzero(real <= lone) > _MOST_STEPS:  # jumping is how this sensor behaves
            return []
        steps, levelled = [], y.copy()
        for k, votes in zip(jumps[real <= lone], lone[real <= lone], strict=True):
            if not _REACH <= k <= len(y) - _REACH:
                continue
            size = y[k : k + 2].mean() - y[k - 2 : k].mean()
            lasting = np.median(y[k : k + _LASTING]) - np.median(y[max(k - _LASTING, 0) : k])
            if abs(size) <= self.limit[j] or lasting / size < 0.7:
                continue
            if self._kept_share(values, j, levelled, rows, k, size) < 0.5:
                continue
            followed = {} if votes else self._followers(values, j, rows[k], size)
            if 2 * sum(followed.values()) < max(len(followed), 1):
                blind = [] if votes or followed else self.witnesses[j].tolist()
                before, after, past = float(t[rows[k - 1]]), float(t[rows[k]]), anchor >= rows[k]
                steps.append(Step(before, after, float(size), bool(past), blind))
                levelled[k:] -= size
        return steps

    def _kept_share(
        self, values: Floats, j: int, y: Floats, rows: Ints, k: int, size: float
    ) -> float:
        """How much of the jump before reading k stays for good, beside a trend and the witnesses.

        A thaw or a flood lifts a sensor at once too, but it falls back into line.
        """
        sides = np.split(np.arange(len(y)), [k])
        some = np.concatenate([side[:: len(side) // 1000 + 1] for side in sides])
        others = values[rows[some, None], self.witnesses[j]]
        others = others[:, np.isnan(others).mean(axis=0) < 0.3]
        terms = np.column_stack([some >= k, np.ones(len(some)), some / len(y), others])
        read = ~np.isnan(terms).any(axis=1)
        if np.ptp(terms[read, 0] if read.any() else [0]) == 0:
            terms, read = terms[:, :3], np.ones(len(some), bool)
        return float(np.linalg.lstsq(terms[read], y[some[read]])[0][0] / size)

    def _followers(self, values: Floats, j: int, row: int, size: float) -> dict[int, bool]:
        """For a step while all witnesses were down: whether each that came back had moved too."""
        followed = {}
        for k in self.witnesses[j].tolist():
            before, after = (part[~np.isnan(part)] for part in np.split(values[:, k], [row]))
            if len(before) and len(after):
                followed[k] = bool(abs(after[0] - before[-1]) > abs(size) / 2)
        return followed


def _shields(rows: Ints, spikes: Ints, levels: Floats) -> tuple[Ints, Floats]:
    """Stand-in readings between shared spikes and long gaps, which a spike would otherwise tilt."""
    room = np.diff(rows, prepend=rows[0], append=rows[-1]) > 2 * _REACH * np.median(np.diff(rows))
    before, after = room[spikes], room[spikes + 1]
    places = np.append(rows[spikes[before]] - 1, rows[spikes[after]] + 1)
    return places, np.append(levels[before], levels[after])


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
    return Screen(limit, np.sort(witnesses, axis=1), np.zeros(len(limit)), np.ones(len(limit)), {})
