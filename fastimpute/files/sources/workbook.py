"""Excel and OpenDocument workbooks."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from fastimpute.files import limits
from fastimpute.files.parsing.cells import Kind, is_blank, kind_of, spread
from fastimpute.files.parsing.framing import frame
from fastimpute.files.parsing.grid import Grid, Log, quoted
from fastimpute.files.parsing.header import find_header
from fastimpute.files.parsing.numbers import marks_in
from fastimpute.files.read_options import ReadOptions
from fastimpute.files.sources.workbook_checks import Package, damaged

_HEAD_ROWS = 1000
_NUMERIC = ("floating", "integer", "mixed-integer-float", "empty")


def read_workbook(path: Path, options: ReadOptions) -> Grid:
    package = Package(path)
    with _refusing_damage():
        book = CalamineWorkbook.from_path(path)
    with contextlib.closing(book):
        name, sheet = _choose_sheet(book, package, options.sheet)
        others = [other for other in book.sheet_names if other != name]
    log = Log({"Format": "workbook", "Sheet": name})
    if options.sheet is None and (others := [o for o in others if package.may_hold_table(o)]):
        log.notes.append(f"Read the sheet {name!r}. --sheet chooses another: {quoted(others)}.")
    top, left = sheet.start or (0, 0)
    cells = np.array(sheet.to_python(), object, ndmin=2)
    rows: list[Any] = [[]] * top + cells[:_HEAD_ROWS].tolist()
    header = find_header(rows, options.header)
    first = header.start - top
    # A merged date, name or class stands for each of its rows. A merged number is one reading.
    for (row, column), (last, _) in _merged(sheet):
        row, column = row - top, column - left
        is_inside = first <= row < len(cells) and 0 <= column < cells.shape[1]
        if is_inside and kind_of(cells[row, column]) is not Kind.NUMBER:
            cells[row : last - top + 1, column] = cells[row, column]
    cells = cells[first:]
    index = pd.RangeIndex(header.start + 1, header.start + 1 + len(cells), name="row")
    body = pd.DataFrame({j: _column(column, index) for j, column in enumerate(cells.T)}, index)
    grid = frame(rows, header, body, options, log)
    grid.marks = marks_in(spread(cells, 200).ravel())
    if grid.body.shape[1] > 1:
        suspects = np.flatnonzero([is_blank(cell) for cell in cells[:, 0]])
        grid.spacers = [index[k] for k in suspects if all(map(is_blank, cells[k]))]
    return grid


@contextlib.contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A panic in the Rust reader is not an Exception, and its class cannot be imported.
        if isinstance(error, CalamineError) or type(error).__name__ == "PanicException":
            raise damaged(error) from None
        raise


def _merged(sheet: Any) -> Any:
    try:
        return sheet.merged_cell_ranges or ()
    except (CalamineError, AttributeError):  # OpenDocument, or an older reader
        return ()


def _column(cells: np.ndarray, index: pd.Index) -> pd.Series:
    cells = np.where(cells == "", np.array(None), cells)
    if pd.api.types.infer_dtype(cells, skipna=True) in _NUMERIC:
        return pd.Series(cells.astype(np.float64), index)
    texts = [str(cell).upper() if isinstance(cell, bool) else cell for cell in cells]
    return pd.Series(texts, index, object)


def _load(book: CalamineWorkbook, package: Package, name: str) -> Any:
    package.check_sheet(name)
    with _refusing_damage(), warnings.catch_warnings():
        # Newer readers ask for a keyword that older ones lack.
        warnings.filterwarnings("ignore", "The default load_merged_cells", DeprecationWarning)
        sheet = book.get_sheet_by_name(name)
    what = f"Sheet {name!r} has"
    limits.check_shape(sheet.height, sheet.width, limits.SHEET_CELLS, what, "Save it as CSV.")
    return sheet


def _choose_sheet(
    book: CalamineWorkbook, package: Package, stated: str | int | None
) -> tuple[str, Any]:
    """The stated sheet, or the first visible one with a table, past any cover or notes."""
    names = book.sheet_names
    if stated is not None:
        alike = [name for name in names if name.strip().casefold() == str(stated).casefold()]
        alike = [] if isinstance(stated, int) else alike
        if not alike and str(stated).isdecimal() and 1 <= int(stated) <= len(names):
            alike = [names[int(stated) - 1]]
        if not alike:
            raise ValueError(f"There is no sheet {stated!r}. Choose from {quoted(names, 20)}.")
        return alike[0], _load(book, package, alike[0])
    best: tuple[int, str, Any] | None = None
    visible = [
        item.name
        for item in book.sheets_metadata
        if item.typ == SheetTypeEnum.WorkSheet and item.visible == SheetVisibleEnum.Visible
    ]
    for name in visible or names:
        sheet = _load(book, package, name)
        rows = sheet.to_python(nrows=200) if sheet.start else []
        values = [sum(kind_of(c) in (Kind.NUMBER, Kind.DATE) for c in row[:50]) for row in rows]
        full = sum(count >= min(2, sheet.width) for count in values)
        if full >= max(min(3, len(rows) - 1), 1) or sum(map(bool, values)) >= 20:
            return name, sheet
        if rows and (best is None or sum(values) > best[0]):
            best = sum(values), name, sheet
    if best is None:
        raise ValueError("The workbook is empty.")
    return best[1:]
