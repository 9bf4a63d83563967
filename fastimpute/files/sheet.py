"""A table ready to be written, in any format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.parsing.cells import text_of
from fastimpute.files.parsing.raw_table import Field
from fastimpute.kernels.threads import chunks

EXCEL_ROWS = 1_048_576
EXCEL_COLUMNS = 16_384
_CELLS_PER_BLOCK = 200_000


@dataclass
class Sheet:
    """`fields` head the columns of `body`, whose own labels are just 0, 1, 2...

    `marks` has the `Mark` of each cell of the body. `decimals` gives, for some columns of a list,
    the decimals to show in each row. `advance` is told the title, the rows written and all rows.
    """

    fields: list[Field]
    body: pd.DataFrame
    title: str = ""
    marks: np.ndarray | None = None
    decimals: dict[int, np.ndarray] = field(default_factory=dict)
    advance: Callable[[str, int, int], None] = lambda title, done, total: None

    @property
    def header(self) -> list[Any]:
        return [item.header for item in self.fields]

    @property
    def unit_rows(self) -> list[list[Any]]:
        return list(map(list, zip_longest(*(item.units for item in self.fields), fillvalue="")))

    @property
    def above(self) -> list[list[Any]]:
        return list(map(list, zip_longest(*(item.above for item in self.fields), fillvalue="")))

    @property
    def heading(self) -> list[list[Any]]:
        return [*self.above, self.header, *self.unit_rows]

    def columns_of_kind(self, kinds: str) -> list[int]:
        return [j for j, dtype in enumerate(self.body.dtypes) if dtype.kind in kinds]

    def stretches(self) -> Iterator[slice]:
        """Runs of rows that are small enough to turn into text at once."""
        length, width = self.body.shape
        for rows in chunks(length, max(1, _CELLS_PER_BLOCK // width)):
            self.advance(f"Writing: {self.title}", rows.start, length)
            yield rows


def clock_text(times: pd.Series) -> pd.Series:
    """Durations as a clock shows them, with hours that run on past 24.

    >>> clock_text(pd.Series(pd.to_timedelta(["9h30min", "1D1s"]))).tolist()
    ['09:30:00', '24:00:01']
    """
    days, clock = divmod(times.dropna().abs(), pd.Timedelta(days=1))
    texts = (pd.Timestamp("2000-01-01") + clock).astype(str).str[13:].replace("", ":00:00")
    hours = (24 * days + clock.dt.seconds // 3600).astype(str).str.zfill(2)
    return (hours.mask(times < pd.Timedelta(0), "-" + hours) + texts).reindex(times.index)


def header_text(cell: Any) -> str:
    """Text exactly as it is, and a workbook's number or date as a spreadsheet shows it."""
    return cell if isinstance(cell, str) else text_of(cell)
