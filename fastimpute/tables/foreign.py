"""Polars and Arrow frames, through narwhals."""

from collections.abc import Hashable, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Floats
from fastimpute.tables.containers import KnownLabels
from fastimpute.tables.frames import FrameContainer
from fastimpute.tables.sites import Groups


def _as_pandas(column: nw.Series) -> Any:
    dtype = column.dtype
    if dtype.is_integer() and dtype.base_type().__name__[-3:] != "128":
        return pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    if dtype.is_numeric():
        return column.cast(nw.Float64).to_numpy()
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        utc = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.DatetimeIndex(utc, tz="UTC").tz_convert(dtype.time_zone).array
    if dtype in (nw.Date, nw.Datetime, nw.Duration):
        return column.to_numpy()
    is_category = dtype in (nw.Categorical, nw.Enum)
    return pd.Series(column.to_list(), dtype="category" if is_category else object)


class ForeignContainer(FrameContainer):
    """A LazyFrame is collected, and what comes back is lazy again."""

    def __init__(self, native: Any, known: KnownLabels, axis: Hashable, groups: Groups) -> None:
        self._is_batch = hasattr(native, "num_rows") and not hasattr(native, "to_batches")
        if self._is_batch:  # narwhals takes Arrow's tables, but not its record batches
            native = nw.from_arrow(native, backend="pyarrow").to_native()
        given = nw.from_native(native)
        self._lazy = isinstance(given, nw.LazyFrame)
        self._native = frame = given.collect() if self._lazy else given
        self._library = nw.get_native_namespace(frame)
        self._is_polars = frame.implementation.is_polars()
        self._metadata = {} if self._is_polars else frame.to_native().schema.pandas_metadata or {}
        self._dtypes = dict(frame.schema)
        # Columns of plain floats move as one block, as the libraries are slow to call.
        plain = [name for name, dtype in self._dtypes.items() if isinstance(dtype, nw.Float64)]
        block = frame[plain].to_numpy() if plain else np.empty((len(frame), 0))
        converted = pd.DataFrame(block, columns=pd.Index(plain, object), copy=False)
        for place, (name, dtype) in enumerate(self._dtypes.items()):
            if not isinstance(dtype, nw.Float64):
                converted.insert(place, name, _as_pandas(frame.get_column(name)))
        stored = self._metadata.get("index_columns", ())
        levels = [name for name in stored if isinstance(name, str) and name in converted]
        if levels:  # an Arrow table made from pandas has its index among the columns
            converted = converted.set_index(levels, drop=False)
        super().__init__(converted, known, axis, groups, kept=levels)

    def _series(self, name: str, values: Any, dtype: Any = None) -> nw.Series:
        return nw.new_series(name, values, dtype, backend=self._native.implementation)

    def _column(self, name: str, array: Any) -> Any:
        """A column of the user's library, with nulls for the gaps."""
        dtype = self._dtypes[name]
        if array.dtype.kind == "f":  # narwhals would take three times as long
            floats = np.ascontiguousarray(array, "f4" if isinstance(dtype, nw.Float32) else "f8")
            if self._is_polars:
                return self._library.Series(name, floats, nan_to_null=True)
            return self._library.array(floats, from_pandas=True)
        if array.dtype.kind in "iu":
            whole = self._series(name, array.to_numpy(array.dtype.numpy_dtype, na_value=0))
            empty = np.flatnonzero(array.isna()).tolist()
            blanks = self._series(name, [None] * len(empty), whole.dtype)
            return (whole.scatter(empty, blanks) if empty else whole).to_native()
        cells = self._series(name, [None if pd.isna(cell) else cell for cell in array])
        return (cells if dtype == nw.Unknown else cells.cast(dtype)).to_native()

    def _with(self, changed: dict[str, Any]) -> Any:
        given = self._native.to_native()
        if self._is_polars:
            native = self._library.DataFrame([changed.get(column.name, column) for column in given])
            return native.lazy() if self._lazy else native
        native = given
        for name, column in changed.items():
            native = native.set_column(self.columns.index(name), name, column)
        if self._metadata and not native.schema.equals(given.schema):
            # pandas would cast the columns back to the types that they no longer have.
            kept = {key: text for key, text in native.schema.metadata.items() if key != b"pandas"}
            native = native.replace_schema_metadata(kept)
        return native.combine_chunks().to_batches()[0] if self._is_batch else native

    def restore(self, values: Floats, *, numbers_only: bool = False) -> Any:
        changed = {}
        for j, (name, column) in enumerate(zip(self.columns, values.T.copy(), strict=True)):
            array = self._restored(j, column, numbers_only) if j in self._apart else column
            if array is not None:
                changed[name] = self._column(name, array)
        return self._with(changed)

    def restore_names(self, codes: np.ndarray, names: Sequence[str]) -> Any:
        columns = zip(self.columns, np.array(names, object)[codes.T].tolist(), strict=True)
        return self._with({name: self._series(name, text).to_native() for name, text in columns})
