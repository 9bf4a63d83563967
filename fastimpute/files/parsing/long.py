"""Long tables, with a reading a row, spread into a column per sensor."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files import limits
from fastimpute.files.parsing import words
from fastimpute.files.parsing.cells import text_of
from fastimpute.files.parsing.grid import Grid, place, quoted, unique_names
from fastimpute.files.wording import counted


def long_columns(table: pd.DataFrame, grid: Grid) -> tuple[list[str], list[str]] | None:
    """The columns that name the sensor and those that hold its readings, if the table is long."""
    stated = grid.named(grid.options.long, "--long")
    if stated:
        if len(stated) < 2 or not set(stated) <= set(table) or table[stated[-1]].dtype.kind != "f":
            raise ValueError(
                "--long takes the column of sensor names and then the column of their readings, "
                f"which must be numbers. It was given {quoted(stated)}."
            )
        return stated[:-1], stated[-1:]
    if grid.options.layout == "wide":
        return None
    keys = _keys(table, grid.options.layout == "long")
    values = [n for n in table if n not in keys and table[n].dtype.kind == "f"] if keys else []
    values = [name for name in values if table[name].notna().any()]
    if values:
        return keys, [name for name in values if name in words.VALUE][:1] or values
    if grid.options.layout == "long":
        raise ValueError("No column of sensor names was found. Pass --long SENSOR,VALUE.")
    return None


def _keys(table: pd.DataFrame, is_stated: bool) -> list[str]:
    kinds = {name: dtype.kind for name, dtype in table.dtypes.items()}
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


def spread_out(table: pd.DataFrame, keys: list[str], values: list[str], grid: Grid) -> pd.DataFrame:
    """A row per stamp and a column per sensor. `grid.body` has the rows of `table`."""
    log, lines = grid.log, grid.body.iloc[:, :0]
    named = table[keys].notna().all(axis=1).to_numpy()
    if (nameless := ~named & table[values].notna().any(axis=1).to_numpy()).any():
        log.caution(
            f"Left out {counted(int(nameless.sum()), 'reading')} with no name in {quoted(keys)}, "
            f"first at {place(lines, np.argmax(nameless))}."
        )
    table, lines = table[named], lines[named]
    if table.empty:
        raise ValueError(f"The column {quoted(keys)} names no sensor. Pass --long SENSOR,VALUE.")
    axis, parts = table.index, [table[key] for key in keys]
    is_position = len(keys) == 1 and parts[0].dtype.kind == "f" and keys[0] not in words.SENSOR
    if is_position and parts[0].nunique() > axis.nunique():  # a profile for each stamp
        axis, parts = pd.Index(parts[0]), [axis]
    rows, index = pd.factorize(axis, sort=True)
    columns, sensors = pd.MultiIndex.from_arrays(parts).factorize()
    limits.check_shape(
        len(index),
        len(sensors) * len(values),
        limits.SPREAD_CELLS,
        "With a column per sensor, this long table would have",
        "Round its times to a common step, or split it.",
    )
    names = [" ".join(map(text_of, sensor)) for sensor in sensors]
    wide = np.full((len(index), len(sensors), len(values)), np.nan)
    for k, value in enumerate(values):
        readings = table[value].to_numpy()
        seen = np.flatnonzero(~np.isnan(readings))
        cells: Any = (rows[seen], columns[seen], k)
        wide[cells] = readings[seen]
        if len(clashes := seen[wide[cells] != readings[seen]]):
            row = clashes[0]
            other = seen[(rows[seen] == rows[row]) & (columns[seen] == columns[row])][-1]
            raise ValueError(
                f"{names[columns[row]]!r} has two different readings at {axis[row]}: "
                f"{place(lines, row)} and {place(lines, other)}. Keep one, or name every column "
                "that tells them apart with --long SENSOR,QUANTITY,VALUE."
            )
    log.how["Layout"] = f"long: sensors in {quoted(keys)}, readings in {quoted(values)}"
    if unused := [name for name in table if name not in keys and name not in values]:
        log.notes.append(f"The table has a column per sensor, which leaves out {quoted(unused)}.")
    labels = [f"{name} {value}" if len(values) > 1 else name for name in names for value in values]
    labels = unique_names([str(axis.name), *labels])[1:]
    return pd.DataFrame(wide.reshape(len(index), -1), index.rename(axis.name), labels, copy=False)
