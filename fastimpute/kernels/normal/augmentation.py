"""Data augmentation under a multivariate normal: draw the gaps, then the parameters, in turn.

The letters are those of `conditional`. With the completed table's mean x̄ and scatter S, and a
prior with the diagonal scale Ψ, the parameters are drawn from

    W ~ Wishart(df, (S + Ψ)⁻¹),  μ ~ N(x̄, W⁻¹ / n).
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.normal.conditional import GappyRows
from fastimpute.kernels.normal.gap_draws import RowModels, Sums, add_draws, draw_gaps
from fastimpute.kernels.normal.noise import fill_normal
from fastimpute.kernels.policy import Floats, helper, kernel
from fastimpute.kernels.simd.lanes import after, put
from fastimpute.kernels.simd.quads import QUAD


class Posterior(NamedTuple):
    """`observed` is Zᵀ Z over all rows, with Ψ added to its diagonal."""

    observed: Floats
    df: float


@helper()
def _normal_between(rng: np.random.Generator, low: float, high: float) -> float:
    """A standard normal draw within limits, by a rejection that stays quick far in a tail."""
    sign = 1.0
    if high < -low:
        low, high, sign = -high, -low, -1.0
    peak = max(low, 0.0)
    rate = peak + 1.0
    for _ in range(1000):
        if (high - low) * rate < 2.0:
            z = low + (high - low) * rng.random()
            log_chance = (peak * peak - z * z) / 2
        elif low < 0.0:
            z, log_chance = rng.standard_normal(), 0.0
        else:
            z = low - np.log(rng.random()) / rate
            log_chance = -((z - rate) ** 2) / 2
        if low <= z <= high and np.log(rng.random()) <= log_chance:
            return sign * z
    return sign * peak  # limits too close together to tell apart in floating point


@helper()
def _keep_within(
    rows: GappyRows,
    r: int,
    chain: int,
    H: Floats,
    limits: Floats,
    rng: np.random.Generator,
    x: Floats,
    old: Floats,
) -> None:
    """If a row's draw x breaks a limit, redraw its `old` fills one at a time, each within limits.

    Whether x fits does not depend on the old fills, so the mix of both moves is exact.
    """
    columns, first, last, fits = rows.columns, rows.starts[r], rows.starts[r + 1], True
    for a in range(first, last):
        fits &= limits[0, columns[a]] <= x[a, chain] <= limits[1, columns[a]]
    for a in range(first, last):
        if not fits:
            j, b, c = columns[a], 0.0, 0
            while c < H.shape[2]:
                b, c = b + H[j, chain, c] * rows.Z[r, c], after(c)
            c, old[a, chain] = first, 0.0
            while c < last:
                b, c = b + H[j, chain, columns[c]] * old[c, chain], after(c)
            mean, sd = b / -H[j, chain, j], 1 / np.sqrt(-H[j, chain, j])
            z = _normal_between(rng, (limits[0, j] - mean) / sd, (limits[1, j] - mean) / sd)
            x[a, chain] = mean + sd * z
        old[a, chain] = x[a, chain]


@helper()
def _draw_parameters(
    posterior: Posterior,
    sums: Sums,
    chain: int,
    rng: np.random.Generator,
    models: RowModels,
    mean: Floats,
    room: Floats,
) -> None:
    T, (C, G), (H, W), L, M, p = posterior.observed, sums, models, room[0], room[1], len(mean)
    n = T[p, p]
    for a in range(p):
        mean[a] = (T[a, p] + C[a, chain, p]) / n
        for b in range(a + 1):
            rest = (
                T[a, b] + C[a, chain, b] + C[b, chain, a] + G[a, b, chain] - n * mean[a] * mean[b]
            )
            for c in range(b):
                rest -= L[a, c] * L[b, c]
            L[a, b] = rest * L[b, b] if b < a else 1 / np.sqrt(rest)
    # Bartlett: with U upper triangular and M = L⁻ᵀ U, W = M Mᵀ and μ = x̄ + M⁻ᵀ ε / √n.
    for a in range(p):
        for b in range(p):
            M[a, b] = rng.standard_normal() if b > a else 0.0
        M[a, a] = np.sqrt(2 * rng.standard_gamma((posterior.df - (p - 1 - a)) / 2))
    for a in range(p - 1, -1, -1):
        for b in range(p):
            M[a, b] *= L[a, a]
        for c in range(a):
            for b in range(p):
                M[c, b] -= L[a, c] * M[a, b]
    for a in range(p):  # L is spent, and its first row takes M⁻ᵀ ε
        rest = rng.standard_normal()
        for b in range(a):
            rest -= M[b, a] * L[0, b]
        L[0, a] = rest / M[a, a]
        mean[a] += L[0, a] / np.sqrt(n)
        for b in range(a + 1):
            product = 0.0
            for c in range(p):
                product += M[a, c] * M[b, c]
            H[a, chain, b] = H[b, chain, a] = -product
            W[a, b, chain] = W[b, a, chain] = product
    for a in range(p):
        product = 0.0
        for b in range(p):
            product -= H[a, chain, b] * mean[b]
        H[a, chain, p] = product


@kernel()
def augment(
    rows: GappyRows,
    start: int,
    stop: int,
    posterior: Posterior,
    limits: Floats,
    rng: np.random.Generator,
    key: int,
    models: RowModels,
    fills: Floats,
    sums: Sums,
    L: Floats,
    room: Floats,
    trace: Floats,
) -> None:
    """Advance four chains, whose state is `models` and `fills`, by a step for each row of `trace`.

    A step draws the gaps of the rows `start:stop` into `fills` (2, gaps, chains), of which only the
    first half is needed if `limits` (2, p) is empty, and adds them to `sums`. Its noise takes
    `2 * gaps` counters from `key` on. It then draws the parameters, records μ and log diag W in
    `trace` (steps, chains, 2, p), and clears the sums. With no row in `trace`, only the gaps are
    drawn, once. L comes from `factor_room`, and `room` is (2, p, padded).
    """
    x, old = fills[0], fills[-1]
    for step in range(max(len(trace), 1)):
        fill_normal(key + 2 * len(x) * step, 2 * rows.starts[start], 2 * rows.starts[stop], x)
        draw_gaps(rows, start, stop, models, x, L)
        for r in range(start, stop if len(limits) else start):
            for chain in range(QUAD):
                _keep_within(rows, r, chain, models.H, limits, rng, x, old)
        add_draws(rows, start, stop, x, sums)
        if len(trace):
            for chain in range(QUAD):
                _draw_parameters(posterior, sums, chain, rng, models, trace[step, chain, 0], room)
                for j in range(len(models.W)):
                    trace[step, chain, 1, j] = np.log(models.W[j, j, chain])
            for part in sums:
                for place in range(part.size):
                    put(part, place, 0.0)
