"""Check a user's table, blank its missing codes, and put it in order along its axis."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.messages import Message, Option, some_of
from fastimpute.tables.axis import Axis, row_axis, sort_rows
from fastimpute.tables.codes import (
    CodeRule,
    Missing,
    code_rule,
    is_stated,
    judge_codes,
    may_hold_codes,
)
from fastimpute.tables.containers import Container
from fastimpute.tables.order import rows_form_a_series
from fastimpute.tables.sites import Sites, site_name
from fastimpute.tables.table import Table
from fastimpute.tables.text import BELOW

Ordered = Literal["auto"] | bool


@dataclass
class Intake:
    """A user's table as a sorted `table`, and the way back to its `container`.

    `rows` maps each given row to one of the table (None if none moved). The table's columns are
    those at `places` in the container (None for all, in order). `is_number` marks those that hold
    neither labels nor dates. `sites` is None for one site.
    """

    container: Container
    table: Table
    sites: Sites | None
    rows: Ints | None
    is_number: Bools
    notes: list[str]
    places: Ints | None = None

    @property
    def is_integer(self) -> Bools:
        return self.container.is_integer[slice(None) if self.places is None else self.places]

    @cached_property
    def stamps(self) -> pd.Index:
        """The date, position or label of each row of the table."""
        stamps = self.sites.stamps if self.sites else self.container.stamps
        return stamps if self.rows is None else stamps[np.unique(self.rows, return_index=True)[1]]

    def row_name(self, row: int) -> str:
        """How a message names a row of the table."""
        if self.sites is None:
            return str(self.stamps[row])
        return f"{self.stamps[row]} of {site_name(self.sites.keys[self.table.axis.site_of[row]])}"

    def cell_at(self, column: Any, stamp: Any, site: Any = None) -> tuple[int, int]:
        """The row and the column of the table that the user means."""
        table, rows = self.table, np.arange(len(self.table.values))
        columns = list(table.columns)
        if column not in columns or self.container.columns.index(column) in self.container.inert:
            raise ValueError(f"No sensor is named {column!r}. The columns are: {some_of(columns)}.")
        keys = self.sites.keys.to_flat_index().tolist() if self.sites else [None]
        if site not in keys:
            raise ValueError(f"`site` must be one of {some_of(keys)}, not {site!r}.")
        rows = rows[table.axis.site_of == keys.index(site)]
        try:
            rows = np.ravel(rows[self.stamps[rows].get_loc(stamp)])
        except (KeyError, TypeError, pd.errors.InvalidIndexError):
            rows = rows[:0]
        if len(rows) != 1:
            raise ValueError(f"{len(rows) or 'No'} rows have the stamp {stamp!r}. Name one row.")
        return int(rows[0]), columns.index(column)

    def as_sorted(self, is_marked: Bools) -> Bools:
        """Marks on the container's rows, for the table's. A merged row needs all of its marks."""
        if self.rows is None:
            return is_marked
        return np.bincount(self.rows, ~is_marked) == 0

    def as_given(self, array: np.ndarray) -> np.ndarray:
        """An array like the table's values, with rows and columns where the container has them."""
        array = array if self.rows is None else array[self.rows]
        return array if self.places is None else array[:, np.argsort(self.places)]


def code_note(name: object, code: float, cells: int, lost: bool) -> Message:
    """What became of a logger code that the user did not name."""
    count = f"{cells:,} cell{'s' * (cells != 1)}"
    if lost:
        fact = f"Column {name!r}: the logger code {code:g} counts as missing ({count}). Pass "
        return Message(fact, Option("missing", []), " to keep it.")
    fact = f"Column {name!r}: {code:g} ({count}) may be a top code or a state, so it is kept. Pass "
    shown = int(code) if code.is_integer() else code
    return Message(fact, Option("missing", [shown]), " if it marks a lost reading.")


def blank_stated(values: Floats, rule: CodeRule, is_number: Bools) -> None:
    """Blank the numbers that the user says are lost readings."""
    if len(rule.stated):
        values[is_stated(values, rule.stated) & is_number] = np.nan


def blank_codes(
    table: Table, rule: CodeRule, is_number: Bools, earlier: Floats | None
) -> tuple[Table, list[str]]:
    """Blank, in place, the logger codes that cannot be readings, and note each code found.

    `earlier` holds a sample of the rows at `fit`, against which codes are judged too.
    """
    notes: list[str] = []
    suspects = may_hold_codes(table.summary.low, table.summary.high) & is_number
    for j in suspects.nonzero()[0].tolist() if rule.detect else ():
        column = table.values[:, j]
        known = np.empty(0) if earlier is None else earlier[:, j]
        codes = judge_codes(np.concatenate([column, known]))
        # A code that was kept among earlier readings has been judged, and noted, on all of them.
        for code in (code for code in codes.lost + codes.kept if code not in known):
            if count := int(np.count_nonzero(cells := column == code)):
                notes.append(code_note(table.columns[j], code, count, code in codes.lost))
                column[cells] = np.nan if code in codes.lost else code
    return table.with_values(table.values) if notes else table, notes


def refuse_infinity(table: Table, row_name: Callable[[int], object]) -> None:
    if -np.inf in table.summary.low.tolist() or np.inf in table.summary.high.tolist():
        row, column = np.argwhere(np.isinf(table.values))[0]
        raise ValueError(
            f"Column {table.columns[column]!r} has infinity at row {row_name(row)}. "
            "Replace it with NaN to have it filled."
        )


def _are_positions(at: Floats) -> bool:
    """Repeated numbers, or whole numbers in no order, only label the rows."""
    steps = np.diff(at)
    in_order = (steps > 0).all() or (steps < 0).all()
    return bool(in_order or ((at % 1).any() and len(np.unique(at)) == len(at)))


def _is_shuffled(container: Container) -> bool:
    """Whether an index of whole numbers is in no order. That of tables stacked end to end is."""
    index = container.index
    return index.dtype.kind in "iu" and int(np.count_nonzero(np.diff(index) < 0)) > len(index) / 10


def _axis_and_order(
    container: Container, table: Table, ordered: Ordered, uses_axis: bool, is_number: Bools
) -> tuple[Axis, bool]:
    """The one answer to whether the rows of one site are a series, and their axis if they are."""
    if ordered is False:
        return table.axis, False
    axis = container.axis(declared=ordered is True)
    if not uses_axis and axis.kind == "position" and not _are_positions(axis.at):
        axis = table.axis
    if ordered is True or axis.is_real:
        return axis, True
    if axis.kind == "rows" and _is_shuffled(container):
        return axis, False
    return (axis, True) if is_a_series(table, is_number) else (table.axis, False)


def is_a_series(table: Table, is_number: Bools) -> bool:
    """Whether the values alone show that the rows are in order."""
    sd = table.summary.sd
    return rows_form_a_series(table.values, np.flatnonzero(is_number & (sd > 0)), sd**2)


def _sorted_by_site(table: Table, sites: Sites) -> tuple[Floats, Axis, Ints | None]:
    """As `sort_rows`, by site first."""
    codes, at, values, rows = sites.codes, sites.axis.at, table.values, None
    changes = np.diff(codes)
    if not ((changes > 0) | ((changes == 0) & (np.diff(at) > 0))).all():
        moments, ranks = np.unique(at, return_inverse=True)
        places = Axis((codes * len(moments) + ranks).astype(np.float64), "position")
        values, places, rows = sort_rows(values, places, sites.row_name, table.columns)
        codes, ranks = np.divmod(places.at.astype(np.int64), len(moments))
        at = moments[ranks]
    seams = np.searchsorted(codes, np.arange(1, len(sites.keys)))
    return values, replace(sites.axis, at=at, seams=seams), rows


def take_in(
    container: Container,
    missing: Missing = "auto",
    ordered: Ordered = "auto",
    uses_axis: bool = True,
    earlier: Floats | None = None,
    places: Ints | None = None,
    sites: Sites | None = None,
) -> Intake:
    """`earlier` is a sample of the rows at `fit`, whose columns are the container's at `places`."""
    values = container.values
    for size, what in zip(values.shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise ValueError(
                f"The table is empty: 0 {what} (shape={values.shape}) "
                "while a minimum of 1 is required."
            )
    is_number = np.array([name not in container.labels for name in container.columns])
    if container.inert:
        is_number[list(container.inert)] = False
    blank_stated(values, rule := code_rule(missing), is_number)
    if len(container.censored.rows):
        # Half of a detection limit is the usual stand-in. The cell goes back as it was written.
        limits, sides = container.censored[2:]
        is_halved = (sides == BELOW) & (limits > 0)
        values[container.censored[:2]] = np.where(is_halved, limits / 2, limits)
    table = Table(values, row_axis(len(values)), container.columns, ordered=False)
    refuse_infinity(table, container.row_name)
    if places is not None and earlier is not None:
        earlier = earlier[:, np.argsort(places)]
    table, notes = blank_codes(table, rule, is_number, earlier)

    rows, is_series = None, True
    if sites:
        values, axis, rows = _sorted_by_site(table, sites)
    else:
        axis, is_series = _axis_and_order(container, table, ordered, uses_axis, is_number)
        if axis.kind != "rows":
            values, axis, rows = sort_rows(values, axis, container.row_name, table.columns)
    table = table.along(axis, is_series) if rows is None else Table(values, axis, table.columns)
    if places is not None:
        table, is_number = table.of_columns(places), is_number[places]
    return Intake(container, table, sites, rows, is_number, [*notes, *container.notes], places)
