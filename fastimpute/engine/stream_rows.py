"""A pushed row and its stamp as numbers, and the numbers back in the row's own form."""

from collections.abc import Mapping
from datetime import date, timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.engine.schema import Schema
from fastimpute.kernels.policy import Floats
from fastimpute.tables.axis import SECONDS_PER_DAY


def place_of(stamp: Any, schema: Schema) -> float:
    """Where a stamp lies on the model's axis."""
    if schema.axis_kind != "time":
        if not isinstance(stamp, Real):
            raise ValueError(f"The model has no dates, so `at` must be a number: {stamp!r}.")
        at = float(stamp)
    elif isinstance(stamp, timedelta | np.timedelta64):
        at = pd.Timedelta(stamp).total_seconds() / SECONDS_PER_DAY
    elif isinstance(stamp, date | np.datetime64 | str):
        moment = pd.to_datetime(stamp, format="ISO8601") if isinstance(stamp, str) else stamp
        at = np.nan if pd.isna(moment) else pd.Timestamp(moment).timestamp() / SECONDS_PER_DAY
        if at == at:
            schema.check_zone(getattr(moment, "tzinfo", None) is not None)
    else:
        raise ValueError(f"The model was fitted on dates, so `at` must be one: {stamp!r}.")
    if not np.isfinite(at):
        raise ValueError(f"The stamp {stamp} is no time or position.")
    return at


class RowForm:
    """Reads and writes arrays, Series and dicts. Columns that hold no numbers pass through."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self.texts = schema, np.flatnonzero(~schema.is_number).tolist()

    def _by_label(self, row: Any) -> bool:
        return isinstance(row, Mapping) or (isinstance(row, pd.Series) and self._schema.named)

    def entries(self, row: Any) -> Any:
        """The row's cells, in the model's order."""
        if not self._by_label(row):
            return row.to_numpy() if isinstance(row, pd.Series) else row
        entries = dict(row.items())
        self._schema.check_labels(list(entries))
        return [entries[name] for name in self._schema.columns]

    def read(self, row: Any) -> Floats:
        """The row's numbers, with NaN for its gaps and for the columns that hold none."""
        schema, columns, cells = self._schema, self._schema.columns, row
        if type(row) is not np.ndarray or row.dtype.kind not in "iuf":
            masked = np.ma.isMaskedArray(row)
            cells = np.ma.filled(row.astype(float), np.nan) if masked else self.entries(row)
            cells = np.array(cells, object)
        if cells.shape != (len(columns),):
            raise ValueError(f"The model has {len(columns)} columns; the row is {cells.shape}.")
        if cells.dtype.kind == "O":
            cells[pd.isna(cells) | ~schema.is_number] = np.nan
            for name, cell in zip(columns, cells, strict=True):
                if not isinstance(cell, Real):
                    raise ValueError(f"Column {name!r} has {cell!r}. Give a number, or NaN.")
        values = cells.astype(np.float64)
        for j in self.texts:
            values[j] = np.nan
        return values

    def write(self, row: Any, values: np.ndarray, keep_text: bool = False) -> Any:
        schema = self._schema
        if keep_text and self.texts:
            values = np.where(schema.is_number, values, np.array(self.entries(row), object))
        if type(row) is np.ndarray:
            return values
        if self._by_label(row):
            entries = dict(zip(schema.columns, values.tolist(), strict=True))
            entries = {name: entries[name] for name, _ in row.items()}
            if isinstance(row, Mapping):
                return entries
            values = np.array(list(entries.values()), values.dtype)
        return pd.Series(values, row.index, name=row.name) if isinstance(row, pd.Series) else values
