"""A cheap trial of a guess: predict readings as if they were hidden, with it and without it."""

import numpy as np

from fastimpute.kernels.policy import Floats, Ints
from fastimpute.tables.table import Table

_ROWS_TRIED = 1500
_RIDGE = 1e-3


def hidden_readings(table: Table, columns: Ints, lags: tuple[int, ...]) -> Floats:
    """(3, rows, columns): some readings, and those of their site a lag before and after them.

    The rows take turns with the `lags`. Rows in no order have only the readings.
    """
    values, sites = table.values, table.axis.site_of
    rows = np.arange(0, len(values), (len(values) // _ROWS_TRIED) | 1)
    if not table.ordered:
        return values[rows[None, :, None], columns]
    around = rows + np.outer([0, -1, 1], np.resize(lags, len(rows)))
    around = around[:, (around[1] >= 0) & (around[2] < len(values))]
    return values[around[:, sites[around[1]] == sites[around[2]], None], columns]


def departures(readings: Floats) -> Floats:
    """Of `hidden_readings` from the line between the readings around them, or from their mean."""
    if len(readings) > 1:
        return readings[0] - (readings[1] + readings[2]) / 2
    counts = np.count_nonzero(readings[0] == readings[0], axis=0)
    return readings[0] - np.nansum(readings[0], axis=0) / counts.clip(1)


def correlations(departed: Floats) -> Floats:
    """Between the columns of some `departures`, each pair over the rows that have both."""
    is_known = departed == departed
    known = np.where(is_known, departed, 0)
    sizes = np.sqrt((known**2).T @ (is_known * 1.0))
    return known.T @ known / (sizes * sizes.T + 1e-300)


def errors_left(departed: Floats) -> Floats:
    """What the other columns' `departures` leave unexplained of each, by least squares.

    With P the inverse of their Gram matrix, all these regressions are D P / diag(P).
    """
    known = np.where(departed == departed, departed, 0)
    sizes = np.sqrt(np.einsum("ij,ij->j", known, known)) + 1e-300
    known /= sizes
    # The ridge grows with the columns, so that a few rows are not fitted exactly.
    ridge = _RIDGE + (len(sizes) / max(len(known), 1)) ** 2
    precision = np.linalg.inv(known.T @ known + ridge * np.eye(len(sizes)))
    return known @ (precision * (sizes / precision.diagonal())) + 0 * departed
