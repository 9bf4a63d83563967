"""Draw a sensor's readings, fills, bounds and gaps on one pair of axes."""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from fastimpute.files.marks import LOOKS, Mark
from fastimpute.files.survey import runs_of
from fastimpute.kernels.policy import Bools, Floats
from fastimpute.report import style
from fastimpute.report.traces import Abscissa, Buckets, Trace

_CROWD = 150  # dots of fills, past which they shrink and go behind the readings


def _dots(axes: Axes, at: Floats, values: Floats, mark: Mark, size: float, layer: float) -> None:
    if len(at):
        axes.plot(at, values, "o", color=LOOKS[mark].ink, markersize=size, mew=0, zorder=layer)


def _extremes(at: Floats, low: Floats, high: Floats, which: Bools) -> tuple[Floats, Floats]:
    both = which & (high > low)
    return np.append(at[which], at[both]), np.append(low[which], high[both])


def _line(axes: Axes, buckets: Buckets, low: Floats, high: Floats, mark: Mark) -> None:
    at, low, high = buckets.with_cuts(low, high)
    if not buckets.single:  # visit each bucket's two extremes, in the direction of travel
        falls = np.append(low[1:] < low[:-1], False)
        at = np.repeat(at, 2)
        low = np.column_stack([np.where(falls, high, low), np.where(falls, low, high)]).ravel()
    axes.plot(at, low, color=LOOKS[mark].ink, linewidth=0.9 if mark == Mark.OBSERVED else 1.2)


def _segments(
    axes: Axes, xs: tuple[Floats, Floats], ys: tuple[Floats, Floats], **look: Any
) -> None:
    """Many short lines as one path, which is far quicker to draw and smaller to store."""
    if len(xs[0]):
        ends = [
            np.column_stack([*pair, np.full(len(pair[0]), np.nan)]).ravel() for pair in (xs, ys)
        ]
        axes.plot(*ends, solid_capstyle="butt", **look)


def _draw_fills(axes: Axes, trace: Trace, buckets: Buckets, mark: Mark, joined: bool) -> None:
    """A gap wide enough to see is a line in a band. Any other is a dot on a bar."""
    is_fill, ink = trace.marks == mark, LOOKS[mark].ink
    has_fill, has_reading = buckets.any(is_fill), buckets.any(trace.marks == Mark.OBSERVED)
    in_gap = buckets.any(trace.marks >= Mark.FALLBACK) & ~has_reading
    wide = has_fill & in_gap & buckets.beside(in_gap) & joined
    if wide.any():
        reach, rows = wide | buckets.beside(wide), trace.marks != Mark.UNFILLED
        low, high, lower, upper = (
            np.where(reach, part, np.nan)
            for part in (
                buckets.lowest(trace.values, rows),
                buckets.highest(trace.values, rows),
                buckets.lowest(trace.lower, rows),
                buckets.highest(trace.upper, rows),
            )
        )
        _line(axes, buckets, low, high, mark)
        if np.isfinite(lower[wide]).any():
            at, lower, upper = buckets.with_cuts(lower, upper)
            axes.fill_between(at, lower, upper, color=ink, alpha=0.25, linewidth=0)
    narrow = has_fill & ~wide
    low, high = buckets.lowest(trace.values, is_fill), buckets.highest(trace.values, is_fill)
    size, layer = (3.4, 4) if narrow.sum() < _CROWD else (2.4, 1.5)
    _dots(axes, *_extremes(buckets.at, low, high, narrow), mark, size, layer)
    lower, upper = buckets.lowest(trace.lower, is_fill), buckets.highest(trace.upper, is_fill)
    bar = narrow & np.isfinite(lower)
    at = buckets.at[bar]
    _segments(axes, (at, at), (lower[bar], upper[bar]), color=ink, alpha=0.35, lw=1.6, zorder=1)


def _draw_unfilled(axes: Axes, trace: Trace, buckets: Buckets) -> None:
    starts, lengths = runs_of(buckets.any(trace.marks == Mark.UNFILLED))
    half = max(buckets.step, (trace.at[-1] - trace.at[0]) / 400) / 2
    ends, floor = (
        (buckets.at[starts] - half, buckets.at[starts + lengths - 1] + half),
        0.02 + 0.0 * starts,
    )
    look = {"color": LOOKS[Mark.UNFILLED].ink, "lw": 3.5, "transform": axes.get_xaxis_transform()}
    _segments(axes, ends, (floor, floor), **look)


def draw_trace(axes: Axes, trace: Trace, abscissa: Abscissa, count: int, ticks: int) -> None:
    """Draw on `axes`, in about `count` buckets. Rows without an axis are not joined by lines."""
    buckets, is_reading = Buckets(trace.at, count), trace.marks == Mark.OBSERVED
    joined = abscissa.kind != "rows" or not buckets.single
    low, high = buckets.lowest(trace.values, is_reading), buckets.highest(trace.values, is_reading)
    alone = has_reading = buckets.any(is_reading)
    if joined:
        _line(axes, buckets, low, high, Mark.OBSERVED)
        if 4 * is_reading.sum() > len(is_reading):  # else fills would hide the few readings
            alone = has_reading & ~buckets.beside(has_reading)
    _dots(axes, *_extremes(buckets.at, low, high, alone), Mark.OBSERVED, 2.6, 4.5)
    for mark in (Mark.FILLED, Mark.FALLBACK):
        if (trace.marks == mark).any():
            _draw_fills(axes, trace, buckets, mark, joined)
    _draw_unfilled(axes, trace, buckets)
    margin = (trace.at[-1] - trace.at[0]) / 100 or 1.0
    axes.set_xlim(trace.at[0] - margin, trace.at[-1] + margin)
    axes.margins(y=0.08)
    axes.yaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
    if abscissa.kind == "time":
        style.show_dates(axes.xaxis, ticks)
        axes.xaxis.get_offset_text().set_fontsize(style.FONT_SIZE - 1)
    else:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(ticks, steps=[1, 2, 5, 10]))
        axes.set_xlabel(style.label(abscissa.name), fontsize=style.FONT_SIZE, labelpad=2)
    style.add_grid(axes)
