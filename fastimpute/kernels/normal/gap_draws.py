"""Draw the gaps of rows for four chains at once, in the letters of `conditional`.

The chains share the pattern of gaps, so each step of a row's small solve is one instruction for
all four. Products with a whole row z go by lanes of columns, and share the loads of z.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.normal.conditional import GappyRows, aligned_zeros
from fastimpute.kernels.policy import Floats, Ints, helper, kernel
from fastimpute.kernels.simd.lanes import DOUBLES, after, item, lane_of, load, put, splat
from fastimpute.kernels.simd.quads import QUAD, quad, root, totals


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


def factor_room(p: int) -> Floats:
    """Working space L, for a packed factor and then L⁻¹b."""
    return aligned_zeros(p * (p + 3) // 2, QUAD)


class Sums(NamedTuple):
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


@helper()
def draw_gaps(
    rows: GappyRows, start: int, stop: int, models: RowModels, x: Floats, L: Floats
) -> None:
    """Turn standard normal x (gaps, chains) into L⁻ᵀ(L⁻¹b + x) for the rows `start:stop`."""
    (Z, starts, columns, repeats), (H, W) = rows, models
    q, y = Z.shape[1], len(L) - len(H)
    for r in range(start, stop):
        first, k = item(starts, r), item(starts, r + 1) - item(starts, r)
        if r == start or not repeats[r]:
            _factorise(W, columns, first, k, L)
        a = row = 0
        while a < k:
            s0 = s1 = s2 = s3 = splat(0.0)
            h, c = item(columns, first + a) * QUAD * q, 0
            while c * DOUBLES < q:
                z, place = load(Z, r * q + c * DOUBLES), h + c * DOUBLES
                s0, s1 = s0 + z * load(H, place), s1 + z * load(H, place + q)
                s2, s3 = s2 + z * load(H, place + 2 * q), s3 + z * load(H, place + 3 * q)
                c = after(c)
            rest, c = totals(s0, s1, s2, s3), 0
            while c < a:
                rest, c = rest - quad(L, row + c) * quad(L, y + c), after(c)
            put(L, QUAD * (y + a), rest * quad(L, row + a))
            a = after(a)
            row += a
        while a > 0:
            row, a = row - a, a - 1
            rest, c, below = quad(L, y + a) + quad(x, first + a), a + 1, row + 2 * a + 1
            while c < k:
                rest, c = rest - quad(L, below) * quad(x, first + c), after(c)
                below += c
            put(x, QUAD * (first + a), rest * quad(L, row + a))


@helper()
def add_draws(rows: GappyRows, start: int, stop: int, x: Floats, sums: Sums) -> None:
    (Z, starts, columns, _), (C, G) = rows, sums
    q = Z.shape[1]
    for r in range(start, stop):
        first = a = item(starts, r)
        while a < item(starts, r + 1):
            j, own, c = item(columns, a), quad(x, a), 0
            while c * DOUBLES < q:
                z = load(Z, r * q + c * DOUBLES)
                for chain in range(QUAD):
                    place = (j * QUAD + chain) * q + c * DOUBLES
                    put(C, place, load(C, place) + z * lane_of(own, chain))
                c = after(c)
            c = first
            while c <= a:
                place = j * len(G) + item(columns, c)
                put(G, QUAD * place, quad(G, place) + own * quad(x, c))
                c = after(c)
            a = after(a)


@kernel()
def gap_moments(
    rows: GappyRows, start: int, stop: int, models: RowModels, out: Floats, L: Floats
) -> None:
    """Write each gap's mean and variance under each model to `out` (2, gaps, chains), all zeros."""
    (_, starts, _, repeats), means, variances, y = rows, out[0], out[1], len(L) - len(models.H)
    while start < stop:
        end = start + 1
        while end < stop and repeats[end]:
            end += 1
        draw_gaps(rows, start, end, models, means, L)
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
