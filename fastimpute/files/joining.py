"""Bring drivers or rock layers from a second file onto the rows of the first."""

from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.parsing import words
from fastimpute.files.parsing.cells import text_of
from fastimpute.files.record import numbers_of
from fastimpute.files.wording import refusal
from fastimpute.messages import Option

_DAY = 86_400_000_000


def align(second: pd.DataFrame, table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The columns of `second` at the rows of `table`, numbered from 0, and how they matched."""
    index = table.index
    if isinstance(index, pd.RangeIndex):
        return _by_identifier(second, table)
    if index.dtype.kind == "f" and (layers := _by_layer(second, index.to_numpy())) is not None:
        return layers, "by layer"
    if isinstance(second.index, pd.RangeIndex) or second.index.dtype.kind != index.dtype.kind:
        what = "positions, or layers from and to" if index.dtype.kind == "f" else "dates"
        raise ValueError(f"It needs {what}, like the file it is joined to, and none were found.")
    if (getattr(index, "tz", None) is None) != (getattr(second.index, "tz", None) is None):
        raise refusal(
            "Only one of the two files has time zones. Pass ", Option("timezone", "ZONE"), "."
        )
    second = second.groupby(level=0, observed=True).first()
    if isinstance(index, pd.DatetimeIndex) and _is_daily(second.index):
        days = second.set_axis(second.index.tz_localize(None))
        return days.reindex(index.tz_localize(None).normalize()).reset_index(drop=True), "by date"
    at, known = _ticks(index), _ticks(second.index)
    columns = {name: _between(at, known, column) for name, column in second.items()}
    how = "exactly" if np.isin(at, known).all() else "interpolated between neighbouring rows"
    return pd.DataFrame(columns), how


def _ticks(index: Any) -> np.ndarray:
    return np.asarray(index if index.dtype.kind == "f" else index.as_unit("us").asi8, np.float64)


def _is_daily(index: Any) -> bool:
    wall = _ticks(index.tz_localize(None))
    return len(wall) > 1 and not (wall % _DAY).any() and np.median(np.diff(wall)) == _DAY


def _between(at: np.ndarray, known: np.ndarray, column: pd.Series) -> Any:
    """A label holds until the next one. Numbers are interpolated, but never across a gap of the
    second file: that is for the imputer, which marks its fills."""
    before = np.searchsorted(known, at, side="right") - 1
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.take(before, allow_fill=True)
    values, after = numbers_of(column), np.minimum(before + 1, len(known) - 1)
    usual = np.median(np.diff(known)) if len(known) > 1 else 0
    is_near = (before >= 0) & (at < known[after]) & (known[after] - known[before] <= 1.5 * usual)
    between = np.where(is_near, np.interp(at, known, values), np.nan)
    return np.where(known[before] == at, values[before], between)


def _by_layer(second: pd.DataFrame, at: np.ndarray) -> pd.DataFrame | None:
    """Rows such as "from, to, rock". A position on a boundary belongs to the layer it begins."""
    if not isinstance(second.index, pd.RangeIndex):
        second = second.reset_index()
    numeric = [name for name, dtype in second.dtypes.items() if dtype.kind == "f"]
    tops = [name for name in numeric if name in words.TOP]
    bottoms = [name for name in numeric if name in words.BOTTOM and name not in tops[:1]]
    top, bottom = (tops or [None])[0], (bottoms or [None])[0]
    if not top and not bottom and len(numeric) > 1 and len(second) > 1:
        first, other = (second[name].to_numpy() for name in numeric[:2])
        top, bottom = numeric[:2] if (first[1:] == other[:-1]).all() else (None, None)
    if not top and not bottom:
        return None
    edges = [name for name in (top, bottom) if name]
    if second[edges].isna().any(axis=None):
        raise ValueError(f"A layer has no value in {' or '.join(map(repr, edges))}. Give it one.")
    second = second.sort_values(edges[0])
    low, high = second[edges].min(axis=1).to_numpy(), second[edges].max(axis=1).to_numpy()
    if not bottom:
        high = np.append(low[1:], np.inf)
    elif not top:
        low = np.append(-np.inf, high[:-1])
    if (overlap := low[1:] < high[:-1] - 1e-9).any():
        raise ValueError(f"Two layers overlap at {low[1:][overlap][0]:g}. Correct their ends.")
    layer = np.searchsorted(low, at, side="right") - 1
    layer[at > high[layer]] = -1
    return second.drop(columns=edges).reset_index(drop=True).reindex(layer).reset_index(drop=True)


def _by_identifier(second: pd.DataFrame, table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    if not isinstance(second.index, pd.RangeIndex):
        second = second.reset_index()
    for name in second:
        if name in table and table[name].dtype.kind != "f":
            keyed = second.dropna(subset=name)
            keys = pd.Index([text_of(key) for key in keyed[name]])
            if keys.is_unique:
                rows = keyed.drop(columns=name).set_axis(keys)
                wanted = [text_of(key) for key in table[name]]
                return rows.reindex(wanted).reset_index(drop=True), f"by {name!r}"
    raise ValueError(
        "The file it is joined to has no dates or positions, so the two need an ID column of the "
        "same name, with each ID once in this one."
    )
