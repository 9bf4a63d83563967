"""Dates, durations and numbers, whatever type a user's index or column keeps them in."""

import re
import warnings
from datetime import timezone, tzinfo
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

_ISO_DATE = re.compile(r"\d{4}([-/])\d\d?(\1\d\d?([T ]\d.*)?)?$")
_OTHER_DATE = re.compile(r"\d\d?([-/. ])(\d\d?|[A-Za-z]{3,9})\1\d{4}([T ]\d.*)?$")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?$")
NUMBER_TYPES = ("floating", "integer", "mixed-integer-float", "decimal")
_DAY = pd.Timedelta(days=1)


def is_dated_text(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_ISO_DATE.match(cell) or _OTHER_DATE.match(cell))


def as_stamps(index: pd.Index) -> pd.Index | None:
    """The index as a DatetimeIndex, a TimedeltaIndex or plain numbers; None if it holds labels."""
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) or index.dtype.kind in "iuf":
        return index
    if isinstance(index, pd.MultiIndex) or index.isna().all():
        return None
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if isinstance(index, pd.IntervalIndex):
        return index.mid
    if isinstance(index, pd.CategoricalIndex):
        stamps = as_stamps(index.categories)
        return None if stamps is None else stamps[index.codes].where(index.codes >= 0)
    cells = index.to_numpy(object, na_value=None)
    content, first = pd.api.types.infer_dtype(cells), cells[np.argmin(pd.isna(cells))]
    if content in ("date", "datetime", "datetime64"):
        return _in_zone_of(first, pd.to_datetime(cells, utc=True))
    if content in ("timedelta", "timedelta64"):
        return pd.to_timedelta(cells)
    if content == "period":
        return pd.PeriodIndex(cells).to_timestamp()
    if content in NUMBER_TYPES:
        return pd.Index(cells, np.int64 if content == "integer" and not index.hasnans else float)
    if content == "time":
        return _times_of_day(pd.Series(cells).map(str, na_action="ignore"))
    return _from_text(pd.Series(cells), first, index.name) if content == "string" else None


def _in_zone_of(first: Any, utc: pd.DatetimeIndex) -> pd.DatetimeIndex:
    return utc.tz_convert(pd.Timestamp(first).tzinfo)


def _from_text(text: pd.Series, first: str, name: Any) -> pd.Index | None:
    if _TIME_OF_DAY.match(first):
        return _times_of_day(text) if text.dropna().str.match(_TIME_OF_DAY.pattern).all() else None
    if _ISO_DATE.match(first):
        stamps = _parsed(text, "ISO8601")
        return None if stamps is None else _in_zone_of(first, stamps)
    if _OTHER_DATE.match(first):
        return _day_or_month_first(text, first, name)
    # Whole numbers kept as text are codes; positions have decimals.
    numbers = pd.to_numeric(text, errors="coerce")
    are_positions = numbers.count() == text.count() and (numbers.dropna() % 1).any()
    return pd.Index(numbers) if are_positions else None


def _parsed(text: pd.Series, form: str) -> pd.DatetimeIndex | None:
    stamps = pd.to_datetime(text, format=form, utc=True, errors="coerce")
    return pd.DatetimeIndex(stamps) if stamps.count() == text.count() else None


class AmbiguousDatesError(ValueError):
    """Text that reads as dates both with the day first and with the month first."""


def _day_or_month_first(text: pd.Series, first: str, name: Any) -> pd.Index | None:
    with warnings.catch_warnings(action="ignore"):  # pandas warns when only the other order fits
        forms = {guess_datetime_format(first, dayfirst=order) for order in (True, False)}
    readings = [_parsed(text, form) for form in forms if form]
    found = [stamps for stamps in readings if stamps is not None]
    if len(found) == 2 and not found[0].equals(found[1]):
        raise AmbiguousDatesError(
            f"{'The index' if name is None else repr(name)} has dates as text, such as {first!r}, "
            "which may have the day or the month first. Convert it with pandas.to_datetime."
        )
    return found[0].tz_convert(None) if found else None


def _times_of_day(text: pd.Series) -> pd.TimedeltaIndex:
    """Time since the first midnight. A clock that only ever falls back by hours has passed one."""
    times = pd.to_timedelta(text.where(text.str.count(":") != 1, text + ":00"))
    steps = times.ffill().diff()
    falls = steps < pd.Timedelta(0)
    if (steps[falls] < -_DAY / 2).all():
        times += falls.cumsum() * _DAY
    return pd.TimedeltaIndex(times)


def zone_name(zone: tzinfo, stamps: pd.Index) -> str:
    """A name of the zone that pandas reads back: its own if it has one, or its offset from UTC."""
    if named := re.search(r"(?:^|zoneinfo/|tzfile\(')([A-Za-z][\w/+:-]*)(?:'\))?$", str(zone)):
        return named[1]
    return str(timezone(stamps.min().utcoffset()))
