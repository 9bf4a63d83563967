"""Find the columns that say when or where each row was read, and make the index from them."""

import re

import numpy as np
import pandas as pd

from fastimpute.files.parsing import dates
from fastimpute.files.parsing.cells import CellType, kind_of, spread, text_of
from fastimpute.files.parsing.column_types import numbers_in
from fastimpute.files.parsing.date_parts import FoundAxis, calendar_axis, with_time
from fastimpute.files.parsing.dates import read_clock, read_dates, refuse_unread, stamp_kind
from fastimpute.files.parsing.raw_table import RawTable, place
from fastimpute.files.wording import advice, quoted, refusal
from fastimpute.messages import Option
from fastimpute.tables import words
from fastimpute.tables.stamps import since_first_midnight

# An axis stands at one end of a table, so the middle of a very wide one is not searched.
_ENDS = 30
_CHAINAGE = re.compile(r"[A-Z]{0,2}(\d+)(\+|(?<=0)-)(\d{3}(?:\.\d+)?)")


def find_axis(raw: RawTable) -> FoundAxis | None:
    stated = raw.options.axis
    if stated == "none" and "none" not in raw.body:
        return None
    names = raw.named("axis")
    if not names:
        taken = {*raw.named("sensors"), *raw.named("labels")}
        columns = list(raw.body.columns)
        names = [n for n in dict.fromkeys(columns[:_ENDS] + columns[-_ENDS:]) if n not in taken]
    found = _dates(raw, names) or calendar_axis(raw, names) or _clock(raw, names)
    found = found or _positions(raw, names)
    if found is None and names and (stations := _chainages(raw.body, names[0])):
        return stations
    if stated is not None and (found is None or len(found.parts) < len(names)):
        raise refusal(
            Option("axis"),
            f" names {quoted(names)}, which is not a column of dates or positions, nor the parts "
            "of a date and a time. List those from the year or the month down.",
        )
    if found and len(found.parts) > 1 and {"date", "year"}.isdisjoint(found.parts.values()):
        raw.log.notes.append(f"The dates have no year, so {found.index[0].year} stands for it.")
    return found


def _dates(raw: RawTable, names: list[str]) -> FoundAxis | None:
    body = raw.body
    pattern = "%" in (raw.options.dates or "")
    kinds = {
        n: stamp_kind(body[n])
        for n in names
        if words.names_time(n) or n not in words.IDENTIFIER or n in words.SENSOR
    }
    dated = [name for name in kinds if kinds[name] == "date"]
    # A column of installation or export dates hardly varies, and one of service dates is sparse.
    dated.sort(key=lambda name: len(dated) > 1 and -min(body[name].nunique(), len(body) // 2))
    clocks = [name for name in kinds if kinds[name] == "clock"]
    clock = read_clock(body[clocks[0]]) if clocks and dated else None
    if dated and _is_incidental(body[dated[0]], raw) and clock is None:
        dated = []
    if not dated and pattern and not clocks:
        dated = ([name for name in names if words.names_time(name)] or names)[:1]
    if dated:
        return _with_clock(raw, names, dated[0], read_dates(body[dated[0]], raw, clock))
    for name in names:
        is_first = name == names[0] and name not in words.IDENTIFIER
        if kinds.get(name) or not (words.names_time(name) or is_first or "column " in name):
            continue
        if pattern:
            return _with_clock(raw, names, name, read_dates(body[name], raw))
        numbers = numbers_in(raw, name)
        index = None if numbers is None else dates.from_numbers(numbers, name, raw)
        if index is not None:
            refuse_unread(body[name], index.isna(), "a date")
            return _with_clock(raw, names, name, index)
        _refuse_unknown_dates(body[name], numbers, is_first)
    return None


def _is_incidental(cells: pd.Series, raw: RawTable) -> bool:
    """Whether dates are no axis: one survey date beside a profile, or a few dates of visits."""
    if raw.options.axis is not None or len(cells) < 3:
        return False
    if cells.name != raw.fields[0].name and cells.count() < len(cells) / 2:
        return True
    return bool(cells.iloc[0] == cells.iloc[-1]) and cells.nunique() == 1


def _refuse_unknown_dates(cells: pd.Series, numbers: np.ndarray | None, is_first: bool) -> None:
    """A column called "Date" must not pass as a sensor or a label because of its spelling."""
    name = str(cells.name)
    if numbers is not None:
        is_date = name in words.DATE and name not in words.ELAPSED and np.fmin.reduce(numbers) > 1e4
    else:
        spelled = [sum(map(str.isdigit, text_of(cell))) > 1 for cell in spread(cells.dropna(), 20)]
        is_date = is_first and words.names_time(name) and sum(spelled) > len(spelled) / 2
    if is_date and not words.has_time_unit(name):
        refuse_unread(cells, np.ones(len(cells), bool), "a date in a known spelling")


def _with_clock(raw: RawTable, names: list[str], name: str, days: pd.DatetimeIndex) -> FoundAxis:
    index, parts = with_time(raw, names, FoundAxis(days, {name: "date"}))
    return FoundAxis(index.rename(" ".join(parts)), parts if len(parts) > 1 else {name: "axis"})


def _clock(raw: RawTable, names: list[str]) -> FoundAxis | None:
    """Times without a date."""
    for name in names:
        if (name == names[0] or words.names_time(name)) and stamp_kind(raw.body[name]) == "clock":
            times = since_first_midnight(pd.Series(read_clock(raw.body[name])))
            return FoundAxis(times.rename(name), {name: "axis"})
    return None


def _positions(raw: RawTable, names: list[str]) -> FoundAxis | None:
    """The axis of positions or elapsed time. A vague name needs more regular values."""
    leading = [n for n in names if n not in words.IDENTIFIER and n not in words.COUNTER][:1]
    named = [
        n for n in names if words.names_position(n) or words.names_time(n) or n in words.ELAPSED
    ]
    for name in dict.fromkeys([n for n in named if n in leading] + named + leading + names[:1]):
        numbers = numbers_in(raw, name)
        if numbers is None:
            continue
        if raw.options.axis is not None or _is_axis(raw, name, numbers, name in named, leading):
            refuse_unread(raw.body[name], ~np.isfinite(numbers), "a position")
            return FoundAxis(pd.Index(numbers, name=name), {name: "axis"})
    return None


def _chainages(body: pd.DataFrame, name: str) -> FoundAxis | None:
    """Stations such as K1+250.5, in metres. Their column stays, so that it is written as it was."""
    if not all(_CHAINAGE.fullmatch(text_of(cell)) for cell in body[name].dropna()):
        return None
    parts = body[name].map(text_of).str.extract(_CHAINAGE)
    metres = parts[0].astype(float) * 1000 + (parts[1] + parts[2]).astype(float)
    written = metres[body.notna().any(axis=1)]
    is_axis = written.count() and written.is_unique and written.is_monotonic_increasing
    return FoundAxis(pd.Index(metres, name="position"), {}) if is_axis else None


def _is_axis(
    raw: RawTable, name: str, numbers: np.ndarray, named: bool, leading: list[str]
) -> bool:
    present = numbers[np.isfinite(numbers)]
    is_first = name in leading
    is_complete = raw.body[~np.isfinite(numbers)].isna().all(axis=None)
    is_headless = is_first and name in raw.headless()
    if len(present) < 2 or raw.body.shape[1] == 1:
        return False
    if not (named or is_headless or _is_even(present[:50], 0.9)):
        return False
    steps = np.diff(present)
    in_order = max((steps > 0).mean(), (steps < 0).mean())
    is_sorted = is_first and is_complete and in_order == 1 and len(steps) >= 19
    if not named:
        if is_sorted and is_headless and (present % 1).any():
            return True  # as pandas writes an index without a name
        counts_rows = (steps == 1).all() and present[0] % 1 == 0
        is_sensor = any(map(str.isdigit, name)) and not name.startswith("column ")
        return bool(is_sorted and not counts_rows and not is_sensor and _is_even(present, 0.9))
    if words.plain(name) == "t" and name[0] == "T" and not words.has_time_unit(name):
        return False  # a temperature
    is_letter = len(words.plain(name)) == 1 and name.isascii()
    is_likely = is_first or (name in words.POSITION and len(steps) >= 19)
    if is_sorted or (is_likely and is_complete and in_order >= 0.9 and not is_letter):
        return True
    distinct, repeats = np.unique(present, return_counts=True)
    if len(distinct) < (10 if in_order < 1 else 5 if is_letter else 3):
        return False
    is_listed_alike = (repeats == np.median(repeats)).mean() >= 0.8
    may_lack = in_order >= 0.9 and len(present) >= 0.8 * len(numbers) and not is_letter
    return bool(is_listed_alike and _is_even(distinct, 0.8) and (is_complete or may_lack))


def _is_even(numbers: np.ndarray, share: float) -> bool:
    steps = np.diff(numbers)
    usual = np.median(steps)
    return bool(usual != 0 and (np.abs(steps - usual) <= 0.15 * abs(usual)).mean() >= share)


def _stem(name: str) -> str:
    """The name without the numbering that tells "Date 1" from "Date 2" or "Date.1"."""
    return re.sub(r"\s*\d+$", "", words.plain(name))


def repeats_of_axis(raw: RawTable, parts: dict[str, str]) -> list[str]:
    """The columns that repeat the axis, as in tables pasted side by side.

    One that differs from the axis is refused, as the readings beside it belong to other rows.
    """
    if not parts or raw.options.axis is not None:
        return []
    body = raw.body
    columns = list(body.columns)
    headings = {field.name: (field.name, *field.units) for field in raw.fields}
    stems = {_stem(name): name for name in parts}
    repeats = []
    for j, name in enumerate(columns[:-1]):
        axis = stems.get(_stem(name)) if name not in parts else None
        is_dated = axis is None and name not in parts and _heads_block(raw, columns, j, parts)
        if (axis is None and not is_dated) or any(c in words.EXTREME for c in headings[name]):
            continue
        axis = axis or next(iter(parts))
        # "Depth 1", "Depth 2" in a row are sensors.
        if j <= columns.index(axis) + 1 or _stem(columns[j + 1]) == _stem(name):
            continue
        second, first = (body[n].map(_comparable).to_numpy() for n in (name, axis))
        if (differs := (second != first) & (second != "")).any():
            raise refusal(
                f"There seem to be tables side by side: {name!r} differs from {axis!r} at "
                f"{place(body, np.argmax(differs))}. Give each its own file and use ",
                advice("{join}, or pass {axis} if that column holds", axis=axis),
                " for every reading in its row.",
            )
        repeats.append(name)
    return repeats


def _comparable(cell: object) -> str:
    """The cell's numbers and words without padding, so that a date equals its text."""
    return " ".join(re.findall(r"[1-9]\d*|[^\W\dT]+", text_of(cell)))


def _heads_block(raw: RawTable, columns: list[str], j: int, parts: dict[str, str]) -> bool:
    """Whether a column of dates, mostly distinct, has readings on both sides of it."""
    if j < 2 or raw.body[columns[j]].dtype.kind in "iuf" or columns[j - 1] in parts:
        return False
    before, middle, after = (spread(raw.body[name].dropna(), 10) for name in columns[j - 1 : j + 2])
    wanted = ((before, CellType.NUMBER), (middle, CellType.DATE), (after, CellType.NUMBER))
    return middle.is_unique and all(set(map(kind_of, cells)) == {kind} for cells, kind in wanted)
