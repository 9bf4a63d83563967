"""The options that say how to read a file. Each has a command-line twin of the same name."""

import io
import math
import os
import re
import unicodedata
import zoneinfo
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

FilePath = str | os.PathLike[str]
Names = str | Sequence[str]

_DECIMALS = {"point": ".", "dot": ".", ".": ".", "comma": ",", ",": ","}
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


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
    join: FilePath | None = None
    join_sheet: str | int | None = None
    every: str | float | timedelta | None = None
    missing: str | float | Sequence[str | float] = "auto"
    keep_zeros: bool = False

    def __post_init__(self) -> None:
        if self.decimal is not None and self.decimal not in _DECIMALS:
            raise ValueError(f"--decimal takes point or comma, not {self.decimal!r}.")
        if self.separator is not None and (
            len(self.separator_character) != 1 or self.separator in '"\r\n'
        ):
            raise ValueError(
                f"--separator takes a character, tab or space, not {self.separator!r}."
            )
        if self.dates not in (None, "dmy", "mdy", "ymd") and "%" not in str(self.dates):
            raise ValueError(f"--dates takes dmy, mdy, ymd or a % pattern, not {self.dates!r}.")
        if self.layout not in (None, "wide", "long", "across"):
            raise ValueError(f"--layout takes wide, long or across, not {self.layout!r}.")
        if self.header is not None and self.header < 0:
            raise ValueError("--header takes a line number from 1, or 0 if there is no header.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            raise ValueError(
                f"--encoding takes a name such as gbk, cp1252 or utf-16, not {self.encoding!r}."
            ) from None
        try:
            if self.timezone is not None:
                zoneinfo.ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise ValueError(
                f"--timezone takes a name such as Europe/Zurich or UTC, not {self.timezone!r}."
            ) from None

    @property
    def decimal_mark(self) -> str:
        return _DECIMALS.get(self.decimal or "", "")

    @property
    def separator_character(self) -> str:
        return _SEPARATORS.get(self.separator or "", self.separator or "")

    @cached_property
    def lost(self) -> Lost:
        given = self.missing
        items = (
            [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
        )
        lost = Lost([], {}, set(), bool(items) and "none" not in items)
        for item in (str(item).strip() for item in items if item not in ("auto", "none")):
            column, _, value = item.rpartition("=")
            if numbers := _numbers_in(value):
                (lost.by_column.setdefault(column, []) if column else lost.numbers).extend(numbers)
            else:
                lost.texts.add(unicodedata.normalize("NFKC", item).casefold())
        return lost


def _numbers_in(text: str) -> list[float]:
    """The numbers that one code may mean: "inf" has two signs, and "0,-9999" is a list.

    >>> _numbers_in("0,-9999"), _numbers_in("-99,9"), _numbers_in("dry")
    ([0.0, -9999.0], [-99.9], [])
    """
    # Digits after a lone comma are decimals, unless they could only be a code themselves.
    is_decimal = re.fullmatch(r"-?\d+,(?:\d\d?|0+)", text) and not re.fullmatch(
        r"0,\d\d|.*,0", text
    )
    try:
        numbers = [
            float(part) for part in (text.replace(",", ".") if is_decimal else text).split(",")
        ]
    except ValueError:
        return []
    return numbers + [-number for number in numbers if math.isinf(number)]
