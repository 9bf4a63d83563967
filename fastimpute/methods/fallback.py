"""Where a method has no answer: interpolation in a series, and the column's mean in no order."""

import numpy as np

from fastimpute.imputers.schema import Schema
from fastimpute.kernels.columns import semivariance, summarise
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.tables.axis import Axis
from fastimpute.tables.fills import FALLBACK, PLAIN_SOURCES
from fastimpute.tables.gaps import interpolate, spans_in, variogram_of
from fastimpute.tables.normal import normal_quantile
from fastimpute.tables.table import Estimate, StandardTable

BY_FALLBACK = FALLBACK - len(PLAIN_SOURCES)  # as an entry of `Estimate.source`


def _interpolation(table: StandardTable, schema: Schema, cells: Ints) -> tuple[Floats, Floats]:
    """Values and variances. With no reading in these rows, a column holds its last one at `fit`
    if the rows come later, and its mean otherwise. A label is that of the nearer reading."""
    if not table.ordered:
        return np.where(table.n_labels[table.gaps[1][cells]], np.nan, 0.0), np.ones(len(cells))
    spans, at, encoding = table.spans.take(cells), table.axis.at, schema.encoding
    columns, (back, ahead) = spans.columns, spans.distances(at)
    nearest = table.values[np.where(back <= ahead, spans.before, spans.after), columns]
    values = np.where(table.n_labels[columns], nearest, interpolate(table.values, at, spans))
    unread, since = np.isnan(values), at[spans.rows] - encoding.last_at[columns]
    later = unread & (since > 0) & (table.axis.kind != "rows")
    values[unread & (table.n_labels[columns] == 0)] = 0.0
    values[later], back[later] = encoding.last[columns[later]], since[later]
    return values, table.variogram.interpolation_variance(back, ahead, columns)


def _adopt(estimate: Estimate, cells: Ints, values: Floats, sd: Floats, level: float) -> None:
    if estimate.lower is not None and estimate.upper is not None:
        margin = normal_quantile(level) * sd
        estimate.lower[cells], estimate.upper[cells] = values - margin, values + margin
    if estimate.sd is not None:
        estimate.sd[cells] = sd
    estimate.values[cells] = values


def _mark(estimate: Estimate, cells: Ints | Bools) -> None:
    if estimate.source is None:
        estimate.source = np.zeros(len(estimate.values), np.int8)
    estimate.source[cells] = BY_FALLBACK


def give_fallback(
    estimate: Estimate, cells: Ints, values: Floats, sd: Floats, level: float
) -> None:
    """Put these values in the cells and in every draw of them, marked as the fallback's."""
    _adopt(estimate, cells, values, sd, level)
    _mark(estimate, cells)
    if estimate.draws is not None:
        estimate.draws[:, cells] = values


def fall_back(estimate: Estimate, table: StandardTable, schema: Schema, level: float) -> None:
    """Give a value to each number that the method left."""
    if len(cells := (~np.isfinite(estimate.values)).nonzero()[0]):
        cells = cells[table.n_labels[table.gaps[1][cells]] == 0]
        values, variance = _interpolation(table, schema, cells)
        give_fallback(estimate, cells, values, np.sqrt(variance), level)


def follows_row_order(table: StandardTable) -> Bools:
    """Which columns of a series change so little from row to row that a line beats their mean."""
    return np.asarray(semivariance(table.values, np.ones(1, np.int64))[0] < 0.5) & table.ordered


def fall_back_in_blank_rows(
    estimate: Estimate,
    table: StandardTable,
    schema: Schema,
    level: float,
    blank: Bools | None = None,
    usual_error: Floats | None = None,
) -> Estimate:
    """For the methods that fill a cell from the rest of its row: mark the gaps of which their row
    says nothing (`blank`), and interpolate them in a series.

    In no order they keep the model's answer, which is the column's own distribution. Each column's
    `usual_error` in other rows is added, so that a blank row never looks surer than a read one.
    """
    rows, columns = table.gaps
    if blank is None:
        blank = np.take(table.missing.all(axis=1), rows)
    if not blank.any():
        return estimate
    _mark(estimate, blank)
    if not table.axis.is_real:
        blank = blank & (follows_row_order(table) & (table.n_labels == 0))[columns]
    cells = np.flatnonzero(blank)
    values, variance = _interpolation(table, schema, cells)
    values = np.where(np.isnan(values), estimate.values[cells], values)
    if usual_error is not None:
        variance += np.nan_to_num(usual_error[columns[cells]]) ** 2
    sd = np.where(table.n_labels[columns[cells]], 0.0, np.sqrt(variance))
    if estimate.draws is not None:
        # The model's draws have unit variance here, and keep the correlation between columns.
        estimate.draws[:, cells] = values + sd * (estimate.draws[:, cells] - estimate.values[cells])
    _adopt(estimate, cells, values, sd, level)
    return estimate


def unmodelled(
    y: Floats, axis: Axis, schema: Schema, j: int, level: float
) -> tuple[Floats, Floats]:
    """Values and errors for the gaps of a column that has no model, because it did not vary at
    `fit` or has since broken its kind. Its own readings, here and then, measure how it moves."""
    own_step = axis.step if len(y) > 1 else schema.step
    before = schema.last_at[j] if schema.is_followed_by(axis) else -np.inf
    both, at = np.append(schema.last[j], y)[:, None], np.append(axis.at[0] - own_step, axis.at)
    summary, count = summarise(both), max(schema.readings[j], float(np.count_nonzero(y == y)))
    variance = np.fmax(summary.sd, schema.spread[j]) ** 2
    variogram = variogram_of(both, Axis(at, axis.kind), variance)
    if not (y == y).any() or before > -np.inf:
        at[0] = max(before, at[0] - own_step * count)
    else:
        both[0] = np.nan
    spans = spans_in(both)
    spans = spans.take(spans.rows > 0)
    back, ahead = spans.distances(at)
    if schema.ordered:
        values = interpolate(both, at, spans)
        variance = variogram.interpolation_variance(back, ahead, spans.columns)
    else:
        values = np.full(len(back), np.fmax.reduce(summary.mean))
    if summary.low[0] == summary.high[0] and not schema.spread[j] > 0:
        rows = np.minimum(back, ahead) / own_step if schema.ordered else np.ones(len(back))
        variance = unseen_change(rows, count, summary.low[0], level) ** 2
    return values, np.sqrt(variance) * np.ones(len(values))


def unseen_change(rows: Floats, readings: float, value: float, level: float) -> Floats:
    """The error of holding a constant for some `rows`, after so many equal `readings`.

    By Laplace's rule it changes with a chance of rows / (rows + readings). Nothing tells by how
    much, so once that chance is too large to ignore, we allow for its own size.
    """
    chance = rows / (rows + readings)
    return np.where(chance > 1 - level, np.sqrt(chance) * max(abs(value), 1.0), 0.0)
