"""A Gaussian process along an axis: fit its covariance, filter and smooth, all in linear time.

Its covariance is k(h) = Σ c[a] exp(-h / τ[a]) over `STATES` fixed time scales τ, plus white noise
of variance c[NOISE], plus a level that shifts where the readings demand it. The weights c are
fitted to the errors of linear interpolation at each scale. A series has NaN for gaps, and `decay[i,
a]` = exp(-(t[i] - t[i-1]) / τ[a]). The whole state is one SIMD value.
"""

from typing import Any, NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, helper, kernel
from fastimpute.kernels.series import tuning
from fastimpute.kernels.simd import DOUBLES, first, item, lane_of, load, put, splat, total

STATES, NOISE, OFFSET, WIDTH = 6, 6, 7, DOUBLES  # the lanes


def decay_of(dt: Floats, tau: Floats) -> Floats:
    """The `decay` of rows that each come `dt` after the one before."""
    decay = np.exp(np.outer(dt, np.append(-1 / tau, (0, 0))))
    decay[:, NOISE] = 0
    return decay


class Filtered(NamedTuple):
    """Per reading: the Kalman gain, the forecast's variance and error, and the shift's variance."""

    gain: Floats
    variance: Floats
    innovation: Floats
    shift: Floats

    @classmethod
    def empty(cls, rows: int) -> "Filtered":
        return cls(np.empty((rows, WIDTH)), np.empty(rows), np.empty(rows), np.empty(rows))


@helper(inline=True)
def _scale_row(row: Any, phi: Any, a: int) -> Any:
    return row * phi * lane_of(phi, a)


@kernel()
def kalman_filter(decay: Floats, c: Floats, y: Floats, limit: float, out: Filtered) -> None:
    """Factor the covariance of the readings as L V Lᵀ, and solve L z = y.

    Where the forecast for the next row would miss both this reading and the next on one side, each
    by over √`limit` SDs, the process cannot follow: the level shifts, with the product of the two
    errors as its variance. s0 to s7 are the rows of what earlier readings explain of the state's
    covariance.
    """
    gain, V, z, shift = out
    s0 = s1 = s2 = s3 = s4 = s5 = s7 = f = phi = splat(0.0)
    whole, noise, offset = load(c, 0), c[NOISE], splat(1.0) - first(OFFSET, splat(1.0))
    k0 = total(whole)
    for i in range(len(y)):
        phi, shift[i] = phi * load(decay, WIDTH * i), 0.0
        if y[i] != y[i]:
            V[i] = z[i] = np.nan
            continue
        s0, s1, s2 = _scale_row(s0, phi, 0), _scale_row(s1, phi, 1), _scale_row(s2, phi, 2)
        s3, s4, s5 = _scale_row(s3, phi, 3), _scale_row(s4, phi, 4), _scale_row(s5, phi, 5)
        s7, f = s7 * phi, f * phi
        explained = ((s0 + s1) + (s2 + s3)) + ((s4 + s5) + s7)
        variance, u, error = k0 - total(explained), whole - explained, y[i] - total(f)
        variance = variance if variance > noise else noise
        if error * error > limit * variance and i + 1 < len(y):
            k, across = i + 1, load(decay, WIDTH * (i + 1))
            while y[k] != y[k] and k + 1 < len(y):
                k, across = k + 1, across * load(decay, WIDTH * (k + 1))
            updated, step = f + u * (error / variance), load(decay, WIDTH * (i + 1))
            left, following = y[i] - total(updated * step), y[k] - total(updated * across)
            spread = variance + 2 * total(whole * (step - across))
            if left * following > 0 and min(left**2 / variance, following**2 / spread) > limit:
                q = shift[i] = following * error if following * error > 0 else 0.0
                u, s7, variance = u + offset * q, s7 - offset * q, variance + q
        g = u * (1 / variance)
        V[i], z[i], f, phi = variance, error, f + g * error, splat(1.0)
        put(gain, WIDTH * i, g)
        s0, s1, s2 = s0 + g * lane_of(u, 0), s1 + g * lane_of(u, 1), s2 + g * lane_of(u, 2)
        s3, s4, s5 = s3 + g * lane_of(u, 3), s4 + g * lane_of(u, 4), s5 + g * lane_of(u, 5)
        s7 = s7 + g * lane_of(u, OFFSET)


@kernel()
def smooth(decay: Floats, c: Floats, filtered: Filtered, work: Floats, out: Floats) -> None:
    """The mean of each gap given all readings: Σ k(t - t[i]) α[i], with α = K⁻¹ y.

    A shift at the end of a gap is spread evenly over it. `work` is (2, rows).
    """
    gain, V, z, shift = filtered
    alpha, move = work[0], work[1]
    k, whole, later, earlier = len(out), load(c, 0), splat(0.0), splat(0.0)
    for i in range(len(z) - 1, -1, -1):
        if z[i] == z[i]:
            alpha[i] = z[i] / V[i] - total(load(gain, WIDTH * i) * later)
            later = later + alpha[i]
            move[i] = shift[i] * lane_of(later, OFFSET)
        else:
            k -= 1
            out[k] = total(whole * later)
        later = later * load(decay, WIDTH * i)
    level, start = 0.0, -1
    for i in range(len(z)):
        earlier = earlier * load(decay, WIDTH * i)
        if z[i] == z[i]:
            if move[i] != 0:
                for back in range(1, i - start):
                    out[k - back] += move[i] * (1 - back / (i - start) if start >= 0 else 1.0)
            earlier, level, start = earlier + alpha[i], level + move[i], i
        else:
            out[k] += level + total(whole * earlier)
            k += 1


@helper(inline=True)
def _updated(volatility: float, square: float) -> float:
    """A moving mean of squared innovations. Steps are modelled apart, so a square is capped."""
    most = tuning.STEP * (volatility if volatility > 1 else 1.0)
    return volatility + tuning.VOLATILITY_GAIN * ((square if square < most else most) - volatility)


@kernel()
def gap_variances(decay: Floats, c: Floats, filtered: Filtered, out: Floats) -> None:
    """Write each gap's variance, volatility and surprise to the rows of `out`.

    The variance is that given the two nearest readings, times the share of it that the readings
    before them leave unexplained at the gap's end, plus that of any step in the gap. Past the last
    reading it takes in the recent drift, and a last reading that the filter did not follow.
    The volatility is the mean of z²/V around the gap, and the surprise z²/V at its end.
    """
    _, V, z, shift = filtered
    n, k, whole = len(z), 0, load(c, 0)
    k0, recent, phi = total(whole), 1.0, splat(0.0)
    last, moved, elapsed, keep = -1, 0.0, tuning.DRIFT_MEMORY, 1 - 1 / tuning.DRIFT_MEMORY
    for i in range(n):
        if z[i] == z[i]:
            recent, phi = _updated(recent, z[i] * z[i] / V[i]), whole
            moved = keep * moved + (z[i] if shift[i] > 0 else 0.0)
            elapsed, last = keep * elapsed + (i - last), i
        else:
            phi = phi * load(decay, WIDTH * i)
            out[0, k], out[1, k] = total(phi), recent
            k += 1
    rate, unfollowed = tuning.DRIFT_MARGIN * moved / elapsed, 0.0
    if last >= 0 and z[last] ** 2 > tuning.STEP * V[last]:
        unfollowed = z[last] * c[NOISE] / V[last]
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
            end, usual = i + 1, tuning.STEP * (out[1, k - 1] if out[1, k - 1] > 1 else 1.0)
            gain = (V[end] - shift[end]) / (k0 - kab * kab / k0)
            step = shift[end] + (V[end] * (jump - usual) if jump > usual else 0.0)
        if i + 1 < n:
            phi = phi * load(decay, WIDTH * (i + 1))
        k -= 1
        both, odd = out[0, k] + total(phi), out[0, k] - total(phi)
        v = gain * (k0 - both * both / (2 * (k0 + kab)) - odd * odd / (2 * (k0 - kab)))
        v += step * (i - start) * (end - i) / ((end - start) * (end - start))
        if i > last:
            v += (rate * (i - last)) ** 2 + unfollowed**2 / 3
        out[0, k] = v if v > c[NOISE] else c[NOISE]
        out[1, k], out[2, k] = (
            0.5 * (out[1, k] + recent),
            jump if jump < 4 * tuning.STEP else 4 * tuning.STEP,
        )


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
        stride = max(1 + (h - 1) // 2, m // tuning.TRIPLES)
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
            limit, mean, kept, near = tuning.OUTLIER * mean, 0.0, 0.0, 0.0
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
    C[NOISE + 1 + pairs, pairs] = -tau[:-1] / width
    C[NOISE + 1 + pairs, pairs + 1] = tau[1:] / width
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
    for _ in range(tuning.MIXTURE_UPDATES):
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
    c[NOISE] += 1e-10 * total(w0 + w1) + tuning.NOISE_FLOOR * errors[0, 1]
