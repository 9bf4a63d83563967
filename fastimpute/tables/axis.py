"""The axis of a table: where each row lies in time or space."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Floats, Ints

AxisKind = Literal["time", "position", "rows"]
SECONDS_PER_DAY = 86_400.0


@dataclass(frozen=True)
class Axis:
    """`at` is in days since 1970 (UTC) for "time", the index's unit for "position", else rows."""

    at: Floats
    kind: AxisKind

    @cached_property
    def step(self) -> float:
        """The usual distance between rows of a sorted axis."""
        return float(np.median(np.diff(self.at))) if len(self.at) > 1 else 1.0


def row_axis(rows: int) -> Axis:
    return Axis(np.arange(rows, dtype=np.float64), "rows")


def _as_stamps(index: pd.Index) -> pd.Index:
    """Dates kept as periods, objects, Arrow values or ISO text are still dates."""
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex | pd.MultiIndex):
        return index
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if index.dtype.kind == "M" or index.inferred_type in ("date", "datetime"):
        return pd.DatetimeIndex(pd.to_datetime(index.astype(object), utc=True))
    if index.inferred_type == "string" and index.str.match(r"\d{4}[-/]\d\d?[-/]\d").all():
        stamps = pd.to_datetime(index, format="ISO8601", utc=True, errors="coerce")
        return index if stamps.hasnans else stamps
    return index


def axis_of(index: pd.Index) -> Axis:
    """Read an index of dates or numbers. Any other index means row order."""
    index = _as_stamps(index)
    if isinstance(index, pd.DatetimeIndex):
        stamps = (index if index.tz is None else index.tz_convert(None)).to_numpy()
        axis = Axis((stamps - np.datetime64(0, "s")) / np.timedelta64(1, "D"), "time")
    elif isinstance(index, pd.TimedeltaIndex):
        axis = Axis(index.to_numpy() / np.timedelta64(1, "D"), "time")
    elif index.dtype.kind in "iuf":
        counts_rows = isinstance(index, pd.RangeIndex) and index.start == 0 and index.step == 1
        at = np.array(index.to_numpy(np.float64, na_value=np.nan))
        axis = Axis(at, "rows" if counts_rows else "position")
    else:
        return row_axis(len(index))
    if not np.isfinite(axis.at).all():
        row = int(np.argmin(np.isfinite(axis.at)))
        raise ValueError(f"Row {row} has no time or position. Give it one, or drop the row.")
    return axis


def sort_rows(
    values: Floats, axis: Axis, index: Any, columns: list[Any]
) -> tuple[Floats, Axis, Ints | None]:
    """Sort by the axis and merge rows that share a stamp.

    Also returns the new row of each given row, or None if nothing moved.
    """
    if (axis.at[1:] > axis.at[:-1]).all():
        return values, axis, None
    at, first, rows = np.unique(axis.at, return_index=True, return_inverse=True)
    merged = values[first]
    repeats = np.setdiff1d(np.arange(len(rows)), first, assume_unique=True)
    repeat, column = np.nonzero(~np.isnan(values[repeats]))
    cells, readings = (rows[repeats[repeat]], column), values[repeats[repeat], column]
    merged[cells] = np.where(np.isnan(merged[cells]), readings, merged[cells])
    clashes = np.flatnonzero(merged[cells] != readings)
    if len(clashes):
        where, name = index[repeats[repeat[clashes[0]]]], columns[column[clashes[0]]]
        raise ValueError(
            f"The stamp {where} is repeated with different readings in column {name!r}. "
            "Keep one of the rows or average them; if the rows have no order, drop the index."
        )
    return merged, Axis(at, axis.kind), rows
