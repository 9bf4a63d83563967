"""What every kind of table offers the imputers, and arrays as the plainest kind."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.kernels.columns import copy_of
from fastimpute.kernels.policy import Bools, Floats
from fastimpute.tables.axis import Axis, row_axis
from fastimpute.tables.columns import integer_dtype
from fastimpute.tables.sites import Sites, sites_of_samples
from fastimpute.tables.text import NOT_CENSORED, Censored

KnownLabels = Mapping[Hashable, Sequence[Any]]


class Container:
    """A user's table. `values` (rows, columns) has NaN for gaps and codes for labels.

    `labels` gives each label column's labels by code. Dates and a named axis hold zeros here and go
    back as they came; `inert` maps their positions to their empty rows. `censored` cells are NaN
    here, and go back as written. A column that `is_integer` keeps its dtype if its fills are whole.
    """

    values: Floats
    columns: list[Any]
    index: pd.Index
    named = False
    labels: dict[Hashable, list[Any]]
    inert: dict[int, np.ndarray]
    is_integer: Bools
    censored: Censored = NOT_CENSORED
    notes: Sequence[str] = ()

    def column(self, j: int) -> pd.Series:
        """Column `j` as it was given."""
        return pd.Series(self.values[:, j], self.index, name=self.columns[j])

    def axis(self, declared: bool = False) -> Axis:
        """Where the rows lie, which may add to `notes`.

        If they are `declared` to be a series, an index of whole numbers places them in any order.
        """
        return row_axis(len(self.values))

    @cached_property
    def sites(self) -> Sites | None:
        """None for a table of one site. If there are several, they have the axis."""
        return None

    @property
    def stamps(self) -> pd.Index:
        """The rows' dates or positions, from the index or the column that is the axis."""
        return self.index

    def restore(self, values: Floats, *, numbers_only: bool = False) -> Any:
        """Put `values` into the user's type. `numbers_only` gives floats, and blanks the rest."""
        raise NotImplementedError

    def restore_names(self, codes: np.ndarray, names: Sequence[str]) -> Any:
        """Put `names[codes]` into the user's type."""
        raise NotImplementedError


class ArrayContainer(Container):
    def __init__(self, data: Any) -> None:
        self._masked, plain = np.ma.isMaskedArray(data), np.asarray(np.ma.getdata(data))
        self._dtype = data.dtype if data.dtype.kind == "f" else np.dtype(np.float64)
        self._integers = plain.copy() if data.dtype.kind in "iu" else None
        self.values = copy_of(plain)
        if self._masked:
            self.values[np.ma.getmaskarray(data)] = np.nan
        self.columns, self.labels, self.inert = list(range(data.shape[1])), {}, {}
        self.is_integer = np.full(data.shape[1], self._integers is not None)

    @property
    def index(self) -> pd.Index:  # type: ignore[override]
        return pd.RangeIndex(len(self.values))

    def restore(self, values: Floats, *, numbers_only: bool = False) -> Any:
        array = None if numbers_only else self._as_integers(values)
        array = values.astype(self._dtype, copy=False) if array is None else array
        return np.ma.masked_array(array, np.isnan(values)) if self._masked else array

    def _as_integers(self, values: Floats) -> np.ndarray | None:
        if self._integers is None:
            return None
        changed = (values != self._integers) & ~(np.isnan(values) & self._masked)
        if (dtype := integer_dtype(self._integers.dtype, values[changed])) is None:
            return None
        array = self._integers.astype(dtype)
        array[changed] = values[changed]
        return array

    def restore_names(self, codes: np.ndarray, names: Sequence[str]) -> Any:
        return np.array(names, object)[codes]


class Vector(ArrayContainer):
    """One sensor as a 1D array. Only `impute` takes it: scikit-learn's methods must refuse."""

    def __init__(self, data: Any) -> None:
        super().__init__(data.reshape(-1, 1))

    def restore(self, values: Floats, *, numbers_only: bool = False) -> Any:
        return super().restore(values, numbers_only=numbers_only)[:, 0]

    def restore_names(self, codes: np.ndarray, names: Sequence[str]) -> Any:
        return super().restore_names(codes, names)[:, 0]


class Samples(ArrayContainer):
    """An array of samples × steps × features. Each sample is a site."""

    def __init__(self, data: Any) -> None:
        self._shape = samples, steps, features = data.shape
        super().__init__(data.reshape(samples * steps, features))

    @property
    def index(self) -> pd.Index:  # type: ignore[override]
        return pd.MultiIndex.from_product(map(range, self._shape[:2]), names=["sample", "step"])

    @cached_property
    def sites(self) -> Sites:
        return sites_of_samples(*self._shape[:2])

    def restore(self, values: Floats, *, numbers_only: bool = False) -> Any:
        return super().restore(values, numbers_only=numbers_only).reshape(self._shape)

    def restore_names(self, codes: np.ndarray, names: Sequence[str]) -> Any:
        return super().restore_names(codes, names).reshape(self._shape)
