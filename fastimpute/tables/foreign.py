"""Polars and Arrow frames, through narwhals. Their one date column, if any, is the axis."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Floats
from fastimpute.tables.containers import FrameContainer, Labels


def _as_pandas(column: nw.Series) -> pd.Series:
    if column.dtype.is_numeric():
        return pd.Series(column.cast(nw.Float64).to_numpy())
    if column.dtype in (nw.Date, nw.Datetime):
        return pd.Series(column.to_numpy())
    is_category = column.dtype in (nw.Categorical, nw.Enum)
    return pd.Series(column.to_list(), dtype="category" if is_category else object)


class ForeignContainer(FrameContainer):
    def __init__(self, native: Any, known: Labels) -> None:
        self._native = frame = nw.from_native(native, eager_only=True)
        converted = pd.DataFrame({name: _as_pandas(frame[name]) for name in frame.columns})
        dates = [name for name, dtype in frame.schema.items() if dtype in (nw.Date, nw.Datetime)]
        if len(dates) == 1 and not converted[dates[0]].hasnans:
            converted.index = pd.DatetimeIndex(converted[dates[0]])
        super().__init__(converted, known)

    def _series(self, name: str, values: Any, dtype: Any) -> nw.Series:
        return nw.new_series(name, values, dtype, backend=self._native.implementation)

    def _numbers(self, name: str, values: Floats, dtype: Any) -> nw.Series:
        series = self._series(name, np.ascontiguousarray(values), nw.Float64).fill_nan(None)
        return series.cast(nw.Float32) if dtype == nw.Float32 else series

    def restore(self, values: Floats, *, numbers_only: bool = False) -> Any:
        changed = []
        for j, name in enumerate(self.columns):
            given, column = self._native[name], values[:, j]
            if name not in self.labels and j not in self.inert:
                if not np.array_equal(_as_pandas(given), column):
                    changed.append(self._numbers(name, column, given.dtype))
            elif numbers_only:
                changed.append(self._numbers(name, np.full(len(column), np.nan), nw.Float64))
            elif name in self.labels and given.null_count():
                labels = [None if np.isnan(k) else self.labels[name][int(k)] for k in column]
                changed.append(self._series(name, labels, None).cast(given.dtype))
        return (self._native.with_columns(changed) if changed else self._native).to_native()

    def restore_names(self, codes: np.ndarray, names: Sequence[str]) -> Any:
        text = np.array(names, object)
        columns = zip(self.columns, codes.T, strict=True)
        sources = [self._series(name, text[part].tolist(), nw.String) for name, part in columns]
        return self._native.with_columns(sources).to_native()
