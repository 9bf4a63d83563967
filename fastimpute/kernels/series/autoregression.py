"""The most likely gaps of a vector autoregression, all solved at once."""

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, as_array, kernel
from fastimpute.kernels.simd import DOUBLES, after, item, lane_of, load, put, splat, total

_PAIR = 2 * DOUBLES  # entries worked on at once. As many zeros follow each row of the factor.


@kernel()
def _solve(
    cells: Ints,
    M: Floats,
    w: Floats,
    N: Floats,
    v: Floats,
    ridge: float,
    T: Floats,
    U: Floats,
    x: Floats,
) -> None:
    """Row i of the factor starts at U[start[i]], and covers the cells from i up to stop[i]."""
    rows, columns, start, stop = cells[0], cells[1], cells[2], cells[3]
    p, lags, first = len(N), len(T) - 1, 0
    for i in range(len(rows)):
        row, column, diagonal, size = rows[i], columns[i], start[i], stop[i] - i
        for h in range(lags + 1):  # T[h] ties this cell to every column, h rows later
            c = 0
            while c < p:
                q, l = load(N, (column, c)) * (item(v, row) if h == 0 else 0.0), 0
                while l + h <= lags:
                    q += load(M, ((l + h) * p + column, l * p + c)) * item(w, row + h + l)
                    l = after(l)
                put(T, (h, c), q)
                c = after(c + DOUBLES - 1)
        k = 0
        while k < size:
            put(U, diagonal + k, item(T, (item(rows, i + k) - row, item(columns, i + k))))
            k = after(k)
        while stop[first] <= i:
            first += 1
        at, k0, scale, solved = 0, first, 0.0, 0.0
        while at < size:
            while item(stop, k0) <= i + at:
                k0 = after(k0)
            a0, a1, k = load(U, diagonal + at), load(U, diagonal + at + DOUBLES), k0
            b0 = b1 = splat(0.0)
            while k < i:
                above = item(start, k) + i - k
                u = item(U, above)
                a0, a1, b0, b1 = (  # two pairs of sums take turns, so that no product waits
                    b0 - u * load(U, above + at),
                    b1 - u * load(U, above + at + DOUBLES),
                    a0,
                    a1,
                )
                k = after(k)
            a0, a1 = a0 + b0, a1 + b1
            if at == 0:
                pivot = lane_of(a0, 0)
                scale = 1 / np.sqrt(ridge + (pivot if pivot > 0 else 0.0))
                solved = item(x, i) * scale
            a0, a1 = a0 * scale, a1 * scale
            put(U, diagonal + at, a0)
            put(U, diagonal + at + DOUBLES, a1)
            put(x, i + at, load(x, i + at) - a0 * solved)
            put(x, i + at + DOUBLES, load(x, i + at + DOUBLES) - a1 * solved)
            at += _PAIR
        U[diagonal], x[i] = scale, solved  # the diagonal is kept as its reciprocal
    for i in range(len(rows) - 1, -1, -1):
        sums, k = splat(0.0), 1
        while k < stop[i] - i:
            sums, k = sums + load(U, start[i] + k) * load(x, i + k), after(k + DOUBLES - 1)
        x[i] = (x[i] - total(sums)) * U[start[i]]


def solve_gaps(
    rows: Ints, columns: Ints, M: Floats, w: Floats, N: Floats, v: Floats, ridge: float, b: Floats
) -> Floats:
    """Solve (Q + ridge I) x = b, where Q is the precision among the cells (rows, columns).

    The whole series has the energy Σ w[u] zᵀ M z + v[u] yᵀ N y, where y is row u and z stacks rows
    u, u - 1, … u - lags; w has `lags` entries past the last row. Cells come in row-major order, so
    Q = UᵀU is banded: each cell costs the square of the gaps in `lags` rows.
    """
    lags, places = len(M) // len(N) - 1, np.arange(len(rows))
    stop = np.searchsorted(rows, rows + lags, "right")
    sizes = stop - places + _PAIR
    cells = np.array([rows, columns, np.cumsum(sizes) - sizes, stop], np.int64)
    # The kernel reads whole lanes.
    M, N = (as_array(np.hstack([part, np.zeros((len(part), DOUBLES))])) for part in (M, N))
    T, U = np.empty((lags + 1, N.shape[1])), np.zeros(sizes.sum())
    x = np.append(b, np.zeros(_PAIR))
    _solve(cells, M, as_array(w), N, as_array(v), float(ridge), T, U, x)
    return x[: len(rows)]
