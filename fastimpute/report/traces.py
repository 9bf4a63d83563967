"""A sensor's readings, fills and bounds in the order of the axis, thinned to what can be seen."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.files.filled import FilledTable
from fastimpute.files.marks import Mark, is_fill
from fastimpute.files.pace import runs_of
from fastimpute.files.parsing.words import is_unit
from fastimpute.files.record import numbers_of
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kinds.angle import Angle
from fastimpute.report.style import as_numbers
from fastimpute.tables.sites import site_name

_IN_BRACKETS = re.compile(r"[(\[（]([^(\[（]+)[)\]）]\s*$")


class Abscissa(NamedTuple):
    """`at` places each row of the table."""

    at: Floats
    kind: str  # "time", "position" or "rows"
    name: str


def abscissa_of(filled: FilledTable) -> Abscissa:
    index = filled.places.stamps
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if index.dtype.kind == "M" or index.inferred_type in ("date", "datetime"):
        return Abscissa(as_numbers(index), "time", "")
    if isinstance(index, pd.TimedeltaIndex):
        return Abscissa(np.asarray(index / pd.Timedelta(days=1)), "position", "days")
    if index.dtype.kind in "iuf" and not filled.places.is_numbered:
        return Abscissa(index.to_numpy(np.float64), "position", str(index.name or "position"))
    return Abscissa(np.arange(1.0, len(index) + 1), "rows", "row")


def unit_of(filled: FilledTable, name: Any) -> str:
    """From the row under the header, or else from a name such as "level (m)"."""
    found = _IN_BRACKETS.search(str(name))
    return filled.reading.units.get(name, found[1] if found and is_unit(found[1]) else "")


def title_of(name: Any, site: Any) -> str:
    return str(name) if site is None else f"{name} at {site_name(site)}"


def _drawn(column: pd.Series) -> Floats:
    """A reading such as "<0.05" is drawn at its limit."""
    if column.dtype.kind == "O":
        column = column.astype(str).str.lstrip("<>≤≥= ")
    return numbers_of(column)


class Trace(NamedTuple):
    """One sensor at one site. `faulty` has the readings of its faults, replaced or not, and NaN.

    `changes` are the periods of its changes of level. Only a `line` may join its rows.
    """

    at: Floats
    values: Floats
    marks: np.ndarray
    lower: Floats
    upper: Floats
    faulty: Floats
    changes: list[tuple[float, float]]
    unit: str
    is_angle: bool
    is_line: bool

    def take(self, rows: slice | Ints) -> "Trace":
        parts: list[Any] = [part[rows] if isinstance(part, np.ndarray) else part for part in self]
        return Trace(*parts)


class Traces:
    """Hands out the `Trace` of each sensor. Without bounds, `lower` and `upper` are NaN."""

    def __init__(self, filled: FilledTable) -> None:
        self.abscissa, self._filled, result = abscissa_of(filled), filled, filled.result
        tables = (result.filled, result.lower, result.upper)
        self._frames = [None if table is None else filled.frame(table) for table in tables]
        self._frames[0] = filled.whole(result.filled)
        self._changes: dict[tuple[Any, Any], list[tuple[float, float]]] = {}
        for fault in filled.faults[filled.faults["is_change"]].to_dict("records"):
            at = self.abscissa.at[fault["rows"]]
            key = fault["sensor"], fault.get("site")
            self._changes.setdefault(key, []).append((at[0], at[-1]))

    def rows_of(self, site: Any) -> Ints:
        """A local clock goes back once a year, and a chart must not."""
        rows = self._filled.places.sites[site]
        return rows[np.argsort(self.abscissa.at[rows], kind="stable")]

    def of(self, name: Any, site: Any = None) -> Trace:
        filled, rows = self._filled, self.rows_of(site)
        values, lower, upper, read = (
            np.full(len(rows), np.nan)
            if frame is None or name not in frame
            else _drawn(frame[name].iloc[rows])
            for frame in (*self._frames, filled.reading.table)
        )
        marks = filled.shades[name].to_numpy()[rows]
        # A result from Python no longer holds the readings that it replaced.
        is_faulty = (marks >= Mark.FAULTY) | (marks == Mark.REPLACED) & (read != values)
        is_angle = filled.result.sensors["kind"].get(name) == Angle.name
        return Trace(
            self.abscissa.at[rows],
            values,
            marks,
            lower,
            upper,
            np.where(is_faulty, read, np.nan),
            self._changes.get((name, site), []),
            unit_of(filled, name),
            is_angle,
            filled.is_series and not is_angle,
        )


def longest_fill(trace: Trace) -> tuple[int, int] | None:
    """The rows of the longest filled gap; one between readings if there is any."""
    starts, lengths = runs_of(is_fill(trace.marks))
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
