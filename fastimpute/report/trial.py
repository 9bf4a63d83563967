"""Evidence for a fill: hide readings, fit again without them, and compare."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.engine.filler import Filler
from fastimpute.engine.notes import FillWarning
from fastimpute.files.filled import FilledTable, Trial
from fastimpute.files.marks import Mark, is_fill, is_gap
from fastimpute.files.record import numbers_of
from fastimpute.kernels.policy import Bools, Ints
from fastimpute.kinds.angle import Angle
from fastimpute.methods.base import FillMethod
from fastimpute.tables.gaps import runs_of
from fastimpute.tables.masks import shift_gaps_to_share

RATE = 0.1  # of each sensor's readings
_FEWEST_HIDDEN = 5  # readings of a sensor, below which it gets no score
_CELLS = 150_000  # of all fits together
_FEWEST_ROWS = 2_000  # of one fit
_MOST_RUNS = 3


def _stretch(filled: FilledTable, has_fill: Bools, width: int) -> Ints:
    """All rows of a small table. Of a large one, a stretch around the fills at some sites."""
    most = max(_CELLS // width, _FEWEST_ROWS)
    parts = []
    taken = 0
    sites = list(filled.places.sites.values())
    length = max(most // len(sites), _FEWEST_ROWS // 2)
    for rows in sorted(sites, key=lambda rows: not has_fill[rows].any()):
        fills = np.flatnonzero(has_fill[rows])
        middle = fills[len(fills) // 2] if len(fills) else len(rows) // 2
        parts.append(rows[max(min(middle - length // 2, len(rows) - length), 0) :][:length])
        if (taken := taken + len(parts[-1])) >= most:
            break
    return np.concatenate(parts)


def _compared(
    filled: FilledTable, name: Any, readings: pd.Series, outputs: list[pd.Series]
) -> pd.DataFrame:
    """`outputs` has the fills of the `readings`, and any bounds. A label's error is 0 or 1."""
    if name not in filled.decimals:
        wrong = (outputs[0].to_numpy(object) != readings.to_numpy(object)).astype(float)
        return pd.DataFrame({"error": wrong})[outputs[0].notna().to_numpy()]
    reading, fill, *bounds = map(numbers_of, (readings, *outputs))
    if filled.sensors["kind"].loc[[name]].item() == Angle.name:
        reading = fill + Angle.difference(reading, fill)
    cells = pd.DataFrame({"reading": reading, "fill": fill, "error": fill - reading})
    if bounds:
        slack = 1e-12 * np.abs(reading)
        cells["held"] = (bounds[0] - slack <= reading) & (reading <= bounds[1] + slack)
        cells["margin"] = (bounds[1] - bounds[0]) / 2
    return cells[np.isfinite(cells["error"])]


def _scores(cells: pd.DataFrame, filled: FilledTable) -> pd.DataFrame:
    """The cells' `sensor` is its place among the sensors."""
    cells = cells.reindex(columns=["sensor", "error", "held", "margin"]).astype({"held": float})
    by_sensor = cells.assign(square=cells["error"] ** 2).groupby("sensor")
    means = by_sensor.mean()
    is_label = ~filled.sensors.index[means.index].isin(filled.numeric)
    scores = {
        "hidden": by_sensor.size(),
        "rmse": np.sqrt(means["square"]).mask(is_label),
        "bias": means["error"].mask(is_label),
        "coverage": means["held"],
        "margin": by_sensor["margin"].median(),
        "right": 1 - means["error"].where(is_label),
    }
    found = pd.DataFrame(scores).set_axis(filled.sensors.index[means.index])
    return found[found["hidden"] >= _FEWEST_HIDDEN]


def run_trial(filled: FilledTable, method: FillMethod) -> Trial | None:
    """Try the method on the sensors that it filled; None if no readings can be spared.

    The copy is fitted from nothing, so no hidden reading reaches its models or its bounds.
    """
    names = filled.sensors.index
    table = filled.frame(filled.result.filled)
    shades = filled.shades[names].to_numpy()
    gaps = is_fill(shades)
    gaps &= ~filled.between[names].to_numpy()
    if not gaps.any():
        return None
    rows = _stretch(filled, np.asarray(gaps.any(axis=1)), table.shape[1])
    given = np.sort(rows)
    lost = is_gap(filled.marks[table.columns].to_numpy()[given])
    table = table.iloc[given]
    columns = table.columns.get_indexer(names)
    readings = np.isin(shades[rows], (Mark.OBSERVED, Mark.SUSPECT))
    runs = int(np.clip(_CELLS // table.size, 1, _MOST_RUNS))
    found = []
    longest = 0
    for run in range(runs if len(rows) * RATE >= 1 else 0):
        along = shift_gaps_to_share(gaps[rows], readings, RATE, np.random.default_rng(run))
        longest = max(longest, *(runs_of(column).lengths.max(initial=0) for column in along.T))
        hidden = np.zeros_like(lost)
        hidden[:, columns] = along[np.argsort(rows)]
        try:
            with warnings.catch_warnings(action="ignore", category=FillWarning):
                result = Filler(method).fit_impute(table.mask(lost | hidden))
        except ValueError:  # too few readings to spare; the real fill stands all the same
            return None
        parts = [part for part in (result.filled, result.lower, result.upper) if part is not None]
        for k, j in enumerate(columns):
            if len(places := np.flatnonzero(hidden[:, j])):
                reading, *outputs = (part.iloc[places, j] for part in (table, *parts))
                cells = _compared(filled, names[k], reading, outputs)
                found.append(cells.assign(row=given[places[cells.index]], sensor=k))
    if not found or (scores := _scores(cells := pd.concat(found), filled)).empty:
        return None
    cells = cells[names[cells["sensor"]].isin(scores.index)]
    return Trial(cells, scores, runs, len(rows), int(longest))
