"""A table made ready for experiments: checked once, in axis order, with its sensors marked."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.messages import Message, Option
from fastimpute.tables.codes import Missing
from fastimpute.tables.containers import ArrayContainer
from fastimpute.tables.intake import Intake, take_in
from fastimpute.tables.opening import open_container

KEPT_READINGS = 2  # a mask leaves every sensor this many
_MOST_INDICATORS = 200  # of one label column, so that memory stays linear in the rows


class LabelColumn(NamedTuple):
    """`labels` is indexed by code. The codes in `indicated` each get an indicator column."""

    name: Hashable
    labels: pd.Index
    indicated: Ints


@dataclass(frozen=True)
class Dataset:
    """`values` (rows, columns) has the numeric `columns`, and then the codes of the `labels`.

    `sensors` lists the columns of `values` that may be hidden. `spread`, `low` and `high` are each
    one's standard deviation and range, which scale the scores. No method sees those, or the
    `target` of a downstream model. The table as given has `shape`; `rows` maps its rows to
    `values`, and `places` the columns of `values` to its own.
    """

    name: str
    values: Floats
    index: pd.Index
    columns: pd.Index
    labels: list[LabelColumn]
    drivers: list[Hashable]
    sensors: Ints
    spread: Floats
    low: Floats
    high: Floats
    target: pd.Series | None
    ordered: bool
    shape: tuple[int, int]
    rows: Ints | None
    places: Ints
    is_array: bool
    notes: list[str]

    @property
    def names(self) -> list[Hashable]:
        return [*self.columns, *(column.name for column in self.labels)]

    def take(self, rows: slice | Bools) -> "Dataset":
        """Some of the rows, to give to a method."""
        values, index = self.values[rows], self.index[rows]
        if isinstance(self.index, pd.RangeIndex) and not self.ordered:
            index = pd.RangeIndex(len(values))  # or the rows' numbers would pass for positions
        return replace(self, values=values, index=index, target=None)

    def without(self, hidden: Bools | bool) -> Any:
        """A fresh copy of the table in which the `hidden` cells are gaps."""
        values, width = np.where(hidden, np.nan, self.values), len(self.columns)
        if self.is_array:
            return values
        frame = pd.DataFrame(values[:, :width], self.index, self.columns, copy=False)
        if not self.labels:
            return frame
        codes = np.nan_to_num(values[:, width:], nan=-1).astype(np.int64)
        labels = {
            column.name: pd.Categorical.from_codes(own, column.labels)
            for column, own in zip(self.labels, codes.T, strict=True)
        }
        return pd.concat([frame, pd.DataFrame(labels, self.index)], axis=1)


def _index_of(intake: Intake) -> pd.Index:
    index = intake.container.stamps
    return index if intake.rows is None else index[np.unique(intake.rows, return_index=True)[1]]


def _label_column(intake: Intake, j: int) -> LabelColumn:
    name, codes = intake.container.columns[j], intake.values[:, j]
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64))
    commonest = np.argsort(-counts, kind="stable")[:_MOST_INDICATORS]
    if len(counts) > max(10, counts.sum() / 2):  # identifiers, which our methods ignore too
        commonest = commonest[:0]
    return LabelColumn(name, pd.Index(intake.container.labels[name]), np.sort(commonest))


def _target_of(intake: Intake, target: Hashable) -> pd.Series:
    values = pd.Series(intake.values[:, intake.container.columns.index(target)], name=target)
    labels = intake.container.labels.get(target)
    values = values.dropna()
    return values if labels is None else values.map(dict(enumerate(labels)))


def prepare(
    table: Any,
    name: str = "table",
    *,
    drivers: Sequence[Hashable] = (),
    hide: Sequence[Hashable] = (),
    target: Hashable = None,
    missing: Missing = "auto",
    uses_axis: bool = True,
) -> Dataset:
    """Check a table as an imputer would. Names in `drivers` and `hide` that it lacks are ignored.

    Sensors are the numeric columns that vary and are no drivers, or such columns in `hide`,
    where they may hold labels.
    """
    if isinstance(table, np.ndarray) and table.ndim == 1:
        table = table.reshape(-1, 1)
    container = open_container(table, {})
    intake = take_in(container, missing, uses_axis or "auto", uses_axis)
    summary, names = intake.summary, container.columns
    for option, wanted in (("hide", hide), ("target", [target] * (target is not None))):
        if wanted and not any(column in names for column in wanted):
            known = f". It has: {', '.join(map(str, names[:30]))}."
            lack = f"Table {name!r} has no column {wanted[0]!r} for "
            raise ValueError(Message(lack, Option(option), known))
    usable = [
        j
        for j, column in enumerate(names)
        if column != target and j not in container.inert and summary.readings[j]
    ]
    numeric = [j for j in usable if names[j] not in container.labels]
    labelled = [j for j in usable if names[j] in container.labels]
    places = np.array(numeric + labelled, np.int64)
    sensors = [
        k
        for k, j in enumerate(places)
        if summary.high[j] > summary.low[j]
        and summary.readings[j] > KEPT_READINGS
        and names[j] not in drivers
        and (names[j] in hide if hide else k < len(numeric))
    ]
    if not sensors:
        raise ValueError(
            f"Table {name!r} has no readings to hide. That needs a numeric column that varies, "
            "is no driver, and has at least three readings."
        )
    drivers = [column for column in drivers if column in [names[j] for j in usable]]
    return Dataset(
        name=name,
        values=np.ascontiguousarray(intake.values[:, places]),
        index=_index_of(intake),
        columns=pd.Index([names[j] for j in numeric], tupleize_cols=False),
        labels=[_label_column(intake, j) for j in labelled],
        drivers=drivers,
        sensors=np.array(sensors),
        spread=summary.sd[places],
        low=summary.low[places],
        high=summary.high[places],
        target=None if target is None else _target_of(intake, target),
        ordered=intake.axis.kind != "rows",
        shape=container.values.shape,
        rows=intake.rows,
        places=places,
        is_array=isinstance(container, ArrayContainer) and not drivers,
        notes=intake.notes,
    )
