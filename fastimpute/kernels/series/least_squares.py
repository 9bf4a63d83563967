"""Generalised least squares for one sensor: whitened products, and a Bayesian ridge on them."""

import numpy as np

from fastimpute.kernels.linear.cholesky import forward
from fastimpute.kernels.linear.products import add_gram
from fastimpute.kernels.policy import Floats, Ints, helper, integer, kernel
from fastimpute.kernels.series.features import FEATURES, Signals
from fastimpute.kernels.series.process import NOISE, STATES, WIDTH
from fastimpute.kernels.series.tuning import DEPENDENCE, OUTLIER, STUDENT
from fastimpute.kernels.simd.lanes import after, item, load, put, splat
from fastimpute.kernels.simd.padding import scratch

_TILE = 48  # rows that stay in the first cache


@kernel()
def robust_scales(V: Floats, z: Floats, square: Floats, out: Floats) -> None:
    """w / √V for each reading, where w² is a Student weight from the innovations around it.

    It keeps spikes and steps from steering a regression. `square` has two more entries than z.
    """
    m, mean = 0, 0.0
    for i in range(len(z)):
        if z[i] == z[i]:
            m += 1
            square[m] = z[i] * z[i] / V[i]
            mean += square[m]
    square[0] = square[m + 1] = 0.0
    limit, mean = OUTLIER * mean / m, 1e-300
    for k in range(1, m + 1):
        mean += item(square, k) if item(square, k) < limit else limit
    k = 0
    for i in range(len(z)):
        k += z[i] == z[i]
        out[i] = 0.25 * square[k - 1] + 0.5 * square[k] + 0.25 * square[k + 1]
    for i in range(len(z)):
        out[i] = np.sqrt((STUDENT + 1) / ((STUDENT + out[i] * m / mean) * V[i]))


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
        unit = DEPENDENCE * noise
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
