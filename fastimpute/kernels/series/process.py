"""A Gaussian process along an axis: fit its covariance, filter and smooth, all in linear time.

Its covariance is k(h) = Σ c[a] exp(-h / τ[a]) over `STATES` fixed time scales τ, plus white noise
of variance c[NOISE], plus a level that shifts where the readings demand it. The weights c are
fitted to the errors of linear interpolation at each scale. A series has NaN for gaps, and `decay[i,
a]` = exp(-(t[i] - t[i-1]) / τ[a]). The filter and the smoother wait on the row before, so they take
`WIDTH` series at once, one in each SIMD lane.
"""

from typing import Any

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, helper, integer, kernel
from fastimpute.kernels.series import tuning
from fastimpute.kernels.simd import (
    DOUBLES,
    after,
    item,
    lane_of,
    load,
    put,
    scratch,
    splat,
    total,
    where_at_most,
)

STATES, NOISE, OFFSET, WIDTH = 6, 6, 7, DOUBLES  # the entries of c and of a row of `decay`
_SIZE = STATES + 1  # of the filter's state, whose last entry is the level
# What the filter writes for each row and series, after the gain of each time scale
FORECAST_VARIANCE, INNOVATION, _LEVEL_GAIN, SHIFT, FIELDS = range(STATES, STATES + 5)
# What the smoother writes over the gains
SMOOTHED, _ALPHA, _MOVE, _EARLIER_VOLATILITY, _LATER_VOLATILITY = range(5)
# The rows where each part of the filter's state starts
_C, _F, _U, _NEXT, _G, _KEPT, _S = range(0, 7 * WIDTH, WIDTH)
_TINY = 1e-100  # what a state decays to, since subnormal numbers are slow


def decay_of(dt: Floats, tau: Floats) -> Floats:
    """The `decay` of rows that each come `dt` after the one before."""
    decay = np.exp(np.outer(dt, np.append(-1 / tau, (0, 0))))
    decay[:, NOISE] = 0
    return decay


@helper(inline=True)
def _kept(decay: Floats, i: int, a: int) -> float:
    return item(decay, (i, a)) if a < STATES else 1.0


@helper(inline=True)
def _if_read(z: Any, yes: Any, no: Any) -> Any:
    return where_at_most(z, z, yes, no)


@helper()
def _shift(decay: Floats, state: Floats, limit: float, i: int, lane: int, out: Floats) -> float:
    """The variance of a shift at row i, whose error is large. Later rows still hold readings."""
    error, variance = item(out, (INNOVATION, i, lane)), item(out, (FORECAST_VARIANCE, i, lane))
    k, across, following = i, splat(1.0), np.nan
    while following != following and k + 1 < out.shape[1]:
        k = after(k)
        across, following = across * load(decay, (k, 0)), item(out, (INNOVATION, k, lane))
    left, spread, a = error, variance, 0
    while a < _SIZE:
        near, far = _kept(decay, i + 1, a), lane_of(across, a) if a < STATES else 1.0
        f = item(state, (_F + a, lane))
        updated = f + item(state, (_U + a, lane)) * (error / variance)
        left += f - updated * near
        following -= updated * far
        spread += 2 * item(state, (_C + a, lane)) * (near - far)
        a = after(a)
    is_shift = left * following > 0 and min(left**2 / variance, following**2 / spread) > limit
    return following * error if is_shift and following * error > 0 else 0.0


@helper(inline=True)
def _advance(state: Floats, d: int) -> None:
    """Take the last reading into diagonal d of S, let it decay, and subtract it from the next u."""
    for a in range(_SIZE):
        b, place = a + d if a + d < _SIZE else a + d - _SIZE, WIDTH * (_S + d * _SIZE + a)
        s = load(state, place) + load(state, WIDTH * (_G + a)) * load(state, WIDTH * (_U + b))
        s = s * (item(state, WIDTH * _KEPT + a) * item(state, WIDTH * _KEPT + b)) + _TINY
        put(state, place, s)
        put(state, WIDTH * (_NEXT + a), load(state, WIDTH * (_NEXT + a)) - s)
        if d:
            put(state, WIDTH * (_NEXT + b), load(state, WIDTH * (_NEXT + b)) - s)


@kernel()
def kalman_filter(decay: Floats, c: Floats, limit: float, out: Floats) -> None:
    """Factor the covariance of the readings y as L V Lᵀ, and solve L z = y.

    c is (WIDTH, series) and `out` is (FIELDS, rows, series). z replaces y in `out[INNOVATION]`.

    Where the forecast for the next row would miss both this reading and the next on one side, each
    by over √`limit` SDs, the process cannot follow: the level shifts, with the product of the two
    errors as its variance. f is the state's mean, u its covariance with the reading, and g the
    gain. S is what earlier readings explain of the state's covariance. It is symmetric, so only the
    entries (a, a + d) of its first four diagonals are kept, and those wrap around.
    """
    n = out.shape[1]
    state = scratch(integer(_S + 4 * _SIZE), integer(WIDTH))
    noise = load(c, (NOISE, 0))
    for a in range(STATES):
        put(state, WIDTH * (_C + a), load(c, (a, 0)))
    for i in range(n):
        for a in range(_SIZE):
            put(state, WIDTH * _KEPT + a, _kept(decay, i, a))
            put(state, WIDTH * (_NEXT + a), load(state, WIDTH * (_C + a)))
        _advance(state, integer(0))
        _advance(state, integer(1))
        _advance(state, integer(2))
        _advance(state, integer(3))
        variance, error = noise, load(out, (INNOVATION, i, 0))
        for a in range(_SIZE):
            u = load(state, WIDTH * (_NEXT + a))
            f = load(state, WIDTH * (_F + a)) * item(state, WIDTH * _KEPT + a) + _TINY
            put(state, WIDTH * (_U + a), u)
            put(state, WIDTH * (_F + a), f)
            variance, error = variance + u, error - f
        variance = where_at_most(variance, noise, noise, variance)
        put(out, (INNOVATION, i, 0), error)
        put(out, (SHIFT, i, 0), splat(0.0))
        is_large = where_at_most(limit * variance, error * error, 1.0, 0.0)
        if total(is_large) > 0 and i + 1 < n:
            put(out, (FORECAST_VARIANCE, i, 0), variance)
            lane = integer(0)
            while lane < WIDTH:
                if lane_of(is_large, lane) > 0:
                    put(out, (SHIFT, i, lane), _shift(decay, state, limit, i, lane, out))
                lane = after(lane)
            q, level = load(out, (SHIFT, i, 0)), (_S + STATES, 0)
            put(state, WIDTH * (_U + STATES), load(state, WIDTH * (_U + STATES)) + q)
            put(state, level, load(state, level) - q)
            variance += q
        put(out, (FORECAST_VARIANCE, i, 0), variance)
        inverse, error = _if_read(error, 1.0 / variance, 0.0), _if_read(error, error, 0.0)
        for a in range(_SIZE):
            g = load(state, WIDTH * (_U + a)) * inverse
            put(state, WIDTH * (_G + a), g)
            put(out, (a if a < STATES else _LEVEL_GAIN, i, 0), g)
            put(state, WIDTH * (_F + a), load(state, WIDTH * (_F + a)) + g * error)


@helper(inline=True)
def _updated(volatility: Any, square: Any) -> Any:
    """A moving mean of squared innovations. Steps are modelled apart, so a square is capped."""
    most = tuning.STEP * where_at_most(volatility, 1.0, 1.0, volatility)
    change = where_at_most(square, most, square, most) - volatility
    return _if_read(square, volatility + tuning.VOLATILITY_GAIN * change, volatility)


@kernel()
def smooth(decay: Floats, c: Floats, filtered: Floats) -> None:
    """Write the mean of each gap given all readings: Σ k(t - t[i]) α[i], with α = K⁻¹ y.

    A shift counts from its own row on. The volatility on each side is the mean of z²/V there.
    """
    n, sums = filtered.shape[1], scratch(integer(2 * WIDTH), integer(WIDTH))
    volatility = splat(1.0)
    for i in range(n - 1, -1, -1):
        z, mean = load(filtered, (INNOVATION, i, 0)), splat(0.0)
        alpha = z / load(filtered, (FORECAST_VARIANCE, i, 0))
        volatility, alpha = _updated(volatility, alpha * z), _if_read(z, alpha, 0.0)
        for a in range(_SIZE):
            alpha -= load(filtered, (a if a < STATES else _LEVEL_GAIN, i, 0)) * load(sums, (a, 0))
        for a in range(_SIZE):
            later = load(sums, (a, 0)) + alpha
            put(sums, (a, 0), later * _kept(decay, i, a) + _TINY)
            if a < STATES:
                mean += load(c, (a, 0)) * later
        put(filtered, (SMOOTHED, i, 0), mean)
        put(filtered, (_ALPHA, i, 0), alpha)
        put(filtered, (_MOVE, i, 0), load(filtered, (SHIFT, i, 0)) * load(sums, (STATES, 0)))
        put(filtered, (_LATER_VOLATILITY, i, 0), volatility)
    level, volatility = splat(0.0), splat(1.0)
    for i in range(n):
        level += load(filtered, (_MOVE, i, 0))
        mean, alpha = load(filtered, (SMOOTHED, i, 0)) + level, load(filtered, (_ALPHA, i, 0))
        for a in range(STATES):
            earlier = load(sums, (WIDTH + a, 0)) * _kept(decay, i, a) + _TINY
            mean += load(c, (a, 0)) * earlier
            put(sums, (WIDTH + a, 0), earlier + alpha)
        z = load(filtered, (INNOVATION, i, 0))
        volatility = _updated(volatility, z * z / load(filtered, (FORECAST_VARIANCE, i, 0)))
        put(filtered, (SMOOTHED, i, 0), mean)
        put(filtered, (_EARLIER_VOLATILITY, i, 0), volatility)


@helper()
def _after_the_last(filtered: Floats, lane: int, noise: float) -> tuple[float, float]:
    """The rate of the recent drift, and what the filter did not follow of the last reading."""
    last, moved, elapsed, error, V = -1, 0.0, tuning.DRIFT_MEMORY, 0.0, 1.0
    keep = 1 - 1 / tuning.DRIFT_MEMORY
    for i in range(filtered.shape[1]):
        z = item(filtered, (INNOVATION, i, lane))
        if z == z:
            moved = keep * moved + (z if item(filtered, (SHIFT, i, lane)) > 0 else 0.0)
            elapsed, last = keep * elapsed + (i - last), i
            error, V = z, item(filtered, (FORECAST_VARIANCE, i, lane))
    unfollowed = error * noise / V if error * error > tuning.STEP * V else 0.0
    return tuning.DRIFT_MARGIN * moved / elapsed, unfollowed


@kernel()
def describe_gaps(
    decay: Floats, c: Floats, filtered: Floats, lane: int, rows: Ints, out: Floats
) -> None:
    """Write the mean, variance, volatility and surprise of one smoothed series to the rows of out.

    `rows` are all those of its gaps. A shift at the end of a gap is spread evenly over it. The
    variance is that given the two nearest readings, times the share of it that the readings
    before them leave unexplained at the gap's end, plus that of any step in the gap. Past the last
    reading it takes in the recent drift, and a last reading that the filter did not follow.
    The volatility is the mean of z²/V around the gap, and the surprise z²/V at its end.
    """
    n, whole, k = filtered.shape[1], load(c, 0), 0
    k0, noise = total(whole), c[NOISE]
    while k < len(rows):
        start = item(rows, k) - 1
        end, phi = start + 1, whole * (1.0 if start >= 0 else 0.0)
        while k < len(rows) and item(rows, k) == end:
            phi = phi * load(decay, (end, 0))
            put(out, (1, k), total(phi))
            k, end = k + 1, end + 1
        earlier = item(filtered, (_EARLIER_VOLATILITY, end - 1, lane))
        later = gain = jump = 1.0
        kab = step = move = rate = unfollowed = 0.0
        if end < n:
            V, z = item(filtered, (FORECAST_VARIANCE, end, lane)), filtered[INNOVATION, end, lane]
            shift, move = item(filtered, (SHIFT, end, lane)), item(filtered, (_MOVE, end, lane))
            later = item(filtered, (_LATER_VOLATILITY, end, lane))
            jump, usual = z * z / V, tuning.STEP * max(earlier, 1.0)
            kab = total(phi * load(decay, (end, 0)))
            gain = (V - shift) / (k0 - kab * kab / k0)
            step = shift + V * max(jump - usual, 0.0)
            phi = whole * load(decay, (end, 0))
        else:
            rate, unfollowed = _after_the_last(filtered, lane, noise)
            phi = splat(0.0)
        for i in range(end - 1, start, -1):
            cell, share = k - (end - i), (i - start) / (end - start)
            both, odd = item(out, (1, cell)) + total(phi), item(out, (1, cell)) - total(phi)
            v = gain * (k0 - both * both / (2 * (k0 + kab)) - odd * odd / (2 * (k0 - kab)))
            v += step * share * (1 - share) + (rate * (i - start)) ** 2 + unfollowed**2 / 3
            spread = move * share if start >= 0 else move
            put(out, (0, cell), item(filtered, (SMOOTHED, i, lane)) + spread)
            put(out, (1, cell), v if v > noise else noise)
            put(out, (2, cell), 0.5 * (earlier + later))
            put(out, (3, cell), min(jump, 4 * tuning.STEP))
            phi = phi * load(decay, (i, 0))


@helper()
def blank_series(rows: int) -> tuple[Floats, Floats]:
    """The c and the `out` of `kalman_filter`, with zeros of white noise in every lane."""
    c, room = scratch(integer(WIDTH), integer(WIDTH)), np.empty((FIELDS * rows + 1) * WIDTH)
    skip = -np.int64(room.ctypes.data // 8) % WIDTH  # to the start of a cache line
    filtered = room[skip : skip + FIELDS * rows * WIDTH].reshape((FIELDS, rows, WIDTH))
    put(c, (NOISE, 0), splat(1.0))
    for i in range(rows):
        put(filtered, (INNOVATION, i, 0), splat(0.0))
    return c, filtered


@helper()
def by_series(filtered: Floats) -> None:
    """Swap the first WIDTH fields with the lanes, so that `filtered[lane]` is (rows, fields)."""
    for i in range(filtered.shape[1]):
        for a in range(WIDTH):
            for b in range(a):
                first, second = item(filtered, (a, i, b)), item(filtered, (b, i, a))
                put(filtered, (a, i, b), second)
                put(filtered, (b, i, a), first)


@helper()
def put_series(y: Floats, process: Floats, lane: int, c: Floats, filtered: Floats) -> None:
    """Give a lane its readings and its process."""
    for i in range(filtered.shape[1]):
        put(filtered, (INNOVATION, i, lane), item(y, i))
    for a in range(WIDTH):
        put(c, (a, lane), item(process, a))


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
        least, mean, kept, near = 0.5 * usual / count, 0.0, 0.0, 0.0
        for k in range(count):
            use = 1.0 if closeness[k] > least else 0.0
            squares[k] *= use
            mean, near, kept = mean + squares[k], near + use * closeness[k], kept + use
        mean /= kept
        for _ in range(3):
            limit, mean = tuning.OUTLIER * mean, 0.0
            for k in range(count):
                mean += squares[k] if squares[k] < limit else limit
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
    c[STATES - 1] += tuning.DRIFT_FLOOR * errors[0, 1]
