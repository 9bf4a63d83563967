"""What one cell holds, judged by its spelling alone: nothing, a number, a date or a position."""

import datetime
import enum
import functools
import itertools
import re
import unicodedata
from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.tables.stamps import match_stamp
from fastimpute.tables.text import CENSORED
from fastimpute.tables.words import LENGTH_UNIT, UNIT

Row = Sequence[Any]

# `BLANKS` mean "no value" in any column. A marker does so only among numbers, because words such
# as "none" and "无" are also classes.
BLANKS = frozenset(["", "NA", "N/A", "n/a", "#N/A", "#NV", "NaN", "NAN", "nan", "NULL", "null"])
_MARKER = re.compile(
    r"[-+]?nan|n[./ ]?[adrv]\.?|nat|<na>|null|none|nil|err(?:or)?\.?|err:\d+|missing|no ?data|"
    r"invalid|bad|fault|fail(?:ed)?|offline|over(?:flow|range)?|under(?:flow|range)|xx+|\\n|"
    r"k\. ?a\.?|n\. ?[bmc]\.?|fehler|fehlt|ausfall|lücke|erreur|manquant|lacune|abs|hs|"
    r"(?:sensor|instrument|logger|power) (?:fault|fail\w*|error|down)|not (?:read|measured)|"
    r"(?-i:MM)|out of (?:order|service)|缺数?|无|无数据|空|坏|[未停漏]观测|"
    r"[一-鿿]{0,6}(?:[缺未漏停]测|缺失|无效|失效|故障|[损已]坏|异常|[检维]修|[断停]电|中断|无读数|无法)[一-鿿]{0,4}|"
    r"#[^\W\d][\w/ ]*[!?]|#n/?[adv]|-?\d\.#(?:qnan|ind)0*|[-–—−_/\\*?.#~× ]*",
    re.IGNORECASE,
)
NUMBER = re.compile(
    r"(?P<sign>[-+−–]?) ?(?P<digits>(?:\d{1,3}(?:[ '’.,]\d{3})+|\d+)(?:[.,]\d*)?|[.,]\d+)"
    rf"(?:[eED](?P<exponent>[-+−]?\d+))?(?: ?(?P<unit>{UNIT})| (?P<letter>[CFKVAsh]))?",
)
INFINITY = re.compile(r"([-+]?)(?:inf(?:inity)?|∞|\d\.#inf)", re.IGNORECASE)
_FORMULA = re.compile(r"'*[\t\r]*[-=+@]")
_SIGNED = re.compile(r"[-+](?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?")
_TO_ZEROS = str.maketrans("123456789", "0" * 9)
_POSITION = re.compile(
    r"(?:(?:[xz]\s?=|(?:pos|position|depth|distance|tiefe|深度|位置)[ _=]?)\s?)?"
    r"(?P<number>[-+]?(?:0|[1-9]\d*|\d+(?=[.,]))(?:[.,]\d*)?(?:e[-+]?\d+)?)"
    rf"[ _]?[(\[]?(?P<unit>{LENGTH_UNIT})?[)\]]?",
    re.IGNORECASE,
)


class CellType(enum.Enum):
    EMPTY = enum.auto()
    NUMBER = enum.auto()
    DATE = enum.auto()
    TEXT = enum.auto()


VALUES = (CellType.NUMBER, CellType.DATE)


def tidy(text: str) -> str:
    """Strip a cell, and turn full-width digits and no-break spaces into plain ones."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\u200b", "").replace("\ufeff", "")
    return text.strip()


def guarded(text: str) -> str:
    """Text with an apostrophe before it, if a spreadsheet would evaluate it in a CSV file.

    >>> [guarded(text) for text in ("=A1", "-2.5", "'=A1", "'a'")]
    ["'=A1", '-2.5', "''=A1", "'a'"]
    """
    return "'" + text if _FORMULA.match(text) and not _SIGNED.fullmatch(text) else text


def unguarded(cell: Any) -> Any:
    """Undo `guarded`."""
    is_guarded = isinstance(cell, str) and cell[:1] == "'" and _FORMULA.match(cell)
    return cell[1:] if is_guarded else cell


def is_marker(text: str) -> bool:
    """Whether tidy text is one of the usual ways to write "no reading"."""
    return _MARKER.fullmatch(text) is not None


def is_blank(cell: Any) -> bool:
    return not cell.strip() if isinstance(cell, str) else bool(pd.isna(cell))


def kind_of(cell: Any) -> CellType:
    if isinstance(cell, str):
        return _kind_of_shape(cell[:80].translate(_TO_ZEROS))
    if is_blank(cell):
        return CellType.EMPTY
    if isinstance(cell, datetime.date | datetime.time | datetime.timedelta):
        return CellType.DATE
    is_number = isinstance(cell, Number) and not isinstance(cell, bool)
    return CellType.NUMBER if is_number else CellType.TEXT


@functools.lru_cache(4096)
def _kind_of_shape(shape: str) -> CellType:
    shape = tidy(shape)
    if is_marker(shape):
        return CellType.EMPTY
    shape = censored[2] if (censored := CENSORED.fullmatch(shape)) else shape
    if NUMBER.fullmatch(shape) or INFINITY.fullmatch(shape):
        return CellType.NUMBER
    return CellType.DATE if match_stamp(shape) else CellType.TEXT


def text_of(cell: Any) -> str:
    """A cell as a name: on one line, and without the ".0" or midnight that a workbook adds."""
    if is_blank(cell):
        return ""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return " ".join(str(cell).split())


def spread(cells: Any, count: int) -> Any:
    """At most `count` of the cells or rows, evenly spaced."""
    return cells[:: len(cells) // count + 1]


def position_of(cell: Any) -> tuple[float, str] | None:
    """The number and unit of a header such as 12.5, "12,5 m" or "x=12.5". "007" is a name."""
    found = _POSITION.fullmatch(tidy(text_of(cell)))
    return (float(found["number"].replace(",", ".")), found["unit"] or "") if found else None


def positions_of(cells: Sequence[Any], fewest: int = 5) -> np.ndarray | None:
    """The cells as numbers, if all are positions in one unit and they only rise or only fall."""
    found: list[Any] = list(itertools.takewhile(bool, map(position_of, cells)))
    if len(found) < max(len(cells), fewest) or len({unit for _, unit in found} - {""}) > 1:
        return None
    numbers = np.array([number for number, _ in found])
    return numbers if (np.diff(numbers) > 0).all() or (np.diff(numbers) < 0).all() else None
