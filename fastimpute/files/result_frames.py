"""The tables of a result as frames, whatever container the imputer was given."""

from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.record import Field
from fastimpute.tables.opening import open_container


def as_frame(table: Any, names: pd.Index) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    if hasattr(type(table), "data_vars") or getattr(table, "ndim", 2) > 2:
        raise ValueError(
            "This needs a table of rows and columns. Fill a frame, or use its `cells`."
        )
    if isinstance(table, np.ndarray | pd.Series):
        return pd.DataFrame(table).set_axis(names, axis=1).infer_objects()
    container: Any = open_container(table, {})
    frame = pd.concat(map(container.column, range(len(names))), axis=1).set_axis(names, axis=1)
    if not hasattr(type(table), "schema"):  # xarray
        return frame.set_axis(container.index)
    frame = frame.reset_index(drop=True)  # Polars and Arrow have their dates among the columns
    dates = [name for name, dtype in frame.dtypes.items() if dtype.kind == "M"]
    return frame.set_index(dates[0], drop=False) if len(dates) == 1 else frame


def fields_of(table: pd.DataFrame, has_index: bool) -> list[Field]:
    """A field for each level of the index, and a header row for each level of the columns."""
    more = table.columns.nlevels - 1
    levels = [Field(k, name, ("",) * more, "axis") for k, name in enumerate(table.index.names)]
    columns = [Field(name, *((name[0], name[1:]) if more else (name,))) for name in table.columns]
    return levels * has_index + columns
