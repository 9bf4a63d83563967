"""Fit the covariance of `process` to how rough a series is at each scale."""

import numpy as np

from fastimpute.kernels.policy import Floats, kernel
from fastimpute.kernels.series.process import NOISE, STATES, WIDTH
from fastimpute.kernels.series.tuning import MIXTURE_UPDATES, NOISE_FLOOR, OUTLIER, TRIPLES
from fastimpute.kernels.simd.lanes import item, load, put, splat, total

MOST_SCALES = 40


@kernel()
def bridge_errors(t: Floats, y: Floats, work: Floats, out: Floats) -> int:
    """Write rows of (lag, mean squared error, weight) of a line between readings ±1, 2, 4… away.

    The last row, with an infinite lag, holds the mean square of the readings. Returns the number
    of rows. `work` is (4, len(y) + 1).
    """
    at, readings, squares, closeness = work[0], work[1], work[2], work[3]
    m, energy = 0, 0.0
    for i in range(len(y)):
        put(at, m, t[i])
        put(readings, m, y[i])
        m += y[i] == y[i]
        energy += y[i] * y[i] if y[i] == y[i] else 0.0
    scale, h = 0, 1
    while 2 * h < m:
        stride = max(1 + (h - 1) // 2, m // TRIPLES)
        count, usual = (m - 2 * h + stride - 1) // stride, 0.0
        for k in range(count):
            i = h + k * stride
            back, ahead = item(at, i) - item(at, i - h), item(at, i + h) - item(at, i)
            line = ahead * item(readings, i - h) + back * item(readings, i + h)
            inverse = 1 / (back * ahead * (back + ahead))
            squares[k] = (item(readings, i) - line * back * ahead * inverse) ** 2
            closeness[k] = (back + ahead) ** 2 * inverse
            usual += closeness[k]
        # Triples that straddle a long gap belong to another scale.
        least, mean, kept, near = 0.5 * usual / count, np.inf, 0.0, 0.0
        for _ in range(4):
            limit, mean, kept, near = OUTLIER * mean, 0.0, 0.0, 0.0
            for k in range(count):
                use = 1.0 if closeness[k] > least else 0.0
                mean += use * (squares[k] if squares[k] < limit else limit)
                near += use * closeness[k]
                kept += use
            mean /= kept
        out[scale, 0], out[scale, 1], out[scale, 2] = 2 * kept / near, mean + 1e-14, m / h
        scale, h = scale + 1, 2 * h
    out[scale, 0], out[scale, 1], out[scale, 2] = np.inf, energy / m + 1e-14, 2.0
    return scale + 1


def components(tau: Floats) -> Floats:
    """Valid covariances as rows of c: rough at each scale, noise, and smooth between two scales."""
    C, pairs, width = np.zeros((2 * STATES, WIDTH)), np.arange(STATES - 1), np.diff(tau)
    C[: NOISE + 1] = np.eye(NOISE + 1, WIDTH)
    C[NOISE + 1 + pairs, pairs], C[NOISE + 1 + pairs, pairs + 1] = (
        -tau[:-1] / width,
        tau[1:] / width,
    )
    return C


@kernel()
def fit_mixture(errors: Floats, tau: Floats, C: Floats, c: Floats) -> None:
    """The mixture c = wᵀC, w ≥ 0, whose bridge errors A w best match `errors`.

    Multiplicative updates maximise a Gamma likelihood, so each scale counts by its relative error.
    """
    scales, K = len(errors), len(C)
    A = np.zeros((scales + 1, 2 * WIDTH))
    w = A[scales]
    for s in range(scales):
        for a in range(NOISE + 1):
            q = np.exp(-errors[s, 0] / tau[a]) if a < STATES else 0.0
            expected = 1.5 - 2 * q + 0.5 * q * q if s < scales - 1 else 1.0
            for k in range(K):
                A[s, k] += C[k, a] * expected
        for k in range(K):
            start = errors[s, 1] / (3 * A[s, k])
            w[k] = start if s == 0 or start < w[k] else w[k]
    w0, w1 = load(w, 0), load(w, WIDTH)
    for _ in range(MIXTURE_UPDATES):
        pull0 = pull1 = splat(0.0)
        mass0 = mass1 = splat(1e-300)
        for s in range(scales):
            a0, a1 = load(A, (s, 0)), load(A, (s, WIDTH))
            inverse = 1 / total(a0 * w0 + a1 * w1)
            weight = item(errors, (s, 2)) * inverse
            ratio = weight * item(errors, (s, 1)) * inverse
            mass0, mass1 = mass0 + a0 * weight, mass1 + a1 * weight
            pull0, pull1 = pull0 + a0 * ratio, pull1 + a1 * ratio
        w0, w1 = w0 * pull0 / mass0, w1 * pull1 / mass1
    put(w, 0, w0)
    put(w, WIDTH, w1)
    mixed = splat(0.0)
    for k in range(K):
        mixed += load(C, (k, 0)) * w[k]
    put(c, 0, mixed)
    c[NOISE] += 1e-10 * total(w0 + w1) + NOISE_FLOOR * errors[0, 1]
