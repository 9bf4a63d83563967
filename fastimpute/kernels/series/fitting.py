"""Fit each sensor's regression by generalised least squares with a Bayesian ridge.

The model is y = Xβ + r: seasons and features of other sensors, plus a Gaussian process for the
residual. The process carries a fill to the readings at both ends of its gap. It also whitens the
rows before the fit, so that slow drift is not taken for a relation.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.matrices import add_gram, forward
from fastimpute.kernels.policy import Bools, Floats, Ints, helper, integer, kernel
from fastimpute.kernels.series import tuning
from fastimpute.kernels.series.features import BEND, FEATURES, Signals, residual
from fastimpute.kernels.series.process import (
    FORECAST_VARIANCE,
    INNOVATION,
    MOST_SCALES,
    NOISE,
    STATES,
    WIDTH,
    blank_series,
    bridge_errors,
    by_series,
    fit_mixture,
    kalman_filter,
    put_series,
)
from fastimpute.kernels.simd import after, item, load, padded, put, scratch, splat

_TILE = 48  # rows that stay in the first cache


@kernel()
def robust_scales(filtered: Floats, work: Floats, out: Floats) -> int:
    """w / √V for each reading, where w² is a Student weight from the innovations around it.

    It keeps spikes and steps from steering a regression. `work` is (3, rows + 2). Returns the
    number of readings.
    """
    square, z, V = work[0], work[1, : len(out)], work[2]
    m, mean = 0, 0.0
    for i in range(len(z)):
        z[i] = item(filtered, (i, INNOVATION))
        V[i] = item(filtered, (i, FORECAST_VARIANCE))
        put(square, m + 1, z[i] * z[i] / V[i])
        m += z[i] == z[i]
    for k in range(m):
        mean += item(square, k + 1)
    square[0] = square[m + 1] = 0.0
    limit, mean = tuning.OUTLIER * mean / m, 1e-300
    for k in range(1, m + 1):
        mean += item(square, k) if item(square, k) < limit else limit
    k = 0
    for i in range(len(z)):
        k += z[i] == z[i]
        around = 0.25 * square[k - 1] + 0.5 * square[k] + 0.25 * square[k + 1]
        out[i] = around if z[i] == z[i] else np.nan
    for i in range(len(z)):
        out[i] = np.sqrt((tuning.STUDENT + 1) / ((tuning.STUDENT + out[i] * m / mean) * V[i]))
    return m


@helper(inline=True)
def _whiten_row(Z: Floats, row: int, steps: Floats, f: Floats) -> None:
    """A row of `steps` holds the decays, the row's scale, and from `WIDTH` on the gains."""
    at, x = 2 * WIDTH * row, row * Z.shape[1]
    p0, p1, p2 = item(steps, at), item(steps, at + 1), item(steps, at + 2)
    p3, p4, p5 = item(steps, at + 3), item(steps, at + 4), item(steps, at + 5)
    g0, g1, g2 = item(steps, at + 8), item(steps, at + 9), item(steps, at + 10)
    g3, g4, g5 = item(steps, at + 11), item(steps, at + 12), item(steps, at + 13)
    scale, block = item(steps, at + NOISE), 0
    while block < len(f):
        k = STATES * WIDTH * block
        a0, a1, a2 = p0 * load(f, k), p1 * load(f, k + 8), p2 * load(f, k + 16)
        a3, a4, a5 = p3 * load(f, k + 24), p4 * load(f, k + 32), p5 * load(f, k + 40)
        z = load(Z, x + WIDTH * block) - (a0 + a1) - ((a2 + a3) + (a4 + a5))
        put(Z, x + WIDTH * block, z * scale)
        put(f, k, a0 + g0 * z)
        put(f, k + 8, a1 + g1 * z)
        put(f, k + 16, a2 + g2 * z)
        put(f, k + 24, a3 + g3 * z)
        put(f, k + 32, a4 + g4 * z)
        put(f, k + 40, a5 + g5 * z)
        block = after(block)


@kernel()
def whitened_gram(
    signals: Signals,
    features: Floats,
    j: int,
    inputs: Ints,
    shape: tuple[int, int, int],
    gain: Floats,
    scale: Floats,
    G: Floats,
) -> None:
    """Add ZᵀZ to the upper triangle of G, for Z = scale L⁻¹ X over the rows that have a scale.

    L is the factor of the filter with this `gain`; with no gain, the identity. For `shape` = (d,
    f, c), X holds the first f features of d inputs, the levels of the other inputs, the season
    terms, c seasonal lags and the readings. `features` (sensors, rows, FEATURES) is read a few
    numbers past its end.
    """
    (delayed, count, cycles), (terms, n), width = shape, signals.season.shape, len(G)
    f, Z = scratch(width // WIDTH, integer(STATES * WIDTH)), scratch(integer(_TILE), width)
    steps, rows = np.zeros((_TILE, 2 * WIDTH)), np.empty(_TILE, np.int64)
    size, phi, plain = integer(0), splat(1.0), len(inputs) - delayed
    for i in range(n):
        phi = phi * load(signals.decay, WIDTH * i)
        if scale[i] == scale[i]:
            if len(gain):
                put(steps, (size, 0), phi)
                put(steps, (size, WIDTH), load(gain, WIDTH * i))
                steps[size, NOISE] = scale[i]
            rows[size], phi, size = i, splat(1.0), size + 1
        if size < _TILE and i < n - 1:
            continue
        for k in range(delayed):  # what spills past an input's features is written over next
            start, r = inputs[k] * n, 0
            while r < size:
                put(Z, (r, k * count), load(features, (start + item(rows, r)) * FEATURES))
                r = after(r)
        for k in range(plain + terms + cycles + 1):
            if k < plain:
                x = signals.inputs[inputs[delayed + k]]
            elif k < plain + terms:
                x = signals.season[k - plain]
            elif k < plain + terms + cycles:
                x = signals.lags[j, k - plain - terms]
            else:
                x = signals.readings[j]
            r = 0
            while r < size:
                put(Z, (r, delayed * count + k), item(x, item(rows, r)))
                r = after(r)
        for r in range(size if len(gain) else 0):
            _whiten_row(Z, r, steps, f)
        add_gram(Z, size, G)
        size = integer(0)


@kernel()
def bayesian_ridge(
    G: Floats,
    rows: int,
    noise: float,
    prior: Floats,
    groups: Ints,
    updates: int,
    beta: Floats,
    S: Floats,
) -> bool:
    """The posterior mean and covariance S from the Gram matrix G of [features, y]; False if none.

    `prior` holds the coefficients' variances. Each evidence update (MacKay's) rescales them by
    group, for each row of `groups` in turn. That all but removes a season or an input that does
    not help.
    """
    m = len(prior)
    U, W, sums = scratch(m, m), scratch(m, m), np.zeros((3, m + 2 * WIDTH))
    determined, evidence, count, total = sums[0], sums[1], sums[2], G[m, m] + 1e-300
    for update in range(updates + 1):
        unit = tuning.DEPENDENCE * noise
        for a in range(m):
            for b in range(m):
                U[a, b], W[a, b], S[a, b] = G[a, b], 0.0, 0.0
            U[a, a], W[a, a] = G[a, a] * (1 + 1e-12) + unit / prior[a], 1.0
        if not forward(U, m, U, m, np.bool_(True)):
            return False
        forward(U, m, W, m, np.bool_(False))
        add_gram(W, m, S)
        unexplained, freedom = total, float(rows)
        for a in range(m):
            beta[a] = 0.0
            for b in range(m):
                S[a, b] = S[b, a] if b < a else S[a, b] * unit
                beta[a] += S[a, b] * G[b, m] / unit
            determined[a] = max(1 - S[a, a] / prior[a], 0.0)
            unexplained -= beta[a] * (G[a, m] + unit / prior[a] * beta[a])
            freedom -= determined[a]
        noise = max(unexplained, 1e-12 * total) / max(freedom, rows / 4)
        for way in range(len(groups) if update < updates else 0):
            group = groups[way]
            for a in range(len(count)):
                evidence[a] = count[a] = 0.5
            for a in range(m):
                evidence[group[a]] += beta[a] * beta[a] / prior[a]
                count[group[a]] += determined[a]
            for a in range(m):
                prior[a] *= evidence[group[a]] / count[group[a]]
    return True


KIND, OWNER, SLOT = range(3)
WORK_ROWS = 7


class Regressions(NamedTuple):
    """A regression for each sensor that is `fitted`, on the first `sizes` of its `inputs`.

    `shares` say how much each input matters. `covariance` is that of the season coefficients,
    then of each input's level and bend.
    """

    fitted: Bools
    inputs: Ints
    sizes: Ints
    shares: Floats
    response: Floats
    season: Floats
    lags: Floats
    process: Floats
    covariance: Floats


class Design(NamedTuple):
    """The first `delayed` inputs enter with their first `features`, and the others as levels.

    `noise` is added to the whitening process, in units of the residual's variance: with 0 the fit
    goes by changes, with 1 by levels. `prior` is the coefficients' prior variance.
    """

    delayed: int
    features: int
    lags: bool
    noise: float
    prior: float


@helper()
def _design_columns(size: int, delayed: int, features: int, season: Ints, lags: int) -> Ints:
    """For each column of `whitened_gram`: its KIND, its OWNER, and its SLOT in the covariance.

    The owner is 1 + the input's place, or 0 for none. The slot is -1 if it has none. `season` has
    the kind of each season term.
    """
    columns = np.empty((3, size + delayed * (features - 1) + len(season) + lags), np.int64)
    a = 0
    for k in range(size):
        for kind in range(features if k < delayed else 1):
            columns[KIND, a], columns[OWNER, a] = kind, k + 1
            columns[SLOT, a] = len(season) + 2 * k + kind if kind <= BEND else -1
            a += 1
    for term in range(len(season) + lags):
        is_season = term < len(season)
        columns[KIND, a + term] = FEATURES + 1 + season[term] if is_season else FEATURES
        columns[OWNER, a + term], columns[SLOT, a + term] = 0, term if is_season else -1
    return columns


@kernel()
def fit_sensors(
    signals: Signals,
    features: Floats,
    tau: Floats,
    components: Floats,
    season_kinds: Ints,
    design: Design,
    model: Regressions,
    sensors: Ints,
) -> None:
    """Write the regressions of up to WIDTH sensors, on the inputs that `model` names, into it.

    A pilot fit by plain ridge gives a first process. The rows are whitened by it, and fitted again.
    """
    terms, n = signals.season.shape
    processes, filtered = blank_series(n)
    work = scratch(integer(WORK_ROWS), n + 2)
    left = work[5, :n]
    scale = work[6, :n]
    spreads = scratch(len(sensors), model.inputs.shape[1] + 1)
    errors = np.zeros((MOST_SCALES, 3))
    for turn in range(2 * len(sensors)):
        whitened, lane = turn // len(sensors), turn % len(sensors)
        j = sensors[lane]
        c, size, covariance = model.process[j], model.sizes[j], model.covariance[j]
        inputs = model.inputs[j, :size]
        B = model.response[j]
        season = model.season[j]
        lags = model.lags[j]
        spread = spreads[lane, : size + 1]
        if turn == len(sensors):
            kalman_filter(signals.decay, processes, np.inf, filtered)
            by_series(filtered)
        if not whitened:
            rows = _thin(signals.readings[j], scale)
        elif model.fitted[j]:
            rows = robust_scales(filtered[lane], work, scale)
        else:
            continue
        delayed, cycles = min(design.delayed, size) * whitened, len(lags) * design.lags * whitened
        columns = _design_columns(size, delayed, design.features, season_kinds, cycles)
        kind, owner, slot = columns[KIND], columns[OWNER], columns[SLOT]
        m = len(owner)
        first = m - terms - cycles  # the column of the intercept
        G = scratch(padded(m + 1), m + 1)
        S = scratch(padded(m), m)
        prior = np.empty(m)
        beta = np.empty(m)
        shape, gain = (delayed, design.features, cycles), filtered[lane, : n * whitened]
        whitened_gram(signals, features, j, inputs, shape, gain, scale, G)
        if not whitened:
            _input_spreads(G, rows, spread)
        for a in range(m):
            prior[a] = design.prior if whitened else tuning.DEPENDENCE / tuning.PILOT_RIDGE / rows
            prior[a] *= (tuning.BEND_PRIOR if kind[a] == BEND else 1.0) / spread[owner[a]]
        prior[first] = tuning.INTERCEPT_PRIOR
        noise = min(G[m, m] / rows + 1e-300, 1.0) if whitened else 1.0  # whitening aims at 1
        updates = tuning.EVIDENCE_UPDATES * whitened
        model.fitted[j] = bayesian_ridge(G, rows, noise, prior, columns[:SLOT], updates, beta, S)
        if not model.fitted[j]:
            continue
        for a in range(m):
            if a < first:
                B[owner[a] - 1, kind[a]] = beta[a]
            elif a < first + terms:
                season[a - first] = beta[a]
            else:
                lags[a - first - terms] = beta[a]
            for b in range(m if slot[a] >= 0 else 0):
                if slot[b] >= 0:
                    covariance[slot[a], slot[b]] = S[a, b]
        covariance[1, 1] += season[1] ** 2  # the trend may not continue
        residual(signals, j, inputs, B, season, lags, work)
        scales = bridge_errors(signals.t, left, work, errors)
        fit_mixture(errors[:scales], tau, components, c)
        if not whitened:
            c[NOISE] += design.noise * errors[scales - 1, 1]
            put_series(left, c, lane, processes, filtered)


@helper()
def _thin(y: Floats, scale: Floats) -> int:
    """Give a scale of 1 to the pilot's readings, and NaN to all else. Returns their count."""
    readings = rows = skip = 0
    for i in range(len(y)):
        readings += y[i] == y[i]
    stride = readings // tuning.PILOT_ROWS | 1  # odd, so as not to lock onto a cycle
    for i in range(len(y)):
        scale[i] = np.nan
        if y[i] == y[i]:
            if skip == 0:
                scale[i], rows, skip = 1.0, rows + 1, stride
            skip -= 1
    return rows


@helper()
def _input_spreads(G: Floats, rows: int, spread: Floats) -> None:
    """Write each input's variance in the sensor's rows to `spread[1:]`, from the pilot's G.

    The prior variance is divided by it. So it is raised to the inputs' mean, or a nearly constant
    input would get a wide prior, and its later drift would mislead.
    """
    size, usual = len(spread) - 1, 0.0
    spread[0] = 1.0
    for k in range(size):
        variance = G[k, k] / rows - (G[k, size] / rows) ** 2
        spread[k + 1] = min(max(variance, tuning.LEAST_SPREAD), 1.0)
        usual += spread[k + 1] / size
    for k in range(size):
        spread[k + 1] = max(spread[k + 1], usual)
