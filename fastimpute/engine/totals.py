"""Sums, means and rises per period, with bounds. No faulty reading enters one."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.engine.job import Job, sensor_jobs, without_void
from fastimpute.engine.pipeline import Pipeline
from fastimpute.faults.detector import Fault, Review
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kinds.counter import Counter
from fastimpute.kinds.intermittent import Intermittent
from fastimpute.tables.axis import SECONDS_PER_DAY
from fastimpute.tables.fills import OBSERVED, Fills
from fastimpute.tables.gaps import skipped_places
from fastimpute.tables.intake import Intake
from fastimpute.tables.table import Table
from fastimpute.tables.words import DIRECTION, MEAN, RISE, SUM

# Draws behind the bounds of a total: fewer on a large table, and a few million cells at a time.
_MOST_DRAWS, _FEWEST_DRAWS = 399, 79
_CELLS_IN_ALL, _CELLS_AT_ONCE = 2**25, 2**20
# Draws miss the error that a model makes in all of a period's fills alike, so this share of the
# fills' bounds is added in quadrature. A column that is often off hides how long its errors last.
# On public tables these lift coverage by 3 points, with a better interval score.
_SHARED, _SHARED_IF_OFTEN_OFF = 0.2, 0.5
_SIDES = np.array([[-1], [1]])


@dataclass(frozen=True)
class Totals:
    """`value` has a row for each period and a column for each sensor. `how` names each statistic.

    `filled` is the share of each period that was not read: its gaps, its absent rows and the
    faulty readings. `lower` and `upper` are None if the method has no bounds.
    """

    value: pd.DataFrame
    lower: pd.DataFrame | None
    upper: pd.DataFrame | None
    how: pd.Series
    filled: pd.DataFrame


def periods_of(stamps: pd.Index, period: Any) -> tuple[pd.Index, Ints]:
    """The periods that rising `stamps` span, and the one in which each lies."""
    if isinstance(stamps, pd.DatetimeIndex | pd.TimedeltaIndex):
        counts = pd.Series(0, stamps).resample(period).size()
        return counts.index, np.repeat(np.arange(len(counts)), counts.to_numpy())
    if isinstance(period, str) or not period > 0 or stamps.dtype.kind not in "iuf":
        raise ValueError(
            f"The table has no dates, so a period is a length along its axis, not {period!r}."
        )
    starts, places = np.unique(stamps.to_numpy() // period * period, return_inverse=True)
    return pd.Index(starts, name=stamps.name), places


def per_period(y: Floats, periods: Ints, count: int, how: str) -> Floats:
    """The sum, mean or mean direction of `y` in each of `count` periods; NaN in an empty one."""
    sizes = np.bincount(periods, minlength=count)
    if how == DIRECTION:
        east, north = (per_period(f(np.radians(y)), periods, count, SUM) for f in (np.sin, np.cos))
        start = -180 if (y < 0).any() else 0
        return (np.degrees(np.arctan2(east, north)).round(9) - start) % 360 + start
    divisors = np.where(sizes > 0, sizes if how == MEAN else 1, np.nan)
    return np.bincount(periods, y, count) / divisors


class Unbroken(NamedTuple):
    """A `table` of the sound readings with every row that was due, and how it was filled.

    The result's rows are those at `places`. After the rows `breaks`, too many are absent to fill.
    """

    table: Table
    job: Job
    pipeline: Pipeline
    fills: Fills
    stamps: pd.Index
    places: Ints
    breaks: Ints


def unbroken(
    intake: Intake, job: Job, pipeline: Pipeline, fills: Fills, unheeded: Sequence[Fault]
) -> Unbroken:
    """Fill the absent rows and the faulty readings. A pipeline that has learnt from `unheeded`
    faults learns again without them."""
    table, axis, stamps = without_void(job.sound, unheeded), job.sound.axis, intake.stamps
    before, at, breaks = skipped_places(axis)
    places = np.arange(len(stamps)) + before.searchsorted(np.arange(len(stamps)))
    if not len(before) and len(table.gaps[0]) == len(fills.rows):
        return Unbroken(table, job, pipeline, fills, stamps, places, breaks)
    since: Any = at - axis.at[before]
    if axis.kind == "time":  # a clock change must not move a daily row into the day before
        slack = 3600 * (axis.zone is not None and axis.step > 0.9)
        since = pd.to_timedelta((since * SECONDS_PER_DAY + slack).round(3), "s").as_unit("ms")
    stamps = stamps.append(stamps[before] + since).rename(stamps.name)
    order = np.insert(np.arange(len(places)), before + 1, np.arange(len(places), len(stamps)))
    axis = replace(axis, at=np.append(axis.at, at)[order], seams=places[axis.seams])
    values = np.insert(table.values, before + 1, np.nan, axis=0)
    known = np.arange(len(axis.seams) + 1) if job.known is None else job.known
    table = Table(values, axis, table.columns, table.ordered, table.earlier)
    learns = bool(unheeded) and not job.is_later
    again = Job(
        method=replace(job.method, faults="keep"),
        model=job.model,
        schema=job.schema,
        table=table if job.is_later or learns else pipeline.continued(table, known),
        goal="fill",
        labels=job.labels,
        is_integer=job.is_integer,
        review=Review(vouched=[(j, places[a], places[b]) for j, a, b in job.review.vouched]),
        sites=job.sites,
        known=None if learns else known,
    )
    if learns:
        pipeline = Pipeline.fit(again, [type(step) for step in pipeline.steps])
    else:
        pipeline.forward(again)
    fills = pipeline.backward(again)
    return Unbroken(table, again, pipeline, fills, stamps[order], places, places[breaks])


def _periods_by_site(record: Unbroken, period: Any) -> tuple[pd.Index, Ints]:
    """As `periods_of`, with the periods of each site after those of the site before."""
    if record.job.sites is None:
        return periods_of(record.stamps, period)
    indexes, places, count = [], [], 0
    for start, stop in itertools.pairwise(record.table.starts.tolist()):
        index, within = periods_of(record.stamps[start:stop], period)
        indexes.append(pd.Series(0, index))
        places.append(count + within)
        count += len(index)
    return pd.concat(indexes, keys=record.job.sites.keys).index, np.concatenate(places)


class _Column:
    """The totals of a column, and how they move with other values in its filled rows."""

    def __init__(self, record: Unbroken, j: int, how: str, kind: str, periods: Ints) -> None:
        self.how = how
        self.periods = periods
        self.shared = _SHARED_IF_OFTEN_OFF if kind == Intermittent.name else _SHARED
        self.cells = np.flatnonzero(record.fills.columns == j)
        self.rows = record.fills.rows[self.cells]
        self.y = record.table.values[:, j].copy()
        self.is_first = np.diff(record.table.axis.site_of, prepend=-1) > 0
        self.is_counter = how == RISE and kind == Counter.name
        self.largest_rise = np.fmax.reduce(self._changes(self.y, slice(None)))
        self.y[self.rows] = record.fills.values[self.cells]

    def _changes(self, y: Floats, rows: Ints | slice) -> Floats:
        return y - np.where(self.is_first[rows], y, np.roll(y, 1, axis=-1))

    def _terms(self, y: Floats, rows: Ints | slice, may_reset: bool = True) -> np.ndarray:
        """What each of some rows adds to its period. `y` has their values along its last axis."""
        if self.how != RISE:
            return np.exp(1j * np.radians(y)) if self.how == DIRECTION else y
        rises = self._changes(y, rows)
        # A small fall is noise. After a large one the meter counted from zero, if it could have.
        is_reset = (rises < 0) & (-rises >= np.minimum(np.abs(y), self.largest_rise))
        is_reset &= self.is_counter and may_reset
        return np.where(is_reset, y * (y <= self.largest_rise), rises)

    def sum_of_cells(self, numbers: Floats) -> Floats:
        return np.bincount(self.periods[self.rows], numbers, self.periods.max() + 1).astype(float)

    def value(self, fills: Floats) -> Floats:
        """The totals with these `fills`, which may overrule those that the pipeline made."""
        y = self.y.copy()
        y[self.rows] = fills
        if self.how != RISE:
            return per_period(y, self.periods, self.periods.max() + 1, self.how)
        rises, moves = self._terms(self.y, slice(None)), y - self.y
        if self.is_counter and np.nan_to_num(moves).any():
            # Only the pipeline's fills can show a reset. Others wait for the next reading.
            count = np.nancumsum(rises)
            read = pd.Series(count).drop(self.rows).reindex(range(len(y)))
            highest = pd.Series(count + moves).groupby(read.notna().cumsum()).cummax()
            moves = np.minimum(highest, read.bfill().fillna(np.inf)).to_numpy() - count
        rises += self._changes(moves, slice(None))
        return per_period(rises, self.periods, self.periods.max() + 1, SUM)

    def departures(self, fills: Floats, may_reset: bool = True) -> tuple[Ints, Floats]:
        """Some periods, and how far their totals move with each of other `fills` (tables, rows)."""
        from scipy.sparse import csr_array

        near = self.rows
        if self.how == RISE:
            near = np.unique(np.add.outer(near, [-1, 0, 1]).clip(0, len(self.y) - 1))
        tables = np.tile(self.y[near], (1 + len(fills), 1))
        tables[1:, near.searchsorted(self.rows)] = fills
        terms = self._terms(tables, near, may_reset)
        moved, places = np.unique(self.periods[near], return_inverse=True)
        adding = csr_array((np.ones(len(near)), (places, np.arange(len(near)))))
        moves = (adding @ (terms[1:] - terms[0]).T).T
        if self.how == DIRECTION:
            whole = pd.Series(self._terms(self.y, near)).groupby(self.periods).sum()[moved]
            return moved, np.degrees(np.angle(1 + moves / (whole.to_numpy() + 1e-300)))
        return moved, moves / np.bincount(self.periods)[moved] if self.how == MEAN else moves

    def outer_departures(self, lower: Floats, upper: Floats) -> tuple[Ints, Floats]:
        """The least and the most that they move within the fills' bounds, if all err together.
        A rise is largest where its period ends high and the one before it low."""
        is_odd = np.unique(self.periods, return_inverse=True)[1][self.rows] % 2 == 1
        is_odd &= self.how == RISE
        moved, ends = self.departures(np.where([is_odd, ~is_odd], lower, upper), may_reset=False)
        return moved, np.sort(ends, axis=0)


def _drawn_departures(columns: list[_Column], record: Unbroken) -> list[Floats]:
    """For each column, the two quantiles of its `departures` over draws."""
    job, fills = record.job, record.fills
    cells = max(len(fills.rows), len(record.stamps))
    count = int(np.clip(_CELLS_IN_ALL // cells, _FEWEST_DRAWS, _MOST_DRAWS))
    size = int(np.clip(_CELLS_AT_ONCE // len(fills.rows), 1, count))
    # The bounds are order statistics, so only the draws in the two tails are kept.
    tail = max(int((count + 1) * (1 - job.method.level) / 2 + 1e-9), 1)
    kept: list[list[Floats]] = [[] for _ in columns]
    for done in range(0, count, size):
        draws = record.pipeline.redrawn(job, min(size, count - done), 1 + done).draws
        assert draws is not None
        for column, tails in zip(columns, kept, strict=True):
            ordered = np.sort([*tails, *column.departures(draws[:, column.cells])[1]], axis=0)
            tails[:] = np.delete(ordered, slice(tail, -tail), axis=0)
    return [np.array([tails[tail - 1], tails[-tail]]) for tails in kept]


def totals_of(
    record: Unbroken, given: Fills, period: Any, statistics: dict[int, tuple[str, str]]
) -> Totals:
    """`statistics` has the statistic and the kind of some columns. The `given` fills, which are
    those of the result, overrule the record's. One that counts as observed was not due."""
    index, periods = _periods_by_site(record, period)
    made, width = record.fills, len(record.table.columns)
    fills = replace(made, draws=None).take(np.arange(len(made.rows)))
    given = replace(given, rows=record.places[given.rows], draws=None)
    fills.put(made.cells(width).searchsorted(given.cells(width)), given)
    is_absent = np.isin(fills.rows, record.places, invert=True)
    columns = [_Column(record, j, how, kind, periods) for j, (how, kind) in statistics.items()]
    value, filled = np.empty((2, len(columns), len(index)))
    sizes = np.bincount(periods)
    for k, column in enumerate(columns):
        # An amount that is due in only some rows is due in as few of the absent ones.
        is_due = fills.source[column.cells] != OBSERVED
        due = np.where(is_absent[column.cells], 1 - (~is_due).sum() / len(record.places), is_due)
        value[k] = column.value(fills.values[column.cells] * due)
        rows = sizes - column.sum_of_cells(1 - due)
        filled[k] = np.where(sizes > 0, column.sum_of_cells(due) / np.where(rows, rows, 1), 1)
    broken = periods[np.append(record.breaks, record.breaks + 1)]
    value[:, broken] = filled[:, broken] = np.nan
    names = pd.Index([record.table.columns[j] for j in statistics])
    how = pd.Series([column.how for column in columns], names)

    def frame(numbers: Floats) -> pd.DataFrame:
        return pd.DataFrame(numbers.T, index, names)

    if made.lower is None or made.upper is None:
        return Totals(frame(value), None, None, how, frame(filled))
    gappy = [column for column in columns if len(column.rows)]
    can_draw = gappy and all(job.errors is not None for job in sensor_jobs(record.job))
    drawn = _drawn_departures(gappy, record) if can_draw else []
    bounds = np.array([value, value])
    widths = np.diff([fills.lower, fills.upper], axis=0)[0], made.upper - made.lower
    for column in gappy:
        k, cells = columns.index(column), column.cells
        moved, ends = column.outer_departures(made.lower[cells], made.upper[cells])
        margins = (_SIDES * ends).clip(0)
        if can_draw:
            margins = np.hypot(column.shared * margins, (_SIDES * drawn.pop(0)).clip(0))
        # Fills that were overruled bring the width of their bounds with them.
        now, then = (column.sum_of_cells(part[cells])[moved] for part in widths)
        margins *= np.divide(now, then, out=np.ones(len(moved)), where=then > 0)
        if column.is_counter:  # the period after an overruled fill makes up for that fill's error
            afresh = column.value(made.values[cells])
            bounds[:, k] = np.minimum(value[k], afresh), np.maximum(value[k], afresh)
        bounds[:, k, moved] += _SIDES * margins
        if column.is_counter or (column.how == SUM and not (column.y < 0).any()):
            bounds[0, k] = np.maximum(bounds[0, k], np.minimum(value[k], 0))
    return Totals(frame(value), frame(bounds[0]), frame(bounds[1]), how, frame(filled))
