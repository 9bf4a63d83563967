"""The rows of a worksheet as SpreadsheetML, spelt a column at a time.

Text is always an inline string, so it is never taken for a formula, a number or a link.
"""

import datetime
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
from xlsxwriter.utility import xl_col_to_name

from fastimpute.kernels.policy import Ints

LONGEST_TEXT = 32_767
# A cell that holds a date or a time needs one of these formats, by its place here.
DATE_PATTERNS = (None, "yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "yyyy-mm-dd hh:mm:ss.000", "hh:mm:ss")
_FIRST_DATE = datetime.datetime(1900, 3, 1)  # spreadsheets disagree about earlier days
_DAY_ZERO = np.datetime64("1899-12-30", "ms")
# Characters that XML cannot hold or would change, and text that looks like their escape.
_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_BLANK = "/>"


class Spelt(NamedTuple):
    """What ends each cell's element, and which of the `DATE_PATTERNS` it needs."""

    texts: Any
    patterns: Ints | int = 0


def date_pattern(stamps: pd.DatetimeIndex | pd.Timestamp) -> int:
    """Which of the `DATE_PATTERNS` shows these dates; 0 if a cell cannot hold them exactly."""
    if stamps.tz is None and not np.any(stamps < _FIRST_DATE):
        for pattern, unit in enumerate(("D", "s", "ms"), 1):
            if np.all(stamps == stamps.floor(unit)):
                return pattern
    return 0


def _serials(stamps: Any) -> Any:
    return (stamps.to_numpy().astype("M8[ms]") - _DAY_ZERO) / np.timedelta64(1, "D")


def _text(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        raise ValueError(f"The text {text[:30]!r}... is too long for a workbook. Write CSV.")
    text = _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", escape(text))
    space = ' xml:space="preserve"' * (text != text.strip() or "\n" in text)
    return f' t="inlineStr"><is><t{space}>{text}</t></is></c>'


def _cell(cell: Any, may_be_date: bool = True) -> Spelt:
    if isinstance(cell, str):
        return Spelt(_text(cell) if cell else _BLANK)
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return Spelt(_BLANK)
    if isinstance(cell, bool | np.bool_):
        return Spelt(f' t="b"><v>{int(cell)}</v></c>')
    if isinstance(cell, float | np.floating) and math.isfinite(cell):
        return Spelt(f"><v>{float(cell)!r}</v></c>")
    if isinstance(cell, int | np.integer) and abs(int(cell)) < 1e15:
        return Spelt(f"><v>{cell}</v></c>")
    if isinstance(cell, datetime.date) and may_be_date:
        if pattern := date_pattern(stamp := pd.Timestamp(cell)):
            return Spelt(_cell(_serials(stamp)).texts, pattern)
    elif isinstance(cell, datetime.time) and not cell.microsecond:
        seconds = 3600 * cell.hour + 60 * cell.minute + cell.second
        return Spelt(_cell(seconds / 86_400).texts, DATE_PATTERNS.index("hh:mm:ss"))
    return Spelt(_text(str(cell)))


def _numbers(values: np.ndarray) -> np.ndarray:
    """Readings repeat, and spelling a float is most of the work, so each is spelt once."""
    codes, distinct = pd.factorize(values)
    texts = np.array([*[f"><v>{x!r}</v></c>" for x in distinct.tolist()], _BLANK], object)
    for k in np.flatnonzero(np.isinf(distinct)):
        texts[k] = _text(str(distinct[k]))
    return texts[codes]


def spell_cells(cells: Sequence[Any], may_be_dates: bool = True) -> Spelt:
    """Cells of any types."""
    words = {cell: _cell(cell) for cell in {cell for cell in cells if type(cell) is str}}
    spelt = [words[cell] if type(cell) is str else _cell(cell, may_be_dates) for cell in cells]
    texts, patterns = zip(*spelt, strict=True)
    return Spelt(np.array(texts, object), np.array(patterns))


def spell_column(column: pd.Series, pattern: int) -> Spelt:
    """`pattern` is the `date_pattern` of the whole column, if it holds dates."""
    if column.dtype.kind == "f":
        return Spelt(_numbers(column.to_numpy(np.float64, na_value=np.nan)))
    if pattern:
        return Spelt(_numbers(_serials(pd.DatetimeIndex(column))), pattern)
    if pd.api.types.is_object_dtype(column):  # where 1, 1.0 and True would count as one
        return spell_cells(column.tolist())
    codes, distinct = pd.factorize(column)
    texts, patterns = spell_cells([*distinct.tolist(), None], column.dtype.kind != "M")
    return Spelt(texts[codes], np.asarray(patterns)[codes])


def rows_xml(top: int, texts: np.ndarray, styles: np.ndarray, extra: str = "") -> bytes:
    """Rows from the 0-based `top`. `texts` are `Spelt`, and `styles` end each cell's reference."""
    rows, width = texts.shape
    numbers = np.array([str(row) for row in range(top + 1, top + rows + 1)], object)
    pieces = np.empty((rows, 4 * width + 2), object)
    pieces[:, 0], pieces[:, -1] = '<row r="' + numbers + f'"{extra}>', "</row>"
    pieces[:, 1:-1:4] = np.array([f'<c r="{xl_col_to_name(j)}' for j in range(width)], object)
    pieces[:, 2:-1:4], pieces[:, 3:-1:4], pieces[:, 4:-1:4] = numbers[:, None], styles, texts
    return "".join(pieces.ravel().tolist()).encode()
