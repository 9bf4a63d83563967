"""How dates and times are spelled, and the fields of many such cells at once."""

import functools
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastimpute.files.parsing.words import plain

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
_PACKED_CLOCK = r"[T\s_]?(?P<hour>\d\d)(?P<minute>\d\d)?(?P<second>\d\d)?"
_NUMBERS = "year month day first middle last hour minute second zone_hour zone_minute fraction"
_LONGEST, _CHUNK = 64, 32_768


@functools.cache
def _pattern(index: int) -> re.Pattern[str] | None:
    # Compiled one at a time, as most files need only the first.
    clock = _CLOCK.replace("HOURS", "1,2").replace("MARK", r"(?:[:.时点]|(?P<dash>-)|\s?h\s?)")
    forms = [rf"{_WEEKDAY}{date}(?:{_BETWEEN}{clock}{_ZONE})?" for date in _DATES]
    forms += [*_WHOLE_MONTHS, *(date + _PACKED_CLOCK + _ZONE for date in (_DATES[-1], _DATES[0]))]
    forms.append(_CLOCK.replace("HOURS", "1,4").replace("MARK", "(?:[:h时点]|(?P<dash>(?!)))"))
    return re.compile(rf"\s*{forms[index]}\s*", re.IGNORECASE) if index < len(forms) else None


def match_stamp(text: str) -> re.Match[str] | None:
    """Match a date, a time of day or both. Whether the numbers are in range is not checked."""
    if len(text) > _LONGEST or len(re.findall(r"\d", text)) < 2:
        return None
    index = 0
    while pattern := _pattern(index):
        found = pattern.fullmatch(text)
        name = found and found.groupdict().get("name")
        if found and (not name or plain(name.lower()) in _MONTH_OF):
            return found
        index += 1
    return None


class DateParts(NamedTuple):
    """An entry per cell. Where the order is open, `year`, `month` and `day` hold the first,
    middle and last number as written. A time alone has no date; unreadable text has nothing."""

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
                own = digits if len(rows) == len(digits) else digits[rows]
                _store(fields, rows + start, found, own)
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
        month = _MONTH_OF[plain(said["name"].lower())] if "name" in said else number["month"]
        date = number["year"], month, number["day"] + ("day" not in said)
    hour, half = number["hour"], (said.get("half") or said.get("early", "")).lower()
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
