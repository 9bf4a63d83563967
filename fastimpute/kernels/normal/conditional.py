"""The gaps of a row given its readings, under a multivariate normal; and EM's expectation step.

With precision W and mean μ, the gaps m of a row whose readings are x_o are normal with

    covariance W_mm⁻¹ and mean W_mm⁻¹ b,  where b = (Wμ)_m - W_mo x_o,

so a row costs a solve only as large as its number of gaps. A row is stored as z: zeros in its
gaps, then a 1, then zeros up to whole SIMD lanes. With H = [-W, Wμ, 0], b is H_m z.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints, helper, kernel
from fastimpute.kernels.simd import (
    DOUBLES,
    after,
    aligned_zeros,
    item,
    load,
    put,
    splat,
    total,
    whole_lanes,
)

# Solving for k gaps costs k³. In those units, solving for the readings costs this much more, times
# p² for each row and p³ for each model.
_SPARSE_ROW_WORK, _SPARSE_MODEL_WORK = 1, 20


class GappyRows(NamedTuple):
    """Rows Z with a gap, alike ones together. Row r lacks `columns[starts[r]:starts[r + 1]]`.

    `repeats` marks a row with the gaps of the one before, which can share its factorisation.
    From `first_sparse` on, `columns` lists a row's readings instead, since they are fewer.
    """

    Z: Floats
    starts: Ints
    columns: Ints
    repeats: Bools
    first_sparse: int


def stored(values: Floats) -> Floats:
    """The rows z of a table (rows, p) with NaN in its gaps."""
    n, p = values.shape
    Z = aligned_zeros(n, whole_lanes(p + 1))
    np.copyto(Z[:, :p], values, where=~np.isnan(values))
    Z[:, p] = 1
    return Z


def gappy_rows(values: Floats, for_sums: bool = False) -> tuple[GappyRows, Ints]:
    """Arrange the gappy rows. Also returns the place of each gap among the NaNs, row by row.

    Rows are listed by their readings only `for_sums`, which need no single gap's value.
    """
    missing, p = np.isnan(values), values.shape[1]
    counts, patterns = np.count_nonzero(missing, axis=1), np.packbits(missing, axis=1)
    order = np.lexsort((*patterns.T, counts))[len(counts) - np.count_nonzero(counts) :]
    saving = counts**3.0 - (p - counts) ** 3.0 - _SPARSE_ROW_WORK * p**2
    is_sparse = (saving > 0) & for_sums & (saving.clip(0).sum() > _SPARSE_MODEL_WORK * p**3)
    missing[is_sparse] ^= True
    counts[is_sparse] = p - counts[is_sparse]
    starts = np.append(0, np.cumsum(counts[order]))
    repeats = np.zeros(len(order), bool)
    repeats[1:] = (patterns[order[1:]] == patterns[order[:-1]]).all(axis=1)
    columns = np.flatnonzero(missing[order]) % max(p, 1)
    first = np.cumsum(counts) - counts
    places = np.repeat(first[order] - starts[:-1], counts[order]) + np.arange(len(columns))
    first_sparse = len(order) - int(is_sparse.sum())
    return GappyRows(stored(values[order]), starts, columns, repeats, first_sparse), places


def row_model(mean: Floats, precision: Floats) -> Floats:
    """H (p, padded)."""
    p = len(mean)
    H = aligned_zeros(p, whole_lanes(p + 1))
    H[:, :p], H[:, p] = -precision, precision @ mean
    return H


@helper(inline=True)
def factorise(H: Floats, columns: Ints, first: int, k: int, L: Floats) -> None:
    """W_mm = L Lᵀ for m = `columns[first:first + k]`. L's diagonal is stored as its reciprocal."""
    q, a = H.shape[1], 0
    while a < k:
        row, b = item(columns, first + a) * q, 0
        while b <= a:
            rest, c = -item(H, row + item(columns, first + b)), 0
            while c < b:
                rest, c = rest - item(L, a * q + c) * item(L, b * q + c), after(c)
            if b < a:
                put(L, a * q + b, rest * item(L, b * q + b))
            else:
                put(L, a * q + a, 1 / np.sqrt(rest))
            b = after(b)
        a = after(a)


@helper(inline=True)
def solve_row(
    H: Floats, Z: Floats, r: int, columns: Ints, first: int, k: int, L: Floats, x: Floats
) -> None:
    """Replace the row's k entries of x by L⁻ᵀ(L⁻¹b + x): the mean for zeros, a draw for noise."""
    (p, q), a = H.shape, 0
    y = p * q
    while a < k:
        row, products, c = item(columns, first + a) * q, splat(0.0), 0
        while c * DOUBLES < q:
            products = products + load(H, row + c * DOUBLES) * load(Z, r * q + c * DOUBLES)
            c = after(c)
        rest, c = total(products), 0
        while c < a:
            rest, c = rest - item(L, a * q + c) * item(L, y + c), after(c)
        put(L, y + a, rest * item(L, a * q + a))
        a = after(a)
    while a > 0:
        a -= 1
        rest, c = item(L, y + a) + item(x, first + a), a + 1
        while c < k:
            rest, c = rest - item(L, c * q + a) * item(x, first + c), after(c)
        put(x, first + a, rest * item(L, a * q + a))


@kernel()
def _expect(
    rows: GappyRows, start: int, stop: int, H: Floats, to_b: Floats, out: Floats, sums: Floats
) -> None:
    """Write each gap's mean x and variance. Add x zᵀ to C, and x xᵀ + V to G's lower triangle.

    V is W_mm⁻¹, and b comes from `to_b`. For sparse rows, Σ_oo stands for W_mm, and G loses V.
    """
    (Z, starts, columns, repeats, first_sparse), (p, q) = rows, H.shape
    means, variances, C, G = out[0], out[1], sums[0], sums[1]
    L, V = np.empty((p + 1, q)), np.empty((p, p))
    for r in range(start, stop):
        first, k = starts[r], starts[r + 1] - starts[r]
        if r == start or not repeats[r]:
            factorise(H, columns, first, k, L)
            for a in range(k - 1, -1, -1):  # from Lᵀ V = L⁻¹
                for b in range(k - 1, a - 1, -1):
                    rest, c = L[a, a] if a == b else 0.0, a + 1
                    while c < k:
                        rest, c = rest - L[c, a] * V[c, b], after(c)
                    V[a, b] = V[b, a] = rest * L[a, a]
        for a in range(k):
            put(means, first + a, 0.0)
            put(variances, first + a, V[a, a])
        solve_row(to_b, Z, r, columns, first, k, L, means)
        sign, a = 1.0 if r < first_sparse else -1.0, 0
        while a < k:
            j, x, c = item(columns, first + a), item(means, first + a), 0
            while c * DOUBLES < q:
                place = (j, c * DOUBLES)
                put(C, place, load(C, place) + x * load(Z, (r, c * DOUBLES)))
                c = after(c)
            c = 0
            while c <= a:
                place = (j, item(columns, first + c))
                put(G, place, item(G, place) + x * item(means, first + c) + sign * item(V, (a, c)))
                c = after(c)
            a = after(a)


def row_blocks(rows: GappyRows, work: float) -> list[tuple[int, int]]:
    """Ranges of rows that each take about `work` operations."""
    k = np.diff(rows.starts).astype(np.float64)
    block = np.cumsum(k * (k * k + 4 * rows.Z.shape[1] + 100)) // work
    edges = [0, *(np.flatnonzero(np.diff(block)) + 1).tolist(), len(k)]
    return list(pairwise(edges))


def expect(rows: GappyRows, block: tuple[int, int], H: Floats, out: Floats) -> Floats:
    """Write the mean and variance of a block's gaps to `out` (2, gaps).

    Returns what the gaps are expected to add to the sums of products of [x, 1], (p + 1, p + 1).
    Sparse rows add their readings' products too: their expected [x, 1] is T [v, 1], where T is
    [Σ, μ] over [0, 1], and v = Σ_oo⁻¹ (z_o - μ_o).
    """
    (p, q), sparse = H.shape, min(max(rows.first_sparse, block[0]), block[1])

    def products(start: int, stop: int, H: Floats, to_b: Floats) -> Floats:
        sums = aligned_zeros(2, q, q)
        _expect(rows, start, stop, H, to_b, out, sums)
        C, G = sums[:, : p + 1, : p + 1]
        C[:, :p] *= start < sparse
        return np.asarray(C + G + (C + G).T - np.diag(G.diagonal()))

    added = products(block[0], sparse, H, H)
    if sparse < block[1]:
        T, to_b = np.eye(p + 1, q), np.eye(p, q)
        T[:p, : p + 1] = np.linalg.solve(-H[:, :p], np.column_stack([np.eye(p), H[:, p]]))
        to_b[:, p] = -T[:p, p]
        B = products(sparse, block[1], -T[:p], to_b)
        B[p, p], T = block[1] - sparse, T[:, : p + 1]
        added += T @ B @ T.T
        added[:p, :p] += B[p, p] * T[:p, :p]
    return (added + added.T) / 2
