"""What the workbook library does not tell, or not before it is too late: a sheet's extent, its
formulas without values, the date system, and the merged cells of OpenDocument."""

import functools
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from fastimpute.files import limits
from fastimpute.files.parsing.grid import DAY_ZERO

Merge = tuple[tuple[int, int], tuple[int, int]]

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ElementTree.ParseError)
# Cells that are only formatted close at once, and take no room.
_CELL = re.compile(rb'<(?:\w+:)?c(?: [^<>]*?)?? r="([A-Z]{1,3})(\d+)"[^<>]*(?<!/)>')
_FORMULA = re.compile(
    _CELL.pattern + rb"\s*<(?:\w+:)?f\b[^<>]*(?:/>|>[^<]*</[\w:]+>)\s*(?:<[\w:]+>([^<]+))?"
)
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


def damaged(error: BaseException) -> ValueError:
    return ValueError(
        f"It is not a workbook, or it is damaged or locked with a password ({error}). Save it "
        "again from the spreadsheet; if it is really text, rename it to .csv."
    )


def _number(letters: bytes) -> int:
    return sum((code - 64) * 26**k for k, code in enumerate(letters[::-1]))


def _letters(number: int) -> str:
    return _letters((number - 1) // 26) + chr(65 + (number - 1) % 26) if number else ""


@dataclass
class SheetFacts:
    """`uncomputed` holds a cell's name by row number. `compact` is the workbook without the long
    empty stretches of this sheet, and `rows` then gives the old number of each of its rows."""

    uncomputed: dict[int, str] = field(default_factory=dict)
    merges: list[Merge] = field(default_factory=list)
    compact: io.BytesIO | None = None
    rows: np.ndarray | None = None


class Package:
    """The parts of a workbook. One in the older, unzipped format is small by its nature."""

    def __init__(self, path: Path) -> None:
        self._path, self.day_zero = path, DAY_ZERO
        self._sheets: dict[str, zipfile.ZipInfo] = {}
        self.open_document: dict[str, SheetFacts] = {}
        try:
            with path.open("rb") as stream:
                books = self._unzip() if stream.read(2) == b"PK" else {"": stream.read()}
        except _DAMAGE as error:
            raise damaged(error) from None
        if any(re.search(_FROM_1904[name], book) for name, book in books.items()):
            self.day_zero = np.datetime64("1904-01-01")
        # Programs that cannot compute a formula store a zero, and ask to have it worked out.
        self._is_stale = any(re.search(rb'fullCalcOnLoad="[1t]', book) for book in books.values())

    def _unzip(self) -> dict[str, bytes]:
        with zipfile.ZipFile(self._path) as archive:
            size = sum(part.file_size for part in archive.infolist())
            if size > limits.UNPACKED_BYTES:
                raise ValueError(
                    f"The workbook unpacks to {size / 1e6:,.0f} MB, past the limit of "
                    f"{limits.UNPACKED_BYTES / 1e6:,.0f} MB. Save the sheet as CSV."
                )
            if part := archive.testzip():  # which also proves the sizes that it declares
                raise zipfile.BadZipFile(f"{part} is broken")
            self._sheets = _sheet_parts(archive)
            if "content.xml" in archive.namelist():
                with archive.open("content.xml") as stream:
                    self._read_open_document(ElementTree.iterparse(stream))
            return {name: archive.read(name) for name in _FROM_1904.keys() & archive.namelist()}

    def _read_open_document(self, events: Iterable[tuple[str, ElementTree.Element]]) -> None:
        facts, row, column, height, width = SheetFacts(), 0, 0, 0, 0
        for _, element in events:
            tag = element.tag.rpartition("}")[2]
            said = {key.rpartition("}")[2]: value for key, value in element.items()}
            if tag == "null-date":
                self.day_zero = np.datetime64(said.get("date-value", str(DAY_ZERO))[:10])
            elif tag in ("table-cell", "covered-table-cell"):
                if "formula" in said and "value-type" not in said and not len(element):
                    facts.uncomputed.setdefault(row + 1, f"{_letters(column + 1)}{row + 1}")
                if (span := int(said.get("number-rows-spanned", 1))) > 1:
                    facts.merges.append(((row, column), (row + span - 1, column)))
                column += int(said.get("number-columns-repeated", 1))
                if "value-type" in said:
                    height, width = row + 1, max(width, column)
            elif tag == "table-row":
                row, column = row + int(said.get("number-rows-repeated", 1)), 0
                element.clear()
            elif tag == "table":  # the library loads every sheet of this format at once
                _check_extent(said.get("name", ""), height, width)
                self.open_document[said.get("name", "")] = facts
                facts, row, height, width = SheetFacts(), 0, 0, 0

    def may_hold_table(self, name: str) -> bool:
        return name not in self._sheets or self._sheets[name].file_size > 1500

    def _blocks(self, name: str) -> Iterator[bytes]:
        with zipfile.ZipFile(self._path) as archive, archive.open(self._sheets[name]) as stream:
            rest = b""
            while block := stream.read(_BLOCK):
                done, end, rest = (rest + block).rpartition(b"row>")
                yield done + end
            yield rest

    def examine(self, name: str) -> SheetFacts:
        """The library allocates the whole rectangle around a sheet's cells, however few."""
        if name not in self._sheets:
            return self.open_document.get(name, SheetFacts())
        facts, rows, columns = SheetFacts(), {0}, {0}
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
            facts.uncomputed |= {row: f"{letter.decode()}{row}" for row in unset}
        if max(rows) * max(columns) > max(_ROOMY_CELLS, 3 * len(rows) * len(columns)):
            facts.rows = _kept(rows)
            facts.compact = self._renumbered(name, facts.rows, _kept(columns))
        return facts

    def _renumbered(self, name: str, rows: np.ndarray, columns: np.ndarray) -> io.BytesIO:
        @functools.cache
        def moved(reference: bytes) -> bytes:
            letters = reference.rstrip(b"0123456789")
            column = int(np.searchsorted(columns, _number(letters), "right"))
            row = np.searchsorted(rows, int(reference[len(letters) :] or 0), "right")
            return f"{_letters(column)}{row}".encode()

        copy = io.BytesIO()
        with zipfile.ZipFile(self._path) as archive, zipfile.ZipFile(copy, "w") as target:
            for part in archive.namelist():
                text = archive.read(part)
                if part == self._sheets[name].filename:
                    text = _REFERENCE.sub(lambda r: b":".join(map(moved, r[0].split(b":"))), text)
                target.writestr(part, text)
        copy.seek(0)
        return copy


def _kept(used: set[int]) -> np.ndarray:
    """The used rows or columns, with the start of each empty stretch between them."""
    near = np.unique(np.add.outer(sorted(used), np.arange(_LONGEST_BLANK + 1)))
    return near[(near > 0) & (near <= max(used))]


def _check_extent(name: str, rows: int, columns: int) -> None:
    what = f"Sheet {name!r} reaches to {_letters(columns)}{rows}, which makes"
    remedy = "Delete any stray cell far from the table, or save the sheet as CSV."
    limits.check_shape(rows, columns, limits.SHEET_CELLS, what, remedy)


def _sheet_parts(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    parts = {part.filename: part for part in archive.infolist()}
    book, links = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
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
