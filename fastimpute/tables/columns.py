"""One column of a frame as float64 values, and back in its own dtype."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.tables.stamps import NUMBER_TYPES, AmbiguousDatesError, as_stamps, is_dated_text
from fastimpute.tables.text import read_numbers

_DATE_TYPES = ("date", "datetime", "datetime64", "time", "timedelta", "period")
_EXACT_IN_FLOATS = 2**53


@dataclass
class Column:
    """A column that goes back as it came: dates, or a name of the axis or of the sites."""

    given: pd.Series
    values: Floats

    def restore(self, values: Floats) -> Any:
        """The column with `values`, as an array; None if it is as given."""
        return None

    def _changed(self, values: Floats) -> Bools:
        return (values != self.values) & ~(np.isnan(values) & np.isnan(self.values))


class Numbers(Column):
    def restore(self, values: Floats) -> Any:
        dtype, changed = self.given.dtype, self._changed(values)
        if not changed.any():
            return None if dtype.kind != "O" or self.given.notna().all() else values
        if dtype.kind == "f":
            return pd.array(values, dtype)
        if dtype.kind == "O" and (np.abs(self.values) > _EXACT_IN_FLOATS).any():
            return np.where(changed, values, self.given.to_numpy(object))
        return values if isinstance(dtype, np.dtype) else pd.array(values, _like(dtype, np.float64))


class Integers(Numbers):
    """Only the changed cells are written, so that large integers keep their digits."""

    def restore(self, values: Floats) -> Any:
        dtype, changed, empty = self.given.dtype, self._changed(values), np.isnan(values)
        if not changed.any():
            return None
        is_plain = isinstance(dtype, np.dtype)
        narrow = dtype if is_plain else dtype.numpy_dtype
        wide = integer_dtype(narrow, values[changed & ~empty])
        if wide is None or (is_plain and empty.any()):
            return super().restore(values)
        whole = np.array(self.given.to_numpy(wide, na_value=0))
        whole[changed & ~empty] = values[changed & ~empty]
        return (
            whole if is_plain else pd.arrays.IntegerArray(whole, empty).astype(_like(dtype, wide))
        )


def integer_dtype(given: np.dtype, fills: Floats) -> np.dtype | None:
    """The narrowest integer type that holds the `given` one and the fills, or None."""
    if not (np.isfinite(fills) & (fills == np.rint(fills))).all():
        return None
    low, high = int(fills.min(initial=0)), int(fills.max(initial=0))
    for dtype in (given, *map(np.dtype, (np.int16, np.int32, np.int64))):
        if np.can_cast(given, dtype) and np.iinfo(dtype).min <= low <= high <= np.iinfo(dtype).max:
            return dtype
    return None


def _like(dtype: Any, numbers: Any) -> str:
    """The nullable type for NumPy's `numbers`, of the same family as `dtype`."""
    name = np.dtype(numbers).name
    if isinstance(dtype, pd.ArrowDtype):
        return f"{name}[pyarrow]"
    return name.capitalize().replace("Ui", "UI")


@dataclass
class WrittenNumbers(Column):
    """Readings kept as text, which stay as written. Censored cells have `sides` and `limits`."""

    limits: Floats
    sides: Ints

    def restore(self, values: Floats) -> Any:
        rows = np.flatnonzero(self._changed(values) & (self.sides == 0))
        if not len(rows):
            return None
        cells = self.given.to_numpy(object, copy=True)
        as_text = pd.api.types.infer_dtype(cells[~np.isnan(self.limits)]) == "string"
        cells[rows] = [
            None if np.isnan(value) else f"{value:.12g}" if as_text else value
            for value in values[rows].tolist()
        ]
        return cells if self.given.dtype == object else pd.array(cells, self.given.dtype)


@dataclass
class Labels(Column):
    labels: list[Any]

    def restore(self, values: Floats) -> Any:
        empty = np.isnan(self.values)
        rows = np.flatnonzero(empty & ~np.isnan(values))
        if not len(rows):
            return None
        if not self.labels:  # blank text, in a column that held numbers at fit
            return values
        fills, array = [self.labels[int(code)] for code in values[rows]], self.given.array
        if isinstance(array, pd.Categorical):
            new = [label for label in dict.fromkeys(fills) if label not in array.categories]
            array = array.add_categories(new) if new else array
        elif empty.all() and not isinstance(array.dtype, pd.StringDtype | pd.BooleanDtype):
            array = np.full(len(array), None)  # a blank column's dtype is an accident
        array = array.copy()
        array[rows] = fills
        return array


def _labels(column: pd.Series, known: Sequence[Any]) -> Labels:
    code_of = {label: code for code, label in enumerate(known)}
    given_codes, seen = pd.factorize(column)
    recoded = [code_of.setdefault(label, len(code_of)) for label in seen.tolist()]
    return Labels(column, np.array([*recoded, np.nan])[given_codes], list(code_of))


def _holds_dates(column: pd.Series, content: str) -> bool:
    if content == "categorical":
        column = column.cat.categories.to_series()
        content = pd.api.types.infer_dtype(column)
    if content != "string":
        return content in _DATE_TYPES
    if not len(column) or not is_dated_text(column.iloc[column.notna().argmax()]):
        return False
    try:
        return as_stamps(pd.Index(column.dropna().unique())) is not None
    except AmbiguousDatesError:
        return True


def passed_through(column: pd.Series) -> Column:
    return Column(column, np.zeros(len(column)))


def read_column(column: pd.Series, known: Sequence[Any] | None) -> Column:
    """`known` are the labels that the column had at `fit`, if it had any."""
    kind = column.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: see column {column.name!r}.")
    if kind in "mM":
        return passed_through(column)
    if known is not None or kind == "b":
        return _labels(column, known or ())
    content = "" if kind in "iuf" else pd.api.types.infer_dtype(column)
    if content in ("", "empty", *NUMBER_TYPES):
        reader = Integers if kind in "iu" else Numbers
        return reader(column, column.to_numpy(np.float64, na_value=np.nan))
    if _holds_dates(column, content):
        return passed_through(column)
    if content not in ("categorical", "boolean") and (written := read_numbers(column)):
        numbers, sides = written
        return WrittenNumbers(column, np.where(sides == 0, numbers, np.nan), numbers, sides)
    return _labels(column, ())
