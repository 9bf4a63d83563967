"""Read a table from a file as people and loggers save it."""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from fastimpute.files.every import absent_stamps, with_rows
from fastimpute.files.joining import align
from fastimpute.files.parsing.grid import quoted, unique_names
from fastimpute.files.parsing.header import NO_NUMBERS
from fastimpute.files.parsing.shaping import shape_table
from fastimpute.files.read_options import FilePath, ReadOptions
from fastimpute.files.record import Code, Field, Layout, Reading
from fastimpute.files.sources import read_grid
from fastimpute.files.wording import counted

__all__ = ["Code", "Field", "Layout", "Reading", "read_file", "read_table"]


def read_table(path: FilePath, **options: Any) -> pd.DataFrame:
    """Read a CSV, text, Excel or Parquet file into a DataFrame indexed by time or position.

    Sensors are float64 columns with NaN for gaps. IDs and text have `category` dtype. Where the
    file can be read in two ways, a ValueError names the option that settles it: `--dates dmy` on
    the command line is `dates="dmy"` here. Readings that were blanked or left out, such as logger
    codes, give a warning.

    Parameters
    ----------
    path : str or path
    sheet : str or int
        A workbook's sheet, by name or by number from 1. By default, the first with a table.
    encoding : str
        Of a text file. By default, UTF-8.
    separator, decimal : str
        A character, "tab" or "space"; "point" or "comma".
    header : int
        The line with the column names, from 1, or 0 if there is none.
    dates, timezone : str
        "dmy", "mdy", "ymd" or a `strptime` pattern; a zone such as "Europe/Zurich".
    axis : str or list of str
        The time or position column, the date and time columns, or "none".
    layout : {"wide", "long", "across"}
    long : list of str
        The columns of a long table that name the sensor, and then the one with its readings.
    sensors, labels : list of str
        Columns that are, or are not, sensors, whatever they look like.
    join, join_sheet : path, str
        A second file or sheet, with drivers or rock layers.
    every : str, number or timedelta
        Add the absent dates or positions at this step, such as "1D".
    missing : number, text or a list of them
        What stands for a lost reading, beside logger codes such as -9999. "Level=0" applies to
        one column. "none" or [] keeps every number.
    keep_zeros : bool
        Zeros far outside a column's other readings are real.
    """
    reading = read_file(path, **options)
    for caution in reading.cautions:
        warnings.warn(f"{Path(path).name}: {caution}", stacklevel=2)
    return reading.table


def read_file(path: FilePath, **options: Any) -> Reading:
    """Read a file like `read_table`, and keep how it was read and how to write it back."""
    chosen, path = ReadOptions(**options), Path(path)
    with _about(path):
        reading = shape_table(read_grid(path, chosen), path)
        if not reading.sensors:
            raise ValueError(NO_NUMBERS)
        if chosen.every is not None:
            _add_rows(reading, chosen.every)
    if chosen.join is not None or chosen.join_sheet is not None:
        second = Path(chosen.join or path)
        with _about(second):
            _join(reading, second, chosen)
    known = reading.table.columns
    if reading.layout != "long" and (unknown := chosen.lost.by_column.keys() - set(known)):
        raise ValueError(
            f"--missing names {quoted(sorted(unknown))}, but the columns are {quoted(known, 20)}."
        )
    return reading


@contextlib.contextmanager
def _about(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from error.__cause__


def _add_rows(reading: Reading, every: Any) -> None:
    stamps = absent_stamps(reading.table.index, every, reading.table.shape[1])
    reading.table, rows = with_rows(reading.table, stamps)
    reading.added = rows < 0
    if reading.layout == "across":
        pairs = zip(rows, reading.table.index, strict=True)
        reading.positions = [reading.positions[row] if row >= 0 else at for row, at in pairs]
    reading.notes.append(f"Added {counted(len(stamps), 'absent row')} at a step of {every}.")


def _join(reading: Reading, path: Path, options: ReadOptions) -> None:
    # What describes the first file's own arrangement says nothing about the second.
    own = ("separator", "header", "axis", "layout", "long", "sensors", "labels")
    changes: dict[str, Any] = dict.fromkeys(own) | {"sheet": options.join_sheet}
    shared = dataclasses.replace(options, **changes)
    second = shape_table(read_grid(path, shared), path)
    columns, how = align(second.table, reading.table)
    matched = int(columns.notna().any(axis=1).sum())
    if not matched:
        raise ValueError(f"None of its rows matches a row of {reading.paths[0].name}.")
    table = reading.table
    reading.joined = unique_names([*table.columns, *columns.columns])[table.shape[1] :]
    columns = columns.set_axis(reading.joined, axis=1)
    reading.table = pd.concat([table.reset_index(drop=True), columns], axis=1).set_axis(table.index)
    reading.paths.append(path)
    reading.codes += second.codes
    reading.how["Joined"] = f"{quoted(reading.joined)} from {path.name}, {how}"
    reading.notes += [f"{path.name}: {note}" for note in second.notes]
    reading.cautions += [f"{path.name}: {note}" for note in second.cautions]
    if matched < len(table):
        reading.notes.append(f"{path.name} has nothing for {counted(len(table) - matched, 'row')}.")
