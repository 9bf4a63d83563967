"""Columns that are no sensors: quality flags, station codes, and the time said again."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kinds.base import Variable
from fastimpute.tables import words
from fastimpute.tables.axis import SECONDS_PER_DAY, row_axis

FLAG, CODE, TIME, LABEL = "flag", "code", "time", "label"
METADATA = (FLAG, CODE, TIME)

_QARTOD_CODES, _QARTOD_FAIL = (1, 2, 3, 4, 9), 4.0
_DATE_PARTS = ("year", "month", "day", "day_of_year", "hour", "minute", "day_of_week")
_DECIMAL_PARTS = ("year", "day_of_year", "hour")
_STAMP_FORMATS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_ROWS_TRIED = 500
_MOST_FLAGS, _MOST_GRADES = 10, 4  # distinct numbers, unless one of them stands in most rows
_WRONG = 3.0  # times the usual change, by which flagged readings must jump to look wrong
_FEWEST_EVENTS = 5


class Flag(NamedTuple):
    """A flag `column`, the `sensors` that it speaks for, and its number for a `bad` reading."""

    column: int
    sensors: Ints
    bad: float

    def bad_rows(self, values: Floats, labels: list[Any] | None) -> Bools:
        flags = values[:, self.column]
        if labels is None:
            return np.asarray(flags == self.bad)
        return np.isin(flags, [k for k, label in enumerate(labels) if self.condemns(label)])

    def condemns(self, flag: Any) -> bool:
        """
        >>> flag = Flag(1, np.array([0]), 4)
        >>> [flag.condemns(said) for said in ("Bad/Comm Failure", "No error", "GOOD", 4)]
        [True, False, False, True]
        """
        if isinstance(flag, str):
            return flag in words.BAD and flag not in words.DENIAL
        return bool(flag == self.bad)


@lru_cache(64)
def _named_flags(names: tuple[Hashable, ...], has_axis: bool) -> dict[int, list[int]]:
    """Which columns are named as flags, and the columns that each speaks for.

    `a_qc` speaks for `a`. A bare `flag` counts only in a series; it speaks for all the others,
    or if there are several, for the column on its left.

    >>> _named_flags(("TA", "TA_QC", "air_quality", "churn_flag"), has_axis=True)
    {1: [0]}
    """
    named = [j for j, name in enumerate(names) if name in words.FLAG]
    if not named:
        return {}
    places = {words.parsed(name).words: j for j, name in enumerate(names) if j not in named}
    flags, bare = {}, []
    for j in named:
        said = words.parsed(names[j]).words
        rest = tuple(w for w in said if w not in words.FLAG and w not in words.BESIDE_FLAG)
        # The sensor's name may go on with a unit.
        owners = [k for key, k in places.items() if key[: len(rest)] == rest] if rest else []
        if rest in places or len(owners) == 1:
            flags[j] = [places.get(rest, *owners[:1])]
        elif has_axis and places and all(word.isdigit() for word in rest):
            bare.append(j)
    for j in bare:
        flags[j] = list(places.values()) if len(bare) == 1 else [j - 1] * (j - 1 in places.values())
    return flags


def find_flags(
    names: Sequence[Hashable], numbers_of: Callable[[int], Floats], has_axis: bool
) -> list[Flag]:
    """The columns that are named as flags and whose values agree. `numbers_of` gives a column's
    numbers, with NaN for text.

    The numbers that condemn a reading are QARTOD's 4, and 1 in a `flag` of 0 and 1 if the readings
    that it marks look wrong. Others mean different things in every network.
    """
    found = []
    for j, sensors in _named_flags(tuple(names), has_axis).items():
        flags, bad = numbers_of(j), np.nan
        values, counts = (column := _in_row_order(flags)).distinct
        is_few = len(values) <= (_MOST_GRADES if column.is_graded else _MOST_FLAGS)
        if (values % 1).any() or not (is_few or 2 * counts.max() > counts.sum()):
            continue
        if np.isin(values, _QARTOD_CODES).all() and 2 * counts[values == 1].sum() > counts.sum():
            bad = _QARTOD_FAIL
        elif is_switch(names[j], flags):
            readings = [_in_row_order(numbers_of(k)) for k in sensors]
            if any(_marks_events(sensor, flags == 1) for sensor in readings):
                continue
            is_seldom = 2 * counts[values == 1].sum() < counts.sum()
            looks_wrong = (_look_wrong(sensor, flags == 1) for sensor in readings)
            bad = 1.0 if is_seldom and any(looks_wrong) else np.nan
        found.append(Flag(j, np.array(sensors, np.int64), bad))
    return found


def is_switch(name: Hashable, flags: Floats) -> bool:
    return name in words.RAISED_FLAG and bool(np.isin(flags[~np.isnan(flags)], (0, 1)).all())


def _in_row_order(y: Floats) -> Variable:
    return Variable("", y, row_axis(len(y)), ordered=True)


def _usual_change(sensor: Variable, is_raised: Bools) -> float:
    """Between readings that are not flagged, and differ; 0 if none do."""
    changes = sensor.changes[~is_raised[sensor.pairs[0]] & ~is_raised[sensor.pairs[1]]]
    return float(np.abs(changes).sum() / max(np.count_nonzero(changes), 1))


def _marks_events(sensor: Variable, is_raised: Bools) -> bool:
    """Whether the flag only says that the sensor passes a level, as for rain, frost or an alarm."""
    marked, others = (sensor.readings[is_raised[sensor.rows] == side] for side in (True, False))
    if min(len(marked), len(others)) < _FEWEST_EVENTS:
        return False
    apart = max(marked.min() - others.max(), others.min() - marked.max())
    return bool(0 < apart <= (_usual_change(sensor, is_raised) or np.inf))


def _look_wrong(sensor: Variable, is_raised: Bools) -> bool:
    """Whether flagged readings jump in or out, are erratic, or are frozen. With none to judge,
    the flag is believed."""
    earlier, later = (is_raised[rows] for rows in sensor.pairs)
    sizes, limit = np.abs(sensor.changes), _WRONG * _usual_change(sensor, is_raised)
    edges, within = sizes[earlier != later], sizes[earlier & later]
    if not len(edges) or not limit:
        return not len(edges)
    is_frozen = len(within) >= 3 and not within.any() and np.median(sizes) > 0
    return bool(is_frozen or edges.mean() > limit or within.sum() > limit * len(within))


def are_identifiers(labels: int, rows: float) -> bool:
    """Whether there are so many labels for their rows that they only name them."""
    return bool(labels > max(10, rows / 2))


def may_be_code_or_time(name: Hashable, highest: float) -> bool:
    """Whether a column's name, or numbers as long as a stamp, make its values worth a look."""
    is_named = name in words.CODE or name in words.CLOCK or name in words.DATE_PART
    return is_named or highest >= 10 ** (min(_STAMP_FORMATS) - 1)


def is_code(column: Variable) -> bool:
    """Whole numbers under a name such as `station` or `logger_id`, which measure nothing."""
    return column.name in words.CODE and not (column.readings % 1).any() and not column.is_graded


def restates_time(column: Variable) -> bool:
    """Whether the column is a second stamp, or is named for and equals a part of the date."""
    if column.axis.kind != "time" or len(column.rows) < 3:
        return False
    digits = len(f"{column.readings[0]:.0f}")
    rows = column.rows[:: len(column.rows) // _ROWS_TRIED + 1]
    y, at = column.y[rows], column.axis.local[rows]
    seconds = np.rint(at * SECONDS_PER_DAY)
    if digits in _STAMP_FORMATS and (y % 1 == 0).all():
        text = pd.Index(y.astype(np.int64)).astype(str)
        stamps = pd.to_datetime(text, format=_STAMP_FORMATS[digits], errors="coerce")
        apart = (stamps - pd.to_datetime(seconds, unit="s")).total_seconds()
        if not stamps.hasnans and np.abs(apart).max() <= (2 + column.axis.step) * SECONDS_PER_DAY:
            return True
    if column.name in words.CLOCK and np.ptp(y) and np.corrcoef(y, at)[0, 1] > 1 - 1e-7:
        return True
    stamps = pd.to_datetime(seconds, unit="s")
    is_named = column.name in words.DATE_PART
    return is_named and any(_equals_part(y, stamps, part) for part in _DATE_PARTS)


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
