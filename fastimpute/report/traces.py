"""A sensor's readings, fills, bounds and faults: in axis order, thinned to pixels, and drawn."""

import collections
import copy
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from fastimpute.files.filled import FilledTable
from fastimpute.files.marks import LOOKS, Mark, is_fill
from fastimpute.files.record import numbers_of
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kinds.angle import TURN, Angle
from fastimpute.report import style
from fastimpute.tables.axis import coordinates
from fastimpute.tables.gaps import runs_of
from fastimpute.tables.sites import site_name
from fastimpute.tables.stamps import as_stamps
from fastimpute.tables.text import CENSORED
from fastimpute.tables.words import is_unit

_CROWD = 150  # dots of fills, past which they shrink and go behind the readings
UNUSUAL = 3.0  # SDs of a departure
EXPECTED: dict[str, Any] = {"color": "#5fb0e6", "linewidth": 1.6, "zorder": 1.1}
DASHES = {Mark.WEAK: (1, 1), Mark.EXTRAPOLATED: (4, 1.5)}
_IN_BRACKETS = re.compile(r"[(\[（]([^(\[（]+)[)\]）]\s*$")


class Abscissa(NamedTuple):
    """The horizontal axis of a chart. `at` is the place of each row of the table."""

    at: Floats
    kind: str  # "time", "position" or "rows"
    name: str

    def show(self, axes: Axes, ticks: int = 9) -> None:
        if self.kind == "time":
            style.show_dates(axes.xaxis, ticks)
            axes.xaxis.get_offset_text().set_fontsize(style.FONT_SIZE - 1)
        else:
            axes.xaxis.set_major_locator(ticker.MaxNLocator(ticks, steps=[1, 2, 5, 10]))
            axes.set_xlabel(style.label(self.name), fontsize=style.FONT_SIZE, labelpad=2)


def abscissa_of(filled: FilledTable) -> Abscissa:
    index = filled.places.stamps
    stamps = None if filled.places.is_numbered else as_stamps(index)
    if stamps is None:
        return Abscissa(np.arange(1.0, len(index) + 1), "rows", "row")
    if stamps.dtype.kind == "M":
        return Abscissa(style.as_numbers(stamps), "time", "")
    name = "days" if stamps.dtype.kind == "m" else str(index.name or "position")
    return Abscissa(coordinates(stamps), "position", name)


def unit_of(filled: FilledTable, name: Any) -> str:
    """From the row under the header, or else from a name such as "level (m)"."""
    found = _IN_BRACKETS.search(str(name))
    return filled.reading.units.get(name, found[1] if found and is_unit(found[1]) else "")


def title_of(name: Any, site: Any) -> str:
    return str(name) if site is None else f"{name} at {site_name(site)}"


def _drawn(frame: pd.DataFrame | None, name: Any, rows: Ints) -> Floats:
    """A reading such as "<0.05" is drawn at its limit."""
    if frame is None or name not in frame:
        return np.full(len(rows), np.nan)
    column = frame[name].iloc[rows]
    if column.dtype.kind == "O":
        column = column.astype(str).str.strip().str.replace(CENSORED, r"\2", regex=True)
    return numbers_of(column)


class Traces:
    """What the traces of a result share: its `frames`, and its `faults` by sensor and site."""

    def __init__(self, filled: FilledTable) -> None:
        self.filled = filled
        self.abscissa = abscissa_of(filled)
        bounds = filled.result.lower, filled.result.upper
        self.frames = [filled.reading.table, filled.whole(filled.result.filled)]
        self.frames += [None if table is None else filled.frame(table) for table in bounds]
        self.faults = collections.defaultdict(list)
        # A fault of several columns is marked in each, and listed once, under its last.
        marked = filled.faults.assign(is_listed=~filled.faults.index.duplicated("last"))
        for fault in marked.to_dict("records"):
            self.faults[fault["sensor"], fault.get("site")].append(fault)


class Trace:
    """One sensor at one site. `faulty` has the readings of its faults, replaced or not, and NaN.

    Its `rows` of the table are sorted by local time, so that no line doubles back at a clock
    change, and are joined only if `is_line`. Without bounds, `lower` and `upper` are NaN.
    `expected`, `departure` and `in_period` are for a `Surveillance` to set.
    """

    def __init__(self, source: Traces, name: Any, site: Any = None) -> None:
        filled = source.filled
        self.name, self.site = name, site
        self.unit = unit_of(filled, name)
        self.abscissa = source.abscissa
        self.faults = source.faults[name, site]
        self.is_angle = filled.result.sensors["kind"].get(name) == Angle.name
        self.is_line = filled.is_series and not self.is_angle
        rows = filled.places.sites[site]
        self.rows = rows = rows[np.argsort(self.abscissa.at[rows], kind="stable")]
        self.at = self.abscissa.at[rows]
        read, self.values, self.lower, self.upper = (_drawn(f, name, rows) for f in source.frames)
        self.marks = marks = filled.shades[name].to_numpy()[rows]
        self.is_sound = np.isin(marks, (Mark.OBSERVED, Mark.SUSPECT)) & np.isfinite(self.values)
        # A result from Python no longer holds the readings that it replaced.
        is_faulty = (marks >= Mark.FAULTY) | (marks == Mark.REPLACED) & (read != self.values)
        self.faulty = np.where(is_faulty, read, np.nan)
        self.expected = self.departure = np.full(len(rows), np.nan)
        self.in_period = np.ones(len(rows), bool)

    def take(self, rows: slice | Ints) -> "Trace":
        part = copy.copy(self)
        vars(part).update({n: a[rows] for n, a in vars(self).items() if isinstance(a, np.ndarray)})
        return part


class Buckets:
    """Rows grouped into about `count` equal stretches of the axis; a row each if they are few.

    A stretch is drawn by its lowest and highest values, so that no spike is lost.
    """

    def __init__(self, at: Floats, count: int) -> None:
        self.single = len(at) <= count
        edges = np.linspace(at[0], at[-1], count + 1)[:-1]
        self._starts = np.arange(len(at)) if self.single else np.unique(np.searchsorted(at, edges))
        first = at[self._starts]
        last = at[np.append(self._starts[1:], len(at)) - 1]
        self.at = (first + last) / 2
        steps = np.diff(self.at)
        self.step = float(np.median(steps)) if len(steps) else 1.0
        # No line crosses a stretch that has no rows at all.
        self.is_cut = first[1:] - last[:-1] > max(8 * self.step, (at[-1] - at[0]) / 200)

    def any(self, flags: Bools) -> Bools:
        return np.asarray(np.logical_or.reduceat(flags, self._starts))

    def extremes(self, lows: Floats, highs: Floats, where: Bools) -> tuple[Floats, Floats]:
        """Each bucket's least of `lows` and greatest of `highs`, in the rows marked `where`."""
        low = np.fmin.reduceat(np.where(where, lows, np.nan), self._starts)
        return low, np.fmax.reduceat(np.where(where, highs, np.nan), self._starts)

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


def _dots(axes: Axes, at: Floats, low: Floats, high: Floats, mark: Mark, **look: Any) -> None:
    """A marker at each `low` that is a number, and at its `high` if that differs."""
    is_drawn = np.append(~np.isnan(low), high > low)
    if is_drawn.any():
        dot: Any = {"marker": "o", "mew": 0, "linestyle": "", "color": LOOKS[mark].ink}
        axes.plot(np.tile(at, 2)[is_drawn], np.append(low, high)[is_drawn], **dot | look)


def _line(axes: Axes, buckets: Buckets, low: Floats, high: Floats, **look: Any) -> None:
    at, low, high = buckets.with_cuts(low, high)
    if not buckets.single:  # visit each bucket's two extremes, in the direction of travel
        falls = np.append(low[1:] < low[:-1], False)
        at = np.repeat(at, 2)
        low = np.column_stack([np.where(falls, high, low), np.where(falls, low, high)]).ravel()
    axes.plot(at, low, **look)


def _segments(axes: Axes, xs: Sequence[Floats], ys: Sequence[Floats], **look: Any) -> None:
    """Many short lines as one path, which is far quicker to draw and smaller to store."""
    if len(xs[0]):
        breaks = np.full(len(xs[0]), np.nan)
        ends = [np.column_stack([*pair, breaks]).ravel() for pair in (xs, ys)]
        axes.plot(*ends, solid_capstyle="butt", **look)


def _draw_fills(axes: Axes, trace: Trace, buckets: Buckets, mark: Mark) -> None:
    """A gap wide enough to see is a line in a band. Any other is a dot on a bar."""
    marked = trace.marks == mark
    ink = LOOKS[mark].ink
    low, high = buckets.extremes(trace.values, trace.values, marked)
    lower, upper = buckets.extremes(trace.lower, trace.upper, marked)
    bottom, top = axes.get_ylim()
    if not trace.is_angle:
        _draw_past_edges(axes, buckets.at, lower, upper, mark)
    # An infinite bound would not be drawn.
    lower, upper = np.clip([lower, upper], 2 * bottom - top, 2 * top - bottom)
    in_gap = buckets.any(marked) & ~buckets.any(trace.marks == Mark.OBSERVED) & trace.is_line
    wide = in_gap & buckets.beside(in_gap)
    if wide.any():
        wide |= buckets.any(marked) & buckets.beside(wide)
        low_high, band = np.where(wide, [[low, high], [lower, upper]], np.nan)
        _line(axes, buckets, *low_high, color=ink, linewidth=1.2, dashes=DASHES.get(mark, ()))
        if np.isfinite(lower[wide]).any():
            at, bottoms, tops = buckets.with_cuts(*band)
            axes.fill_between(at, bottoms, tops, color=ink, alpha=0.25, linewidth=0)
    narrow = buckets.any(marked) & ~wide
    size, layer = (3.4, 4) if narrow.sum() < _CROWD else (2.4, 1.5 if trace.is_line else 4)
    _dots(axes, buckets.at[narrow], low[narrow], high[narrow], mark, ms=size, zorder=layer)
    for turn in (0, -TURN, TURN) if trace.is_angle else (0,):  # an arc may pass the wrap
        bar = narrow & (lower + turn < top) & (upper + turn > bottom)
        at = buckets.at[bar]
        ys = (lower[bar] + turn, upper[bar] + turn)
        _segments(axes, (at, at), ys, color=ink, alpha=0.3, lw=1.4, zorder=1)


def _draw_unfilled(axes: Axes, trace: Trace, buckets: Buckets) -> None:
    starts, lengths = runs_of(buckets.any(trace.marks == Mark.UNFILLED))
    half = max(buckets.step, (trace.at[-1] - trace.at[0]) / 400) / 2
    ends = buckets.at[starts] - half, buckets.at[starts + lengths - 1] + half
    floor = np.full(len(starts), 0.02)
    look = {"color": LOOKS[Mark.UNFILLED].ink, "lw": 3.5, "transform": axes.get_xaxis_transform()}
    _segments(axes, ends, (floor, floor), **look)


def _draw_past_edges(axes: Axes, at: Floats, low: Floats, high: Floats, mark: Mark) -> None:
    """An arrowhead stands for what lies off the chart."""
    bottom, top = axes.get_ylim()
    for past, edge, marker in ((low < bottom, bottom, "v"), (high > top, top, "^")):
        heights = np.full(past.sum(), edge)
        _dots(
            axes, at[past], heights, heights, mark, marker=marker, ms=4.5, clip_on=False, zorder=6
        )


def _draw_faults(axes: Axes, trace: Trace, buckets: Buckets) -> None:
    is_suspect = trace.marks == Mark.SUSPECT
    for mark, marked in ((Mark.SUSPECT, is_suspect), (Mark.FAULTY, ~is_suspect)):
        low, high = buckets.extremes(trace.faulty, trace.faulty, marked)
        _dots(axes, buckets.at, low, high, mark, marker="x", ms=4.5, mew=1.1, zorder=6)
        _draw_past_edges(axes, buckets.at, low, high, mark)
    changes = [fault["rows"][[0, -1]] for fault in trace.faults if fault["is_change"]]
    starts, ends = trace.abscissa.at[np.array(changes, int).reshape(-1, 2).T]
    floor = np.zeros(len(starts))
    look: Any = {"color": LOOKS[Mark.SUSPECT].ink, "transform": axes.get_xaxis_transform()}
    _segments(axes, (starts, starts), (floor, floor + 1), lw=0.9, dashes=(3, 2), **look)
    _segments(axes, (starts, ends), (floor + 0.99, floor + 0.99), lw=2.5, **look)


def _limits(trace: Trace, reach: float) -> tuple[float, float]:
    """The vertical range: all fills and sound readings, and bounds up to `reach` ranges beyond."""
    values = trace.values[np.isfinite(trace.values) & (trace.marks != Mark.FAULTY)]
    values = np.append(values, trace.expected[np.abs(trace.departure) < 4 * UNUSUAL])
    if trace.is_angle:
        return (-180, 180) if values.min(initial=0) < 0 else (0, 360)
    low, high = (values.min(), values.max()) if len(values) else (0, 0)
    span = high - low or abs(high) / 10 or 1
    fills = is_fill(trace.marks)
    low = max(np.fmin.reduce(trace.lower[fills], initial=low), low - reach * span)
    high = min(np.fmax.reduce(trace.upper[fills], initial=high), high + reach * span)
    margin = 0.08 * (high - low or span)
    return low - margin, high + margin


def _sampled(trace: Trace, count: int) -> Trace:
    """About `count` rows of each mark, and the extremes, for rows that no line joins."""
    kept = [np.flatnonzero(trace.marks == mark) for mark in np.unique(trace.marks)]
    kept = [rows[:: len(rows) // count + 1] for rows in kept]
    known = np.where(trace.marks == Mark.FAULTY, np.nan, trace.values)
    ends = [np.nanargmin(known), np.nanargmax(known)] if np.isfinite(known).any() else []
    return trace.take(np.unique(np.concatenate([*kept, [0, len(known) - 1, *ends]])))


def _draw_readings(axes: Axes, trace: Trace, buckets: Buckets) -> None:
    is_reading = trace.is_sound
    low, high = buckets.extremes(trace.values, trace.values, is_reading)
    alone = has_reading = buckets.any(is_reading)
    if trace.is_line:
        if buckets.single and is_fill(trace.marks).any():  # what joins a fill to a reading
            values = np.where(trace.marks == Mark.FAULTY, np.nan, trace.values)
            _line(axes, buckets, values, values, color="#b4bcc6", linewidth=0.7, zorder=1.2)
        _line(axes, buckets, low, high, color=LOOKS[Mark.OBSERVED].ink, linewidth=0.9)
        if 4 * is_reading.sum() > len(is_reading):  # else fills would hide the few readings
            alone = has_reading & ~buckets.beside(has_reading)
    size, layer = (2.6, 4.5) if trace.is_line else (2.2, 3)
    _dots(axes, buckets.at[alone], low[alone], high[alone], Mark.OBSERVED, ms=size, zorder=layer)


def draw_trace(axes: Axes, trace: Trace, count: int, ticks: int, reach: float = 0.6) -> None:
    """Draw in about `count` buckets. Bounds may add `reach` times the range at each end."""
    axes.set_ylim(_limits(trace, reach))
    if not trace.is_line:
        trace = _sampled(trace, count // 2)
    buckets = Buckets(trace.at, count if trace.is_line else len(trace.at))
    if trace.is_line and len((read := trace.take(np.flatnonzero(~np.isnan(trace.departure)))).at):
        sparse = Buckets(read.at, count)
        ends = sparse.extremes(read.expected, read.expected, np.isfinite(read.expected))
        _line(axes, sparse, *ends, **EXPECTED)
    _draw_readings(axes, trace, buckets)
    for mark in np.unique(trace.marks[is_fill(trace.marks)]):
        _draw_fills(axes, trace, buckets, mark)
    _draw_unfilled(axes, trace, buckets)
    _draw_faults(axes, trace, buckets)
    usual = ticker.MaxNLocator(4, steps=[1, 2, 5, 10])
    axes.yaxis.set_major_locator(ticker.MultipleLocator(90) if trace.is_angle else usual)
    _show_abscissa(axes, trace, ticks)


def _show_abscissa(axes: Axes, trace: Trace, ticks: int) -> None:
    margin = (trace.at[-1] - trace.at[0]) / 100 or 1.0
    axes.set_xlim(trace.at[0] - margin, trace.at[-1] + margin)
    trace.abscissa.show(axes, ticks)
    style.add_grid(axes)


def draw_departures(axes: Axes, trace: Trace, count: int, ticks: int) -> None:
    """Bars of the departures, under a chart whose horizontal axis they share."""
    buckets, z = Buckets(trace.at, count), trace.departure
    low, high = buckets.extremes(z, z, np.isfinite(z))
    top = np.clip(1.1 * np.nan_to_num(np.abs(z)).max(), 1.5 * UNUSUAL, 4 * UNUSUAL)
    axes.set(ylim=(-top, top), yticks=[-UNUSUAL, UNUSUAL])
    is_unusual = (high > UNUSUAL) | (low < -UNUSUAL)
    for bars, ink in ((~is_unusual, style.GREY), (is_unusual, LOOKS[Mark.FAULTY].ink)):
        at, ends = buckets.at[bars], (low[bars].clip(-top, 0), high[bars].clip(0, top))
        _segments(axes, (at, at), ends, color=ink, linewidth=0.9)
    _show_abscissa(axes, trace, ticks)
