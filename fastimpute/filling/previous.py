"""Keep the fills that an earlier run published, so that only new gaps get new ones."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.filled import FilledTable
from fastimpute.files.marks import Mark
from fastimpute.files.output_tables import LONG_DETAILS, axis_fields
from fastimpute.files.pace import raw_ticks
from fastimpute.files.parsing.axis_columns import find_axis
from fastimpute.files.parsing.cells import text_of
from fastimpute.files.parsing.dates import in_zone
from fastimpute.files.parsing.raw_table import RawTable
from fastimpute.files.reading import about, read_file, read_list, sheets_titled
from fastimpute.files.record import Reading, numbers_of
from fastimpute.files.wording import counted, listed, quoted

_CELL = ["column", "value", *LONG_DETAILS]
_UNKNOWN_SOURCE = "previous"


def gaps_file(path: Path) -> Path:
    return path.with_stem(f"{path.stem}_gaps")


def _key(cell: Any) -> str:
    """A name as text. One that looks like a number may have been read as one."""
    try:
        return repr(float(cell))
    except (TypeError, ValueError):
        return text_of(cell)


def _keys(cells: Any) -> np.ndarray:
    codes, distinct = pd.factorize(cells)
    return np.array([*map(_key, distinct), ""], object)[codes]


def _placed(cells: pd.DataFrame, at: pd.Index, sites: pd.DataFrame, now: Reading) -> pd.DataFrame:
    """Give the cells their `row` and `column` in the new table, or -1 and None if it has none."""
    table = now.table
    if not now.has_axis:
        at = pd.Index(np.asarray(at, np.int64))
    has_zone = [getattr(index, "tz", None) is not None for index in (at, table.index)]
    if at.dtype.kind != table.index.dtype.kind or has_zone[0] != has_zone[1]:
        raise ValueError("Its dates or positions are not like those of the input.")

    def places(index: Any, frame: pd.DataFrame) -> pd.DataFrame:
        keys = [raw_ticks(index), *(_keys(frame[name]) for name in now.groups)]
        return pd.DataFrame(dict(enumerate(keys)))

    old = places(at, sites)
    new = places(table.index, table)
    found = old.assign(cell=range(len(old))).merge(new.assign(row=range(len(new))), "left")
    cells = cells.iloc[found["cell"]].assign(row=found["row"].fillna(-1).to_numpy(np.int64))
    names = dict(zip(_keys(table.columns), table.columns, strict=True))
    return cells.assign(column=list(map(names.get, _keys(cells["column"]))))


def _stamps(raw: RawTable, names: list[str], now: Reading) -> pd.Index:
    if not set(names) <= set(raw.body):
        raise ValueError(f"It is no output for this input, as it lacks {quoted(names)}.")
    if not now.has_axis:
        return pd.Index(raw.body[names[0]] - 1)
    raw.options = dataclasses.replace(raw.options, axis=names)
    found = find_axis(raw)
    zone = getattr(now.table.index, "tz", None)
    assert found is not None  # `find_axis` raises if a named axis is not found
    is_local = zone is not None and getattr(found.index, "tz", zone) is None
    return in_zone(found.index, zone) if is_local else found.index


def _from_gaps(raw: RawTable, now: Reading) -> pd.DataFrame:
    body = raw.body
    if not {*now.groups, "sensor", "value", "source"} <= set(body):
        raise ValueError("Its list of gaps lacks the site, the sensor, the value or the source.")
    cells = body.rename(columns={"sensor": "column"}).reindex(columns=_CELL)
    return _placed(cells, _stamps(raw, [body.columns[0]], now), body, now)


def _from_long_form(raw: RawTable, now: Reading) -> pd.DataFrame:
    body = raw.body = raw.body[~raw.body.iloc[:, -1].isin(["observed", "unfilled"])]
    if body.empty:
        return pd.DataFrame(columns=[*_CELL, "row"])
    at = _stamps(raw, [item.header for item in axis_fields(now)], now)
    records = now.records
    names = body.iloc[:, -5]
    value = body.iloc[:, -4]
    if records and set(records.keys) <= set(body):
        at, codes, sensors = records.locate(body.set_axis(at))
        at = now.rows_at(at)
        sensors = np.array(sensors, object)[codes]
        names = list(map(records.column, sensors, names))
        value = body[records.values[0]] if len(records.values) == 1 else value
    cells = body.iloc[:, -3:].set_axis(LONG_DETAILS, axis=1).assign(column=names, value=value)
    return _placed(cells, at, body, now)


def _from_table(path: Path, now: Reading) -> pd.DataFrame:
    """The fills of an output without sources: the values in which it differs from the input."""
    zone = getattr(getattr(now.table.index, "tz", None), "key", None)
    options = {"groups": now.groups or None, "missing": "none", "scan": 0, "timezone": zone}
    layout = now.layout.replace("long", "wide")
    old = read_file(path, layout=layout, axis=None if now.has_axis else "none", **options)
    values = np.column_stack([numbers_of(old.table[name]) for name in old.sensors])
    rows, columns = np.nonzero(~np.isnan(values))
    cells = pd.DataFrame({"column": np.array(old.sensors, object)[columns]})
    cells = cells.assign(value=values[rows, columns], lower=np.nan, upper=np.nan)
    with about([path]):
        cells = _placed(cells, old.table.index[rows], old.table.iloc[rows], now)
    cells = cells[(cells["row"] >= 0) & cells["column"].notna()].assign(source=_UNKNOWN_SOURCE)
    if cells.empty:
        raise ValueError(f"{path.name} has no cell in common with the input.")
    return cells[_at(now.table, cells) != cells["value"]]


def _at(table: pd.DataFrame, cells: pd.DataFrame) -> np.ndarray:
    rows = cells["row"].to_numpy(int)
    columns = table.columns.get_indexer(cells["column"])
    found = np.empty(len(cells), object)
    for j in np.unique(columns):
        found[columns == j] = table.iloc[rows[columns == j], j]
    return found


def published_fills(path: Path, now: Reading) -> pd.DataFrame:
    """The fills of a workbook, a long form, or a table with or without its list of gaps."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    titles = sheets_titled(path, "Gaps")
    raws = [read_list(path, title) for title in titles] or [read_list(path)]
    is_long = not titles and raws[0] and [n.split()[0] for n in raws[0].body][-3:] == LONG_DETAILS
    table = None if titles or is_long else _from_table(path, now)
    if table is not None:
        if not gaps_file(path).is_file():
            return table
        raws = [read_list(gaps_file(path))]
    with about([path]):
        parts = [(_from_long_form if is_long else _from_gaps)(raw, now) for raw in raws if raw]
    cells = pd.concat(parts) if parts else pd.DataFrame(columns=[*_CELL, "row"])
    cells = cells[cells["value"].notna() & (cells["source"] != "unfilled")].reset_index(drop=True)
    cells["value"] = _typed(cells, now)
    if table is not None:
        both = table.merge(cells, on=["row", "column"])
        if (both["value_x"] != both["value_y"]).any():
            raise ValueError(
                f"{gaps_file(path).name} is of another run than {path.name}. Delete it."
            )
    return cells


def _typed(cells: pd.DataFrame, now: Reading) -> np.ndarray:
    """Numbers as numbers, and labels as the new table has them."""
    values = cells["value"].to_numpy(object, copy=True)
    for name, rows in cells.groupby("column").indices.items():
        if name in now.sensors:
            values[rows] = values[rows].astype(float)
        elif name not in now.joined:
            labels = {_key(label): label for label in now.table[name].cat.categories}
            values[rows] = [labels.get(_key(cell), cell) for cell in values[rows]]
    return values


def keep_published(filled: FilledTable, cells: pd.DataFrame, name: str) -> FilledTable:
    """Put `cells`, the `published_fills` of the file `name`, in place of the new fills."""
    table = filled.reading.table
    result = filled.result
    is_known = (cells["row"] >= 0) & cells["column"].isin(filled.sensors.index)
    cells = cells[is_known]
    lost = int((~is_known).sum())
    is_read = _at(filled.marks, cells) == Mark.OBSERVED
    kept = cells[~is_read].copy()
    arrived = cells[is_read]
    notes = [f"Kept {counted(len(kept), 'fill')} as published in {name}."]
    if result.level and (bare := kept["source"] == _UNKNOWN_SOURCE).any():
        for side, wider in (("lower", np.fmin), ("upper", np.fmax)):
            new_bounds = _at(filled.frame(getattr(result, side)), kept).astype(float)
            kept[side] = kept[side].where(~bare, wider(new_bounds, kept["value"].astype(float)))
        notes.append(f"{name} has no bounds, so those of its fills are new, widened to hold them.")
    arrived = arrived[["row", *_CELL]].rename(columns={"value": "published"})
    arrived.insert(2, "reading", _at(table, arrived))
    if len(arrived):
        first = [f"{c!r} at {text_of(table.index[r])}" for r, c in arrived.iloc[:3, :2].to_numpy()]
        filled.reading.caution(
            f"Readings have since arrived for {counted(len(arrived), 'published fill')}, and "
            f"stand instead: {listed([*first, *[''] * (len(arrived) - len(first))], 3)}."
        )
    if lost:
        filled.reading.caution(
            f"{name} has {counted(lost, 'fill')} in rows or columns that the input lacks. "
            "These are not written."
        )
    return dataclasses.replace(
        filled,
        result=result.with_fills(kept),
        job_notes=[*filled.job_notes, *notes],
        arrived=arrived.infer_objects(),
    )
