"""From a raw table to a typed, indexed one with a column per sensor.

A file is wide (a column per sensor already), across (positions or dates along the top, and a series
in each row) or long (a reading in each row).
"""

import dataclasses
import itertools
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from fastimpute.files.combining import one_row_each, scans_of, settle_repeats, slots_of
from fastimpute.files.pace import DAY, far_rows, ticks_of
from fastimpute.files.parsing.axis_columns import FoundAxis, find_axis, repeats_of_axis
from fastimpute.files.parsing.cells import CellType, kind_of, position_of, positions_of, text_of
from fastimpute.files.parsing.column_types import as_labels, type_columns
from fastimpute.files.parsing.dates import in_zone, read_dates, stamp_kind
from fastimpute.files.parsing.header import NO_ROWS
from fastimpute.files.parsing.raw_table import RawTable, keep_readings, place, unique_names
from fastimpute.files.read_options import MAX_SPREAD_CELLS, check_shape
from fastimpute.files.record import Field, LongRows, Reading, sensor_names
from fastimpute.files.roles import flags_in, settle_codes
from fastimpute.files.wording import advice, counted, quoted, refusal
from fastimpute.messages import Option
from fastimpute.tables import words
from fastimpute.tables.order import FEWEST_IN_FIELD


def shape_table(raw: RawTable, path: Path) -> Reading:
    keep_readings(raw)
    columns_of_file = raw.fields
    lead = _label_columns(raw)
    across = _axis_across(raw, lead)
    if turned := across is not None:
        raw = _transposed(raw, lead, str(across.name))
    axis = FoundAxis(across, {}) if turned else find_axis(raw)
    parts = axis.parts if axis else {}
    groups = raw.named("groups")
    labels = [*repeats_of_axis(raw, parts), *groups]
    table = type_columns(raw, [name for name in raw.body if name not in parts], labels)
    table = _indexed(table, axis, raw)
    fields = [field._replace(part=parts.get(field.name, field.part)) for field in raw.fields]
    reading = Reading(table, [path], fields, offsets=raw.offsets, groups=groups, **vars(raw.log))
    if turned:
        reading.layout = "across"
        reading.corner = columns_of_file[:lead] or fields[:1]
        headers = zip(columns_of_file[lead:], table.index, strict=True)
        reading.positions = [item._replace(name=at) for item, at in headers]
    elif any(field.part == "axis" and not text_of(field.header) for field in fields):
        table.index.name = None
    if not axis and (raw.options.long or raw.options.layout == "long"):
        fact = "A long table needs a time or a position in each row. "
        raise refusal(fact, advice("Pass {axis:COLUMN}."))
    if axis and not turned and not groups:
        if isinstance(table.index, pd.DatetimeIndex):
            _mention_stray_dates(table.index, raw)
        if records := _long_records(table, fields, raw):
            _spread_out(reading, records, raw)
    settle_codes(reading, raw)
    if axis and not reading.records:
        _check_repeats(reading, raw)
    source = "the header" if turned else "chainages" if axis else "none"
    reading.how["Axis"] = quoted(parts) or source
    return reading


def _indexed(table: pd.DataFrame, axis: FoundAxis | None, raw: RawTable) -> pd.DataFrame:
    """Set the index. Rows without a stamp, a label or a reading are dropped."""
    is_void = np.zeros(len(table), bool)
    if axis:
        table.index = axis.index
        is_void = axis.index.isna()
        if (lost := table[is_void][sensor_names(table)].notna().any(axis=1)).any():
            what = "position" if axis.index.dtype.kind == "f" else "valid date or time"
            where = place(raw.body[is_void], np.argmax(lost))
            raise refusal(
                f"There are readings but no {what} in {quoted(axis.parts)} at {where}. ",
                advice("Give it one or delete it; if the rows have no order, pass {axis:none}."),
            )
    elif len(sensor_names(table)) < table.shape[1]:
        is_void = table.isna().all(axis=1).to_numpy()
    if is_void.any():
        table = table[~is_void].copy() if axis else table[~is_void].reset_index(drop=True)
        raw.body = raw.body[~is_void]
    if len(table) == 0:
        raise ValueError(NO_ROWS)
    if raw.options.timezone:
        if not isinstance(table.index, pd.DatetimeIndex):
            raise refusal(Option("timezone"), " needs dates on the axis, and none were found.")
        table.index = in_zone(table.index, raw.options.timezone)
    return table


def _mention_stray_dates(index: pd.DatetimeIndex, raw: RawTable) -> None:
    """Note the dates that lie far from those around them, as after a slip or a clock's reset."""
    days = ticks_of(index) / DAY
    steps = np.diff(days)
    is_stray = far_rows(index)
    if min((steps < 0).sum(), (steps > 0).sum()) <= max(len(steps) / 10, 1):
        jumps = np.flatnonzero(abs(steps) > 20)
        out, back = jumps[:-1], jumps[1:]
        away = np.minimum(abs(steps[out]), abs(steps[back]))
        room = abs(days[back + 1] - days[out])
        returns = (away > 4 * room) & (abs(days[back] - days[out + 1]) <= room)
        for first, last in zip(out[returns], back[returns], strict=True):
            is_stray[first + 1 : last + 1] = True
    if len(strays := np.flatnonzero(is_stray)):
        raw.log.caution(
            f"Check {counted(len(strays), 'date')} far from the other rows, first "
            f"{text_of(index[strays[0]])} at {place(raw.body, strays[0])}. Dates are used as "
            "written, so a mistyped one moves its readings."
        )


def _check_repeats(reading: Reading, raw: RawTable) -> None:
    """Rows that repeat a stamp stay as they are, if their readings agree."""
    table = reading.table
    if reading.groups and (unnamed := table[reading.groups].isna().any(axis=1).to_numpy()).any():
        where = place(raw.body, np.argmax(unnamed))
        raise ValueError(f"There is no site in {quoted(reading.groups)} at {where}. Give it one.")
    if table.index.is_monotonic_increasing and table.index.is_unique:
        return
    hint = advice(
        " If the rows are of several sites, pass {groups:COLUMN}. If each row is one sensor's "
        "reading, pass {long:SENSOR,VALUE}; if the rows have no order, {axis:none}."
    )
    slots = slots_of(table.index, *(table[name] for name in reading.groups))
    table, dropped = settle_repeats(
        table, slots, raw.options.repeats, partial(place, raw.body), hint
    )
    if dropped:
        reading.caution(*dropped)
        reading.table = one_row_each(table, slots)


def _label_columns(raw: RawTable) -> int:
    """How many columns come before the first that is headed by a date or a position."""
    headers = (field.header for field in raw.fields)
    heads_series = (kind_of(c) is CellType.DATE or position_of(c) is not None for c in headers)
    return next((j for j, is_head in enumerate(heads_series) if is_head), len(raw.fields))


def _axis_across(raw: RawTable, lead: int) -> pd.Index | None:
    """The axis in the header, after `lead` columns of labels, if the table lies on its side."""
    stated = raw.options.layout
    if stated not in (None, "across") or (not stated and (raw.options.axis or raw.options.long)):
        return None
    headers = [field.header for field in raw.fields]
    positions = positions_of(headers[lead:], 2 if stated else 5)
    if positions is not None and (stated or _is_profile(raw, lead, positions)):
        corner = text_of(headers[0]) if lead else ""
        return pd.Index(positions, name=corner if words.names_position(corner) else "position")
    places = pd.RangeIndex(lead + 1, len(headers) + 1, name="column")
    cells = pd.Series(headers[lead:], places, object, "the header")
    if len(cells) > 1 and all(kind_of(cell) is CellType.DATE for cell in cells):
        # As with positions across the top, the longer axis of a field goes down the rows.
        is_longer = lead == 1 and len(cells) >= len(raw.body) >= FEWEST_IN_FIELD
        if stated or is_longer or _lists_sensors(raw, lead):
            return read_dates(cells, raw).rename("date")
    elif stated:
        needs = advice(
            "{layout:across} needs a header of dates, or of positions in order, after the columns "
            "that label the rows. Name its line with {header}."
        )
        raise refusal(needs)
    return None


def _is_profile(raw: RawTable, lead: int, positions: np.ndarray) -> bool:
    """Whether positions across the top make a profile. They do if they outnumber the rows, as
    along a fibre; a thermistor string logged for years stays a table of sensors."""
    is_numbering = positions[0] in (0, 1) and (np.diff(positions) == 1).all()
    is_years = positions.min() >= 1900 and positions.max() <= 2100 and (positions % 1 == 0).all()
    first = raw.body.iloc[:, 0]
    if lead and words.names_position(raw.fields[0].name):
        # The corner names either the column under it or the positions beside it.
        return kind_of(first.iloc[0]) is not CellType.NUMBER
    fewest = 99 if lead and stamp_kind(first) else 19
    return len(positions) > max(len(raw.body), fewest if is_numbering or is_years else 0)


def _lists_sensors(raw: RawTable, lead: int) -> bool:
    """Whether the rows under a header of dates are sensors, and not positions along a profile."""
    if lead > 1 and kind_of(raw.body.iloc[0, 0]) is CellType.TEXT and raw.body.iloc[:, 0].is_unique:
        return True
    for name in raw.body.columns[:lead]:
        is_number = kind_of(raw.body[name].iloc[0]) is CellType.NUMBER
        is_code = any(name in w for w in (words.IDENTIFIER, words.COUNTER, words.SENSOR))
        if is_number and not is_code:
            return lead > 1 and not words.names_position(name)
    return lead > 0


def _transposed(raw: RawTable, lead: int, axis_name: str) -> RawTable:
    raw.log.how["Layout"] = "across: a series in each row"
    body = raw.body[raw.body.notna().to_numpy().any(axis=1)]
    labels = body.iloc[:, :lead]
    if not lead:
        labels = pd.DataFrame([f"profile {k + 1}" for k in range(len(body))])
    telling = [n for n in labels if labels[n].nunique() > 1] or [labels.columns[0]]
    alone = [
        n for n in telling if labels[n].is_unique and kind_of(labels[n].iloc[0]) is CellType.TEXT
    ]
    given = labels[alone[:1] or telling].to_numpy(object)
    names = unique_names(
        " ".join(filter(None, map(text_of, row))) or f"profile {k}"
        for k, row in enumerate(given, 1)
    )
    cells = labels.astype(object).where(labels.notna(), "").to_numpy()
    fields = [Field(axis_name, raw.fields[0].header if lead else axis_name, part="axis")]
    fields += [Field(name, row[0], tuple(row[1:])) for name, row in zip(names, cells, strict=True)]
    places = pd.RangeIndex(lead + 1, len(raw.fields) + 1, name="column")
    turned = pd.DataFrame(body.iloc[:, lead:].to_numpy().T, places, names)
    return dataclasses.replace(raw, fields=fields, body=turned, key=None)


def _long_records(table: pd.DataFrame, fields: list[Field], raw: RawTable) -> LongRows | None:
    """The table as records, if it is long."""
    stated = raw.named("long")
    if stated:
        is_valid = len(stated) > 1 and set(stated) <= set(table)
        if not is_valid or stated[-1] not in sensor_names(table):
            raise refusal(
                Option("long"),
                f" takes the column of sensor names and then the column of their readings, "
                f"which must be numbers. It was given {quoted(stated)}.",
            )
        keys = stated[:-1]
        values = stated[-1:]
    else:
        keys = [] if raw.options.layout == "wide" else _keys(table, raw.options.layout == "long")
        values = [n for n in sensor_names(table) if keys and n not in keys and table[n].count()]
        flags = {flag.name for flag in flags_in(table[values], values)}
        values = [name for name in values if name not in flags]
        values = [name for name in values if name in words.VALUE][:1] or values
    if not values and raw.options.layout == "long":
        raise refusal(advice("No column of sensor names was found. Pass {long:SENSOR,VALUE}."))
    if not values:
        return None
    key, *others = keys
    is_position = not others and table[key].dtype.kind == "f" and key not in words.SENSOR
    is_profile = is_position and table[key].nunique() > table.index.nunique()
    return LongRows(table, fields, keys, values, is_profile)


def _keys(table: pd.DataFrame, is_stated: bool) -> list[str]:
    """The one or two columns that name the sensor of each row; none if the table is wide."""
    measured = sensor_names(table)
    labels = [name for name in table if name not in measured]
    index = table.index
    rows = len(table)
    is_rising = index.is_monotonic_increasing and index.is_unique
    repeats = 0.0 if is_rising else index.duplicated().mean()
    measured = measured if table.shape[1] > 1 else []
    numbered = [n for n in measured if n in words.SENSOR or words.names_position(n)]
    counts = {name: table[name].nunique() for name in labels + numbered}
    fewest = 1 if is_stated else 2
    keys = [n for n in counts if fewest <= counts[n] < rows and table[n].count() >= 0.9 * rows]
    keys.sort(key=lambda n: (n not in words.SENSOR, n in words.REMARK, -table[n].count()))
    if repeats >= 0.2:
        choices = [[key] for key in keys] + [list(p) for p in itertools.combinations(keys[:6], 2)]
        for choice in choices:
            pairs = pd.MultiIndex.from_arrays([index, *(table[key] for key in choice)])
            # Any column tells repeated stamps apart if it has enough values, but sensors recur.
            cells = index.nunique() * len(table[choice].drop_duplicates())
            is_named = all(key in words.SENSOR or key in words.PLACE for key in choice)
            recurs = is_stated or rows >= 0.5 * cells or (is_named and set(choice) <= set(labels))
            if recurs and pairs.duplicated().mean() <= 0.05 * repeats:
                return [name for name in table if name in choice]
    # Sensors read by hand, one after another, share no stamps, so the column names decide.
    measures = sum(table[name].notna().any() for name in measured if keys)
    for key in keys:
        most = 0 if key in words.REMARK else 6 if key in words.SENSOR else 2 * (key in words.PLACE)
        # "Well 1" and "Dew point" may hold whole numbers too, but then no column is "Value".
        is_name = key in labels or any(name in words.VALUE for name in table)
        is_name = is_name or (words.plain(key).isalpha() and _takes_turns(table[key]))
        is_likely = is_name and measures <= most and counts[key] <= rows / 2
        if is_stated or (is_likely and _mixed(table[key])):
            return [key]
    return []


def _mixed(names: pd.Series) -> bool:
    """Whether the sensors run side by side, rather than one replacing another."""
    codes = pd.factorize(names.dropna().sort_index(kind="stable"))[0]
    return bool(np.count_nonzero(np.diff(codes)) > codes.max())


def _takes_turns(numbers: pd.Series) -> bool:
    """Whether whole numbers follow one another in a fixed cycle, as sensor numbers do."""
    route = numbers.dropna().sort_index(kind="stable").to_numpy()
    moves = pd.DataFrame({"here": route[:-1], "next": route[1:]})[route[:-1] != route[1:]]
    usual = moves.value_counts().groupby(level="here").max().sum()
    return bool((route % 1 == 0).all() and usual >= 0.7 * len(route))


def _spread_out(reading: Reading, records: LongRows, raw: RawTable) -> None:
    """Give the reading a row per stamp and a column per sensor, in place of its `records`."""
    table, _, keys, values, _ = records
    lines = raw.body.iloc[:, :0]
    named = table[keys].notna().all(axis=1).to_numpy()
    if (nameless := ~named & table[values].notna().any(axis=1).to_numpy()).any():
        reading.caution(
            f"Left out {counted(int(nameless.sum()), 'reading')} with no name in {quoted(keys)}, "
            f"first at {place(lines, np.argmax(nameless))}."
        )
    table = table[named]
    lines = lines[named]
    if table.empty:
        fact = f"The column {quoted(keys)} names no sensor. "
        raise refusal(fact, advice("Pass {long:SENSOR,VALUE}."))
    axis, sensors, names = records.locate(table)
    moved, notes = scans_of(axis, sensors, raw.options.scan)
    axis = axis if moved is None else pd.Index(moved[axis], name=axis.name)
    rows, index = pd.factorize(axis, sort=True)
    what = "With a column per sensor, this long table would have"
    remedy = "Round its times to a common step, or split it."
    check_shape(len(index), len(names) * len(values), MAX_SPREAD_CELLS, what, remedy)
    flags = flags_in(table.drop(columns=keys), values)
    cells = table[values].assign(**{flag.name: as_labels(table[flag.name], raw) for flag in flags})
    cells, dropped = settle_repeats(
        cells.set_axis(axis),
        slots := rows * len(names) + sensors,
        raw.options.repeats,
        partial(place, lines),
        advice(" Or name every column that tells them apart, as in {long:SENSOR,QUANTITY,VALUE}."),
        lambda row, value: records.column(names[sensors[row]], value),
    )
    reading.caution(*notes, *dropped)
    cells = one_row_each(cells.set_axis(slots), slots)
    source = np.full(len(index) * len(names), -1)
    source[cells.index] = np.arange(len(cells))
    flagged = {f.name: set(sensors[f.is_bad | raw.options.all_flags].tolist()) for f in flags}
    columns = []
    for (k, sensor), value in itertools.product(enumerate(names), values):
        # A flag is paired with its sensor by name, for the imputer.
        endings = {f.name: "_flag" for f in flags if k in flagged[f.name] and value in f.sensors}
        for name, ending in ({value: ""} | endings).items():
            column = cells[name].array.take(source[k :: len(names)], allow_fill=True)
            columns.append(pd.Series(column, name=records.column(sensor, value) + ending))
    reading.how["Layout"] = f"long: sensors in {quoted(keys)}, readings in {quoted(values)}"
    if left := quoted(name for name in table if name not in keys and name not in values):
        reading.notes.append(f"The table has a column per sensor, which leaves out {left}.")
    wide = pd.concat(columns, axis=1).infer_objects()
    wide.columns = unique_names(wide.columns)
    reading.table = wide.set_axis(index.rename(axis.name))
    reading.fields = [Field(axis.name or "", axis.name or "", part="axis"), *map(Field, wide, wide)]
    reading.layout = "long"
    reading.records = records
    reading.moved = moved
