"""Predict one sensor's gaps from its regression and its residual process."""

import numpy as np

from fastimpute.kernels.matrices import dot, subtract_rows
from fastimpute.kernels.policy import Bools, Floats, Ints, helper, integer, kernel
from fastimpute.kernels.series.features import Signals, bend, residual
from fastimpute.kernels.series.fitting import Regressions
from fastimpute.kernels.series.process import Filtered, gap_variances, kalman_filter, smooth
from fastimpute.kernels.series.tuning import CALM, EXTRAPOLATION, LONG_GAP, SHIFT
from fastimpute.kernels.simd import after, item, put, scratch

MEAN, VARIANCE, VOLATILITY, SURPRISE, ISOLATION = range(5)  # the columns of a prediction


@kernel()
def predict_sensor(
    signals: Signals,
    wanted: Bools,
    reach: np.ndarray,
    model: Regressions,
    j: int,
    cells: Ints,
    drift: tuple[float, float],
    alone: Floats,
    work: Floats,
    filtered: Filtered,
    out: Floats,
) -> None:
    """Write the prediction for sensor j's gaps to out[cells].

    Gaps that are not `wanted` get only a mean. `reach` (rows, sensors) is the harmonic mean of the
    distances to the readings around a gap, and 0 at a reading.

    In a long gap the variance grows by the share drift[0] a step, up to drift[1] steps, and by
    aᵀ Σ a, where a is how far the features lie from the line between the gap's ends. As the inputs
    are lost too, it moves to that of the prediction `alone`, if there is one.
    """
    t, y = signals.t, signals.readings[j]
    n, c, inputs = len(t), model.process[j], model.inputs[j, : model.sizes[j]]
    season = signals.season
    x = signals.inputs
    shares = model.shares[j]
    covariance = model.covariance[j]
    residual(signals, j, inputs, model.response[j], model.season[j], model.lags[j], work)
    kalman_filter(signals.decay, c, work[5, :n], SHIFT, filtered)
    unfiltered = 0
    for i in range(n):
        unfiltered += filtered.innovation[i] != filtered.innovation[i]
    if unfiltered != len(cells):  # an overflow; the smoother would take its NaNs for gaps
        return
    smooth(signals.decay, c, filtered, work, work[3, : len(cells)])
    gap_variances(signals.decay, c, filtered, work)
    slots, m = np.empty(len(covariance), np.int64), integer(0)
    for a in range(len(season) + 2 * len(inputs)):
        slots[m] = a
        m += covariance[a, a] > 0
    S = scratch(m + 4, m)  # then the features at a gap's ends, how far off they are, and Σ times it
    for a in range(m):
        for b in range(m):
            S[a, b] = -covariance[slots[a], slots[b]]
    start, end, apart, product = S[m], S[m + 1], S[m + 2], S[m + 3]
    i = before = later = integer(-1)
    for k in range(len(cells)):
        cell, i = cells[k], i + 1
        while item(y, i) == item(y, i):
            before, i = i, after(i)
        out[cell, MEAN] = work[4, i] + work[3, k]
        if not wanted[cell]:
            continue
        distance, volatility, surprise = item(reach, (i, j)), work[1, k], work[2, k]
        variance, lost, whole, a = work[0, k] * np.sqrt(volatility + CALM), 0.0, 1e-9, 0
        while a < len(inputs):
            other = item(reach, (i, item(inputs, a)))
            lost += item(shares, a) * (other if other < distance else distance)
            whole, a = whole + item(shares, a), after(a)
        isolation = (lost + 1e-9 * distance) / (whole * distance)
        if len(alone) and isolation > 1e-3 and alone[cell, VARIANCE] > 0:
            mix = isolation * isolation
            variance *= max(alone[cell, VARIANCE] / variance, 1.0) ** mix
            volatility += mix * (alone[cell, VOLATILITY] - volatility)
            surprise += mix * (alone[cell, SURPRISE] - surprise)
        if distance > LONG_GAP:
            if later < i:
                later = i
                while later < n and item(y, later) != item(y, later):
                    later = after(later)
                _features(season, x, inputs, slots, m, before, start)
                _features(season, x, inputs, slots, m, later if later < n else before, end)
            share = 1.0 if before < 0 or later == n else (t[i] - t[before]) / (t[later] - t[before])
            _features(season, x, inputs, slots, m, i, apart)
            for a in range(m):
                apart[a] -= start[a] + share * (end[a] - start[a])
                product[a] = 0.0
            subtract_rows(S, m, apart, product, integer(0), m)
            variance *= 1 + drift[0] * min(distance, drift[1])
            variance += EXTRAPOLATION * dot(apart, product)
        out[cell, VARIANCE], out[cell, VOLATILITY] = variance, volatility
        out[cell, SURPRISE], out[cell, ISOLATION] = surprise, isolation


@helper()
def _features(
    season: Floats, x: Floats, inputs: Ints, slots: Ints, m: int, row: int, out: Floats
) -> None:
    """The features at these `slots` of the covariance, at a row; zeros for the row -1."""
    for a in range(m):
        slot = item(slots, a) - len(season)
        if row < 0 or slot < 0:
            put(out, a, item(season, (item(slots, a), row)) if row >= 0 else 0.0)
        else:
            level = item(x, (item(inputs, slot >> 1), row))
            put(out, a, bend(level) if slot & 1 else level)
