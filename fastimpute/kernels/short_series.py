"""The gaps of many short series under one vector autoregression, each about its own level.

The log density of a series is -½ Σₜ wₜᵀ Q wₜ, where wₜ is a window of rows followed by the level μ.
So its gaps x and its level are jointly normal, with a precision that is banded but for μ:

    [H  B] [x]   [b]
    [Bᵀ S] [μ] = [s],    H = UᵀU,    Y = U⁻ᵀB,    S - YᵀY = VᵀV.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, as_array, helper, integer, kernel


class Posterior(NamedTuple):
    """`values` and `variances` of the gaps in row-major order, and `levels` (series, columns)."""

    values: Floats
    variances: Floats
    levels: Floats


@helper()
def _factor(U: Floats, widths: Ints, Y: Floats, n: int) -> None:
    """In place, Cholesky's U of a band, with (i, i + k) at U[i, k] for k < widths[i]; and U⁻ᵀY."""
    for i in range(n):
        row, y, scale = U[i], Y[i], 1.0 / np.sqrt(U[i, 0])
        for k in range(widths[i]):
            row[k] *= scale
        for c in range(len(y)):
            y[c] *= scale
        for k in range(1, widths[i]):
            below, later, u = U[i + k], Y[i + k], row[k]
            for j in range(widths[i] - k):
                below[j] -= u * row[np.uint64(k + j)]
            for c in range(len(y)):
                later[c] -= u * y[c]


@helper()
def _back_solve(U: Floats, widths: Ints, Y: Floats, n: int, first: int) -> None:
    """Replace the columns of Y from `first` on by U⁻¹ times them."""
    for i in range(n - 1, -1, -1):
        y = Y[i, first:]
        for k in range(1, widths[i]):
            later, u = Y[i + k, first:], U[i, k]
            for c in range(len(y)):
                y[c] -= u * later[c]
        for c in range(len(y)):
            y[c] /= U[i, 0]


@helper()
def _invert_band(U: Floats, widths: Ints, n: int, work: Floats) -> None:
    """Replace U by the same band of (UᵀU)⁻¹, by Takahashi's recurrence."""
    for i in range(n - 1, -1, -1):
        row, width = U[i], widths[i]
        for k in range(width):
            work[k] = 0.0
        for k in range(1, width):
            below, u, total = U[i + k], row[k], 0.0
            for j in range(1, width - k):
                total += below[j] * row[np.uint64(k + j)]
                work[np.uint64(k + j)] += below[j] * u
            work[k] += total + below[0] * u
        pivot, diagonal = row[0], 1.0
        for k in range(1, width):
            diagonal += row[k] * work[k]
            row[k] = -work[k] / pivot
        row[0] = diagonal / (pivot * pivot)


@helper()
def _assemble(
    z: Floats, cells: Ints, counts: Ints, Q: Floats, U: Floats, widths: Ints, Y: Floats, V: Floats,
    s: Floats,
) -> None:  # fmt: skip
    """Sum one series' windows: H into U, [B b] into Y, S into V, and s."""
    p = len(V)
    D, base = Q.shape[1] - p, counts[0]
    for i in range(counts[-1] - base):
        for k in range(D):
            U[i, k] = 0.0
        for c in range(p + 1):
            Y[i, c] = 0.0
    windows = len(counts) - D // p
    for c in range(p):
        s[c, 0] = 0.0
        for k in range(p - c):
            V[c, k] = Q[0, D + c, D + c + k] + (windows - 1) * Q[1, D + c, D + c + k]
    for t in range(windows):
        q, window = Q[min(t, 1)], z[t * p : t * p + D]
        low, high = counts[t] - base, counts[t + D // p] - base
        for i in range(low, high):
            row, total = q[cells[i] - t * p], 0.0
            for k in range(D):
                total += row[k] * window[k]
            Y[i, p] -= total
            for c in range(p):
                Y[i, c] += row[np.uint64(D + c)]
            for k in range(high - i):
                U[i, k] += row[np.uint64(cells[i + k] - t * p)]
            widths[i] = high - i
        for c in range(p):
            row, total = q[D + c], 0.0
            for k in range(D):
                total += row[k] * window[k]
            s[c, 0] -= total


@kernel()
def _solve(
    z: Floats, cells: Ints, counts: Ints, starts: Ints, Q: Floats, full: Ints, U: Floats,
    widths: Ints, Y: Floats, V: Floats, s: Floats, work: Floats,
    values: Floats, variances: Floats, levels: Floats,
) -> None:  # fmt: skip
    """`values` and `levels` come in holding the noise of a draw, or zeros for the mean."""
    p = len(V)
    for series in range(len(starts) - 1):
        top, end = starts[series], starts[series + 1]
        base, n = counts[top], counts[end] - counts[top]
        _assemble(z[top * p :], cells[base:], counts[top : end + 1], Q, U, widths, Y, V, s)
        _factor(U, widths, Y, n)
        for i in range(n):
            for c in range(p):
                tail, u, row = Y[i, c:], Y[i, c], V[c]
                s[c, 0] -= u * Y[i, p]
                for k in range(p - c):
                    row[k] -= u * tail[k]
        _factor(V, full, s, p)
        for c in range(p):
            s[c, 0] += levels[series, c]
        _back_solve(V, full, s, p, integer(0))
        for c in range(p):
            levels[series, c] = s[c, 0]
        for i in range(n):
            total = values[base + i]
            for c in range(p):
                total -= Y[i, c] * s[c, 0]
            Y[i, p] += total
        _back_solve(U, widths, Y, n, 0 if len(variances) else p)
        for i in range(n):
            values[base + i] = Y[i, p]
        if len(variances):
            _invert_band(U, widths, n, work)
            for i in range(n):  # the level's share is |V⁻ᵀ(H⁻¹B)ᵢ|²
                total = U[i, 0]
                for c in range(p):
                    tail, u, row = Y[i, c:], Y[i, c] / V[c, 0], V[c]
                    total += u * u
                    for k in range(1, p - c):
                        tail[k] -= u * row[k]
                variances[base + i] = total


def posterior(Z: Floats, starts: Ints, Q: Floats, rng: np.random.Generator | None) -> Posterior:
    """The mean and variance of the gaps of Z (rows, columns); with `rng`, a draw and no variances.

    Series k has the rows from `starts[k]` to `starts[k + 1]`, a window's worth at least. Q[0] is
    for its first window, and Q[1] for the others.
    """
    p, missing = Z.shape[1], np.isnan(Z)
    D, cells = Q.shape[1] - p, np.flatnonzero(missing)
    if D % p or not p < D <= p * np.diff(starts).min():
        raise ValueError("The precision is not that of a window of these series.")
    counts = np.searchsorted(cells, np.arange(len(Z) + 1) * p)
    gaps = np.diff(counts[starts])
    cells -= np.repeat(starts[:-1] * p, gaps)
    noise, most = np.zeros if rng is None else rng.standard_normal, gaps.max()
    out = Posterior(noise(len(cells)), np.empty(len(cells) * (rng is None)), noise((len(gaps), p)))
    band = np.empty((most, D)), np.empty(most, np.int64), np.empty((most, p + 1))
    level = np.empty((p, p)), np.empty((p, 1)), np.empty(D)
    z, full = np.where(missing, 0.0, Z).ravel(), p - np.arange(p)
    _solve(z, cells, counts, as_array(starts, np.int64), as_array(Q), full, *band, *level, *out)
    return out
