"""Parquet files. Their column names must be distinct, so header rows also go in metadata."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from fastimpute.files.parsing.raw_table import RawTable, bare_table, unique_names
from fastimpute.files.read_options import MAX_CELLS, ReadOptions, check_shape
from fastimpute.files.sheet import Sheet, header_text

try:
    import pyarrow as pa
    from pyarrow import parquet
except ImportError:
    raise ImportError("Parquet needs pyarrow: pip install 'fastimpute[parquet]'.") from None


def _plain(column: pd.Series) -> pd.Series:
    """The column in a type that the other formats give too, whatever pandas stored it as."""
    dtype = column.dtype
    if isinstance(dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if dtype.kind in "iu" and (column > 2**53).any() | (column < -(2**53)).any():
        return column.astype("UInt64" if dtype.kind == "u" else "Int64")  # a float loses digits
    if dtype.kind in "iuf":
        return pd.Series(column.to_numpy("float64", na_value=float("nan")))
    if isinstance(dtype, pd.ArrowDtype):
        return pa.array(column).to_pandas()
    if isinstance(dtype, pd.StringDtype | pd.BooleanDtype):
        return pd.Series(column.to_numpy(object, na_value=None), dtype=object)
    return column


def read_parquet(path: Path, options: ReadOptions) -> RawTable:
    try:
        with path.open("rb") as stream:
            file = parquet.ParquetFile(stream)
            shape = file.metadata.num_rows, file.metadata.num_columns
            check_shape(*shape, MAX_CELLS, "It has", "Split it by period or by sensor.")
            if nested := [item.name for item in file.schema_arrow if pa.types.is_nested(item.type)]:
                raise ValueError(f"Column {nested[0]!r} holds lists or records. Flatten it.")
            body = pd.read_parquet(stream)
            for item in file.schema_arrow:  # pandas turns integers beside a blank into floats
                if pa.types.is_integer(item.type) and body.dtypes.get(item.name) == "float64":
                    body[item.name] = pd.arrays.ArrowExtensionArray(file.read([item.name])[0])
    except PermissionError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"It is not a Parquet file, or it is damaged ({error}).") from None
    index = body.index
    if any(index.names) or not index.equals(pd.RangeIndex(len(index))):
        body.columns = body.columns.to_flat_index()
        body = body.reset_index(names=[name or "" for name in index.names], allow_duplicates=True)
    columns = [_plain(column) for _, column in body.items()]
    return bare_table(list(body.columns), columns, options, "Parquet")


def _array(column: pd.Series) -> Any:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # a workbook column may mix numbers and text
        return pa.array(column.astype(object).map(str, na_action="ignore"), from_pandas=True)


def write_parquet(sheets: list[Sheet], path: Path) -> None:
    (sheet,) = sheets
    rows = {"version": 1, "header": sheet.header, "units": sheet.unit_rows}
    heading = json.dumps(rows | ({"above": sheet.above} if sheet.above else {}), default=str)
    arrays = [_array(column) for _, column in sheet.body.items()]
    names = unique_names(map(header_text, sheet.header))
    parquet.write_table(pa.table(arrays, names, metadata={"fastimpute": heading}), path)
