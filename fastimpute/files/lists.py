"""Read back the lists that a fill wrote: its gaps, its faults, or its long form."""

import re
from pathlib import Path

import pandas as pd

from fastimpute.files.parsing.dates import read_dates, stamp_kind
from fastimpute.files.parsing.grid import Grid
from fastimpute.files.parsing.header import NO_NUMBERS, NO_ROWS
from fastimpute.files.read_options import ReadOptions
from fastimpute.files.reading import about
from fastimpute.files.sources import is_workbook, read_grid


def sheets_titled(path: Path, title: str) -> list[str]:
    """The sheets that hold a list, which goes on to "Gaps 2" if it is too long for one."""
    if not is_workbook(path):
        return []
    from fastimpute.files.sources.workbook import sheet_names

    with about([path]):
        return [name for name in sheet_names(path) if re.fullmatch(rf"{title}( \d+)?", name)]


def read_list(path: Path, sheet: str | None = None) -> Grid | None:
    """The cells under the first line, or None if there are none."""
    with about([path]):
        try:
            grid = read_grid(path, ReadOptions(header=1, sheet=sheet))
        except ValueError as error:
            if str(error) in (NO_ROWS, NO_NUMBERS):
                return None
            raise
    grid.body = grid.body.dropna(how="all")
    return grid if len(grid.body) else None


def read_review(path: Path) -> pd.DataFrame | None:
    """An edited list of faults, with its dates read however a spreadsheet saved them."""
    grid = read_list(path, next(iter(sheets_titled(path, "Faults")), None))
    if grid is None:
        return None
    with about([path]):
        ends = [name for name in ("start", "end") if name in grid.body]
        dated = {
            n: read_dates(grid.body[n], grid) for n in ends if stamp_kind(grid.body[n]) == "date"
        }
    return grid.body.assign(**dated)
