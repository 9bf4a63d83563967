"""Parquet. Its column names must be distinct text, so the header rows also go in the metadata."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from fastimpute.files.parsing.grid import unique_names
from fastimpute.files.writers import Format
from fastimpute.files.writers.sheet import Sheet, header_text

try:
    import pyarrow as pa
    from pyarrow import parquet
except ImportError as error:
    raise ImportError(
        "Writing Parquet needs pyarrow: pip install 'fastimpute[parquet]'."
    ) from error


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
    table = pa.table(
        arrays, unique_names(map(header_text, header)), metadata={"fastimpute": heading}
    )
    parquet.write_table(table, path)


PARQUET = Format(_write)
