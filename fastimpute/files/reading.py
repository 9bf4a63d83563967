"""Read a table from a file as people and loggers save it."""

from pathlib import Path
from typing import Any

import pandas as pd

from fastimpute.files.read_options import FilePath, ReadOptions
from fastimpute.files.record import Code, Field, Layout, Reading

__all__ = ["Code", "Field", "Layout", "Reading", "read_file", "read_table"]


def read_table(path: FilePath, **options: Any) -> pd.DataFrame:
    """Read a CSV or Excel file into a DataFrame indexed by time or position."""
    return read_file(path, **options).table


def read_file(path: FilePath, **options: Any) -> Reading:
    """Read a file like `read_table`, and keep how it was read and how to write it back."""
    chosen, path = ReadOptions(**options), Path(path)
    if path.suffix.lower().startswith(".xls"):
        table = pd.read_excel(path, sheet_name=chosen.sheet or 0, engine="calamine")
    else:
        table = pd.read_csv(path, encoding=chosen.encoding, float_precision="round_trip")
    table.columns = table.columns.map(str)
    fields = [Field(name, name) for name in table.columns]
    first = table.columns[0]
    if table[first].dtype.kind not in "iuf":
        stamps = pd.to_datetime(table[first], format="ISO8601", errors="coerce")
        table[first] = table[first] if stamps.hasnans else stamps
    if table[first].dtype.kind == "M" or first.lower().startswith(("depth", "position")):
        table, fields[0] = table.set_index(first), fields[0]._replace(part="axis")
    kinds = {name: float if t.kind in "iuf" else "category" for name, t in table.dtypes.items()}
    return Reading(table.astype(kinds), [path], fields)
