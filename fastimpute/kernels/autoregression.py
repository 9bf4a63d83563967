"""The most likely gaps of a vector autoregression, all solved at once."""

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, as_array, kernel


@kernel()
def _solve(
    rows: Ints,
    columns: Ints,
    first: Ints,
    start: Ints,
    M: Floats,
    w: Floats,
    p: int,
    ridge: float,
    S: Floats,
    x: Floats,
) -> None:
    lags = len(M) // p - 1
    for i in range(len(rows)):
        begin, Li = first[i], S[start[i] : start[i + 1]]
        for k in range(begin, i + 1):
            h, q = rows[i] - rows[k], 0.0
            for l in range(lags - h + 1):
                q += w[rows[i] + l] * M[l * p + columns[i], (l + h) * p + columns[k]]
            Li[k - begin] = q
        Li[i - begin] += ridge
        k = begin
        while k + 4 <= i:  # four rows of the factor share each load of this one
            size = k - begin
            L0, L1 = S[start[k] + begin - first[k] :], S[start[k + 1] + begin - first[k + 1] :]
            L2 = S[start[k + 2] + begin - first[k + 2] :]
            L3 = S[start[k + 3] + begin - first[k + 3] :]
            q0 = q1 = q2 = q3 = 0.0
            for a in range(size):
                q0 += Li[a] * L0[a]
                q1 += Li[a] * L1[a]
                q2 += Li[a] * L2[a]
                q3 += Li[a] * L3[a]
            q0 = (Li[size] - q0) * L0[size]
            q1 = (Li[size + 1] - q1 - q0 * L1[size]) * L1[size + 1]
            q2 = (Li[size + 2] - q2 - q0 * L2[size] - q1 * L2[size + 1]) * L2[size + 2]
            q3 = Li[size + 3] - q3 - q0 * L3[size] - q1 * L3[size + 1] - q2 * L3[size + 2]
            Li[size], Li[size + 1], Li[size + 2], Li[size + 3] = q0, q1, q2, q3 * L3[size + 3]
            k += 4
        while k <= i:
            size, Lk = k - begin, S[start[k] + begin - first[k] :]
            q = Li[size]
            for a in range(size):
                q -= Li[a] * Lk[a]
            # The diagonal is kept as its reciprocal.
            Li[size] = q * Lk[size] if k < i else 1 / np.sqrt(q if q > ridge else ridge)
            k += 1
        q, solved = x[i], x[begin:i]
        for a in range(i - begin):
            q -= Li[a] * solved[a]
        x[i] = q * Li[i - begin]
    for i in range(len(rows) - 1, -1, -1):
        Li, unsolved = S[start[i] : start[i + 1]], x[first[i] : i]
        q = x[i] = x[i] * Li[len(unsolved)]
        for a in range(len(unsolved)):
            unsolved[a] -= Li[a] * q


def solve_gaps(
    rows: Ints, columns: Ints, M: Floats, w: Floats, p: int, ridge: float, b: Floats
) -> Floats:
    """Solve (Q + ridge I) x = b, where Q is the precision among the cells (rows, columns).

    The whole series has the energy Σ w[u] zᵀ M z, where z stacks the p values of rows u, u - 1,
    … u - lags; w has `lags` entries past the last row. Cells come in row-major order, so Q is
    banded: a skyline Cholesky factor costs each cell the square of the gaps within `lags` rows.
    """
    first = np.searchsorted(rows, rows - (len(M) // p - 1))
    start = np.zeros(len(rows) + 1, np.int64)
    np.cumsum(np.arange(1, len(rows) + 1) - first, out=start[1:])
    x = np.array(b, np.float64)
    cells = (as_array(part, np.int64) for part in (rows, columns, first))
    _solve(*cells, start, as_array(M), as_array(w), int(p), float(ridge), np.empty(start[-1]), x)
    return x
