"""The features of a series regression, and its prediction from them.

Each input x has `FEATURES`: x itself; its bend ½(√(1 + x²) - 1.35); three trailing means less x;
and a leading mean less x. `fade[b, i]` is the weight that mean b keeps from row i - 1 to row i; the
leading mean uses fade[0]. A sensor's seasonal lags are its readings in other cycles.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastimpute.kernels.policy import Floats, Ints, as_array, helper, kernel
from fastimpute.kernels.series.tuning import BEND_CENTER, LAG_DECAY, OFFSET_PRIOR
from fastimpute.kernels.simd import DOUBLES, after, item, load, put

LEVEL, BEND, TRAILING, LEADING = 0, 1, 2, 5
FEATURES = 6


class Signals(NamedTuple):
    """Some rows, at times `t`. `readings` (sensors, rows) has NaN for gaps, and `inputs` has fills.

    `season` is (terms, rows), `lags` (sensors, cycles, rows), and `decay` that of the process.
    """

    t: Floats
    readings: Floats
    inputs: Floats
    season: Floats
    lags: Floats
    decay: Floats
    fade: Floats


@helper(inline=True)
def bend(x: float) -> float:
    return 0.5 * (np.sqrt(1 + x * x) - BEND_CENTER)


@kernel()
def write_features(x: Floats, fade: Floats, out: Floats) -> None:
    """Write the features of x to out (rows, FEATURES)."""
    n, fast, middle, slow, lead = len(x), x[0], x[0], x[0], 0.0
    for i in range(n):
        fast = x[i] + fade[0, i] * (fast - x[i])
        middle = x[i] + fade[1, i] * (middle - x[i])
        slow = x[i] + fade[2, i] * (slow - x[i])
        out[i, LEVEL], out[i, BEND], out[i, TRAILING] = x[i], bend(x[i]), fast - x[i]
        out[i, TRAILING + 1], out[i, TRAILING + 2] = middle - x[i], slow - x[i]
        k = n - 1 - i
        lead = fade[0, k + 1] * (lead + (x[k + 1] - x[k])) if i else 0.0
        out[k, LEADING] = lead


@helper()
def _add(x: Floats, weight: float, out: Floats) -> None:
    """out += weight x, over the length of x."""
    whole = len(x) // DOUBLES * DOUBLES if weight != 0 else len(x)
    i = 0 if weight != 0 else whole
    while i < whole:
        put(out, i, load(out, i) + weight * load(x, i))
        i = after(i + DOUBLES - 1)
    while i < len(x):
        put(out, i, item(out, i) + weight * item(x, i))
        i = after(i)


@kernel()
def residual(
    signals: Signals, j: int, inputs: Ints, B: Floats, season: Floats, lags: Floats, work: Floats
) -> None:
    """Write sensor j's prediction to work[4], and its readings less that to work[5].

    The prediction is Σ B[k, f] × feature f of inputs[k], plus the season terms and the seasonal
    lags by their coefficients, plus the mean of what is left: new rows may have drifted. Means are
    linear, so the inputs are mixed first, in work[:4], and each mean is taken once.
    """
    fade, y, predicted, left = signals.fade, signals.readings[j], work[4], work[5]
    n, delayed = len(y), False
    for row in range(5 if len(inputs) else 1):
        for i in range(n):
            put(work, (4 - row, i), 0.0)
    for k in range(len(season) + len(lags)):
        if k < len(season):
            _add(signals.season[k], season[k], predicted)
        else:
            _add(signals.lags[j, k - len(season)], lags[k - len(season)], predicted)
    for k in range(len(inputs)):
        x, level, curve = signals.inputs[inputs[k]], B[k, LEVEL], B[k, BEND]
        for mean in range(FEATURES - TRAILING):
            weight = B[k, TRAILING + mean]
            level, delayed = level - (weight if mean < 3 else 0.0), delayed or weight != 0
            _add(x, weight, work[mean])
        _add(x, level, predicted)
        for i in range(n if curve != 0 else 0):
            predicted[i] += curve * bend(x[i])
    fast, middle, slow, lead = work[0, 0], work[1, 0], work[2, 0], 0.0
    for i in range(n if delayed else 0):
        a, b, c, k = item(work, (0, i)), item(work, (1, i)), item(work, (2, i)), n - 1 - i
        fast, middle = a + item(fade, (0, i)) * (fast - a), b + item(fade, (1, i)) * (middle - b)
        slow = c + item(fade, (2, i)) * (slow - c)
        if i:
            lead = item(fade, (0, k + 1)) * (lead + (item(work, (3, k + 1)) - item(work, (3, k))))
        put(predicted, i, item(predicted, i) + fast + middle + slow)
        put(predicted, k, item(predicted, k) + lead)
    offset, count = 0.0, OFFSET_PRIOR
    for i in range(n):
        error = y[i] - predicted[i]
        offset, count = offset + (error if error == error else 0.0), count + (error == error)
    for i in range(n):
        predicted[i] += offset / count
        left[i] = y[i] - predicted[i]


@kernel()
def seasonal_lag(y: Floats, cycle: Ints, fade: Floats, work: Floats, out: Floats) -> None:
    """A weighted mean of y's swings at the same phase of the other cycles, before and after.

    cycle[0, i] and cycle[1, i] are the rows one period before and after row i, or -1. A swing is y
    less its two-sided mean, which keeps `fade` per row. Each further cycle counts LAG_DECAY times
    as much. `work` is (4, rows) of zeros.
    """
    n = len(y)
    swing, total, weight, weights = work[0], work[1], work[2], work[3]
    for side in range(2):
        mean = mass = 0.0
        for step in range(n):
            i = n - 1 - step if side else step
            keep = fade[i + side] if i + side < n else 0.0
            read = y[i] == y[i]
            mean, mass = keep * mean + (y[i] if read else 0.0), keep * mass + read
            total[i] += mean
            weight[i] += mass
    for i in range(n):
        swing[i] = y[i] - total[i] / weight[i]
        out[i], weights[i] = 0.0, 1 - LAG_DECAY
    for side in range(2):
        for step in range(n):
            i = n - 1 - step if side else step
            total[i] = weight[i] = 0.0
            other = cycle[side, i]
            if other >= 0:
                read = swing[other] == swing[other]
                total[i] = LAG_DECAY * (total[other] + (swing[other] if read else 0.0))
                weight[i] = LAG_DECAY * (weight[other] + read)
            out[i] += total[i]
            weights[i] += weight[i]
    for i in range(n):
        out[i] /= weights[i]


@kernel()
def _means(
    y: Floats, others: NDArray[np.int32], weights: Floats, rows: Ints, ends: Ints, out: Floats
) -> None:
    for i in range(rows.shape[1]):
        before, after = ends[0, i], ends[1, i]
        for part in range(len(rows)):
            start, total, weight = rows[part, i] * len(weights), 0.0, 0.0
            for k in range(len(weights)):
                other = item(others, start + k)
                value = item(y, max(other, 0))
                counts = (other >= 0) & (value == value) & ((other <= before) | (other >= after))
                total += item(weights, k) * value if counts else 0.0
                weight += item(weights, k) * counts
            out[part, i] = total / weight


def same_time_means(
    y: Floats, others: NDArray[np.int32], weights: Floats, rows: Ints, ends: Ints
) -> Floats:
    """For `rows` (any, gaps), weighted means of y over the rows `others[row]`.

    They leave out any that is -1, is missing, or lies between the gap's `ends` (2, gaps), and are
    NaN if none is left.
    """
    out = np.empty(rows.shape)
    _means(
        as_array(y),
        as_array(others, np.int32),
        as_array(weights),
        as_array(rows, np.int64),
        as_array(ends, np.int64),
        out,
    )
    return out
