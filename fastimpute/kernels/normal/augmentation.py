"""Data augmentation under a multivariate normal: draw the gaps, then the parameters, in turn.

The letters are those of `conditional`. With the completed table's mean x̄ and scatter S, and a
prior with the diagonal scale Ψ, the parameters are drawn from

    W ~ Wishart(df, (S + Ψ)⁻¹),  μ ~ N(x̄, W⁻¹ / n).

Four chains advance at once. They share the pattern of gaps, so each step of a row's small solve is
one SIMD instruction for all four. Their noise is the Box-Muller transform of a hashed counter,
which vectorises.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from fastimpute.kernels.matrices import add_gram, add_outer
from fastimpute.kernels.normal.conditional import GappyRows
from fastimpute.kernels.policy import Floats, Ints, helper, integer, kernel
from fastimpute.kernels.simd import (
    DOUBLES,
    QUAD,
    after,
    aligned_zeros,
    item,
    lane_of,
    load,
    put,
    quad,
    root,
    scratch,
    splat,
    totals,
)

_BLOCK = 64  # sparse rows, which stay in the first cache
# The constants of the SplitMix64 generator.
_STEP, _MIX_1, _MIX_2 = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_ROOT_HALF = int(np.float64(0.5**0.5).view(np.int64))
_BITS_OF_2_52 = int(np.float64(2.0**52).view(np.int64))
_ATANH = tuple(2 / k for k in range(11, 0, -2))
_SIN = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(6, -1, -1))
_COS = tuple((-1) ** k / math.factorial(2 * k) for k in range(6, -1, -1))


@helper(inline=True)
def _hashed(counter: np.uint64) -> np.int64:
    z = counter * _STEP
    z = (z ^ z >> np.uint64(30)) * _MIX_1
    z = (z ^ z >> np.uint64(27)) * _MIX_2
    return np.int64(z ^ z >> np.uint64(31))


@helper(exact=True, inline=True)
def _as_float(whole: int | np.int64) -> float:
    """A whole number from 0 to 2^52. AVX2 has no instruction for this conversion."""
    return float(np.int64(whole | _BITS_OF_2_52).view(np.float64) - 2.0**52)


@helper(inline=True)
def _log(u: float) -> float:
    """With u = 2^k m and m near 1, log u = k log 2 + 2 atanh((m - 1) / (m + 1))."""
    bits = np.float64(u).view(np.int64)
    k = (bits - _ROOT_HALF) >> 52
    m = np.int64(bits - (k << 52)).view(np.float64)
    s, c = (m - 1) / (m + 1), _ATANH
    t = s * s
    series = ((((c[0] * t + c[1]) * t + c[2]) * t + c[3]) * t + c[4]) * t + c[5]
    return float(_as_float(k + 64) - 64) * math.log(2) + s * series


@helper(inline=True)
def _series(c: tuple[float, ...], t: float) -> float:
    return (((((c[0] * t + c[1]) * t + c[2]) * t + c[3]) * t + c[4]) * t + c[5]) * t + c[6]


@helper()
def _fill_normal(key: int, start: int, stop: int, out: Floats) -> None:
    """Write the pairs `start:stop` of `out.flat`. Pair i depends on `key` + i alone.

    A pair's radius takes 32 bits, so no draw passes 6.8; its error is under 1e-8.
    """
    for i in range(start, stop):
        bits = _hashed(np.uint64(key + i))
        radius = np.sqrt(-2 * _log((_as_float(bits & 0xFFFFFFFF) + 0.5) * 2.0**-32))
        angle = (_as_float((bits >> 33) + 2**30) - 2**30 + 0.5) * (math.pi * 2.0**-31)
        sign = -1.0 if bits & 2**32 else 1.0
        put(out, 2 * i, radius * angle * _series(_SIN, angle * angle))
        put(out, 2 * i + 1, radius * sign * _series(_COS, angle * angle))


class RowModels(NamedTuple):
    """Each chain's H, as (p, chains, padded), and its precision W again as (p, p, chains)."""

    H: Floats
    W: Floats


def four_models(H: Floats) -> RowModels:
    """From up to four row models (models, p, padded), which repeat if fewer."""
    p, q = H.shape[1:]
    models = RowModels(aligned_zeros(p, QUAD, q), aligned_zeros(p, p, QUAD))
    models.H[:] = H[np.arange(QUAD) % len(H)].transpose(1, 0, 2)
    models.W[:] = -models.H[:, :, :p].transpose(0, 2, 1)
    return models


@helper()
def _factor_room(p: int) -> Floats:
    """Working space L, for a packed factor and then L⁻¹b."""
    return np.zeros((p * (p + 3) // 2, QUAD))


class DrawSums(NamedTuple):
    """C = Σ x zᵀ, laid out as H, and the lower triangle of G = Σ x xᵀ, laid out as W."""

    C: Floats
    G: Floats


@helper(inline=True)
def _factorise(W: Floats, columns: Ints, first: int, k: int, L: Floats) -> None:
    """W_mm = L Lᵀ, with L packed by rows and its diagonal stored as the reciprocal."""
    a = row = 0
    while a < k:
        of_w, b, other = item(columns, first + a) * len(W), 0, 0
        while b <= a:
            rest, c = quad(W, of_w + item(columns, first + b)), 0
            while c < b:
                rest, c = rest - quad(L, row + c) * quad(L, other + c), after(c)
            put(L, QUAD * (row + b), rest * quad(L, other + b) if b < a else 1.0 / root(rest))
            b = after(b)
            other += b
        a = after(a)
        row += a


@helper(inline=True)
def _solve(L: Floats, y: int, k: int, x: Floats, first: int) -> None:
    """Turn the k entries of x from `first` on into L⁻ᵀ(L⁻¹b + x). b is in L, from `y` on."""
    a = row = 0
    while a < k:
        rest, c = quad(L, y + a), 0
        while c < a:
            rest, c = rest - quad(L, row + c) * quad(L, y + c), after(c)
        put(L, QUAD * (y + a), rest * quad(L, row + a))
        a = after(a)
        row += a
    while a > 0:
        row, a = row - a, a - 1
        rest = quad(L, y + a) + quad(x, first + a)
        c = a + 1
        below = row + 2 * a + 1
        while c < k:
            rest, c = rest - quad(L, below) * quad(x, first + c), after(c)
            below += c
        put(x, QUAD * (first + a), rest * quad(L, row + a))


@helper()
def _draw_gaps(
    rows: GappyRows, start: int, stop: int, models: RowModels, x: Floats, L: Floats
) -> None:
    """Turn standard normal x (gaps, chains) into L⁻ᵀ(L⁻¹b + x) for the rows `start:stop`."""
    (Z, starts, columns, repeats, _), (H, W) = rows, models
    q, y = Z.shape[1], len(L) - len(H)
    for r in range(start, stop):
        first, k = item(starts, r), item(starts, r + 1) - item(starts, r)
        if r == start or not repeats[r]:
            _factorise(W, columns, first, k, L)
        a = 0
        while a < k:
            s0 = s1 = s2 = s3 = splat(0.0)
            h, c = item(columns, first + a) * QUAD * q, 0
            while c * DOUBLES < q:
                z, place = load(Z, r * q + c * DOUBLES), h + c * DOUBLES
                s0, s1 = s0 + z * load(H, place), s1 + z * load(H, place + q)
                s2, s3 = s2 + z * load(H, place + 2 * q), s3 + z * load(H, place + 3 * q)
                c = after(c)
            put(L, QUAD * (y + a), totals(s0, s1, s2, s3))
            a = after(a)
        _solve(L, y, k, x, first)


@helper()
def _by_covariance(models: RowModels, L: Floats) -> tuple[Floats, Floats, Floats]:
    """T, for which [noise, 1] T is [x, 1] with x ~ N(μ, Σ), and Σ, both laid out as H; Σ as W."""
    (H, W), p = models, len(models.H)
    y, x, covariance = len(L) - p, np.empty((p, QUAD)), np.empty(W.shape)
    both = scratch((2 * p + 1) * QUAD, p + 1).reshape((2 * p + 1, QUAD, H.shape[2]))
    _factorise(W, np.arange(p), integer(0), p, L)
    for row in range(len(both)):  # solve for unit noise, then for b = Wμ, then for unit b
        for a in range(p):
            for chain in range(QUAD):
                x[a, chain] = a == row
                L[y + a, chain] = H[a, chain, p] if row == p else a == row - p - 1
        _solve(L, y, p, x, integer(0))
        for chain in range(QUAD):
            both[row, chain, p] = row == p
            for a in range(p):
                both[row, chain, a] = x[a, chain]
                covariance[max(row - p - 1, 0), a, chain] = x[a, chain]
    return both[: p + 1], both[p + 1 :], covariance


@helper()
def _add_sparse_rows(
    rows: GappyRows, start: int, stop: int, models: RowModels, key: int, L: Floats, C: Floats
) -> None:
    """Draw rows that are listed by their readings o, and add their Σ x xᵀ to C + Cᵀ.

    A draw x from N(μ, Σ) becomes one given the readings by adding Σ_·o Σ_oo⁻¹ (z_o - x_o).
    """
    (Z, starts, columns, repeats, _), (p, _, q) = rows, C.shape
    T, S, covariance = _by_covariance(models, L)
    y, weights = len(L) - p, np.empty((p, QUAD))
    noise = np.empty((_BLOCK // 4, p * QUAD * 4))
    X = scratch(QUAD * _BLOCK, q).reshape((QUAD, _BLOCK, q))
    grams = scratch(QUAD * q, q).reshape((QUAD, q, q))
    for top in range(start, stop, _BLOCK):
        count = min(_BLOCK, stop - top)
        _fill_normal(key + 2 * p * (top - start), integer(0), noise.size // 2, noise)
        for chain in range(QUAD):
            for i in range(0, count, 4):
                for c in range(0, q, DOUBLES):
                    mean = load(T, (p, chain, c))
                    tile = (mean, mean, mean, mean)
                    for a in range(c, p):  # T is triangular
                        place = (a * QUAD + chain) * 4
                        tile = add_outer(tile, noise, i // 4, place, load(T, (a, chain, c)))
                    for a in range(4):
                        put(X, (chain, i + a, c), tile[a])
        for i in range(count):
            first = item(starts, top + i)
            k, a = item(starts, top + i + 1) - first, 0
            while a < k:
                j = item(columns, first + a)
                for chain in range(QUAD):
                    put(L, (y + a, chain), item(Z, (top + i, j)) - item(X, (chain, i, j)))
                    put(weights, (a, chain), 0.0)
                a = after(a)
            if i == 0 or not repeats[top + i]:
                _factorise(covariance, columns, first, k, L)
            _solve(L, y, k, weights, integer(0))
            for chain in range(QUAD):
                for c in range(0, q, DOUBLES):
                    x, a = load(X, (chain, i, c)), 0
                    while a < k:
                        along = load(S, (item(columns, first + a), chain, c))
                        x, a = x + item(weights, (a, chain)) * along, after(a)
                    put(X, (chain, i, c), x)
        for chain in range(QUAD):
            add_gram(X[chain], count, grams[chain])
    for chain in range(QUAD):
        for a in range(p):
            for b in range(a, p + 1):
                C[a, chain, b] += grams[chain, a, b] / (2 if a == b else 1)


@helper()
def _add_draws(rows: GappyRows, start: int, stop: int, x: Floats, sums: DrawSums) -> None:
    (Z, starts, columns, _, _), (C, G) = rows, sums
    q = Z.shape[1]
    for r in range(start, stop):
        first = a = item(starts, r)
        while a < item(starts, r + 1):
            j, drawn, c = item(columns, a), quad(x, a), 0
            while c * DOUBLES < q:
                z = load(Z, r * q + c * DOUBLES)
                for chain in range(QUAD):
                    place = (j * QUAD + chain) * q + c * DOUBLES
                    put(C, place, load(C, place) + z * lane_of(drawn, chain))
                c = after(c)
            c = first
            while c <= a:
                place = j * len(G) + item(columns, c)
                put(G, QUAD * place, quad(G, place) + drawn * quad(x, c))
                c = after(c)
            a = after(a)


@kernel()
def gap_moments(rows: GappyRows, start: int, stop: int, models: RowModels, out: Floats) -> None:
    """Write each gap's mean and variance under each model to `out` (2, gaps, chains), all zeros."""
    _, starts, _, repeats, _ = rows
    means = out[0]
    variances = out[1]
    L = _factor_room(len(models.H))
    y = len(L) - len(models.H)
    while start < stop:
        end = start + 1
        while end < stop and repeats[end]:
            end += 1
        _draw_gaps(rows, start, end, models, means, L)
        k = starts[start + 1] - starts[start]
        for b in range(k):  # the variance is the square of L⁻¹'s column b
            row = b * (b + 1) // 2
            entry = quad(L, row + b)
            squares, a = entry * entry, b + 1
            while a < k:
                put(L, QUAD * (y + a - 1), entry)
                row += a
                rest, c = quad(L, row + b) * quad(L, y + b), b + 1
                while c < a:
                    rest, c = rest + quad(L, row + c) * quad(L, y + c), after(c)
                entry = 0.0 - rest * quad(L, row + a)
                squares, a = squares + entry * entry, after(a)
            for r in range(start, end):
                put(variances, QUAD * (starts[r] + b), squares)
        start = end


class ObservedScatter(NamedTuple):
    """`observed` is Zᵀ Z over all rows, with Ψ added to its diagonal."""

    observed: Floats
    df: float


@helper()
def _normal_between(rng: Generator, low: float, high: float) -> float:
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
    rows: GappyRows, r: int, chain: int, H: Floats, limits: Floats, rng: Generator, fills: Floats
) -> None:
    """If a row's draw x breaks a limit, redraw its old fills one at a time, each within limits.

    Whether x fits does not depend on the old fills, so the mix of both moves is exact.
    """
    x, old, columns = fills[0], fills[1], rows.columns
    first = rows.starts[r]
    last = rows.starts[r + 1]
    fits = True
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
    scatter: ObservedScatter, sums: DrawSums, chain: int, rng: Generator, models: RowModels
) -> Floats:
    """Draw one chain's model, and return its mean."""
    T = scatter.observed
    C, G = sums
    H, W = models
    p = len(H)
    L, M, mean = np.empty((p, p)), np.empty((p, p)), np.empty(p)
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
        M[a, a] = np.sqrt(2 * rng.standard_gamma((scatter.df - (p - 1 - a)) / 2))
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
    return mean


@kernel()
def augment(
    chains: tuple[GappyRows, Floats, RowModels, Floats],
    block: tuple[int, int],
    scatter: ObservedScatter,
    rng: Generator,
    key: int,
    sums: DrawSums,
    trace: Floats,
) -> None:
    """Advance four `chains` (rows, limits, models, fills) by a step for each row of `trace`.

    A step draws the gaps of a `block` of rows into `fills` (2, gaps, chains), of which only the
    first half is needed if `limits` (2, p) is empty, and adds them to `sums`. Its noise takes
    `2 * gaps` counters from `key` on. It then draws the parameters, records μ and log diag W in
    `trace` (steps, chains, 2, p), and clears the sums. With no row in `trace`, only the gaps are
    drawn, once.
    """
    rows, limits, models, fills = chains
    (start, end), x, L = block, fills[0], _factor_room(len(models.H))
    stop = min(max(start, rows.first_sparse), end)
    for step in range(max(len(trace), 1)):
        if stop < end:
            _add_sparse_rows(rows, stop, end, models, int(rng.random() * 2**62), L, sums.C)
        _fill_normal(key + 2 * len(x) * step, 2 * rows.starts[start], 2 * rows.starts[stop], x)
        _draw_gaps(rows, start, stop, models, x, L)
        for r in range(start, stop if len(limits) else start):
            for chain in range(QUAD):
                _keep_within(rows, r, chain, models.H, limits, rng, fills)
        _add_draws(rows, start, stop, x, sums)
        if len(trace):
            for chain in range(QUAD):
                mean = _draw_parameters(scatter, sums, chain, rng, models)
                for j in range(len(mean)):
                    trace[step, chain, 0, j] = mean[j]
                    trace[step, chain, 1, j] = np.log(models.W[j, j, chain])
            sums.C.fill(0.0)
            sums.G.fill(0.0)
