"""Data augmentation under a multivariate normal: draw the gaps, then the parameters, in turn.

The letters are those of `conditional`. With the completed table's mean x̄ and scatter S, and a
prior with the diagonal scale Ψ, the parameters are drawn from

    W ~ Wishart(df, (S + Ψ)⁻¹),  μ ~ N(x̄, W⁻¹ / n).
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.normal.conditional import GappyRows, add_products, factorise, solve_row
from fastimpute.kernels.policy import Floats, helper, kernel
from fastimpute.kernels.simd.lanes import after, item, put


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
def _draw_gaps(
    rows: GappyRows,
    start: int,
    stop: int,
    H: Floats,
    rng: np.random.Generator,
    x: Floats,
    L: Floats,
) -> None:
    Z, starts, columns, repeats = rows
    for gap in range(starts[start], starts[stop]):
        put(x, gap, rng.standard_normal())
    for r in range(start, stop):
        first, k = item(starts, r), item(starts, r + 1) - item(starts, r)
        if r == start or not repeats[r]:
            factorise(H, columns, first, k, L)
        solve_row(H, Z, r, columns, first, k, L, x)


@helper()
def _keep_within(
    rows: GappyRows,
    r: int,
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
        fits &= limits[0, columns[a]] <= x[a] <= limits[1, columns[a]]
    for a in range(first, last):
        if not fits:
            j, b, c = columns[a], 0.0, 0
            while c < H.shape[1]:
                b, c = b + H[j, c] * rows.Z[r, c], after(c)
            c, old[a] = first, 0.0
            while c < last:
                b, c = b + H[j, columns[c]] * old[c], after(c)
            mean, sd = b / -H[j, j], 1 / np.sqrt(-H[j, j])
            z = _normal_between(rng, (limits[0, j] - mean) / sd, (limits[1, j] - mean) / sd)
            x[a] = mean + sd * z
        old[a] = x[a]


@helper()
def _draw_parameters(
    posterior: Posterior, sums: Floats, rng: np.random.Generator, H: Floats, mean: Floats, L: Floats
) -> None:
    T, C, G, p = posterior.observed, sums[0], sums[1], len(H)
    n, M, U = T[p, p], C, G  # the sums are spent once S + Ψ = L Lᵀ is known
    for a in range(p):
        mean[a] = (T[a, p] + C[a, p]) / n
        for b in range(a + 1):
            rest = T[a, b] + C[a, b] + C[b, a] + G[a, b] - n * mean[a] * mean[b]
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
    for a in range(p):
        rest = rng.standard_normal()
        for b in range(a):
            rest -= M[b, a] * U[0, b]
        U[0, a] = rest / M[a, a]
        mean[a] += U[0, a] / np.sqrt(n)
        for b in range(a + 1):
            product = 0.0
            for c in range(p):
                product += M[a, c] * M[b, c]
            H[a, b] = H[b, a] = -product
    for a in range(p):
        product = 0.0
        for b in range(p):
            product -= H[a, b] * mean[b]
        H[a, p] = product


@kernel()
def augment(
    rows: GappyRows,
    start: int,
    stop: int,
    posterior: Posterior,
    limits: Floats,
    rng: np.random.Generator,
    H: Floats,
    fills: Floats,
    sums: Floats,
    L: Floats,
    trace: Floats,
) -> None:
    """Advance a chain, whose state is H and `fills`, by a step for each row of `trace`.

    A step draws the gaps of the rows `start:stop` into both rows of `fills` (2, gaps), or only
    the first if `limits` (2, p) is empty, and adds them to `sums` (2, padded, padded). It then
    draws the parameters, records μ and log diag W in `trace` (steps, 2, p), and clears the sums.
    With no row in `trace`, only the gaps are drawn, once. L comes from `workspace`.
    """
    Z, starts, columns, _ = rows
    x, old, C, G = fills[0], fills[1], sums[0], sums[1]
    for step in range(max(len(trace), 1)):
        _draw_gaps(rows, start, stop, H, rng, x, L)
        for r in range(start, stop if len(limits) else start):
            _keep_within(rows, r, H, limits, rng, x, old)
        for r in range(start, stop):
            first = item(starts, r)
            add_products(Z, r, columns, first, item(starts, r + 1) - first, x, C, G)
        if len(trace):
            _draw_parameters(posterior, sums, rng, H, trace[step, 0], L)
            for j in range(len(H)):
                trace[step, 1, j] = np.log(-H[j, j])
            for place in range(sums.size):
                put(sums, place, 0.0)
