"""A table made ready for experiments: checked once, in axis order, with its sensors marked."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.tables.containers import ArrayContainer
from fastimpute.tables.intake import Intake, Missing, take_in
from fastimpute.tables.opening import open_container

KEPT_READINGS = 2  # a mask leaves every sensor this many


@dataclass(frozen=True)
class Subject:
    """The numeric columns of a table, as `values` (rows, columns), and its `labels` apart.

    `sensors` lists the columns that may be hidden. `spread`, `low` and `high` are each column's
    standard deviation and range: they scale scores, and no method sees them. `rows` maps the
    given rows to `values`, and `places` the columns of `values` to the given ones.
    """

    name: str
    values: Floats
    index: pd.Index
    columns: pd.Index
    labels: pd.DataFrame | None
    drivers: list[Hashable]
    sensors: Ints
    spread: Floats
    low: Floats
    high: Floats
    rows: Ints | None
    places: Ints
    is_array: bool
    notes: list[str]

    def without(self, hidden: Bools | bool, *, labels: bool = True) -> Any:
        """A fresh copy of the table in which the `hidden` cells are gaps."""
        values = np.where(hidden, np.nan, self.values)
        if self.is_array and not self.drivers:
            return values
        frame = pd.DataFrame(values, self.index, self.columns, copy=False)
        if labels and self.labels is not None:
            return pd.concat([frame, self.labels.copy()], axis=1)
        return frame

    def head(self, rows: int) -> "Subject":
        labels = None if self.labels is None else self.labels.iloc[:rows]
        return replace(self, values=self.values[:rows], index=self.index[:rows], labels=labels)


def _index_of(intake: Intake) -> pd.Index:
    index, axis = intake.container.index, intake.axis
    if axis.kind == "time" and isinstance(index, pd.RangeIndex):  # dates came from a column
        return pd.to_datetime(axis.at, unit="D")
    return index if intake.rows is None else index[np.unique(intake.rows, return_index=True)[1]]


def _labels_of(intake: Intake, index: pd.Index) -> pd.DataFrame | None:
    container, columns = intake.container, {}
    for name, labels in container.labels.items():
        codes = np.nan_to_num(intake.values[:, container.columns.index(name)], nan=-1)
        columns[name] = pd.Categorical.from_codes(codes.astype(np.int64), pd.Index(labels))
    return pd.DataFrame(columns, index) if columns else None


def prepare(
    table: Any,
    name: str = "table",
    *,
    drivers: Sequence[Hashable] = (),
    hide: Sequence[Hashable] = (),
    missing: Missing = "auto",
    uses_axis: bool = True,
) -> Subject:
    """Check a table as an imputer would. Names in `drivers` and `hide` that it lacks are ignored.

    Sensors are the numeric columns that vary and are no drivers, or those of them in `hide`.
    """
    if isinstance(table, np.ndarray) and table.ndim == 1:
        table = table.reshape(-1, 1)
    container = open_container(table, {})
    intake = take_in(container, missing, uses_axis, {})
    summary, names = intake.summary, container.columns
    numeric = [
        j
        for j, column in enumerate(names)
        if column not in container.labels and j not in container.inert and summary.readings[j]
    ]
    sensors = [
        k
        for k, j in enumerate(numeric)
        if summary.high[j] > summary.low[j]
        and summary.readings[j] > KEPT_READINGS
        and names[j] not in drivers
        and (not hide or names[j] in hide)
    ]
    if hide and not any(column in names for column in hide):
        raise ValueError(
            f"Table {name!r} has no column {hide[0]!r} to hide. "
            f"It has: {', '.join(map(str, names[:30]))}."
        )
    if not sensors:
        raise ValueError(
            f"Table {name!r} has no readings to hide. That needs a numeric column that varies, "
            "is no driver, and has at least three readings."
        )
    index, places = _index_of(intake), np.array(numeric)
    columns = pd.Index([names[j] for j in numeric], tupleize_cols=False)
    return Subject(
        name=name,
        values=np.ascontiguousarray(intake.values[:, places]),
        index=index,
        columns=columns,
        labels=_labels_of(intake, index),
        drivers=[column for column in drivers if column in columns or column in container.labels],
        sensors=np.array(sensors),
        spread=summary.sd[places],
        low=summary.low[places],
        high=summary.high[places],
        rows=intake.rows,
        places=places,
        is_array=isinstance(container, ArrayContainer),
        notes=intake.notes,
    )
