"""Look inside a zipped workbook before it is loaded, since loading cannot be stopped half way."""

import re
import zipfile
import zlib
from pathlib import Path
from xml.etree import ElementTree

from fastimpute.files import limits

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ElementTree.ParseError)
# Cells that are only formatted close at once, and take no room.
_CELL = re.compile(rb'<(?:\w+:)?c(?: [^<>]*?)?? r="([A-Z]{1,3})(\d+)"[^<>]*(?<!/)>')
_NO_VALUE = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_BLOCK = 4_000_000


def damaged(error: BaseException) -> ValueError:
    return ValueError(
        f"It is not a workbook, or it is damaged or locked with a password ({error}). Save it "
        "again from the spreadsheet; if it is really text, rename it to .csv."
    )


class Package:
    """The parts of a workbook. One in the older, unzipped format is small by its nature."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sheets: dict[str, zipfile.ZipInfo] = {}
        with path.open("rb") as stream:
            if stream.read(2) != b"PK":
                return
        try:
            with zipfile.ZipFile(path) as archive:
                size = sum(part.file_size for part in archive.infolist())
                if size > limits.UNPACKED_BYTES:
                    raise ValueError(
                        f"The workbook unpacks to {size / 1e6:,.0f} MB, past the limit of "
                        f"{limits.UNPACKED_BYTES / 1e6:,.0f} MB. Save the sheet as CSV."
                    )
                if part := archive.testzip():  # which also proves the sizes that it declares
                    raise zipfile.BadZipFile(f"{part} is broken")
                self._sheets = _sheet_parts(archive)
        except _DAMAGE as error:
            raise damaged(error) from None

    def may_hold_table(self, name: str) -> bool:
        return name not in self._sheets or self._sheets[name].file_size > 1500

    def check_sheet(self, name: str) -> None:
        """The reader allocates the whole rectangle around a sheet's cells, however few they are."""
        if name not in self._sheets:
            return
        rows, letters, rest = 0, b"A", b""
        with zipfile.ZipFile(self._path) as archive, archive.open(self._sheets[name]) as stream:
            while block := stream.read(_BLOCK):
                text, rest = rest + block, block[-500:]
                if cells := _CELL.findall(text):
                    columns, numbers = map(set, zip(*cells, strict=True))
                    letters = max([letters, *columns], key=lambda cell: (len(cell), cell))
                    rows = max(rows, *map(int, numbers))
                width = sum((code - 64) * 26**k for k, code in enumerate(letters[::-1]))
                limits.check_shape(
                    rows,
                    width,
                    limits.SHEET_CELLS,
                    f"Sheet {name!r} reaches to {letters.decode()}{rows}, which makes",
                    "Delete any stray cell far from the table, or save the sheet as CSV.",
                )
                _refuse_uncomputed(text, name)


def _refuse_uncomputed(text: bytes, sheet: str) -> None:
    """A formula that was never worked out would pass for a gap, and be filled."""
    for found in _NO_VALUE.finditer(text):
        cell = _CELL.match(text, max(text.rfind(b"<c ", 0, found.start()), 0))
        if cell and b't="str"' not in cell[0]:
            raise ValueError(
                f"Cell {(cell[1] + cell[2]).decode()} of sheet {sheet!r} has a formula but no "
                "saved value. Open the workbook in a spreadsheet, and save it again."
            )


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
