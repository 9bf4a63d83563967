"""What every kind of table offers the imputers, and arrays as the plainest kind."""

import math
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

    def row_name(self, row: int) -> Any:
        return self.index[row]

    def axis(self, declared: bool = False) -> Axis:
        """Where the rows lie, which may add to `notes`.

        If they are `declared` to be a series, an index of distinct whole numbers is their axis.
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
    """Numbers as one sensor, as rows × columns, or as samples × steps × features.

    Each sample is a site. Only `impute` takes one sensor: scikit-learn's methods must refuse.
    """

    def __init__(self, data: Any) -> None:
        self._shape, self._masked = data.shape, np.ma.isMaskedArray(data)
        data = data[:, None] if data.ndim == 1 else data
        data = data.reshape(math.prod(data.shape[:-1]), data.shape[-1])
        plain = np.asarray(np.ma.getdata(data))
        self._dtype = data.dtype if data.dtype.kind == "f" else np.dtype(np.float64)
        self._integers = plain.copy() if data.dtype.kind in "iu" else None
        self.values = copy_of(plain)
        if self._masked:
            self.values[np.ma.getmaskarray(data)] = np.nan
        self.columns, self.labels, self.inert = list(range(data.shape[1])), {}, {}
        self.is_integer = np.full(data.shape[1], self._integers is not None)
        self.sites = sites_of_samples(*self._shape[:2]) if len(self._shape) == 3 else None

    @property
    def index(self) -> pd.Index:  # type: ignore[override]
        if self.sites is None:
            return pd.RangeIndex(len(self.values))
        return pd.MultiIndex.from_product(map(range, self._shape[:2]), names=["sample", "step"])

    def restore(self, values: Floats, *, numbers_only: bool = False) -> Any:
        array = values.astype(self._dtype, copy=False)
        if self._integers is not None and not numbers_only:
            changed = (values != self._integers) & ~(np.isnan(values) & self._masked)
            if (dtype := integer_dtype(self._integers.dtype, values[changed])) is not None:
                array = self._integers.astype(dtype)
                array[changed] = values[changed]
        array = np.ma.masked_array(array, np.isnan(values)) if self._masked else array
        return array.reshape(self._shape)

    def restore_names(self, codes: np.ndarray, names: Sequence[str]) -> Any:
        return np.array(names, object)[codes].reshape(self._shape)
