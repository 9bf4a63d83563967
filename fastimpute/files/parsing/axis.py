"""Find the columns that say when or where each row was read, and make the index from them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.files.parsing import words
from fastimpute.files.parsing.cells import spread, text_of
from fastimpute.files.parsing.date_order import calendar_days
from fastimpute.files.parsing.dates import (
    clock_from_numbers,
    dates_from_numbers,
    read_clock,
    read_dates,
    refuse_unread,
    stamp_kind,
)
from fastimpute.files.parsing.grid import Grid, place, quoted
from fastimpute.files.parsing.position_axis import chainages, numbers_in, position_index
from fastimpute.files.wording import refusal
from fastimpute.messages import Option

_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
# An axis stands at one end of a table, so the middle of a very wide one is not searched.
_ENDS = 30


class FoundAxis(NamedTuple):
    """`index` may have gaps. `parts` gives the `Field.part` of each column it came from."""

    index: pd.Index
    parts: dict[str, str]


def find_axis(grid: Grid) -> FoundAxis | None:
    stated = grid.options.axis
    if stated == "none" and "none" not in grid.body:
        return None
    names = grid.named(stated, "axis")
    if not names:
        taken = {*grid.named(grid.options.sensors, "sensors")}
        taken |= {*grid.named(grid.options.labels, "labels")}
        columns = list(grid.body.columns)
        names = [n for n in dict.fromkeys(columns[:_ENDS] + columns[-_ENDS:]) if n not in taken]
    found = _dates(grid, names) or _calendar(grid, names) or _clock(grid, names)
    if found is None and (positions := position_index(grid, names)) is not None:
        found = FoundAxis(positions, {positions.name: "axis"})
    if found is None and len(stations := chainages(grid, names[0] if names else "")):
        return FoundAxis(stations, {})
    if stated is not None and (found is None or len(found.parts) < len(names)):
        raise refusal(
            Option("axis"),
            f" names {quoted(names)}, which is not a column of dates or positions, a date "
            "and a time, or a year, a month and a day.",
        )
    return found


def _is_timed(name: str) -> bool:
    return name in words.DATE or name in words.TIME


def _dates(grid: Grid, names: list[str]) -> FoundAxis | None:
    body, pattern = grid.body, "%" in (grid.options.dates or "")
    kinds = {n: stamp_kind(body[n]) for n in names if _is_timed(n) or n not in words.IDENTIFIER}
    dated = [name for name in kinds if kinds[name] == "date"]
    # A column of installation or export dates hardly varies, and one of service dates is sparse.
    dated.sort(key=lambda name: len(dated) > 1 and -min(body[name].nunique(), len(body) // 2))
    clocks = [name for name in kinds if kinds[name] == "clock"]
    clock = read_clock(body[clocks[0]]) if clocks and dated else None
    if dated and _is_incidental(body[dated[0]], grid) and clock is None:
        dated = []
    if not dated and pattern and not clocks:
        dated = ([name for name in names if _is_timed(name)] or names)[:1]
    if dated:
        return _with_clock(grid, names, dated[0], read_dates(body[dated[0]], grid, clock), clocks)
    for name in names:
        is_first = name == names[0] and name not in words.IDENTIFIER
        if kinds.get(name) or not (_is_timed(name) or is_first):
            continue
        if pattern:
            return _with_clock(grid, names, name, read_dates(body[name], grid), clocks)
        numbers = numbers_in(grid, name)
        index = None if numbers is None else dates_from_numbers(numbers, name, grid)
        if index is not None:
            refuse_unread(body[name], index.isna(), "a date")
            return _with_clock(grid, names, name, index, clocks)
        _refuse_unknown_dates(body[name], numbers, is_first)
    return None


def _is_incidental(cells: pd.Series, grid: Grid) -> bool:
    """One survey date beside a whole profile, or a few dates of visits, are not the axis."""
    if grid.options.axis is not None or len(cells) < 3:
        return False
    if cells.name != grid.fields[0].name and cells.count() < len(cells) / 2:
        return True
    return bool(cells.iloc[0] == cells.iloc[-1]) and cells.nunique() == 1


def _refuse_unknown_dates(cells: pd.Series, numbers: np.ndarray | None, is_first: bool) -> None:
    """A column called "Date" must not pass as a sensor or a label because of its spelling."""
    name = str(cells.name)
    if numbers is not None:
        is_date = name in words.DATE and name not in words.ELAPSED and np.fmin.reduce(numbers) > 1e4
    else:
        spelled = [sum(map(str.isdigit, text_of(cell))) > 1 for cell in spread(cells.dropna(), 20)]
        is_date = is_first and _is_timed(name) and sum(spelled) > len(spelled) / 2
    if is_date and not words.has_time_unit(name):
        refuse_unread(cells, np.ones(len(cells), bool), "a date in a known spelling")


def _with_clock(
    grid: Grid, names: list[str], name: str, dates: pd.DatetimeIndex, clocks: list[str]
) -> FoundAxis:
    """Add the time of day, if it has its own column or columns."""
    others = [other for other in names if other != name]
    parts = {n: part for part in _SECONDS for n in others if n in words.CALENDAR[part]}
    timed = [n for n in others if n in words.TIME and words.plain(n) not in ("t", "ts")]
    present = dates.dropna()[:2000] if clocks or parts or timed else dates[:0]
    clock = None
    if present.empty or (present != present.normalize()).any():
        pass
    elif clocks:
        clock, parts = read_clock(grid.body[clocks[0]]), {clocks[0]: "time"}
    elif "hour" in parts.values() and len(parts) > 1:
        clock = _time_of_day(grid, parts)
    elif (timed or "hour" in parts.values()) and (dates.has_duplicates or dates.hasnans):
        other = [*timed, *parts][0]
        numbers = numbers_in(grid, other)
        clock = None if numbers is None else clock_from_numbers(numbers)
        parts = {other: "time"}
    if clock is None:
        return FoundAxis(dates.rename(name), {name: "axis"})
    # People write the date once a day, and leave out the time of a day without readings.
    carried = pd.DatetimeIndex(dates.to_series().ffill())
    stamps = carried.where(~np.isnat(clock) | dates.notna()) + np.where(np.isnat(clock), 0, clock)
    return FoundAxis(stamps.rename(" ".join([name, *parts])), {name: "date", **parts})


def _time_of_day(grid: Grid, parts: dict[str, str]) -> np.ndarray | None:
    seconds: Any = np.zeros(len(grid.body))
    for name, part in parts.items():
        if part in _SECONDS:
            if (numbers := numbers_in(grid, name)) is None:
                return None
            if part == "hour" and np.fmax.reduce(numbers) > 24:  # 930 for half past nine
                return clock_from_numbers(numbers)
            seconds = seconds + numbers * _SECONDS[part]
    return np.round(seconds * 1e6).astype("m8[us]")


def _calendar(grid: Grid, names: list[str]) -> FoundAxis | None:
    """Year, month and day in columns of their own."""
    found: dict[str, str] = {}
    for part, spellings in words.CALENDAR.items():
        matches = [name for name in names if name in spellings]
        if matches and (part not in ("minute", "second") or list(found)[-1:] in _BEFORE[part]):
            found[part] = matches[0]
    if "year" not in found or not {"month", "day_of_year"} & found.keys():
        return None
    if "month" in found:
        found.pop("day_of_year", None)
    numbers = {part: numbers_in(grid, name) for part, name in found.items()}
    parts = {name: part for part, name in found.items()}
    clock = _time_of_day(grid, parts)
    for name in names if "hour" not in found else ():
        if name in words.TIME and stamp_kind(grid.body[name]) == "clock":
            clock, parts[name] = read_clock(grid.body[name]), "time"
            break
    if clock is None or any(column is None for column in numbers.values()):
        return None

    def whole(part: str) -> np.ndarray:
        column = pd.Series(numbers.get(part, np.ones(len(clock))))
        if part == "year" or (part == "month" and "day" in found):  # written only when it changes
            column = column.ffill()
        return column.fillna(-1).clip(-1, 9999).to_numpy(np.int64)

    stamps = calendar_days(whole("year"), whole("month"), whole("day")) + clock
    stamps += (whole("day_of_year") - 1).astype("m8[D]")
    stamps[(whole("day_of_year") < 1) | (whole("year") < 0)] = np.datetime64("NaT", "us")
    return FoundAxis(pd.DatetimeIndex(stamps, name="date"), parts)


_BEFORE = {"minute": [["hour"]], "second": [["minute"]]}


def _clock(grid: Grid, names: list[str]) -> FoundAxis | None:
    """Times without a date. A clock that falls by half a day or more has passed midnight."""
    for name in names:
        if (name == names[0] or _is_timed(name)) and stamp_kind(grid.body[name]) == "clock":
            times = pd.Series(read_clock(grid.body[name]))
            days = (times.ffill().diff() <= pd.Timedelta(hours=-12)).cumsum()
            times += days.to_numpy().astype("m8[D]")
            return FoundAxis(pd.TimedeltaIndex(times, name=name), {name: "axis"})
    return None


def refuse_unplaced(found: FoundAxis, grid: Grid, has_readings: np.ndarray) -> None:
    if (lost := found.index.isna() & has_readings).any():
        what = "position" if found.index.dtype.kind == "f" else "valid date or time"
        raise refusal(
            f"There are readings but no {what} in {quoted(found.parts)} at "
            f"{place(grid.body, np.argmax(lost))}. Give it one or delete it; if the rows have no "
            "order, pass ",
            Option("axis", "none"),
            ".",
        )
