"""Write an Excel workbook: a worksheet for each table, with the filled cells shaded.

XlsxWriter takes microseconds a cell, so it writes only an empty workbook, with the styles, widths
and panes. The rows are written as SpreadsheetML, a column at a time, into a copy of that. Text is
always an inline string, so it is never taken for a formula, a number or a link.
"""

import datetime
import io
import math
import re
import zipfile
from collections.abc import Iterator
from itertools import chain, product
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name, xl_range

from fastimpute.files.marks import ANY_DECIMALS, LOOKS, Mark, decimals_of, is_fill, is_gap
from fastimpute.files.parsing.cells import spread
from fastimpute.files.parsing.raw_table import DAY_ZERO
from fastimpute.files.record import numbers_of
from fastimpute.files.sheet import EXCEL_ROWS, Sheet, clock_text
from fastimpute.files.wording import text_width

LONGEST_TEXT = 32_767
# A cell that holds a date or a time needs one of these formats, by its place here.
DATE_PATTERNS = (None, "yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "yyyy-mm-dd hh:mm:ss.000", "hh:mm:ss")
_FIRST_DATE = datetime.datetime(1900, 3, 1)  # spreadsheets disagree about earlier days
# Characters that XML cannot hold or would change, and text that looks like their escape.
_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_BLANK = "/>"
_WIDEST_HEADER = 24
_WIDEST_TEXT = 100
_SAMPLE_ROWS = 600
_LONGEST_CELL = 200  # a bound on a cell's mean bytes, to tell if a sheet needs ZIP64
_HEADER = {"bg_color": "#e8edf3", "text_wrap": True, "valign": "vcenter"}
_NO_ROWS = re.compile(r"<sheetData/>|<sheetData>.*</sheetData>", re.DOTALL)
_Styles = dict[tuple[Any, ...], int]  # each look's place among the styles


def date_pattern(stamps: pd.DatetimeIndex | pd.Timestamp) -> int:
    """Which of the `DATE_PATTERNS` shows these dates; 0 if a cell cannot hold them exactly."""
    if stamps.tz is None and not np.any(stamps < _FIRST_DATE):
        for pattern, unit in enumerate(("D", "s", "ms"), 1):
            if np.all(stamps == stamps.floor(unit)):
                return pattern
    return 0


def _serials(stamps: Any) -> Any:
    return (stamps.to_numpy().astype("M8[ms]") - DAY_ZERO) / np.timedelta64(1, "D")


def _text(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        raise ValueError(f"The text {text[:30]!r}... is too long for a workbook. Write CSV.")
    text = _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", escape(text))
    space = ' xml:space="preserve"' * (text != text.strip() or "\n" in text)
    return f' t="inlineStr"><is><t{space}>{text}</t></is></c>'


def _cell(cell: Any, may_be_date: bool = True) -> tuple[str, int]:
    """The XML that follows a cell's reference, and which of the `DATE_PATTERNS` it needs."""
    if isinstance(cell, str):
        return _text(cell) if cell else _BLANK, 0
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return _BLANK, 0
    if isinstance(cell, bool | np.bool_):
        return f' t="b"><v>{int(cell)}</v></c>', 0
    if isinstance(cell, float | np.floating) and math.isfinite(cell):
        return f"><v>{float(cell)!r}</v></c>", 0
    if isinstance(cell, int | np.integer) and abs(int(cell)) < 1e15:
        return f"><v>{cell}</v></c>", 0
    if isinstance(cell, datetime.date) and may_be_date:
        if pattern := date_pattern(stamp := pd.Timestamp(cell)):
            return _cell(_serials(stamp))[0], pattern
    elif isinstance(cell, datetime.time) and not cell.microsecond:
        seconds = 3600 * cell.hour + 60 * cell.minute + cell.second
        return _cell(seconds / 86_400)[0], DATE_PATTERNS.index("hh:mm:ss")
    return _text(str(cell)), 0


def _spelled(column: pd.Series, pattern: int = 0) -> tuple[np.ndarray, np.ndarray | int]:
    """As `_cell`, for many. `pattern` is the `date_pattern` of the whole column, if it has one.

    Readings and labels repeat, and spelling is most of the work, so each is spelt once.
    """
    if pattern or column.dtype.kind == "f":
        values = _serials(pd.DatetimeIndex(column)) if pattern else numbers_of(column)
        codes, distinct = pd.factorize(values)
        if np.isfinite(distinct).all():
            numbers = [f"><v>{x!r}</v></c>" for x in distinct.tolist()]
            return np.array([*numbers, _BLANK], object)[codes], pattern
    codes, distinct = pd.factorize(column.array)
    cells = [*distinct.tolist(), None]
    if column.dtype == object and not all(type(cell) is str for cell in distinct):  # as True == 1
        codes = np.arange(len(column))
        cells = column.tolist()
    texts, patterns = zip(*(_cell(cell, column.dtype.kind != "M") for cell in cells), strict=True)
    return np.array(texts, object)[codes], np.array(patterns)[codes]


def rows_xml(top: int, texts: np.ndarray, styles: np.ndarray, extra: str = "") -> bytes:
    """Rows from the 0-based `top`. `texts` are as from `_cell`; `styles` follow references."""
    rows, width = texts.shape
    numbers = np.array([str(row) for row in range(top + 1, top + rows + 1)], object)
    pieces = np.empty((rows, 4 * width + 2), object)
    pieces[:, 0] = '<row r="' + numbers + f'"{extra}>'
    pieces[:, -1] = "</row>"
    pieces[:, 1:-1:4] = np.array([f'<c r="{xl_col_to_name(j)}' for j in range(width)], object)
    pieces[:, 2:-1:4] = numbers[:, None]
    pieces[:, 3:-1:4] = styles
    pieces[:, 4:-1:4] = texts
    return "".join(pieces.ravel().tolist()).encode()


def _style(look: dict[str, Any], styles: _Styles) -> int:
    """The number of a cell style. Each takes one number for every one of the `DATE_PATTERNS`."""
    return styles.setdefault(tuple(look.items()), len(styles)) * len(DATE_PATTERNS)


def _list_decimals(values: np.ndarray) -> int:
    """Four digits for the numbers of a list, unless fixed decimals would hide its small ones."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if not len(sizes) or sizes.max() > 1e5 * sizes.min():
        return ANY_DECIMALS
    return min(decimals_of(sizes), max(0, 3 - int(np.floor(np.log10(sizes.min())))))


class _Page:
    def __init__(self, sheet: Sheet, styles: _Styles) -> None:
        self.sheet = sheet
        self.heading = sheet.heading
        self.body = body = sheet.body.copy(deep=False)
        for j in sheet.columns_of_kind("m"):
            body[j] = clock_text(body[j])
        self.numeric = set(sheet.columns_of_kind("fiub"))
        dated = sheet.columns_of_kind("M")
        self.patterns = {j: date_pattern(pd.DatetimeIndex(body[j]).dropna()) for j in dated}
        self.widths = [self._width(j) for j in body]
        self.styles = [self._styles(j, styles) for j in body]
        self.heading_styles = [
            [_style(_HEADER | self._side(j) | {"bold": row == 0}, styles) for j in body]
            for row in range(len(self.heading))
        ]

    def _width(self, j: int) -> int:
        title = min(max(text_width(row[j]) for row in self.heading), _WIDEST_HEADER)
        if j in self.numeric:
            return max(title, 9) + 3
        if j in self.patterns:
            pattern = DATE_PATTERNS[self.patterns[j]] or "yyyy-mm-dd hh:mm:ss+hh:mm"
            return max(title, len(pattern)) + 3
        cells = map(text_width, set(spread(self.body[j].array, _SAMPLE_ROWS)))
        return min(max(title, 8, *cells) + 3, _WIDEST_TEXT)

    def _side(self, j: int) -> dict[str, Any]:
        """The alignment. Text is indented, to set it off from a number on its left."""
        return {"align": "right"} if j in self.numeric else {"align": "left", "indent": int(j > 0)}

    def _styles(self, j: int, styles: _Styles) -> np.ndarray:
        """The style of each cell of a column. A cell keeps every digit, however few it shows."""
        column = self.body[j]
        marks = np.zeros(len(column), int) if self.sheet.marks is None else self.sheet.marks[:, j]
        decimals = self.sheet.decimals.get(j, ANY_DECIMALS)
        if is_fill(marks).any() and not isinstance(column.dtype, pd.CategoricalDtype):
            readings = numbers_of(column)[~is_gap(marks)]
            decimals = np.where(is_gap(marks), decimals_of(readings), ANY_DECIMALS)
        elif self.sheet.marks is None and j not in self.sheet.decimals and column.dtype.kind == "f":
            decimals = _list_decimals(numbers_of(column))
        codes, distinct = pd.factorize(np.int64(len(Mark)) * decimals + marks)
        looks = []
        for shown, mark in zip(*np.divmod(distinct, len(Mark)), strict=True):
            look = {} if j in self.numeric else self._side(j)
            look |= {"num_format": f"{0:.{shown}f}"} if shown != ANY_DECIMALS else {}
            looks.append(look | ({"bg_color": LOOKS[mark].tint} if mark else {}))
        return np.array([_style(look, styles) for look in looks], np.int16)[codes]

    def add_to(self, workbook: Any) -> None:
        worksheet = workbook.add_worksheet(self.sheet.title)
        top = len(self.heading)
        for j, width in enumerate(self.widths):
            worksheet.set_column(j, j, width)
        labels = [*(item.is_axis for item in self.sheet.fields), False].index(False)
        worksheet.freeze_panes(top, labels)
        worksheet.repeat_columns(0, max(labels - 1, 0))
        worksheet.repeat_rows(0, top - 1)
        worksheet.set_landscape()
        if sum(self.widths) < 250:
            worksheet.fit_to_pages(1, 0)
        if self.sheet.marks is None:
            worksheet.autofilter(0, 0, len(self.body), len(self.widths) - 1)

    def xml(self, empty: str, style_texts: np.ndarray) -> Iterator[bytes]:
        """The worksheet `empty`, with the rows in it."""
        extent = xl_range(0, 0, len(self.heading) + len(self.body) - 1, len(self.widths) - 1)
        before, after = _NO_ROWS.split(re.sub(r'(?<=<dimension ref=")[^"]*', extent, empty))
        yield f"{before}<sheetData>".encode()
        for row, cells in enumerate(self.heading):
            widths = zip(cells, self.widths, strict=True)
            lines = np.clip(max(-(-text_width(cell) // (w - 3)) for cell, w in widths), 1, 6)
            texts, patterns = _spelled(pd.Series(cells, dtype=object))
            styles = style_texts[np.add(self.heading_styles[row], patterns)]
            yield rows_xml(row, texts[None], styles, f' ht="{3 + 15 * lines}" customHeight="1"')
        for rows in self.sheet.stretches():
            block = self.body.iloc[rows]
            texts = np.empty(block.shape, object)
            styles = np.empty(block.shape, np.int16)
            for j, column in block.items():
                texts[:, j], patterns = _spelled(column, self.patterns.get(j, 0))
                styles[:, j] = self.styles[j][rows] + patterns
            yield rows_xml(len(self.heading) + rows.start, texts, style_texts[styles])
        yield f"</sheetData>{after}".encode()


def _continued(sheet: Sheet) -> Iterator[Sheet]:
    """A list that is too long for one sheet continues on further sheets."""
    starts = range(0, len(sheet.body) or 1, EXCEL_ROWS - 1)
    for number, start in enumerate(starts, 1):
        rows = slice(start, start + starts.step)
        title = f"{sheet.title} {number}" if len(starts) > 1 else sheet.title
        marks = None if sheet.marks is None else sheet.marks[rows]
        decimals = {j: column[rows] for j, column in sheet.decimals.items()}
        yield Sheet(sheet.fields, sheet.body.iloc[rows], title, marks, decimals, sheet.advance)


def write_workbook(sheets: list[Sheet], path: Path) -> None:
    styles: _Styles = {}
    buffer = io.BytesIO()
    pages = {
        f"xl/worksheets/sheet{number}.xml": _Page(sheet, styles)
        for number, sheet in enumerate(chain.from_iterable(map(_continued, sheets)), 1)
    }
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        for page in pages.values():
            page.add_to(workbook)
        # A workbook keeps only the styles in use, so each goes on a blank cell, to be replaced.
        for row, (look, pattern) in enumerate(product(styles, DATE_PATTERNS)):
            style = workbook.add_format(dict(look) | ({"num_format": pattern} if pattern else {}))
            workbook.worksheets()[0].write_blank(row, 0, None, style)
    with (
        zipfile.ZipFile(buffer) as empty,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
    ):
        # For each style number, the XML that follows a cell's reference.
        numbers = re.findall(r'<c r="\w+"(?: s="(\d+)")?', empty.read(next(iter(pages))).decode())
        style_texts = np.array([f'" s="{n}"' if n.strip("0") else '"' for n in numbers], object)
        for name in empty.namelist():
            if name not in pages:
                book.writestr(name, empty.read(name))
                continue
            is_large = pages[name].body.size * _LONGEST_CELL >= 2**31
            with book.open(name, "w", force_zip64=is_large) as part:
                part.writelines(pages[name].xml(empty.read(name).decode(), style_texts))
