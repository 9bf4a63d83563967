"""Meters and running totals, which fall only when they are reset. The models see their rate."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastimpute.kernels.policy import Bools, Floats
from fastimpute.kinds.base import FEWEST_READINGS, Decoded, Encoded, Kind, Variable
from fastimpute.tables import words
from fastimpute.tables.normal import normal_quantile

_STRAY_FALLS = 0.02  # of the rises, which faulty readings may cause
_NOISY = -0.3  # noise on a trend makes successive changes correlate by -0.5; use does not
_NEW_METER = 10  # a fall of this many large rises is a reset, wherever it ends
_SEEN_WHOLE = 512  # steps of a gap that both partitions see, with ample rows around it


def _resets(readings: Any, previous: Any, large_rise: float) -> Any:
    falls = previous - readings
    return (falls > 0) & ((readings <= falls) | (falls > _NEW_METER * large_rise))


def _large_rise(column: Variable) -> float:
    rises = column.changes[column.changes > 0]
    return float(np.quantile(rises, 0.9)) if len(rises) else 0.0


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
    """The mean `rate` along the axis and its `sd`, and for how many rows rates stay `alike`."""

    name = "counter"
    encoded = True
    bounded = cumulative = True
    additive = False

    rate: float = 0.0
    sd: float = 0.0
    alike: float = 1.0
    large_rise: float = 0.0

    @classmethod
    def recognise(cls, column: Variable) -> bool:
        changes, along_a_line = column.changes, column.axis.kind == "position"
        rises, falls = np.count_nonzero(changes > 0), np.count_nonzero(changes < 0)
        if 2 * rises < FEWEST_READINGS or rises < 2 * falls or not column.ordered:
            return False
        if (along_a_line and column.axis.is_real) or column.quantile(0.01) < 0:
            return False
        earlier, later = column.pairs
        resets = np.count_nonzero(_resets(column.y[later], column.y[earlier], _large_rise(column)))
        if falls - resets > _STRAY_FALLS * rises:
            return False
        if (changes == 0).any() or column.name in words.RUNNING_TOTAL:
            return True
        # A steep trend under noise never falls either, nor does a smooth curve.
        rates = (changes / (column.axis.at[later] - column.axis.at[earlier]))[changes > 0]
        bends = np.diff(rates)
        bends = np.sign(bends[np.abs(bends) > 1e-6 * rates.mean()])
        return bool(np.count_nonzero(np.diff(bends)) >= 4) and _memory(rates) > _NOISY

    @classmethod
    def learn(cls, column: Variable) -> Self:
        kept = column.changes >= 0
        if not kept.any():
            return cls()
        earlier, later = (rows[kept] for rows in column.pairs)
        rises, waits = column.changes[kept], column.axis.at[later] - column.axis.at[earlier]
        rates, rate = rises / waits, float(rises.sum() / waits.sum())
        memory = np.clip(_memory(rates), 0, 0.98)
        # A rate over several rows is a mean, and varies less than that of one.
        sd = np.sqrt(np.mean((rates - rate) ** 2 * (later - earlier)))
        return cls(rate, float(sd), float((1 + memory) / (1 - memory)), _large_rise(column))

    def admits(self, readings: Any, previous: Any) -> Any:
        return np.logical_not(readings < previous) | _resets(readings, previous, self.large_rise)

    def encode(self, column: Variable) -> Floats:
        last, last_at = column.last
        rates = _since_row_before(column.y, last, column) / _since_row_before(
            column.axis.at, last_at, column
        )
        return np.where(rates >= 0, rates, np.nan)[None]

    def decode(self, column: Variable, prediction: Encoded, level: float) -> Decoded:
        """Count on from the reading before each gap, and back from the one after."""
        at = column.axis.at
        waits = np.nan_to_num(_since_row_before(at, column.last[1], column))
        rates, errors = np.full(len(at), self.rate), np.full(len(at), self.sd)
        for usual, predicted in ((rates, prediction.values[0]), (errors, prediction.sd[0])):
            known = ~np.isnan(predicted)
            usual[prediction.rows[known]] = predicted[known]
        # A trickle spreads a rise over a gap in which no use was expected.
        rises = (rates.clip(0) + 1e-3 * self.rate + 1e-300) * waits
        if column.borrowed is not None:
            _agree_across_partitions(rises, (self.rate + 1e-300) * waits, column, column.borrowed)
        # Entry i of these is the sum over the rows before row i.
        used = np.cumsum(np.append(0, rises))
        variance = np.cumsum(np.append(0, (errors * waits) ** 2))

        spans, (start, end, _, _) = column.spans, column.ends
        rows, site_starts = spans.rows + 1, column.axis.starts[column.axis.site_of[spans.rows]]
        a = np.where(np.isnan(start), rows, np.maximum(spans.before + 1, site_starts))
        b = np.where(np.isnan(end), rows, spans.after + 1)
        since, until = used[rows] - used[a], used[b] - used[rows]
        before, after = variance[rows] - variance[a], variance[b] - variance[rows]
        onward, backward = start + since, end - until
        # A meter that was reset counts from zero, which tells how early that can have been.
        is_new = np.where(end > 2 * (since + until), since > until, backward >= 0)
        is_reset, from_end = end < start, np.isnan(start) | ((end < start) & is_new)
        with np.errstate(invalid="ignore"):
            between = start + (end - start) * since / (since + until)
            spread = before * after / (before + after + 1e-300)
            surprise = np.maximum((end - start) / (since + until), 1)
        is_closed = end >= start
        values = np.where(is_closed, between, np.where(from_end, backward.clip(0), onward))
        spread = np.where(is_closed, spread * surprise, np.where(from_end, after, before))
        sd = np.sqrt(spread * np.minimum(self.alike, np.where(is_closed, (b - a) / 2, b - a)))
        margin = normal_quantile(level) * sd
        least = np.where(from_end | is_reset, 0, start)
        most = np.where(np.isnan(end) | is_reset, np.inf, end)
        lower = np.where(is_reset, 0, values - margin).clip(least, most)
        upper = (np.where(is_reset, np.fmax(onward, end), values) + margin).clip(least, most)
        sd = np.where(is_reset, np.abs(onward - backward) / 2, sd)
        return Decoded(values.clip(least, most), lower, upper, sd, weak=is_reset)

    def slope(self, column: Variable) -> float:
        return column.axis.step


@dataclass(frozen=True)
class CounterByLevel(Counter):
    """A counter whose model predicts its readings, as a shared model of format 2 does."""

    encoded = False
    keeps_model = True

    def encode(self, column: Variable) -> Floats:
        return column.y[None]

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
