"""The most likely gaps of a vector autoregression, all solved at once."""

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, as_array, helper, kernel
from fastimpute.kernels.simd.lanes import DOUBLES, after, item, load, put, splat, total


@helper(inline=True)
def _dot(a: Floats, i: int, b: Floats, j: int, size: int) -> float:
    """a[i : i + size] · b[j : j + size], where zeros follow in a and numbers in b."""
    sums, k = splat(0.0), 0
    while k * DOUBLES < size:
        sums, k = sums + load(a, i + k * DOUBLES) * load(b, j + k * DOUBLES), after(k)
    return total(sums)


@kernel()
def _solve(
    rows: Ints,
    columns: Ints,
    first: Ints,
    start: Ints,
    M: Floats,
    w: Floats,
    N: Floats,
    v: Floats,
    ridge: float,
    Q: Floats,
    S: Floats,
    x: Floats,
) -> None:
    p = len(N)
    lags = len(M) // p - 1
    for i in range(len(rows)):
        begin, own, row, column = first[i], start[i], rows[i], columns[i]
        for k in range(begin, i + 1):
            h, other = item(rows, i) - item(rows, k), item(columns, k)
            q = item(v, row) * item(N, column * p + other) if h == 0 else 0.0
            l = 0
            while l + h <= lags:
                q += item(w, row + l) * item(M, (l * p + column) * len(M) + (l + h) * p + other)
                l = after(l)
            put(Q, k - begin, q)
        k = begin
        # The entries of row i that are not yet known are zero, so dot products need no tail.
        while k + 4 <= i:
            size = k - begin
            r0, r1 = start[k] + begin - first[k], start[k + 1] + begin - first[k + 1]
            r2, r3 = start[k + 2] + begin - first[k + 2], start[k + 3] + begin - first[k + 3]
            d0 = d1 = d2 = d3 = splat(0.0)
            a = 0
            while a * DOUBLES < size:
                at = a * DOUBLES
                known = load(S, own + at)
                d0, d1 = d0 + known * load(S, r0 + at), d1 + known * load(S, r1 + at)
                d2, d3 = d2 + known * load(S, r2 + at), d3 + known * load(S, r3 + at)
                a = after(a)
            r0, r1, r2, r3 = r0 + size, r1 + size, r2 + size, r3 + size
            q0 = (Q[size] - total(d0)) * item(S, r0)
            q1 = (Q[size + 1] - total(d1) - q0 * item(S, r1)) * item(S, r1 + 1)
            q2 = Q[size + 2] - total(d2) - q0 * item(S, r2) - q1 * item(S, r2 + 1)
            q2 *= item(S, r2 + 2)
            q3 = Q[size + 3] - total(d3) - q0 * item(S, r3) - q1 * item(S, r3 + 1)
            put(S, own + size, q0)
            put(S, own + size + 1, q1)
            put(S, own + size + 2, q2)
            put(S, own + size + 3, (q3 - q2 * item(S, r3 + 2)) * item(S, r3 + 3))
            k += 4
        while k <= i:
            size, other = k - begin, start[k] + begin - first[k]
            q = Q[size] - _dot(S, own, S, other, size)
            # The diagonal is kept as its reciprocal.
            if k < i:
                put(S, own + size, q * item(S, other + size))
            else:
                x[i] -= _dot(S, own, x, begin, size)
                put(S, own + size, 1 / np.sqrt(ridge + (q if q > 0 else 0.0)))
                x[i] *= item(S, own + size)
            k += 1
    for i in range(len(rows) - 1, -1, -1):
        Li, unsolved = S[start[i] : start[i + 1]], x[first[i] : i]
        q = x[i] = x[i] * Li[len(unsolved)]
        for a in range(len(unsolved)):
            unsolved[a] -= Li[a] * q


def solve_gaps(
    rows: Ints, columns: Ints, M: Floats, w: Floats, N: Floats, v: Floats, ridge: float, b: Floats
) -> Floats:
    """Solve (Q + ridge I) x = b, where Q is the precision among the cells (rows, columns).

    The whole series has the energy Σ w[u] zᵀ M z + v[u] yᵀ N y, where y is row u and z stacks rows
    u, u - 1, … u - lags; w has `lags` entries past the last row. Cells come in row-major order, so
    Q is banded: a skyline Cholesky factor costs each cell the square of the gaps in `lags` rows.
    """
    first = np.searchsorted(rows, rows - (len(M) // len(N) - 1))
    start = np.zeros(len(rows) + 1, np.int64)
    np.cumsum(np.arange(1, len(rows) + 1) - first, out=start[1:])
    x, S = np.append(b, np.zeros(DOUBLES)), np.zeros(start[-1] + DOUBLES)
    cells = [as_array(part, np.int64) for part in (rows, columns, first)]
    M, w, N, v = map(as_array, (M, w, N, v))
    _solve(cells[0], cells[1], cells[2], start, M, w, N, v, float(ridge), np.empty(len(M)), S, x)
    return x[: len(rows)]
