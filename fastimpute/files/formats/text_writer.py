"""CSV and TSV: UTF-8, decimal points, ISO dates, and every digit of each number."""

import re
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.marks import Mark
from fastimpute.files.parsing.cells import guarded
from fastimpute.files.sheet import Sheet, clock_text, header_text

_TEXT_KINDS = "OSUV"  # of dtypes; Arrow's text is no object


def _is_ascii(sheet: Sheet) -> bool:
    distinct = [sheet.body[j].unique() for j in sheet.columns_of_kind(_TEXT_KINDS)]
    return all(str(cell).isascii() for cells in (*sheet.heading, *distinct) for cell in cells)


def _is_whole(values: np.ndarray) -> np.ndarray:
    return (values == np.rint(values)) & (np.abs(values) < 1e15)


def _counting_columns(sheet: Sheet) -> np.ndarray:
    """The columns whose readings are all whole numbers, to be written as `2` and not `2.0`."""
    if sheet.marks is None:
        return np.zeros(0, int)
    columns = np.array(sheet.columns_of_kind("f"), int)
    for rows in (slice(100), slice(None)):  # the first rows rule out most columns
        values = sheet.body.iloc[rows, columns].to_numpy(np.float64)
        is_gap = sheet.marks[rows, columns] != Mark.OBSERVED
        columns = columns[(_is_whole(values) | is_gap | np.isnan(values)).all(axis=0)]
    return columns


def _as_text(body: pd.DataFrame) -> pd.DataFrame:
    """Spell times by whole columns, so that all rows show them alike. Numbered labels become text
    too, as pandas would round them beside a blank."""
    body = body.copy(deep=False)
    for j, dtype in body.dtypes.items():
        if dtype.kind == "m":
            body[j] = clock_text(body[j])
        elif dtype.kind == "M":
            body[j] = body[j].astype(str).where(body[j].notna())
        elif isinstance(dtype, pd.CategoricalDtype) and dtype.categories.dtype.kind in "Miu":
            body[j] = body[j].cat.rename_categories(dtype.categories.astype(str))
    return body


def _spell(cell: Any, separator: str) -> str:
    """A cell as CSV text. Before Python 3.13, `csv` would leave a carriage return unquoted."""
    if not isinstance(cell, str):
        return str(cell)
    text = guarded(cell)
    return '"' + text.replace('"', '""') + '"' if re.search(f'["\r\n{separator}]', text) else text


def write_text(sheets: list[Sheet], path: Path) -> None:
    (sheet,) = sheets
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    spell = np.frompyfunc(lru_cache(2**16, typed=True)(partial(_spell, separator=separator)), 1, 1)
    body = _as_text(sheet.body)
    counting = _counting_columns(sheet)
    texts = sheet.columns_of_kind(_TEXT_KINDS + "m")
    # Without the byte order mark, Excel garbles whatever is not ASCII.
    with path.open("w", encoding="utf-8" if _is_ascii(sheet) else "utf-8-sig", newline="") as file:

        def write(rows: list[list[Any]]) -> None:
            file.writelines((separator.join(map(str, row)) or '""') + "\n" for row in rows)

        write([spell(np.array(list(map(header_text, row)), object)) for row in sheet.heading])
        for rows in sheet.stretches():
            block = body.iloc[rows]
            cells = block.to_numpy(object, copy=True)
            cells[block.isna().to_numpy()] = ""
            cells[:, texts] = spell(cells[:, texts])
            values = block.iloc[:, counting].to_numpy(np.float64)
            row, column = np.nonzero(_is_whole(values))
            cells[row, counting[column]] = values[row, column].astype(np.int64)
            write(cells.tolist())
