"""A row for each outage: a run of one sensor's cells that hold no reading."""

from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.filled import Filled
from fastimpute.files.marks import LOOKS, Mark, is_fill, is_gap
from fastimpute.files.record import numbers_of

NUMBERS = ["lowest fill", "highest fill", "lowest bound", "highest bound"]
_REMARKS = (Mark.REPLACED, Mark.EXTRAPOLATED, Mark.WEAK, Mark.FALLBACK, Mark.UNFILLED)


def _remarks(bits: np.ndarray) -> pd.Categorical:
    """Each bit says that an outage has cells of that `Mark`."""
    codes, distinct = pd.factorize(bits & sum(1 << mark for mark in _REMARKS))
    texts = [", ".join(LOOKS[m].name.lower() for m in _REMARKS if b >> m & 1) for b in distinct]
    return pd.Categorical.from_codes(codes, pd.Index(texts, dtype=str))


def _outages_of(
    filled: Filled, name: Any, sites: np.ndarray, frames: list[pd.DataFrame]
) -> dict[str, np.ndarray]:
    rows = filled.places.order
    if filled.between is not None and name in filled.between:
        rows = rows[~filled.between[name].to_numpy()[rows]]
    shades = filled.shades[name].to_numpy()[rows]
    lost = np.flatnonzero(is_gap(shades))
    rows, shades = rows[lost], shades[lost]
    is_first = (np.diff(lost, prepend=-2) > 1) | (np.diff(sites[rows], prepend=-1) != 0)
    starts = np.flatnonzero(is_first)
    lengths = np.diff(starts, append=len(rows))
    found = {
        "start": rows[starts],
        "end": rows[starts + lengths - 1],
        "rows": lengths,
        "filled": np.add.reduceat(is_fill(shades), starts, dtype=np.int64),
    }
    for title, frame, end in zip(NUMBERS, frames, [np.fmin, np.fmax] * 2, strict=False):
        is_number = name in filled.decimals
        values = numbers_of(frame[name].iloc[rows]) if is_number else np.full(len(rows), np.nan)
        found[title] = end.reduceat(values, starts)
    return found | {"remarks": np.bitwise_or.reduceat(1 << shades.astype(np.int64), starts)}


def outages_of(filled: Filled) -> pd.DataFrame:
    """By sensor, and then along the axis. Rows in no order have none."""
    places, result, sensors = filled.places, filled.result, filled.sensors
    names = sensors.index[is_gap(filled.marks[sensors.index].to_numpy()).any(axis=0)]
    if names.empty or not filled.is_series:
        return pd.DataFrame()
    tables = (result.filled, result.filled, result.lower, result.upper)
    frames = [filled.frame(table) for table in tables if table is not None]
    sites = np.zeros(len(places.order)) if places.site_of is None else places.site_of.factorize()[0]
    found = [_outages_of(filled, name, sites, frames) for name in names]
    parts: dict[str, Any] = {key: np.concatenate([own[key] for own in found]) for key in found[0]}
    labels = {} if places.site_of is None else {"site": places.site_of[parts["start"]]}
    labels["sensor"] = names.to_flat_index().repeat([len(own["rows"]) for own in found])
    parts |= {end: places.labels(parts[end]) for end in ("start", "end")}
    return pd.DataFrame(labels | parts | {"remarks": _remarks(parts["remarks"])})
