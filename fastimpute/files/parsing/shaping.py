"""From a grid of cells to a typed, indexed table, in whichever layout the file has."""

from pathlib import Path

import numpy as np
import pandas as pd

from fastimpute.files.parsing.across import turn
from fastimpute.files.parsing.axis import FoundAxis, find_axis, refuse_unplaced
from fastimpute.files.parsing.blocks import repeats_of_axis
from fastimpute.files.parsing.cells import text_of
from fastimpute.files.parsing.columns import type_columns
from fastimpute.files.parsing.dates import in_zone
from fastimpute.files.parsing.grid import Grid, place, quoted
from fastimpute.files.parsing.header import NO_ROWS
from fastimpute.files.parsing.long import long_columns, spread_out
from fastimpute.files.parsing.lost import settle_codes
from fastimpute.files.parsing.rows import keep_readings
from fastimpute.files.record import Field, Reading
from fastimpute.files.wording import counted


def shape_table(grid: Grid, path: Path) -> Reading:
    keep_readings(grid)
    log, layout, headers = grid.log, "wide", []
    if turned := turn(grid):
        grid, layout, headers = turned.grid, "across", turned.headers
        axis: FoundAxis | None = FoundAxis(turned.index, {})
    else:
        axis = find_axis(grid)
    parts = axis.parts if axis else {}
    twins = repeats_of_axis(grid, parts)
    columns = type_columns(grid, [name for name in grid.body if name not in parts], twins)
    for column in columns.values():
        if isinstance(column, np.ndarray):
            column.flags.writeable = True  # pandas lends its arrays read-only, but these are ours
    table = pd.DataFrame(columns, pd.RangeIndex(len(grid.body)), copy=False)
    table = _indexed(table, axis, grid)
    if isinstance(table.index, pd.DatetimeIndex) and not turned:
        _mention_stray_dates(table.index, grid)
    fields = [field._replace(part=parts.get(field.name, field.part)) for field in grid.fields]
    if any(part == "axis" and not text_of(header) for _, header, _, part in fields) and not turned:
        table.index.name = None
    if axis and not turned and (long := long_columns(table, grid)):
        table, layout = spread_out(table, *long, grid), "long"
        name = table.index.name or ""
        fields = [Field(name, name, part="axis"), *(Field(name, name) for name in table)]
    elif not axis and (grid.options.long or grid.options.layout == "long"):
        raise ValueError("A long table needs a time or a position in each row. Pass --axis.")
    codes = settle_codes(table, grid, grid.body.index if layout != "long" else None)
    if axis and layout != "long":
        _refuse_clashes(table, grid)
    source = "the header" if turned else "chainages" if axis else "none, so row order is used"
    log.how["Axis"] = quoted(parts) or source
    reading = Reading(table, [path], fields, layout, headers, how=log.how, notes=log.notes)
    reading.codes, reading.cautions, reading.offsets = codes, log.cautions, grid.offsets
    return reading


def _indexed(table: pd.DataFrame, axis: FoundAxis | None, grid: Grid) -> pd.DataFrame:
    """Set the index. Rows without a stamp, a label or a reading were only there for the eye."""
    keep = None
    if axis and axis.index.hasnans:
        refuse_unplaced(axis, grid, table.select_dtypes(float).notna().any(axis=1).to_numpy())
        keep = axis.index.notna()
    elif not axis and any(dtype.kind != "f" for dtype in table.dtypes):
        keep = table.notna().any(axis=1).to_numpy()
    if axis:
        table.index = axis.index
    if keep is not None and not keep.all():
        table, grid.body = table[keep].copy(), grid.body[keep]
        table = table if axis else table.reset_index(drop=True)
    if len(table) == 0:
        raise ValueError(NO_ROWS)
    if grid.options.timezone:
        if not isinstance(table.index, pd.DatetimeIndex):
            raise ValueError("--timezone needs dates on the axis, and none were found.")
        table.index = in_zone(table.index, grid.options.timezone)
    return table


def _mention_stray_dates(index: pd.DatetimeIndex, grid: Grid) -> None:
    """A mistyped year or month moves one row far away, in a file that is otherwise in order."""
    if index.is_monotonic_increasing or index.is_monotonic_decreasing:
        return
    steps = ((index[1:] - index[:-1]) / pd.Timedelta(days=1)).to_numpy()
    away, across = np.minimum(abs(steps[:-1]), abs(steps[1:])), abs(steps[:-1] + steps[1:])
    strays = 1 + np.flatnonzero(away > np.maximum(4 * across, 20))
    if len(strays) and min((steps < 0).sum(), (steps > 0).sum()) <= max(len(steps) / 10, 1):
        grid.log.caution(
            f"Check {counted(len(strays), 'date')} far from the rows on both sides, first "
            f"{text_of(index[strays[0]])} at {place(grid.body, strays[0])}. Dates are used as "
            "written, so a mistyped one moves its readings."
        )


def _refuse_clashes(table: pd.DataFrame, grid: Grid) -> None:
    """Rows may share a stamp, as where two downloads overlap, if their readings agree."""
    if table.index.is_monotonic_increasing and table.index.is_unique:
        return
    rows = np.flatnonzero(table.index.duplicated(keep=False))
    repeated = table.iloc[rows].select_dtypes(float)
    firsts = repeated.groupby(level=0).transform("first").to_numpy()
    values = repeated.to_numpy(float)
    clashes = np.argwhere(~np.isnan(values) & (values != firsts))
    if len(clashes):
        row, name = rows[clashes[0, 0]], repeated.columns[clashes[0, 1]]
        stamp = table.index[row]
        first = np.argmax((table.index == stamp) & table[name].notna().to_numpy())
        is_night = isinstance(stamp, pd.Timestamp) and stamp.tz is None and 1 <= stamp.hour <= 3
        raise ValueError(
            f"{text_of(stamp)} is repeated with different readings of {name!r}, at "
            f"{place(grid.body, first)} and {place(grid.body, row)}. "
            + "If clocks went back then, pass --timezone, such as Europe/Paris. "
            * is_night
            + "Keep one of the rows, pass --long SENSOR,VALUE if each row is one sensor's "
            "reading, or pass --axis none if the rows have no order."
        )
