"""Dates, durations and numbers, whatever type an index, a column or a file keeps them in.

`as_stamps` converts an index. Dates written as text are taken apart by `split_stamps`, and
`settle_order` tells whether the day or the month comes first, for frames and files alike.
"""

import functools
import re
import unicodedata
from datetime import timezone, tzinfo
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

_ISO_DATE = re.compile(r"\d{4}([-/])\d\d?(\1\d\d?([T ]\d.*)?)?$")
_OTHER_DATE = re.compile(r"\d\d?([-/. ])(\d\d?|[A-Za-z]{3,9})\1\d{4}([T ]\d.*)?$")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?$")
NUMBER_TYPES = ("floating", "integer", "mixed-integer-float", "decimal")
_DAY = pd.Timedelta(days=1)
_MONTHS = [
    "january januar janner janvier janv jan enero ene",
    "february februar fevrier fevr fev feb febrero",
    "march marz maerz mrz mars mar marzo",
    "april avril avr apr abril abr",
    "may mai mayo",
    "june juni juin jun junio",
    "july juli juillet juil jul julio",
    "august aout aou aug agosto ago",
    "september septembre sept sep septiembre",
    "october oktober octobre oct okt octubre",
    "november novembre nov noviembre",
    "december dezember decembre dec dez diciembre dic",
]
_MONTH_OF = {name: month for month, names in enumerate(_MONTHS, 1) for name in names.split()}
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "mez": 1, "cest": 2, "mesz": 2}
_NAME = r"(?P<name>[^\W\d_]{3,10})\.?"
_WEEKDAY = r"(?:(?:mo|tu|we|th|fr|sa|su|di|mi|do|so|lu|ma|me|je|ve)[a-z]{0,8}\.?,?\s+)??"
_DAY_NUMBER = r"(?P<day>\d\d?)(?:st|nd|rd|th|er)?"
_DATES = [
    r"(?P<year>\d{4})[-/._]\s?(?P<month>\d\d?)[-/._]\s?(?P<day>\d\d?)\.?",
    r"(?P<year>\d{4}|\d\d)\s?年\s?(?P<month>\d\d?)\s?月(?:\s?(?P<day>\d\d?)\s?[日号]?)?",
    r"(?P<first>\d\d?)(?P<mark>[-/.])\s?(?P<middle>\d\d?)[-/.]\s?(?P<last>\d{4}|\d\d)",
    rf"{_DAY_NUMBER}[-/. ]{{0,2}}{_NAME}[-/, ]{{0,2}}(?P<year>\d{{4}}|\d\d)",
    rf"{_NAME}[-/ ]{_DAY_NUMBER}[-/, ]{{1,2}}(?P<year>\d{{4}})",
    rf"(?P<year>\d{{4}})[-/ ]{_NAME}[-/ ]{_DAY_NUMBER}",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
]
_WHOLE_MONTHS = [
    r"(?P<year>\d{4})[-/](?P<month>\d\d?)",
    r"(?P<month>\d\d?)[-/](?P<year>\d{4})",
    rf"{_NAME}[-/ ](?P<year>\d{{4}})",
]
_CLOCK = (
    r"(?P<early>[上下]午)?\s?(?P<hour>\d{HOURS})(?:MARK(?P<minute>\d\d?)分?|[h时点])"
    r"(?:(?(dash)-|[:.]?)(?P<second>\d\d?)(?:[.,:](?P<fraction>\d{1,9}))?秒?)?"
    r"\s?(?P<half>[ap]\.?m\.?|[上下]午)?(?:\s?Uhr)?"
)
_ZONE = (
    rf"\s?(?P<zone>{'|'.join(_ZONE_HOURS)})?"
    r"(?:\s?(?P<sign>[-+])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?"
)
_BETWEEN = r"\s?(?:(?:星期|周)\w)?(?:[T\s,_-]{1,3}|\s(?:à|um|at)\s|(?<=[日号]))"
_PACKED_CLOCK = r"[T\s_:]?(?P<hour>\d\d)(?P<minute>\d\d)?(?P<second>\d\d)?"
_BARE_CLOCK = r"[T\s](?P<hour>\d\d?)(?P<minute>\d\d)?(?P<second>\d\d)?\s?(?P<half>[ap]m)?"
_NUMBERS = "year month day first middle last hour minute second zone_hour zone_minute fraction"
_LONGEST = 64
_CHUNK = 32_768
# Where the year, the month and the day stand among the three numbers.
ORDERS = {"dmy": (2, 1, 0), "mdy": (2, 0, 1), "ymd": (0, 1, 2)}
ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_YEARS = range(1700, 2250)
_MONTH_STARTS = np.arange(f"{_YEARS[0]}-01", f"{_YEARS[-1] + 1}-02", dtype="M8[M]").astype("M8[D]")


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
    content = pd.api.types.infer_dtype(cells)
    first = cells[np.argmin(pd.isna(cells))]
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
        stamps = pd.DatetimeIndex(pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce"))
        return _in_zone_of(first, stamps) if stamps.notna().sum() == text.count() else None
    if _OTHER_DATE.match(first):
        return _day_or_month_first(text, first, name)
    # Whole numbers kept as text are codes; positions have decimals.
    numbers = pd.to_numeric(text, errors="coerce")
    are_positions = numbers.count() == text.count() and (numbers.dropna() % 1).any()
    return pd.Index(numbers) if are_positions else None


class AmbiguousDatesError(ValueError):
    """Text that reads as dates both with the day first and with the month first."""


def _day_or_month_first(text: pd.Series, first: str, name: Any) -> pd.Index | None:
    written = text.dropna()
    cells = written.to_numpy(object)
    if " " in first[:3]:  # in a file, spaces between numbers separate cells
        cells = written.str.replace(r"^(\d+) (\d+) ", r"\1/\2/", regex=True).to_numpy(object)
    fields = split_stamps(cells)
    orders, _ = settle_order(fields, trust_sorting=not written.is_monotonic_increasing)
    if len(orders) > 1:
        raise AmbiguousDatesError(
            f"{'The index' if name is None else repr(name)} has dates as text, such as {first!r}, "
            "which may have the day or the month first. Convert it with pandas.to_datetime."
        )
    if not orders:
        return None
    utc = stamps_in(orders[0], fields) - fields.offset_minutes.astype("m8[m]")
    if np.isnat(utc).any():
        return None
    return pd.DatetimeIndex(pd.Series(utc, written.index).reindex(text.index))


def _times_of_day(text: pd.Series) -> pd.TimedeltaIndex:
    times = pd.to_timedelta(text.where(text.str.count(":") != 1, text + ":00"))
    return since_first_midnight(times)


def since_first_midnight(times: pd.Series) -> pd.TimedeltaIndex:
    """Times of day, with a day added at each fall of 12 hours or more.

    Smaller falls are corrections of the clock. If they are common, the rows are in no order, and
    all stay within one day.
    """
    steps = times.ffill().diff()
    midnights = steps <= -_DAY / 2
    corrections = (steps < pd.Timedelta(0)) & ~midnights
    if corrections.sum() <= max(midnights.sum(), len(times) / 10):
        times = times + midnights.cumsum() * _DAY
    return pd.TimedeltaIndex(times)


def zone_name(zone: tzinfo, stamps: pd.Index) -> str:
    """A name of the zone that pandas reads back, or else its offset from UTC."""
    named = re.search(r"(?:^|zoneinfo/|tzfile\(')([A-Za-z][\w/+:-]*)(?:'\))?$", str(zone))
    if named and not isinstance(zone, timezone):  # whose name is any label for a fixed offset
        return named[1]
    return str(timezone(stamps.min().utcoffset()))


@functools.cache
def _pattern(index: int) -> re.Pattern[str] | None:
    # Compiled one at a time, as most files need only the first.
    clock = _CLOCK.replace("HOURS", "1,2").replace("MARK", r"(?:[:.时点]|(?P<dash>-)|\s?h\s?)")
    forms = [rf"{_WEEKDAY}{date}(?:{_BETWEEN}{clock}{_ZONE})?" for date in _DATES]
    forms += [*_WHOLE_MONTHS, *(date + _PACKED_CLOCK + _ZONE for date in (_DATES[-1], _DATES[0]))]
    forms += [date + _BARE_CLOCK for date in _DATES[2:4]]
    forms.append(_CLOCK.replace("HOURS", "1,4").replace("MARK", "(?:[:h时点]|(?P<dash>(?!)))"))
    return re.compile(rf"\s*{forms[index]}\s*", re.IGNORECASE) if index < len(forms) else None


def _month_of(name: str) -> int:
    """The number of a month, whatever its case and accents; 0 for any other word."""
    letters = unicodedata.normalize("NFKD", name.lower())
    return _MONTH_OF.get("".join(c for c in letters if not unicodedata.combining(c)), 0)


def match_stamp(text: str) -> re.Match[str] | None:
    """Match a date, a time of day or both. Whether the numbers are in range is not checked."""
    if len(text) > _LONGEST or len(re.findall(r"\d", text)) < 2:
        return None
    index = 0
    while pattern := _pattern(index):
        found = pattern.fullmatch(text)
        name = found and found.groupdict().get("name")
        if found and (not name or _month_of(name)):
            return found
        index += 1
    return None


class DateParts(NamedTuple):
    """The numbers in each of some cells of text.

    In a cell that `is_open`, such as 01/02/2020, the order is not evident: `year`, `month` and
    `day` then hold its first, middle and last number. Unreadable text has no date and no clock.
    """

    year: np.ndarray
    month: np.ndarray
    day: np.ndarray
    microseconds: np.ndarray
    offset_minutes: np.ndarray
    has_date: np.ndarray
    has_clock: np.ndarray
    has_zone: np.ndarray
    is_open: np.ndarray
    is_dotted: np.ndarray


def split_stamps(texts: np.ndarray) -> DateParts:
    """Take apart an array of strings.

    Cells that differ only in their digits share a shape. A pattern is matched once a shape, and
    the digits at the places it found are then read for all those cells together.
    """
    kinds = [np.int32] * 3 + [np.int64, np.int32] + [bool] * 5
    fields = DateParts(*(np.zeros(len(texts), kind) for kind in kinds))
    weights = np.random.default_rng(0).integers(1, 2**63, _LONGEST + 1, np.uint64)
    for start in range(0, len(texts), _CHUNK):
        part = texts[start : start + _CHUNK]
        width = min(max(map(len, part)), _LONGEST) + 1
        points = part.astype(f"U{width}").view(np.uint32).reshape(len(part), width)
        if points.max() > 0xFF00:
            points[(points > 0xFF00) & (points < 0xFF5F)] -= 0xFEE0  # full-width forms
        digits = points - np.uint32(48)
        shapes = points - digits * (digits < 10)
        groups = pd.factorize(shapes @ weights[:width])[0]
        order = np.argsort(groups, kind="stable")
        for rows in np.split(order, np.cumsum(np.bincount(groups))[:-1]):
            if found := match_stamp(str(shapes[rows[0]].view(f"U{width}")[0])):
                group_digits = digits if len(rows) == len(digits) else digits[rows]
                _store(fields, rows + start, found, group_digits)
    return fields


def _store(fields: DateParts, rows: np.ndarray, found: re.Match[str], digits: np.ndarray) -> None:
    said = {name: text for name, text in found.groupdict().items() if text}
    number = dict.fromkeys(_NUMBERS.split(), np.zeros(1, np.int64))
    for name in said.keys() & number.keys():
        for place in range(*found.span(name)):
            number[name] = number[name] * 10 + digits[:, place]
    has_date = "year" in said or "first" in said
    date: tuple[np.ndarray, np.ndarray | int, np.ndarray]
    if "first" in said:
        date = number["first"], number["middle"], number["last"]
    else:
        month = _month_of(said["name"]) if "name" in said else number["month"]
        date = number["year"], month, number["day"] + ("day" not in said)
    hour = number["hour"]
    half = (said.get("half") or said.get("early", "")).lower()
    if half:
        hour = np.where(hour > 12, hour, hour % 12 + 12 * (half[0] in "p下"))
    seconds = (hour * 60 + number["minute"]) * 60 + number["second"]
    in_range = (number["minute"] < 60) & (number["second"] <= 60)
    in_range = in_range & ((seconds <= 86_400) | (not has_date))
    fraction = number["fraction"] * 10**6 // 10 ** len(said.get("fraction", ""))
    offset = (number["zone_hour"] * 60 + number["zone_minute"]) * int(said.get("sign", "") + "1")
    values = (
        *date,
        seconds * 10**6 + fraction,
        offset + 60 * _ZONE_HOURS.get(said.get("zone", "").lower(), 0),
        has_date & in_range,
        ("hour" in said) & in_range,
        "zone" in said or "sign" in said,
        "first" in said,
        said.get("mark") == ".",
    )
    for field, value in zip(fields, values, strict=True):
        field[rows] = value


def calendar_days(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    """The dates as datetime64[us], with NaT for those that do not exist."""
    year = year + (year < 100) * 1900 + (year < 69) * 100
    exists = (year >= _YEARS[0]) & (year <= _YEARS[-1]) & (month >= 1) & (month <= 12) & (day >= 1)
    months = ((year - _YEARS[0]) * 12 + month - 1) * exists
    starts = _MONTH_STARTS.view(np.int64)
    days = starts[months] + day - 1
    exists &= days < starts[months + 1]
    return np.where(exists, days * 86_400_000_000, np.iinfo(np.int64).min).view("M8[us]")


def stamps_in(order: str, fields: DateParts) -> np.ndarray:
    """The local times, with the cells whose order is not evident read in `order`."""
    written = fields[:3]
    parts = (np.where(fields.is_open, written[k], written[j]) for j, k in enumerate(ORDERS[order]))
    stamps = calendar_days(*parts) + fields.microseconds.view("m8[us]")
    stamps[~fields.has_date] = np.datetime64("NaT", "us")
    return stamps


def settle_order(fields: DateParts, trust_sorting: bool = True) -> tuple[list[str], str]:
    """The `ORDERS` that the dates may be in and, if just one is left, the reason for it.

    None is left if the cells contradict one another, and several if they are ambiguous. Pass
    `trust_sorting=False` if the rows may have been sorted as text, which looks like month first.
    """
    stamps = {order: stamps_in(order, fields) for order in ORDERS}
    possible = [order for order, rows in ruled_out(fields).items() if not rows.any()]
    # A cell that is no date in any order is for the caller to report.
    if not possible or any(np.isnat(stamps[order]).any() for order in possible):
        return possible[:1], ""
    if all((stamps[order] == stamps[possible[0]]).all() for order in possible[1:]):
        return possible[:1], "the only order that fits"
    steps = {order: np.diff(stamps[order].view(np.int64)) for order in possible}
    if chosen := _only_unbroken(steps) or (trust_sorting and _only_sorted(steps)):
        return [chosen], "the only order in which the rows follow on"
    if "dmy" in possible and (fields.is_dotted & (fields.day > 99))[fields.is_open].all():
        return ["dmy"], "as dates with dots are"
    return possible, ""


def ruled_out(fields: DateParts) -> dict[str, np.ndarray]:
    """For each order, the cells that are dates in another order but not in this one."""
    fails = {order: np.isnat(stamps_in(order, fields)) & fields.is_open for order in ORDERS}
    is_no_date = np.all(list(fails.values()), axis=0)
    return {order: rows & ~is_no_date for order, rows in fails.items()}


def _only_unbroken(steps: dict[str, np.ndarray]) -> str | None:
    """The order in which the rows run on without a jump, if every other order has a large one.

    A logger that runs through midnight goes on to the next day, not to the next month.
    """
    table = np.abs(list(steps.values()))
    moves = table.all(axis=0)
    differ = (table != table[0]).any(axis=0)
    if moves.sum() < 3 or not differ.any():
        return None
    jumps = table[:, differ].max(axis=1) / np.median(table[:, moves], axis=1)
    best, second = np.sort(jumps)[:2]
    order = list(steps)[int(np.argmin(jumps))]
    direction = np.sign(np.median(steps[order][moves]))
    keeps_direction = (np.sign(steps[order][differ]) == direction).all()
    return order if keeps_direction and best <= 3 and second >= 10 * best else None


def _only_sorted(steps: dict[str, np.ndarray]) -> str | None:
    """The one order, if any, in which at least six distinct dates are sorted."""
    orders = [order for order, step in steps.items() if (step >= 0).all() or (step <= 0).all()]
    return orders[0] if len(orders) == 1 and np.count_nonzero(steps[orders[0]]) >= 5 else None
