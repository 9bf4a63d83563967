"""Keep what an earlier run published: its history, its fills with all their marks, its totals."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.engine.review import FLAGGED, OUTSIDE_LIMITS, REJECTED
from fastimpute.engine.totals import Totals, periods_of
from fastimpute.files.combining import merge
from fastimpute.files.filled import FilledTable
from fastimpute.files.formats import read_raw
from fastimpute.files.marks import Mark
from fastimpute.files.output_tables import LONG_DETAILS, axis_fields, cells_at
from fastimpute.files.pace import raw_ticks
from fastimpute.files.parsing.axis_columns import find_axis
from fastimpute.files.parsing.cells import text_of
from fastimpute.files.parsing.dates import in_zone
from fastimpute.files.parsing.raw_table import Field, RawTable
from fastimpute.files.read_options import ReadOptions
from fastimpute.files.reading import about, read_list, sheets_titled
from fastimpute.files.record import Reading, numbers_of
from fastimpute.files.shaping import shape_table
from fastimpute.files.wording import counted, listed, quoted
from fastimpute.tables.normal import normal_quantile
from fastimpute.tables.words import RISE

_CELL = ["row", "column", "value", *LONG_DETAILS]
_UNKNOWN_SOURCE = "previous"
_DIGITS_KEPT = 1e-13  # a spreadsheet that saves the output again keeps 15 digits


def _number(cell: Any) -> Any:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return cell


def _keys(cells: Any) -> np.ndarray:
    """Names as text. One that looks like a number may have been read as one."""
    codes, distinct = pd.factorize(np.asarray(cells))
    return np.array([*(text_of(_number(cell)) for cell in distinct), ""], object)[codes]


def _spelled(cells: Any, names: Any) -> np.ndarray:
    """The cells, each as the one of `names` that it stands for, if there is one."""
    known = dict(zip(_keys(names), names, strict=True)) | {name: name for name in names}
    codes, distinct = pd.factorize(np.asarray(cells, object))
    pairs = zip(distinct, _keys(distinct), strict=True)
    return np.array([*(known.get(c, known.get(key, c)) for c, key in pairs), None], object)[codes]


def _typed(cells: pd.Series, like: pd.Series | None) -> pd.Series:
    """Numbers as numbers, and labels as the column of the new table has them."""
    if like is not None and isinstance(like.dtype, pd.CategoricalDtype):
        return pd.Series(_spelled(cells, like.cat.categories), cells.index).astype("category")
    return cells if cells.dtype.kind == "f" else cells.astype(object).map(_number).infer_objects()


def _new_names(old: list[str], now: Reading) -> dict[str, str]:
    """Names that a format or an earlier release spelled otherwise, from the same header cells."""

    def words(text: str) -> set[str]:
        return set(re.findall(r"[^\W_]+", re.sub(r" \(\d+\)$", "", text.casefold())))

    new = [item for item in now.fields if item.name in now.sensors and item.name not in old]
    old = [name for name in old if name not in now.table]
    pairs = list(zip(old, new, strict=False))
    is_same = len(old) == len(new) and all(
        words(name) <= words(" ".join(map(text_of, (item.name, *item.units, *item.above))))
        for name, item in pairs
    )
    return {name: item.name for name, item in pairs} if is_same else {}


def _places(at: pd.Index, sites: pd.DataFrame, now: Reading) -> pd.MultiIndex:
    """A key for each row, from its stamp and its site."""
    index = now.table.index
    at = at if now.has_axis else pd.Index(np.asarray(at, np.int64))
    has_zone = [getattr(stamps, "tz", None) is not None for stamps in (at, index)]
    if at.dtype.kind != index.dtype.kind or has_zone[0] != has_zone[1]:
        raise ValueError("Its dates or positions are not like those of the input.")
    if not set(now.groups) <= set(sites):
        raise ValueError(f"It is no output for this input, as it lacks {quoted(now.groups)}.")
    return pd.MultiIndex.from_arrays([raw_ticks(at), *(_keys(sites[n]) for n in now.groups)])


def _rows_in(table: pd.DataFrame, at: pd.Index, sites: pd.DataFrame, now: Reading) -> np.ndarray:
    """The first row of `table` with each stamp and site, or -1."""
    places = _places(table.index, table, now)
    firsts = np.flatnonzero(~places.duplicated())
    return np.append(firsts, -1)[places[firsts].get_indexer(_places(at, sites, now))]


def _stamps(raw: RawTable, names: list[str], now: Reading) -> pd.Index:
    if not set(names) <= set(raw.body):
        raise ValueError(f"It is no output for this input, as it lacks {quoted(names)}.")
    if not now.has_axis:
        return pd.Index(raw.body[names[0]] - 1)
    found = find_axis(dataclasses.replace(raw, options=ReadOptions(axis=names)))
    zone = getattr(now.table.index, "tz", None)
    assert found is not None  # `find_axis` raises if a named axis is not found
    if zone is None or found.index.dtype.kind != "M":
        return found.index
    return found.index.tz_convert(zone) if found.index.tz else in_zone(found.index, zone)


def _at(table: pd.DataFrame, cells: pd.DataFrame) -> np.ndarray:
    return cells_at(table, cells["row"].to_numpy(int), table.columns.get_indexer(cells["column"]))


def _differ(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    return ~np.isclose(old, new, _DIGITS_KEPT, 0, equal_nan=True)


def _caution(
    reading: Reading, fact: str, noun: str, cells: pd.DataFrame, stamps: pd.Index | None = None
) -> None:
    """Say a `fact` of some published `cells`, if there are any, and name the first."""
    stamps = reading.table.index if stamps is None else stamps
    first = [f"{c!r} at {text_of(stamps[r])}" for r, c in cells[["row", "column"]][:3].to_numpy()]
    if first:
        some = listed([*first, *[""] * (len(cells) - len(first))], 3)
        reading.caution(f"{fact.format(counted(len(cells), f'published {noun}'))}: {some}.")


class Previous:
    """An earlier output in any format and layout, read to match the new input.

    `old` is its table, less the `cells` that were filled. Of a table that `is_bare` of sources,
    those cannot be told from the readings. `names` has the columns that are now named otherwise.
    """

    old: Reading
    cells: pd.DataFrame
    names: dict[str, str]
    is_bare: bool

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise FileNotFoundError(f"There is no file {path}.")
        self.path = path

    def _lists(self, title: str) -> list[RawTable] | None:
        """A list of the output, from its sheets or the file beside it; None if it has none."""
        beside = self.path.with_stem(f"{self.path.stem}_{title.lower()}")
        if titles := sheets_titled(self.path, title):
            return [raw for title in titles if (raw := read_list(self.path, title))]
        return [raw for raw in [read_list(beside)] if raw] if beside.is_file() else None

    def _named(self, cells: pd.Series, columns: pd.Index) -> np.ndarray:
        return _spelled(cells.astype(object).replace(self.names), columns)

    def _from_long_form(self, raw: RawTable, now: Reading) -> pd.DataFrame:
        """Set `old`, and return the cells."""
        body, records = raw.body, now.records
        axis = [item.header for item in axis_fields(now)]
        at = _stamps(raw, axis, now)
        names, value = body.iloc[:, -5], body.iloc[:, -4]
        if records and set(records.keys) <= set(body):
            measures = records.values if len(records.values) == 1 else list(body)[-5:-3]
            value = body[measures[-1]]
            raw.options = dataclasses.replace(raw.options, long=records.keys + measures, axis=axis)
            raw.fields, raw.body = raw.fields[:-3], body.iloc[:, :-3].copy()
            self.old = shape_table(raw, self.path)
            at, codes, sensors = records.locate(body.set_axis(at))
            at = self.old.rows_at(at)
            names = pd.Series(map(records.column, np.array(sensors)[codes], names), body.index)
        else:
            rows = _places(at, body, now).factorize()[0]
            firsts = np.unique(rows, return_index=True)[1]
            columns = {n: body[n].iloc[firsts] for n in body.iloc[:, :-5] if n in now.table}
            names = pd.Series(_spelled(names, now.table.columns), body.index)
            for name, part in value.set_axis(rows).groupby(names.to_numpy(), sort=False):
                columns[text_of(name)] = part.groupby(level=0).first().reindex(range(len(firsts)))
            table = pd.DataFrame({n: _typed(c, now.table.get(n)).array for n, c in columns.items()})
            order = [*now.table.columns.intersection(table.columns), *table]
            self.old = dataclasses.replace(now, fields=[Field(n, n) for n in dict.fromkeys(order)])
            self.old.table = table.set_axis(at[firsts])
        cells = body.iloc[:, -3:].set_axis(LONG_DETAILS, axis=1).assign(column=names, value=value)
        return cells.assign(row=_rows_in(self.old.table, at, body, now))

    def _from_gaps(self, raw: RawTable, now: Reading) -> pd.DataFrame:
        body = raw.body
        if not {"sensor", "value", "source"} <= set(body):
            raise ValueError("Its list of gaps lacks the sensor, the value or the source.")
        cells = body.loc[:, "sensor":].rename(columns={"sensor": "column"})
        for name in cells.columns.intersection(["weak", "extrapolated"]):
            cells[name] = cells[name].astype(str).str.lower().isin(["true", "1", "1.0"])
        at = _stamps(raw, [body.columns[0]], now)
        return cells.assign(row=_rows_in(self.old.table, at, body, now))

    def _read(self, now: Reading, given: ReadOptions) -> None:
        gaps, raw = self._lists("Gaps"), read_list(self.path)
        stated = {name: getattr(given, name) for name in ("detection_limit", "timezone", "groups")}
        options = ReadOptions(missing="none", sensors=given.sensors, labels=given.labels, **stated)
        with about([self.path]):
            if raw and [name.split()[0] for name in raw.body][-3:] == LONG_DETAILS:
                raw.options = dataclasses.replace(options, scan=given.scan)
                parts = [self._from_long_form(raw, now)]
            else:
                axis = (given.axis if now.layout == "wide" else None) if now.has_axis else "none"
                layout = now.layout.replace("long", "wide")
                raw = read_raw(self.path, dataclasses.replace(options, axis=axis, layout=layout))
                raw.is_one_of_several = True
                self.old = shape_table(raw, self.path)
                parts = []
            self.is_bare = gaps is None and not parts
            is_long = bool(parts)
            parts = [self._from_gaps(raw, now) for raw in gaps or ()] or parts
            self.names = _new_names(self.old.sensors, now) if now.layout == "wide" else {}
            table = self.old.table = self.old.table.rename(columns=self.names)
            rows = _rows_in(table, table.index, table, now)
        cells = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=_CELL)
        cells = cells[cells["value"].notna() & ~cells["source"].isin(["observed", "unfilled"])]
        cells = cells.reindex(columns=cells.columns.union(_CELL, sort=False))
        cells["column"] = self._named(cells["column"], table.columns)
        if is_long:  # which has no rows for the fills between a slower sensor's readings
            cells = cells[(cells["row"] >= 0) & pd.notna(_at(table, cells))]
        self.cells = cells = cells.astype({"value": object})
        for name, part in cells.groupby("column"):
            values = _typed(part["value"], now.table.get(name))
            is_same = name in table and (part["row"] >= 0).all()
            if is_same and table[name].dtype.kind == values.dtype.kind == "f":
                is_same = not _differ(_at(table, part).astype(float), values.to_numpy()).any()
            if not is_same:
                raise ValueError(
                    f"The list of gaps of {self.path.name} is of another run, or the fills of "
                    f"{name!r} were edited. Use the output as it was written, or its table alone."
                )
            cells.loc[part.index, "value"] = values.astype(object)
            table[name] = table[name].mask(np.isin(rows, part["row"]))

    def with_history(self, now: Reading, options: ReadOptions) -> Reading:
        """The input, after the published readings that come before it: the rows before each
        site's first, and along a profile the epochs that it lacks."""
        self._read(now, options)
        old, table = self.old, self.old.table
        if not now.has_axis:
            return now
        ticks, first = raw_ticks(table.index), raw_ticks(now.table.index).min()
        if now.groups:
            sites = _places(now.table.index, now.table, now).to_frame(False)
            firsts = sites.groupby(list(sites)[1:])[0].min()
            sites = _places(table.index, table, now).droplevel(0)
            first = firsts.reindex(sites, fill_value=first).to_numpy()
        history = table[ticks < first]
        if table.index.dtype.kind == "f" and set(old.sensors).isdisjoint(now.sensors):
            history = table
        elif set(old.sensors).isdisjoint(now.table):
            raise ValueError(f"{self.path.name} has no sensor in common with the input.")
        if history.empty:
            return now
        earlier = dataclasses.replace(old, paths=[self.path], notes=[], cautions=[], codes=[])
        earlier.table = history
        if old.records and now.records:
            frame = old.records.frame[old.records.frame.index < now.records.frame.index.min()]
            earlier.records = old.records._replace(frame=frame)
        whole = merge([earlier, now], options)
        fields = {item.name: item for item in old.fields if item.name in table}
        fields |= {item.name: item for item in now.fields if not item.is_axis}
        whole.fields = list(fields.values())  # in the published order, under the input's header
        for place, item in enumerate(now.fields):
            if item.is_axis:
                whole.fields.insert(place, item)
        whole.paths, whole.how, whole.summed = now.paths, now.how, now.summed
        whole.added = None if now.added is None else np.zeros(len(whole.table), bool)
        whole.notes.append(f"{self.path.name} gives {counted(len(history), 'row')} of history.")
        if self.is_bare:
            whole.caution(f"{self.path.name} has no sources, so its history counts as readings.")
        return whole

    def _changes(self, filled: FilledTable, rows: np.ndarray) -> pd.DataFrame:
        """The published numbers that are neither listed as fills nor the same in the input."""
        old, table, parts = self.old.table, filled.reading.table, []
        for name in (name for name in filled.numeric if name in old):
            was, now = numbers_of(old[name]), numbers_of(table[name])[rows]
            edited = (rows >= 0) & ~np.isnan(was) & _differ(was, now)
            parts.append(pd.DataFrame({"row": rows[edited], "column": name, "value": was[edited]}))
        changes = pd.concat(parts or [self.cells[:0]]).reindex(columns=_CELL)
        return changes.assign(source=_UNKNOWN_SOURCE if self.is_bare else "observed")

    def keep(self, filled: FilledTable, period: Any) -> FilledTable:
        """Put the published fills, and any totals for this `period`, in place of the new ones."""
        reading, result, name = filled.reading, filled.result, self.path.name
        table, old = reading.table, self.old.table
        rows = _rows_in(table, old.index, old, reading)
        cells = self.cells.assign(row=rows[self.cells["row"].to_numpy(int)])
        changes = self._changes(filled, rows)
        cells, edited = (changes, changes[:0]) if self.is_bare else (cells, changes)
        is_known = (cells["row"] >= 0) & cells["column"].isin(filled.sensors.index)
        dropped = (rows < 0)[:, None] | ~old.columns.isin(table.columns)
        lost = int((~is_known).sum() + (dropped & old.notna())[self.old.sensors].sum().sum())
        cells = cells[is_known]
        is_read = _at(filled.marks, cells) == Mark.OBSERVED
        kept, arrived = cells[~is_read].copy(), cells[is_read]
        notes = [f"Kept {counted(len(kept), 'fill')} as published in {name}."]
        if result.level:
            bare = kept["lower"].isna() & kept["column"].isin(filled.numeric)
            for side, wider in (("lower", np.fmin), ("upper", np.fmax)) if bare.any() else ():
                bounds = _at(filled.frame(getattr(result, side)), kept[bare]).astype(float)
                kept.loc[bare, side] = wider(bounds, kept["value"][bare].astype(float))
                notes.append(f"{name} has no bounds, so its fills get new ones that hold them.")
            errors = (kept["upper"] - kept["lower"]) / (2 * normal_quantile(result.level))
            kept["expected_error"] = kept.get("expected_error", errors)
        what = "value" if self.is_bare else "fill"
        _caution(reading, "Readings have since arrived for {}, and stand instead", what, arrived)
        _caution(reading, "The input has changed or lost {}, and counts instead", "reading", edited)
        if lost:
            reading.caution(
                f"{name} has {counted(lost, 'value')} in rows or columns that the input lacks. "
                "These are not written."
            )
        changed = pd.concat([arrived[_CELL], edited]).rename(columns={"value": "published"})
        changed.insert(2, "reading", _at(table, changed))
        filled = dataclasses.replace(
            filled,
            result=result.with_fills(kept),
            job_notes=[*filled.job_notes, *notes],
            arrived=changed.infer_objects(),
        )
        if period is not None and reading.has_axis and (lists := self._lists("Totals")):
            with about([self.path]):
                body = pd.concat([raw.body for raw in lists])
                body["sensor"] = self._named(body["sensor"], table.columns)
                raw = dataclasses.replace(lists[0], body=body)
                filled.kept_totals = period, _keep_totals(filled, period, raw, rows, changed)
        return filled


def _keep_totals(
    filled: FilledTable, period: Any, raw: RawTable, rows: np.ndarray, changed: pd.DataFrame
) -> Totals:
    """The published total of each period that has only the published `rows`, none `changed`."""
    totals, reading = filled.aggregate(period), filled.reading
    table, index, names = reading.table, totals.value.index, totals.value.columns
    starts = index.get_level_values(-1)
    periods = index.to_frame().set_axis(starts)
    period_of = np.empty(len(table), np.int64)
    for site in filled.places.sites.values():
        labels, within = periods_of(table.index[site], period)
        period_of[site] = _rows_in(periods, labels[within], table.iloc[site], reading)
    body = raw.body
    stamps = _stamps(raw, [body.columns[len(reading.groups)]], reading)
    at = _rows_in(periods, stamps, body, reading)
    if at.min() < 0 or not np.isin(period_of[rows[rows >= 0]], at).all():
        filled.job_notes.append("The published totals are of other periods, so all are new.")
        return totals
    columns = names.get_indexer(body["sensor"])
    is_alike = (columns >= 0) & (body["statistic"] == totals.how.to_numpy()[columns])
    if unlike := quoted(body["sensor"][(columns >= 0) & ~is_alike].unique()):
        reading.caution(f"Restated the totals of {unlike} by another statistic. See --instruments.")
    parts = ("value", "lower", "upper", "filled")
    old = np.full((len(parts), *totals.value.shape), np.nan)
    old[:, at[is_alike], columns[is_alike]] = body[is_alike].reindex(columns=parts).T.astype(float)

    def holding(cells: pd.DataFrame) -> np.ndarray:
        cells, found = cells[cells["column"].isin(names)], np.zeros(totals.value.shape, bool)
        found[period_of[cells["row"].to_numpy(int)], names.get_indexer(cells["column"])] = True
        return found

    ruled = filled.faults[filled.faults["fault"].isin((REJECTED, OUTSIDE_LIMITS, FLAGGED))]
    ruled = ruled.rename(columns={"sensor": "column", "rows": "row"}).explode("row")
    is_closed = ~np.isnan(old[0])
    is_closed[np.delete(period_of, rows[rows >= 0])] = False
    value = totals.value.to_numpy()
    has_moved = is_closed & ~np.isclose(old[0], value, 1e-9)
    # A counter's rises must add up to its readings, whatever was published.
    is_new = holding(changed) | (has_moved & (totals.how == RISE).to_numpy())
    is_kept = is_closed & ~is_new & ~(holding(ruled) & _differ(old[3], totals.filled.to_numpy()))
    is_doubtful = has_moved & is_kept & ~((old[1] <= value) & (value <= old[2]))
    doubt = "Kept {} whose bounds a new fill would leave"
    for fact, marked in (("Restated {}", has_moved & ~is_kept), (doubt, is_doubtful)):
        places, columns = marked.nonzero()
        cells = pd.DataFrame({"row": places, "column": names[columns]})
        _caution(reading, fact, "total", cells, starts)
    kept = {
        part: frame.mask(is_kept & ~np.isnan(numbers), numbers)
        for part, numbers in zip(parts, old, strict=True)
        if (frame := getattr(totals, part)) is not None
    }
    return dataclasses.replace(totals, **kept)
