"""Check a user's table, blank its missing codes, and put it in order along its axis."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from fastimpute.kernels.columns import ColumnSummary, summarise
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.messages import Message, Option
from fastimpute.tables.axis import Axis, row_axis, sort_rows
from fastimpute.tables.codes import Missing, code_rule, is_stated, judge_codes, may_hold_codes
from fastimpute.tables.containers import Container
from fastimpute.tables.order import rows_form_a_series
from fastimpute.tables.text import BELOW

Ordered = Literal["auto"] | bool


@dataclass
class Intake:
    """`values` is the container's, sorted; `rows` maps given rows to it (None: unmoved).

    Its columns are those at `places` in the container (None: all, in order). `is_number` marks
    those that hold neither labels nor dates.
    """

    container: Container
    values: Floats
    axis: Axis
    ordered: bool
    rows: Ints | None
    is_number: Bools
    summary: ColumnSummary
    notes: list[str]
    places: Ints | None = None

    @property
    def columns(self) -> list[Any]:
        names = self.container.columns
        return names if self.places is None else [names[j] for j in self.places]

    @property
    def is_integer(self) -> Bools:
        return self.container.is_integer[slice(None) if self.places is None else self.places]

    def as_given(self, array: np.ndarray) -> np.ndarray:
        """An array like `values`, with its rows and columns where the container has them."""
        array = array if self.rows is None else array[self.rows]
        return array if self.places is None else array[:, np.argsort(self.places)]

    def sorted_stamps(self) -> pd.Index:
        """The date, position or label of each row of `values`."""
        stamps = self.container.stamps
        return stamps if self.rows is None else stamps[np.unique(self.rows, return_index=True)[1]]


def code_note(name: object, code: float, cells: int, lost: bool) -> Message:
    """What became of a logger code that the user did not name."""
    count = f"{cells:,} cell{'s' * (cells != 1)}"
    if lost:
        fact = f"Column {name!r}: the logger code {code:g} counts as missing ({count}). Pass "
        return Message(fact, Option("missing", []), " to keep it.")
    fact = f"Column {name!r}: {code:g} ({count}) may be a top code or a state, so it is kept. Pass "
    shown = int(code) if code.is_integer() else code
    return Message(fact, Option("missing", [shown]), " if it marks a lost reading.")


def _blank_codes(container: Container, columns: Ints, history: Floats | None) -> list[str]:
    notes: list[str] = []
    for j in columns.tolist():
        name, column = container.columns[j], container.values[:, j]
        earlier = np.empty(0) if history is None else history[:, j]
        codes = judge_codes(np.concatenate([column, earlier]))
        # A code that was kept among earlier readings has been judged, and noted, on all of them.
        for code in (code for code in codes.lost + codes.kept if code not in earlier):
            if count := int(np.count_nonzero(cells := column == code)):
                notes.append(code_note(name, code, count, code in codes.lost))
                column[cells] = np.nan if code in codes.lost else code
    return notes


def _stand_in_for_censored(container: Container) -> None:
    """Half of a detection limit is the usual stand-in. The cell goes back as it was written."""
    rows, columns, limits, sides = container.censored
    container.values[rows, columns] = np.where((sides == BELOW) & (limits > 0), limits / 2, limits)


def _are_positions(at: Floats) -> bool:
    """Repeated numbers, or whole numbers in no order, only label the rows."""
    steps = np.diff(at)
    in_order = (steps > 0).all() or (steps < 0).all()
    return bool(in_order or ((at % 1).any() and len(np.unique(at)) == len(at)))


def _is_shuffled(container: Container) -> bool:
    """Whether an index of whole numbers is in no order. That of tables stacked end to end is."""
    index = container.index
    return index.dtype.kind in "iu" and int(np.count_nonzero(np.diff(index) < 0)) > len(index) / 10


def _order_of(
    container: Container, ordered: Ordered, uses_axis: bool, is_number: Bools, sd: Floats
) -> tuple[Axis, bool]:
    """The one answer to whether the rows are a series, and their axis if they are."""
    values = container.values
    if ordered is False:
        return row_axis(len(values)), False
    axis = container.axis(declared=ordered is True and container.index.is_unique)
    if not uses_axis and axis.kind == "position" and not _are_positions(axis.at):
        axis = row_axis(len(values))
    if ordered is True or axis.is_real:
        return axis, True
    if axis.kind == "rows" and _is_shuffled(container):
        return axis, False
    varies = is_number & (sd > 0)
    is_series = rows_form_a_series(values, np.flatnonzero(varies), sd**2)
    return (axis, True) if is_series else (row_axis(len(values)), False)


def take_in(
    container: Container,
    missing: Missing = "auto",
    ordered: Ordered = "auto",
    uses_axis: bool = True,
    history: Floats | None = None,
    places: Ints | None = None,
) -> Intake:
    """Codes are also judged against `history`: earlier rows of the columns at `places`."""
    values, rule, notes = container.values, code_rule(missing), []
    for size, what in zip(values.shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise ValueError(
                f"The table is empty: 0 {what} (shape={values.shape}) "
                "while a minimum of 1 is required."
            )
    is_number = np.array([name not in container.labels for name in container.columns])
    if container.inert:
        is_number[list(container.inert)] = False
    if len(rule.stated):
        values[is_stated(values, rule.stated) & is_number] = np.nan
    if len(container.censored.rows):
        _stand_in_for_censored(container)
    summary = summarise(values)
    if np.isinf(summary.low).any() or np.isinf(summary.high).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise ValueError(
            f"Column {container.columns[column]!r} has infinity at row {container.index[row]}. "
            "Replace it with NaN to have it filled."
        )
    if rule.detect and (suspects := may_hold_codes(summary.low, summary.high) & is_number).any():
        history = history if places is None or history is None else history[:, np.argsort(places)]
        notes = _blank_codes(container, np.flatnonzero(suspects), history)
        summary = summarise(values)
    axis, is_series = _order_of(container, ordered, uses_axis, is_number, summary.sd)
    rows = None
    if axis.kind != "rows":
        values, axis, rows = sort_rows(values, axis, container.index, container.columns)
        summary = summary if rows is None else summarise(values)
    notes += container.notes
    if places is not None:
        values, is_number = values.take(places, axis=1), is_number[places]
        summary = ColumnSummary._make(part[places] for part in summary)
    return Intake(container, values, axis, is_series, rows, is_number, summary, notes, places)
