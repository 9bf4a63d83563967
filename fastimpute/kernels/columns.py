"""One-pass work on the columns of a gappy table: summaries, gap ends and variograms."""

import functools
from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, as_array, kernel
from fastimpute.kernels.threads import over_rows


class ColumnSummary(NamedTuple):
    """Per column, over its readings; NaN where there are none. `last` is a row, or -1."""

    readings: Floats
    low: Floats
    high: Floats
    mean: Floats
    sd: Floats
    last: Ints


@kernel()
def _tally(X: Floats, start: float, out: Floats) -> None:
    count, total, low, high, last = out[0], out[1], out[2], out[3], out[4]
    for j in range(X.shape[1]):
        count[j], total[j], low[j], high[j], last[j] = 0.0, 0.0, np.inf, -np.inf, -1.0
    for i in range(len(X)):
        for j in range(X.shape[1]):
            x = X[i, j]
            count[j] += 1.0 if x == x else 0.0
            total[j] += x if x == x else 0.0
            low[j] = x if x < low[j] else low[j]
            high[j] = x if x > high[j] else high[j]
            last[j] = start + i if x == x else last[j]


@kernel(exact=True)
def _to_means(tally: Floats) -> None:
    """Turn the totals into means. A column with no reading gets NaN for that and for its range."""
    for j in range(tally.shape[1]):
        count, total, low, high = tally[0, j], tally[1, j], tally[2, j], tally[3, j]
        tally[1, j] = low if low == high else total / count
        if count == 0:
            tally[2, j] = tally[3, j] = np.nan


@kernel()
def _deviations(X: Floats, tally: Floats, out: Floats) -> None:
    """These rows' share of each column's SD, which is the root of the sum of squared shares."""
    count, mean, low, high = tally[0], tally[1], tally[2], tally[3]
    for i in range(len(X)):
        for j in range(X.shape[1]):
            # In units of the range, so that squares of tiny or huge readings stay finite.
            d = (X[i, j] - mean[j]) / (high[j] - low[j])
            out[j] += d * d if d == d else 0.0
    for j in range(X.shape[1]):
        out[j] = np.sqrt(out[j] / count[j]) * (high[j] - low[j])


def summarise(X: Floats) -> ColumnSummary:
    """Count, range, mean, population SD and last read row of each column of X (rows, columns)."""
    X, p = as_array(X), X.shape[1]

    def tally(rows: slice) -> Floats:
        _tally(X[rows], float(rows.start), out := np.empty((5, p)))
        return out

    def deviations(rows: slice) -> Floats:
        _deviations(X[rows], whole, out := np.zeros(p))
        return out

    whole, *rest = over_rows(tally, X.shape)
    for part in rest:
        whole[:2] += part[:2]
        whole[2], whole[3:] = np.minimum(whole[2], part[2]), np.maximum(whole[3:], part[3:])
    _to_means(whole)
    sd = functools.reduce(np.hypot, over_rows(deviations, X.shape))
    return ColumnSummary(whole[0], whole[2], whole[3], whole[1], sd, whole[4].astype(np.int64))


def gap_cells(X: Floats) -> tuple[Ints, Ints]:
    """The rows and columns of the NaNs of X, in row-major order."""
    cells = np.isnan(X).ravel().nonzero()[0]  # several times as fast as in two dimensions
    rows = cells // X.shape[1]
    return rows, cells - rows * X.shape[1]


def copy_of(X: np.ndarray) -> Floats:
    """A C-ordered float64 copy, made on threads if it is large."""
    copy = np.empty(X.shape)
    over_rows(lambda rows: np.copyto(copy[rows], X[rows], casting="unsafe"), X.shape)
    return copy


@kernel()
def _gap_ends(rows: Ints, columns: Ints, length: int, width: int, ends: Ints) -> None:
    """A gap right below another of its column has the same reading before it; and so upwards."""
    before, after = ends[0], ends[1]
    latest = np.full(width, -2)
    shared = np.zeros(width, np.int64)
    for g in range(len(rows)):
        i, j = rows[g], columns[g]
        before[g] = shared[j] = shared[j] if latest[j] == i - 1 else i - 1
        latest[j] = i
    for g in range(len(rows) - 1, -1, -1):
        i, j = rows[g], columns[g]
        after[g] = shared[j] = shared[j] if latest[j] == i + 1 else i + 1 if i + 1 < length else -1
        latest[j] = i


def gap_ends(rows: Ints, columns: Ints, shape: tuple[int, ...]) -> tuple[Ints, Ints]:
    """For the `gap_cells` of a table, the rows of the readings around each, or -1."""
    ends = np.empty((2, len(rows)), np.int64)
    _gap_ends(rows, columns, shape[0], shape[1], ends)
    return ends[0], ends[1]


@kernel(exact=True)
def draw_lines(
    X: Floats, at: Floats, rows: Ints, columns: Ints, before: Ints, after: Ints, out: Floats
) -> None:
    """Each gap's value on the line between the rows `before` and `after` it, or level with one."""
    for g in range(len(rows)):
        a = before[g] if before[g] >= 0 else after[g]
        b = after[g] if after[g] >= 0 else a
        start, end = X[a, columns[g]], X[b, columns[g]]
        back, ahead = at[rows[g]] - at[a], at[b] - at[rows[g]]
        share = 0.0 if a == b else back / (back + ahead)
        out[g] = np.nan if a < 0 else start + share * (end - start)


@kernel()
def _lagged_squares(X: Floats, lags: Ints, pairs: int, total: Floats, count: Floats) -> None:
    n, p = X.shape
    for k in range(len(lags)):
        lag = lags[k]
        # An odd stride does not lock onto readings taken every second or fourth row.
        for i in range(0, n - lag, (max(n - lag, 0) // pairs) | 1):
            for j in range(p):
                d = X[i + lag, j] - X[i, j]
                total[k, j] += d * d if d == d else 0.0
                count[k, j] += 1.0 if d == d else 0.0


def semivariance(X: Floats, lags: Ints, pairs: int = 2000) -> Floats:
    """γ[k, j] = ½ mean (X[i + lags[k], j] - X[i, j])², over about `pairs` evenly spread rows i."""
    total, count = np.zeros((2, len(lags), X.shape[1]))
    _lagged_squares(as_array(X), as_array(lags, np.int64), int(pairs), total, count)
    return np.divide(total, 2 * count, out=np.full_like(total, np.nan), where=count > 0)


class SiteSummary(NamedTuple):
    """(sites, columns) each. With no reading, the rows `first` and `last` are -1 and `mean` NaN.

    `change` is the root mean square of the changes from reading to reading, per row between them.
    """

    readings: Floats
    mean: Floats
    change: Floats
    first: Ints
    last: Ints


@kernel()
def _describe(X: Floats, starts: Ints, sums: Floats, ends: Ints) -> None:
    for k in range(len(starts) - 1):
        for j in range(X.shape[1]):
            count, total, squares, first, last = 0.0, 0.0, 0.0, -1, -1
            for i in range(starts[k], starts[k + 1]):
                x = X[i, j]
                if x == x:
                    if last < 0:
                        first = i
                    else:
                        squares += (x - X[last, j]) ** 2 / (i - last)
                    count, total, last = count + 1, total + x, i
            sums[0, k, j], sums[1, k, j], sums[2, k, j] = count, total, squares
            ends[0, k, j], ends[1, k, j] = first, last


def summarise_sites(X: Floats, starts: Ints) -> SiteSummary:
    """Site k has the rows of X from `starts[k]` to `starts[k + 1]`."""
    shape = len(starts) - 1, X.shape[1]
    sums, ends = np.empty((3, *shape)), np.empty((2, *shape), np.int64)
    _describe(as_array(X), as_array(starts, np.int64), sums, ends)
    count, total, squares = sums
    mean = total / np.where(count > 0, count, np.nan)
    return SiteSummary(
        count, mean, np.sqrt(squares / np.where(count > 1, count - 1, np.nan)), *ends
    )
