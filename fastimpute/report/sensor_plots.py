"""One sensor with its readings, fills and bounds."""

from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fastimpute.files.filled import Filled
from fastimpute.files.marks import LOOKS, Mark
from fastimpute.files.wording import counted, listed
from fastimpute.kernels.policy import Bools, Floats
from fastimpute.report import style
from fastimpute.report.traces import Abscissa, Buckets, Trace, Traces, longest_fill, runs_of
from fastimpute.tables.result import Imputation

BUCKETS = 900
_FEWEST_FOR_CLOSE_UP = 200  # rows


def _dots(axes: Axes, at: Floats, values: Floats, mark: Mark, size: float) -> None:
    if len(at):
        look = {"color": LOOKS[mark].ink, "markersize": size, "markeredgewidth": 0}
        axes.plot(at, values, "o", zorder=3 if mark == Mark.OBSERVED else 4, **look)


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
            axes.fill_between(*buckets.with_cuts(lower, upper), color=ink, alpha=0.25, linewidth=0)
    narrow = has_fill & ~wide
    low, high = buckets.lowest(trace.values, is_fill), buckets.highest(trace.values, is_fill)
    _dots(axes, *_extremes(buckets.at, low, high, narrow), mark, 3.4 if narrow.sum() < 150 else 2)
    lower, upper = buckets.lowest(trace.lower, is_fill), buckets.highest(trace.upper, is_fill)
    bar = narrow & np.isfinite(lower)
    at = buckets.at[bar]
    _segments(axes, (at, at), (lower[bar], upper[bar]), color=ink, alpha=0.35, lw=1.6, zorder=1)


def _draw_unfilled(axes: Axes, trace: Trace, buckets: Buckets) -> None:
    starts, stops = runs_of(buckets.any(trace.marks == Mark.UNFILLED))
    half = max(buckets.step, (trace.at[-1] - trace.at[0]) / 400) / 2
    ends, floor = (buckets.at[starts] - half, buckets.at[stops - 1] + half), 0.02 + 0.0 * starts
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
        alone = has_reading & ~buckets.beside(has_reading)
    _dots(axes, *_extremes(buckets.at, low, high, alone), Mark.OBSERVED, 2.6)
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
        axes.xaxis.get_offset_text().set_fontsize(style.FONT_SIZE)
    else:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(ticks, steps=[1, 2, 5, 10]))
        axes.set_xlabel(style.label(abscissa.name), fontsize=style.FONT_SIZE, labelpad=2)
    style.add_grid(axes)


def _close_up(trace: Trace, abscissa: Abscissa) -> tuple[Trace, str] | None:
    gap = longest_fill(trace)
    if gap is None or abscissa.kind == "rows" or len(trace.at) < _FEWEST_FOR_CLOSE_UP:
        return None
    start, stop = gap
    around = max(stop - start, 20)
    if 6 * around > len(trace.at):
        return None
    at = trace.at[start]
    where = f"{dates.num2date(at, 'UTC'):%Y-%m-%d}" if abscissa.kind == "time" else f"{at:.7g}"
    title = f"{counted(stop - start, 'row')} from {where}"
    return trace.between(start - around, stop + around), title


def trace_figure(trace: Trace, abscissa: Abscissa, count: int, close_up: bool) -> Figure:
    """The chart on a report page: no title or key, and fixed margins, which halve its time."""
    figure = Figure((style.WIDTH, 2.0))
    detail = _close_up(trace, abscissa) if close_up else None
    whole = style.tidy(figure.add_axes((0.065, 0.19, 0.62 if detail else 0.925, 0.72)))
    draw_trace(whole, trace, abscissa, count, 8)
    if detail:
        part = style.tidy(figure.add_axes((0.755, 0.19, 0.235, 0.72)))
        draw_trace(part, detail[0], abscissa, count // 3, 4)
        part.set_title(detail[1], loc="left", fontsize=style.FONT_SIZE, pad=3, color="#39424d", y=1)
        whole.axvspan(*detail[0].at[[0, -1]], color="#eef1f5", linewidth=0, zorder=0)
    return figure if abscissa.name.isascii() else style.finished(figure)


def add_key(figure: Figure, marks: set[int], level: float | None, more: dict[str, Any]) -> None:
    key: dict[str, Any] = {
        look.name: Line2D([], [], color=look.ink, linewidth=3.5 if mark == Mark.UNFILLED else 1.5)
        for mark, look in LOOKS.items()
        if mark in marks
    }
    if level and max(marks) >= Mark.FALLBACK:
        key[f"{level * 100:g}% bounds"] = Patch(color=LOOKS[Mark.FILLED].ink, alpha=0.25, lw=0)
    key |= more
    figure.legend(key.values(), key, loc="outside lower center", ncols=len(key), frameon=False)


def sensor_figure(result: Imputation | Filled, sensor: Any) -> Figure:
    """One sensor's readings, with its fills and their bounds."""
    filled = Filled.of(result)
    if sensor not in filled.numeric:
        raise ValueError(
            f"No numeric sensor is named {sensor!r}. Choose from: {listed(filled.numeric, 30)}."
        )
    traces = Traces(filled)
    trace = traces[sensor]
    figure, axes = style.new_figure(3.2)
    draw_trace(axes, trace, traces.abscissa, 2 * BUCKETS, 9)
    style.set_title(axes, sensor)
    add_key(figure, set(np.unique(trace.marks).tolist()), filled.result.level, {})
    return style.finished(figure)


def truth_figure(filled: Filled, truth: Any, titles: dict[Any, str], rows: slice) -> Figure:
    """Some `rows` of the sensors in `titles`, with the true values of their gaps."""
    figure = Figure((style.WIDTH, 0.5 + 1.75 * len(titles)), layout="constrained")
    traces, marks = Traces(filled), set()
    for axes, (name, title) in zip(
        figure.subplots(len(titles), squeeze=False)[:, 0], titles.items(), strict=True
    ):
        trace = traces[name].between(rows.start, rows.stop)
        draw_trace(style.tidy(axes), trace, traces.abscissa, 2 * BUCKETS, 12)
        lost = trace.marks != Mark.OBSERVED
        values = truth[name].to_numpy()[traces.abscissa.order][rows]
        (dots,) = axes.plot(trace.at[lost], values[lost], ".", color="black", ms=2.2, zorder=5)
        style.set_title(axes, title)
        marks |= set(np.unique(trace.marks).tolist())
    add_key(figure, marks, filled.result.level, {"The lost reading": dots})
    return style.finished(figure)
