"""Stamps whose parts stand in several columns, such as a year, a month, a day and an hour.

Columns that are not named as such parts count if together they make stamps that run on in order.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastimpute.files.parsing.cells import spread
from fastimpute.files.parsing.column_types import numbers_in
from fastimpute.files.parsing.dates import read_clock, stamp_kind
from fastimpute.files.parsing.raw_table import RawTable
from fastimpute.tables import words
from fastimpute.tables.stamps import calendar_days

_ORDERS = (
    "year month day, day month year, month day year, year day_of_year, year month, month year, "
    "month day, day month, day_of_year"
)
_RANGES = {"year": (1800, 2100), "month": (1, 12), "day": (1, 31), "day_of_year": (1, 366)}
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
_CYCLES = {"day": 31 * 86_400, "hour": 86_400, "minute": 3600, "second": 60}  # in seconds
_YEAR = 366 * 86_400
_FIRST_YEARS = (2001, 2000, 2002, 2003)  # for dates without a year; each has its leap day elsewhere
_WEEKEND = 3  # usual steps that may pass between the last row of one month and the next
_OTHER_NUMBERS = (words.IDENTIFIER, words.COUNTER, words.SENSOR, words.PLACE, words.DEPTH)


class FoundAxis(NamedTuple):
    """`index` may have gaps. `parts` gives the `Field.part` of each column it came from."""

    index: pd.Index
    parts: dict[str, str]


def _rollover(stamps: pd.Index, parts: list[np.ndarray], finest: str) -> float:
    """The longest step, in usual steps, that some part needs to start over; 0 if none does.

    It is infinite if the stamps are in no order, or so far apart that the finest part is idle.
    """
    steps = np.nan_to_num((stamps[1:] - stamps[:-1]).total_seconds())
    direction = np.sign(np.sign(steps).sum()) or 1
    steps = steps * direction
    usual = np.median(steps[steps > 0]) if steps.any() else 0
    is_ordered = (steps < 0).sum() <= (steps > 0).sum() / 10 and stamps.isna().mean() < 0.02
    if not is_ordered or usual > _CYCLES.get(finest, _YEAR) / 2:
        return np.inf
    restarts = (steps[(np.diff(part) * direction < 0) & (steps > 0)] for part in parts)
    return max((at.min() / usual for at in restarts if len(at)), default=0)


def _may_be(raw: RawTable, name: str, part: str) -> bool:
    """Whether a column's name allows it to be this part."""
    others = words.CALENDAR.keys() - {part, part.removesuffix("_of_year")}
    ruled_out = [words.CALENDAR[other] for other in others]
    return not any(name in w for w in (*ruled_out, *_OTHER_NUMBERS * (not raw.options.axis)))


def _windows(raw: RawTable, names: list[str]) -> Iterator[tuple[dict[str, str], bool]]:
    """The columns that may make the date, the fullest dates first, and whether they are named."""
    named = {part: n for n in names[::-1] for part in _RANGES if n in words.CALENDAR[part]}
    sample = {n: pd.to_numeric(spread(raw.body[n], 50).dropna(), errors="coerce") for n in names}
    spans = {n: (x.min(), x.max()) for n, x in sample.items() if len(x) and (x % 1 == 0).all()}
    head = raw.body.iloc[:100][list(spans)].ffill()
    is_slow = ((head != head.shift()).mean() < 0.6) | bool(raw.options.axis)  # as a date's top is

    def fits(name: str, part: str) -> bool:
        is_short = part == "year" and (name == named.get(part) or raw.options.axis)
        low, high = (0, 2100) if is_short else _RANGES[part]
        is_within = name in spans and low <= spans[name][0] <= spans[name][1] <= high
        return is_within and _may_be(raw, name, part)

    for order in map(str.split, _ORDERS.split(",")):
        if "year" in order and named.keys() >= set(order):
            yield {named[part]: part for part in order}, True
        for start in range(len(names) - len(order) + 1):
            window = dict(zip(names[start:], order, strict=False))
            if all(itertools.starmap(fits, window.items())) and is_slow[list(window)].any():
                yield window, False


def _days(numbers: dict[str, np.ndarray]) -> pd.DatetimeIndex:
    ones = np.ones(len(next(iter(numbers.values()))))

    def whole(part: str) -> np.ndarray:
        column = pd.Series(numbers.get(part, ones))
        if part == "year" or (part == "month" and "day" in numbers):  # written only when it changes
            column = column.ffill()
        return column.fillna(-1).clip(-1, 9999).to_numpy(np.int64)

    def in_years(years: np.ndarray) -> pd.DatetimeIndex:
        later = np.round((numbers.get("day_of_year", ones) - 1) * 86_400).astype("m8[s]")
        days = pd.DatetimeIndex(calendar_days(years, whole("month"), whole("day")) + later)
        return days.where((years >= 0) & (whole("day_of_year") > 0))

    if "year" in numbers:
        return in_years(whole("year"))
    season = whole("month") / 12 + whole("day_of_year") / 366
    new_years = np.cumsum(np.rint(-np.diff(season, prepend=season[0]))).astype(np.int64)
    return max((in_years(first + new_years) for first in _FIRST_YEARS), key=pd.Index.nunique)


def calendar_axis(raw: RawTable, names: list[str]) -> FoundAxis | None:
    """Dates from columns of numbers, with any time of day."""
    possible = None
    for parts, is_named in _windows(raw, names):
        numbers = {
            part: x for name, part in parts.items() if (x := numbers_in(raw, name)) is not None
        }
        if len(numbers) < len(parts):
            continue
        days = _days(numbers)
        ratio = _rollover(days, list(numbers.values()), "day" if "day" in numbers else "year")
        if ratio > _WEEKEND and not is_named and not raw.options.axis:
            continue
        index, times = with_time(raw, names, FoundAxis(days.rename("date"), parts))
        if len(times) < max(len(names) if raw.options.axis else 0, 2):
            continue
        is_plain = index.is_unique or bool(raw.options.groups)
        if len(times) == 2:
            is_confirmed = 0 < ratio < 1.2 and is_plain
        else:
            has_moved = ratio > 0 or days.nunique() > (12 if times == parts else 1)
            is_confirmed = ratio <= _WEEKEND and has_moved and (is_plain or "year" in numbers)
        if is_named or is_confirmed:
            return FoundAxis(index, times)
        if raw.options.axis and possible is None:
            possible = FoundAxis(index, times)
    return possible


def with_time(raw: RawTable, names: list[str], dates: FoundAxis) -> FoundAxis:
    """Add the time of day, if it has a column or columns."""
    present = dates.index.dropna()[:2000]
    if present.empty or (present != present.normalize()).any():
        return dates
    # People write the date once a day, and leave out the time of a day without readings.
    carried = pd.DatetimeIndex(dates.index.to_series().ffill())
    others = [name for name in names if name not in dates.parts]
    later = names[max(map(names.index, dates.parts)) + 1 :]
    is_free = len(dates.parts) == 1 or raw.options.axis
    timed = (name for name in others if is_free or name in words.TIME or name in later[:1])
    if clocks := [name for name in timed if stamp_kind(raw.body[name]) == "clock"]:
        clock = read_clock(raw.body[clocks[0]])
        parts = {clocks[0]: "time"}
    else:
        clock, parts = _numbered_time(raw, others, later, dates, carried)
    is_blank = np.isnat(clock)
    stamps = carried.where(~is_blank | dates.index.notna()) + np.where(is_blank, 0, clock)
    return FoundAxis(stamps, dates.parts | parts) if parts else dates


def _numbered_time(
    raw: RawTable, others: list[str], later: list[str], dates: FoundAxis, days: pd.Index
) -> tuple[np.ndarray, dict[str, str]]:
    """The time from hours, minutes and seconds, and their columns. `later` follow the date's."""
    clock = np.zeros(len(days), "m8[us]")
    parts: dict[str, str] = {}
    has_minutes = any(name in words.CALENDAR["minute"] for name in others)
    for part in _SECONDS:
        named = [name for name in others if name in words.CALENDAR[part]]
        repeats = (days + clock).has_duplicates
        if part == "hour":
            timed = [n for n in others if n in words.TIME and words.plain(n) not in ("t", "ts")]
            is_split = has_minutes or len(dates.parts) > 1
            named = named + timed if repeats else named * is_split
        left = [name for name in (others if raw.options.axis else later) if name not in parts]
        named += left[: bool(raw.options.axis)]
        near = [n for n in left[:3] if (repeats or n in words.DATE_PART) and _may_be(raw, n, part)]
        for name in named + near:
            numbers = numbers_in(raw, name)
            if numbers is None or (read := _on_clock(numbers, part)) is None:
                continue
            added, form = read
            is_fixed = part == "minute" and words.plain(name) == "mm" and not np.ptp(numbers)
            if name in named or is_fixed or _rollover(days + clock + added, [numbers], part) == 1:
                break
        else:
            break
        clock = clock + added
        parts[name] = form
        if not form.startswith(part):  # the column holds the minutes too
            break
    return clock, parts


def _on_clock(numbers: np.ndarray, part: str) -> tuple[np.ndarray, str] | None:
    """The numbers as this part of a clock, if they can be, and the `Field.part` that they are.

    Hours may also be written as shares of a day, or with their minutes, as in 930 and 93000.
    """
    high = np.fmax.reduce(numbers)
    if not (np.fmin.reduce(numbers) >= 0 and high <= (240_000 if part == "hour" else 60)):
        return None
    has_fractions = bool(np.nansum(numbers % 1))
    if part != "hour":
        added = np.round(numbers * _SECONDS[part] * 1e6).astype("m8[us]")
        return None if part == "minute" and has_fractions else (added, part)
    seconds = numbers * 3600
    if high <= 1 and has_fractions:
        part = "time"
        seconds = numbers * 86_400
    elif high > 24:
        part = "hhmm" if high <= 2400 else "time"
        hours, packed = np.divmod(numbers * (100 if part == "hhmm" else 1), 10_000)
        minutes, rest = np.divmod(packed, 100)
        if (minutes >= 60).any() or (rest >= 60).any():
            return None
        seconds = hours * 3600 + minutes * 60 + rest
    return (np.round(seconds) * 1e6).astype("m8[us]"), part + " to 24" * bool(high in (24, 2400))
