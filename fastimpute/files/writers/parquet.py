"""Parquet. Its column names must be distinct text, so the header rows also go in the metadata."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from fastimpute.files.writers import Format
from fastimpute.files.writers.sheet import Sheet

try:
    import pyarrow as pa
    from pyarrow import parquet
except ImportError as error:
    raise ImportError("Writing Parquet needs pyarrow: pip install pyarrow") from error


def _distinct_names(header: list[Any]) -> list[str]:
    names = ["" if cell is None else str(cell) for cell in header]
    taken, seen = set(names), set()
    for j, name in enumerate(names):
        if name in seen:
            names[j] = next(
                f"{name}.{n}" for n in range(1, len(taken) + 1) if f"{name}.{n}" not in taken
            )
            taken.add(names[j])
        seen.add(name)
    return names


def _array(column: pd.Series) -> Any:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # a workbook column may mix numbers and text
        return pa.array(column.astype(object).map(str, na_action="ignore"), from_pandas=True)


def _write(sheets: Iterable[Sheet], path: Path) -> None:
    (sheet,) = sheets
    header, unit_rows, body, _ = sheet.layout
    heading = json.dumps({"version": 1, "header": header, "units": unit_rows}, default=str)
    arrays = [_array(column) for _, column in body.items()]
    table = pa.table(arrays, _distinct_names(header), metadata={"fastimpute": heading})
    parquet.write_table(table, path)


PARQUET = Format(_write)
