"""A table ready to be written, in any format."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.files.parsing.cells import text_of
from fastimpute.files.record import SheetLayout

_CELLS_PER_BLOCK = 200_000


@dataclass
class Sheet:
    """A table to write, with the `Mark` of each cell of its body in `marks`.

    `advance` is called with the number of rows written. `decimals` gives, for some columns of a
    list, the decimals to show in each row.
    """

    title: str
    layout: SheetLayout
    marks: np.ndarray | None = None
    advance: Callable[[int], None] = lambda rows: None
    decimals: dict[int, np.ndarray] = field(default_factory=dict)

    def stretches(self) -> Iterator[slice]:
        """Runs of rows that are small enough to turn into text at once."""
        length, width = self.layout.body.shape
        step = max(1, _CELLS_PER_BLOCK // width)
        for start in range(0, length, step):
            yield slice(start, stop := min(start + step, length))
            self.advance(stop)


class Format(NamedTuple):
    """A writer. `write` gets one sheet, unless it `has_sheets`. `limit` is (rows, columns)."""

    write: Callable[[Iterable[Sheet], Path], None]
    has_sheets: bool = False
    limit: tuple[int, int] | None = None

    def pages(self, sheet: Sheet) -> Iterator[Sheet]:
        """A list that is too long for one sheet continues on further sheets."""
        body = sheet.layout.body
        if self.limit is None or len(body) < self.limit[0]:
            yield sheet
            return
        length = self.limit[0] - 1
        for number, start in enumerate(range(0, len(body), length), 1):
            rows = slice(start, start + length)
            layout = sheet.layout._replace(body=body.iloc[rows])
            decimals = {j: column[rows] for j, column in sheet.decimals.items()}
            yield Sheet(f"{sheet.title} {number}", layout, decimals=decimals)


def clock_text(times: pd.Series) -> pd.Series:
    """Durations as a clock shows them, with hours that run on past 24.

    >>> clock_text(pd.Series(pd.to_timedelta(["9h30min", "1D1s"]))).tolist()
    ['09:30:00', '24:00:01']
    """
    days, clock = divmod(times.dropna().abs(), pd.Timedelta(days=1))
    texts = (pd.Timestamp("2000-01-01") + clock).astype(str).str[13:].replace("", ":00:00")
    hours = (24 * days + clock.dt.seconds // 3600).astype(str).str.zfill(2)
    return (hours.mask(times < pd.Timedelta(0), "-" + hours) + texts).reindex(times.index)


def plain_layout(frame: pd.DataFrame, label_columns: int = 1) -> SheetLayout:
    """A frame under its own column names, without its index."""
    body = frame.reset_index(drop=True).set_axis(range(frame.shape[1]), axis=1)
    return SheetLayout(list(frame.columns), [], body, [j < label_columns for j in body])


def header_text(cell: Any) -> str:
    """Text exactly as it is, and a workbook's number or date as a spreadsheet shows it."""
    return cell if isinstance(cell, str) else text_of(cell)


def columns_of_kind(body: pd.DataFrame, kinds: str) -> list[int]:
    return [j for j, dtype in enumerate(body.dtypes) if dtype.kind in kinds]
