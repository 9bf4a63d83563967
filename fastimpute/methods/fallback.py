"""Where a method has no answer: interpolation in a series, and the column's mean in no order."""

import numpy as np

from fastimpute.kernels.columns import semivariance, summarise
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.tables.fills import FALLBACK, Fills
from fastimpute.tables.gaps import variogram_of
from fastimpute.tables.table import StandardTable, Table


def _interpolation(table: StandardTable, cells: Ints) -> tuple[Floats, Floats]:
    """Values and variances for some gaps. A label is that of the nearer reading.

    With no reading on either side, a number is the column's mean, and a label NaN.
    """
    is_label = table.n_labels[table.gaps[1][cells]] > 0
    if not table.ordered:
        return np.where(is_label, np.nan, 0.0), np.ones(len(cells))
    spans = table.spans.take(cells)
    ends = table.gap_ends(spans)
    values = np.where(is_label, ends.nearest(), np.nan_to_num(ends.line()))
    return values, table.variogram.interpolation_variance(ends.back, ends.ahead, spans.columns)


def fall_back(fills: Fills, table: StandardTable, level: float) -> None:
    """Give a value to each number that the method left."""
    if len(cells := (~np.isfinite(fills.values)).nonzero()[0]):
        cells = cells[table.n_labels[fills.columns[cells]] == 0]
        values, variance = _interpolation(table, cells)
        fills.fall_back(cells, values, np.sqrt(variance), level)


def follows_row_order(table: StandardTable) -> Bools:
    """Which columns of a series change so little from row to row that a line beats their mean."""
    return np.asarray(semivariance(table.values, np.ones(1, np.int64))[0] < 0.5) & table.ordered


def fall_back_in_blank_rows(
    fills: Fills,
    table: StandardTable,
    level: float,
    blank: Bools | None = None,
    usual_error: Floats | None = None,
) -> Fills:
    """For the methods that fill a cell from the rest of its row: mark the gaps of which their row
    says nothing (`blank`), and interpolate them in a series.

    In no order they keep the model's answer, which is the column's distribution. Each column's
    `usual_error` in other rows is added, so that a blank row never looks surer than a read one.
    """
    rows, columns = table.gaps
    if blank is None:
        blank = np.take(table.missing.all(axis=1), rows)
    if not blank.any():
        return fills
    fills.source[blank] = FALLBACK
    if not table.axis.is_real:
        blank = blank & (follows_row_order(table) & (table.n_labels == 0))[columns]
    cells = np.flatnonzero(blank)
    values, variance = _interpolation(table, cells)
    values = np.where(np.isnan(values), fills.values[cells], values)
    if usual_error is not None:
        variance += np.nan_to_num(usual_error[columns[cells]]) ** 2
    sd = np.where(table.n_labels[columns[cells]], 0.0, np.sqrt(variance))
    # The model's draws have unit variance here, and keep the correlation between columns.
    noise = None if fills.draws is None else fills.draws[:, cells] - fills.values[cells]
    fills.fall_back(cells, values, sd, level)
    if fills.draws is not None:
        fills.draws[:, cells] += sd * noise
    return fills


def without_a_model(
    column: Table, usual: float, spread: float, readings: float, level: float
) -> tuple[Floats, Floats]:
    """Values and errors for the gaps of one column that has no model, because it did not vary at
    `fit` or has since broken its kind. Its readings, here and then, measure how it moves.

    At `fit` it had this many `readings`, a `usual` one and an SD of `spread`.
    """
    history, ends = column.history(), column.gap_ends(column.spans)
    summary = summarise(np.vstack([history.last, column.values]))
    count = max(readings, float(column.summary.readings[0]))
    variance = np.fmax(summary.sd, spread) ** 2
    mean = summary.mean[0] if summary.readings[0] else usual
    if column.ordered:
        values = np.nan_to_num(ends.line(), nan=mean)
        variogram = variogram_of(column.values, column.axis, variance)
        variance = variogram.interpolation_variance(ends.back, ends.ahead, column.gaps[1])
        rows = np.minimum(np.minimum(ends.back, ends.ahead) / history.step[0], count)
    else:
        values = np.full(len(ends.back), mean)
        rows = np.ones(len(values))
    if not summary.low[0] < summary.high[0] and not spread > 0:
        variance = _unseen_change(rows, count, mean, level) ** 2
    return values, np.sqrt(variance) * np.ones(len(values))


def _unseen_change(rows: Floats, readings: float, value: float, level: float) -> Floats:
    """The error of holding a constant for some `rows`, after so many equal `readings`.

    By Laplace's rule it changes with a chance of rows / (rows + readings). Nothing tells by how
    much, so once that chance is too large to ignore, we allow for a change of its whole size.
    """
    chance = rows / (rows + readings)
    return np.where(chance > 1 - level, np.sqrt(chance) * max(abs(value), 1.0), 0.0)
