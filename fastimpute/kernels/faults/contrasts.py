"""How far a reading y[k], at time t[k], stands from those around it."""

import numpy as np

from fastimpute.kernels.faults.thresholds import LAGS
from fastimpute.kernels.policy import Floats, Ints, helper, kernel

SIDE = 4  # readings on each side of a jump that give its two levels
CHANGE, BEND, JUMP, SHIFT, WAIT = range(5)
_FEWEST_PAIRS = 20


@kernel()
def gather(X: Floats, at: Floats, j: int, skip: float, rows: Ints, y: Floats, t: Floats) -> int:
    """Write the rows, values and times of column j's readings other than `skip`; count them."""
    m = 0
    for i in range(len(X)):
        rows[m], y[m], t[m] = i, X[i, j], at[i]
        m += (X[i, j] == X[i, j]) & (X[i, j] != skip)
    return m


@helper(inline=True)
def bend(y: Floats, t: Floats, k: int) -> float:
    """y[k] less the line through the readings on either side."""
    return y[k] - y[k - 1] - (y[k + 1] - y[k - 1]) * (t[k] - t[k - 1]) / (t[k + 1] - t[k - 1])


@helper(inline=True)
def jump(y: Floats, t: Floats, k: int) -> float:
    """y[k] - y[k - 1], less what the slopes before and after it would add in that time."""
    slope = (y[k - 1] - y[k - 2] + y[k + 1] - y[k]) / (t[k - 1] - t[k - 2] + t[k + 1] - t[k])
    return y[k] - y[k - 1] - slope * (t[k] - t[k - 1])


@helper(inline=True)
def shift(y: Floats, k: int) -> float:
    """The mean of `SIDE` readings from k on, less that of those before."""
    total = 0.0
    for i in range(SIDE):
        total += y[k + i] - y[k - 1 - i]
    return total / SIDE


@helper()
def local_noise(y: Floats, first: int, last: int, reach: int) -> float:
    """The third largest of `reach` changes before reading `first` and as many after `last`.

    The two largest may be another spike's.
    """
    a = b = c = 0.0
    for k in range(max(first - reach, 0), min(last + reach, len(y) - 1)):
        if not first <= k < last:
            d = abs(y[k + 1] - y[k])
            a, b, c = max(a, d), max(b, min(a, d)), max(c, min(b, d))
    return c


@kernel()
def sample_contrasts(y: Floats, t: Floats, unit: float, near: np.ndarray, far: np.ndarray) -> None:
    """Sizes at evenly spread readings, in multiples of `unit`; untouched where there is none.

    `near` (5, samples) takes each contrast, and the wait for a reading in the axis's unit. `far`
    (3, samples) takes the changes over the other `LAGS`.
    """
    n, stride = len(y), max((len(y) - 1) / near.shape[1], 1.0)
    for i in range(min(near.shape[1], n - 1)):
        k = 1 + int(i * stride)
        near[CHANGE, i], near[WAIT, i] = abs(y[k] - y[k - 1]) / unit, t[k] - t[k - 1]
        if SIDE <= k <= n - SIDE:
            near[BEND, i], near[JUMP, i] = abs(bend(y, t, k)) / unit, abs(jump(y, t, k)) / unit
            near[SHIFT, i] = abs(shift(y, k)) / unit
    for a in range(len(far)):
        lag = LAGS[a + 1]
        stride = max((n - lag) / far.shape[1], 1.0)
        for i in range(min(far.shape[1], n - lag)):
            k = int(i * stride)
            far[a, i] = abs(y[k + lag] - y[k]) / unit


@kernel()
def sample_changes(y: Floats, rows: Ints, table_rows: int, out: Floats) -> None:
    """The changes (2, samples) over one reading and over sixteen, at rows that all columns share.

    Each ends at the next reading, unless a gap lies there. A short column has a shorter lag.
    """
    k, lag = 0, min(LAGS[2], len(y) // 8 + 1)
    for i in range(out.shape[1]):
        row = i * table_rows // out.shape[1]
        while k < len(y) and rows[k] < row:
            k += 1
        if k < len(y) and (rows[k] - row) * len(y) < 2 * table_rows:
            out[0, i], out[1, i] = y[k] - y[max(k - 1, 0)], y[k] - y[max(k - lag, 0)]


@kernel()
def relate(z: Floats, neighbours: Ints, r: Floats, ratios: Floats) -> None:
    """Correlations and ratios of SDs (columns, neighbours, 2), where both z are within ±1.

    Changes over one reading are centred, since a shared trend explains no spike.
    """
    for j in range(len(z)):
        for n in range(neighbours.shape[1]):
            for lag in range(2):
                count = sx = sy = xx = yy = xy = 0.0
                for i in range(z.shape[2]):
                    x, y = z[neighbours[j, n], lag, i], z[j, lag, i]
                    usual = (abs(x) <= 1) & (abs(y) <= 1)
                    x, y = x if usual else 0.0, y if usual else 0.0
                    count, sx, sy = count + usual, sx + x, sy + y
                    xx, yy, xy = xx + x * x, yy + y * y, xy + x * y
                if lag == 0:
                    xx, yy, xy = xx - sx * sx / count, yy - sy * sy / count, xy - sx * sy / count
                known = count >= _FEWEST_PAIRS and min(xx, yy) > 1e-12
                r[j, n, lag] = max(min(xy / np.sqrt(xx * yy), 1.0), -1.0) if known else 0.0
                ratios[j, n, lag] = np.sqrt(yy / xx) if known else 1.0


@kernel()
def block_means(y: Floats, rows: Ints, length: float, out: Floats) -> None:
    """The mean in each block of `length` rows; NaN if its readings lie to one side of it."""
    k = 0
    for block in range(len(out)):
        total = place = count = 0.0
        while k < len(y) and rows[k] < (block + 1) * length:
            total, place, count = total + y[k], place + rows[k], count + 1
            k += 1
        centred = abs(place / count + 0.5 - (block + 0.5) * length) <= length / 4
        out[block] = total / count if centred else np.nan
