"""Some rows of a series, arranged sensor by sensor, and the ranking of their inputs."""

from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints, Singles, as_array
from fastimpute.kernels.series import tuning
from fastimpute.kernels.series.features import (
    FEATURES,
    TRAILING,
    Signals,
    seasonal_lag,
    write_features,
)
from fastimpute.kernels.series.process import WIDTH, decay_of
from fastimpute.kernels.threads import run_tasks
from fastimpute.methods.auto.layout import Layout
from fastimpute.tables.gaps import Spans, spans_of
from fastimpute.tables.table import StandardTable

Item = TypeVar("Item")
FAR = 1e9  # steps to a reading that does not exist


def _by_column(columns: Ints, count: int) -> tuple[Ints, Ints]:
    """The order that sorts `columns`, and where each of `count` columns starts and ends in it."""
    order = columns.astype(np.min_scalar_type(count)).argsort(kind="stable")  # a radix sort
    return order, np.bincount(columns + 1, minlength=count + 1).cumsum()


def places_by_column(columns: Ints, count: int) -> list[Ints]:
    """For each of `count` columns, where it stands in `columns`."""
    order, starts = _by_column(columns, count)
    return [order[start:end] for start, end in pairwise(starts.tolist())]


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

    def at_ends(self, series: Floats) -> tuple[Floats, Floats]:
        """`series` (sensors, rows) before and after each gap. A lone end stands for both."""
        _, sensors, before, after = self.spans
        origin, end = sensors * series.shape[1], np.maximum(before, after)
        end[end < 0] = series.shape[1] - 1
        return series.take(origin + np.where(before < 0, end, before)), series.take(origin + end)


class Panel:
    """The `readings` (sensors, rows), and `inputs` that have the latest fills in their gaps.

    `bridges` are the sensors' gaps, row by row, and `table_bridges` the table's. The inputs start
    as a `line` between the readings around each gap. `flat` has each gap's place in them.
    """

    def __init__(
        self, layout: Layout, table: StandardTable, wanted: Bools | None, n_jobs: int | None
    ) -> None:
        self.layout, self.table, self.origin = layout, table, layout.origin
        self.values, self.t = layout.sensors_of(table.values), layout.clock.times(table.axis)
        self.n_jobs = n_jobs if self.values.size >= tuning.THREADED_CELLS else 1
        self.dt = self.t - np.concatenate([self.t[:1], self.t[:-1]])
        self.bridges = self.table_bridges = Bridges(table.spans, self.t)
        self.wanted = np.ones(len(self.bridges.back), bool) if wanted is None else wanted
        if not layout.whole:
            self.bridges = Bridges(spans_of(self.values), self.t)
            self._is_number = (layout.widened.code < 0)[self.bridges.spans.columns]
            self._in_table = table.n_labels[self.table_bridges.spans.columns] == 0
            wanted, self.wanted = self.wanted, np.zeros(len(self._is_number), bool)
            self.wanted[self._is_number] = wanted[self._in_table]
        self.readings = self.values.T.copy()
        self.inputs = self.readings.copy()
        self.flat = self.bridges.spans.columns * len(self.t) + self.bridges.spans.rows
        start, end = self.bridges.at_ends(self.readings)
        self.line = start + self.bridges.share * (end - start)
        self.inputs.ravel()[self.flat] = np.where(np.isnan(self.line), 0, self.line)
        self._featured = np.zeros(len(self.origin), bool)

    def each(self, task: Callable[[Item], None], items: Iterable[Item]) -> None:
        run_tasks(task, items, self.n_jobs)

    def adopt(self, fills: Floats, share: float = 1.0) -> None:
        """Move the inputs' gaps toward these fills, for the models that follow. NaN moves none."""
        earlier = self.inputs.take(self.flat)
        moved = earlier + share * (fills - earlier)
        self.inputs.ravel()[self.flat] = np.where(np.isfinite(moved), moved, earlier)
        self._featured[:] = False

    def in_table(self, found: Floats) -> Floats:
        """From the sensors' gaps to the table's, along the last axis. Labels get NaN."""
        if self.layout.whole:
            return found
        placed = np.full((*found.shape[:-1], len(self._in_table)), np.nan)
        placed[..., self._in_table] = found[..., self._is_number]
        return placed

    def from_table(self, found: Floats) -> Floats:
        """The reverse of `in_table`."""
        if self.layout.whole:
            return found
        placed = np.full((*found.shape[:-1], len(self._is_number)), np.nan)
        placed[..., self._is_number] = found[..., self._in_table]
        return placed

    @cached_property
    def by_sensor(self) -> tuple[Ints, Ints]:
        return _by_column(self.bridges.spans.columns, len(self.origin))

    @cached_property
    def counts(self) -> Ints:
        """The number of each sensor's readings."""
        return len(self.t) - np.bincount(self.bridges.spans.columns, minlength=len(self.origin))

    @cached_property
    def siblings(self) -> Bools:
        """(sensors, sensors): the pairs that come from the same column of the user's table."""
        origin = self.table.origin[self.origin]
        return np.asarray(origin[:, None] == origin)

    @cached_property
    def reach(self) -> np.ndarray:
        """The bridges' reach as (rows, sensors), with 0 at the readings."""
        reach, spans = np.zeros(self.values.shape, np.float32), self.bridges.spans
        reach.ravel()[spans.rows * len(self.origin) + spans.columns] = self.bridges.reach
        return reach

    @cached_property
    def signals(self) -> Signals:
        clock, t = self.layout.clock, as_array(self.t)
        lags = np.empty((len(self.origin), len(clock.lag_periods), len(t)))
        for k, period in enumerate(clock.lag_periods):
            self._write_lags(period, lags[:, k])
        fade = np.exp(np.outer(-1 / clock.memory, self.dt))
        decay = decay_of(self.dt, clock.tau)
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
        """All features (sensors, rows, FEATURES), brought up to date for these `sensors`."""
        features, fade = self._features, self.signals.fade
        stale = (np.bincount(sensors, minlength=len(features)) * ~self._featured).nonzero()[0]
        self.each(lambda j: write_features(self.inputs[j], fade, features[j]), stale.tolist())
        self._featured[stale] = True
        return features


class Neighbours(NamedTuple):
    """Each sensor's inputs, best first, as (sensors, inputs), and the share of each; 0 if unusable.

    An input `outlasts` the sensor if it is in service during the sensor's long outages.
    """

    inputs: Ints
    shares: Floats
    outlasts: Bools


def correlations(series: Floats) -> Floats:
    """Among the rows of `series` (sensors, rows)."""
    centred, n = series.copy(), series.shape[1]
    centred -= centred.sum(axis=1, keepdims=True) / n
    centred *= 1 / (np.sqrt(np.einsum("ij,ij->i", centred, centred) / n)[:, None] + 1e-12)
    centred.clip(-tuning.CORRELATION_CAP, tuning.CORRELATION_CAP, out=centred)
    return centred @ centred.T / n


def _often_with(rows: Singles, in_service: Singles, share: float) -> Bools:
    """Which inputs serve in a sensor's `rows` at least `share` as often as the best one does.

    Both are (rows, sensors) of 0 and 1.
    """
    counts = rows.T @ in_service
    np.fill_diagonal(counts, 0)
    best = counts.max(axis=1)
    best[best < tuning.BLACKOUT * (np.ones(len(rows), np.float32) @ rows)] = 0
    return np.asarray(counts >= share * best[:, None])


def rank_neighbours(panel: Panel) -> Neighbours:
    """Rank by the size of ridge coefficients among the best correlated, with drivers first.

    Both the sensors' levels count, and their swings about a trailing mean. Coefficients, unlike
    correlations, pass over an input that only repeats another.
    """
    p, is_driver = len(panel.origin), panel.table.is_driver[panel.origin]
    levels = correlations(panel.inputs)
    swings = correlations(panel.features(np.arange(p))[..., TRAILING + 1])
    lapse = (tuning.LAPSE * panel.layout.spacing[panel.origin]).astype(np.float32)
    read, in_service = ((panel.reach <= most).astype(np.float32) for most in (0, lapse))
    # An input that is mostly missing was filled from this sensor, so its correlation is spurious.
    usable = (_often_with(read, in_service, tuning.SERVICE) | is_driver) & ~panel.siblings
    outlasts = _often_with(1 - in_service, in_service, tuning.OUTAGE_SERVICE) | is_driver
    size, sensor = min(p - 1, tuning.SHORTLIST), np.arange(p)[:, None]
    # The first two terms sum to under 4, so being usable counts most, and then being a driver.
    closeness = np.abs(levels) + np.abs(swings) + 4 * is_driver + 8 * usable
    np.fill_diagonal(closeness, -1)
    short = np.sort(np.argpartition(-closeness, size, axis=1)[:, :size], axis=1)
    usable, both = usable[sensor, short], np.array([levels, swings])
    ridge = np.where(usable, np.array([tuning.LEVEL_RIDGE, tuning.SWING_RIDGE])[:, None, None], 1e9)
    among = both.reshape(2, -1).take(p * short[:, :, None] + short[:, None, :], axis=1)
    np.einsum("...ii->...i", among)[...] += ridge
    weight = np.abs(np.linalg.solve(among, both[:, sensor, short, None])[..., 0]) + 1e-9
    score = (weight / (2 * weight.sum(axis=2, keepdims=True))).sum(axis=0) * usable
    # Rounding lets twin inputs tie in any unit.
    order = np.argsort(-np.round(score + is_driver[short] + usable, 6), axis=1, kind="stable")
    inputs = short[sensor, order]
    return Neighbours(inputs, score[sensor, order], outlasts[sensor, inputs])


def group_sensors(panel: Panel, sensors: Ints, largest: int) -> list[Ints]:
    """Split `sensors` into equal groups, each gathered around the one closest to those left."""
    if len(sensors) <= largest:
        return [sensors] if len(sensors) else []
    groups: list[Ints] = []
    closeness = np.abs(correlations(panel.inputs))
    pull = closeness[np.ix_(sensors, sensors)].sum(axis=1)
    for left in range(-(-len(sensors) // largest), 0, -1):
        order = np.argsort(-closeness[sensors[np.argmax(pull)], sensors], kind="stable")
        taken, kept = np.split(order, [-(-len(sensors) // left)])
        groups.append(np.sort(sensors[taken]))
        sensors = sensors[kept]
        pull = pull[kept] - closeness[np.ix_(sensors, groups[-1])].sum(axis=1)
    return groups
