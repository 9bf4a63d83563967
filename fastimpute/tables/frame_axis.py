"""A frame's axis where it is a column or one level of the index."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastimpute.messages import Message, Option
from fastimpute.tables.axis import (
    Axis,
    RepeatedStampError,
    axis_along,
    axis_of,
    coordinates,
    sort_rows,
)
from fastimpute.tables.containers import Container
from fastimpute.tables.stamps import AmbiguousDatesError, as_stamps

_CALENDAR = ("year", "month", "day", "hour", "minute", "second")


class FrameAxis(NamedTuple):
    axis: Axis
    stamps: pd.Index


def levels_of(index: pd.Index) -> list[pd.Index]:
    """The levels of an index. Those named year, month, day and so on count as one, of dates."""
    levels = [index.get_level_values(k) for k in range(index.nlevels)]
    parts = {
        str(level.name).lower(): level
        for level in levels
        if str(level.name).lower() in _CALENDAR and level.dtype.kind in "iu"
    }
    if not {"year", "month"} <= parts.keys():
        return levels
    dates = pd.DatetimeIndex(pd.to_datetime(pd.DataFrame({"day": 1, **parts})))
    return [level for level in levels if str(level.name).lower() not in parts] + [dates]


def key_of(frame: Container, name: Hashable, option: str) -> pd.Index:
    """The column or index level that an option names."""
    if name in frame.columns:
        return pd.Index(frame.column(frame.columns.index(name)))
    if name in frame.index.names:
        return frame.index.get_level_values(name)
    names = [name for name in (*frame.index.names, *frame.columns) if name is not None]
    shown = ", ".join(map(str, names[:30])) + (", …" if len(names) > 30 else "")
    raise ValueError(Message(Option(option, name), f" names no column. There are: {shown}."))


def named_axis(frame: Container, name: Hashable) -> FrameAxis:
    stamps = as_stamps(key_of(frame, name, "axis"))
    if stamps is None:
        raise ValueError(Message(Option("axis", name), " must hold dates, durations or numbers."))
    return FrameAxis(axis_along(stamps, coordinates(stamps)), stamps)


def axis_among(frame: Container, columns: list[pd.Series]) -> tuple[FrameAxis | None, list[str]]:
    """The first date column or level that can be the axis, unless the index is one.

    Where there are dates and none can, a note says why.
    """
    index, notes = frame.index, []
    if axis_of(index).is_real:
        return None, []
    for key in [*levels_of(index), *map(pd.Index, columns)]:
        try:
            stamps = as_stamps(key)
        except AmbiguousDatesError as error:
            notes.append(f"{error} Until then it is not the axis.")
            continue
        if isinstance(stamps, pd.DatetimeIndex):
            found, said = _dated_axis(frame, stamps.rename(key.name))
            if found:
                return found, said
            notes += said
    return None, notes[:1]


def _dated_axis(frame: Container, stamps: pd.DatetimeIndex) -> tuple[FrameAxis | None, list[str]]:
    at, name, notes = coordinates(stamps), stamps.name, []
    undated = np.isnan(at)
    if undated.any():
        dated, said = np.flatnonzero(~undated), f"{name!r} has no date at row {undated.argmax()}"
        steps = np.diff(at[dated])
        if not len(steps) or not ((steps > 0).all() or (steps < 0).all()):
            return None, [f"{said}, so it is not the axis and the rows are taken as they come."]
        rows = np.arange(len(at))
        beyond = rows - rows.clip(dated[0], dated[-1])
        at = np.interp(rows, dated, at[dated]) + beyond * np.median(steps / np.diff(dated))
        notes.append(f"{said}. Rows without one are placed evenly among the rows around them.")
    axis = axis_along(stamps, at)
    try:
        sort_rows(frame.values, axis, stamps.__getitem__, frame.columns)
    except RepeatedStampError:
        fact = f"{name!r} repeats dates with different readings, so it is not the axis and the rows"
        remedy = " are taken as they come. If they are of several sites, name these in "
        return None, [Message(fact, remedy, Option("groups"), ".")]
    return FrameAxis(axis, stamps), notes
