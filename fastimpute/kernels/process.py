"""A Gaussian process along an axis, in linear time.

Its covariance is k(h) = Σ c[a] exp(-h / τ[a]) over `STATES` fixed time scales τ, plus white noise
of variance c[STATES]. A series has NaN for gaps, and `decay[i, a]` = exp(-(t[i] - t[i-1]) / τ[a]).
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, kernel

STATES = 6
_RECENT = 0.08  # the weight of each new innovation in the local volatility


class Filtered(NamedTuple):
    """Per row with a reading: the Kalman gain, the forecast's variance, and its error."""

    gain: Floats
    variance: Floats
    innovation: Floats


@kernel()
def _filter(
    decay: Floats, c: Floats, y: Floats, gain: Floats, V: Floats, z: Floats, work: Floats
) -> None:
    S, f, phi, u = work[:STATES], work[STATES], work[STATES + 1], work[STATES + 2]
    k0 = 0.0
    for a in range(STATES + 1):
        k0 += c[a]
    for i in range(len(y)):
        for a in range(STATES):
            phi[a] *= decay[i, a]
        if y[i] != y[i]:
            V[i] = z[i] = np.nan
            continue
        variance, error = k0, y[i]
        for a in range(STATES):
            explained = 0.0
            for b in range(STATES):
                S[a, b] *= phi[a] * phi[b]
                explained += S[a, b]
            u[a] = c[a] - explained
            variance -= explained
            f[a] *= phi[a]
            error -= f[a]
        variance = variance if variance > c[STATES] else c[STATES]
        V[i], z[i] = variance, error
        for a in range(STATES):
            g = u[a] / variance
            gain[i, a], phi[a] = g, 1.0
            f[a] += g * error
            for b in range(STATES):
                S[a, b] += g * u[b]


def kalman_filter(decay: Floats, c: Floats, y: Floats) -> Filtered:
    """Factor the covariance of the readings as L V Lᵀ, and solve L z = y.

    S is the part of the state's covariance that earlier readings explain, and f its mean.
    """
    filtered = Filtered(np.empty((len(y), STATES)), np.empty(len(y)), np.empty(len(y)))
    _filter(decay, c, y, *filtered, np.zeros((STATES + 3, STATES)))
    return filtered


@kernel()
def _smooth(
    decay: Floats, c: Floats, gain: Floats, V: Floats, z: Floats, work: Floats, out: Floats
) -> None:
    n, k = len(z), len(out)
    later, earlier, alpha = work[:STATES], work[STATES : 2 * STATES], work[2 * STATES :]
    for i in range(n - 1, -1, -1):
        x = 0.0
        if z[i] == z[i]:
            x = z[i] / V[i]
            for a in range(STATES):
                x -= gain[i, a] * later[a]
        else:
            k -= 1
            for a in range(STATES):
                out[k] += c[a] * later[a]
        alpha[i] = x
        for a in range(STATES):
            later[a] = (later[a] + x) * decay[i, a]
    for i in range(n):
        for a in range(STATES):
            earlier[a] = earlier[a] * decay[i, a] + alpha[i]
        if z[i] != z[i]:
            for a in range(STATES):
                out[k] += c[a] * earlier[a]
            k += 1


def smooth(decay: Floats, c: Floats, filtered: Filtered, gaps: int) -> Floats:
    """The mean of each gap given all readings: Σ k(t - t[i]) α[i], with α = K⁻¹ y."""
    out = np.zeros(gaps)
    _smooth(decay, c, *filtered, np.zeros(2 * STATES + len(decay)), out)
    return out


@kernel()
def _doubts(decay: Floats, c: Floats, V: Floats, z: Floats, phi: Floats, out: Floats) -> None:
    n, k = len(z), 0
    variance, volatility, surprise = out[0], out[1], out[2]
    k0 = 0.0
    for a in range(STATES + 1):
        k0 += c[a]
    recent = 1.0
    for i in range(n):
        if z[i] == z[i]:
            recent += _RECENT * (z[i] * z[i] / V[i] - recent)
            for a in range(STATES):
                phi[a] = 1.0
            continue
        ka = 0.0
        for a in range(STATES):
            phi[a] *= decay[i, a]
            ka += c[a] * phi[a]
        variance[k], volatility[k] = ka, recent
        k += 1
    recent, kab, gain, jump = 1.0, 0.0, 1.0, 1.0
    for a in range(STATES):
        phi[a] = 0.0
    for i in range(n - 1, -1, -1):
        if z[i] == z[i]:
            jump = z[i] * z[i] / V[i]
            recent += _RECENT * (jump - recent)
            continue
        if i + 1 < n and z[i + 1] == z[i + 1]:
            start, kab = i, 0.0
            while start >= 0 and z[start] != z[start]:
                start -= 1
            for a in range(STATES):
                across = 1.0 if start >= 0 else 0.0
                for row in range(start + 1, i + 2):
                    across *= decay[row, a]
                kab += c[a] * across
                phi[a] = 1.0
            gain = V[i + 1] / (k0 - kab * kab / k0)
        k -= 1
        ka, kb = variance[k], 0.0
        for a in range(STATES):
            phi[a] *= decay[i + 1, a] if i + 1 < n else 0.0
            kb += c[a] * phi[a]
        v = gain * (k0 - (ka + kb) ** 2 / (2 * (k0 + kab)) - (ka - kb) ** 2 / (2 * (k0 - kab)))
        variance[k] = v if v > c[STATES] else c[STATES]
        volatility[k], surprise[k] = 0.5 * (volatility[k] + recent), jump


def doubts(decay: Floats, c: Floats, filtered: Filtered, gaps: int) -> Floats:
    """Three rows with an entry per gap.

    The variance given the two nearest readings, times the share of it that the readings before
    them leave unexplained at the gap's end; the mean squared standardised innovation around the
    gap; and that of the reading which ends it.
    """
    out = np.empty((3, gaps))
    _doubts(decay, c, filtered.variance, filtered.innovation, np.zeros(STATES), out)
    return out
