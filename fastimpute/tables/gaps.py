"""Gap lengths, interpolation across gaps, and how far such interpolation errs."""

from datetime import timedelta
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.kernels.columns import draw_lines, gap_cells, gap_ends, semivariance
from fastimpute.kernels.policy import Floats, Ints, as_array
from fastimpute.messages import Message, Option
from fastimpute.tables.axis import SECONDS_PER_DAY, Axis

MaxGap = int | str | timedelta | np.timedelta64 | None

_ALIKE = np.log(1.3)  # intervals within this ratio keep one pace
STEADY = 8  # so many alike intervals in a row are a steady pace; random losses seldom give it
FEWEST_INTERVALS = 5  # fewer intervals than this show no pace
_MOST_SKIPPED = 20  # times the rows that there are; a mistyped year would skip millions
_HABIT = 3  # days or weeks that all skip the same time
_MONTH = 30.44


class Spans(NamedTuple):
    """Missing cells, and the rows of the readings before and after each (-1 for none)."""

    rows: Ints
    columns: Ints
    before: Ints
    after: Ints

    def take(self, which: Any) -> "Spans":
        return Spans(*(part[which] for part in self))

    def distances(self, at: Floats) -> tuple[Floats, Floats]:
        """How far back and ahead the readings are; infinite where there is none."""
        here = at[self.rows]
        return (
            np.where(self.before >= 0, here - at[self.before], np.inf),
            np.where(self.after >= 0, at[self.after] - here, np.inf),
        )


def spans_of(values: Floats) -> Spans:
    cells = gap_cells(values)
    return Spans(*cells, *gap_ends(*cells, values.shape))


class GapEnds(NamedTuple):
    """For each of some gaps, the readings at its `start` and `end`, and how far `back` and `ahead`
    they lie. Where there is none, the reading is NaN and the distance infinite."""

    start: Floats
    end: Floats
    back: Floats
    ahead: Floats

    def nearest(self) -> Floats:
        return np.where(self.back <= self.ahead, self.start, self.end)

    def line(self) -> Floats:
        """A straight line from start to end, or level with the only one of them."""
        between = self.start + _weight_of_next(self.back, self.ahead) * (self.end - self.start)
        return np.where(np.isnan(between), self.nearest(), between)


def _weight_of_next(back: Floats, ahead: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(back), 1.0, back / (back + ahead))


def interpolate(values: Floats, at: Floats, spans: Spans) -> Floats:
    """A straight line across each gap, level past the ends, and NaN in an empty column."""
    lines = np.empty(len(spans.rows))
    draw_lines(as_array(values), as_array(at), *spans, lines)
    return lines


def interpolated(values: Floats, at: Floats) -> Floats:
    """A copy of `values` (rows, columns) with its gaps interpolated."""
    spans, filled = spans_of(values), values.copy()
    filled[spans.rows, spans.columns] = interpolate(values, at, spans)
    return filled


class Variogram(NamedTuple):
    """Half the mean squared change of each column, (lags, columns), over distances `lags`."""

    lags: Floats
    gamma: Floats

    def at(self, distance: Floats, columns: Ints) -> Floats:
        place = np.interp(distance, self.lags, np.arange(len(self.lags)))
        low = place.astype(np.int64)
        below = self.gamma[low, columns]
        above = self.gamma[np.minimum(low + 1, len(self.lags) - 1), columns]
        return below + (place - low) * (above - below)

    def interpolation_variance(self, back: Floats, ahead: Floats, columns: Ints) -> Floats:
        """2(1-w)γ(a) + 2wγ(b) - 2w(1-w)γ(a+b), for readings a back and b ahead, w = a/(a+b)."""
        w = _weight_of_next(back, ahead)
        ends = (1 - w) * self.at(back, columns) + w * self.at(ahead, columns)
        # On smooth series the difference is all sampling noise, so part of `ends` stays.
        return 2 * np.maximum(ends - w * (1 - w) * self.at(back + ahead, columns), 0.15 * ends)


def variogram_of(values: Floats, axis: Axis, variance: Floats) -> Variogram:
    """Estimate a variogram that never falls, and ends at no less than the column's variance."""
    lags = 2 ** np.arange(max(len(values) // 2, 1).bit_length())
    gamma = np.vstack([semivariance(values, lags), variance])
    for k in reversed(range(len(lags))):  # sparse readings have no pairs at short lags
        gamma[k] = np.where(np.isnan(gamma[k]), gamma[k + 1], gamma[k])
    return Variogram(np.append(lags, 2 * lags[-1]) * axis.step, np.maximum.accumulate(gamma))


class GapLimit(NamedTuple):
    """The longest gap to fill. Two lost daily readings last two days."""

    rows: float = np.inf
    days: float = np.inf


def gap_limit(max_gap: MaxGap, kind: str) -> GapLimit:
    """Check `max_gap` against the kind of axis."""
    if max_gap is None:
        return GapLimit()
    if isinstance(max_gap, str) and max_gap.strip().isdigit():
        max_gap = int(max_gap)
    if isinstance(max_gap, str | timedelta | np.timedelta64):
        try:
            days = pd.Timedelta(max_gap).total_seconds() / SECONDS_PER_DAY
        except ValueError:
            days = np.nan
        if days > 0 and kind != "time":
            remedy = " needs dates on the axis. Give a number of rows."
            raise ValueError(Message(Option("max_gap", max_gap), remedy))
        if days > 0:
            return GapLimit(days=days)
    elif isinstance(max_gap, Integral) and max_gap >= 0:
        return GapLimit(rows=float(max_gap))
    refusal = f" must be a number of rows or a duration like '3D', not {max_gap!r}."
    raise ValueError(Message(Option("max_gap"), refusal))


class MaskRuns(NamedTuple):
    starts: np.ndarray
    lengths: np.ndarray


def runs_of(mask: np.ndarray) -> MaskRuns:
    """The runs of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return MaskRuns(edges[::2], edges[1::2] - edges[::2])


def paces(ticks: np.ndarray) -> np.ndarray:
    """For each interval between rising ticks, the interval that was usual then, or NaN."""
    steps = np.diff(ticks).astype(np.float64)
    pace = np.full(len(steps), np.nan)
    if len(steps) < FEWEST_INTERVALS:
        return pace
    starts, lengths = runs_of(np.abs(np.diff(np.log(steps))) < _ALIKE)
    starts, stops = (ends[lengths + 1 >= STEADY] for ends in (starts, starts + lengths + 1))
    steady = (ticks[stops] - ticks[starts]) / (stops - starts)
    changes = np.flatnonzero(np.abs(np.diff(np.log(steady))) >= _ALIKE)
    # Intervals between two paces take the slower one, so that no row is wrongly called absent.
    edges = np.where(steady[changes + 1] > steady[changes], stops[changes], starts[changes + 1])
    usual = [np.median(part) for part in np.split(steady if len(steady) else steps, changes + 1)]
    for (start, stop), step in zip(pairwise([0, *edges, len(steps)]), usual, strict=True):
        ratios = np.log(steps[start:stop] / step)
        is_slower = np.zeros(len(ratios), bool)  # such as visits, before a logger was put in
        for first, length in zip(*runs_of(ratios > 1), strict=True):
            is_slower[first : first + length] = length >= STEADY
        if (np.abs(ratios[~is_slower]) < _ALIKE).mean() >= (0.4 if len(steady) else 0.6):
            pace[start:stop] = np.where(is_slower, np.nan, step)
    return pace


def skipped_places(axis: Axis) -> tuple[Ints, Floats, Ints]:
    """The rows that an axis skips at its pace: the row before each, and its place. Last come the
    rows after which it skips too many to list."""
    counts, pace = np.zeros((2, len(axis.at)))
    for start, stop in pairwise(axis.starts.tolist()) if axis.is_real else ():
        steps = np.diff(axis.at[start:stop])
        if len(steps) and steps.max() > 1.5 * steps.min():
            pace[start : stop - 1] = usual = paces(axis.at[start:stop])
            counts[start : stop - 1] = np.nan_to_num(np.rint(steps / usual) - 1).clip(0)
    skips = np.flatnonzero(counts)
    skips = skips[np.argsort(counts[skips], kind="stable")]
    too_many = skips[counts[skips].cumsum() > _MOST_SKIPPED * len(counts)]
    counts[too_many] = 0
    before = np.repeat(np.arange(len(counts)), counts.astype(np.int64))
    number = np.arange(1, len(before) + 1) - before.searchsorted(before)
    length = axis.at[before + 1] - axis.at[before]
    at = axis.at[before] + length * number / (counts[before] + 1)
    if axis.kind != "time" or not len(at):
        return before, at, too_many
    # Months differ in length, so a monthly row goes in the middle of its month.
    months = np.rint(pace[before] / _MONTH).astype(np.int64)
    month = axis.local[before].astype("M8[D]").astype("M8[M]") + number * months
    is_monthly = np.abs(pace[before] - months * _MONTH) < 0.05 * months * _MONTH
    at = np.where(is_monthly, month.astype("M8[D]").astype(np.float64) + 14, at)
    is_due = at < axis.at[before + 1]
    # Nights or weekends at which nothing is ever logged are no gaps.
    local = at + (axis.local - axis.at)[before]
    for days in (1, 7):
        seen, slots = (np.rint(part % days / axis.step) for part in (axis.local, local))
        times = pd.Series(slots).groupby(slots).transform("size").to_numpy()
        is_due &= np.isin(slots, seen) | (times < _HABIT) | (length > days)
    return before[is_due], at[is_due], too_many
