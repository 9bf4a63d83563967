"""Meters and running totals, which fall only when they are reset. The models see their rate."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from fastimpute.kernels.guesses import Traits
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kinds.base import FEWEST_READINGS, Decoded, Encoded, Kind, Variable
from fastimpute.kinds.trial import correlations, departures, hidden_readings
from fastimpute.tables import words
from fastimpute.tables.normal import normal_quantile
from fastimpute.tables.table import Table

_STRAY_FALLS = 0.02  # of the rises, which noise and faulty readings may take back
_UNSEEN_DIP = 0.1  # of a large rise, which is noise even if there was none at `fit`
_FOLLOWED = 0.8  # the correlation from which another sensor follows a column
# Of the rates' SD. A blend misses even an exact rate by this much, which adds up along a gap.
_LEAST_ERROR = 0.03
_SURE = 3.0  # expected errors, past which a prediction is believed
_PERIODS = ("D", "W", "M", "Y")  # of regular resets, as NumPy names them
_FEWEST_RESETS, _REGULAR = 3, 0.9
# Signs of counting that a column needs unless its name says so, and how many more for each dip.
_FEWEST_SIGNS, _SIGNS_A_DIP = 8, 10
_NOISY = -0.3  # noise on a trend makes successive changes correlate by -0.5; use does not
_UNEVEN, _RISES_A_SIGN = 0.25, 10  # so many independent rises that vary by this share are one sign
_PARTS, _FEWEST_AROUND = 8, 15  # the usual rate is the mean over such a part of the record
_NEW_METER = 10  # a fall of this many large rises is a reset, wherever it ends
_SEEN_WHOLE = 512  # steps of a gap that both partitions see, with ample rows around it


def _resets(readings: Any, previous: Any, large_rise: float) -> Any:
    falls = previous - readings
    return (falls > 0) & ((readings <= falls) | (falls > _NEW_METER * large_rise))


def _large_rise(column: Variable) -> float:
    rises = column.changes[column.changes > 0]
    return float(np.quantile(rises, 0.9)) if len(rises) else 0.0


def _are_noise(column: Variable, is_dip: Bools) -> bool:
    """Whether some falls are few or small, and do not follow one another as in a decline."""
    changes, is_rise = column.changes, column.changes > 0
    moves = is_dip[is_dip | is_rise]
    risen = changes.clip(0, _large_rise(column)).sum()  # without spikes
    share = min(is_dip.sum() / is_rise.sum(), -changes[is_dip].sum() / risen)
    return bool(share <= _STRAY_FALLS and 2 * np.sum(moves[1:] & moves[:-1]) <= is_dip.sum())


def _is_reset(column: Variable) -> Bools:
    """For each pair of successive readings."""
    earlier, later = column.pairs
    return np.asarray(_resets(column.y[later], column.y[earlier], _large_rise(column)))


def _cycles(local: Floats, period: str, phase: float) -> Any:
    """The day, week, month or year of each time, if they begin `phase` days late."""
    return np.floor(local - phase).astype(np.int64).astype("M8[D]").astype(f"M8[{period}]")


def _schedule(column: Variable, is_reset: Bools) -> tuple[str, float]:
    """The period and phase at which it is always reset, and hardly ever else; "" if none."""
    if column.axis.kind != "time" or is_reset.sum() < _FEWEST_RESETS:
        return "", 0.0
    (earlier, later), local = column.pairs, column.axis.local
    goes_on = ~is_reset & (later == earlier + 1) & (column.y[earlier] > 0)
    for period in _PERIODS:
        times = local[later[is_reset]]
        offsets = times - _cycles(times, period, 0).astype("M8[D]").astype(np.int64)
        for phase in (float(np.median(offsets)) - column.axis.step / 2, 0.0):
            cycles = _cycles(local, period, phase)
            is_due = cycles[later] != cycles[earlier]
            missed = np.sum(is_due & goes_on) + np.sum(is_reset & ~is_due)
            if missed <= (1 - _REGULAR) * is_reset.sum():
                return period, phase
    return "", 0.0


def _is_named(column: Variable) -> bool:
    return column.name in words.RUNNING_TOTAL or words.names_amount(column.name)


def plainly_counts(column: Variable) -> bool:
    """Whether its name or a reset shows that a column which only rises is no level."""
    return _is_named(column) or bool(_is_reset(column).any())


def levels_among(table: Table, counters: Ints, traits: Traits) -> list[int]:
    """Those that are levels which have only risen so far: a sensor that also falls follows them,
    both over the record and in stretches that are hidden. A meter has no such follower."""
    followers = np.setdiff1d(np.flatnonzero(traits.falls >= _FEWEST_RESETS), counters)
    columns, lag = np.append(counters, followers), len(table.values) // 16 + 1
    readings, count = hidden_readings(table, columns, (lag,)), len(counters)
    r = [correlations(departures(part))[:count, count:] for part in (readings[:1], readings)]
    is_followed = np.abs(r).min(axis=0) > _FOLLOWED
    followed = counters[np.any(is_followed, axis=1)].tolist()
    return [j for j in followed if not plainly_counts(Variable.of(table, j))]


def _memory(rates: Floats) -> float:
    """The correlation of successive rates."""
    apart = rates - rates.mean()
    return float(apart[1:] @ apart[:-1] / (apart @ apart + 1e-300))


def _since_row_before(values: Floats, firsts: Floats, column: Variable) -> Floats:
    """Each value less that of the row before; in a site's first row, less its entry of `firsts`."""
    before = np.append(np.nan, values[:-1])
    before[column.axis.starts[:-1]] = firsts
    return values - before


def _agree_across_partitions(
    rises: Floats, steady: Floats, column: Variable, borrowed: Bools
) -> None:
    """Rescale the expected `rises` in each long gap that leaves this partition.

    No partition sees all of such a gap. They meet without a jump if each takes the `steady` rises
    for the others' rows, and shares out the same steady total among its own.
    """
    spans, ends, starts = column.spans, column.ends, column.axis.starts
    crossing = borrowed[spans.rows] & (ends.back + ends.ahead > _SEEN_WHOLE * column.axis.step)
    sites = column.axis.site_of[spans.rows]
    firsts = np.maximum(spans.before + 1, starts[sites])
    stops = np.where(spans.after < 0, starts[sites + 1], spans.after + 1)
    for first, stop in set(zip(firsts[crossing].tolist(), stops[crossing].tolist(), strict=True)):
        rows = np.arange(first, stop)
        here, elsewhere = rows[~borrowed[rows]], rows[borrowed[rows]]
        rises[here] *= steady[here].sum() / (rises[here].sum() + 1e-300)
        rises[elsewhere] = steady[elsewhere]


@dataclass(frozen=True)
class Counter(Kind):
    """The mean `rate` along the axis and its `sd`, and for how many rows rates stay `alike`.

    A dip of up to `noise` is no fall. It starts from zero in each `period`, `phase` days into it,
    or else is reset `resets` times per unit of the axis. One that is only a guess `may_fall` in a
    gap, if the other sensors show it.
    """

    name = "counter"
    encoded = True
    bounded = cumulative = True
    additive = False

    rate: float = 0.0
    sd: float = 0.0
    alike: float = 1.0
    large_rise: float = 0.0
    noise: float = 0.0
    period: str = ""
    phase: float = 0.0
    resets: float = 0.0
    least_error: float = 0.0
    may_fall: bool = False

    @classmethod
    def suspects(cls, table: Table, traits: Traits) -> Bools:
        may_count = table.ordered and not (table.axis.kind == "position" and table.axis.is_real)
        return (2 * traits.rises >= np.maximum(FEWEST_READINGS, 4 * traits.falls)) & may_count

    @classmethod
    def recognise(cls, column: Variable) -> bool:
        """A level that has only risen falls about as often as it rests or rises at twice its usual
        rate. A counter shows such signs far more often than it dips. A lesser burst is a part of
        a sign, as is each uneven rise where none falls. A reset is enough."""
        changes = column.changes
        if column.name in words.QUANTITY or np.mean(column.readings < 0) >= 0.01:
            return False
        is_reset = _is_reset(column)
        if not _are_noise(column, is_dip := (changes < 0) & ~is_reset):
            return False
        if _is_named(column):
            return True
        rates = pd.Series(changes / column.waits)[changes > 0]
        usual = rates.rolling(max(len(rates) // _PARTS, _FEWEST_AROUND), 1, center=True).mean()
        excess, memory = rates / usual - 1, _memory(rates.to_numpy())
        signs = np.sum(excess.clip(0, 1) ** 3) * (memory > _NOISY)
        if not is_dip.any() and abs(memory) < -_NOISY and excess.std() > _UNEVEN:
            signs += len(rates) / _RISES_A_SIGN
        is_restart = is_reset & (2 * np.roll(changes, 1) < -changes)  # and no spike's end
        signs += np.count_nonzero(changes == 0) + _FEWEST_SIGNS * is_restart.any()
        return bool(signs >= _FEWEST_SIGNS + _SIGNS_A_DIP * is_dip.sum())

    @classmethod
    def learn(cls, column: Variable) -> Self:
        kept = column.changes >= 0
        if not kept.any():
            return cls()
        earlier, later = (rows[kept] for rows in column.pairs)
        rises, waits = column.changes[kept], column.waits[kept]
        rates, rate = rises / waits, float(rises.sum() / waits.sum())
        memory = np.clip(_memory(rates), 0, 0.98)
        # A rate over several rows is a mean, and varies less than that of one.
        sd = np.sqrt(np.mean((rates - rate) ** 2 * (later - earlier)))
        large_rise, is_reset = _large_rise(column), _is_reset(column)
        is_dip, noise = ~kept & ~is_reset, _UNSEEN_DIP * large_rise
        if large_rise and is_dip.any() and _are_noise(column, is_dip):
            noise = max(noise, -column.changes[is_dip].min())
        period, phase = _schedule(column, is_reset)
        is_often = not period and is_reset.sum() >= _FEWEST_RESETS
        resets = float(is_often * is_reset.sum() / waits.sum())
        alike = float((1 + memory) / (1 - memory))
        of_falls = float(noise), period, phase, resets
        return cls(rate, float(sd), alike, large_rise, *of_falls, _LEAST_ERROR * float(sd))

    def admits(self, readings: Any, previous: Any) -> Any:
        is_fall = previous - readings > self.noise
        return np.logical_not(is_fall) | _resets(readings, previous, self.large_rise)

    def _restarts(self, column: Variable) -> Bools:
        """The rows in which a new period begins."""
        axis = column.axis
        if not self.period or axis.kind != "time":
            return np.zeros(len(axis.at), bool)
        before = axis.local - np.nan_to_num(_since_row_before(axis.at, column.last[1], column))
        now, then = _cycles(np.array([axis.local, before]), self.period, self.phase)
        return np.asarray(now != then)

    def _waits(self, column: Variable, restarts: Bools) -> Floats:
        """The time for which each row counts. Rows that skip the night begin a day afresh."""
        waits = _since_row_before(column.axis.at, column.last[1], column)
        if restarts.any():
            steps = column.table.history().step[column.axis.site_of]
            waits = np.where(restarts, np.minimum(waits, steps), waits)
        return waits

    def encode(self, column: Variable) -> Floats:
        restarts = self._restarts(column)
        rises = _since_row_before(column.y, column.last[0], column)
        rates = np.where(restarts, column.y, rises) / self._waits(column, restarts)
        return np.where(rates >= 0, rates, np.nan)[None]

    def decode(self, column: Variable, prediction: Encoded, level: float) -> Decoded:
        """Count on from the reading before each gap, and back from the one after."""
        at, is_restart = column.axis.at, self._restarts(column)
        waits = np.nan_to_num(self._waits(column, is_restart))
        rates, errors = np.full(len(at), self.rate), np.full(len(at), self.sd)
        for usual, predicted in ((rates, prediction.values[0]), (errors, prediction.sd[0])):
            known = ~np.isnan(predicted)
            usual[prediction.rows[known]] = predicted[known]
        errors = errors.clip(self.least_error)
        # A trickle spreads a rise over a gap in which no use was expected.
        rises = (rates.clip(0) + 1e-3 * self.rate + 1e-300) * waits
        if column.borrowed is not None:
            _agree_across_partitions(rises, (self.rate + 1e-300) * waits, column, column.borrowed)
        # Entry i of these is the sum over the rows before row i.
        used = np.cumsum(np.append(0, rises))
        variance = np.cumsum(np.append(0, (errors * waits) ** 2))
        is_fall = self.may_fall & (rates < -np.maximum(_SURE * errors, self.rate))
        fallen = np.cumsum(np.append(0, rates * waits * is_fall))

        spans, (start, end, _, _) = column.spans, column.ends
        rows, site_starts = spans.rows + 1, column.axis.starts[column.axis.site_of[spans.rows]]
        first = np.maximum(spans.before + 1, site_starts)
        # A regular reset is a reading of zero before its row, and hides what came after it.
        restarts = np.r_[-1, np.flatnonzero(is_restart), len(at)]
        following = restarts.searchsorted(rows)
        start = np.where(restarts[following - 1] >= first, 0.0, start)
        end = np.where(restarts[following] <= spans.after, np.nan, end)
        a = np.where(np.isnan(start), rows, np.maximum(first, restarts[following - 1]))
        b = np.where(np.isnan(end), rows, spans.after + 1)
        end = end - (fallen[b] - fallen[a])
        since, until = used[rows] - used[a], used[b] - used[rows]
        before, after = variance[rows] - variance[a], variance[b] - variance[rows]
        onward, backward = start + since, end - until
        # A meter that was reset counts from zero, which tells how early that can have been.
        is_new = np.where(end > 2 * (since + until), since > until, backward >= 0)
        is_reset = (start - end > self.noise) | _resets(end, start, self.large_rise)
        from_end = np.isnan(start) | (is_reset & is_new)
        with np.errstate(invalid="ignore"):
            between = start + (end - start) * since / (since + until)
            spread = before * after / (before + after + 1e-300)
            surprise = np.maximum((end - start) / (since + until), 1)
        is_closed = ~np.isnan(start + end) & ~is_reset
        values = np.where(is_closed, between, np.where(from_end, backward.clip(0), onward))
        spread = np.where(is_closed, spread * surprise, np.where(from_end, after, before))
        sd = np.sqrt(spread * np.minimum(self.alike, np.where(is_closed, (b - a) / 2, b - a)))
        margin = normal_quantile(level) * sd
        # One that is often reset may have been in this gap too, if it ends low enough.
        is_due = self.resets * (at[b - 1] - at[a - 1]) > 1 - level
        doubt = _SURE * np.sqrt((before + after) * np.minimum(self.alike, b - a))
        in_doubt = is_reset | (is_due & ~(end > since + until + doubt) & ~from_end)
        least = np.where(from_end | in_doubt, 0, np.fmin(start, end))
        most = np.where(np.isnan(end) | in_doubt, np.inf, np.fmax(start, end))
        lower = np.where(in_doubt, 0, values - margin).clip(least, most)
        upper = (np.where(in_doubt, np.fmax(onward, end), values) + margin).clip(least, most)
        sd = np.where(is_reset, np.abs(onward - backward) / 2, sd)
        values, lower, upper = fallen[rows] - fallen[a] + [values.clip(least, most), lower, upper]
        return Decoded(values, lower, upper, sd, weak=in_doubt | (fallen[b] < fallen[a]))

    def slope(self, column: Variable) -> float:
        return column.axis.step


@dataclass(frozen=True)
class CounterByLevel(Counter):
    """A counter whose model predicts its readings, as a shared model of format 2 does."""

    encoded = False
    keeps_model = True

    def decode(self, column: Variable, prediction: Encoded, level: float) -> Decoded:
        """Sort the predictions between the readings around each gap; across a reset, count on."""
        no_rates = Encoded(prediction.rows[:0], *np.empty((5, 1, 0)))
        counted = super().decode(column, no_rates, level)
        if not len(prediction.rows):
            return counted
        start = np.nan_to_num(column.ends.start)
        end = np.nan_to_num(column.ends.end, nan=np.inf)
        values, lower, upper, sd = (part[0] for part in prediction[1:5])
        values = values.clip(start, end)
        sites = column.axis.site_of[column.spans.rows]
        values = values[np.lexsort((values, column.spans.before, sites))]
        sorted_parts = values, lower.clip(start, values), upper.clip(values, end), sd
        is_reset = end < start
        values, lower, upper, sd = np.where(is_reset, np.array(counted[:4]), sorted_parts)
        return Decoded(values, lower, upper, sd, weak=is_reset)
