"""From a grid of cells to a typed, indexed table, in whichever layout the file has."""

from functools import partial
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
from fastimpute.files.parsing.long import long_records, spread_out
from fastimpute.files.parsing.lost import settle_codes
from fastimpute.files.parsing.rows import keep_readings
from fastimpute.files.record import Field, Reading, sensor_names
from fastimpute.files.repeats import one_row_each, settle_repeats, slots_of
from fastimpute.files.wording import counted, refusal
from fastimpute.messages import Message, Option


def shape_table(grid: Grid, path: Path) -> Reading:
    keep_readings(grid)
    log, layout, headers = grid.log, "wide", []
    if turned := turn(grid):
        grid, layout, headers = turned.grid, "across", turned.headers
        axis: FoundAxis | None = FoundAxis(turned.index, {})
    else:
        axis = find_axis(grid)
    parts = axis.parts if axis else {}
    groups = grid.named(grid.options.groups, "groups")
    labels = [*repeats_of_axis(grid, parts), *groups]
    columns = type_columns(grid, [name for name in grid.body if name not in parts], labels)
    for name, column in columns.items():
        if isinstance(column, np.ndarray):
            column.flags.writeable = True  # pandas lends its arrays read-only, but these are ours
            columns[name] = column if column.dtype.kind == "f" else pd.Series(column, dtype=object)
    table = pd.DataFrame(columns, pd.RangeIndex(len(grid.body)), copy=False)
    table = _indexed(table, axis, grid)
    if isinstance(table.index, pd.DatetimeIndex) and not turned and not groups:
        _mention_stray_dates(table.index, grid)
    fields = [field._replace(part=parts.get(field.name, field.part)) for field in grid.fields]
    if any(part == "axis" and not text_of(header) for _, header, _, part in fields) and not turned:
        table.index.name = None
    reading = Reading(table, [path], fields, layout, headers, how=log.how, notes=log.notes)
    reading.cautions, reading.offsets, reading.groups = log.cautions, grid.offsets, groups
    lines = grid.body.index
    if axis and not turned and not groups and (records := long_records(table, fields, grid)):
        (reading.table, reading.moved), reading.records = spread_out(records, grid), records
        name, reading.layout, lines = reading.table.index.name or "", "long", None
        reading.fields = [Field(name, name, part="axis"), *(Field(n, n) for n in reading.table)]
    elif not axis and (grid.options.long or grid.options.layout == "long"):
        raise refusal(
            "A long table needs a time or a position in each row. Pass ",
            Option("axis", "COLUMN"),
            ".",
        )
    reading.codes = settle_codes(reading.table, grid, lines)
    if axis and lines is not None:
        _settle_repeats(reading, grid)
    source = "the header" if turned else "chainages" if axis else "none"
    log.how["Axis"] = quoted(parts) or source
    return reading


def _indexed(table: pd.DataFrame, axis: FoundAxis | None, grid: Grid) -> pd.DataFrame:
    """Set the index. Rows without a stamp, a label or a reading were only there for the eye."""
    keep = None
    if axis and axis.index.hasnans:
        refuse_unplaced(axis, grid, table[sensor_names(table)].notna().any(axis=1).to_numpy())
        keep = axis.index.notna()
    elif not axis and len(sensor_names(table)) < table.shape[1]:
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
            raise refusal(Option("timezone"), " needs dates on the axis, and none were found.")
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


def _settle_repeats(reading: Reading, grid: Grid) -> None:
    """Rows that repeat a stamp stay as they are, if their readings agree."""
    table = reading.table
    if reading.groups and (unnamed := table[reading.groups].isna().any(axis=1).to_numpy()).any():
        where = place(grid.body, np.argmax(unnamed))
        raise ValueError(f"There is no site in {quoted(reading.groups)} at {where}. Give it one.")
    if table.index.is_monotonic_increasing and table.index.is_unique:
        return
    advice = Message(
        " If each row is one sensor's reading, pass ",
        Option("long", "SENSOR,VALUE"),
        "; if the rows have no order, ",
        Option("axis", "none"),
        ".",
    )
    slots = slots_of(table.index, *(table[name] for name in reading.groups))
    line = partial(place, grid.body)
    table, dropped = settle_repeats(table, slots, grid.options.repeats, line, advice)
    for note in dropped:
        reading.caution(note)
        reading.replace_table(one_row_each(table, slots))
