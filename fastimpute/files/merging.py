"""Several files as one table: downloads that overlap, and loggers with other columns or clocks."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from fastimpute.files import limits
from fastimpute.files.offsets import local_times
from fastimpute.files.parsing.grid import quoted
from fastimpute.files.read_options import ReadOptions
from fastimpute.files.record import Field, Reading, Records, label_cells, sensor_names
from fastimpute.files.repeats import one_row_each, scans_of, settle_repeats, slots_of
from fastimpute.files.wording import counted, refusal
from fastimpute.messages import Message, Option

_AXES = {"M": "dates", "m": "times of day", "f": "positions", "i": "no dates or positions"}
_NUMBERS = ("integer", "floating", "empty")
_UNIT_MARKS = re.compile(r"(?i)deg|[][()°\s]")
_STAGGERED = 2 / 3  # of the rows, in more of which no channel of a scan is read


def merge(readings: list[Reading], options: ReadOptions) -> Reading:
    """The rows of all the files, in order along the axis, under the first file's axis columns."""
    first, paths = readings[0], [reading.paths[0] for reading in readings]
    names = [p.name if len({q.name for q in paths}) == len(paths) else str(p) for p in paths]
    _check_alike(readings, names)
    _share_names(readings, names)
    offsets = _share_zone(readings)
    layout = first.layout if all(r.layout == first.layout for r in readings) else "wide"
    table = _stacked([reading.table for reading in readings]).rename_axis(first.table.index.name)
    merged = Reading(table, paths, _fields([r.fields for r in readings]), layout, how=first.how)
    merged.groups, merged.offsets = first.groups, offsets
    merged.how["Files"] = f"{quoted(names)}, of which the first is described here"
    for name, reading in zip(names, readings, strict=True):
        merged.notes += [Message(f"{name}: ", note) for note in reading.notes]
        merged.cautions += [Message(f"{name}: ", note) for note in reading.cautions]
        merged.codes += reading.codes
        merged.positions += reading.positions * (layout == "across")
    if layout == "long":
        merged.records = _records([r.records for r in readings if r.records])
    if moved := [reading.moved for reading in readings if reading.moved is not None]:
        merged.moved = pd.concat(moved).groupby(level=0).first()
    if not merged.has_axis:
        merged.table = table.reset_index(drop=True)
        return merged
    files = np.repeat(names, [len(reading.table) for reading in readings])
    slots = slots_of(table.index, *(table[name] for name in merged.groups))
    table, dropped = settle_repeats(table, slots, options.repeats, lambda row: str(files[row]))
    for note in dropped:
        merged.caution(note)
    if repeats := len(slots) - slots.max() - 1:
        merged.notes.append(f"Merged {counted(repeats, 'row')} with another at the same stamp.")
    merged.replace_table(one_row_each(table, slots).sort_index(kind="stable"))
    if merged.groups:
        merged.table = merged.table.iloc[np.concatenate(merged.sites())]
    return merged


def share_scans(reading: Reading, seconds: float | None) -> None:
    """Bring the channels that a logger stamped one by one, or two loggers' clocks, into one row."""
    table = reading.table
    if (
        table.index.dtype.kind not in "Mm"
        or reading.groups
        or reading.layout == "across"
        or seconds == 0
    ):
        return
    if len(reading.paths) == 1 and seconds is None:
        shares = (table[name].count() / len(table) for name in reading.sensors)
        if reading.layout == "long" or any(share > _STAGGERED for share in shares):
            return
    rows, sensors = np.nonzero(table[reading.sensors].notna().to_numpy())
    moved, notes = scans_of(table.index[rows], sensors, seconds)
    if moved is not None:
        earlier, reading.moved = reading.moved, moved
        index = reading.rows_at(table.index)
        reading.table = one_row_each(table.set_axis(index), slots_of(index))
        if earlier is not None:
            onward = pd.Series(reading.rows_at(pd.Index(earlier)), earlier.index)
            reading.moved = onward.combine_first(moved)
        reading.caution(*notes)


def _check_alike(readings: list[Reading], names: list[str]) -> None:
    first = readings[0].table
    for name, other in zip(names[1:], (r.table for r in readings[1:]), strict=True):
        kinds = [_AXES[table.index.dtype.kind] for table in (first, other)]
        if kinds[0] != kinds[1]:
            raise ValueError(
                f"{names[0]} has {kinds[0]} and {name} has {kinds[1]}, so they make no one table."
            )
        if len({getattr(table.index, "tz", None) is None for table in (first, other)}) > 1:
            fact = f"Only one of {names[0]} and {name} has time zones. Pass "
            raise refusal(fact, Option("timezone", "ZONE"), ".")
        if not readings[0].has_axis and set(first) != set(other):
            fact = f"{names[0]} and {name} have other columns, and no dates or positions. "
            raise refusal(fact, Option("join"), " matches rows by an ID column.")


def _share_names(readings: list[Reading], files: list[str]) -> None:
    """A name keeps its first spelling, in any case or with underscores, and must keep its unit."""
    spellings: dict[str, str] = {}
    units: dict[str, tuple[str, str]] = {}
    for file, reading in zip(files, readings, strict=True):
        keys = {name: name.casefold().replace("_", " ") for name in reading.table if len(name) > 1}
        counts = Counter(keys.values())
        new = {n: spellings.setdefault(key, n) for n, key in keys.items() if counts[key] == 1}
        if reading.records is None:
            reading.table = reading.table.rename(columns=new)
            reading.fields = [f._replace(name=new.get(f.name, f.name)) for f in reading.fields]
        for name, unit in reading.units.items():
            first, earlier = units.setdefault(name, (unit, file))
            if name in reading.sensors and _UNIT_MARKS.sub("", first) != _UNIT_MARKS.sub("", unit):
                raise ValueError(
                    f"{name!r} is in {first} in {earlier}, and in {unit} in {file}. Convert one of "
                    "them, or rename it if it is another sensor."
                )


def _share_zone(readings: list[Reading]) -> pd.Series | None:
    """Put files with different offsets in UTC, and return the offsets."""
    zones = {str(getattr(reading.table.index, "tz", None)) for reading in readings}
    if len(zones) == 1 and all(reading.offsets is None for reading in readings):
        return None
    offsets = []
    for reading in readings:
        index = reading.table.index
        ahead = local_times(index, reading.offsets) - index.tz_convert(None)
        reading.table = reading.table.tz_convert("UTC")
        offsets.append(pd.Series(ahead // pd.Timedelta(minutes=1), reading.table.index))
        if records := reading.records:
            reading.records = records._replace(frame=records.frame.tz_convert("UTC"))
    return pd.concat(offsets)


def _stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """One under another. A column is a sensor if some file has its readings, and none has text."""
    names = list(dict.fromkeys(name for table in tables for name in table))
    shape = sum(map(len, tables)), len(names)
    limits.check_shape(*shape, limits.CELLS, "Together they have", "Split them by period.")
    read = {n for table in tables for n in sensor_names(table) if table[n].notna().any()}
    labels = [table.drop(columns=sensor_names(table)) for table in tables]
    texts = {
        n for own in labels for n in own if own[n].cat.categories.inferred_type not in _NUMBERS
    }
    kept = {name for own in labels for name in own} - (read - texts)
    plain = [
        table.assign(**{n: label_cells(own[n]) if n in kept else own[n].astype(float) for n in own})
        for table, own in zip(tables, labels, strict=True)
    ]
    stacked = pd.concat([table.dropna(axis=1, how="all") for table in plain]).reindex(columns=names)
    return stacked.assign(**{name: _as_category(stacked[name]) for name in kept})


def _as_category(cells: pd.Series) -> pd.Categorical:
    codes, labels = pd.factorize(cells)
    return pd.Categorical.from_codes(codes, pd.Index(labels.tolist()))


def _fields(files: list[list[Field]]) -> list[Field]:
    """The columns of all the files. If they split their dates differently, these get one."""
    fields = {item.name: item for item in files[0]}
    axes = [[item for item in own if item.part != "column"] for own in files]
    if len(axes[0]) > 1 and len({frozenset(item.part for item in own) for own in axes}) > 1:
        fields = {name: item for name, item in fields.items() if item not in axes[0]}
        fields = {"": Field("", "time", part="axis")} | fields
    for item in (item for own in files[1:] for item in own if item.part == "column"):
        fields.setdefault(item.name, item)
    height = max(len(item.units) for item in fields.values())
    return [item._replace(units=(*item.units, *[""] * height)[:height]) for item in fields.values()]


def _records(files: list[Records]) -> Records | None:
    if any((own.keys, own.values) != (files[0].keys, files[0].values) for own in files):
        return None
    frame = _stacked([own.frame for own in files])
    return files[0]._replace(frame=frame, fields=_fields([own.fields for own in files]))
