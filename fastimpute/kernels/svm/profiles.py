"""An LS-SVM along a profile, on a window of readings at a time: its tuning, and its fills.

The kernel vanishes a few widths away, so a window stands for the whole profile and the cost is
linear. A point is its position over σ, then its weighted rock-layer attributes. Tuning hides
readings in closed form, and doubles or halves σ² from a start until the error stops falling.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.matrices import forward
from fastimpute.kernels.policy import Bools, Floats, Ints, helper, integer, kernel
from fastimpute.kernels.simd import scratch
from fastimpute.kernels.svm.gaussian import ALPHA, BLOCK, ONES, fill_gaussian, invert, project
from fastimpute.kernels.svm.lssvm import factorise

WINDOW = 128
# Scores: squared errors with one reading, then a block, hidden; each over its variance; the
# size of the signal; and minus twice the log likelihood.
SINGLE, BLOCKS, SINGLE_RATIO, BLOCKS_RATIO, SIGNAL, DEVIANCE = range(6)
_BATCH = 64
_POOLED_READINGS = 16  # how strongly a window's signal size is drawn toward the profile's
START_SIGMA2 = 0.1
GAMMAS = 10.0 ** np.arange(-1, 7.1, 2 / 3)  # includes the published start of 10
REACH = 16  # place k stands for k - REACH doublings of the starting σ²
DOUBLINGS = 2.0 ** np.arange(-REACH, REACH + 1)
_PLATEAU = 0.999  # a smaller gain would make ties depend on rounding
_SPAN_TOLERANCE = 2.51  # a trial that takes in a longer real gap belongs to another class
_FEW_TRIALS = 4  # per reading hidden at once: the best setting's error is biased low


class Profile(NamedTuple):
    """Positions (rows,) and standardised rock-layer attributes (rows, attributes)."""

    at: Floats
    layers: Floats


class Setting(NamedTuple):
    """σ in the unit of the positions, γ, the weight of the layers, and every how many readings
    one is used."""

    sigma: float
    gamma: float
    layer_weight: float
    stride: int


class Trials(NamedTuple):
    """Windows of `rows` (windows, n) with their `readings` (columns, windows, n), and the settings
    to try. `usable` (2, windows, n) weighs each hidden reading, and each hidden block by its first.

    `scores` (layer weights, sigmas, columns, gammas, 6, windows) keeps what is `known`
    (layer weights, sigmas), which all the columns share.
    """

    profile: Profile
    rows: Ints
    readings: Floats
    usable: Floats
    gammas: Floats
    layer_weights: Floats
    scores: Floats
    known: Bools


@helper(inline=True)
def _local_signal(local: float, freedom: int, pooled: float) -> float:
    return (freedom * local + _POOLED_READINGS * pooled) / (freedom + _POOLED_READINGS)


@helper()
def _points(profile: Profile, rows: Ints, origin: int, sigma: float, layer_weight: float) -> Floats:
    points = np.empty((len(rows), 1 + profile.layers.shape[1]))
    for i in range(len(rows)):
        points[i, 0] = (profile.at[rows[i]] - profile.at[origin]) / sigma
        for k in range(profile.layers.shape[1]):
            points[i, 1 + k] = profile.layers[rows[i], k] * layer_weight
    return points


@helper()
def _block_errors(C: Floats, n: int, usable: Floats) -> tuple[float, float]:
    """Hide each run of four readings: e = C_BB⁻¹ α_B and its variances, through C_BB = L D Lᵀ."""
    squares = ratios = 0.0
    for i in range(n - BLOCK + 1):
        w0 = 1.0 / C[0, i]
        l10, l20, l30 = C[1, i] * w0, C[2, i] * w0, C[3, i] * w0
        w1 = 1.0 / (C[0, i + 1] - l10 * C[1, i])
        m21, m31 = C[1, i + 1] - l20 * C[1, i], C[2, i + 1] - l30 * C[1, i]
        l21, l31 = m21 * w1, m31 * w1
        w2 = 1.0 / (C[0, i + 2] - l20 * C[2, i] - l21 * m21)
        m32 = C[1, i + 2] - l30 * C[2, i] - l31 * m21
        l32 = m32 * w2
        w3 = 1.0 / (C[0, i + 3] - l30 * C[3, i] - l31 * m31 - l32 * m32)
        a0 = C[ALPHA, i]
        a1 = C[ALPHA, i + 1] - l10 * a0
        a2 = C[ALPHA, i + 2] - l20 * a0 - l21 * a1
        e3 = (C[ALPHA, i + 3] - l30 * a0 - l31 * a1 - l32 * a2) * w3
        e2 = a2 * w2 - l32 * e3
        e1 = a1 * w1 - l21 * e2 - l31 * e3
        e0 = a0 * w0 - l10 * e1 - l20 * e2 - l30 * e3
        n20, n31 = l21 * l10 - l20, l32 * l21 - l31
        v0 = w0 + l10**2 * w1 + n20**2 * w2 + (l31 * l10 - l30 - l32 * n20) ** 2 * w3
        v1, v2 = w1 + l21**2 * w2 + n31**2 * w3, w2 + l32**2 * w3
        squares += usable[i] * (e0**2 + e1**2 + e2**2 + e3**2)
        ratios += usable[i] * (e0**2 / v0 + e1**2 / v1 + e2**2 / v2 + e3**2 / w3)
    return squares / BLOCK, ratios / BLOCK


@kernel()
def score_windows(trials: Trials, sigma: float, layer_weight: float, out: Floats) -> None:
    """Write the scores (columns, gammas, 6, windows) of one width and layer weight."""
    profile, rows, readings, usable, gammas = trials[:5]
    n = rows.shape[1]
    C = scratch(ONES + 2, n)
    for w in range(len(rows)):
        spectrum = factorise(_points(profile, rows[w], rows[w, 0], sigma, layer_weight), 1.0)
        for c in range(len(readings)):
            y = readings[c, w]
            projected = project(spectrum, y)
            for g in range(len(gammas)):
                fit, log_det = invert(spectrum, projected, y, 1.0 / gammas[g], C)
                squares = ratios = 0.0
                for i in range(n):
                    error = C[ALPHA, i] / C[0, i]
                    squares += usable[0, w, i] * error * error
                    ratios += usable[0, w, i] * error * C[ALPHA, i]
                out[c, g, SINGLE, w], out[c, g, SINGLE_RATIO, w] = squares, ratios
                out[c, g, BLOCKS, w], out[c, g, BLOCKS_RATIO, w] = _block_errors(C, n, usable[1, w])
                out[c, g, SIGNAL, w] = signal = max(fit, 0.0) / (n - 1)
                out[c, g, DEVIANCE, w] = (n - 1) * np.log(signal + 1e-20) + log_det


@helper()
def _window(read: Ints, following: int, stride: int) -> Ints:
    """The readings for the gap before `read[following]`. Thinned ones start at the gap's ends."""
    if stride == 1:  # nearby gaps share a window
        start = following // (WINDOW // 2) * (WINDOW // 2) - WINDOW // 4
        start = max(min(start, len(read) - WINDOW), 0)
        return read[start : start + WINDOW]
    before = min((following + stride - 1) // stride, WINDOW // 4)
    after = min((len(read) - following + stride - 1) // stride, WINDOW // 4)
    rows = np.empty(before + after, np.int64)
    for k in range(before):
        rows[before - 1 - k] = read[following - 1 - k * stride]
    for k in range(after):
        rows[before + k] = read[following + k * stride]
    return rows


@kernel()
def fill_profile(
    profile: Profile,
    y: Floats,
    read: Ints,
    gaps: Ints,
    after: Ints,
    setting: Setting,
    pooled: float,
    out: Floats,
) -> None:
    """Predict the sorted rows `gaps`, each of which lies before the reading `read[after]`.

    y (2, rows) holds the readings and a denoised copy. `out` (3, gaps) takes the prediction from
    each, and the first one's variance, for a signal of the size that the window and `pooled` show.
    """
    ridge, k = 1.0 / setting.gamma, 0
    size = integer(WINDOW)
    U, B = scratch(size, size + 3), scratch(size, integer(_BATCH))
    while k < len(gaps):
        rows = _window(read, after[k], setting.stride)
        stop = k + 1
        while stop < len(gaps):
            if after[stop] != after[stop - 1]:
                other = _window(read, after[stop], setting.stride)
                if setting.stride > 1 or other[0] != rows[0]:
                    break
            stop += 1
        n, offset = len(rows), y[0, rows[0]]
        points = _points(profile, rows, rows[0], setting.sigma, setting.layer_weight)
        fill_gaussian(points, points, 0.5, U)
        for i in range(n):
            U[i, i], U[i, n] = 1.0 + ridge, 1.0
            U[i, n + 1], U[i, n + 2] = y[0, rows[i]] - offset, y[1, rows[i]] - offset
        if not forward(U, n, U, n + 3, np.bool_(True)):
            U.fill(np.nan)
        weight = bias = smooth_bias = signal = 0.0
        for i in range(n):
            weight, bias = weight + U[i, n] ** 2, bias + U[i, n] * U[i, n + 1]
            smooth_bias += U[i, n] * U[i, n + 2]
        bias, smooth_bias = bias / weight, smooth_bias / weight
        for i in range(n):
            U[i, n + 1] -= bias * U[i, n]
            U[i, n + 2] -= smooth_bias * U[i, n]
            signal += U[i, n + 1] ** 2
        signal = _local_signal(signal / max(n - 1, 1), n - 1, pooled)
        for start in range(k, stop, _BATCH):
            batch = gaps[start : min(start + _BATCH, stop)]
            wanted = _points(profile, batch, rows[0], setting.sigma, setting.layer_weight)
            B.fill(0.0)
            fill_gaussian(points, wanted, 0.5, B)
            forward(U, n, B, len(batch), np.bool_(False))
            for b in range(len(batch)):
                value, smooth, explained, unexplained = bias, smooth_bias, 0.0, 1.0
                for i in range(n):
                    value, smooth = value + B[i, b] * U[i, n + 1], smooth + B[i, b] * U[i, n + 2]
                    explained += B[i, b] ** 2
                    unexplained -= B[i, b] * U[i, n]
                variance = max(1.0 - explained, 0.0) + ridge + unexplained**2 / weight
                out[0, start + b], out[1, start + b] = value + offset, smooth + offset
                out[2, start + b] = signal * variance
        k = stop


@kernel()
def walk(errors: Floats, start: int) -> int:
    """Walk down `errors` by long and then short steps, to a place that is lowest.

    The walk ends early at a place whose error is still NaN. Score it, and call again.
    """
    place = start
    for step in range(2, 0, -1):
        for direction in range(-step, 2 * step, 2 * step):
            while 0 <= place + direction < len(errors) and not np.isnan(errors[place]):
                if np.isnan(errors[place + direction]):
                    return place + direction
                if not errors[place + direction] < _PLATEAU * errors[place]:
                    break
                place += direction
            if place != start:
                break
        start = place
    return place


@kernel()
def lay_windows(values: Floats, read: Ints, stride: int, spacing: float, trials: Trials) -> float:
    """Spread windows of every `stride`-th reading over the profile. Returns the starting σ²."""
    (at, _), rows, readings, usable = trials[:4]
    (count, n), least_variance = rows.shape, np.inf
    for w in range(count):
        first = w * (len(read) - 1 - (n - 1) * stride) // max(count - 1, 1)
        total = squares = 0.0
        for i in range(n):
            rows[w, i] = row = read[first + i * stride]
            for c in range(len(readings)):
                readings[c, w, i] = values[row, c] - values[read[first], c]
            place = at[row] - at[read[first]]
            total, squares = total + place, squares + place * place
        least_variance = min(least_variance, squares / n - (total / n) ** 2)
    for kind in range(2):
        length, shortest, trials_left = BLOCK if kind else 1, np.inf, 0.0
        for w in range(count):
            for i in range(1, n - length):
                usable[kind, w, i] = at[rows[w, i + length]] - at[rows[w, i - 1]]
                shortest = min(shortest, usable[kind, w, i])
        longest = max(_SPAN_TOLERANCE * (length + 1) * stride * spacing, shortest)
        for w in range(count):
            for i in range(1, n - length):
                trials_left += usable[kind, w, i] <= longest
        for w in range(count):
            for i in range(1, n - length):
                usable[kind, w, i] = (usable[kind, w, i] <= longest) / trials_left
    return START_SIGMA2 * least_variance


@helper()
def _best_gamma(
    trials: Trials, sigmas: Floats, column: int, score: int, weight: int, place: int
) -> tuple[float, int]:
    """The lowest error at one width and layer weight, and the γ that gives it."""
    scores = trials.scores[weight, place]
    if not trials.known[weight, place]:
        score_windows(trials, sigmas[place], trials.layer_weights[weight], scores)
        trials.known[weight, place] = True
    least, best = np.inf, 0
    for g in range(len(trials.gammas)):
        total = 0.0
        for w in range(len(trials.rows)):
            total += scores[column, g, score, w]
        if total < least:
            least, best = total, g
    return np.exp(least / trials.rows.size) if score == DEVIANCE else least, best


@helper()
def _error_of_line(trials: Trials, column: int) -> float:
    """The mean squared error of linear interpolation on the hidden blocks."""
    at, squares = trials.profile.at, 0.0
    rows, y = trials.rows, trials.readings[column]
    for w in range(len(rows)):
        for i in range(1, rows.shape[1] - BLOCK):
            start, first = at[rows[w, i - 1]], y[w, i - 1]
            slope = (y[w, i + BLOCK] - first) / (at[rows[w, i + BLOCK]] - start)
            for k in range(i, i + BLOCK):
                error = y[w, k] - first - slope * (at[rows[w, k]] - start)
                squares += trials.usable[1, w, i] * error * error
    return squares / BLOCK


@kernel()
def tune_column(
    trials: Trials, sigmas: Floats, column: int, kind: int, score: int, place: int
) -> tuple[int, tuple[float, float, float], float, float, float, bool]:
    """Walk from `place` to the lowest `score`, for single readings (`kind` 0) or blocks (1).

    Returns the place; σ, γ and the layer weight; the size of the signal, the calibration of the
    variance, the error, and whether that beats a line's.
    """
    errors, weight, best = np.empty(len(sigmas)), integer(0), 0
    for turn in range(2):  # the width without layers, then their weight, then the width again
        start = place
        errors.fill(np.nan)
        while np.isnan(errors[place]):
            errors[place] = _best_gamma(trials, sigmas, column, score, weight, place)[0]
            place = walk(errors, start)
        least, best = _best_gamma(trials, sigmas, column, score, weight, place)
        for other in range(1, 1 if turn else len(trials.layer_weights)):
            error = _best_gamma(trials, sigmas, column, score, other, place)[0]
            if error < least:
                least, weight = error, other
        if weight == 0:
            break
    scores = trials.scores[weight, place, column, best]
    (count, n), signal, calibration, error = trials.rows.shape, 1e-20, 0.0, 0.0
    for w in range(count):
        signal, error = signal + scores[SIGNAL, w] / count, error + scores[kind, w]
    for w in range(count):
        local = _local_signal(scores[SIGNAL, w], n - 1, signal)
        calibration += scores[SINGLE_RATIO + kind, w] / local
    caution = 1 + _FEW_TRIALS * (BLOCK if kind else 1) / trials.rows.size
    beats_line = caution * error < _error_of_line(trials, column)
    setting = sigmas[place], trials.gammas[best], trials.layer_weights[weight]
    return place, setting, signal, caution * calibration, np.sqrt(error), beats_line
