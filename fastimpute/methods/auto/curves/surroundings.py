"""What the trees of all sensors read: the other columns, the clock, and the days around a row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastimpute.kernels.boosting.bins import Singles
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.methods.auto.series.clock import Clock
from fastimpute.tables.table import StandardTable

CLOCKS = 3
# Days to look back and ahead, with their weights: those nearby, and those of the same weekday
_DAYS = ({1: 1.0, 2: 0.7, 3: 0.5, 4: 0.4, 5: 0.3}, {7: 1.0, 14: 0.7, 21: 0.5})
_WINDOWS = (8, 48)  # rows of the trailing means
_BLOCK = 101  # steps that are held out together; a prime, so as to keep in step with no cycle
_MONDAY = 3  # days that the epoch lies after one


@dataclass
class Surroundings:
    """`fills` has the best value so far for each gap of the table, or NaN."""

    table: StandardTable
    clock: Clock
    fills: Floats

    @cached_property
    def t(self) -> Floats:
        return self.clock.times(self.table.axis)

    @cached_property
    def blocks(self) -> Ints:
        return np.floor((self.t + 0.5) / _BLOCK).astype(np.int64)

    @cached_property
    def filled(self) -> Singles:
        """(columns, rows)"""
        filled = self.table.values.T.astype(np.float32, order="C")
        filled[self.table.gaps[::-1]] = self.fills
        return filled

    @cached_property
    def phases(self) -> Singles:
        """(CLOCKS, rows): the place in each of the first cycles, such as the hour and weekday."""
        phases, axis, term = np.zeros((CLOCKS, len(self.t)), np.float32), self.table.axis, 2
        for k, cycle in enumerate(self.clock.cycles[:CLOCKS]):
            if axis.kind == "time" and cycle.name in ("day", "week"):
                days = axis.local + 1e-6  # or midnight could round to the day before
                phases[k] = (
                    (days % 1).round(4) if cycle.name == "day" else (days + _MONDAY) // 1 % 7
                )
            else:
                phases[k] = np.arctan2(*self.season[term : term + 2])
            term += 2 * cycle.harmonics
        return phases

    @cached_property
    def season(self) -> Floats:
        return self.clock.season(self.t, self.table.values[:, self.table.n_labels == 0])

    @cached_property
    def other_days(self) -> list[tuple[NDArray[np.int32], Floats]]:
        """The arguments of `same_time_means`, where a day is the shortest cycle with a shape."""
        t, day, found = self.t, min(self.clock.lag_periods, default=np.inf), []
        for days in _DAYS:
            lags = [sign * day * count for count in days for sign in (-1, 1)]
            others = np.full((len(t), len(lags)), -1, np.int32)
            for k, lag in enumerate(lags):
                if abs(lag) <= t[-1] - t[0]:
                    rows = np.rint(np.interp(t + lag, t, np.arange(len(t)))).astype(np.int32)
                    others[:, k] = np.where(np.abs(t[rows] - t - lag) < 0.51, rows, -1)
            found.append((others, np.repeat(list(days.values()), 2)))
        return found

    def smoothed(self, columns: Ints) -> Singles:
        """(3 × columns, rows): the mean of the two rows beside each, then the trailing means."""
        x = np.nan_to_num(self.filled[columns])
        (p, n), longest = x.shape, max(_WINDOWS)
        padded = np.hstack([np.repeat(x[:, :1], longest, axis=1), x, x[:, -1:]])
        sums = np.cumsum(padded[:, :-1], axis=1, dtype=np.float64)
        out = np.empty((3, p, n), np.float32)
        out[0] = (padded[:, longest - 1 : -2] + padded[:, longest + 1 :]) / 2
        for k, rows in enumerate(_WINDOWS):
            out[k + 1] = (sums[:, longest:] - sums[:, longest - rows : -rows]) / rows
        return out.reshape(3 * p, n)
