"""What is usual for each sensor, and what its neighbours leave unexplained of a change.

Y is (columns, rows). A sensor's change d between two rows is regressed on the changes x of its
neighbours between the same rows: e = d - b·x. There is a regression for each of the `LAGS` and for
each set of neighbours that were read.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, Singles, helper, kernel

LAGS = (1, 4, 16, 64)
NEIGHBOURS = 4
MARGIN, ABSURD = 0.3, 10.0  # widths of the range: a wide gap between readings, and an absurd one
QUARTILE = 1.15  # SDs, at the upper quartile of the size of normal noise
_CODES, _NOTCHES = 4, 4  # far values at each end, and mean steps between readings that are no gap
OFFSET, NO_STATE = 0.01, -50.0  # an amount's share below zero, and the lowest code of a class
_SAMPLES, _FEWEST = 256, 10  # changes
_WILD = 5.0  # SDs, past which a change teaches nothing
_RIDGE = 0.01


class Usual(NamedTuple):
    """Per column, in its units. What too few readings leave unknown is infinite.

    Sound readings lay in `range`, `spacing` apart on the axis, in steps of `resolution`. A reading
    of `top_code` is never judged. `change` is the robust SD of a change over each of the `LAGS`.
    `slopes` (columns, lags, sets, 5) has b, and then the share of that SD which is left in e.
    `likeness` is the correlation with each of the `neighbours`. `frozen` is the length from which a
    run of equal readings is unusual. `smoothing` and `noise` describe the contrasts of `faults.py`.
    """

    range: Floats
    top_code: Floats
    spacing: Floats
    resolution: Floats
    change: Floats
    neighbours: Ints
    likeness: Floats
    slopes: Floats
    frozen: Floats
    smoothing: Floats
    noise: Floats


@helper(inline=True)
def usual_change(change: Floats, j: int, wait: float) -> float:
    """The SD of column j's change over `wait` readings; past the last lag, a random walk's."""
    if not wait > 1.01:
        return change[j, 0]
    for k in range(1, len(LAGS)):
        if wait <= LAGS[k]:
            share = np.sqrt(wait / LAGS[k - 1]) - 1
            return share * change[j, k] + (1 - share + 1e-300) * change[j, k - 1]
    return change[j, -1] * np.sqrt(wait / LAGS[-1])


@helper(inline=True)
def explained(slopes: Floats, j: int, wait: float, x: tuple[float, ...]) -> tuple[float, float]:
    """b·x for the neighbours' changes x, some of them NaN, and the share of the SD that is left."""
    lag = (wait > 2) + (wait > 8) + (wait > 32)
    read = (x[0] == x[0]) + 2 * (x[1] == x[1]) + 4 * (x[2] == x[2]) + 8 * (x[3] == x[3])
    total = 0.0
    for n in range(NEIGHBOURS):
        total += slopes[j, lag, read, n] * (x[n] if x[n] == x[n] else 0.0)
    return total, slopes[j, lag, read, NEIGHBOURS]


@helper()
def gather(y: Floats, rows: Ints) -> int:
    """Write the rows in which y was read, and count them."""
    count = 0
    for i in range(len(y)):
        rows[count] = i
        count += y[i] == y[i]
    return count


@helper()
def count_above(x: Floats, count: int, least: float) -> int:
    above = 0
    for i in range(count):
        above += abs(x[i]) > least
    return above


@helper()
def ranked(x: Floats, count: int, rank: int, least: float) -> float:
    """The size above `least` that only `rank` of x[:count] pass, to about 1%, by bisection."""
    low, high = least, 1e18 * least
    for _ in range(12):
        middle = np.sqrt(low) * np.sqrt(high)
        low, high = (middle, high) if count_above(x, count, middle) > rank else (low, middle)
    return high


@helper()
def _bulk(v: Floats, m: int) -> tuple[float, float]:
    """The range of the sorted distinct readings v[:m], less any that a wide gap parts from it."""
    first, last = 0, m - 1
    while last - first > 2 * _CODES:
        widest = first
        for i in range(first, last):
            widest = i if v[i + 1] - v[i] > v[widest + 1] - v[widest] else widest
        low, high = (first, widest) if 2 * widest >= first + last else (widest + 1, last)
        outer = min(_CODES, (high - low) // 8)
        if v[widest + 1] - v[widest] < ABSURD * (v[high - outer] - v[low + outer]):
            break
        first, last = low, high
    outer = max(min(_CODES, (last - first - 1) // 3), (last - first) // 50)
    low, high = first + outer, last - outer
    # The notches of a coarse sensor are wide gaps too.
    margin = (v[high] - v[low]) * max(MARGIN, _NOTCHES / (high - low))
    while low > first and v[low] - v[low - 1] <= margin:
        if v[low - 1] < NO_STATE and v[low] >= max(-OFFSET * v[high], NO_STATE / 2):
            break
        low -= 1
    while high < last and v[high + 1] - v[high] <= margin:
        high += 1
    return v[low], v[high]


@kernel()
def learn_ranges(S: Floats, ranges: Floats, resolution: Floats) -> None:
    """From sorted readings S (columns, samples), which are used up."""
    for j in range(len(S)):
        v, m, least = S[j], 1, np.inf
        for i in range(1, len(v)):
            if v[i] > v[m - 1]:
                least = min(least, v[i] - v[m - 1])
                v[m] = v[i]
                m += 1
        if m > _CODES:
            ranges[j, 0], ranges[j, 1] = _bulk(v, m)
        elif m > 2 and v[1] >= 0:  # a few states, and perhaps a code below them
            ranges[j, 0], ranges[j, 1] = v[1] if v[0] < -3 * v[m - 1] else v[0], v[m - 1]
        resolution[j] = max(least, 1e-9 * (ranges[j, 1] - ranges[j, 0]) if m > _CODES else 0.0)


@kernel()
def learn_changes(Y: Floats, at: Floats, usual: Usual, Z: Singles) -> None:
    """The spacing and the changes of each column, and a sample Z (2, columns, rows) of its changes
    over one reading and over sixteen, in SDs, clipped, at rows that all columns share.

    Zeros are left out, since dry days say nothing of the size of rain.
    """
    rows, x, change = np.empty(len(at), np.int64), np.empty(_SAMPLES), usual.change
    for j in range(len(Y)):
        y = Y[j]
        m, least = gather(y, rows), usual.resolution[j] / 2
        if m < _FEWEST or usual.resolution[j] == np.inf:
            continue
        count = min(_SAMPLES // 4, m - 1)
        for i in range(count):
            k = i * (m - 1) // count
            x[i] = at[rows[k + 1]] - at[rows[k]]
        usual.spacing[j] = ranked(x, count, count // 2, 1e-12 * (at[-1] - at[0]))
        for a, lag in enumerate(LAGS):
            count = min(_SAMPLES, m - lag)
            stride = (m - lag) / count
            for i in range(count):
                k = int(i * stride)
                x[i] = y[rows[k + lag]] - y[rows[k]]
            moves = count_above(x, count, least)
            if moves >= _FEWEST:  # a quantile of few changes is itself uncertain
                change[j, a] = ranked(x, count, moves // 4, least) / QUARTILE * (1 + 5 / moves)
            if a:  # a change grows with the lag, but no faster than a trend
                change[j, a] = min(max(change[j, a], change[j, a - 1]), 4 * change[j, a - 1])
        k, far = 0, min(LAGS[2], m // 8 + 1)
        for i in range(Z.shape[2]):
            row = int(i * (len(y) / Z.shape[2]))
            while k < m and rows[k] < row:
                k += 1
            for a, lag in enumerate((1, far) if k < m else (m + 1, m + 1)):
                if lag <= k and (rows[k] - row) * m < 2 * len(y):
                    z = (y[rows[k]] - y[rows[k - lag]]) / change[j, 2 * a]
                    Z[a, j, i] = min(max(z, -3.0), 3.0)


@helper()
def _regress(R: Floats, read: int, A: Floats, out: Floats) -> None:
    """Regress the last variable of the correlations R on the set `read`, by Gauss-Jordan."""
    last = NEIGHBOURS
    for a in range(last + 1):
        for b in range(last + 1):
            A[a, b] = R[a, b]
    for n in range(last):
        # Correlations from different rows may contradict each other.
        if read >> n & 1 and A[n, n] > _RIDGE and A[n, last] ** 2 < A[n, n] * A[last, last]:
            for a in range(last + 1):
                factor = A[a, n] / A[n, n] if a != n else 0.0
                for b in range(last + 1):
                    A[a, b] -= factor * A[n, b]
        else:
            read &= ~(1 << n)
    for n in range(last):
        out[n] = A[n, last] / A[n, n] if read >> n & 1 else 0.0
    out[last] = np.sqrt(max(A[last, last], _RIDGE))


@kernel()
def learn_slopes(Y: Floats, at: Floats, usual: Usual) -> None:
    """The `slopes` and the `likeness`, from changes that are not wild."""
    rows, last = np.empty(len(at), np.int64), NEIGHBOURS
    z, kept = np.empty((last + 1, _SAMPLES)), np.empty((last + 1, _SAMPLES))
    R, A, sd = np.empty((last + 1, last + 1)), np.empty((last + 1, last + 1)), np.empty(last + 1)
    for j in range(len(Y)):
        m = gather(Y[j], rows)
        for a, lag in enumerate(LAGS):
            count = min(_SAMPLES, m - lag) if usual.change[j, a] < np.inf else 0
            stride = (m - lag) / count
            for n in range(last + 1):
                k = usual.neighbours[j, n] if n < last else j
                unit = usual_change(usual.change, k, lag * usual.spacing[j] / usual.spacing[k])
                is_known, squares, pairs = unit < np.inf and (k != j or n == last), 0.0, 0.0
                for i in range(count):
                    first = int(i * stride)
                    x = (Y[k, rows[first + lag]] - Y[k, rows[first]]) / unit
                    kept[n, i] = is_known & (abs(x) < _WILD)
                    z[n, i] = x if kept[n, i] else 0.0
                    squares, pairs = squares + z[n, i] ** 2, pairs + kept[n, i]
                sd[n] = unit * np.sqrt(squares / pairs) if squares > 0 else 1.0
                for b in range(n):
                    xy = xx = yy = pairs = 0.0
                    for i in range(count):
                        xy, pairs = xy + z[n, i] * z[b, i], pairs + kept[n, i] * kept[b, i]
                        xx, yy = xx + z[n, i] ** 2 * kept[b, i], yy + z[b, i] ** 2 * kept[n, i]
                    is_known = pairs >= 2 * _FEWEST and xx * yy > 0
                    R[n, b] = R[b, n] = xy / np.sqrt(xx * yy) if is_known else 0.0
                # A record holds few long changes that do not overlap.
                R[n, n] = 1 + _RIDGE + lag / (m + 1)
            for read in range(2**last):
                _regress(R, read, A, usual.slopes[j, a, read])
                for n in range(last):
                    usual.slopes[j, a, read, n] *= sd[last] / sd[n]
            for n in range(last):
                r = R[n, last] / (1 + 8 * lag / (m + 1))
                if abs(r) > abs(usual.likeness[j, n]):
                    usual.likeness[j, n] = r
