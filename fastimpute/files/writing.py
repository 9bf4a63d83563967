"""Check the destinations, and write so that either every file appears or none does."""

import contextlib
import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from fastimpute.atomic import atomic_path, draft_beside
from fastimpute.engine.result import Imputation
from fastimpute.files.filled import FilledTable
from fastimpute.files.formats import format_of, is_workbook
from fastimpute.files.output_tables import Part, list_sheet, parts_of
from fastimpute.files.read_options import FilePath
from fastimpute.files.record import Reading
from fastimpute.files.sheet import EXCEL_COLUMNS, EXCEL_ROWS
from fastimpute.files.wording import listed

Tell = Callable[[str, int, int | None], None]  # the activity, how much is done, and the total
_PARTS = r"lower|upper|sources|totals|arrived|outages|gaps|faults|summary|notes|imputation_\d+"


def silent(activity: str, done: int, total: int | None) -> None:
    """Report no progress."""


class TableOutput:
    """The files that hold one filled table: a workbook, or a file for each part."""

    def __init__(self, path: Path, *, details: bool, **parts: Any) -> None:
        """`parts` are the other keywords of `parts_of`."""
        self._path = path
        self._write = format_of(path)
        self.has_details = details or is_workbook(path)
        self._is_long = parts.get("long", False)
        self.files: dict[Path, list[Part]] = {}
        for name, part in parts_of(details=self.has_details, **parts).items():
            file = path.with_stem(f"{path.stem}_{name}") if name and not is_workbook(path) else path
            self.files.setdefault(file, []).append(part)

    def check_size(self, reading: Reading) -> None:
        if not is_workbook(self._path):
            return
        sheet = reading.lay_out(reading.table)
        rows = len(sheet.body) + len(sheet.heading)
        columns = len(sheet.fields)
        if self._is_long:
            rows = len(reading.table) * len(reading.sensors)
            if records := reading.records:
                rows = len(records.frame) * len(records.values)
            columns = len(reading.fields) - len(reading.sensors) + 5
        if rows > EXCEL_ROWS or columns > EXCEL_COLUMNS:
            raise ValueError(
                f"Cannot write {self._path}: the table has {rows:,} rows and {columns:,} columns, "
                f"and a sheet holds {EXCEL_ROWS:,} by {EXCEL_COLUMNS:,}. Write .csv or .parquet."
            )

    def warnings(self) -> list[str]:
        """Name the files that look like parts of this output, but that this run does not write."""
        stem = self._path.stem
        alike = self._path.parent.glob(f"{glob.escape(stem)}_*{self._path.suffix}")
        parts = {path for path in alike if re.fullmatch(_PARTS, path.stem[len(stem) + 1 :])}
        stale = [path.name for path in sorted(parts - set(self.files))]
        return [f"Warning: an earlier run left {listed(stale)}."] if stale else []

    def write(self, filled: FilledTable, drafts: contextlib.ExitStack, tell: Tell = silent) -> None:
        for file, parts in list(self.files.items()):
            tell(f"Writing {file.name}", 0, None)
            if sheets := [
                replace(sheet, advance=tell) for part in parts if (sheet := part(filled))
            ]:
                write_draft(file, partial(self._write, sheets), drafts)
            else:
                del self.files[file]


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Say of a failure that it concerns `path`, and not its draft."""
    try:
        yield
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_draft(path: Path, write: Callable[[Path], object], drafts: contextlib.ExitStack) -> None:
    """Write a draft, which replaces `path` when `drafts` closes without an error."""
    draft = drafts.enter_context(atomic_path(path))
    with _naming(path):
        write(draft)


def write_list(frame: pd.DataFrame, path: Path, title: str) -> None:
    """Write a frame without its index, in the format that `path` names."""
    with atomic_path(path) as draft, _naming(path):
        format_of(path)([list_sheet(title, frame)], draft)


def write_result(result: Imputation, path: FilePath, *, details: bool = False) -> list[Path]:
    """Write an imputer's result as .xlsx, .csv, .tsv, .parquet or .nc; return the files written.

    A workbook has sheets for bounds, sources and a summary. For the other formats, `details`
    writes these as files beside `path`.
    """
    filled = FilledTable.of(result)
    draws = 0
    with contextlib.suppress(ValueError):  # a method may fill a series, yet refuse to draw it
        draws = len(result.imputations or ())
    output = TableOutput(Path(path), details=details, bounds=bool(result.level), imputations=draws)
    check_destinations(output.files, [])
    output.check_size(filled.reading)
    with contextlib.ExitStack() as drafts:
        output.write(filled, drafts)
    return list(output.files)


def check_destinations(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Raise OSError unless each output can be written, and is no input and no other output."""
    existing = [path for path in inputs if path is not None and path.exists()]
    seen = set()
    for path in filter(None, outputs):
        with _naming(path):
            if path.is_dir():
                raise OSError("it is a folder. Give a file name")
            if not path.resolve().parent.is_dir():
                raise OSError(f"there is no folder {path.parent}. Create it first")
            if path.resolve() in seen:
                raise OSError("two outputs have this name")
            if path.exists():
                if any(map(path.samefile, existing)):
                    raise OSError("it is an input, which is never overwritten. Choose another name")
                if not path.is_file():
                    raise OSError("it is not an ordinary file")
                if not os.access(path, os.W_OK):
                    raise OSError("it is read-only")
                path.open("r+b").close()  # fails on Windows while Excel holds the file
            with draft_beside(path.resolve()):
                seen.add(path.resolve())


def check_folder(folder: Path, source: Path | None = None) -> None:
    """Raise OSError unless `folder` can be made and written in, and is not the folder `source`."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        if not nearest.is_dir():
            raise NotADirectoryError(0, f"{nearest} is a file")
        if source is not None and folder.resolve() == source.resolve():
            raise OSError(0, "it holds the inputs, which are never overwritten")
        with draft_beside(nearest / "probe"):
            pass
    except OSError as error:
        fact = f"Cannot write in {folder}: {error.strerror}."
        raise OSError(f"{fact} Name another folder.") from error
