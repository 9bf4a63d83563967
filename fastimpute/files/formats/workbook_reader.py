"""Read Excel and OpenDocument workbooks.

Calamine reads the cells. `Workbook` reads from the archive what calamine does not tell, or tells
too late: a sheet's extent, uncomputed formulas, the date system and OpenDocument's merged cells.
"""

import contextlib
import functools
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from fastimpute.files.parsing.cells import VALUES, CellType, is_blank, kind_of, spread
from fastimpute.files.parsing.column_types import marks_in
from fastimpute.files.parsing.header import find_header
from fastimpute.files.parsing.raw_table import DAY_ZERO, Log, RawTable, frame
from fastimpute.files.read_options import (
    MAX_SHEET_CELLS,
    MAX_UNPACKED_BYTES,
    ReadOptions,
    check_shape,
)
from fastimpute.files.wording import quoted
from fastimpute.messages import Message, Option
from fastimpute.tables.stamps import NUMBER_TYPES

Merge = tuple[tuple[int, int], tuple[int, int]]

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ElementTree.ParseError)
# A cell with only a format is an empty element, and does not count towards the extent.
_CELL = re.compile(rb'<(?:\w+:)?c(?: [^<>]*?)?? r="([A-Z]{1,3})(\d+)"[^<>]*(?<!/)>')
_FORMULA = re.compile(
    _CELL.pattern + rb"\s*<(?:\w+:)?f\b[^<>]*(?:/>|>[^<]*</[\w:]+>)\s*(?:<[\w:]+>([^<]+))?"
)
_PLACE = re.compile(rb"""(<(?:\w+:)?(?:row|c))(?=[\s/>])(?:([^<>]*?)\sr=["']([A-Z]*)(\d+)["'])?""")
_UNPLACED = re.compile(rb'<(?:\w+:)?c(?![^<>]*? r=")[\s>]')
_REFERENCE = re.compile(rb'(?<= r=")[A-Z]{0,3}\d+|(?<= ref=")[A-Z\d:]+')
# The flag of the 1904 system, as .xlsx, .xlsb and .xls store it.
_FROM_1904 = {
    "xl/workbook.xml": rb"""date1904=["'](?:1|true)""",
    "xl/workbook.bin": rb"(?s)\A.{,400}?\x99\x01.[%s]" % re.escape(bytes(range(1, 256, 2))),
    "": rb"(?s)\x09\x08.\x00\x00[\x05\x06]\x05\x00.{,4000}?\x22\x00\x02\x00\x01\x00",
}
_BLOCK = 4_000_000
_LONGEST_BLANK = 50  # rows or columns kept of an empty stretch, in a sheet that is mostly empty
_ROOMY_CELLS = 1_000_000
_HEAD_ROWS = 1000


@contextlib.contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A panic in the Rust reader is not an Exception, and its class cannot be imported.
        is_panic = type(error).__name__ == "PanicException"
        if not (is_panic or isinstance(error, (*_DAMAGE, CalamineError))):
            raise
        raise ValueError(
            f"It is not a workbook, or it is damaged or locked with a password ({error}). Save it "
            "again from the spreadsheet; if it is really text, rename it to .csv."
        ) from None


def _number(letters: bytes) -> int:
    return sum((code - 64) * 26**k for k, code in enumerate(letters[::-1]))


def _letters(number: int) -> str:
    return _letters((number - 1) // 26) + chr(65 + (number - 1) % 26) if number else ""


@dataclass
class Worksheet:
    """`cells` are calamine's. `uncomputed` holds a cell's name by row number. If long empty
    stretches were cut out, `rows` gives the old number of each row."""

    cells: Any = None
    uncomputed: dict[int, str] = field(default_factory=dict)
    merges: list[Merge] = field(default_factory=list)
    rows: np.ndarray | None = None


class Workbook:
    """A workbook that is small enough to open. The older, unzipped .xls format always is."""

    def __init__(self, path: Path, files: contextlib.ExitStack) -> None:
        self.day_zero = DAY_ZERO
        self._sheets: dict[str, zipfile.ZipInfo] = {}
        self._open_document: dict[str, Worksheet] = {}
        with _refusing_damage(), path.open("rb") as stream:
            books = self._unzip(path, files) if stream.read(2) == b"PK" else {"": stream.read()}
            self.book = files.enter_context(CalamineWorkbook.from_path(path))
        if any(re.search(_FROM_1904[name], book) for name, book in books.items()):
            self.day_zero = np.datetime64("1904-01-01")
        # Programs that cannot compute a formula store a zero, and ask to have it worked out.
        self._is_stale = any(re.search(rb'fullCalcOnLoad="[1t]', book) for book in books.values())

    def _unzip(self, path: Path, files: contextlib.ExitStack) -> dict[str, bytes]:
        self._archive = archive = files.enter_context(zipfile.ZipFile(path))
        size = sum(part.file_size for part in archive.infolist())
        if size > MAX_UNPACKED_BYTES:
            raise ValueError(
                f"The workbook unpacks to {size / 1e6:,.0f} MB, past the limit of "
                f"{MAX_UNPACKED_BYTES / 1e6:,.0f} MB. Save the sheet as CSV."
            )
        if part := archive.testzip():  # which also proves the sizes that it declares
            raise zipfile.BadZipFile(f"{part} is broken")
        self._sheets = _sheet_parts(archive)
        if "content.xml" in archive.namelist():
            stream = files.enter_context(archive.open("content.xml"))
            self._read_open_document(ElementTree.iterparse(stream))
        return {name: archive.read(name) for name in _FROM_1904.keys() & archive.namelist()}

    def _read_open_document(self, events: Iterable[tuple[str, ElementTree.Element]]) -> None:
        sheet = Worksheet()
        row = 0
        column = 0
        height = 0
        width = 0
        for _, element in events:
            tag = element.tag.rpartition("}")[2]
            said = {key.rpartition("}")[2]: value for key, value in element.items()}
            if tag == "null-date":
                self.day_zero = np.datetime64(said.get("date-value", str(DAY_ZERO))[:10])
            elif tag in ("table-cell", "covered-table-cell"):
                if "formula" in said and "value-type" not in said and not len(element):
                    sheet.uncomputed.setdefault(row + 1, f"{_letters(column + 1)}{row + 1}")
                if (span := int(said.get("number-rows-spanned", 1))) > 1:
                    sheet.merges.append(((row, column), (row + span - 1, column)))
                column += int(said.get("number-columns-repeated", 1))
                if "value-type" in said:
                    height = row + 1
                    width = max(width, column)
            elif tag == "table-row":
                row = row + int(said.get("number-rows-repeated", 1))
                column = 0
                element.clear()
            elif tag == "table":  # the library loads every sheet of this format at once
                _check_extent(said.get("name", ""), height, width)
                self._open_document[said.get("name", "")] = sheet
                sheet = Worksheet()
                row = 0
                height = 0
                width = 0

    def may_hold_table(self, name: str) -> bool:
        return name not in self._sheets or self._sheets[name].file_size > 1500

    def _blocks(self, name: str) -> Iterator[bytes]:
        """A sheet's XML. A row or cell without a reference follows the last, and gets one."""
        row = 0
        column = 0

        def placed(found: re.Match[bytes]) -> bytes:
            nonlocal row, column
            tag, before, letters, number = found.groups(b"")
            if tag.endswith(b"row"):
                row = int(number or row + 1)
                column = 0
            else:
                column = _number(letters) or column + 1
            return b'%s%s r="%s%d"' % (tag, before, _letters(column).encode(), int(number or row))

        with self._archive.open(self._sheets[name]) as stream:
            rest = b""
            while (block := stream.read(_BLOCK)) or rest:
                done, end, rest = (rest + block).rpartition(b"row>") if block else (rest, b"", b"")
                is_placed = not row and not _UNPLACED.search(done + end)
                yield done + end if is_placed else _PLACE.sub(placed, done + end)

    def load(self, name: str) -> Worksheet:
        sheet = self._open_document.get(name, Worksheet())
        knows_merges = not self._open_document
        with _refusing_damage():
            book = self._examine(name, sheet) if name in self._sheets else self.book
            sheet.cells = cells = book.get_sheet_by_name(name, load_merged_cells=knows_merges)
        sheet.merges = cells.merged_cell_ranges if knows_merges else sheet.merges
        what = f"Sheet {name!r} has"
        check_shape(cells.height, cells.width, MAX_SHEET_CELLS, what, "Save it as CSV.")
        return sheet

    def _examine(self, name: str, sheet: Worksheet) -> CalamineWorkbook:
        """Scan a sheet before calamine, which allocates the whole rectangle around its cells.
        Returns the workbook, less any long empty stretches of this sheet."""
        rows = {0}
        columns = {0}
        results: dict[bytes, dict[int, bytes]] = {}
        for text in self._blocks(name):
            if cells := _CELL.findall(text):
                letters, numbers = map(set, zip(*cells, strict=True))
                columns.update(map(_number, letters))
                rows.update(map(int, numbers))
            _check_extent(name, max(rows), max(columns))
            for found in _FORMULA.finditer(text) if re.search(rb"[<:]f[ >/]", text) else ():
                if found[3] or b't="str"' not in found[0]:
                    results.setdefault(found[1], {})[int(found[2])] = found[3] or b""
        for letter, values in results.items():
            is_unset = self._is_stale and set(values.values()) == {b"0"}
            unset = [row for row, value in values.items() if is_unset or not value]
            sheet.uncomputed |= {row: f"{letter.decode()}{row}" for row in unset}
        if max(rows) * max(columns) <= max(_ROOMY_CELLS, 3 * len(rows) * len(columns)):
            return self.book
        sheet.rows = _kept(rows)
        return self._renumbered(name, sheet.rows, _kept(columns))

    def _renumbered(self, name: str, rows: np.ndarray, columns: np.ndarray) -> CalamineWorkbook:
        @functools.cache
        def moved(reference: bytes) -> bytes:
            letters = reference.rstrip(b"0123456789")
            column = int(np.searchsorted(columns, _number(letters), "right"))
            row = np.searchsorted(rows, int(reference[len(letters) :] or 0), "right")
            return f"{_letters(column)}{row}".encode()

        copy = io.BytesIO()
        text = b"".join(self._blocks(name))
        text = _REFERENCE.sub(lambda found: b":".join(map(moved, found[0].split(b":"))), text)
        with zipfile.ZipFile(copy, "w") as target:
            for part in self._archive.namelist():
                is_sheet = part == self._sheets[name].filename
                target.writestr(part, text if is_sheet else self._archive.read(part))
        return CalamineWorkbook.from_filelike(io.BytesIO(copy.getvalue()))


def _kept(used: set[int]) -> np.ndarray:
    """The used rows or columns, with the start of each empty stretch between them."""
    near = np.unique(np.add.outer(sorted(used), np.arange(_LONGEST_BLANK + 1)))
    return near[(near > 0) & (near <= max(used))]


def _check_extent(name: str, rows: int, columns: int) -> None:
    what = f"Sheet {name!r} reaches to {_letters(columns)}{rows}, which makes"
    remedy = "Delete any stray cell far from the table, or save the sheet as CSV."
    check_shape(rows, columns, MAX_SHEET_CELLS, what, remedy)


def _sheet_parts(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    parts = {part.filename: part for part in archive.infolist()}
    book = "xl/workbook.xml"
    links = "xl/_rels/workbook.xml.rels"
    if book not in parts or links not in parts:
        return {}
    targets = {
        link.get("Id"): "xl/" + link.get("Target", "").removeprefix("/").removeprefix("xl/")
        for link in ElementTree.fromstring(archive.read(links))
    }
    return {
        sheet.get("name", ""): parts[targets[link]]
        for sheet in ElementTree.fromstring(archive.read(book)).iterfind(".//{*}sheet")
        for key, link in sheet.items()
        if key.endswith("}id") and targets.get(link) in parts
    }


def read_workbook(path: Path, options: ReadOptions) -> RawTable:
    with contextlib.ExitStack() as files:
        workbook = Workbook(path, files)
        sheet = _choose_sheet(workbook, options.sheet)
    name = sheet.cells.name
    others = [n for n in workbook.book.sheet_names if n != name and workbook.may_hold_table(n)]
    log = Log(how={"Format": "workbook", "Sheet": name})
    if options.sheet is None and others:
        choice = Message(Option("sheet"), f" chooses another: {quoted(others)}.")
        log.notes.append(Message(f"Read the sheet {name!r}. ", choice))
    top, left = sheet.cells.start or (0, 0)
    cells = np.array(sheet.cells.to_python(), object, ndmin=2)
    rows: list[Any] = [[]] * top + cells[:_HEAD_ROWS].tolist()
    header = find_header(rows, options.header)
    first = header.start - top
    # A merged date, name or class stands for each of its rows. A merged number is one reading.
    for (row, column), (last, _) in sheet.merges:
        row -= top
        column -= left
        is_inside = first <= row < len(cells) and 0 <= column < cells.shape[1]
        if is_inside and kind_of(cells[row, column]) is not CellType.NUMBER:
            cells[row : last - top + 1, column] = cells[row, column]
    cells = cells[first:]
    index = pd.RangeIndex(header.start + 1, header.start + 1 + len(cells), name="row")
    if sheet.rows is not None:
        index = pd.Index(sheet.rows[index - 1], name="row")
    body = pd.DataFrame({j: _column(column, index) for j, column in enumerate(cells.T)}, index)
    raw = frame(rows, header, body, options, log)
    raw.marks = marks_in(spread(cells, 200).ravel())
    raw.day_zero = workbook.day_zero
    raw.uncomputed = {row: f"Cell {at} of sheet {name!r}" for row, at in sheet.uncomputed.items()}
    if raw.body.shape[1] > 1:
        raw.spacers = index[[all(map(is_blank, row)) for row in cells]]
    return raw


def sheet_names(path: Path) -> list[str]:
    with contextlib.ExitStack() as files:
        return Workbook(path, files).book.sheet_names


def _column(cells: np.ndarray, index: pd.Index) -> pd.Series:
    cells = np.where(cells == "", np.array(None), cells)
    if pd.api.types.infer_dtype(cells, skipna=True) in (*NUMBER_TYPES, "empty"):
        return pd.Series(cells.astype(np.float64), index)
    texts = [str(cell).upper() if isinstance(cell, bool) else cell for cell in cells]
    return pd.Series(texts, index, object)


def _choose_sheet(workbook: Workbook, stated: Any) -> Worksheet:
    """The stated sheet, or the first visible one with a table, past any cover or notes."""
    names = workbook.book.sheet_names
    if stated is not None:
        known = {str(number): name for number, name in enumerate(names, 1)}
        if not isinstance(stated, int):
            known |= {name.strip().casefold(): name for name in names[::-1]}
        if str(stated).casefold() not in known:
            raise ValueError(f"There is no sheet {stated!r}. Choose from {quoted(names, 20)}.")
        return workbook.load(known[str(stated).casefold()])
    best = None
    most = -1
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    visible = [s.name for s in workbook.book.sheets_metadata if (s.typ, s.visible) == shown]
    for sheet in map(workbook.load, visible or names):
        rows = sheet.cells.to_python(nrows=200) if sheet.cells.start else []
        values = [sum(kind_of(cell) in VALUES for cell in row[:50]) for row in rows]
        full = sum(count >= min(2, sheet.cells.width) for count in values)
        if full >= max(min(3, len(rows) - 1), 1) or sum(map(bool, values)) >= 20:
            return sheet
        if rows and sum(values) > most:
            best = sheet
            most = sum(values)
    if best is None:
        raise ValueError("The workbook is empty.")
    return best
