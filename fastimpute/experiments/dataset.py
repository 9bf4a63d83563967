"""A table made ready for experiments: checked once, in axis order, with its sensors marked."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Bools, Floats, Ints

KEPT_READINGS = 2  # a mask leaves every sensor this many


class LabelColumn(NamedTuple):
    """`labels` is indexed by code. The codes in `indicated` each get an indicator column."""

    name: Hashable
    labels: pd.Index
    indicated: Ints


@dataclass(frozen=True)
class Dataset:
    """`values` (rows, columns) has the numeric `columns`, and then the codes of the `labels`.

    Of these, `sensors` lists the columns whose `readings` may be hidden. `spread`, `low` and `high`
    are each one's standard deviation and range, which scale the scores. No method sees those, or
    the `target` of a downstream model. `options` tell our methods how the table was read.

    Several `sites` lie end to end, and are named in the index. Those of a 3-D array each have
    `steps` rows. The table as given has `shape`; `rows` maps its rows to `values`, and `places`
    the columns of `values` to its own.
    """

    name: str
    values: Floats
    readings: Bools
    index: pd.Index
    columns: pd.Index
    labels: list[LabelColumn]
    drivers: list[Hashable]
    sensors: Ints
    is_angle: Bools
    spread: Floats
    low: Floats
    high: Floats
    target: pd.Series | None
    ordered: bool
    sites: Ints | None
    site_column: LabelColumn | None
    steps: int | None
    is_array: bool
    options: dict[str, Any]
    shape: tuple[int, int]
    rows: Ints | None
    places: Ints
    notes: list[str]

    @cached_property
    def names(self) -> list[Hashable]:
        return [*self.columns, *(column.name for column in self.labels)]

    def key_of(self, name: Hashable) -> Hashable:
        """What a column is called in the table that a method gets."""
        return self.names.index(name) if self.is_array else name

    def take(self, rows: slice | Bools) -> "Dataset":
        """Some of the rows, to give to a method. Of a 3-D array, take whole samples."""
        values, index = self.values[rows], self.index[rows]
        if isinstance(self.index, pd.RangeIndex) and not self.ordered:
            index = pd.RangeIndex(len(values))  # or the rows' numbers would pass for positions
        sites = None if self.sites is None else self.sites[rows]
        return replace(self, values=values, index=index, sites=sites, target=None)

    def without(self, hidden: Bools | bool) -> Any:
        """A fresh copy of the table in which the `hidden` cells are gaps."""
        values, width = np.where(hidden, np.nan, self.values), len(self.columns)
        if self.is_array:
            return values.reshape(-1, self.steps, width) if self.steps else values
        frame = pd.DataFrame(values[:, :width], self.index, self.columns, copy=False)
        if not self.labels:
            return frame
        codes = np.nan_to_num(values[:, width:], nan=-1).astype(np.int64)
        labels = {
            column.name: pd.Categorical.from_codes(own, column.labels)
            for column, own in zip(self.labels, codes.T, strict=True)
        }
        return pd.concat([frame, pd.DataFrame(labels, self.index)], axis=1)
