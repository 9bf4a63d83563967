"""Read a table as people and loggers save it, and read back the lists that a fill wrote."""

import contextlib
import dataclasses
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.combining import align, merge, share_scans
from fastimpute.files.formats import is_workbook, read_raw
from fastimpute.files.pace import Step, absent_stamps, skipped_rows, with_rows
from fastimpute.files.parsing.dates import read_dates, stamp_kind
from fastimpute.files.parsing.header import NO_NUMBERS, NO_ROWS
from fastimpute.files.parsing.raw_table import RawTable, find_columns, unique_names
from fastimpute.files.read_options import FilePath, ReadOptions, values_of
from fastimpute.files.record import Reading
from fastimpute.files.shaping import shape_table
from fastimpute.files.wording import counted, quoted, refusal
from fastimpute.messages import Message, Option


def read_table(path: FilePath | Sequence[FilePath], **options: Any) -> pd.DataFrame:
    """Read a text, Excel, Parquet or NetCDF file into a DataFrame indexed by time or position.

    Sensors are float64 columns with NaN for gaps, or object columns if some cells are like
    "<0.05". IDs and text have `category` dtype. Where the file can be read in two ways, a
    ValueError names the option that settles it. Readings that were blanked, moved or left out,
    such as logger codes, give a warning.

    Parameters
    ----------
    path : str or path, or a list of them
        Several files make one table.
    sheet : str or int
        A workbook's sheet, by name or by number from 1. By default, the first with a table. In a
        NetCDF file, the variables to read.
    encoding : str
        The encoding of a text file. By default, UTF-8.
    separator : a character, "tab" or "space"
    decimal : "point" or "comma"
    header : int
        The line with the column names, from 1, or 0 if there is none.
    dates : "dmy", "mdy", "ymd" or a `strptime` pattern
    timezone : the zone of local times, such as "Europe/Zurich"
    axis : str or list of str
        The time or position column, the columns with the parts of the stamps, or "none".
    layout : "wide", "long" or "across"
    long : list of str
        The columns of a long table that name the sensor, and then the one with its readings.
    sensors, labels : list of str
        Columns that are, or are not, sensors, whatever they look like.
    groups : list of str
        The columns that name the site of each row. Sites then stay stacked.
    join, join_sheet : path or list of paths, str
        Further files, or a sheet, with drivers or rock layers.
    every : str, number or timedelta
        Add the absent dates or positions at this step, such as "1D"; "auto" for the file's own.
    repeats : {"first", "last"}
        Which reading to keep if two differ at one stamp. By default that is an error.
    scan : float
        Readings of different sensors within so many seconds share a row. 0 keeps every stamp.
    resample : str or timedelta
        Bring the sound readings to this coarser step, each by its kind.
    kinds, limits, review, instruments
        As for an imputer. They tell `resample` which readings are sound, and how to total them.
    detection_limit : number, text or a list of them
        The limit below which "ND" lies. "Lead=0.05" applies to one column.
    missing : number, text or a list of them
        What stands for a lost reading, beside logger codes such as -9999. "Level=0" applies to
        one column. "none" or [] keeps every number.
    keep_zeros : bool
        Zeros far outside a column's other readings are real, and need no note.
    all_flags : bool
        Each sensor of a long table gets its column of flags, even if none of them is bad.
    """
    reading = read_file(path, **options)
    for caution in reading.cautions:
        prefix = f"{reading.paths[0].name}: " * (len(values_of(path)) == 1)
        warnings.warn(prefix + caution, stacklevel=2)
    return reading.table


def read_file(
    path: FilePath | Sequence[FilePath],
    extend: Callable[[Reading, ReadOptions], Reading] | None = None,
    **options: Any,
) -> Reading:
    """Read a file like `read_table`, and keep how it was read and how to write it back.

    `extend` may add rows, before the absent ones are added and other files are joined.
    """
    chosen = ReadOptions(**options)
    paths = list(map(Path, values_of(path)))
    if not paths:
        raise ValueError("There is no file to read.")
    reading = _read_all(paths, chosen)
    with about(paths):
        share_scans(reading, chosen.scan)
        if chosen.resample is not None:
            from fastimpute.files.resampling import resample

            resample(reading, chosen)
    reading = extend(reading, chosen) if extend else reading
    if chosen.every is not None:
        with about(paths):
            _add_rows(reading, chosen.every)
    for second in values_of(chosen.join) or paths[: chosen.join_sheet is not None]:
        with about([Path(second)]):
            _join(reading, Path(second), chosen)
    known = reading.table.columns
    if reading.layout != "long" and (unknown := chosen.lost.by_column.keys() - set(known)):
        fact = f" names {quoted(sorted(unknown))}, but the columns are {quoted(known, 20)}."
        raise refusal(Option("missing"), fact)
    return reading


@contextlib.contextmanager
def about(paths: list[Path]) -> Iterator[None]:
    """Put the name of the file, if there is just one, before an error."""
    try:
        yield
    except ValueError as error:
        if len(paths) > 1:
            raise
        said = error.args[0] if error.args and isinstance(error.args[0], Message) else str(error)
        raise refusal(f"{paths[0].name}: ", said) from error.__cause__


def _read_all(paths: list[Path], options: ReadOptions) -> Reading:
    readings = []
    for path in paths:
        with about([path]):
            raw = read_raw(path, options)
            raw.is_one_of_several = len(paths) > 1
            readings.append(shape_table(raw, path))
            if not readings[-1].sensors:
                raise ValueError(NO_NUMBERS)
    if len(paths) == 1:
        return readings[0]
    reading = merge(readings, options)
    for option in ("sensors", "labels"):
        named = [item.name for file in readings for item in (file.records or file).fields]
        find_columns(getattr(options, option), list(dict.fromkeys(named)), option)
    return reading


def _add_rows(reading: Reading, every: Step) -> None:
    table = reading.table
    groups = reading.groups
    parts = []
    added = []
    for site_rows in reading.sites():
        site = table.iloc[site_rows] if groups else table
        if every == "auto" and reading.has_axis:
            stamps = skipped_rows(site.index, reading.offsets)[0]
        else:
            stamps, notes = absent_stamps(site.index, every, table.shape[1], reading.offsets)
            reading.notes += notes
        part, rows = with_rows(site, stamps)
        part[groups] = part[groups].ffill().bfill()
        parts.append(part)
        added.append(rows < 0)
    reading.table = pd.concat(parts) if groups else parts[0]
    reading.added = np.concatenate(added)
    step = "the file's own step" if every == "auto" else f"a step of {every}"
    reading.notes.append(f"Added {counted(int(reading.added.sum()), 'absent row')} at {step}.")


def _join(reading: Reading, path: Path, options: ReadOptions) -> None:
    # These options describe the first file's layout, so they do not apply to the second.
    first_only = ("separator", "header", "axis", "layout", "long", "sensors", "labels", "groups")
    changes: dict[str, Any] = dict.fromkeys(first_only) | {"sheet": options.join_sheet}
    if len(values_of(options.join)) > 1 and not is_workbook(path):
        changes["sheet"] = None
    shared = dataclasses.replace(options, **changes)
    second = shape_table(read_raw(path, shared), path)
    columns, how = align(second.table, reading.table)
    matched = int(columns.notna().any(axis=1).sum())
    if not matched:
        raise ValueError(f"None of its rows matches a row of {reading.paths[0].name}.")
    table = reading.table
    columns.columns = names = unique_names([*table.columns, *columns.columns])[table.shape[1] :]
    reading.joined += names
    reading.table = pd.concat([table.reset_index(drop=True), columns], axis=1).set_axis(table.index)
    reading.paths.append(path)
    earlier = reading.how["Joined"] + "; " if "Joined" in reading.how else ""
    reading.how["Joined"] = f"{earlier}{quoted(names)} from {path.name}, {how}"
    reading.add_notes_of(second, path.name)
    if matched < len(table):
        reading.notes.append(f"{path.name} has nothing for {counted(len(table) - matched, 'row')}.")


def sheets_titled(path: Path, title: str) -> list[str]:
    """The sheets that hold a list, such as "Gaps", or "Gaps 1" and "Gaps 2" if it is long."""
    if not is_workbook(path):
        return []
    from fastimpute.files.formats.workbook_reader import sheet_names

    with about([path]):
        return [name for name in sheet_names(path) if re.fullmatch(rf"{title}( \d+)?", name)]


def read_list(path: Path, sheet: str | None = None) -> RawTable | None:
    """The cells under the first line, or None if there are none."""
    with about([path]):
        try:
            raw = read_raw(path, ReadOptions(header=1, sheet=sheet))
        except ValueError as error:
            if str(error) in (NO_ROWS, NO_NUMBERS):
                return None
            raise
    raw.body = raw.body.dropna(how="all")
    return raw if len(raw.body) else None


def read_review(path: Path) -> pd.DataFrame | None:
    """An edited list of faults, with its dates read however a spreadsheet saved them."""
    raw = read_list(path, next(iter(sheets_titled(path, "Faults")), None))
    if raw is None:
        return None
    ends = [name for name in ("start", "end") if name in raw.body]
    with about([path]):
        dated = [name for name in ends if stamp_kind(raw.body[name]) == "date"]
        return raw.body.assign(**{name: read_dates(raw.body[name], raw) for name in dated})
