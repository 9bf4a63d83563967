"""Forecast one row of a stream, with the models of the default method that only look back.

Three stages forecast every sensor: the regression on its history, then twice the wide regression,
whose missing inputs come from the stage before. No stage feeds an earlier one, so errors cannot
grow while all sensors are down.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, helper, kernel
from fastimpute.kernels.series import tuning
from fastimpute.kernels.series.features import BEND, LEADING, LEVEL, TRAILING, bend
from fastimpute.kernels.series.process import NOISE, OFFSET, STATES, WIDTH
from fastimpute.kernels.simd import item, lane_of, load, put, splat, total

STAGES = 3
# The rows of `Track.sensors`
LOW, HIGH, LAST, LAST_AT, VALUE, VARIANCE, HISTORY_VALUE, HISTORY_VARIANCE = range(8)
NOW, SPAN, TREND, QUANTILE, MOST_PULL = range(5)  # of `Track.clock`
# A filter's rows: what the past explains of the state's covariance, the state's mean, and a row of
# the volatility, a last error that surprised, the part of it not followed, and the drift.
MEAN, RECENT, FILTER_ROWS = WIDTH, WIDTH + 1, WIDTH + 2
VOLATILITY, SURPRISE, UNFOLLOWED, MOVED, ELAPSED = range(5)


class Track(NamedTuple):
    """The regressions, as [history or wide][sensor], and the running state, as [stage][sensor].

    `scales` are the process's and, from `WIDTH` on, the trailing means'. `waves` has rows of
    (frequency, height, phase). The last three are work space.
    """

    clock: Floats
    scales: Floats
    waves: Floats
    sensors: Floats
    coefficients: Floats
    inputs: Ints
    sizes: Ints
    response: Floats
    process: Floats
    means: Floats
    filters: Floats
    features: Floats
    season: Floats
    decay: Floats


@helper(inline=True)
def _filter_step(
    S: Floats, c: Floats, decay: Floats, residual: float, borrowed: float, age: float
) -> tuple[float, float, float]:
    """Forecast the residual, its variance and its drift, then take it in unless it is NaN.

    As in `kalman_filter`, two surprises on one side shift the level; here, at the second.
    """
    phi, explained, recent = load(decay, 0), splat(0.0), S[RECENT]
    for a in range(WIDTH):
        row = load(S, WIDTH * a) * phi * item(decay, a)
        put(S, WIDTH * a, row)
        explained += row
    f, u = load(S, WIDTH * MEAN) * phi, load(c, 0) - explained
    forecast, variance = total(f), max(total(u), c[NOISE])
    put(S, WIDTH * MEAN, f)
    if residual != residual:
        # Recent calm says little about a long gap, and relations drift after the fit.
        volatility, far = recent[VOLATILITY], min(age / tuning.STREAM_LONG_GAP, 1.0)
        near = tuning.STREAM_CALM + (1 - tuning.STREAM_CALM) * volatility
        drift = tuning.DRIFT_MARGIN * recent[MOVED] / recent[ELAPSED] * age
        variance *= (1 - far) * near + far * (1 + volatility)
        return forecast, variance + drift**2 + recent[UNFOLLOWED] ** 2 / 3 + borrowed, drift
    error, keep = residual - forecast, 1 - 1 / tuning.DRIFT_MEMORY
    square = error * error / (variance + borrowed)
    surprise = error if square > tuning.SHIFT else 0.0
    q = max(surprise * recent[SURPRISE], 0.0)
    square = min(square, tuning.STREAM_OUTLIER * recent[VOLATILITY])
    recent[VOLATILITY] += tuning.STREAM_GAIN * (square - recent[VOLATILITY])
    recent[MOVED] = keep * recent[MOVED] + (error if q > 0 else 0.0)
    recent[ELAPSED] = keep * recent[ELAPSED] + min(age, tuning.DRIFT_MEMORY)
    recent[SURPRISE] = 0.0 if q > 0 else surprise
    recent[UNFOLLOWED] = recent[SURPRISE] * c[NOISE] / variance
    if q > 0:
        S[OFFSET, OFFSET] -= q
        u, variance = load(c, 0), variance + q
        for a in range(WIDTH):
            u -= load(S, WIDTH * a)
    gain = u * (1 / variance)
    put(S, WIDTH * MEAN, f + gain * error)
    for a in range(WIDTH):
        put(S, WIDTH * a, load(S, WIDTH * a) + gain * lane_of(u, a))
    return forecast, variance, 0.0


@kernel()
def track_row(track: Track, row: Floats, t: float, out: Floats) -> None:
    """Take in a row at time t, and write each gap's value and bounds to out (3, sensors)."""
    s = track.sensors
    clock = track.clock
    F = track.features
    season = track.season
    decay = track.decay
    for a in range(len(track.scales)):
        decay[a] = np.exp((clock[NOW] - t) / track.scales[a])
    decay[STATES], clock[NOW] = 0.0, t
    season[1] = clock[TREND] * min(2 * t / clock[SPAN] - 1, tuning.TREND_LIMIT)
    for k in range(len(track.waves)):
        angle = track.waves[k, 0] * t + track.waves[k, 2]
        season[2 + 2 * k] = track.waves[k, 1] * np.sin(angle)
        season[3 + 2 * k] = track.waves[k, 1] * np.cos(angle)
    for j in range(len(row)):
        s[VALUE, j], s[VARIANCE, j] = row[j] if row[j] == row[j] else s[LAST, j], 0.0
    for stage in range(STAGES):
        model, means = min(stage, 1), track.means[stage]
        inputs, B = track.inputs[model], track.response[model]
        for j in range(len(row)):
            x = s[VALUE, j]
            # A stream has no leading mean, so that place holds the input's standard error.
            F[j, LEVEL], F[j, BEND], F[j, LEADING] = x, bend(x), np.sqrt(s[VARIANCE, j])
            for b in range(3):
                F[j, TRAILING + b] = decay[WIDTH + b] * (means[j, b] - x)
                means[j, b] = x + F[j, TRAILING + b]
        for j in range(len(row)):
            predicted, borrowed, age = 0.0, 0.0, t - s[LAST_AT, j]
            for k in range(len(season)):
                predicted += track.coefficients[model, j, k] * season[k]
            for k in range(track.sizes[model, j]):
                other = item(inputs, (j, k))
                for feature in range(LEADING):
                    predicted += item(B, (j, k, feature)) * item(F, (other, feature))
                borrowed += abs(item(B, (j, k, LEVEL))) * item(F, (other, LEADING))
            S, c = track.filters[stage, j], track.process[model, j]
            value, variance, drift = _filter_step(S, c, decay, row[j] - predicted, borrowed**2, age)
            if row[j] == row[j]:
                continue
            value += predicted
            if stage == 0:
                pull = tuning.HOLD * (s[LAST, j] - value) / (1 + age / tuning.HOLD_STEPS)
                value += np.sign(pull) * min(abs(pull), clock[MOST_PULL] * np.sqrt(variance))
                s[HISTORY_VALUE, j], s[HISTORY_VARIANCE, j] = value, variance
            else:
                trust = 1 / (1 + (variance / s[HISTORY_VARIANCE, j]) ** 2)
                value += (1 - trust) * (s[HISTORY_VALUE, j] - value)
                variance += (1 - trust) * (s[HISTORY_VARIANCE, j] + drift**2 - variance)
            s[VALUE, j], s[VARIANCE, j] = value, variance
    for j in range(len(row)):
        value = s[VALUE, j]
        if row[j] == row[j]:
            s[LAST, j], s[LAST_AT, j] = value, t
            s[LOW, j], s[HIGH, j] = min(s[LOW, j], value), max(s[HIGH, j], value)
        else:
            beyond = tuning.BEYOND * max(max(value - s[HIGH, j], s[LOW, j] - value), 0.0)
            margin = clock[QUANTILE] * np.sqrt(s[VARIANCE, j] + beyond**2)
            out[0, j], out[1, j], out[2, j] = value, value - margin, value + margin
