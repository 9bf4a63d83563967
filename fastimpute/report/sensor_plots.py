"""Plots of single sensors: readings with fills and bounds, and hidden readings against fills."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fastimpute.engine.result import Imputation
from fastimpute.files.filled import FilledTable, Trial
from fastimpute.files.marks import LOOKS, Mark, is_fill
from fastimpute.files.wording import counted, listed
from fastimpute.report import style
from fastimpute.report.traces import (
    Abscissa,
    Trace,
    Traces,
    draw_trace,
    longest_fill,
    title_of,
    unit_of,
)

BUCKETS = 900
MOST_PLOTS = 40
MOST_POINTS = 250
_ACROSS = 5  # plots in a row
_SIDE = 1.45  # inches
_FEWEST_FOR_CLOSE_UP = 200  # rows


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
    return trace.take(slice(max(start - around, 0), stop + around)), title


class PageCharts:
    """The charts on a report page, without title or key.

    Layout and new axes take most of a chart's time, so these have fixed places and share their
    axes. A figure is good only until the next one is drawn.
    """

    def __init__(self, abscissa: Abscissa, buckets: int, close_ups: bool) -> None:
        self._abscissa = abscissa
        self._buckets = buckets
        self._close_ups = close_ups
        self.has_close_up = False
        self._figures = {}
        for count, boxes in {1: [(0.065, 0.925)], 2: [(0.065, 0.59), (0.72, 0.27)]}.items():
            self._figures[count] = figure = Figure((style.WIDTH, 2.0))
            for left, width in boxes:
                axes = style.tidy(figure.add_axes((left, 0.19, width, 0.72)))
                axes.tick_params(labelsize=style.FONT_SIZE - 1, left=False)
                axes.xaxis.set_label_coords(0.5, -0.16)
                axes.yaxis.set_label_coords(0, 1.04)

    def draw(self, trace: Trace) -> Figure:
        detail = _close_up(trace, self._abscissa) if self._close_ups else None
        figure = self._figures[2 if detail else 1]
        for axes in figure.axes:
            for drawn in (*axes.lines, *axes.collections, *axes.patches):
                drawn.remove()
        whole = figure.axes[0]
        draw_trace(whole, trace, self._abscissa, self._buckets, 8)
        unit: Any = {"rotation": 0, "ha": "right", "va": "bottom", "size": style.FONT_SIZE}
        whole.set_ylabel(style.label(trace.unit, 12), **unit)
        if detail:
            self.has_close_up = True
            part = figure.axes[1]
            draw_trace(part, detail[0], self._abscissa, self._buckets // 3, 4, reach=3)
            part.set_title(detail[1], loc="left", fontsize=style.FONT_SIZE, pad=3, y=1)
            whole.axvspan(*detail[0].at[[0, -1]], color="#eef1f5", linewidth=0, zorder=0)
        return figure if (self._abscissa.name + trace.unit).isascii() else style.finished(figure)


def add_key(figure: Figure, marks: set[int], level: float | None, more: dict[str, Any]) -> None:
    def sample(mark: Mark) -> Line2D:
        if mark >= Mark.FAULTY:
            return Line2D([], [], color=LOOKS[mark].ink, marker="x", linestyle="")
        return Line2D([], [], color=LOOKS[mark].ink, lw=3.5 if mark == Mark.UNFILLED else 1.5)

    key: dict[str, Any] = {look.name: sample(mark) for mark, look in LOOKS.items() if mark in marks}
    if level and is_fill(np.array(list(marks))).any():
        key[f"{level * 100:g}% bounds"] = Patch(color=LOOKS[Mark.FILLED].ink, alpha=0.25, lw=0)
    key |= more
    figure.legend(key.values(), key, loc="outside lower center", ncols=len(key), frameon=False)


def sensor_figure(result: Imputation | FilledTable, sensor: Any, site: Any = None) -> Figure:
    """One sensor's readings, with its fills, their bounds and its faults, at one `site`."""
    filled = FilledTable.of(result)
    if sensor not in filled.numeric:
        raise ValueError(
            f"No numeric sensor is named {sensor!r}. Choose from: {listed(filled.numeric, 30)}."
        )
    if site not in (sites := list(filled.places.sites)):
        raise ValueError(f"No site is named {site!r}. Choose from: {listed(sites, 30)}.")
    traces = Traces(filled)
    trace = traces.of(sensor, site)
    figure, axes = style.new_figure(3.2)
    draw_trace(axes, trace, traces.abscissa, 2 * BUCKETS, 9)
    style.set_title(axes, title_of(sensor, site))
    axes.set_ylabel(style.label(trace.unit), size=style.FONT_SIZE)
    add_key(figure, set(np.unique(trace.marks).tolist()), filled.result.level, {})
    return style.finished(figure)


class Pictured(NamedTuple):
    """Some `rows` of a sensor of generated data, whose `truth` is known."""

    filled: FilledTable
    truth: pd.Series
    title: str
    rows: slice


def truth_figure(sensors: list[Pictured]) -> Figure:
    """The sensors, with the true values of their gaps."""
    figure = Figure((style.WIDTH, 0.5 + 1.7 * len(sensors)), layout="constrained")
    marks = set()
    for place, (filled, truth, title, rows) in enumerate(sensors, 1):
        axes = figure.add_subplot(len(sensors), 1, place)
        traces = Traces(filled)
        trace = traces.of(truth.name).take(rows)
        draw_trace(style.tidy(axes), trace, traces.abscissa, 2 * BUCKETS, 12)
        lost = is_fill(trace.marks)
        values = truth.to_numpy()[traces.rows_of(None)][rows]
        (dots,) = axes.plot(trace.at[lost], values[lost], "k.", ms=3.5, mew=0, zorder=5)
        style.set_title(axes, title)
        marks |= set(np.unique(trace.marks).tolist())
    add_key(figure, marks, filled.result.level, {"True value of a lost reading": dots})
    return style.finished(figure)


def _about_each_site(filled: FilledTable, cells: pd.DataFrame) -> pd.DataFrame:
    """Subtract each site's median, or sites far apart in level would make any fill look perfect."""
    if filled.places.site_of is None or "reading" not in cells:
        return cells
    groups = [cells["sensor"].to_numpy(), filled.places.site_of.factorize()[0][cells["row"]]]
    level = cells["reading"].groupby(groups).transform("median").to_numpy()
    return cells.assign(reading=cells["reading"] - level, fill=cells["fill"] - level)


def trial_figure(filled: FilledTable, trial: Trial) -> Figure | None:
    """A plot for each numeric sensor with the most fills; None if only labels were tried."""
    sensors = filled.sensors
    by_sensor = _about_each_site(filled, trial.cells).groupby("sensor")
    tried = [k for k in by_sensor.groups if sensors.index[k] in filled.decimals]
    tried = sorted(sorted(tried, key=lambda k: -sensors["filled"].iloc[k])[:MOST_PLOTS])
    if not tried:
        return None
    pitch = style.WIDTH / _ACROSS
    figure = Figure((style.WIDTH, height := pitch * -(-len(tried) // _ACROSS) + 0.15))
    for place, k in enumerate(tried):
        row, column = divmod(place, _ACROSS)
        name = sensors.index[k]
        cells = by_sensor.get_group(k)
        left = pitch * column + 0.52
        bottom = height - pitch * row - 0.25 - _SIDE
        box = left / style.WIDTH, bottom / height, _SIDE / style.WIDTH, _SIDE / height
        axes = style.tidy(figure.add_axes(box))
        shown = np.random.default_rng(0).permutation(len(cells))[:MOST_POINTS]
        cells = cells.iloc[np.union1d(shown, [cells["error"].abs().argmax()])]
        held = np.asarray(cells.get("held", np.ones(len(cells))), bool)
        for rows, mark in ((held, Mark.OBSERVED), (~held, Mark.FAULTY)):
            look: Any = {"color": LOOKS[mark].ink, "ms": 2.8, "mew": 0, "alpha": 0.7}
            axes.plot(cells["reading"][rows], cells["fill"][rows], "o", **look)
        ends = np.array([axes.get_xlim(), axes.get_ylim()])
        ends = np.array([ends.min(), ends.max()])
        axes.plot(ends, ends, color=style.GREY, linewidth=0.8, zorder=1)
        axes.set(xlim=ends, ylim=ends)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(ticker.MaxNLocator(3, steps=[1, 2, 5, 10]))
        axes.tick_params(labelsize=style.FONT_SIZE - 2, pad=1.5, length=2)
        unit = unit_of(filled, name)
        title = str(name) if unit in str(name)[-len(unit) - 1 :] else f"{name} ({unit})"
        axes.set_title(style.label(title, 26), loc="left", size=style.FONT_SIZE, pad=3, y=1)
        if column == 0:
            axes.set_ylabel("fill", size=style.FONT_SIZE - 1, labelpad=2)
        if place >= len(tried) - _ACROSS:
            axes.set_xlabel("hidden reading", size=style.FONT_SIZE - 1, labelpad=2)
    return style.finished(figure)
