"""Plots of single sensors: readings with fills and bounds, and hidden readings against fills."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.transforms import Bbox

from fastimpute.engine.result import Imputation
from fastimpute.files.filled import FilledTable, Trial
from fastimpute.files.marks import LOOKS, Mark, is_fill
from fastimpute.files.wording import counted, listed
from fastimpute.report import style, traces
from fastimpute.report.surveillance import Surveillance
from fastimpute.report.table_plots import correlated, correlations
from fastimpute.report.traces import Trace, Traces, draw_trace, title_of, unit_of
from fastimpute.tables.gaps import runs_of
from fastimpute.tables.words import WATER_LEVEL, WEATHER

BUCKETS = 900
MOST_PLOTS = 40
MOST_POINTS = 250
_ACROSS = 5  # plots in a row
_HEIGHT = 2.6  # inches
_PERIOD = "#f1f4e6"
_FEWEST_FOR_CLOSE_UP = 200  # rows


def _close_up(trace: Trace) -> tuple[Trace, str] | None:
    """The period, if it is a small part of the record; or else the longest gap that is."""
    if trace.abscissa.kind == "rows" or len(trace.at) < _FEWEST_FOR_CLOSE_UP:
        return None
    if 0 < (count := int(trace.in_period.sum())) < len(trace.at) / 2:
        return trace.take(slice(-max(count, 20), None)), "The period"
    starts, lengths = runs_of(is_fill(trace.marks))
    if len(starts) == 0:
        return None
    is_inside = (starts > 0) & (starts + lengths < len(trace.at))  # between readings, if any is
    longest = np.lexsort((lengths, is_inside))[-1]
    start = int(starts[longest])
    stop = start + int(lengths[longest])
    if 6 * (around := max(stop - start, 20)) > len(trace.at):
        return None
    at = trace.at[start]
    where = (
        f"{dates.num2date(at, 'UTC'):%Y-%m-%d}" if trace.abscissa.kind == "time" else f"{at:.7g}"
    )
    title = f"{counted(stop - start, 'row')} from {where}"
    return trace.take(slice(max(start - around, 0), stop + around)), title


def main_drivers(filled: FilledTable) -> dict[Any, Any]:
    """For each sensor, the driver that it follows most closely. If none was declared, levels and
    weather stand in, and failing those all the other sensors."""
    names = correlated(filled)
    named = [name for name in names if name in WATER_LEVEL or name in WEATHER]
    drivers = [name for name in filled.result.drivers if name in names] or named
    if len(names) < 2 or filled.result.field is not None:
        return {}
    is_driver = np.array([name in drivers for name in names])
    is_driver &= not is_driver.all()
    r = np.nan_to_num(np.abs(correlations(filled, names))) * (is_driver | (not is_driver.any()))
    np.fill_diagonal(r, 0)
    return {names[j]: names[r[j].argmax()] for j in np.flatnonzero(~is_driver & r.any(axis=1))}


class PageCharts:
    """The charts of a sensor, without title or key: the record and a close-up, each over its
    departures, and the readings against a driver. Unless they are `detailed`, only the record.

    Layout and new axes take most of a chart's time, so these have fixed places and share their
    axes. A figure is good only until the next one is drawn.
    """

    def __init__(
        self, watch: Surveillance, buckets: int, detailed: bool, margin: float = 0
    ) -> None:
        self._watch, self._buckets, self._detailed = watch, buckets, detailed
        self._drivers = main_drivers(watch.filled) if detailed else {}
        self._figure = Figure((style.WIDTH, _HEIGHT + 2 * margin))
        self._axes = [style.tidy(self._figure.add_axes((0, 0, 1, 1))) for _ in range(5)]
        for axes in self._axes:
            axes.tick_params(labelsize=style.FONT_SIZE - 1, length=2, pad=2)

    def _place(self, k: int, left: float, right: float, bottom: float, top: float) -> Axes:
        """Show axes k between these inches."""
        axes, height = self._axes[k], self._figure.get_figheight()
        bottom, top = (end + (height - _HEIGHT) / 2 for end in (bottom, top))
        axes.set_position(Bbox([[left, bottom], [right, top]] / np.array([style.WIDTH, height])))
        axes.set_visible(True)
        return axes

    def _record(self, k: int, trace: Trace, left: float, right: float, reach: float) -> Axes:
        count = int(self._buckets * (right - left) / 9)
        has_departures = self._detailed and np.isfinite(trace.departure).any()
        axes = lowest = self._place(k, left, right, 1.0 if has_departures else 0.4, _HEIGHT - 0.22)
        ticks = int(np.clip(1.4 * (right - left), 3, 8))
        draw_trace(axes, trace, count, ticks, reach)
        axes.xaxis.set_visible(not has_departures)
        if has_departures:
            lowest = self._place(k + 1, left, right, 0.4, 0.92)
            traces.draw_departures(lowest, trace, count, ticks)
        if 0 < trace.in_period.sum() < len(trace.at):
            for shaded in {axes, lowest}:
                shaded.axvspan(*trace.at[trace.in_period][[0, -1]], color=_PERIOD, lw=0, zorder=0)
        return axes

    def _scatter(self, trace: Trace, driver: Trace) -> None:
        axes = self._place(4, 8.3, 9.95, 0.4, _HEIGHT - 0.22)
        is_read = trace.is_sound & driver.is_sound
        is_unusual = trace.in_period & (np.abs(trace.departure) > traces.UNUSUAL)
        groups = ~trace.in_period, trace.in_period & ~is_unusual, is_unusual
        inks = "#c3cad2", LOOKS[Mark.OBSERVED].ink, LOOKS[Mark.FAULTY].ink
        for group, ink in zip(groups, inks, strict=True):
            rows = np.flatnonzero(is_read & group)
            rows = rows[:: len(rows) // MOST_POINTS + 1]
            axes.plot(driver.values[rows], trace.values[rows], "o", color=ink, ms=2.2, mew=0)
        axes.relim()
        axes.autoscale_view()
        axes.locator_params(nbins=4)
        axes.set_xlabel(style.label(driver.name, 24), size=style.FONT_SIZE - 1, labelpad=2)

    def draw(self, trace: Trace) -> Figure:
        for axes in self._axes:
            axes.set_visible(False)
            for drawn in (*axes.lines, *axes.collections, *axes.patches):
                drawn.remove()
        driver = self._drivers.get(trace.name)
        right = 9.9 if driver is None else 7.75
        if driver is not None:
            self._scatter(trace, self._watch.trace(driver, trace.site))
        if self._detailed and (detail := _close_up(trace)):
            part = self._record(2, detail[0], right - 2.0, right, reach=3)
            part.set_title(detail[1], loc="left", fontsize=style.FONT_SIZE, pad=3, y=1)
            right -= 2.55
        whole = self._record(0, trace, 0.65, right, reach=0.6)
        whole.set_title(style.label(trace.unit), loc="left", size=style.FONT_SIZE, pad=3, y=1)
        self._axes[1].set_ylabel("SDs", size=style.FONT_SIZE - 1)
        texts = trace.abscissa.name, trace.unit, str(driver)
        return self._figure if "".join(texts).isascii() else style.finished(self._figure)


def _with_key(figure: Figure, marks: Any, level: float | None, more: dict[str, Any]) -> Figure:
    def sample(mark: Mark) -> Line2D:
        if mark >= Mark.FAULTY:
            return Line2D([], [], color=LOOKS[mark].ink, marker="x", linestyle="")
        width = 3.5 if mark == Mark.UNFILLED else 1.5
        return Line2D([], [], color=LOOKS[mark].ink, lw=width, dashes=traces.DASHES.get(mark, ()))

    key: dict[str, Any] = {look.name: sample(mark) for mark, look in LOOKS.items() if mark in marks}
    if level and is_fill(marks).any():
        key[f"{level * 100:g}% bounds"] = Patch(color=LOOKS[Mark.FILLED].ink, alpha=0.25, lw=0)
    key |= more
    figure.legend(key.values(), key, loc="outside lower center", ncols=len(key), frameon=False)
    return style.finished(figure)


def _with_sensor(result: Imputation | FilledTable, sensor: Any, site: Any) -> FilledTable:
    filled = FilledTable.of(result)
    if sensor not in filled.numeric:
        known = listed(filled.numeric, 30)
        raise ValueError(f"No numeric sensor is named {sensor!r}. Choose from: {known}.")
    if site not in (sites := list(filled.places.sites)):
        raise ValueError(f"No site is named {site!r}. Choose from: {listed(sites, 30)}.")
    return filled


def departure_figure(
    result: Imputation | FilledTable, sensor: Any, site: Any = None, since: Any = None
) -> Figure:
    """One sensor's readings against their expected values, their departures in SDs, and the
    readings against the main driver. Those from the date `since` on stand out."""
    watch = Surveillance(_with_sensor(result, sensor, site), since)
    trace = watch.trace(sensor, site)
    figure = PageCharts(watch, BUCKETS, detailed=True, margin=0.3).draw(trace)
    figure.suptitle(style.label(title_of(sensor, site), 110), x=0.065, ha="left", weight="bold")
    more = {"Expected": Line2D([], [], **traces.EXPECTED)}
    return _with_key(figure, trace.marks, watch.filled.result.level, more)


def sensor_figure(result: Imputation | FilledTable, sensor: Any, site: Any = None) -> Figure:
    """One sensor's readings, with its fills, their bounds and its faults, at one `site`."""
    trace = Trace(Traces(filled := _with_sensor(result, sensor, site)), sensor, site)
    figure, axes = style.new_figure(3.2)
    draw_trace(axes, trace, 2 * BUCKETS, 9)
    style.set_title(axes, title_of(sensor, site))
    axes.set_ylabel(style.label(trace.unit), size=style.FONT_SIZE)
    return _with_key(figure, trace.marks, filled.result.level, {})


def truth_figure(sensors: dict[str, tuple[FilledTable, pd.Series, slice]]) -> Figure:
    """Under each title, some rows of a generated sensor, with the true values of its gaps."""
    figure = Figure((style.WIDTH, 0.5 + 1.7 * len(sensors)), layout="constrained")
    marks = []
    for place, (title, (filled, truth, rows)) in enumerate(sensors.items(), 1):
        axes = style.tidy(figure.add_subplot(len(sensors), 1, place))
        draw_trace(axes, trace := Trace(Traces(filled), truth.name).take(rows), 2 * BUCKETS, 12)
        lost = is_fill(trace.marks)
        (dots,) = axes.plot(
            trace.at[lost], truth.iloc[trace.rows[lost]], "k.", ms=3.5, mew=0, zorder=5
        )
        style.set_title(axes, title)
        marks.append(trace.marks)
    more = {"True value of a lost reading": dots}
    return _with_key(figure, np.hstack(marks), filled.result.level, more)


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
    rows = -(-len(tried) // _ACROSS)
    figure = Figure((style.WIDTH, height := rows * style.WIDTH / _ACROSS + 0.15))
    edges = {"left": 0.052, "right": 0.997, "bottom": 0.45 / height, "top": 1 - 0.25 / height}
    grid = figure.add_gridspec(rows, _ACROSS, wspace=0.38, hspace=0.38, **edges)
    for place, k in enumerate(tried):
        axes = style.tidy(figure.add_subplot(grid[place]))
        name, cells = sensors.index[k], by_sensor.get_group(k)
        shown = np.random.default_rng(0).permutation(len(cells))[:MOST_POINTS]
        cells = cells.iloc[np.union1d(shown, [cells["error"].abs().argmax()])]
        held = np.asarray(cells.get("held", np.ones(len(cells))), bool)
        for part, mark in ((cells[held], Mark.OBSERVED), (cells[~held], Mark.FAULTY)):
            look: Any = {"color": LOOKS[mark].ink, "ms": 2.8, "mew": 0, "alpha": 0.7}
            axes.plot(part["reading"], part["fill"], "o", **look)
        ends = np.sort([*axes.get_xlim(), *axes.get_ylim()])[[0, -1]]
        axes.plot(ends, ends, color=style.GREY, linewidth=0.8, zorder=1)
        axes.set(xlim=ends, ylim=ends)
        axes.locator_params(nbins=3, steps=[1, 2, 5, 10])
        axes.tick_params(labelsize=style.FONT_SIZE - 2, pad=1.5, length=2)
        unit = unit_of(filled, name)
        title = str(name) if unit in str(name)[-len(unit) - 1 :] else f"{name} ({unit})"
        axes.set_title(style.label(title, 26), loc="left", size=style.FONT_SIZE, pad=3, y=1)
        if place % _ACROSS == 0:
            axes.set_ylabel("fill", size=style.FONT_SIZE - 1, labelpad=2)
        if place >= len(tried) - _ACROSS:
            axes.set_xlabel("hidden reading", size=style.FONT_SIZE - 1, labelpad=2)
    return style.finished(figure)
