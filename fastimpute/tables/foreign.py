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


def _pandas_metadata(native: Any) -> dict[str, Any]:
    return (
        native.schema.pandas_metadata if hasattr(native, "replace_schema_metadata") else None
    ) or {}


class ForeignContainer(FrameContainer):
    """A LazyFrame is collected, and what comes back is lazy again."""

    def __init__(self, native: Any, known: KnownLabels, axis: Hashable, groups: Groups) -> None:
        self._is_batch = hasattr(native, "num_rows") and not hasattr(native, "to_batches")
        if self._is_batch:  # narwhals takes Arrow's tables, but not its record batches
            native = nw.from_arrow(native, backend="pyarrow").to_native()
        given = nw.from_native(native)
        self._lazy = isinstance(given, nw.LazyFrame)
        self._native = frame = given.collect() if self._lazy else given
        self._dtypes = dict(frame.schema)
        # Columns of plain floats move as one block, as the libraries are slow to call.
        plain = [name for name, dtype in self._dtypes.items() if isinstance(dtype, nw.Float64)]
        block = frame.select(plain).to_numpy() if plain else np.empty((len(frame), 0))
        converted = pd.DataFrame(block, columns=pd.Index(plain, object), copy=False)
        for place, (name, dtype) in enumerate(self._dtypes.items()):
            if not isinstance(dtype, nw.Float64):
                converted.insert(place, name, _as_pandas(frame.get_column(name)))
        stored = _pandas_metadata(frame.to_native()).get("index_columns", ())
        levels = [name for name in stored if isinstance(name, str) and name in converted]
        if levels:  # an Arrow table made from pandas has its index among the columns
            converted = converted.set_index(levels, drop=False)
        super().__init__(converted, known, axis, groups, kept=levels)

    def _series(self, name: str, values: Any, dtype: Any = None) -> nw.Series:
        return nw.new_series(name, values, dtype, backend=self._native.implementation)

    def _column(self, name: str, array: Any) -> nw.Series:
        dtype = self._dtypes[name]
        if array.dtype.kind in "iu":
            whole = self._series(name, array.to_numpy(array.dtype.numpy_dtype, na_value=0))
            empty = np.flatnonzero(array.isna()).tolist()
            blanks = self._series(name, [None] * len(empty), whole.dtype)
            return whole.scatter(empty, blanks) if empty else whole
        if array.dtype.kind == "f":
            floats = self._series(name, np.ascontiguousarray(array, np.float64))
            floats = floats.fill_nan(None) if np.isnan(array).any() else floats
            return floats.cast(nw.Float32) if dtype == nw.Float32 else floats
        cells = self._series(name, [None if pd.isna(cell) else cell for cell in array])
        return cells if dtype == nw.Unknown else cells.cast(dtype)

    def _with(self, changed: list[nw.Series]) -> Any:
        given = self._native.to_native()
        if self._native.implementation.is_polars():
            native = given.with_columns([column.to_native() for column in changed])
            return native.lazy() if self._lazy else native
        native = self._native.with_columns(changed).to_native() if changed else given
        if _pandas_metadata(given) and not native.schema.equals(given.schema):
            # pandas would cast the columns back to the types that they no longer have.
            metadata = native.schema.metadata or {}
            kept = {key: metadata[key] for key in metadata.keys() - {b"pandas"}}
            native = native.replace_schema_metadata(kept)
        return native.combine_chunks().to_batches()[0] if self._is_batch else native

    def restore(self, values: Floats, *, numbers_only: bool = False) -> Any:
        changed = []
        for j, name in enumerate(self.columns):
            array = (
                self._restored(j, values[:, j], numbers_only) if j in self._apart else values[:, j]
            )
            if array is not None:
                changed.append(self._column(name, array))
        return self._with(changed)

    def restore_names(self, codes: np.ndarray, names: Sequence[str]) -> Any:
        text = np.array(names, object)
        columns = zip(self.columns, codes.T, strict=True)
        return self._with([self._series(name, text[k].tolist(), nw.String) for name, k in columns])
