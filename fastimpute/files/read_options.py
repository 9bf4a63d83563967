"""The options that say how to read a file, and the limits on its size."""

import math
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from fastimpute.files.wording import refusal
from fastimpute.messages import Option

FilePath = str | os.PathLike[str]
Names = str | Sequence[str]

_DECIMALS = {"point": ".", "dot": ".", ".": ".", "comma": ",", ",": ","}
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
# Each size limit is checked before the memory is asked for.
MAX_FILE_BYTES = 2_000_000_000
MAX_LINE_CHARACTERS = 16_000_000
MAX_COLUMNS = 500_000
MAX_CELLS = 250_000_000
MAX_UNPACKED_BYTES = 800_000_000
MAX_SHEET_CELLS = 20_000_000
# A table that `every` or a long layout spreads out is mostly gaps, each of which gets a fill.
MAX_SPREAD_CELLS = 60_000_000


class Lost(NamedTuple):
    """What stands for a lost reading. `texts` are case-folded; `detect` finds logger codes."""

    numbers: list[float]
    by_column: dict[str, list[float]]
    texts: set[str]
    detect: bool

    def numbers_for(self, column: str) -> list[float]:
        return self.numbers + self.by_column.get(column, [])


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What `read_table` and `read_file` take. None means: work it out from the file."""

    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    dates: str | None = None
    timezone: str | None = None
    axis: Names | None = None
    layout: str | None = None
    long: Names | None = None
    sensors: Names | None = None
    labels: Names | None = None
    groups: Names | None = None
    join: FilePath | Sequence[FilePath] | None = None
    join_sheet: str | int | None = None
    every: str | float | timedelta | None = None
    repeats: str | None = None
    scan: float | None = None
    resample: str | timedelta | None = None
    kinds: Any = "auto"
    limits: Any = None
    review: Any = None
    instruments: Any = None
    detection_limit: str | float | Sequence[str | float] = ()
    missing: str | float | Sequence[str | float] = "auto"
    keep_zeros: bool = False
    all_flags: bool = False

    def __post_init__(self) -> None:
        character = self.separator_character
        is_character = len(character) == 1 and character not in '"\r\n'
        is_encoding = _is_known("".encode, self.encoding)
        is_order = self.dates in ("dmy", "mdy", "ymd") or "%" in str(self.dates)
        checks = {
            "decimal": (self.decimal in _DECIMALS, "point or comma"),
            "separator": (is_character, "a character, tab or space"),
            "dates": (is_order, "dmy, mdy, ymd or a % pattern"),
            "layout": (self.layout in ("wide", "long", "across"), "wide, long or across"),
            "repeats": (self.repeats in ("first", "last"), "first or last"),
            "scan": ((self.scan or 0) >= 0, "a number of seconds"),
            "header": ((self.header or 0) >= 0, "a line number from 1, or 0 if there is no header"),
            "encoding": (is_encoding, "a name such as gbk, cp1252 or utf-16"),
            "timezone": (_is_known(ZoneInfo, self.timezone), "a name such as Europe/Zurich or UTC"),
        }
        for name, (is_valid, expected) in checks.items():
            if (given := getattr(self, name)) is not None and not is_valid:
                raise refusal(Option(name), f" takes {expected}, not {given!r}.")

    @property
    def decimal_mark(self) -> str:
        return _DECIMALS.get(self.decimal or "", "")

    @property
    def separator_character(self) -> str:
        return _SEPARATORS.get(self.separator or "", self.separator or "")

    @cached_property
    def lost(self) -> Lost:
        items = _listed(self.missing)
        lost = Lost([], {}, set(), bool(items) and "none" not in items)
        for item in (item for item in items if item not in ("auto", "none")):
            column, _, value = item.rpartition("=")
            if numbers := _numbers_in(value):
                (lost.by_column.setdefault(column, []) if column else lost.numbers).extend(numbers)
            else:
                lost.texts.add(unicodedata.normalize("NFKC", item).casefold())
        return lost

    @cached_property
    def detection_limits(self) -> dict[str, float]:
        """By column, and under "" for all others."""
        limits = {}
        for item in _listed(self.detection_limit):
            column, _, value = item.rpartition("=")
            limits[column] = next(iter(_numbers_in(value.replace(",", "."))), 0)
            if not 0 < limits[column] < math.inf:
                raise refusal(Option("detection_limit"), f" takes a positive number, not {item!r}.")
        return limits


def _is_known(look_up: Callable[[str], Any], name: str | None) -> bool:
    try:
        return name is None or look_up(name) is not None
    except (LookupError, ValueError, OSError):
        return False


def values_of(given: Any) -> list[Any]:
    """The values of an option that may be repeated."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [] if given is None else [given]
    return list(given)


def _listed(given: Any) -> list[str]:
    """The values of an option, split at Chinese commas, which are never decimal marks.

    >>> _listed(["停测，干孔", "水位＝0、-1"])
    ['停测', '干孔', '水位=0', '水位=-1']
    """
    items = []
    for value in values_of(given):
        column = ""
        for part in re.split("[，、]", str(value).replace("＝", "=")):
            name, sign, text = part.strip().rpartition("=")
            column = name + sign or column
            items.append(column + text if sign or _numbers_in(text) else text)
    return items


def _numbers_in(text: str) -> list[float]:
    """The numbers that one code may mean: "inf" has two signs, and "0,-9999" is a list.

    >>> _numbers_in("0,-9999"), _numbers_in("-99,9"), _numbers_in("dry")
    ([0.0, -9999.0], [-99.9], [])
    """
    # Digits after a lone comma are decimals, unless they could only be a code themselves.
    if re.fullmatch(r"-?\d+,(?:\d\d?|0+)", text) and not re.fullmatch(r"0,\d\d|.*,0", text):
        text = text.replace(",", ".")
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        return []
    return numbers + [-number for number in numbers if math.isinf(number)]


def check_shape(rows: float, columns: int, limit: int, what: str, remedy: str) -> None:
    """Refuse a table past `limit` cells. The message begins with `what`, such as "It has"."""
    if columns > MAX_COLUMNS:
        raise ValueError(f"{what} {columns:,} columns, past the limit of {MAX_COLUMNS:,}. {remedy}")
    if rows * columns > limit:
        raise ValueError(
            f"{what} {rows:,.0f} rows of {columns:,} columns, past the limit of {limit:,} cells. "
            + remedy
        )
