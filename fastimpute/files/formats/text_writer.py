"""CSV and TSV: UTF-8, decimal points, ISO dates, and every digit of each number."""

import re
from collections.abc import Iterable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.formats.sheet import Format, Sheet, clock_text, columns_of_kind, header_text
from fastimpute.files.marks import Mark
from fastimpute.files.parsing.cells import guarded
from fastimpute.files.record import label_cells

_BREAKS = re.compile(r'["\r\n]')


def _is_ascii(sheet: Sheet) -> bool:
    body = sheet.layout.body
    texts = body.select_dtypes(exclude=["number", "datetime", "datetimetz", "category"])
    labels = [column.unique() for _, column in body.select_dtypes("category").items()]
    groups = (*sheet.layout.heading, *labels, pd.unique(texts.to_numpy(object).ravel()))
    return all(str(cell).isascii() for cells in groups for cell in cells)


def _is_whole(values: np.ndarray) -> np.ndarray:
    return (values == np.rint(values)) & (np.abs(values) < 1e15)


def _counting_columns(sheet: Sheet) -> list[int]:
    """The columns whose readings are all whole numbers, to be written as `2` and not `2.0`."""
    if sheet.marks is None:
        return []
    body = sheet.layout.body
    columns = np.array(columns_of_kind(body, "f"), int)
    for rows in (slice(100), slice(None)):  # the first rows rule out most columns
        values = body.iloc[rows, columns].to_numpy(np.float64)
        is_gap = sheet.marks[rows, columns] != Mark.OBSERVED
        columns = columns[(_is_whole(values) | is_gap | np.isnan(values)).all(axis=0)]
    return columns.tolist()


def _as_cells(body: pd.DataFrame) -> pd.DataFrame:
    """Turn dates and labels into text by whole columns, so that all rows show the time alike."""
    body = body.copy(deep=False)
    for j, column in body.items():
        if column.dtype.kind == "M":
            body[j] = column.astype(str).where(column.notna())
        elif column.dtype.kind == "m":
            body[j] = clock_text(column)
        elif isinstance(column.dtype, pd.CategoricalDtype):
            if column.cat.categories.dtype.kind == "M":
                column = column.cat.rename_categories(column.cat.categories.astype(str))
            body[j] = label_cells(column)
    return body


def _spell(cell: Any, separator: str) -> str:
    """A cell as CSV text. Before Python 3.13, `csv` would leave a carriage return unquoted."""
    if not isinstance(cell, str):
        return "" if cell is None else str(cell)
    text = guarded(cell)
    needs_quotes = separator in text or _BREAKS.search(text)
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


def _write(sheets: Iterable[Sheet], path: Path, separator: str) -> None:
    (sheet,) = sheets
    body = _as_cells(sheet.layout.body)
    counting = _counting_columns(sheet)
    spell = lru_cache(2**16, typed=True)(partial(_spell, separator=separator))
    numeric = set(columns_of_kind(body, "fiu"))
    # Without the byte order mark, Excel garbles whatever is not ASCII.
    encoding = "utf-8" if _is_ascii(sheet) else "utf-8-sig"
    with path.open("w", encoding=encoding, newline="") as file:

        def write(rows: Iterable[Iterable[str]]) -> None:
            file.writelines((separator.join(row) or '""') + "\n" for row in rows)

        write(map(spell, map(header_text, row)) for row in sheet.layout.heading)
        for rows in sheet.stretches():
            cells = body.iloc[rows].to_numpy(object, copy=True)
            cells[body.iloc[rows].isna().to_numpy()] = None
            values = body.iloc[rows, counting].to_numpy(np.float64)
            row, column = np.nonzero(_is_whole(values))
            cells[row, np.array(counting, int)[column]] = values[row, column].astype(np.int64)
            columns = [
                map(spell, column)
                if j not in numeric
                else ["" if x is None else str(x) for x in column]
                for j, column in enumerate(cells.T.tolist())
            ]
            write(zip(*columns, strict=True))


CSV = Format(partial(_write, separator=","))
TSV = Format(partial(_write, separator="\t"))
