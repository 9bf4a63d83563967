"""One-pass work on the columns of a gappy table: summaries, gap ends and variograms."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, as_array, kernel
from fastimpute.kernels.threads import over_rows

_NO_READINGS = np.array([[0], [0], [np.inf], [-np.inf], [-1]])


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
    for i in range(len(X)):
        for j in range(X.shape[1]):
            x = X[i, j]
            count[j] += 1.0 if x == x else 0.0
            total[j] += x if x == x else 0.0
            low[j] = x if x < low[j] else low[j]
            high[j] = x if x > high[j] else high[j]
            last[j] = start + i if x == x else last[j]


@kernel()
def _squares(X: Floats, mean: Floats, width: Floats, out: Floats) -> None:
    for i in range(len(X)):
        for j in range(X.shape[1]):
            # In units of the range, so that squares of tiny or huge readings stay finite.
            d = (X[i, j] - mean[j]) / width[j]
            out[j] += d * d if d == d else 0.0


def summarise(X: Floats) -> ColumnSummary:
    """Count, range, mean, population SD and last read row of each column of X (rows, columns)."""
    X, p = as_array(X), X.shape[1]

    def tally(rows: slice) -> Floats:
        out = np.repeat(_NO_READINGS, p, axis=1)
        _tally(X[rows], float(rows.start), out)
        return out

    def squares(rows: slice) -> Floats:
        _squares(X[rows], mean, width, out := np.zeros(p))
        return out

    whole, *rest = over_rows(tally, X.shape)
    for part in rest:
        whole[:2] += part[:2]
        whole[2], whole[3:] = np.minimum(whole[2], part[2]), np.maximum(whole[3:], part[3:])
    whole[1:4, whole[0] == 0] = np.nan
    count, total, low, high, last = whole
    with np.errstate(all="ignore"):
        mean, width = np.where(low == high, low, total / count), high - low
        sd = np.sqrt(sum(over_rows(squares, X.shape)) / count) * width
    return ColumnSummary(count, low, high, mean, sd, last.astype(np.int64))


def gap_cells(X: Floats) -> tuple[Ints, Ints]:
    """The rows and columns of the NaNs of X, in row-major order."""

    def find(rows: slice) -> tuple[Ints, Ints]:
        within, columns = np.divmod(np.flatnonzero(np.isnan(X[rows])), max(X.shape[1], 1))
        return within + rows.start, columns

    rows, columns = zip(*over_rows(find, X.shape), strict=True)
    return np.concatenate(rows), np.concatenate(columns)


def blank(size: int) -> Floats:
    """NaNs, written on threads if many: first touching fresh memory is slow."""
    array = np.empty(size)
    over_rows(lambda part: array[part].fill(np.nan), array.shape)
    return array


def copy_of(X: np.ndarray) -> Floats:
    """A C-ordered float64 copy, made on threads if it is large."""
    copy = np.empty(X.shape)
    over_rows(lambda rows: np.copyto(copy[rows], X[rows], casting="unsafe"), X.shape)
    return copy


@kernel()
def _gap_ends(X: Floats, before: Ints, after: Ints, nearest: Ints) -> None:
    n, p = X.shape
    k = 0
    for i in range(n):
        for j in range(p):
            if X[i, j] == X[i, j]:
                nearest[0, j] = i
            else:
                before[k] = nearest[0, j]
                k += 1
    for i in range(n - 1, -1, -1):
        for j in range(p - 1, -1, -1):
            if X[i, j] == X[i, j]:
                nearest[1, j] = i
            else:
                k -= 1
                after[k] = nearest[1, j]


def gap_ends(X: Floats) -> tuple[Ints, Ints]:
    """For each NaN of X in row-major order, the rows of the readings around it, or -1."""
    before, after = np.empty((2, np.count_nonzero(np.isnan(X))), np.int64)
    _gap_ends(as_array(X), before, after, np.full((2, X.shape[1]), -1, np.int64))
    return before, after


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


@kernel()
def find_last_readings(
    X: Floats, at: Floats, starts: Ints, last: Floats, last_at: Floats, rows_since: Ints
) -> None:
    """For each site and column, the last reading and its place (or NaN), and the rows after it."""
    for k in range(len(starts) - 1):
        for j in range(X.shape[1]):
            i = starts[k + 1] - 1
            while i >= starts[k] and X[i, j] != X[i, j]:
                i -= 1
            is_read = i >= starts[k]
            last[k, j] = X[i, j] if is_read else np.nan
            last_at[k, j] = at[i] if is_read else np.nan
            rows_since[k, j] = starts[k + 1] - 1 - i
