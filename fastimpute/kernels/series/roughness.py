"""Fit the covariance of `process` to how rough a series is at each scale."""

import numpy as np

from fastimpute.kernels.policy import Floats, kernel
from fastimpute.kernels.series.process import STATES, WIDTH

_TRIPLES = 4096  # per scale
_OUTLIER = 25.0  # squared errors count up to this many times their mean
_MOST_SCALES = 40


@kernel()
def _bridge_errors(t: Floats, y: Floats, work: Floats, out: Floats) -> int:
    at, readings, squares, closeness = work[0], work[1], work[2], work[3]
    m, total = 0, 0.0
    for i in range(len(y)):
        at[m], readings[m] = t[i], y[i]
        m += y[i] == y[i]
        total += y[i] * y[i] if y[i] == y[i] else 0.0
    scale, h = 0, 1
    while 2 * h < m:
        count, usual = 0, 0.0
        for i in range(h, m - h, max(1 + (h - 1) // 2, m // _TRIPLES)):
            a, b = 1 / (at[i] - at[i - h]), 1 / (at[i + h] - at[i])
            error = readings[i] - (a * readings[i - h] + b * readings[i + h]) / (a + b)
            squares[count], closeness[count] = error * error, a + b
            usual += a + b
            count += 1
        # Triples that straddle a long gap belong to another scale.
        least, mean, kept, near = 0.5 * usual / count, np.inf, 0.0, 0.0
        for _ in range(4):
            limit, mean, kept, near = _OUTLIER * mean, 0.0, 0.0, 0.0
            for i in range(count):
                use = 1.0 if closeness[i] > least else 0.0
                mean += use * (squares[i] if squares[i] < limit else limit)
                near += use * closeness[i]
                kept += use
            mean /= kept
        out[scale, 0], out[scale, 1], out[scale, 2] = 2 * kept / near, mean + 1e-14, m / h
        scale, h = scale + 1, 2 * h
    out[scale, 0], out[scale, 1], out[scale, 2] = np.inf, total / m + 1e-14, 2.0
    return scale + 1


def bridge_errors(t: Floats, y: Floats) -> Floats:
    """Rows of (lag, mean squared error, weight) of a line drawn between readings ±1, 2, 4… away.

    The last row, with an infinite lag, holds the mean square of the readings.
    """
    out = np.empty((_MOST_SCALES, 3))
    return out[: _bridge_errors(t, y, np.empty((4, len(y) + 1)), out)]


def components(tau: Floats) -> Floats:
    """Valid covariances as rows of c: rough at each scale, smooth between two scales, and noise."""
    smooth = np.zeros((STATES - 1, STATES + 1))
    pairs, width = np.arange(STATES - 1), np.diff(tau)
    smooth[pairs, pairs], smooth[pairs, pairs + 1] = -tau[:-1] / width, tau[1:] / width
    return np.vstack([np.eye(STATES + 1), smooth])


@kernel()
def _fit_mixture(errors: Floats, tau: Floats, C: Floats, A: Floats, c: Floats) -> None:
    scales, K = len(errors), len(C)
    w, pull, mass = A[scales], A[scales + 1], A[scales + 2]
    for s in range(scales):
        for a in range(STATES + 1):
            q = np.exp(-errors[s, 0] / tau[a]) if a < STATES else 0.0
            expected = 1.5 - 2 * q + 0.5 * q * q if s < scales - 1 else 1.0
            for k in range(K):
                A[s, k] += C[k, a] * expected
        for k in range(K):
            start = errors[s, 1] / (3 * A[s, k])
            w[k] = start if s == 0 or start < w[k] else w[k]
    for _ in range(100):
        for s in range(scales):
            model = 0.0
            for k in range(K):
                model += A[s, k] * w[k]
            weight, ratio = errors[s, 2] / model, errors[s, 1] / model
            for k in range(K):
                mass[k] += weight * A[s, k]
                pull[k] += weight * A[s, k] * ratio
        for k in range(K):
            w[k] *= pull[k] / mass[k]
            pull[k] = mass[k] = 0.0
    for k in range(K):
        c[STATES] += 1e-10 * w[k]
        for a in range(STATES + 1):
            c[a] += w[k] * C[k, a]
    c[STATES] += 1e-3 * errors[0, 1]


def fit_process(t: Floats, y: Floats, tau: Floats, C: Floats) -> Floats:
    """The mixture c = wᵀC, w ≥ 0, whose bridge errors A w best match those of the series.

    Multiplicative updates maximise a Gamma likelihood, so each scale counts by its relative
    error. A little noise is added, which keeps the filter well conditioned.
    """
    errors, c = bridge_errors(t, y), np.zeros(WIDTH)
    _fit_mixture(errors, tau, C, np.zeros((len(errors) + 3, len(C))), c)
    return c
