"""pandas frames and Series, and arrays of mixed cells, as containers."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.kernels.columns import copy_of
from fastimpute.kernels.policy import Floats
from fastimpute.tables.axis import Axis, axis_of
from fastimpute.tables.columns import (
    Column,
    Integers,
    Labels,
    WrittenNumbers,
    passed_through,
    read_column,
)
from fastimpute.tables.containers import Container, KnownLabels
from fastimpute.tables.frame_axis import FrameAxis, axis_among, named_axis
from fastimpute.tables.site_search import find_sites
from fastimpute.tables.sites import Groups, Sites, group_names
from fastimpute.tables.stamps import as_stamps
from fastimpute.tables.text import Censored

_FLOAT64, _FLOAT32 = np.dtype(np.float64), np.dtype(np.float32)


class FrameContainer(Container):
    """`axis` names the column or index level that is the axis; False rules out every column.

    `groups` names those of the sites. They go back as they came, as do the columns in `kept`.
    """

    named = True

    def __init__(
        self,
        given: pd.DataFrame | pd.Series,
        known: KnownLabels,
        axis: Hashable = None,
        groups: Groups = None,
        kept: Sequence[Hashable] = (),
    ) -> None:
        self._is_series = given.ndim == 1
        self._name = given.name if self._is_series else None
        frame = given.to_frame() if self._is_series else given
        self.columns, self.index, self._header = frame.columns.tolist(), frame.index, frame.columns
        if not frame.columns.is_unique:
            twice = frame.columns[frame.columns.duplicated()][0]
            raise ValueError(f"Two columns are named {twice!r}. Rename one of them.")
        self._axis_name, self._groups, self._attrs = axis, groups, frame.attrs
        self.labels, self.inert, self.is_integer = {}, {}, np.zeros(len(self.columns), bool)
        kept = [*kept, *group_names(groups), *([] if axis is None or axis is False else [axis])]
        dtypes = frame.dtypes.tolist()
        # Plain floats, nearly all of most tables, move as one block. The others go one by one.
        self._floats = _FLOAT32 if _FLOAT32 in dtypes and _FLOAT64 not in dtypes else _FLOAT64
        apart = {
            j
            for j, (name, dtype) in enumerate(zip(self.columns, dtypes, strict=True))
            if type(dtype) is not type(self._floats) or name in known or name in kept
        }
        self._apart: dict[int, Column] = {}
        if not apart:
            self.values = copy_of(frame.to_numpy())
            return
        self.values = np.empty(frame.shape)
        if plain := [j for j in range(len(dtypes)) if j not in apart]:
            self.values[:, plain] = frame.take(plain, axis=1).to_numpy()
        for j in sorted(apart):
            name = self.columns[j]
            column = (frame[name] if self._header.nlevels == 1 else frame.iloc[:, j]).copy()
            self._add(
                j, passed_through(column) if name in kept else read_column(column, known.get(name))
            )

    def _add(self, j: int, column: Column) -> None:
        self._apart[j], self.values[:, j] = column, column.values
        self.is_integer[j] = isinstance(column, Integers)
        if isinstance(column, Labels):
            self.labels[self.columns[j]] = column.labels
        elif isinstance(column, WrittenNumbers):
            rows = np.flatnonzero(column.sides)
            cells = rows, np.full(len(rows), j), column.limits[rows], column.sides[rows]
            self.censored = Censored._make(map(np.append, self.censored, cells))
        elif type(column) is Column:
            self.inert[j] = np.flatnonzero(pd.isna(column.given.array))

    def column(self, j: int) -> pd.Series:
        return self._apart[j].given if j in self._apart else super().column(j)

    @cached_property
    def sites(self) -> Sites | None:
        return find_sites(self, self._groups, self._axis_name)

    @cached_property
    def _frame_axis(self) -> FrameAxis | None:
        """The axis, if it is not simply the index."""
        name = self._axis_name
        if name is not None and name is not False:
            return named_axis(self, name)
        dates = [] if name is False else [self.column(j) for j in self.inert]
        if not dates and self.index.nlevels == 1:
            return None
        found, self.notes = axis_among(self, dates)
        return found

    def axis(self, declared: bool = False) -> Axis:
        return self._frame_axis.axis if self._frame_axis else axis_of(self.index, declared)

    @property
    def stamps(self) -> pd.Index:
        stamps = self._frame_axis.stamps if self._frame_axis else as_stamps(self.index)
        return self.index if stamps is None else stamps

    def _restored(self, j: int, values: Floats, numbers_only: bool) -> Any:
        """The array of a column that is not plain floats; None if it is as given."""
        column = self._apart[j]
        if not numbers_only:
            return column.restore(values)
        if j in self.inert or isinstance(column, Labels):
            return np.full(len(values), np.nan)
        return column.restore(values) if column.given.dtype.kind == "f" else values

    def restore(self, values: Floats, *, numbers_only: bool = False) -> Any:
        block = values.astype(self._floats, copy=False)
        frame = pd.DataFrame(block, self.index, self._header, copy=False)
        for j, column in self._apart.items():
            array = self._restored(j, values[:, j], numbers_only)
            array = column.given.array if array is None else array
            # Without its dtype, pandas would infer another for objects.
            is_object = pd.api.types.is_object_dtype(array.dtype)
            frame.isetitem(j, pd.Series(array, self.index, object) if is_object else array)
        if self._attrs:
            frame.attrs = self._attrs
        return self._as_given(frame, numbers_only)

    def restore_names(self, codes: np.ndarray, names: Sequence[str]) -> Any:
        dtype = pd.CategoricalDtype(list(names))
        columns = {
            j: pd.Categorical.from_codes(part, dtype=dtype) for j, part in enumerate(codes.T)
        }
        frame = pd.DataFrame(columns, self.index).set_axis(self._header, axis=1)
        return self._as_given(frame, False)

    def _as_given(self, frame: pd.DataFrame, numbers_only: bool) -> Any:
        """A frame like the one that was opened, in the user's type."""
        return frame.iloc[:, 0].rename(self._name) if self._is_series else frame


class MixedArrayContainer(FrameContainer):
    """An array with labels, dates or the axis in some columns."""

    named = False

    def _as_given(self, frame: pd.DataFrame, numbers_only: bool) -> Any:
        array = frame.to_numpy(object if self.labels and not numbers_only else None, copy=True)
        has_text = self.labels or self.inert or len(self.censored.rows)
        return array if has_text or array.dtype != object else array.astype(np.float64)

    def restore_names(self, codes: np.ndarray, names: Sequence[str]) -> Any:
        return np.array(names, object)[codes]
