"""A filled table with a row for each reading, its bounds and its source."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fastimpute.files.filled import Filled
from fastimpute.files.marks import Mark
from fastimpute.files.parsing import words
from fastimpute.files.parsing.grid import unique_names
from fastimpute.files.record import Field, Layout, Reading, Records, label_cells
from fastimpute.files.roles import flags_in
from fastimpute.files.writers.sheet import Sheet

ACCOUNT = ["lower", "upper", "source"]


class _Lines(NamedTuple):
    """`frame` has the cells that `fields` carry along, and `names` tell the readings of one of its
    rows apart. Each of these is the table's cell at `rows` and `columns`, or at -1 for none."""

    frame: pd.DataFrame
    fields: list[Field]
    names: list[str]
    rows: np.ndarray
    columns: np.ndarray


def axis_fields(reading: Reading) -> list[Field]:
    """The columns that place a row of the long form. Its number does, for want of an axis."""
    fields = [item for item in (reading.records or reading).fields if item.part != "column"]
    unnamed = "position" if reading.table.index.dtype.kind == "f" else "time"
    if not fields:
        name = unnamed if reading.has_axis else "data row"
        return [Field(name, name, part="axis")]
    return [item._replace(header=item.name if item.header else unnamed) for item in fields]


def _wanted(filled: Filled) -> np.ndarray:
    """The cells that get a row: all but those between readings, unless a step was asked for."""
    table, between = filled.reading.table, filled.between
    if between is None or filled.reading.added is not None:
        return np.ones(table.shape, bool)
    return ~between.reindex(columns=table.columns, fill_value=False).to_numpy()


def _lines_of_table(filled: Filled) -> _Lines:
    reading, sensors = filled.reading, filled.sensors
    names = [n for n in sensors.index if n in filled.numeric or sensors.loc[n, "filled"]]
    others = [item for item in reading.fields if item.part == "column" and item.name not in names]
    frame = reading.table[[item.name for item in others]]
    frame = frame if reading.has_axis else frame.set_axis(frame.index + 1)
    columns = reading.table.columns.get_indexer(names)
    columns = np.where(_wanted(filled)[:, columns], columns, -1)
    return _Lines(frame, [*axis_fields(reading), *others], names, np.arange(len(frame)), columns)


def _lines_of_records(filled: Filled, records: Records) -> _Lines:
    """The file's own rows, less repeats, and after them a row for each absent one with a fill."""
    table, frame = filled.reading.table, records.frame
    named = np.flatnonzero(frame[records.keys].notna().all(axis=1))
    axis, codes, sensors = records.locate(frame.iloc[named])
    labels = [records.column(sensor, value) for sensor in sensors for value in records.values]
    places = table.columns.get_indexer(labels).reshape(len(sensors), -1)
    rows = table.index.get_indexer(filled.reading.rows_at(axis))
    differs = (
        frame[records.values].iloc[named].to_numpy()
        != table.to_numpy()[rows[:, None], places[codes]]
    )
    order = np.argsort(differs.sum(axis=1), kind="stable")  # the repeat that counts comes first
    is_kept = np.ones(len(frame), bool)
    is_kept[named[order]] = ~pd.Index((rows * len(sensors) + codes)[order]).duplicated()
    is_absent = (_wanted(filled) & (filled.marks.to_numpy() > Mark.UNFILLED))[:, places].any(axis=2)
    is_absent[rows, codes] = False
    new_rows, new_codes = np.nonzero(is_absent)
    added = _models(frame.iloc[named], codes, records).iloc[new_codes]
    if records.is_profile:
        added = added.assign(**{records.keys[0]: table.index[new_rows]})
    else:
        added = added.set_axis(table.index[new_rows])
    at = np.full((len(frame), 1 + len(records.values)), -1)
    at[named] = np.c_[rows, places[codes]]
    at = np.r_[at[is_kept], np.c_[new_rows, places[new_codes]]]
    renamed = {item.name: item for item in axis_fields(filled.reading)}
    fields = [renamed.get(item.name, item) for item in records.fields]
    return _Lines(pd.concat([frame[is_kept], added]), fields, records.values, at[:, 0], at[:, 1:])


def _models(frame: pd.DataFrame, codes: np.ndarray, records: Records) -> pd.DataFrame:
    """A row for each sensor, with only what all its rows say alike, such as its name and unit."""
    groups = frame.groupby(codes)
    is_fixed = groups.nunique(dropna=False).eq(1).mul(groups.size() > 1, axis=0)
    flags = [flag.name for flag in flags_in(frame.drop(columns=records.keys), records.values)]
    is_fixed[[*records.values, *flags, *(name for name in frame if name in words.REMARK)]] = False
    is_fixed[records.keys] = True
    return frame.iloc[np.unique(codes, return_index=True)[1]].where(is_fixed.to_numpy())


def _cells(frame: pd.DataFrame, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The frame's cells at these places, and NaN where the column is -1."""
    used, places = np.unique(np.append(-1, columns), return_inverse=True)
    parts = [frame.iloc[:, j] for j in used[1:]]
    parts = [label_cells(p) if isinstance(p.dtype, pd.CategoricalDtype) else p for p in parts]
    return np.column_stack([np.full(len(frame), np.nan), *parts])[rows, places[1:]]


def long_sheet(filled: Filled, title: str, values: object, shaded: bool = False) -> Sheet:
    """`values` is the filled table of the result, or one of its imputations."""
    reading, result = filled.reading, filled.result
    lines = (
        _lines_of_records(filled, reading.records) if reading.records else _lines_of_table(filled)
    )
    line, k = np.nonzero((lines.columns >= 0) | (reading.records is not None))
    rows, columns = lines.rows[line], lines.columns[line, k]
    value, *account = (
        np.full(len(rows), np.nan)
        if part is None
        else _cells(filled.whole(part)[reading.table.columns], rows, columns)
        for part in (values, result.lower, result.upper, result.source)
    )
    if (nameless := columns < 0).any():
        value[nameless] = lines.frame[lines.names].to_numpy()[line[nameless], k[nameless]]
        account[-1][nameless] = np.where(pd.isna(value[nameless]), "unfilled", "observed")
    account[-1] = pd.Categorical(account[-1])
    frame, fields, own = lines.frame.iloc[line], lines.fields, {}
    if reading.records and len(lines.names) == 1:  # the readings keep their column
        frame = frame.assign(**{lines.names[0]: value})
        place = [item.name for item in fields].index(lines.names[0])
    else:
        fields = [item for item in fields if item.name not in lines.names]
        if any(units := [reading.units.get(name, "") for name in lines.names]):
            own["unit"] = np.array(units, object)[k]
        own["quantity" if reading.records else "sensor"] = pd.Categorical.from_codes(k, lines.names)
        own["value"], place = value, len(fields) + len(own)
    own |= dict(zip(ACCOUNT, account, strict=True))
    header = unique_names([*(f.name if f.part == "column" else f.header for f in fields), *own])
    body = pd.DataFrame(dict(enumerate([*reading.cells_of(frame, fields), *own.values()])))
    marks = np.zeros(body.shape, np.int8)
    shades = filled.shades if shaded else filled.marks
    marks[:, place] = np.nan_to_num(_cells(shades, rows, columns))
    marks[:, -3:-1] = marks[:, [place]]
    is_axis = [item.part != "column" for item in fields] + [False] * len(own)
    return Sheet(title, Layout(header, [], body, is_axis), marks)
