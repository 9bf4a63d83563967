"""Predict each sensor's gaps from its regression and its residual process."""

from typing import Any

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints, helper, integer, kernel
from fastimpute.kernels.series.features import Signals, residual
from fastimpute.kernels.series.fitting import WORK_ROWS, Regressions
from fastimpute.kernels.series.process import (
    WIDTH,
    blank_series,
    describe_gaps,
    kalman_filter,
    put_series,
    smooth,
)
from fastimpute.kernels.series.tuning import BEND_CENTER, CALM, EXTRAPOLATION, LONG_GAP, SHIFT
from fastimpute.kernels.simd import after, gather, item, lane_of, load, put, root, scratch, splat

MEAN, VARIANCE, VOLATILITY, SURPRISE, ISOLATION = range(5)  # the rows of a prediction
Gaps = tuple[Ints, Ints, Ints, Ints, Ints]


@kernel()
def predict_sensors(
    signals: Signals,
    gaps: Gaps,
    wanted: Bools,
    reach: np.ndarray,
    model: Regressions,
    sensors: Ints,
    drift: tuple[Floats, float],
    alone: Floats,
    out: Floats,
) -> None:
    """Write the prediction for the gaps of up to WIDTH sensors to out (5, gaps).

    `gaps` has each gap's row, and the rows of the readings before and after it; then the gaps in
    the order of their sensors, and where each sensor's start. Gaps that are not `wanted` get only
    a mean. `reach` (rows, sensors) is the harmonic mean of the distances to the readings around a
    gap, and 0 at a reading.

    In a long gap the variance grows by the share drift[0][sensor] a step, up to drift[1] steps, and
    by `_extrapolate`. As the inputs are lost too, it moves to that of the prediction `alone`, if
    there is one.
    """
    gap_rows, _, _, by_sensor, starts = gaps
    n = len(signals.t)
    processes, filtered = blank_series(n)
    work = scratch(integer(WORK_ROWS), n)
    rows = np.empty(n, np.int64)
    for lane in range(len(sensors)):
        j = sensors[lane]
        inputs = model.inputs[j, : model.sizes[j]]
        residual(signals, j, inputs, model.response[j], model.season[j], model.lags[j], work)
        put_series(work[5], model.process[j], lane, processes, filtered)
        for cell in by_sensor[starts[j] : starts[j + 1]]:
            put(out, (MEAN, cell), item(work, (4, item(gap_rows, cell))))
    kalman_filter(signals.decay, processes, SHIFT, filtered)
    smooth(signals.decay, processes, filtered)
    for lane in range(len(sensors)):
        j, far = sensors[lane], integer(0)
        inputs, shares = model.inputs[j, : model.sizes[j]], model.shares[j]
        cells = by_sensor[starts[j] : starts[j + 1]]
        for k in range(len(cells)):
            rows[k] = item(gap_rows, cells[k])
        describe_gaps(signals.decay, model.process[j], filtered, lane, rows[: len(cells)], work)
        for k in range(len(cells)):
            cell, i = cells[k], rows[k]
            mean = item(out, (MEAN, cell)) + item(work, (0, k))
            is_finite = abs(mean) < np.inf  # or the filter overflowed
            put(out, (MEAN, cell), mean if is_finite else np.nan)
            if not (wanted[cell] and is_finite):
                continue
            distance, volatility, surprise = (
                item(reach, (i, j)),
                item(work, (2, k)),
                item(work, (3, k)),
            )
            variance, lost, whole, a = item(work, (1, k)) * np.sqrt(volatility + CALM), 0.0, 1e-9, 0
            while a < len(inputs):
                other = item(reach, (i, item(inputs, a)))
                lost += item(shares, a) * (other if other < distance else distance)
                whole, a = whole + item(shares, a), after(a)
            isolation = (lost + 1e-9 * distance) / (whole * distance)
            if alone.size and isolation > 1e-3 and item(alone, (VARIANCE, cell)) > 0:
                mix = isolation * isolation
                variance *= max(item(alone, (VARIANCE, cell)) / variance, 1.0) ** mix
                volatility += mix * (item(alone, (VOLATILITY, cell)) - volatility)
                surprise += mix * (item(alone, (SURPRISE, cell)) - surprise)
            if distance > LONG_GAP:
                variance *= 1 + drift[0][j] * min(distance, drift[1])
                rows[far], far = cell, far + 1
            put(out, (VARIANCE, cell), variance)
            put(out, (VOLATILITY, cell), volatility)
            put(out, (SURPRISE, cell), surprise)
            put(out, (ISOLATION, cell), isolation)
        if far:
            _extrapolate(signals, gaps, inputs, model.covariance[j], rows[:far], out[VARIANCE])


@helper(inline=True)
def _bend(x: Any) -> Any:
    return 0.5 * (root(1.0 + x * x) - BEND_CENTER)


@helper()
def _extrapolate(
    signals: Signals, gaps: Gaps, inputs: Ints, covariance: Floats, cells: Ints, variance: Floats
) -> None:
    """Add aᵀ Σ a to the variance of these `cells`, WIDTH at a time.

    Σ is the coefficients' covariance, and a is how far the features lie from the line between the
    gap's ends. Past an end of the record that line is level, and with no reading it is zero.
    """
    t, season, x = signals.t, signals.season, signals.inputs
    places = np.empty((3, WIDTH), np.int32)
    here, start, end = places[0], places[1], places[2]
    slots = np.empty(len(covariance), np.int64)
    apart, weights = scratch(len(slots), integer(WIDTH)), scratch(integer(2), integer(WIDTH))
    for first in range(0, len(cells), WIDTH):
        for lane in range(WIDTH):
            cell = cells[min(first + lane, len(cells) - 1)]
            i, before, later = gaps[0][cell], gaps[1][cell], gaps[2][cell]
            share = (t[i] - t[before]) / (t[later] - t[before]) if min(before, later) >= 0 else 1.0
            here[lane], start[lane] = i, max(before, 0)
            end[lane] = later if later >= 0 else start[lane]
            weights[0, lane], weights[1, lane] = 1 - share, share * (max(before, later) >= 0)
        m, form = 0, splat(0.0)
        for slot in range(len(season) + 2 * len(inputs)):
            if not item(covariance, (slot, slot)) > 0:
                continue
            k = slot - len(season)
            if k < 0:
                at = slot * len(t)
                a, b, c = (
                    gather(season, at, here),
                    gather(season, at, start),
                    gather(season, at, end),
                )
            else:
                at = item(inputs, k >> 1) * len(t)
                a, b, c = gather(x, at, here), gather(x, at, start), gather(x, at, end)
                if k & 1:
                    a, b, c = _bend(a), _bend(b), _bend(c)
            a -= b * load(weights, 0) + c * load(weights, WIDTH)
            b, c, other = a * (0.5 * item(covariance, (slot, slot))), splat(0.0), 0
            while other < m:  # two sums take turns, so that no product waits
                weight = item(covariance, (slot, item(slots, other)))
                b, c, other = c + weight * load(apart, (other, 0)), b, after(other)
            put(apart, (m, 0), a)
            slots[m], m, form = slot, m + 1, form + a * (b + c)
        for lane in range(min(WIDTH, len(cells) - first)):
            variance[cells[first + lane]] += 2 * EXTRAPOLATION * lane_of(form, lane)
