"""One live row through the causal half of the default method.

Three stages forecast every sensor: its own regression, then twice the wide one, whose lost inputs
come from the stage before. No stage feeds an earlier one, so errors cannot grow in a blackout.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, helper, kernel
from fastimpute.kernels.series.process import STATES
from fastimpute.kernels.series.responses import BEND, LEADING, LEVEL, TRAILING, bend

STAGES = 3
# Rows of `Track.sensors`: first what the fit found, then the running state.
CENTER, SCALE, LIMIT, FLOOR, CEILING, LOW, HIGH = range(7)
LAST, LAST_AT, SHIFT, SUSPECT, READING, JUMP, OWN_VALUE, OWN_VARIANCE = range(7, 15)
# Entries of `Track.clock`.
NOW, SPAN, TREND, MARGIN = range(4)
TREND_LIMIT = 3.0  # the trend levels off one length of the record past either end
BEYOND = 0.25  # the share of its distance outside all readings that a fill may be off by
WITNESS_SHARE = 0.3  # a witness confirms a jump with this share of its own limit
_RECENT = 0.03  # the weight of each new error in a stage's volatility


class Track(NamedTuple):
    """The fitted regressions, as [own, wide][sensor], and the running state, as [stage][sensor].

    `scales` are those of the process and of the trailing means. `waves` has rows of (frequency,
    height, phase). `inputs` are padded with -1. `state` holds the explained covariance of the
    Kalman filter, with the state's mean as a last row. `guess` is (value, variance) per sensor.
    """

    clock: Floats
    scales: Floats
    waves: Floats
    sensors: Floats
    witnesses: Ints
    season_weights: Floats
    inputs: Ints
    response: Floats
    process: Floats
    means: Floats
    state: Floats
    volatility: Floats
    guess: Floats
    features: Floats
    season: Floats
    decay: Floats


@helper()
def _screen(s: Floats, witnesses: Ints, row: Floats, t: float) -> None:
    """Set each sensor's READING, without lone spikes and less the steps so far."""
    for j in range(len(row)):
        s[READING, j] = (row[j] - s[CENTER, j]) / s[SCALE, j] - s[SHIFT, j]
        s[JUMP, j] = abs(s[READING, j] - s[LAST, j]) * s[SCALE, j] / s[LIMIT, j]
    for j in range(len(row)):
        votes = 0
        for k in range(witnesses.shape[1]):
            jump = s[JUMP, witnesses[j, k]]
            votes += (jump > WITNESS_SHARE) - (jump <= WITNESS_SHARE)
        # With no later rows to look at, a jump must be twice as large to be set aside.
        age = 1.0 if s[SUSPECT, j] else max(t - s[LAST_AT, j], 1.0)
        lone = votes <= 0 and s[JUMP, j] > 2 * np.sqrt(age)
        if lone and not s[SUSPECT, j]:
            s[SUSPECT, j], s[READING, j] = s[READING, j] - s[LAST, j], np.nan
        elif row[j] == row[j]:
            if lone:  # for the second time, so it is a step
                s[SHIFT, j] += s[READING, j] - s[LAST, j]
                s[READING, j] = s[LAST, j]
            s[SUSPECT, j] = 0


@helper()
def _filter_step(S: Floats, c: Floats, phi: Floats, residual: float) -> tuple[float, float]:
    """Forecast the residual and its variance, then take it in unless it is NaN."""
    u, forecast, variance = S[STATES + 1], 0.0, c[STATES]
    for a in range(STATES):
        explained = 0.0
        for b in range(STATES):
            S[a, b] *= phi[a] * phi[b]
            explained += S[a, b]
        u[a] = c[a] - explained
        S[STATES, a] *= phi[a]
        forecast, variance = forecast + S[STATES, a], variance + u[a]
    variance = variance if variance > c[STATES] else c[STATES]
    if residual == residual:
        for a in range(STATES):
            gain = u[a] / variance
            S[STATES, a] += gain * (residual - forecast)
            for b in range(STATES):
                S[a, b] += gain * u[b]
    return forecast, variance


@helper()
def _run_stage(track: Track, stage: int, t: float) -> None:
    """Improve the guess of each lost sensor, and let the others update their filters."""
    s, F, guess, means = track.sensors, track.features, track.guess, track.means[stage]
    model = min(stage, 1)
    weights, inputs, B = track.season_weights[model], track.inputs[model], track.response[model]
    for j in range(len(F)):
        x = guess[j, 0]
        F[j, LEVEL], F[j, BEND], F[j, LEADING] = x, bend(x), guess[j, 1]
        for b in range(3):
            F[j, TRAILING + b] = track.decay[STATES + b] * (means[j, b] - x)
            means[j, b] = x + F[j, TRAILING + b]
    for j in range(len(F)):
        predicted = borrowed = 0.0
        for k in range(len(track.season)):
            predicted += weights[j, k] * track.season[k]
        for k in range(inputs.shape[1]):
            other = inputs[j, k]
            if other < 0:
                break
            for feature in range(LEADING):
                predicted += B[j, k, feature] * F[other, feature]
            # A stream has no leading mean, so that place holds the input's variance.
            borrowed += abs(B[j, k, LEVEL]) * np.sqrt(F[other, LEADING]) if F[other, LEADING] else 0
        residual, volatility = s[READING, j] - predicted, track.volatility[stage, j]
        forecast, variance = _filter_step(
            track.state[stage, j], track.process[model, j], track.decay, residual
        )
        if residual == residual:
            surprise = (residual - forecast) ** 2 / (variance + borrowed**2)
            track.volatility[stage, j] += _RECENT * (min(surprise, 50 * volatility) - volatility)
            continue
        # Recent calm says little about a long gap, and relations drift after the fit.
        far = min((t - s[LAST_AT, j]) / 20, 1.0)
        variance *= (1 - far) * (0.3 + 0.7 * volatility) + far * (1 + volatility)
        value, variance = predicted + forecast, variance + borrowed**2
        if stage == 0:
            value += 0.3 * (s[LAST, j] - value) / (1 + (t - s[LAST_AT, j]) / 40)
            s[OWN_VALUE, j], s[OWN_VARIANCE, j] = value, variance
        else:
            trust = 1 / (1 + (variance / s[OWN_VARIANCE, j]) ** 2)
            value += (1 - trust) * (s[OWN_VALUE, j] - value)
            variance += (1 - trust) * (s[OWN_VARIANCE, j] - variance)
        guess[j, 0], guess[j, 1] = value, variance


@kernel()
def track_row(track: Track, row: Floats, t: float, out: Floats) -> None:
    """Take in a row at time t, and write each gap's value and bounds to out (3, sensors)."""
    s, clock, guess = track.sensors, track.clock, track.guess
    for a in range(len(track.scales)):
        track.decay[a] = np.exp((clock[NOW] - t) / track.scales[a])
    clock[NOW], track.season[1] = t, clock[TREND] * min(2 * t / clock[SPAN] - 1, TREND_LIMIT)
    for k in range(len(track.waves)):
        angle = track.waves[k, 0] * t + track.waves[k, 2]
        track.season[2 + 2 * k] = track.waves[k, 1] * np.sin(angle)
        track.season[3 + 2 * k] = track.waves[k, 1] * np.cos(angle)
    _screen(s, track.witnesses, row, t)
    for j in range(len(row)):
        read = s[READING, j] == s[READING, j]
        guess[j, 0], guess[j, 1] = s[READING, j] if read else s[LAST, j], 0.0
    for stage in range(STAGES):
        _run_stage(track, stage, t)
    for j in range(len(row)):
        if s[READING, j] == s[READING, j]:
            s[LAST, j], s[LAST_AT, j] = s[READING, j], t
            s[LOW, j], s[HIGH, j] = min(s[LOW, j], row[j]), max(s[HIGH, j], row[j])
            s[FLOOR, j] = -np.inf if row[j] < s[FLOOR, j] - 1e-9 else s[FLOOR, j]
            s[CEILING, j] = np.inf if row[j] > s[CEILING, j] + 1e-9 else s[CEILING, j]
        elif row[j] != row[j]:
            value = (guess[j, 0] + s[SHIFT, j]) * s[SCALE, j] + s[CENTER, j]
            value = max(min(value, s[CEILING, j]), s[FLOOR, j])
            beyond = BEYOND * max(max(value - s[HIGH, j], s[LOW, j] - value), 0.0)
            variance = (guess[j, 1] + s[SUSPECT, j] ** 2 / 3) * s[SCALE, j] ** 2
            margin = clock[MARGIN] * np.sqrt(variance + beyond**2)
            out[0, j], out[1, j] = value, max(value - margin, s[FLOOR, j])
            out[2, j] = min(value + margin, s[CEILING, j])
