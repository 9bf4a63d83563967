"""An Excel workbook: a worksheet for each table, with the filled cells shaded."""

import datetime
import math
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from fastimpute.files.marks import LOOKS, Mark
from fastimpute.files.wording import text_width
from fastimpute.files.writers import Format
from fastimpute.files.writers.sheet import Sheet, columns_of_kind

_LIMIT = (1_048_576, 16_384)
_LONGEST_TEXT = 32_767
_WIDEST_HEADER, _WIDEST_TEXT = 24, 100
_SAMPLE_ROWS = 300
_HEADER = {"bold": True, "bg_color": "#e8edf3", "text_wrap": True, "valign": "vcenter"}
_FIRST_DATE = datetime.datetime(1900, 3, 1)  # spreadsheets disagree about earlier days


class _Exact(float):
    """XlsxWriter formats a number to 16 digits, which changes those that need 17."""

    def __format__(self, spec: str) -> str:
        return repr(self)


class _Styles:
    """Cell formats, each made once."""

    def __init__(self, workbook: Any) -> None:
        self._workbook = workbook
        self._made: dict[tuple[Any, ...], Any] = {}

    def __call__(self, **properties: Any) -> Any:
        key = tuple(properties.items())
        if key not in self._made:
            self._made[key] = self._workbook.add_format(properties)
        return self._made[key]


def _date_pattern(stamps: pd.DatetimeIndex | pd.Timestamp) -> str | None:
    """How to show these dates; None if a cell cannot hold them exactly."""
    if stamps.tz is None and not np.any(stamps < _FIRST_DATE):
        for unit, clock in (("D", ""), ("s", " hh:mm:ss"), ("ms", " hh:mm:ss.000")):
            if np.all(stamps == stamps.floor(unit)):
                return "yyyy-mm-dd" + clock
    return None


def _fill_pattern(readings: np.ndarray) -> str:
    """Show fills to the decimals of the readings beside them. The cell keeps every digit."""
    size = np.abs(readings[np.isfinite(readings)]).max(initial=0)
    if not 1e-4 < size < 1e9:
        return "General"
    most = max(1, 7 - int(np.log10(size)))
    fits = (
        d for d in range(1, most) if np.allclose(readings, readings.round(d), 0, 1e-9 * size, True)
    )
    return "0." + "0" * next(fits, most)


def _list_pattern(values: np.ndarray) -> str:
    """Fixed decimals for a column of a list, unless they would hide its small numbers."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    is_even = sizes.max(initial=0) < 1e5 * sizes.min(initial=np.inf)
    return _fill_pattern(sizes) if is_even else "General"


class _Page:
    def __init__(self, worksheet: Any, styles: _Styles, sheet: Sheet) -> None:
        self.worksheet, self.styles, self.sheet = worksheet, styles, sheet
        header, unit_rows, self.body, self.is_axis = sheet.layout
        self.heading = [header, *unit_rows]
        self.sample = self.body.iloc[:: max(1, len(self.body) // _SAMPLE_ROWS)]
        self.kinds = [dtype.kind for dtype in self.body.dtypes]
        self.patterns = {
            j: _date_pattern(pd.DatetimeIndex(self.body[j]).dropna())
            for j in columns_of_kind(self.body, "M")
        }
        self.widths = [self._width(j) for j in self.body]
        self.looks = [self._looks(j) for j in self.body]

    def _width(self, j: int) -> int:
        title = min(max(text_width(row[j]) for row in self.heading), _WIDEST_HEADER)
        if self.kinds[j] in "fiub":
            return max(title, 9) + 3
        if j in self.patterns:
            return max(title, len(self.patterns[j] or "yyyy-mm-dd hh:mm:ss+hh:mm")) + 3
        cells = map(text_width, self.sample[j].dropna().unique())
        return min(max(title, 8, *cells) + 3, _WIDEST_TEXT)

    def _looks(self, j: int) -> list[dict[str, Any]]:
        """The column's cell properties for each `Mark`."""
        plain: dict[str, Any] = {}
        if self.patterns.get(j):
            plain = {"num_format": self.patterns[j], "align": "left"}
        elif j > 0 and self.kinds[j] == "O":  # apart from the number before it
            plain = {"align": "left", "indent": 1}
        elif self.sheet.marks is None and self.kinds[j] == "f":
            plain = {"num_format": _list_pattern(self.body[j].to_numpy(float, na_value=np.nan))}
        fill = dict(plain)
        if self.sheet.marks is not None and self.kinds[j] == "f":
            marks = self.sheet.marks[self.sample.index, j]
            fill["num_format"] = _fill_pattern(self.sample[j].to_numpy()[marks == Mark.OBSERVED])
        return [fill | {"bg_color": LOOKS[mark].tint} if mark else plain for mark in Mark]

    def _put_text(self, row: int, j: int, text: str, style: Any) -> None:
        if len(text) > _LONGEST_TEXT:
            raise ValueError(f"A text in row {row + 1} is too long for a workbook. Write CSV.")
        if text.startswith("<r>"):  # XlsxWriter would take it for its own markup
            self.worksheet.write_rich_string(row, j, text[:1], style, text[1:], style)
        else:
            self.worksheet.write_string(row, j, text, style)

    def _put(self, row: int, j: int, cell: Any, look: dict[str, Any]) -> None:
        """Write a cell of any type. Text is never taken for a formula, a number or a link."""
        pattern = None
        if isinstance(cell, datetime.date):
            known = j in self.patterns and row >= len(self.heading)
            pattern = self.patterns[j] if known else _date_pattern(pd.Timestamp(cell))
        elif isinstance(cell, datetime.time) and not cell.microsecond:
            pattern = "hh:mm:ss"
        if pattern:
            self.worksheet.write_datetime(
                row, j, cell, self.styles(**look | {"num_format": pattern})
            )
        elif cell is None or cell == "":
            self.worksheet.write_blank(row, j, None, self.styles(**look))
        elif isinstance(cell, bool | np.bool_):
            self.worksheet.write_boolean(row, j, bool(cell), self.styles(**look))
        elif isinstance(cell, float | np.floating) and math.isfinite(cell):
            self.worksheet.write_number(row, j, _Exact(cell), self.styles(**look))
        elif isinstance(cell, int | np.integer) and abs(int(cell)) < 1e15:
            self.worksheet.write_number(row, j, cell, self.styles(**look))
        else:
            self._put_text(row, j, str(cell), self.styles(**look))

    def _write_heading(self) -> None:
        for row, cells in enumerate(self.heading):
            lines = max(
                -(-text_width(c) // (w - 3)) for c, w in zip(cells, self.widths, strict=True)
            )
            self.worksheet.set_row(row, 3 + 15 * min(max(lines, 1), 6))
            for j, cell in enumerate(cells):
                side = "right" if self.kinds[j] in "fiub" else "left"
                look = {
                    "bold": row == 0,
                    "align": side,
                    "indent": self.looks[j][0].get("indent", 0),
                }
                self._put(row, j, cell, _HEADER | look)

    def write(self) -> None:
        worksheet, top, marks = self.worksheet, len(self.heading), self.sheet.marks
        for j, width in enumerate(self.widths):
            worksheet.set_column(j, j, width)
        worksheet.freeze_panes(top, [*self.is_axis, False].index(False))
        worksheet.repeat_rows(0, top - 1)
        if marks is None:
            worksheet.autofilter(0, 0, len(self.body), len(self.widths) - 1)
        self._write_heading()
        styles = [[self.styles(**look) for look in looks] for looks in self.looks]
        for rows, cells in self.sheet.blocks(self.body):
            shades = np.zeros(cells.shape, int) if marks is None else marks[rows]
            lines = zip(cells, shades, strict=True)
            for row, (line, line_marks) in enumerate(lines, top + rows.start):
                for j, (cell, mark) in enumerate(zip(line, line_marks.tolist(), strict=True)):
                    if type(cell) is float and math.isfinite(cell):
                        worksheet.write_number(row, j, _Exact(cell), styles[j][mark])
                    elif cell is not None or mark:
                        self._put(row, j, cell, self.looks[j][mark])


def _write(sheets: Iterable[Sheet], path: Path) -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        workbook = xlsxwriter.Workbook(path, options)
        styles = _Styles(workbook)
        for sheet in sheets:
            _Page(workbook.add_worksheet(sheet.title), styles, sheet).write()
        try:
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None


WORKBOOK = Format(_write, has_sheets=True, limit=_LIMIT)
