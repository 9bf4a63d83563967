"""The whole table at a glance: where its gaps are, its field, and which sensors move together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_rgb, to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fastimpute.engine.result import Imputation
from fastimpute.files.filled import FilledTable
from fastimpute.files.marks import LOOKS, Mark
from fastimpute.files.parsing.cells import text_of
from fastimpute.files.record import numbers_of
from fastimpute.files.wording import text_width
from fastimpute.kernels.policy import Floats
from fastimpute.kinds.angle import Angle
from fastimpute.report import style
from fastimpute.report.traces import abscissa_of, title_of

_PIXELS = 800
_STRIPE = 3  # stripes would fill a band
_MOST_BANDS = 1000
_COLOURS = {mark: look.ink if mark else look.tint for mark, look in LOOKS.items()}
_FEWEST_PAIRS = 5  # rows that two sensors must share for their r to be shown
_MOST_CORRELATED = 1000
_MOST_CELLS = 10_000_000


def _step(at: Floats) -> float:
    steps = np.diff(at)
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 1.0


def _pixel_rows(at: Floats, edges: Floats) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel column, the first row in it and the row after its last."""
    places = np.searchsorted(at, edges)
    starts = places[:-1].copy()
    stops = places[1:]
    # Stamps that are a little irregular leave pixels empty, though no row is absent there.
    after = stops.clip(1, len(at) - 1)
    is_between = at[after - 1 + (len(at) > 1)] - at[after - 1] < 1.9 * _step(at)
    starts[(starts == stops) & (stops > 0) & (stops < len(at)) & is_between] -= 1
    return starts, stops


def _shares(marks: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> Floats:
    """The share of each `Mark` in each pixel column of one sensor: (pixels, marks)."""
    counts = np.zeros((len(starts), len(Mark)))
    for mark in np.unique(marks[marks != Mark.OBSERVED]):
        rows = np.flatnonzero(marks == mark)
        counts[:, mark] = np.searchsorted(rows, stops) - np.searchsorted(rows, starts)
    counts[:, Mark.OBSERVED] = stops - starts - counts.sum(axis=1)
    return counts / np.maximum(stops - starts, 1)[:, None]


def _gap_image(filled: FilledTable, at: Floats) -> tuple[Floats, tuple[float, float], set[int]]:
    """A band for each sensor at each site in turn, or for several if they are very many."""
    marks = filled.shades[filled.sensors.index].to_numpy()
    sites = [rows[np.argsort(at[rows], kind="stable")] for rows in filled.places.sites.values()]
    step = _step(at[max(sites, key=len)])
    extent = (at.min() - step / 2, at.max() + step / 2)
    edges = np.linspace(*extent, np.clip(round((extent[1] - extent[0]) / step), 1, _PIXELS) + 1)
    count = marks.shape[1] * len(sites)
    shares = np.zeros((min(count, _MOST_BANDS), len(edges) - 1, len(Mark)))
    for k, rows in enumerate(sites):
        pixels = _pixel_rows(at[rows], edges)
        for j in range(marks.shape[1]):
            shares[(j * len(sites) + k) * len(shares) // count] += _shares(marks[rows, j], *pixels)
    # One gap among a thousand readings must still show, and so must one reading among gaps.
    shares += 0.2 * (shares > 0) * shares.sum(axis=2, keepdims=True)
    total = shares.sum(axis=2, keepdims=True)
    palette = np.array([to_rgb(_COLOURS[mark]) for mark in Mark])
    image = np.where(total > 0, shares @ palette / np.maximum(total, 1e-12), 1.0).clip(0, 1)
    return image, extent, set(np.flatnonzero(shares.any(axis=(0, 1))).tolist())


def _add_key(figure: Figure, key: dict[str, Patch]) -> None:
    look = style.LEGEND | {"ncols": len(key) or 1, "columnspacing": 1, "handlelength": 1}
    figure.legend(key.values(), key, loc="outside upper right", **look)


def gap_map(result: Imputation | FilledTable) -> Figure:
    """A band for each sensor, showing its readings, fills, faults and gaps left."""
    filled = FilledTable.of(result)
    abscissa = abscissa_of(filled)
    sites = filled.places.sites
    names = [title_of(name, site) for name in filled.sensors.index for site in sites]
    image, extent, present = _gap_image(filled, abscissa.at)
    figure, axes = style.new_figure(1.1 + min(0.17 * max(len(names), 4), 8.5))
    box = (*extent, len(names) - 0.5, -0.5)
    axes.imshow(image, extent=box, aspect="auto", interpolation="none")
    if len(names) <= 60:
        axes.hlines(np.arange(len(names) - 1) + 0.5, *extent, color="white", linewidth=1)
    style.name_ticks(axes.yaxis, names, 50)
    axes.tick_params(axis="y", length=0 if len(names) <= 50 else 3)
    axes.spines["left"].set_visible(False)
    abscissa.show(axes)
    key = {LOOKS[mark].name: Patch(color=_COLOURS[mark]) for mark in LOOKS if mark in present}
    if (image == 1).all(axis=2).any():
        key["No row in the table"] = Patch(facecolor="white", edgecolor=style.GREY)
    _add_key(figure, key)
    return style.finished(figure)


def field_figure(result: Imputation | FilledTable) -> Figure:
    """A field's values by position and time, and below them their change from each position's
    median. A band has a stripe along its lower edge where it holds fills or faults."""
    filled = FilledTable.of(result)
    if (names := filled.result.field) is None:
        raise ValueError("The columns were not taken for epochs or positions. Pass field=True.")
    rows = filled.places.order
    frame = filled.frame(filled.result.filled)
    abscissa = abscissa_of(filled)
    values = np.column_stack([numbers_of(frame[name]) for name in names])[rows]
    marks = filled.shades[names].to_numpy()[rows]
    values[marks == Mark.FAULTY] = np.nan
    usual = pd.DataFrame(values).median(axis=int(names.name == "epoch")).to_numpy()
    change = values - (usual[:, None] if names.name == "epoch" else usual)
    # A pixel shows the row that is furthest from those beside it, so that no peak is lost.
    at, step = abscissa.at[rows], _step(abscissa.at[rows])
    count = min(round(np.ptp(at) / step), _PIXELS) + 2
    edges = np.linspace(at[0] - step / 2, at[-1] + step / 2, count)
    starts, stops = _pixel_rows(at, edges)
    spans = list(map(np.arange, starts, np.maximum(stops, starts + 1)))
    jumps = np.nan_to_num(np.abs(values - (np.roll(values, 1, 0) + np.roll(values, -1, 0)) / 2))
    shown = np.array([span[jumps[span].argmax(axis=0)] for span in spans]), np.arange(len(names))
    worst = np.array([marks[span].max(axis=0) for span in spans]).T
    stripes = np.zeros((len(names), _STRIPE, len(spans), 4))
    stripes[:, -1] = np.array([to_rgba(LOOKS[mark].ink, mark > 0) for mark in Mark])[worst]
    height = 2.2 + 2 * np.clip(0.08 * len(names), 1.2, 3)
    figure = Figure((style.WIDTH, height), layout="constrained")
    box: Any = {"extent": (*edges[[0, -1]], len(names) - 0.5, -0.5), "aspect": "auto"}
    most = np.nanquantile(np.abs(change), 0.999) or 1
    looks = {"value": (values, "bone_r", None), "change from the median": (change, "BrBG_r", most)}
    for axes, (title, (grid, colours, top)) in zip(figure.subplots(2), looks.items(), strict=True):
        scale: Any = {"cmap": colours, "vmin": top and -top, "vmax": top, "interpolation": "none"}
        style.add_colour_bar(axes, style.tidy(axes).imshow(grid[shown].T, **box, **scale), title)
        style.name_ticks(axes.yaxis, [text_of(name) for name in names], 12)
        axes.set_ylabel(names.name, fontsize=style.FONT_SIZE)
        abscissa.show(axes)
    figure.axes[0].imshow(stripes.reshape(-1, len(spans), 4), interpolation="none", **box)
    _add_key(figure, {LOOKS[m].name: Patch(color=LOOKS[m].ink) for m in np.unique(marks) if m})
    return style.finished(figure)


def correlated(filled: FilledTable) -> list[Any]:
    """The numeric sensors and joined drivers, but for angles, which have no Pearson's r."""
    kinds = filled.result.sensors["kind"]
    table = filled.reading.table
    drivers = [name for name in filled.reading.joined if table[name].dtype.kind == "f"]
    return [name for name in (*filled.numeric, *drivers) if kinds.get(name) != Angle.name]


def _without_outliers(values: Floats) -> Floats:
    """Blank readings further from the middle 98% than its width, since one could decide r alone."""
    ranked = np.sort(values[np.isfinite(values)])
    if not len(ranked):
        return values
    low, high = ranked[[tail := len(ranked) // 100 + (len(ranked) > 10), -1 - tail]]
    is_far = (high > low) & ((values < 2 * low - high) | (values > 2 * high - low))
    return np.where(is_far, np.nan, values)


def correlations(filled: FilledTable, names: list[Any]) -> Floats:
    from fastimpute.kernels import nan_corr

    frame = filled.whole(filled.result.filled)
    rows = np.arange(len(frame))
    if len(frame) * len(names) > _MOST_CELLS:  # at random, because a stride could follow a cycle
        rows = np.sort(np.random.default_rng(0).permutation(rows)[: _MOST_CELLS // len(names)])
    values = np.column_stack([numbers_of(frame[name].iloc[rows]) for name in names])
    values[filled.shades[names].to_numpy()[rows] != Mark.OBSERVED] = np.nan
    if (sites := filled.places.site_of) is not None:
        by_site = pd.DataFrame(values).groupby(sites.factorize()[0][rows])
        values -= by_site.transform("median").to_numpy()
    values = np.column_stack([_without_outliers(column) for column in values.T])
    return np.asarray(nan_corr(values, min_periods=_FEWEST_PAIRS))


def correlation_map(
    result: Imputation | FilledTable, sensors: Sequence[Any] | None = None
) -> Figure:
    """Pearson's r between sensors, from their sound readings alone: fills would flatter it.

    It shows `sensors`, or else every numeric one, evenly thinned to 1,000.
    """
    filled = FilledTable.of(result)
    names = correlated(filled)
    names = list(names[:: -(-len(names) // _MOST_CORRELATED)] if sensors is None else sensors)
    r = correlations(filled, names)
    longest = max(text_width(style.label(name)) for name in names)
    side = float(np.clip(1.5 + 0.42 * len(names), 2.6, 6.8)) + 0.06 * longest
    figure, axes = style.new_figure(side, side + 1.0)
    colours = colormaps["RdBu_r"].with_extremes(bad="#c9ced4")
    image = axes.imshow(r, cmap=colours, vmin=-1, vmax=1, interpolation="none")
    style.name_ticks(axes.yaxis, names, 36)
    upright = style.slanted(90) | {"va": "center"}
    style.name_ticks(axes.xaxis, names, 36, **(upright if longest > 4 or len(names) > 12 else {}))
    axes.spines[:].set_visible(False)
    for row, column in np.argwhere(np.isfinite(r)) if len(names) <= 12 else ():
        value = r[row, column]
        colour = "white" if abs(value) > 0.6 else "#1d242c"
        axes.text(column, row, f"{value:z.2f}", ha="center", va="center", color=colour, size=8)
    style.add_colour_bar(axes, image, "Pearson's r", shrink=0.6, ticks=[-1, -0.5, 0, 0.5, 1])
    return style.finished(figure)
