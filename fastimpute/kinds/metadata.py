"""Columns that are no sensors: quality flags, station codes, and the time said again."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Floats
from fastimpute.kinds.base import Variable, words_of
from fastimpute.tables.axis import SECONDS_PER_DAY

FLAG, CODE, TIME, LABEL = "flag", "code", "time", "label"
METADATA = (FLAG, CODE, TIME)

_FLAG_WORDS = {"flag", "flags", "qc", "qa", "qf", "qaqc", "quality", "qual", "qualifier"}
_BESIDE_FLAGS = {"data", "code", "control"}
_BAD = {"bad", "invalid", "fail", "failed", "error", "err", "erroneous", "reject", "rejected"}
_BAD |= {"fault", "faulty", "wrong", "suspect", "malfunction"}
_QARTOD_CODES, _QARTOD_FAIL = (1, 2, 3, 4, 9), 4.0
_PLACES = {"station", "site", "logger", "serial", "stn", "wmo", "wban", "usaf"}
_NUMBERINGS = {"id", "code", "no", "nr", "num", "number"}
_CALENDAR = {
    "year": ("year", "yr", "yyyy"),
    "month": ("month", "mon", "mo", "mm"),
    "day": ("day", "dy", "dd"),
    "day_of_year": ("doy", "day", "jday", "yday", "julian"),
    "hour": ("hour", "hr", "hh"),
    "minute": ("minute", "min", "mi", "mm"),
    "day_of_week": ("weekday", "dow", "dayofweek"),
}
_DECIMAL_PARTS = ("year", "day_of_year", "hour")
_CALENDAR_WORDS = {word for words in _CALENDAR.values() for word in words}
_TIME_WORDS = {"time", "timestamp", "datetime", "date", "epoch", "unix", "elapsed"}
_STAMP_FORMATS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_ROWS_TRIED = 500


def flag_columns(names: Sequence[Hashable], has_axis: bool) -> dict[int, list[int]]:
    """Which columns are named as flags, and the columns that each speaks for.

    `a_qc` speaks for `a`. A bare `flag` counts only in a series; it speaks for all the others,
    or if there are several, for the column on its left.

    >>> flag_columns(["TA", "TA_QC", "air_quality", "churn_flag"], has_axis=True)
    {1: [0]}
    """
    words = [words_of(name) for name in names]
    named = [j for j, own in enumerate(words) if not _FLAG_WORDS.isdisjoint(own)]
    places = {tuple(own): j for j, own in enumerate(words) if j not in named}
    flags, bare = {}, []
    for j in named:
        rest = tuple(word for word in words[j] if word not in _FLAG_WORDS | _BESIDE_FLAGS)
        # The sensor's name may go on with a unit.
        owners = [k for own, k in places.items() if own[: len(rest)] == rest] if rest else []
        if rest in places or len(owners) == 1:
            flags[j] = [places.get(rest, *owners[:1])]
        elif has_axis and places and all(word.isdigit() for word in rest):
            bare.append(j)
    for j in bare:
        flags[j] = list(places.values()) if len(bare) == 1 else [j - 1] * (j - 1 in places.values())
    return flags


def bad_number(name: Hashable, flags: Floats) -> float:
    """The number by which a flag column calls a reading bad: QARTOD's 4, or a raised `flag`.

    Others mean different things in every network, so they condemn nothing: NaN.
    """
    given = flags[~np.isnan(flags)]
    if np.isin(given, _QARTOD_CODES).all() and 2 * np.count_nonzero(given == 1) > len(given):
        return _QARTOD_FAIL
    is_raised = np.isin(given, (0, 1)).all() and 2 * given.sum() < len(given)
    return 1.0 if is_raised and "flag" in words_of(name) else np.nan


def is_bad_word(flag: Any) -> bool:
    """
    >>> is_bad_word("Bad/Comm Failure"), is_bad_word("No error"), is_bad_word("GOOD")
    (True, False, False)
    """
    words = words_of(flag)
    return not _BAD.isdisjoint(words) and words[0] not in ("no", "not")


def are_identifiers(labels: int, rows: float) -> bool:
    """Whether there are so many labels for their rows that they only name them."""
    return bool(labels > max(10, rows / 2))


def is_code(column: Variable) -> bool:
    """Whole numbers under a name such as `station` or `logger_id`."""
    words = words_of(column.name)
    is_place = not _PLACES.isdisjoint(words) and set(words) <= _PLACES | _NUMBERINGS
    return (is_place or words[-1:] == ["id"]) and bool((column.readings % 1 == 0).all())


def restates_time(column: Variable) -> bool:
    """Whether the column is a second stamp, or is named for and equals a part of the date."""
    if column.axis.kind != "time" or len(column.rows) < 3:
        return False
    words, digits = set(words_of(column.name)), len(f"{column.readings[0]:.0f}")
    if digits < min(_STAMP_FORMATS) and words.isdisjoint(_CALENDAR_WORDS | _TIME_WORDS):
        return False
    rows = column.rows[:: len(column.rows) // _ROWS_TRIED + 1]
    y, at = column.y[rows], column.axis.local[rows]
    seconds = np.rint(at * SECONDS_PER_DAY)
    if digits in _STAMP_FORMATS and (y % 1 == 0).all():
        text = pd.Index(y.astype(np.int64)).astype(str)
        stamps = pd.to_datetime(text, format=_STAMP_FORMATS[digits], errors="coerce")
        apart = (stamps - pd.to_datetime(seconds, unit="s")).total_seconds()
        if not stamps.hasnans and np.abs(apart).max() <= (2 + column.axis.step) * SECONDS_PER_DAY:
            return True
    if words & _TIME_WORDS and np.ptp(y) and np.corrcoef(y, at)[0, 1] > 1 - 1e-7:
        return True
    stamps = pd.to_datetime(seconds, unit="s")
    named = (part for part, names in _CALENDAR.items() if words & set(names))
    return any(_equals_part(y, stamps, part) for part in named)


def _equals_part(y: Floats, stamps: pd.DatetimeIndex, part: str) -> bool:
    """Whether the values follow a part of the date. Units such as mm and min share their names,
    so lying near a part that hardly changes confirms nothing."""
    expected = np.asarray(getattr(stamps, part), np.float64)
    if not np.ptp(expected):
        return bool(expected[0] and (y == expected).all())
    if part in _DECIMAL_PARTS:
        y = np.floor(y)
    is_unusual = expected != np.median(expected)
    # Hours may count to 24, and midnight may belong to the day before.
    matches = (y == expected + offset for offset in (0, 1))
    return any(match.mean() > 0.9 and match[is_unusual].mean() > 0.5 for match in matches)
