"""What one sensor's regression sees of the others, and of its own cycles.

Each input x has `FEATURES`: x itself; its bend ½(√(1 + x²) - 1.35); three trailing means less x;
and a leading mean less x. `fade[b, i]` is the weight that mean b keeps from row i - 1 to row i;
the leading mean uses fade[0].
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, helper, kernel
from fastimpute.kernels.series.tuning import BEND_CENTER, LAG_DECAY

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
    if weight != 0:
        for i in range(len(out)):
            out[i] += weight * x[i]


@kernel()
def residual(
    signals: Signals,
    j: int,
    inputs: Ints,
    B: Floats,
    season: Floats,
    lags: Floats,
    work: Floats,
    out: Floats,
) -> None:
    """Write sensor j's prediction to out[0], and its readings less that to out[1].

    The prediction is Σ B[k, f] × feature f of inputs[k], plus the season terms and the seasonal
    lags by their coefficients. Means are linear, so the inputs are mixed first, in `work`
    (4, rows), and each mean is taken once.
    """
    fade, y, predicted, left = signals.fade, signals.readings[j], out[0, : len(signals.t)], out[1]
    n, delayed = len(y), False
    for i in range(n):
        predicted[i] = 0.0
    for k in range(len(season)):
        _add(signals.season[k], season[k], predicted)
    for k in range(len(lags)):
        _add(signals.lags[j, k], lags[k], predicted)
    m0, m1, m2, ahead = work[0], work[1], work[2], work[3]
    for k in range(len(inputs)):
        x, curve = signals.inputs[inputs[k]], B[k, BEND]
        b0, b1, b2, b3 = B[k, TRAILING], B[k, TRAILING + 1], B[k, TRAILING + 2], B[k, LEADING]
        _add(x, B[k, LEVEL] - b0 - b1 - b2, predicted)
        if curve != 0:
            for i in range(n):
                predicted[i] += curve * bend(x[i])
        if b0 != 0 or b1 != 0 or b2 != 0 or b3 != 0:
            for i in range(0 if delayed else n):
                m0[i] = m1[i] = m2[i] = ahead[i] = 0.0
            for i in range(n):
                m0[i] += b0 * x[i]
                m1[i] += b1 * x[i]
                m2[i] += b2 * x[i]
                ahead[i] += b3 * x[i]
            delayed = True
    if delayed:
        fast, middle, slow, lead = m0[0], m1[0], m2[0], 0.0
        for i in range(n):
            fast = m0[i] + fade[0, i] * (fast - m0[i])
            middle = m1[i] + fade[1, i] * (middle - m1[i])
            slow = m2[i] + fade[2, i] * (slow - m2[i])
            k = n - 1 - i
            lead = fade[0, k + 1] * (lead + (ahead[k + 1] - ahead[k])) if i else 0.0
            predicted[i] += fast + middle + slow
            predicted[k] += lead
    for i in range(n):
        left[i] = y[i] - predicted[i]


@kernel()
def seasonal_lag(y: Floats, cycle: Ints, fade: Floats, work: Floats, out: Floats) -> None:
    """What a series did at the same point of the cycles around, never of the cycle itself.

    cycle[0, i] and cycle[1, i] are the rows one period before and after row i, or -1. The swings
    of y about its two-sided mean (which keeps `fade` per row) count LAG_DECAY times less each
    cycle. `work` is (4, rows) of zeros.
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
