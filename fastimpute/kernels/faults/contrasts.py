"""How far a reading y[k], at time t[k], stands from those around it."""

import numpy as np

from fastimpute.kernels.faults.thresholds import LAGS
from fastimpute.kernels.policy import Floats, Ints, helper, kernel

SIDE = 4  # readings on each side of a jump that give its two levels
CHANGE, BEND, JUMP, SHIFT, WAIT = range(5)
_LOCAL = 12  # changes on each side that give the local noise


@kernel()
def gather(X: Floats, at: Floats, j: int, rows: Ints, y: Floats, t: Floats) -> int:
    """Write the rows, values and times of the readings in column j, and count them."""
    m = 0
    for i in range(len(X)):
        rows[m], y[m], t[m] = i, X[i, j], at[i]
        m += X[i, j] == X[i, j]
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
def local_noise(y: Floats, first: int, last: int) -> float:
    """The third largest change near readings `first` to `last`, leaving out those between them.

    The two largest may be another spike's.
    """
    a = b = c = 0.0
    for k in range(max(first - _LOCAL, 0), min(last + _LOCAL, len(y) - 1)):
        if not first <= k < last:
            d = abs(y[k + 1] - y[k])
            a, b, c = max(a, d), max(b, min(a, d)), max(c, min(b, d))
    return c


@kernel()
def sample_contrasts(y: Floats, t: Floats, unit: float, near: Floats, far: Floats) -> None:
    """Sizes at evenly spread readings, in multiples of `unit`; untouched where there is none.

    `near` (5, samples) takes each contrast, and the wait for a reading in the axis's unit. `far`
    (3, samples) takes the changes over the other `LAGS`.
    """
    n = len(y)
    for i in range(min(near.shape[1], n - 1)):
        k = 1 + i * max(n - 1, near.shape[1]) // near.shape[1]
        near[CHANGE, i], near[WAIT, i] = abs(y[k] - y[k - 1]) / unit, t[k] - t[k - 1]
        if SIDE <= k <= n - SIDE:
            near[BEND, i], near[JUMP, i] = abs(bend(y, t, k)) / unit, abs(jump(y, t, k)) / unit
            near[SHIFT, i] = abs(shift(y, k)) / unit
    for a in range(len(far)):
        lag = LAGS[a + 1]
        for i in range(min(far.shape[1], n - lag)):
            k = i * max(n - lag, far.shape[1]) // far.shape[1]
            far[a, i] = abs(y[k + lag] - y[k]) / unit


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
