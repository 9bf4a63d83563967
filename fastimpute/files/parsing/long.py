"""Long tables, with a reading a row, spread into a column per sensor."""

import itertools

import numpy as np
import pandas as pd

from fastimpute.files import limits
from fastimpute.files.parsing import words
from fastimpute.files.parsing.columns import as_labels
from fastimpute.files.parsing.grid import Grid, place, quoted, unique_names
from fastimpute.files.record import Field, Records, sensor_names
from fastimpute.files.repeats import one_row_each, scans_of, settle_repeats
from fastimpute.files.roles import flags_in
from fastimpute.files.wording import counted, refusal
from fastimpute.messages import Message, Option

_STATED, _WITH_QUANTITY = Option("long", "SENSOR,VALUE"), Option("long", "SENSOR,QUANTITY,VALUE")


def long_records(table: pd.DataFrame, fields: list[Field], grid: Grid) -> Records | None:
    """The table as records, if it is long."""
    if (columns := _long_columns(table, grid)) is None:
        return None
    key, *others = columns[0]
    is_position = not others and table[key].dtype.kind == "f" and key not in words.SENSOR
    is_profile = is_position and table[key].nunique() > table.index.nunique()
    return Records(table, fields, *columns, is_profile)


def _long_columns(table: pd.DataFrame, grid: Grid) -> tuple[list[str], list[str]] | None:
    """The columns that name the sensor, and those that hold its readings."""
    stated = grid.named(grid.options.long, "long")
    if stated:
        if (
            len(stated) < 2
            or not set(stated) <= set(table)
            or stated[-1] not in sensor_names(table)
        ):
            raise refusal(
                Option("long"),
                f" takes the column of sensor names and then the column of their readings, "
                f"which must be numbers. It was given {quoted(stated)}.",
            )
        return stated[:-1], stated[-1:]
    if grid.options.layout == "wide":
        return None
    keys = _keys(table, grid.options.layout == "long")
    values = [n for n in sensor_names(table) if keys and n not in keys and table[n].notna().any()]
    flags = {flag.name for flag in flags_in(table[values], values)}
    values = [name for name in values if name not in flags]
    if values:
        return keys, [name for name in values if name in words.VALUE][:1] or values
    if grid.options.layout == "long":
        raise refusal("No column of sensor names was found. Pass ", _STATED, ".")
    return None


def _keys(table: pd.DataFrame, is_stated: bool) -> list[str]:
    kinds = dict.fromkeys(table, "O") | dict.fromkeys(sensor_names(table), "f")
    labels = [name for name in kinds if kinds[name] != "f"]
    index, rows = table.index, len(table)
    repeats = 0.0 if _is_strict(index) else index.duplicated().mean()
    numbered = [n for n in kinds if kinds[n] == "f" and _may_name(n)] if len(kinds) > 1 else []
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
                return [name for name in kinds if name in choice]
    # Readings taken on rounds share no stamps, so only the names tell.
    measures = sum(kinds[name] == "f" and table[name].notna().any() for name in kinds if keys)
    for key in keys:
        most = 0 if key in words.REMARK else 6 if key in words.SENSOR else 2 * (key in words.PLACE)
        # "Well 1" and "Dew point" may hold whole numbers too, but then no column is "Value".
        is_name = kinds[key] != "f" or any(name in words.VALUE for name in kinds)
        is_name = is_name or (words.plain(key).isalpha() and _takes_turns(table[key]))
        is_likely = is_name and measures <= most and counts[key] <= rows / 2
        if is_stated or (is_likely and _mixed(table[key])):
            return [key]
    return []


def _is_strict(index: pd.Index) -> bool:
    return index.is_monotonic_increasing and index.is_unique


def _may_name(name: str) -> bool:
    return any(name in spellings for spellings in (words.SENSOR, words.POSITION, words.DEPTH))


def _mixed(names: pd.Series) -> bool:
    """Whether the sensors run side by side, rather than one replacing another."""
    codes = pd.factorize(names.dropna().sort_index(kind="stable"))[0]
    return bool(np.count_nonzero(np.diff(codes)) > codes.max())


def _takes_turns(numbers: pd.Series) -> bool:
    """Whether whole numbers change from row to row along one route, as readings do not."""
    route = numbers.dropna().sort_index(kind="stable").to_numpy()
    moves = pd.DataFrame({"here": route[:-1], "next": route[1:]})[route[:-1] != route[1:]]
    usual = moves.value_counts().groupby(level="here").max().sum()
    return bool((route % 1 == 0).all() and usual >= 0.7 * len(route))


def spread_out(records: Records, grid: Grid) -> tuple[pd.DataFrame, pd.Series | None]:
    """A row per stamp and a column per sensor, and the stamps that moved to share a row.

    `grid.body` has the rows of `records`.
    """
    table, _, keys, values, _ = records
    log, lines = grid.log, grid.body.iloc[:, :0]
    named = table[keys].notna().all(axis=1).to_numpy()
    if (nameless := ~named & table[values].notna().any(axis=1).to_numpy()).any():
        log.caution(
            f"Left out {counted(int(nameless.sum()), 'reading')} with no name in {quoted(keys)}, "
            f"first at {place(lines, np.argmax(nameless))}."
        )
    table, lines = table[named], lines[named]
    if table.empty:
        raise refusal(f"The column {quoted(keys)} names no sensor. Pass ", _STATED, ".")
    axis, sensors, names = records.locate(table)
    moved, notes = scans_of(axis, sensors, grid.options.scan)
    axis = axis if moved is None else pd.Index(moved[axis], name=axis.name)
    rows, index = pd.factorize(axis, sort=True)
    limits.check_shape(
        len(index),
        len(names) * len(values),
        limits.SPREAD_CELLS,
        "With a column per sensor, this long table would have",
        "Round its times to a common step, or split it.",
    )
    flags = flags_in(table.drop(columns=keys), values)
    cells = table[values].assign(**{flag.name: as_labels(table[flag.name], grid) for flag in flags})
    cells, dropped = settle_repeats(
        cells.set_axis(axis),
        slots := rows * len(names) + sensors,
        grid.options.repeats,
        lambda row: place(lines, row),
        Message(" Or name every column that tells them apart, as in ", _WITH_QUANTITY, "."),
        lambda row, value: records.column(names[sensors[row]], value),
    )
    for note in notes + dropped:
        log.caution(note)
    cells = one_row_each(cells.set_axis(slots), slots)
    source = np.full(len(index) * len(names), -1)
    source[cells.index] = np.arange(len(cells))
    labels, columns = [], []
    flagged = [set(sensors[flag.is_bad | grid.options.all_flags].tolist()) for flag in flags]
    for k, own in enumerate(source.reshape(len(index), -1).T):
        for value in values:
            label, picked = records.column(names[k], value), {value: ""}
            for flag, with_bad in zip(flags, flagged, strict=True):
                if k in with_bad and value in flag.sensors:  # paired by name, for the imputer
                    picked[flag.name] = "_flag"
            for name, ending in picked.items():
                labels.append(label + ending)
                columns.append(
                    pd.Series(cells[name].array.take(own, allow_fill=True)).infer_objects()
                )
    log.how["Layout"] = f"long: sensors in {quoted(keys)}, readings in {quoted(values)}"
    if unused := [name for name in table if name not in keys and name not in values]:
        log.notes.append(f"The table has a column per sensor, which leaves out {quoted(unused)}.")
    wide = pd.DataFrame(dict(zip(unique_names(labels), columns, strict=True)))
    return wide.set_axis(index.rename(axis.name)), moved
