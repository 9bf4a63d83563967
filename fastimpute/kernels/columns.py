"""One-pass work on the columns of a gappy table: summaries, gap ends and variograms."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, as_array, kernel


class ColumnSummary(NamedTuple):
    """Per column, over its readings; NaN where there are none."""

    readings: Floats
    low: Floats
    high: Floats
    mean: Floats
    sd: Floats


@kernel()
def _summarise(X: Floats, out: Floats) -> None:
    n, p = X.shape
    count, low, high, mean, sd = out[0], out[1], out[2], out[3], out[4]
    for i in range(n):
        for j in range(p):
            x = X[i, j]
            count[j] += 1.0 if x == x else 0.0
            mean[j] += x if x == x else 0.0
            low[j] = x if x < low[j] else low[j]
            high[j] = x if x > high[j] else high[j]
    for j in range(p):
        mean[j] = low[j] if low[j] == high[j] else mean[j] / count[j]
    for i in range(n):
        for j in range(p):
            # In units of the range, so that squares of tiny or huge readings stay finite.
            d = (X[i, j] - mean[j]) / (high[j] - low[j])
            sd[j] += d * d if d == d else 0.0
    for j in range(p):
        sd[j] = np.sqrt(sd[j] / count[j]) * (high[j] - low[j])


def summarise(X: Floats) -> ColumnSummary:
    """Count, range, mean and population SD of each column of X (rows, columns)."""
    out = np.zeros((5, X.shape[1]))
    out[1], out[2] = np.inf, -np.inf
    _summarise(as_array(X), out)
    out[1:, out[0] == 0] = np.nan
    return ColumnSummary(*out)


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
        for i in range(0, n - lag, ((n - lag) // pairs) | 1):
            for j in range(p):
                d = X[i + lag, j] - X[i, j]
                total[k, j] += d * d if d == d else 0.0
                count[k, j] += 1.0 if d == d else 0.0


def semivariance(X: Floats, lags: Ints, pairs: int = 2000) -> Floats:
    """γ[k, j] = ½ mean (X[i + lags[k], j] - X[i, j])², over about `pairs` evenly spread rows i."""
    total, count = np.zeros((2, len(lags), X.shape[1]))
    _lagged_squares(as_array(X), as_array(lags, np.int64), int(pairs), total, count)
    return np.divide(total, 2 * count, out=np.full_like(total, np.nan), where=count > 0)


@kernel()
def _largest_jumps(X: Floats, last: Floats, largest: Floats) -> None:
    for i in range(len(X)):
        for j in range(X.shape[1]):
            x = X[i, j]
            change = abs(x - last[j])
            largest[j] = change if change > largest[j] else largest[j]
            last[j] = x if x == x else last[j]


def largest_jumps(X: Floats) -> Floats:
    """The largest change between successive readings of each column."""
    largest = np.zeros(X.shape[1])
    _largest_jumps(as_array(X), np.full(X.shape[1], np.nan), largest)
    return largest
