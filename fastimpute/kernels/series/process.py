"""A Gaussian process along an axis, in linear time.

Its covariance is k(h) = Σ c[a] exp(-h / τ[a]) over `STATES` fixed time scales τ, plus white noise
of variance c[STATES]. A series has NaN for gaps, and `decay[i, a]` = exp(-(t[i] - t[i-1]) / τ[a]).
Both c and the rows of `decay` are padded with zeros to `WIDTH`, so the state is one SIMD value.
"""

from typing import Any, NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, helper, kernel
from fastimpute.kernels.simd.lanes import DOUBLES, lane_of, load, put, splat, total

STATES, WIDTH = 6, DOUBLES
_RECENT = 0.08  # the weight of each new innovation in the local volatility
_STEP = 16.0  # a squared innovation past this is taken for a step somewhere in the gap before


def decay_of(dt: Floats, tau: Floats) -> Floats:
    """The `decay` of rows that each come `dt` after the one before."""
    decay = np.zeros((len(dt), WIDTH))
    np.exp(np.outer(dt, -1 / tau), out=decay[:, :STATES])
    return decay


class Filtered(NamedTuple):
    """Per row with a reading: the Kalman gain, the forecast's variance, and its error."""

    gain: Floats
    variance: Floats
    innovation: Floats


@helper(inline=True)
def _scale_row(row: Any, phi: Any, a: int) -> Any:
    return row * phi * splat(lane_of(phi, a))


@kernel()
def _filter(decay: Floats, c: Floats, y: Floats, gain: Floats, V: Floats, z: Floats) -> None:
    s0 = s1 = s2 = s3 = s4 = s5 = f = phi = splat(0.0)
    whole, noise = load(c, 0), c[STATES]
    k0 = total(whole)
    for i in range(len(y)):
        phi = phi * load(decay, WIDTH * i)
        if y[i] != y[i]:
            V[i] = z[i] = np.nan
            continue
        s0, s1, s2 = _scale_row(s0, phi, 0), _scale_row(s1, phi, 1), _scale_row(s2, phi, 2)
        s3, s4, s5 = _scale_row(s3, phi, 3), _scale_row(s4, phi, 4), _scale_row(s5, phi, 5)
        explained = (s0 + s1) + (s2 + s3) + (s4 + s5)
        variance, u, f = k0 - total(explained), whole - explained, f * phi
        variance, error = variance if variance > noise else noise, y[i] - total(f)
        g = u * splat(1 / variance)
        V[i], z[i], f, phi = variance, error, f + g * splat(error), splat(1.0)
        put(gain, WIDTH * i, g)
        s0, s1 = s0 + g * splat(lane_of(u, 0)), s1 + g * splat(lane_of(u, 1))
        s2, s3 = s2 + g * splat(lane_of(u, 2)), s3 + g * splat(lane_of(u, 3))
        s4, s5 = s4 + g * splat(lane_of(u, 4)), s5 + g * splat(lane_of(u, 5))


def kalman_filter(decay: Floats, c: Floats, y: Floats) -> Filtered:
    """Factor the covariance of the readings as L V Lᵀ, and solve L z = y.

    Rows s0 to s5 are the part of the state's covariance that earlier readings explain.
    """
    filtered = Filtered(np.empty((len(y), WIDTH)), np.empty(len(y)), np.empty(len(y)))
    _filter(decay, c, y, *filtered)
    return filtered


@kernel()
def _smooth(
    decay: Floats, c: Floats, gain: Floats, V: Floats, z: Floats, alpha: Floats, out: Floats
) -> None:
    k, whole, later, earlier = len(out), load(c, 0), splat(0.0), splat(0.0)
    for i in range(len(z) - 1, -1, -1):
        if z[i] == z[i]:
            alpha[i] = x = z[i] / V[i] - total(load(gain, WIDTH * i) * later)
            later = later + splat(x)
        else:
            k -= 1
            out[k] = total(whole * later)
        later = later * load(decay, WIDTH * i)
    for i in range(len(z)):
        earlier = earlier * load(decay, WIDTH * i)
        if z[i] == z[i]:
            earlier = earlier + splat(alpha[i])
        else:
            out[k] += total(whole * earlier)
            k += 1


def smooth(decay: Floats, c: Floats, filtered: Filtered, gaps: int) -> Floats:
    """The mean of each gap given all readings: Σ k(t - t[i]) α[i], with α = K⁻¹ y."""
    out = np.empty(gaps)
    _smooth(decay, c, *filtered, np.empty(len(decay)), out)
    return out


@helper(inline=True)
def _updated(volatility: float, square: float) -> float:
    """A step is counted apart, so it may only double the volatility or so."""
    return (1 - _RECENT) * volatility + _RECENT * min(square, _STEP * max(volatility, 1.0))


@kernel()
def _doubts(decay: Floats, c: Floats, V: Floats, z: Floats, out: Floats) -> None:
    n, k, whole = len(z), 0, load(c, 0)
    k0, recent, phi = total(whole), 1.0, splat(0.0)
    for i in range(n):
        if z[i] == z[i]:
            recent, phi = _updated(recent, z[i] * z[i] / V[i]), whole
        else:
            phi = phi * load(decay, WIDTH * i)
            out[0, k], out[1, k] = total(phi), recent
            k += 1
    recent, kab, gain, jump, phi = 1.0, 0.0, 1.0, 1.0, splat(0.0)
    start, end, step = 0, n, 0.0
    for i in range(n - 1, -1, -1):
        if z[i] == z[i]:
            jump = z[i] * z[i] / V[i]
            recent = _updated(recent, jump)
            continue
        if i + 1 < n and z[i + 1] == z[i + 1]:
            start, phi, across = i, whole, whole * load(decay, WIDTH * (i + 1))
            while start >= 0 and z[start] != z[start]:
                across = across * load(decay, WIDTH * start)
                start -= 1
            kab = total(across) if start >= 0 else 0.0
            gain, end = V[i + 1] / (k0 - kab * kab / k0), i + 1
            step = V[end] * max(jump - _STEP * max(out[1, k - 1], 1.0), 0.0)
        if i + 1 < n:
            phi = phi * load(decay, WIDTH * (i + 1))
        k -= 1
        both, odd = out[0, k] + total(phi), out[0, k] - total(phi)
        v = gain * (k0 - both * both / (2 * (k0 + kab)) - odd * odd / (2 * (k0 - kab)))
        v += step * (i - start) * (end - i) / (end - start) ** 2
        out[0, k] = v if v > c[STATES] else c[STATES]
        out[1, k], out[2, k] = 0.5 * (out[1, k] + recent), min(jump, 4 * _STEP)


def doubts(decay: Floats, c: Floats, filtered: Filtered, gaps: int) -> Floats:
    """Three rows with an entry per gap.

    The variance given the two nearest readings, times the share of it that the readings before
    them leave unexplained at the gap's end, plus that of any step in the gap; the mean squared
    standardised innovation around the gap; and, up to 64, that of the reading which ends it.
    """
    out = np.empty((3, gaps))
    _doubts(decay, c, filtered.variance, filtered.innovation, out)
    return out
