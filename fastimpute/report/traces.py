"""A sensor's readings, fills and bounds in the order of the axis, thinned to what can be seen."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.files.filled import Filled
from fastimpute.files.marks import Mark
from fastimpute.files.survey import runs_of
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.report.style import as_numbers


class Abscissa(NamedTuple):
    """`at` is sorted, and `order` gives the table's row for each of its entries."""

    at: Floats
    order: Ints | slice
    kind: str  # "time", "position" or "rows"
    name: str


def abscissa_of(index: pd.Index) -> Abscissa:
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if index.dtype.kind == "M" or index.inferred_type in ("date", "datetime"):
        at, kind, name = as_numbers(index), "time", ""
    elif isinstance(index, pd.TimedeltaIndex):
        at, kind, name = np.asarray(index / pd.Timedelta(days=1)), "position", "days"
    elif index.dtype.kind in "iuf" and not index.equals(pd.RangeIndex(len(index))):
        at, kind, name = index.to_numpy(np.float64), "position", str(index.name or "position")
    else:
        at, kind, name = np.arange(1.0, len(index) + 1), "rows", "row"
    order = slice(None) if (at[1:] >= at[:-1]).all() else np.argsort(at, kind="stable")
    return Abscissa(at[order], order, kind, name)


class Trace(NamedTuple):
    at: Floats
    values: Floats
    marks: np.ndarray
    lower: Floats
    upper: Floats

    def between(self, start: int, stop: int) -> "Trace":
        return Trace(*(part[max(start, 0) : stop] for part in self))


class Traces:
    """Hands out the `Trace` of each sensor. Without bounds, `lower` and `upper` are NaN."""

    def __init__(self, filled: Filled) -> None:
        self.abscissa = abscissa_of(filled.reading.table.index)
        self._marks, result = filled.marks, filled.result
        tables = (result.filled, result.lower, result.upper)
        self._frames = [None if table is None else filled.frame(table) for table in tables]

    def _column(self, frame: pd.DataFrame | None, name: Any) -> Floats:
        if frame is None:
            return np.full(len(self.abscissa.at), np.nan)
        column = frame[name].to_numpy(np.float64, na_value=np.nan)
        return np.ascontiguousarray(column[self.abscissa.order])

    def __getitem__(self, name: Any) -> Trace:
        values, lower, upper = (self._column(frame, name) for frame in self._frames)
        marks = self._marks[name].to_numpy()[self.abscissa.order]
        return Trace(self.abscissa.at, values, marks, lower, upper)


def longest_fill(trace: Trace) -> tuple[int, int] | None:
    """The rows of the longest filled gap; one between readings if there is any."""
    starts, lengths = runs_of(trace.marks >= Mark.FALLBACK)
    stops = starts + lengths
    if len(starts) == 0:
        return None
    inside = (starts > 0) & (stops < len(trace.marks))
    best = np.lexsort((lengths, inside))[-1]
    return int(starts[best]), int(stops[best])


class Buckets:
    """Rows grouped into about `count` equal stretches of the axis; a row each if they are few.

    A stretch is drawn by its lowest and highest values, so that no spike is lost.
    """

    def __init__(self, at: Floats, count: int) -> None:
        self.single = len(at) <= count
        edges = np.linspace(at[0], at[-1], count + 1)[:-1]
        self._starts = np.arange(len(at)) if self.single else np.unique(np.searchsorted(at, edges))
        first, last = at[self._starts], at[np.append(self._starts[1:], len(at)) - 1]
        self.at = (first + last) / 2
        steps = np.diff(self.at)
        self.step = float(np.median(steps)) if len(steps) else 1.0
        # No line crosses a stretch that has no rows at all.
        self.is_cut = first[1:] - last[:-1] > max(8 * self.step, (at[-1] - at[0]) / 200)

    def any(self, flags: Bools) -> Bools:
        return np.asarray(np.logical_or.reduceat(flags, self._starts))

    def lowest(self, values: Floats, where: Bools) -> Floats:
        return np.asarray(np.fmin.reduceat(np.where(where, values, np.nan), self._starts))

    def highest(self, values: Floats, where: Bools) -> Floats:
        return np.asarray(np.fmax.reduceat(np.where(where, values, np.nan), self._starts))

    def with_cuts(self, *parts: Floats) -> list[Floats]:
        """`at` and each part, with a NaN wherever a line must break."""
        places = np.flatnonzero(self.is_cut) + 1
        return [np.insert(part, places, np.nan) for part in (self.at, *parts)]

    def beside(self, flags: Bools) -> Bools:
        """The buckets joined to a flagged one."""
        near = np.zeros_like(flags)
        near[1:] |= flags[:-1] & ~self.is_cut
        near[:-1] |= flags[1:] & ~self.is_cut
        return near
