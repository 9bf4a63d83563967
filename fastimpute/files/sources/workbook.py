"""Excel and OpenDocument workbooks."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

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
from fastimpute.files.sources.workbook_parts import Package, SheetFacts, damaged
from fastimpute.messages import Message, Option

_HEAD_ROWS = 1000
_NUMERIC = ("floating", "integer", "mixed-integer-float", "empty")


class _Sheet(NamedTuple):
    name: str
    cells: Any
    facts: SheetFacts


def read_workbook(path: Path, options: ReadOptions) -> Grid:
    package = Package(path)
    with _refusing_damage():
        book = CalamineWorkbook.from_path(path)
    with contextlib.closing(book):
        name, sheet, facts = _choose_sheet(book, package, options.sheet)
        others = [other for other in book.sheet_names if other != name]
    log = Log({"Format": "workbook", "Sheet": name})
    if options.sheet is None and (others := [o for o in others if package.may_hold_table(o)]):
        log.notes.append(
            Message(
                f"Read the sheet {name!r}. ",
                Option("sheet"),
                f" chooses another: {quoted(others)}.",
            )
        )
    top, left = sheet.start or (0, 0)
    cells = np.array(sheet.to_python(), object, ndmin=2)
    rows: list[Any] = [[]] * top + cells[:_HEAD_ROWS].tolist()
    header = find_header(rows, options.header)
    first = header.start - top
    # A merged date, name or class stands for each of its rows. A merged number is one reading.
    for (row, column), (last, _) in facts.merges:
        row, column = row - top, column - left
        is_inside = first <= row < len(cells) and 0 <= column < cells.shape[1]
        if is_inside and kind_of(cells[row, column]) is not Kind.NUMBER:
            cells[row : last - top + 1, column] = cells[row, column]
    cells = cells[first:]
    index = pd.RangeIndex(header.start + 1, header.start + 1 + len(cells), name="row")
    if facts.rows is not None:
        index = pd.Index(facts.rows[index - 1], name="row")
    body = pd.DataFrame({j: _column(column, index) for j, column in enumerate(cells.T)}, index)
    grid = frame(rows, header, body, options, log)
    grid.marks, grid.day_zero = marks_in(spread(cells, 200).ravel()), package.day_zero
    grid.uncomputed = {row: f"Cell {at} of sheet {name!r}" for row, at in facts.uncomputed.items()}
    if grid.body.shape[1] > 1:
        suspects = np.flatnonzero([is_blank(cell) for cell in cells[:, 0]])
        grid.spacers = [index[k] for k in suspects if all(map(is_blank, cells[k]))]
    return grid


def sheet_names(path: Path) -> list[str]:
    Package(path)  # refuses one that is too large to open
    with _refusing_damage(), contextlib.closing(CalamineWorkbook.from_path(path)) as book:
        return book.sheet_names


@contextlib.contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A panic in the Rust reader is not an Exception, and its class cannot be imported.
        if isinstance(error, CalamineError) or type(error).__name__ == "PanicException":
            raise damaged(error) from None
        raise


def _column(cells: np.ndarray, index: pd.Index) -> pd.Series:
    cells = np.where(cells == "", np.array(None), cells)
    if pd.api.types.infer_dtype(cells, skipna=True) in _NUMERIC:
        return pd.Series(cells.astype(np.float64), index)
    texts = [str(cell).upper() if isinstance(cell, bool) else cell for cell in cells]
    return pd.Series(texts, index, object)


def _load(book: CalamineWorkbook, package: Package, name: str) -> _Sheet:
    facts, knows_merges = package.examine(name), not package.open_document
    with _refusing_damage():
        source = book if facts.compact is None else CalamineWorkbook.from_filelike(facts.compact)
        sheet = source.get_sheet_by_name(name, load_merged_cells=knows_merges)
    if knows_merges:
        facts.merges = sheet.merged_cell_ranges
    what = f"Sheet {name!r} has"
    limits.check_shape(sheet.height, sheet.width, limits.SHEET_CELLS, what, "Save it as CSV.")
    return _Sheet(name, sheet, facts)


def _choose_sheet(book: CalamineWorkbook, package: Package, stated: str | int | None) -> _Sheet:
    """The stated sheet, or the first visible one with a table, past any cover or notes."""
    names = book.sheet_names
    if stated is not None:
        alike = [name for name in names if name.strip().casefold() == str(stated).casefold()]
        alike = [] if isinstance(stated, int) else alike
        if not alike and str(stated).isdecimal() and 1 <= int(stated) <= len(names):
            alike = [names[int(stated) - 1]]
        if not alike:
            raise ValueError(f"There is no sheet {stated!r}. Choose from {quoted(names, 20)}.")
        return _load(book, package, alike[0])
    best: tuple[int, _Sheet] | None = None
    visible = [
        item.name
        for item in book.sheets_metadata
        if item.typ == SheetTypeEnum.WorkSheet and item.visible == SheetVisibleEnum.Visible
    ]
    for name in visible or names:
        loaded = _load(book, package, name)
        sheet = loaded.cells
        rows = sheet.to_python(nrows=200) if sheet.start else []
        values = [sum(kind_of(c) in (Kind.NUMBER, Kind.DATE) for c in row[:50]) for row in rows]
        full = sum(count >= min(2, sheet.width) for count in values)
        if full >= max(min(3, len(rows) - 1), 1) or sum(map(bool, values)) >= 20:
            return loaded
        if rows and (best is None or sum(values) > best[0]):
            best = sum(values), loaded
    if best is None:
        raise ValueError("The workbook is empty.")
    return best[1]
