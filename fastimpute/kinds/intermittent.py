"""Rain, sun and a pump's flow: exactly zero when off, and never just above it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastimpute.kernels.guesses import Traits
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kinds.base import FEWEST_READINGS, Decoded, Encoded, Kind, Variable
from fastimpute.kinds.cuts import Cut, best_cut
from fastimpute.tables.axis import Axis
from fastimpute.tables.codes import has_far_zeros
from fastimpute.tables.table import Table

_OFTEN_OFF = 0.1
_OFFSET = 0.01  # of the largest reading; an idle instrument may read this far below zero
_SEASONS, _YEAR = 24, 365.25
_FEWEST_DAYS = 8  # on which it was off at some time of day, and never on, to rely on that
_TWO_YEARS = 68  # days of a season and the two beside it, of which one year has 46
_BY_CHANCE = 10  # readings that would be on at an hour, if it were like the others
_LIKELY_OFF = 3  # as many, of one year's season, settle a fill but not its bounds
_SURE = 5.0  # expected errors above zero, at which the other sensors overrule the timetable
_SHORT = 4  # rows in a gap whose ends still tell what happened in it
_CELLS_A_GAP = 16
_FEWEST_ON = 10  # hidden readings from which a cut is tuned


def _slots(axis: Axis, count: int) -> tuple[Ints, Ints]:
    """Each row's season and time of day."""
    seasons = (axis.local % _YEAR * (_SEASONS / _YEAR)).astype(np.int64)
    return seasons, np.rint(axis.local % 1 * count).astype(np.int64) % count


def _timetable(column: Variable, count: int) -> Floats:
    """How often it was off and on, as (2, seasons, times of day).

    With one time of day, two years of a season count as `_FEWEST_DAYS`.
    """
    seasons, times = (part[column.rows] for part in _slots(column.axis, count))
    cells = ((column.readings > 0) * _SEASONS + seasons) * count + times
    weight = 1.0 if count > 1 else min(column.axis.step, 1.0) * _FEWEST_DAYS / _TWO_YEARS
    counts = np.bincount(cells, minlength=2 * _SEASONS * count)
    return np.asarray(weight * counts.reshape(2, _SEASONS, -1))


def _always_off(timetable: Floats, days: float) -> Bools:
    """(seasons, times of day), by each season and the two beside it."""
    off, on = timetable + np.roll(timetable, 1, axis=1) + np.roll(timetable, -1, axis=1)
    return np.asarray((off >= days) & (on == 0))


def _kept_timetable(column: Variable) -> Floats:
    """By hour and season, as for the sun; else by hour, or by season; or none, as for rain."""
    none, step = np.zeros((2, _SEASONS, 0)), column.axis.step
    if column.axis.kind != "time":
        return none
    if step <= 0.25:
        found = _timetable(column, min(round(1 / step), 96))
        off, on = hours = found.sum(axis=1)
        shares = (on / (on + off + 1e-9))[on + off >= _FEWEST_DAYS]
        if len(shares) and shares.min() < 0.02 and shares.max() > 0.6:
            return found
        if (off[on == 0] * on.sum() > _BY_CHANCE * hours.sum() * max(1, 1 / step / 96)).any():
            return np.repeat(hours[:, None] / 3, _SEASONS, axis=1)
    found = _timetable(column, 1)
    return found if _always_off(found, _LIKELY_OFF).any() else none


def _run_lengths(rows: Ints) -> Ints:
    runs = np.cumsum(np.diff(rows, prepend=-2) != 1)
    return np.bincount(runs)[runs]


@dataclass(frozen=True)
class Intermittent(Kind):
    """A running value lies from `lowest` to `highest`. `cuts` are for short gaps and for long ones.

    `timetable` is kept for a column that is off at the same hours or in the same season.
    """

    name = "intermittent"
    bounded = True

    lowest: float
    highest: float
    offset: float
    cuts: tuple[Cut, Cut]
    timetable: Floats

    @classmethod
    def suspects(cls, table: Table, traits: Traits) -> Bools:
        return (traits.zeros > 2) & (table.summary.readings >= FEWEST_READINGS)

    @classmethod
    def recognise(cls, column: Variable) -> bool:
        values, counts = column.distinct
        zero = int(np.searchsorted(values, 0))
        if zero == len(values) - 1:
            return False
        if counts[values < -_OFFSET * values[-1]].sum() > 0.01 * len(column.rows):
            return False
        # Small counts are often zero too, but no more often than they are one.
        piled = counts[zero] > 2 * counts[zero + 1] and counts[zero] > 2 * counts[:zero].sum()
        is_apart = len(values) > 10 and values[zero + 1] > values[-1] / 4  # nothing lies between
        is_often = counts[zero] >= _OFTEN_OFF * len(column.rows)
        return piled and (is_often or is_apart or has_far_zeros(column.y))

    @classmethod
    def learn(cls, column: Variable) -> Self:
        running = column.readings[column.readings > 0]
        lowest, highest = (running.min(), running.max()) if len(running) else (0.0, 0.0)
        # With no validation: whichever is nearer, of off and the lowest value.
        cut, offset = Cut(float(lowest / 2)), _OFFSET * highest * (column.readings < 0).any()
        timetable = _kept_timetable(column)
        return cls(float(lowest), float(highest), float(offset), (cut, cut), timetable)

    def admits(self, readings: Any, previous: Any) -> Any:
        return readings >= -self.offset

    def _is_off_hour(self, column: Variable, rows: Ints, for_bounds: bool = False) -> Bools:
        count = self.timetable.shape[2]
        if not count or column.axis.kind != "time":
            return np.zeros(len(rows), bool)
        seen = np.maximum(self.timetable, _timetable(column, count))
        seasons, times = _slots(column.axis, count)
        days = _FEWEST_DAYS if for_bounds or count > 1 else _LIKELY_OFF
        return _always_off(seen, days)[seasons[rows], times[rows]]

    def _may_run(self, column: Variable, prediction: Encoded, for_bounds: bool) -> Bools:
        is_sure = prediction.values[0] > np.maximum(_SURE * prediction.sd[0], self.highest / 4)
        return is_sure | ~self._is_off_hour(column, prediction.rows, for_bounds)

    def _is_short(self, column: Variable) -> Bools:
        spans = column.spans
        has_ends = (spans.before >= 0) & (spans.after >= 0)
        return (has_ends & (spans.after - spans.before - 1 <= _SHORT)) | (not column.ordered)

    def tuned(self, column: Variable, held_out: Encoded, pending: Encoded) -> Self:
        may_run, pending_may_run, read_may_run = (
            ~self._is_off_hour(column, rows) for rows in (held_out.rows, pending.rows, column.rows)
        )
        lengths = _run_lengths(held_out.rows) if column.ordered else np.ones_like(held_out.rows)
        # The cells of a gap err together, so a few long ones must not decide.
        may_run &= held_out.rows % (lengths // _CELLS_A_GAP | 1) == 0
        is_short = lengths <= _SHORT
        means, truth = held_out.values[0], column.y[held_out.rows].clip(0)
        usual, cuts = column.readings[read_may_run].clip(0).mean(), list(self.cuts)
        pending_may_run &= ~np.isnan(pending.values[0])
        for k, short in enumerate((True, False)):
            chosen = may_run & (is_short == short)
            chosen = chosen if np.count_nonzero(truth[chosen]) >= _FEWEST_ON else may_run
            if np.count_nonzero(truth[chosen]) >= _FEWEST_ON and (means[chosen] > 0).any():
                gaps = pending.values[0, pending_may_run & (self._is_short(column) == short)]
                cuts[k] = best_cut(means[chosen], truth[chosen], gaps, usual, self.lowest)
        return replace(self, cuts=(cuts[0], cuts[1]))

    def decode(self, column: Variable, prediction: Encoded, level: float) -> Decoded:
        means, lower, upper, sd = (part[0] for part in prediction[1:5])
        may_run = self._may_run(column, prediction, for_bounds=True)
        short, long = (cut.fills(means, self.lowest) for cut in self.cuts)
        values = np.where(self._is_short(column), short, long)
        values *= self._may_run(column, prediction, for_bounds=False)
        values = np.minimum(values, np.maximum(means, self.highest))  # no gain sets a record
        lower = np.minimum(lower * (lower >= self.lowest), values)
        upper = np.maximum(upper * may_run, values)
        return Decoded(values, lower, upper, np.hypot(sd, values - means.clip(0)) * may_run)

    def draw(self, column: Variable, prediction: Encoded, drawn: Floats) -> Floats:
        """From a normal distribution, zero where it is negative, that has the predicted mean and
        variance. What it gives under the lowest running value is rounded either way."""
        from scipy.special import ndtr

        a = np.linspace(-4, 6, 101)  # its mean before the cut, in SDs
        density = np.exp(-(a**2) / 2) / np.sqrt(2 * np.pi)
        first, second = a * ndtr(a) + density, (a**2 + 1) * ndtr(a) + a * density
        sd = np.nan_to_num(prediction.sd[0])
        # What is never negative can only vary so much if it is on so often.
        on = np.append(column.readings.clip(0), self.highest + 1e-100)
        means = np.maximum(prediction.values[0], on.mean() * np.minimum(sd**2 / np.mean(on**2), 1))
        shift = np.interp(means / (sd + 1e-300), first / np.sqrt(second - first**2), a)
        scores = prediction.scores(drawn)[0]
        values = np.where(
            shift < a[-1], means * (shift + scores) / np.interp(shift, a, first), drawn[0]
        )
        is_on = (values >= self.lowest / 2) & self._may_run(column, prediction, for_bounds=True)
        return np.maximum(values, self.lowest) * is_on
