"""Combine rows: several files into one table, repeated stamps, the channels of a scan, and joins.

Rows that stand for the same moment at the same site share a slot. A scan is one pass of a logger
over its channels, which it may stamp one by one.
"""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.pace import DAY, raw_ticks
from fastimpute.files.parsing.cells import text_of
from fastimpute.files.parsing.raw_table import Field
from fastimpute.files.read_options import MAX_CELLS, ReadOptions, check_shape
from fastimpute.files.record import Reading, label_cells, local_times, numbers_of, sensor_names
from fastimpute.files.wording import advice, counted, quoted, refusal
from fastimpute.messages import Message
from fastimpute.tables import words

_AXES = {"M": "dates", "m": "times of day", "f": "positions", "i": "no dates or positions"}
_NUMBERS = ("integer", "floating", "empty")
_UNIT_MARKS = re.compile(r"(?i)deg|[][()°\s]")
_STAGGERED = 2 / 3  # in a file of staggered scans, no sensor is read in a larger share of rows
_SCAN_SECONDS = 120  # the longest pause between the channels of a scan
_SCAN_SHARE = 0.25  # of the shortest interval at which a sensor is read


def merge(readings: list[Reading], options: ReadOptions) -> Reading:
    """The rows of all the files, in order along the axis, under the first file's axis columns."""
    first = readings[0]
    paths = [reading.paths[0] for reading in readings]
    names = [p.name if len({q.name for q in paths}) == len(paths) else str(p) for p in paths]
    _check_alike(readings, names)
    _share_names(readings, names)
    offsets = _share_zone(readings)
    layout = first.layout if all(r.layout == first.layout for r in readings) else "wide"
    table = _stacked([reading.table for reading in readings]).rename_axis(first.table.index.name)
    fields = _fields([reading.fields for reading in readings])
    merged = Reading(table, paths, fields, layout, first.corner, groups=first.groups, how=first.how)
    merged.offsets = offsets
    merged.how["Files"] = f"{quoted(names)}, of which the first is described here"
    for name, reading in zip(names, readings, strict=True):
        merged.add_notes_of(reading, name)
        merged.positions += reading.positions * (layout == "across")
    records = [reading.records for reading in readings if reading.records]
    if layout == "long" and len({(tuple(r.keys), tuple(r.values)) for r in records}) == 1:
        frame = _stacked([r.frame for r in records])
        fields = _fields([r.fields for r in records])
        merged.records = records[0]._replace(frame=frame, fields=fields)
    if moved := [reading.moved for reading in readings if reading.moved is not None]:
        merged.moved = pd.concat(moved).groupby(level=0).first()
    if not merged.has_axis:
        merged.table = table.reset_index(drop=True)
        return merged
    files = np.repeat(names, [len(reading.table) for reading in readings])
    slots = slots_of(table.index, *(table[name] for name in merged.groups))
    table, dropped = settle_repeats(table, slots, options.repeats, lambda row: str(files[row]))
    merged.caution(*dropped)
    if repeats := len(slots) - slots.max() - 1:
        merged.notes.append(f"Merged {counted(repeats, 'row')} with another at the same stamp.")
    merged.table = one_row_each(table, slots).sort_index(kind="stable")
    if merged.groups:
        merged.table = merged.table.iloc[np.concatenate(merged.sites())]
    return merged


def share_scans(reading: Reading, seconds: float | None) -> None:
    """Put the readings of one scan in one row, though their stamps differ by seconds."""
    table = reading.table
    is_timed = table.index.dtype.kind in "Mm"
    if not is_timed or reading.groups or reading.layout == "across" or seconds == 0:
        return
    if len(reading.paths) == 1 and seconds is None:
        shares = (table[name].count() / len(table) for name in reading.sensors)
        if reading.layout == "long" or any(share > _STAGGERED for share in shares):
            return
    rows, sensors = np.nonzero(table[reading.sensors].notna().to_numpy())
    moved, notes = scans_of(table.index[rows], sensors, seconds)
    if moved is not None:
        earlier = reading.moved
        reading.moved = moved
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
            fact = f"Only one of {names[0]} and {name} has time zones. "
            raise refusal(fact, advice("Pass {timezone:ZONE}."))
        if not readings[0].has_axis and set(first) != set(other):
            fact = f"{names[0]} and {name} have other columns, and no dates or positions. "
            raise refusal(fact, advice("{join} matches rows by an ID column."))


def _share_names(readings: list[Reading], files: list[str]) -> None:
    """Unify names that differ only in case or underscores, and refuse a change of unit."""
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
    """Stack the tables. A column is a sensor if some file has its readings, and none has text."""
    names = list(dict.fromkeys(name for table in tables for name in table))
    shape = sum(map(len, tables)), len(names)
    check_shape(*shape, MAX_CELLS, "Together they have", "Split them by period.")
    read = {n for table in tables for n in sensor_names(table) if table[n].notna().any()}
    labels = [table.drop(columns=sensor_names(table)) for table in tables]
    categories = [(name, part[name].cat.categories) for part in labels for name in part]
    texts = {name for name, found in categories if found.inferred_type not in _NUMBERS}
    kept = {name for name, _ in categories} - (read - texts)
    plain = []
    for table, part in zip(tables, labels, strict=True):
        cells = {n: label_cells(part[n]) if n in kept else part[n].astype(float) for n in part}
        plain.append(table.assign(**cells))
    stacked = pd.concat([table.dropna(axis=1, how="all") for table in plain]).reindex(columns=names)
    for name in kept:
        codes, found = pd.factorize(stacked[name])
        stacked[name] = pd.Categorical.from_codes(codes, pd.Index(found.tolist()))
    return stacked


def _fields(files: list[list[Field]]) -> list[Field]:
    """The columns of all the files. Dates that they split differently become one column."""
    fields = {item.name: item for item in files[0]}
    axes = [[item for item in file if item.is_axis] for file in files]
    if len(axes[0]) > 1 and len({frozenset(item.part for item in file) for file in axes}) > 1:
        fields = {name: item for name, item in fields.items() if item not in axes[0]}
        fields = {"": Field("", "time", part="axis")} | fields
    for item in (item for file in files[1:] for item in file if not item.is_axis):
        fields.setdefault(item.name, item)
    return list(fields.values())


def slots_of(*keys: Any) -> np.ndarray:
    """A number for each row, which the rows with equal keys share."""
    frame = pd.DataFrame({k: pd.factorize(key)[0] for k, key in enumerate(keys)})
    return np.asarray(frame.groupby(list(frame), sort=False).ngroup())


def one_row_each(table: pd.DataFrame, slots: np.ndarray) -> pd.DataFrame:
    """Merge the rows of each slot, which must not clash, where the first of them stood."""
    if (is_first := ~pd.Index(slots).duplicated()).all():
        return table
    return table.groupby(slots, sort=False).first().set_axis(table.index[is_first])


def settle_repeats(
    table: pd.DataFrame,
    slots: np.ndarray,
    keep: str | None,
    place: Callable[[int], str],
    hint: str = "",
    subject: Callable[[int, str], str] = lambda row, column: column,
) -> tuple[pd.DataFrame, list[str]]:
    """Refuse different readings in one slot, or blank all but the "first" or "last" to `keep`.

    `place` says where a row came from, for messages. Returns the table and any note.
    """
    rows = np.flatnonzero(pd.Index(slots).duplicated(keep=False))
    repeated = table.iloc[rows][sensor_names(table)]
    if repeated.empty:
        return table, []
    kept = repeated.groupby(slots[rows]).transform(keep or "first").to_numpy()
    loses = repeated.notna().to_numpy() & (repeated.to_numpy() != kept)
    if not loses.any():
        return table, []
    k, j = np.argwhere(loses)[0]
    row = rows[k]
    name = repeated.columns[j]
    stamp = table.index[rows[k]]
    other = np.argmax((slots == slots[row]) & (table[name] == kept[k, j]).to_numpy())
    first, second = sorted((int(row), int(other)))
    fact = (
        f"{text_of(stamp)} is repeated with different readings of {subject(row, name)!r}, at "
        f"{place(first)} and {place(second)}. "
    )
    if keep is None:
        is_night = isinstance(stamp, pd.Timestamp) and stamp.tz is None and 1 <= stamp.hour <= 3
        zone = advice("If clocks went back then, pass {timezone:Europe/Paris} or such. ")
        choice = advice("To keep one, pass {repeats:first} or {repeats:last}.")
        raise refusal(fact, zone if is_night else "", choice, hint)
    blank = pd.DataFrame(False, range(len(table)), table.columns)
    blank.loc[rows, repeated.columns] = loses
    # The flags of a reading that is left out must not pass to the one that is kept.
    blank.loc[rows[loses.any(axis=1)], table.columns.difference(repeated.columns)] = True
    left = counted(int(loses.sum()), "reading")
    note = f"{fact}The {keep} counts, which leaves out {left} in all."
    return table.mask(blank.to_numpy()), [note]


def scans_of(
    stamps: pd.Index, sensors: np.ndarray, seconds: float | None
) -> tuple[pd.Series | None, list[str]]:
    """The row's stamp for each stamp of a scan, given the stamp and the sensor of every reading.

    A scan is readings of different sensors that follow one another within `seconds`.
    """
    if stamps.dtype.kind not in "Mm" or stamps.empty or seconds == 0:
        return None, []
    rows, distinct = pd.factorize(stamps, sort=True)
    at = np.asarray((distinct - distinct[0]) / pd.Timedelta(seconds=1))
    width = int(sensors.max()) + 1
    sensors, rows = np.divmod(np.sort(pd.unique(sensors * len(at) + rows)), len(at))
    if seconds is None:
        is_next = sensors[1:] == sensors[:-1]
        intervals = pd.Series(np.diff(at[rows])[is_next])
        usual = intervals.groupby(sensors[1:][is_next]).transform("median")
        seconds = min(_SCAN_SHARE * usual.min(), _SCAN_SECONDS)
        is_steady = ((intervals - usual).abs() <= seconds).mean() >= 0.25
        if not is_steady:  # read by hand
            return None, []
    begins = np.append(True, np.diff(at) > seconds)
    scans = np.cumsum(begins)
    twice = scans[rows][pd.Index(scans[rows] * width + sensors).duplicated()]
    scans = np.cumsum(begins | np.isin(scans, twice)) - 1
    is_shared = np.bincount(scans)[scans] > 1
    # Two readings may fall close by chance, but a scan takes in most readings of a sensor.
    if not (pd.Series(is_shared[rows]).groupby(sensors).mean() > 0.5).any():
        return None, []
    # A row has the stamp of its first reading, or of one on a whole minute.
    order = np.lexsort((distinct.as_unit("ms").asi8 % 60_000 != 0, scans))
    leads = order[np.flatnonzero(np.append(True, np.diff(scans)))][scans]
    fact = f"Readings up to {np.abs(at - at[leads]).max():g} s apart share a row, as one scan. "
    note = Message(fact, advice("{scan} keeps their own stamps.", scan=0))
    return pd.Series(distinct[leads], distinct), [note]


def align(second: pd.DataFrame, table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The columns of `second` at the rows of `table`, numbered from 0, and how they matched."""
    index = table.index
    listed = second.reset_index(drop=second.index.dtype.kind == "i")
    if index.dtype.kind == "i":
        return _by_identifier(listed, table)
    if index.dtype.kind == "f" and (layers := _by_layer(listed, index.to_numpy())) is not None:
        return layers, "by layer"
    if second.index.dtype.kind != index.dtype.kind:
        what = "positions, or layers from and to" if index.dtype.kind == "f" else "dates"
        raise ValueError(f"It needs {what}, like the file it is joined to, and none were found.")
    if (getattr(index, "tz", None) is None) != (getattr(second.index, "tz", None) is None):
        raise refusal(advice("Only one of the two files has time zones. Pass {timezone:ZONE}."))
    second = second.groupby(level=0, observed=True).first()
    if isinstance(index, pd.DatetimeIndex) and _is_daily(second.index):
        days = second.set_axis(second.index.tz_localize(None))
        return days.reindex(index.tz_localize(None).normalize()).reset_index(drop=True), "by date"
    at = raw_ticks(index)
    known = raw_ticks(second.index)
    columns = {name: _between(at, known, column) for name, column in second.items()}
    how = "exactly" if np.isin(at, known).all() else "interpolated between neighbouring rows"
    return pd.DataFrame(columns), how


def _is_daily(index: Any) -> bool:
    wall = raw_ticks(index.tz_localize(None))
    return len(wall) > 1 and not (wall % DAY).any() and np.median(np.diff(wall)) == DAY


def _between(at: np.ndarray, known: np.ndarray, column: pd.Series) -> Any:
    """The column's values `at` other coordinates. A label holds until the next one.

    Numbers are interpolated, but never across a gap: that is for the imputer, which marks fills.
    """
    before = np.searchsorted(known, at, side="right") - 1
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.take(before, allow_fill=True)
    values = numbers_of(column)
    after = np.minimum(before + 1, len(known) - 1)
    usual = np.median(np.diff(known)) if len(known) > 1 else 0
    is_near = (before >= 0) & (at < known[after]) & (known[after] - known[before] <= 1.5 * usual)
    between = np.where(is_near, np.interp(at, known, values), np.nan)
    return np.where(known[before] == at, values[before], between)


def _by_layer(second: pd.DataFrame, at: np.ndarray) -> pd.DataFrame | None:
    """Rows such as "from, to, rock". A position on a boundary belongs to the layer it begins."""
    numeric = [name for name, dtype in second.dtypes.items() if dtype.kind == "f"]
    tops = [name for name in numeric if name in words.TOP]
    bottoms = [name for name in numeric if name in words.BOTTOM and name not in tops[:1]]
    if not tops and not bottoms and len(numeric) > 1 and len(second) > 1:
        first, other = (second[name].to_numpy() for name in numeric[:2])
        if (first[1:] == other[:-1]).all():
            tops = numeric[:1]
            bottoms = numeric[1:]
    if not (edges := tops[:1] + bottoms[:1]):
        return None
    if second[edges].isna().any(axis=None):
        raise ValueError(f"A layer has no value in {' or '.join(map(repr, edges))}. Give it one.")
    second = second.sort_values(edges[0])
    low = second[edges].min(axis=1).to_numpy()
    high = second[edges].max(axis=1).to_numpy()
    if not bottoms:
        high = np.append(low[1:], np.inf)
    elif not tops:
        low = np.append(-np.inf, high[:-1])
    if (overlap := low[1:] < high[:-1] - 1e-9).any():
        raise ValueError(f"Two layers overlap at {low[1:][overlap][0]:g}. Correct their ends.")
    layer = np.searchsorted(low, at, side="right") - 1
    layer[at > high[layer]] = -1
    return second.drop(columns=edges).reset_index(drop=True).reindex(layer).reset_index(drop=True)


def _by_identifier(second: pd.DataFrame, table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    for name in second:
        if name in table and table[name].dtype.kind != "f":
            keyed = second.dropna(subset=name)
            keys = pd.Index([text_of(key) for key in keyed[name]])
            if keys.is_unique:
                rows = keyed.drop(columns=name).set_axis(keys)
                wanted = [text_of(key) for key in table[name]]
                return rows.reindex(wanted).reset_index(drop=True), f"by {name!r}"
    raise ValueError(
        "The file it is joined to has no dates or positions, so the two need an ID column of the "
        "same name, with each ID once in this one."
    )
