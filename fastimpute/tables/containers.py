"""Arrays, Series, and pandas, Polars or Arrow frames as float64 values, and back again."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.kernels.columns import copy_of
from fastimpute.kernels.policy import Floats
from fastimpute.tables.axis import Axis, axis_of, row_axis

Labels = Mapping[Hashable, Sequence[Any]]
_NUMBER_TYPES = ("floating", "integer", "mixed-integer-float", "decimal", "empty")
_DATE_TYPES = ("date", "datetime", "datetime64", "time", "timedelta", "period")


class Container:
    """A user's table. `values` (rows, columns) has NaN for gaps and codes for labels.

    `labels` gives each label column's labels by code. Date columns hold zeros here and go back
    as they came; `inert` maps their positions to their empty rows.
    """

    values: Floats
    columns: list[Any]
    index: pd.Index
    named = False
    labels: dict[Hashable, list[Any]]
    inert: dict[int, np.ndarray]

    def axis(self) -> Axis:
        return row_axis(len(self.values))

    def restore(self, values: Floats, *, numbers_only: bool = False) -> Any:
        """Put `values` into the user's type. `numbers_only` blanks the other columns."""
        raise NotImplementedError

    def restore_names(self, codes: np.ndarray, names: Sequence[str]) -> Any:
        """Put `names[codes]` into the user's type."""
        raise NotImplementedError


class ArrayContainer(Container):
    def __init__(self, data: Any) -> None:
        self._masked = np.ma.isMaskedArray(data)
        self._dtype = data.dtype if data.dtype.kind == "f" else np.dtype(np.float64)
        self.values = copy_of(np.asarray(np.ma.getdata(data)))
        if self._masked:
            self.values[np.ma.getmaskarray(data)] = np.nan
        self.columns, self.index = list(range(data.shape[1])), pd.RangeIndex(len(data))
        self.labels, self.inert = {}, {}

    def restore(self, values: Floats, *, numbers_only: bool = False) -> Any:
        array = values.astype(self._dtype, copy=False)
        return np.ma.masked_invalid(array, copy=False) if self._masked else array

    def restore_names(self, codes: np.ndarray, names: Sequence[str]) -> Any:
        return np.array(names, object)[codes]


class Vector(ArrayContainer):
    """One sensor as a 1D array. Only `impute` takes it: scikit-learn's methods must refuse."""

    def __init__(self, data: Any) -> None:
        super().__init__(data.reshape(-1, 1))

    def restore(self, values: Floats, *, numbers_only: bool = False) -> Any:
        return super().restore(values)[:, 0]

    def restore_names(self, codes: np.ndarray, names: Sequence[str]) -> Any:
        return super().restore_names(codes, names)[:, 0]


def _refuse_text_among_numbers(column: pd.Series) -> None:
    present = column.dropna()
    if present.empty or pd.api.types.infer_dtype(present) == "boolean":
        return
    distinct = present.drop_duplicates()
    is_number = pd.to_numeric(distinct.astype(str), errors="coerce").notna().to_numpy()
    if is_number.mean() < 0.5:
        return
    position = int(np.argmin(is_number))
    raise ValueError(
        f"Column {column.name!r} holds numbers, but row {distinct.index[position]} has the text "
        f"{distinct.iloc[position]!r}. Convert it with pandas.to_numeric(errors='coerce'), "
        "or with astype('category') if these are labels."
    )


class FrameContainer(Container):
    named = True

    def __init__(self, frame: pd.DataFrame, known: Labels) -> None:
        self.columns, self.index, self._header = list(frame.columns), frame.index, frame.columns
        if not frame.columns.is_unique:
            twice = frame.columns[frame.columns.duplicated()][0]
            raise ValueError(f"Two columns are named {twice!r}. Rename one of them.")
        self.labels, self.inert = {}, {}
        self._frame: pd.DataFrame | None = None
        if not known and all(dtype == np.float64 for dtype in frame.dtypes):
            self.values = copy_of(frame.to_numpy())
            return
        self._frame = frame.copy()
        self.values = np.zeros(frame.shape)
        for j, name in enumerate(self.columns):
            self._read_column(j, frame.iloc[:, j], known.get(name))

    def _read_column(self, j: int, column: pd.Series, known: Sequence[Any] | None) -> None:
        kind = column.dtype.kind
        is_category = isinstance(column.dtype, pd.CategoricalDtype)
        content = pd.api.types.infer_dtype(column) if kind == "O" and not is_category else ""
        if kind == "c":
            raise ValueError(f"Complex data not supported: see column {column.name!r}.")
        if kind in "mM" or content in _DATE_TYPES:
            self.inert[j] = np.flatnonzero(column.isna())
        elif known is None and (kind in "iuf" or content in _NUMBER_TYPES):
            self.values[:, j] = column.to_numpy(np.float64, na_value=np.nan)
            if kind in "iu" and column.hasnans and (np.abs(self.values[:, j]) > 2**53).any():
                raise ValueError(
                    f"Column {column.name!r} has whole numbers too large to keep exactly beside "
                    "fills. If they are identifiers, convert it with astype('category')."
                )
        else:
            if known is None and not is_category and kind != "b":
                _refuse_text_among_numbers(column)
            codes, seen = pd.factorize(column)
            code_of = {label: code for code, label in enumerate(known or ())}
            recoded = [code_of.setdefault(label, len(code_of)) for label in seen.tolist()]
            self.values[:, j] = np.array([*recoded, np.nan])[codes]
            self.labels[self.columns[j]] = list(code_of)

    def axis(self) -> Axis:
        return axis_of(self.index)

    def restore(self, values: Floats, *, numbers_only: bool = False) -> Any:
        if self._frame is None:
            return pd.DataFrame(values, self.index, self._header, copy=False)
        frame = self._frame.copy()
        for j, name in enumerate(self.columns):
            column, is_label = frame.iloc[:, j], name in self.labels
            if numbers_only and (is_label or j in self.inert):
                frame.isetitem(j, np.full(len(frame), np.nan))
            elif is_label and column.hasnans:
                frame.isetitem(j, _with_labels(column, values[:, j], self.labels[name]))
            elif not is_label and j not in self.inert:
                frame.isetitem(j, _with_numbers(column, values[:, j]))
        return frame

    def restore_names(self, codes: np.ndarray, names: Sequence[str]) -> Any:
        dtype = pd.CategoricalDtype(list(names))
        columns = {
            j: pd.Categorical.from_codes(part, dtype=dtype) for j, part in enumerate(codes.T)
        }
        return pd.DataFrame(columns, self.index).set_axis(self._header, axis=1)


def _with_numbers(column: pd.Series, values: Floats) -> Any:
    """Keep the column's dtype, unless whole numbers must make room for fills."""
    dtype = column.dtype
    if dtype.kind == "f":
        return pd.Series(values).astype(dtype).array
    if not column.hasnans and (column.to_numpy(np.float64) == values).all():
        return column.array
    if isinstance(dtype, np.dtype):
        return values
    return pd.array(values, "double[pyarrow]" if isinstance(dtype, pd.ArrowDtype) else "Float64")


def _with_labels(column: pd.Series, codes: Floats, labels: Sequence[Any]) -> Any:
    rows = np.flatnonzero(column.isna().to_numpy() & ~np.isnan(codes))
    fills = [labels[int(code)] for code in codes[rows]]
    if isinstance(column.dtype, pd.CategoricalDtype):
        new = [label for label in dict.fromkeys(fills) if label not in column.cat.categories]
        column = column.cat.add_categories(new) if new else column
    elif column.isna().all():
        column = column.astype(object)
    column = column.copy()
    if fills:
        column.iloc[rows] = fills
    return column.array


class SeriesContainer(FrameContainer):
    def __init__(self, series: pd.Series, known: Labels) -> None:
        super().__init__(series.to_frame(), known)
        self._name = series.name

    def restore(self, values: Floats, *, numbers_only: bool = False) -> Any:
        return super().restore(values, numbers_only=numbers_only).iloc[:, 0].rename(self._name)

    def restore_names(self, codes: np.ndarray, names: Sequence[str]) -> Any:
        return super().restore_names(codes, names).iloc[:, 0].rename(self._name)


class MixedArrayContainer(FrameContainer):
    """An object array with labels in some columns."""

    named = False

    def restore(self, values: Floats, *, numbers_only: bool = False) -> Any:
        frame = super().restore(values, numbers_only=numbers_only)
        return frame.to_numpy(object if self.labels and not numbers_only else None, copy=True)

    def restore_names(self, codes: np.ndarray, names: Sequence[str]) -> Any:
        return np.array(names, object)[codes]
