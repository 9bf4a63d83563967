"""Check the destinations, and write so that either every file appears or none does."""

import contextlib
import glob
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from fastimpute.atomic import atomic_path, draft_beside
from fastimpute.engine.result import Imputation
from fastimpute.files.filled import FilledTable
from fastimpute.files.formats import format_of
from fastimpute.files.formats.sheet import Sheet
from fastimpute.files.output_tables import list_sheet, parts_of
from fastimpute.files.read_options import FilePath
from fastimpute.files.record import Reading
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
        self._format = format_of(path)
        self.has_details = details = details or self._format.has_sheets
        self._parts = parts_of(details=details, **parts)
        self._is_long = parts.get("long", False)
        self.files: dict[Path, list[str]] = {}
        for name in self._parts:
            apart = name and not self._format.has_sheets
            file = path.with_stem(f"{path.stem}_{name}") if apart else path
            self.files.setdefault(file, []).append(name)

    def check_size(self, reading: Reading) -> None:
        if self._format.limit is None:
            return
        most_rows, most_columns = self._format.limit
        layout = reading.lay_out(reading.table)
        rows = len(layout.body) + len(layout.heading)
        columns = len(layout.header)
        if self._is_long:
            sensors = len(reading.sensors)
            rows = len(reading.table) * sensors
            if records := reading.records:
                rows = len(records.frame) * len(records.values)
            columns = len(reading.fields) - sensors + 5
        if rows > most_rows or columns > most_columns:
            raise ValueError(
                f"Cannot write {self._path}: the table has {rows:,} rows and {columns:,} columns, "
                f"and a sheet holds {most_rows:,} by {most_columns:,}. Write .csv or .parquet."
            )

    def warnings(self) -> list[str]:
        """Name the files that look like parts of this output, but that this run does not write."""
        stem = self._path.stem
        alike = self._path.parent.glob(f"{glob.escape(stem)}_*{self._path.suffix}")
        parts = {path for path in alike if re.fullmatch(_PARTS, path.stem[len(stem) + 1 :])}
        stale = [path.name for path in sorted(parts - set(self.files))]
        return [f"Warning: an earlier run left {listed(stale)}."] if stale else []

    def _sheets(self, filled: FilledTable, file: Path, tell: Tell) -> Iterator[Sheet]:
        def advance(activity: str, total: int, done: int) -> None:
            tell(activity, done, total)

        for name in self.files[file]:
            if (sheet := self._parts[name](filled)) is None:
                continue
            activity = f"Writing {file.name}" + f": {sheet.title}" * self._format.has_sheets
            sheet.advance = partial(advance, activity, len(sheet.layout.body))
            sheet.advance(0)
            yield from self._format.pages(sheet)

    def write(self, filled: FilledTable, drafts: contextlib.ExitStack, tell: Tell = silent) -> None:
        """Write drafts, which replace their files when `drafts` closes without an error."""
        for file in list(self.files):
            sheets = self._sheets(filled, file, tell)
            if (first := next(sheets, None)) is None:
                del self.files[file]
                continue
            with draft_of(file, drafts) as draft:
                self._format.write(itertools.chain([first], sheets), draft)


@contextlib.contextmanager
def draft_of(path: Path, drafts: contextlib.ExitStack) -> Iterator[Path]:
    """A draft that replaces `path` when `drafts` closes. A failure names `path`, not the draft."""
    draft = drafts.enter_context(atomic_path(path))
    try:
        yield draft
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_list(frame: pd.DataFrame, path: Path, title: str) -> None:
    """Write a frame without its index, in the format that `path` names."""
    file_format = format_of(path)
    with contextlib.ExitStack() as drafts, draft_of(path, drafts) as draft:
        file_format.write(file_format.pages(list_sheet(title, frame)), draft)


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


def _obstacle(path: Path, inputs: list[Path]) -> str | None:
    if path.is_dir():
        return "it is a folder. Give a file name"
    if not path.resolve().parent.is_dir():
        return f"there is no folder {path.parent}. Create it first"
    if path.exists():
        if any(path.samefile(given) for given in inputs):
            return "it is an input, which is never overwritten. Choose another name"
        if not path.is_file():
            return "it is not an ordinary file"
        if not os.access(path, os.W_OK):
            return "it is read-only"
        path.open("r+b").close()  # fails on Windows while Excel holds the file
    with draft_beside(path.resolve()):
        return None


def check_destinations(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Raise OSError unless each output can be written, and is no input and no other output."""
    existing = [path for path in inputs if path is not None and path.exists()]
    seen = set()
    for path in filter(None, outputs):
        try:
            obstacle = _obstacle(path, existing)
        except OSError as error:
            obstacle = error.strerror
        if obstacle is None and path.resolve() in seen:
            obstacle = "two outputs have this name"
        if obstacle is not None:
            raise OSError(f"Cannot write {path}: {obstacle}.")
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
