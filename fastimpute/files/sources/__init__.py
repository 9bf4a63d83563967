"""File formats. Each is a function `(path, options) -> Grid`, listed under its extensions."""

from pathlib import Path

from fastimpute.files import limits
from fastimpute.files.parsing.grid import Grid
from fastimpute.files.read_options import ReadOptions
from fastimpute.lazy import lookup

FORMATS = {
    ".csv .tsv .txt .dat": "fastimpute.files.sources.text:read_text",
    ".xlsx .xlsm .xlsb .xls .ods": "fastimpute.files.sources.workbook:read_workbook",
    ".parquet .pq": "fastimpute.files.sources.parquet:read_parquet",
}
READERS = {suffix: reader for suffixes, reader in FORMATS.items() for suffix in suffixes.split()}


def is_workbook(path: Path) -> bool:
    return READERS.get(path.suffix.lower()) == READERS[".xlsx"]


def read_grid(path: Path, options: ReadOptions) -> Grid:
    """Read a file by its extension. Loggers invent their own, so an unknown one means text."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    if not path.is_file():
        raise OSError(f"{path} is {'a folder' if path.is_dir() else 'a stream'}, not a file.")
    size = path.stat().st_size
    if size == 0:
        raise ValueError("The file is empty.")
    if size > limits.FILE_BYTES:
        raise ValueError(
            f"The file has {size:,} bytes, past the limit of {limits.FILE_BYTES / 1e9:g} GB. "
            "Split it by period or by sensor."
        )
    suffix = path.suffix.lower()
    grid: Grid = lookup(READERS, suffix if suffix in READERS else ".txt", "format")(path, options)
    return grid
