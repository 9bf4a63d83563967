"""Columns that are no sensors: quality flags, station codes, and the time said again."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Floats
from fastimpute.kinds.base import Variable
from fastimpute.tables import words
from fastimpute.tables.axis import SECONDS_PER_DAY

FLAG, CODE, TIME, LABEL = "flag", "code", "time", "label"
METADATA = (FLAG, CODE, TIME)

_QARTOD_CODES, _QARTOD_FAIL = (1, 2, 3, 4, 9), 4.0
_DATE_PARTS = ("year", "month", "day", "day_of_year", "hour", "minute", "day_of_week")
_DECIMAL_PARTS = ("year", "day_of_year", "hour")
_STAMP_FORMATS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_ROWS_TRIED = 500


def flag_columns(names: Sequence[Hashable], has_axis: bool) -> dict[int, list[int]]:
    """Which columns are named as flags, and the columns that each speaks for.

    `a_qc` speaks for `a`. A bare `flag` counts only in a series; it speaks for all the others,
    or if there are several, for the column on its left.

    >>> flag_columns(["TA", "TA_QC", "air_quality", "churn_flag"], has_axis=True)
    {1: [0]}
    """
    named = [j for j, name in enumerate(names) if name in words.FLAG]
    places = {words.parsed(name).words: j for j, name in enumerate(names) if j not in named}
    flags, bare = {}, []
    for j in named:
        said = words.parsed(names[j]).words
        rest = tuple(w for w in said if w not in words.FLAG and w not in words.BESIDE_FLAG)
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
    return 1.0 if is_raised and name in words.RAISED_FLAG else np.nan


def is_bad_word(flag: Any) -> bool:
    """
    >>> is_bad_word("Bad/Comm Failure"), is_bad_word("No error"), is_bad_word("GOOD")
    (True, False, False)
    """
    return flag in words.BAD and flag not in words.DENIAL


def are_identifiers(labels: int, rows: float) -> bool:
    """Whether there are so many labels for their rows that they only name them."""
    return bool(labels > max(10, rows / 2))


def may_be_code_or_time(name: Hashable, highest: float) -> bool:
    """Whether a column's name, or numbers as long as a stamp, make its values worth a look."""
    is_named = name in words.CODE or name in words.CLOCK or name in words.DATE_PART
    return is_named or highest >= 10 ** (min(_STAMP_FORMATS) - 1)


def is_code(column: Variable) -> bool:
    """Whole numbers under a name such as `station` or `logger_id`."""
    return column.name in words.CODE and bool((column.readings % 1 == 0).all())


def restates_time(column: Variable) -> bool:
    """Whether the column is a second stamp, or is named for and equals a part of the date."""
    if column.axis.kind != "time" or len(column.rows) < 3:
        return False
    is_clock, is_part = column.name in words.CLOCK, column.name in words.DATE_PART
    digits = len(f"{column.readings[0]:.0f}")
    if digits < min(_STAMP_FORMATS) and not (is_clock or is_part):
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
    if is_clock and np.ptp(y) and np.corrcoef(y, at)[0, 1] > 1 - 1e-7:
        return True
    stamps = pd.to_datetime(seconds, unit="s")
    return is_part and any(_equals_part(y, stamps, part) for part in _DATE_PARTS)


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
