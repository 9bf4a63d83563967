"""Writing tables: one module a format, listed in `FORMATS`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from fastimpute.files.writers.sheet import Sheet
from fastimpute.lazy import lookup

FORMATS = {
    "csv": "fastimpute.files.writers.text:CSV",
    "tsv": "fastimpute.files.writers.text:TSV",
    "xlsx": "fastimpute.files.writers.workbook:WORKBOOK",
    "parquet": "fastimpute.files.writers.parquet:PARQUET",
}


class Format(NamedTuple):
    """`write` gets one sheet, unless the format `has_sheets`. `limit` is (rows, columns)."""

    write: Callable[[Iterable[Sheet], Path], None]
    has_sheets: bool = False
    limit: tuple[int, int] | None = None


def format_of(path: Path) -> Format:
    """The format that the ending of `path` names."""
    name = path.suffix.lower().removeprefix(".")
    if name not in FORMATS:
        endings = ", ".join(f".{name}" for name in FORMATS)
        raise ValueError(f"Cannot write {path}: end its name in one of {endings}.")
    return lookup(FORMATS, name, "format")
