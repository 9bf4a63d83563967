"""CSV and TSV: UTF-8, decimal points, ISO dates, and every digit of each number."""

import csv
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from fastimpute.files.marks import Mark
from fastimpute.files.writers import Format
from fastimpute.files.writers.sheet import Sheet, columns_of_kind, header_text


def _is_ascii(sheet: Sheet) -> bool:
    header, unit_rows, body, _ = sheet.layout
    texts = body.select_dtypes(exclude=["number", "datetime", "datetimetz", "category"])
    labels = [column.unique() for _, column in body.select_dtypes("category").items()]
    groups = (header, *unit_rows, *labels, pd.unique(texts.to_numpy(object).ravel()))
    return all(str(cell).isascii() for cells in groups for cell in cells)


def _is_whole(values: np.ndarray) -> np.ndarray:
    return (values == np.rint(values)) & (np.abs(values) < 1e15)


def _counting_columns(sheet: Sheet) -> list[int]:
    """The columns whose readings are all whole numbers, which were not saved as `2.0`."""
    if sheet.marks is None:
        return []
    body = sheet.layout.body
    columns = np.array(columns_of_kind(body, "f"), int)
    for rows in (slice(100), slice(None)):  # the first rows rule out most columns
        values = body.iloc[rows, columns].to_numpy(np.float64)
        is_gap = sheet.marks[rows, columns] != Mark.OBSERVED
        columns = columns[(_is_whole(values) | is_gap).all(axis=0)]
    return columns.tolist()


def _dates_as_text(body: pd.DataFrame) -> pd.DataFrame:
    """Spell a whole column at once, so that all its rows show the same parts of the time."""
    body = body.copy(deep=False)
    for j in columns_of_kind(body, "Mm"):
        body[j] = body[j].astype(str).where(body[j].notna())
    for j, column in body.select_dtypes("category").items():
        if column.cat.categories.dtype.kind == "M":
            body[j] = column.cat.rename_categories(column.cat.categories.astype(str))
    return body


def _write(sheets: Iterable[Sheet], path: Path, separator: str) -> None:
    (sheet,) = sheets
    body, counting = _dates_as_text(sheet.layout.body), _counting_columns(sheet)
    # Without the byte order mark, Excel garbles whatever is not ASCII.
    encoding = "utf-8" if _is_ascii(sheet) else "utf-8-sig"
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        for heading in (sheet.layout.header, *sheet.layout.unit_rows):
            writer.writerow(map(header_text, heading))
        for rows, cells in sheet.blocks(body):
            values = body.iloc[rows, counting].to_numpy(np.float64)
            row, column = np.nonzero(_is_whole(values))
            cells[row, np.array(counting, int)[column]] = values[row, column].astype(np.int64)
            # A list for each row would keep the garbage collector busy for half the time.
            writer.writerows(zip(*cells.T.tolist(), strict=True))


CSV = Format(partial(_write, separator=","), is_text=True)
TSV = Format(partial(_write, separator="\t"), is_text=True)
