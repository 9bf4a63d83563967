"""Some rows of a series, laid out sensor by sensor for the models."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TypeVar

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints, as_array
from fastimpute.kernels.series import tuning
from fastimpute.kernels.series.features import FEATURES, Signals, seasonal_lag, write_features
from fastimpute.kernels.series.process import WIDTH, decay_of
from fastimpute.kernels.threads import run_tasks
from fastimpute.methods.auto.series.layout import Layout
from fastimpute.tables.gaps import Spans, spans_of
from fastimpute.tables.table import StandardTable

Item = TypeVar("Item")
FAR = 1e9  # steps to a reading that does not exist


def places_by_column(columns: Ints, count: int) -> list[Ints]:
    """For each of `count` columns, where it stands in `columns`."""
    order = np.argsort(columns.astype(np.min_scalar_type(count)), kind="stable")  # a radix sort
    ends = np.cumsum(np.bincount(columns, minlength=count)).tolist()
    return [order[start:end] for start, end in zip([0, *ends], ends, strict=False)]


class Bridges:
    """Gaps, with the steps `back` and `ahead` to the readings around them.

    `share` is the weight of the later reading in a line between the two, and `reach` the harmonic
    mean of the two distances.
    """

    def __init__(self, spans: Spans, t: Floats) -> None:
        self.spans = spans
        self.back, self.ahead = (np.minimum(part, FAR) for part in self.spans.distances(t))
        self.share = self.back / (self.back + self.ahead)
        self.reach = 2 * self.ahead * self.share


class Panel:
    """The `readings` (sensors, rows), and `inputs` that have the latest fills in their gaps.

    `bridges` are the sensors' gaps, row by row, and `table_bridges` the table's. The inputs start
    as a `line` between the readings around each gap.
    """

    def __init__(
        self, layout: Layout, table: StandardTable, wanted: Bools | None, n_jobs: int | None
    ) -> None:
        self.layout, self.table, self.origin = layout, table, layout.origin
        self.values, self.t = layout.sensors_of(table.values), layout.clock.times(table.axis)
        self.n_jobs = n_jobs if self.values.size >= tuning.THREADED_CELLS else 1
        self.dt = np.diff(self.t, prepend=self.t[0])
        self.bridges = self.table_bridges = Bridges(table.spans, self.t)
        self.wanted = np.ones(len(self.bridges.back), bool) if wanted is None else wanted
        if not layout.whole:
            self.bridges = Bridges(spans_of(self.values), self.t)
            self._own = (layout.widened.code < 0)[self.bridges.spans.columns]
            self._in_table = table.n_labels[self.table_bridges.spans.columns] == 0
            wanted, self.wanted = self.wanted, np.zeros(len(self._own), bool)
            self.wanted[self._own] = wanted[self._in_table]
        self.readings = self.values.T.copy()
        self.inputs, (rows, sensors, before, after) = self.readings.copy(), self.bridges.spans
        self._flat = sensors * len(self.t) + rows
        start = self.readings[sensors, np.where(before < 0, after, before)]
        end = self.readings[sensors, np.where(after < 0, before, after)]
        self.line = start + self.bridges.share * (end - start)
        self.inputs.put(self._flat, np.where(np.isnan(self.line), 0, self.line))
        self._featured = np.zeros(len(self.origin), bool)

    def each(self, task: Callable[[Item], None], items: Iterable[Item]) -> None:
        run_tasks(task, items, self.n_jobs)

    def adopt(self, fills: Floats, share: float = 1.0) -> None:
        """Move the inputs' gaps toward these fills, for the models that follow. NaN moves none."""
        earlier = self.inputs.take(self._flat)
        moved = earlier + share * (fills - earlier)
        self.inputs.put(self._flat, np.where(np.isfinite(moved), moved, earlier))
        self._featured[:] = False

    def in_table(self, found: Floats) -> Floats:
        """From the sensors' gaps to the table's, along the last axis. Labels get NaN."""
        if self.layout.whole:
            return found
        placed = np.full((*found.shape[:-1], len(self._in_table)), np.nan)
        placed[..., self._in_table] = found[..., self._own]
        return placed

    def from_table(self, found: Floats) -> Floats:
        """The reverse of `in_table`."""
        if self.layout.whole:
            return found
        placed = np.full((*found.shape[:-1], len(self._own)), np.nan)
        placed[..., self._own] = found[..., self._in_table]
        return placed

    @cached_property
    def by_sensor(self) -> list[Ints]:
        return places_by_column(self.bridges.spans.columns, len(self.origin))

    @cached_property
    def counts(self) -> Ints:
        """Of each sensor's readings."""
        return len(self.t) - np.bincount(self.bridges.spans.columns, minlength=len(self.origin))

    @cached_property
    def siblings(self) -> Bools:
        """(sensors, sensors): which come from one column of the user's, and are lost together."""
        origin = self.table.origin[self.origin]
        return np.asarray(origin[:, None] == origin)

    @cached_property
    def reach(self) -> np.ndarray:
        """The bridges' reach as (rows, sensors), with 0 at the readings."""
        reach, spans = np.zeros(self.values.shape, np.float32), self.bridges.spans
        reach[spans.rows, spans.columns] = self.bridges.reach
        return reach

    @cached_property
    def signals(self) -> Signals:
        clock, t = self.layout.clock, as_array(self.t)
        lags = np.empty((len(self.origin), len(clock.lag_periods), len(t)))
        for k, period in enumerate(clock.lag_periods):
            self._write_lags(period, lags[:, k])
        fade, decay = np.exp(np.outer(-1 / clock.memory, self.dt)), decay_of(self.dt, clock.tau)
        season = clock.season(t, self.values)
        return Signals(t, self.readings, self.inputs, season, lags, decay, fade)

    def _write_lags(self, period: float, out: Floats) -> None:
        t, fade = self.t, np.exp(-2 * self.dt / period)
        wanted = np.array([t - period, t + period])
        rows = np.rint(np.interp(wanted, t, np.arange(len(t)))).astype(np.int64)
        rows[np.abs(t[rows] - wanted) > max(0.51, tuning.LAG_TOLERANCE * period)] = -1
        self.each(
            lambda j: seasonal_lag(self.readings[j], rows, fade, np.zeros((4, len(t))), out[j]),
            range(len(out)),
        )

    @cached_property
    def _features(self) -> Floats:
        size = self.inputs.size * FEATURES
        return np.zeros(size + WIDTH)[:size].reshape(*self.inputs.shape, FEATURES)

    def features(self, sensors: Ints) -> Floats:
        """(sensors, rows, FEATURES), in which these sensors' are those of their present inputs."""
        features, fade = self._features, self.signals.fade
        stale = np.unique(sensors[~self._featured[sensors]])
        self.each(lambda j: write_features(self.inputs[j], fade, features[j]), stale.tolist())
        self._featured[stale] = True
        return features
