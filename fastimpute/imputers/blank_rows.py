"""Rows with no reading, for the methods that fill a cell from the rest of its row."""

import numpy as np

from fastimpute.imputers.assembly import normal_quantile
from fastimpute.imputers.schema import Schema
from fastimpute.kernels.columns import semivariance
from fastimpute.kernels.policy import Bools, Floats
from fastimpute.tables.gaps import interpolate, spans_of
from fastimpute.tables.result import FALLBACK, PLAIN_SOURCES
from fastimpute.tables.table import Estimate, Table

_MARK_AS_FALLBACK = FALLBACK - len(PLAIN_SOURCES)


def follows_row_order(table: Table) -> Bools:
    """Which columns change so little from row to row that interpolation beats their mean."""
    return np.asarray(semivariance(table.values, np.ones(1, np.int64))[0] < 0.5)


def fall_back_in_blank_rows(
    estimate: Estimate,
    table: Table,
    schema: Schema,
    level: float,
    blank: Bools | None = None,
    usual_error: Floats | None = None,
) -> Estimate:
    """Mark the gaps of which their row says nothing (`blank`), and interpolate them if possible.

    Without an axis, and where row order says nothing either, they keep the model's answer, which
    is the column's own distribution. Each column's `usual_error` in other rows is added to the
    interpolation's, so that a blank row never looks surer than one with readings.
    """
    rows, columns = table.gaps
    if blank is None:
        blank = np.take(table.missing.all(axis=1), rows)
    if not blank.any():
        return estimate
    estimate.source = np.where(blank, _MARK_AS_FALLBACK, 0)
    if table.axis.kind == "rows":
        blank = blank & (follows_row_order(table) & (table.n_labels == 0))[columns]
    cells, at = np.flatnonzero(blank), table.axis.at
    spans = spans_of(table.values).take(cells)
    back, ahead = spans.distances(at)
    is_label = table.n_labels[spans.columns] > 0
    nearest = table.values[np.where(back <= ahead, spans.before, spans.after), spans.columns]
    nearest = np.where(np.isnan(nearest), estimate.values[cells], nearest)
    values = np.where(is_label, nearest, interpolate(table.values, at, spans))
    variance = schema.variogram.interpolation_variance(back, ahead, schema.used[spans.columns])
    if usual_error is not None:
        variance += np.nan_to_num(usual_error[spans.columns]) ** 2
    sd = np.where(is_label, 0.0, np.sqrt(variance))
    if estimate.draws is not None:
        # The model's draws have unit variance here, and keep the correlation between columns.
        estimate.draws[:, cells] = values + sd * (estimate.draws[:, cells] - estimate.values[cells])
    if estimate.lower is not None and estimate.upper is not None:
        margin = normal_quantile(level) * sd
        estimate.lower[cells], estimate.upper[cells] = values - margin, values + margin
    estimate.values[cells] = values
    return estimate
