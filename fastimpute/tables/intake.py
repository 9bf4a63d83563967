"""Check a user's table, and put it in order along its axis."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fastimpute.kernels.columns import ColumnSummary, summarise
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.tables.axis import Axis, row_axis, sort_rows
from fastimpute.tables.codes import far_codes, may_hold_codes
from fastimpute.tables.containers import Container

Missing = Literal["auto"] | float | Sequence[float]


@dataclass
class Intake:
    """`values` is the container's, sorted; `rows` maps given rows to it (None: unmoved)."""

    container: Container
    values: Floats
    axis: Axis
    rows: Ints | None
    summary: ColumnSummary
    notes: list[str]


def _numeric(container: Container) -> np.ndarray:
    return np.array([name not in container.labels for name in container.columns], bool)


def _blank_codes(
    container: Container, summary: ColumnSummary, history: dict[Hashable, Floats]
) -> list[str]:
    notes = []
    for j in np.flatnonzero(may_hold_codes(summary.low, summary.high) & _numeric(container)):
        name, column = container.columns[j], container.values[:, j]
        codes = far_codes(np.concatenate([column, history.get(name, ())]))
        if 0 in codes and (column == 0).any():
            raise ValueError(
                f"Column {name!r} has zeros far outside its other readings, first at row "
                f"{container.index[np.argmax(column == 0)]}. Pass missing=[0] if they are lost "
                "readings, or missing=[] if they are real."
            )
        for code in codes:
            if count := np.count_nonzero(column == code):
                notes.append(
                    f"Column {name!r}: the logger code {code:g} counts as missing ({count} cells). "
                    "Pass missing=[] to keep it."
                )
                column[column == code] = np.nan
    return notes


def stated_codes(missing: Missing) -> Floats:
    try:
        return np.atleast_1d(np.asarray(missing, np.float64))
    except (TypeError, ValueError):
        raise ValueError(f"missing must be 'auto' or a list of numbers, not {missing!r}.") from None


def _are_positions(at: Floats) -> bool:
    """Repeated numbers, or whole numbers in no order, only label the rows."""
    steps = np.diff(at)
    in_order = (steps > 0).all() or (steps < 0).all()
    return bool(in_order or ((at % 1).any() and len(np.unique(at)) == len(at)))


def take_in(
    container: Container, missing: Missing, uses_axis: bool, history: dict[Hashable, Floats]
) -> Intake:
    """Blank the missing codes, refuse what cannot be filled, and sort the rows.

    `history` holds some earlier readings of each column, against which codes are judged too.
    """
    values, notes = container.values, []
    for size, what in zip(values.shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise ValueError(
                f"The table is empty: 0 {what} (shape={values.shape}) "
                "while a minimum of 1 is required."
            )
    detect = isinstance(missing, str) and missing == "auto"
    if not detect and len(codes := stated_codes(missing)):
        is_code = np.isin(values, np.union1d(codes, codes.astype(np.float32)))
        is_code[:, list(container.inert)] = False
        values[is_code & _numeric(container)] = np.nan
    summary = summarise(values)
    if np.isinf(summary.low).any() or np.isinf(summary.high).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise ValueError(
            f"Column {container.columns[column]!r} has infinity at row {container.index[row]}. "
            "Replace it with NaN to have it filled."
        )
    if detect:
        notes = _blank_codes(container, summary, history)
    axis = container.axis()
    if not uses_axis and axis.kind == "position" and not _are_positions(axis.at):
        axis = row_axis(len(values))
    ordered, axis, rows = sort_rows(values, axis, container.index, container.columns)
    if notes or rows is not None:
        summary = summarise(ordered)
    return Intake(container, ordered, axis, rows, summary, notes)
