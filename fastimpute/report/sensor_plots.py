"""Plots of single sensors: readings with fills and bounds, and hidden readings against fills."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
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
from fastimpute.report.traces import Abscissa, Trace, Traces, draw_trace, title_of, unit_of
from fastimpute.tables.gaps import runs_of
from fastimpute.tables.words import WATER_LEVEL, WEATHER

BUCKETS = 900
MOST_PLOTS = 40
MOST_POINTS = 250
_ACROSS = 5  # plots in a row
_SIDE = 1.45  # inches
_HEIGHT = 2.6
_PERIOD = "#f1f4e6"
_FEWEST_FOR_CLOSE_UP = 200  # rows


def _close_up(trace: Trace, abscissa: Abscissa) -> tuple[Trace, str] | None:
    """The period, if it is a small part of the record; or else the longest gap that is."""
    if abscissa.kind == "rows" or len(trace.at) < _FEWEST_FOR_CLOSE_UP:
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
    where = f"{dates.num2date(at, 'UTC'):%Y-%m-%d}" if abscissa.kind == "time" else f"{at:.7g}"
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
        abscissa, count = self._watch.traces.abscissa, int(self._buckets * (right - left) / 9)
        has_departures = self._detailed and np.isfinite(trace.departure).any()
        axes = lowest = self._place(k, left, right, 1.0 if has_departures else 0.4, _HEIGHT - 0.22)
        ticks = int(np.clip(1.4 * (right - left), 3, 8))
        draw_trace(axes, trace, abscissa, count, ticks, reach)
        axes.xaxis.set_visible(not has_departures)
        if has_departures:
            lowest = self._place(k + 1, left, right, 0.4, 0.92)
            traces.draw_departures(lowest, trace, count)
            traces.show_abscissa(lowest, trace, abscissa, ticks)
        if 0 < trace.in_period.sum() < len(trace.at):
            for shaded in {axes, lowest}:
                shaded.axvspan(*trace.at[trace.in_period][[0, -1]], color=_PERIOD, lw=0, zorder=0)
        return axes

    def _scatter(self, trace: Trace, driver: Trace, name: Any) -> None:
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
        axes.set_xlabel(style.label(name, 24), size=style.FONT_SIZE - 1, labelpad=2)

    def draw(self, trace: Trace, name: Any, site: Any) -> Figure:
        for axes in self._axes:
            axes.set_visible(False)
            for drawn in (*axes.lines, *axes.collections, *axes.patches):
                drawn.remove()
        right = 7.75 if name in self._drivers else 9.9
        if name in self._drivers:
            self._scatter(trace, self._watch.trace(self._drivers[name], site), self._drivers[name])
        if self._detailed and (detail := _close_up(trace, self._watch.traces.abscissa)):
            part = self._record(2, detail[0], right - 2.0, right, reach=3)
            part.set_title(detail[1], loc="left", fontsize=style.FONT_SIZE, pad=3, y=1)
            right -= 2.55
        whole = self._record(0, trace, 0.65, right, reach=0.6)
        whole.set_title(style.label(trace.unit), loc="left", size=style.FONT_SIZE, pad=3, y=1)
        self._axes[1].set_ylabel("SDs", size=style.FONT_SIZE - 1)
        texts = self._watch.traces.abscissa.name, trace.unit, str(self._drivers.get(name))
        return self._figure if "".join(texts).isascii() else style.finished(self._figure)


def add_key(figure: Figure, marks: set[int], level: float | None, more: dict[str, Any]) -> None:
    def sample(mark: Mark) -> Line2D:
        if mark >= Mark.FAULTY:
            return Line2D([], [], color=LOOKS[mark].ink, marker="x", linestyle="")
        width = 3.5 if mark == Mark.UNFILLED else 1.5
        return Line2D([], [], color=LOOKS[mark].ink, lw=width, dashes=traces.DASHES.get(mark, ()))

    key: dict[str, Any] = {look.name: sample(mark) for mark, look in LOOKS.items() if mark in marks}
    if level and is_fill(np.array(list(marks))).any():
        key[f"{level * 100:g}% bounds"] = Patch(color=LOOKS[Mark.FILLED].ink, alpha=0.25, lw=0)
    key |= more
    figure.legend(key.values(), key, loc="outside lower center", ncols=len(key), frameon=False)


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
    figure = PageCharts(watch, BUCKETS, detailed=True, margin=0.3).draw(trace, sensor, site)
    figure.suptitle(style.label(title_of(sensor, site), 110), x=0.065, ha="left", weight="bold")
    more = {"Expected": Line2D([], [], **traces.EXPECTED)}
    add_key(figure, set(np.unique(trace.marks).tolist()), watch.filled.result.level, more)
    return style.finished(figure)


def sensor_figure(result: Imputation | FilledTable, sensor: Any, site: Any = None) -> Figure:
    """One sensor's readings, with its fills, their bounds and its faults, at one `site`."""
    source = Traces(filled := _with_sensor(result, sensor, site))
    trace = source.of(sensor, site)
    figure, axes = style.new_figure(3.2)
    draw_trace(axes, trace, source.abscissa, 2 * BUCKETS, 9)
    style.set_title(axes, title_of(sensor, site))
    axes.set_ylabel(style.label(trace.unit), size=style.FONT_SIZE)
    add_key(figure, set(np.unique(trace.marks).tolist()), filled.result.level, {})
    return style.finished(figure)


def truth_figure(sensors: dict[str, tuple[FilledTable, pd.Series, slice]]) -> Figure:
    """Under each title, some rows of a generated sensor, with the true values of its gaps."""
    figure = Figure((style.WIDTH, 0.5 + 1.7 * len(sensors)), layout="constrained")
    marks = set()
    for place, (title, (filled, truth, rows)) in enumerate(sensors.items(), 1):
        axes = figure.add_subplot(len(sensors), 1, place)
        source = Traces(filled)
        trace = source.of(truth.name).take(rows)
        draw_trace(style.tidy(axes), trace, source.abscissa, 2 * BUCKETS, 12)
        lost = is_fill(trace.marks)
        values = truth.to_numpy()[source.rows_of(None)][rows]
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
