"""LS-SVM along a profile, a window of readings at a time: held-out scores, and fills.

The kernel vanishes a few widths away, so a window stands for the whole profile and cost is linear.
A point is its position over σ, then its weighted rock-layer attributes.
"""

from typing import Annotated, NamedTuple

import numpy as np

from fastimpute.kernels.linear.cholesky import forward
from fastimpute.kernels.policy import Floats, Ints, helper, integer, kernel
from fastimpute.kernels.simd.padding import scratch
from fastimpute.kernels.svm.gaussian import fill_gaussian
from fastimpute.kernels.svm.lssvm import factorise
from fastimpute.kernels.svm.spectrum import ALPHA, BLOCK, ONES, invert, project

WINDOW = 128
# Scores: squared errors with one reading, then a block, hidden; each over its variance; the
# size of the signal; and minus twice the log likelihood.
SINGLE, BLOCKS, SINGLE_RATIO, BLOCKS_RATIO, SIGNAL, DEVIANCE = range(6)
_BATCH = 64
_POOLED_READINGS = 16  # how strongly a window's signal size is drawn toward the profile's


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
    stride: Annotated[int, "1 <= . <= 1099511627776"]


@helper(inline=True)
def local_signal(own: float, freedom: int, pooled: float) -> float:
    return (freedom * own + _POOLED_READINGS * pooled) / (freedom + _POOLED_READINGS)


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
def score_windows(
    profile: Profile,
    rows: Ints,
    readings: Floats,
    usable: Floats,
    sigma: float,
    layer_weight: float,
    gammas: Floats,
    out: Floats,
) -> None:
    """Write scores (columns, gammas, 6, windows) for `readings` (columns, windows, n) at `rows`.

    `usable` (2, windows, n) weighs each hidden reading, and each hidden block by its first.
    """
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
        signal = local_signal(signal / max(n - 1, 1), n - 1, pooled)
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
