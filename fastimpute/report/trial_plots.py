"""Hidden readings against their fills."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.figure import Figure

from fastimpute.files.filled import FilledTable, Trial
from fastimpute.files.marks import LOOKS, Mark
from fastimpute.report import style
from fastimpute.report.traces import unit_of

MOST_PLOTS, MOST_POINTS = 40, 250
_ACROSS, _SIDE = 5, 1.45  # plots in a row, and the inches of each


def _about_each_site(filled: FilledTable, cells: pd.DataFrame) -> pd.DataFrame:
    """Sites far apart in level would make any fill look perfect."""
    if filled.places.site_of is None or "reading" not in cells:
        return cells
    groups = [cells["sensor"].to_numpy(), filled.places.site_of.factorize()[0][cells["row"]]]
    level = cells["reading"].groupby(groups).transform("median").to_numpy()
    return cells.assign(reading=cells["reading"] - level, fill=cells["fill"] - level)


def trial_figure(filled: FilledTable, trial: Trial) -> Figure | None:
    """A plot for each numeric sensor with the most fills; None if only labels were tried."""
    sensors, by_sensor = filled.sensors, _about_each_site(filled, trial.cells).groupby("sensor")
    tried = [k for k in by_sensor.groups if sensors.index[k] in filled.decimals]
    tried = sorted(sorted(tried, key=lambda k: -sensors["filled"].iloc[k])[:MOST_PLOTS])
    if not tried:
        return None
    pitch = style.WIDTH / _ACROSS
    figure = Figure((style.WIDTH, height := pitch * -(-len(tried) // _ACROSS) + 0.15))
    for place, k in enumerate(tried):
        (row, column), name, cells = (
            divmod(place, _ACROSS),
            sensors.index[k],
            by_sensor.get_group(k),
        )
        left, bottom = pitch * column + 0.52, height - pitch * row - 0.25 - _SIDE
        box = left / style.WIDTH, bottom / height, _SIDE / style.WIDTH, _SIDE / height
        axes = style.tidy(figure.add_axes(box))
        shown = np.random.default_rng(0).permutation(len(cells))[:MOST_POINTS]
        cells = cells.iloc[np.union1d(shown, [cells["error"].abs().argmax()])]
        held = np.asarray(cells.get("held", np.ones(len(cells))), bool)
        for own, mark in ((held, Mark.OBSERVED), (~held, Mark.FAULTY)):
            look: Any = {"color": LOOKS[mark].ink, "ms": 2.8, "mew": 0, "alpha": 0.7}
            axes.plot(cells["reading"][own], cells["fill"][own], "o", **look)
        ends = np.array([axes.get_xlim(), axes.get_ylim()])
        ends = np.array([ends.min(), ends.max()])
        axes.plot(ends, ends, color="#9aa3ad", linewidth=0.8, zorder=1)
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
