"""File formats, each imported when it is first used.

A reader is a function `(path, options) -> RawTable` in `READERS`. A writer is a function
`(sheets, path)` in `WRITERS`; only that of workbooks gets several sheets.
"""

import pkgutil
from collections.abc import Callable
from pathlib import Path

from fastimpute.files.parsing.raw_table import RawTable
from fastimpute.files.read_options import MAX_FILE_BYTES, ReadOptions
from fastimpute.files.sheet import Sheet

_TEXT = "fastimpute.files.formats.text_reader:read_text"
_WORKBOOK = "fastimpute.files.formats.workbook_reader:read_workbook"
READERS = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".dat"], _TEXT),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], _WORKBOOK),
    **dict.fromkeys([".parquet", ".pq"], "fastimpute.files.formats.parquet:read_parquet"),
    **dict.fromkeys([".nc", ".nc4", ".cdf"], "fastimpute.files.formats.netcdf:read_netcdf"),
}
WRITERS = {
    **dict.fromkeys(["csv", "tsv"], "fastimpute.files.formats.text_writer:write_text"),
    "xlsx": "fastimpute.files.formats.workbook_writer:write_workbook",
    "parquet": "fastimpute.files.formats.parquet:write_parquet",
    "nc": "fastimpute.files.formats.netcdf:write_netcdf",
}


def is_workbook(path: Path) -> bool:
    return READERS.get(path.suffix.lower()) == _WORKBOOK


def read_raw(path: Path, options: ReadOptions) -> RawTable:
    """Read a file by its extension. An unknown one, as many loggers use, means text."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    if not path.is_file():
        raise OSError(f"{path} is {'a folder' if path.is_dir() else 'a stream'}, not a file.")
    size = path.stat().st_size
    if size == 0:
        raise ValueError("The file is empty.")
    if size > MAX_FILE_BYTES:
        raise ValueError(
            f"The file has {size:,} bytes, past the limit of {MAX_FILE_BYTES / 1e9:g} GB. "
            "Split it by period or by sensor."
        )
    return pkgutil.resolve_name(READERS.get(path.suffix.lower(), _TEXT))(path, options)


def format_of(path: Path) -> Callable[[list[Sheet], Path], None]:
    """The writer of the format that the ending of `path` names."""
    name = path.suffix.lower().removeprefix(".")
    if name not in WRITERS:
        endings = ", ".join(f".{name}" for name in WRITERS)
        raise ValueError(f"Cannot write {path}: end its name in one of {endings}.")
    return pkgutil.resolve_name(WRITERS[name])
