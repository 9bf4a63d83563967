"""Gaussian kernel matrices, and their tridiagonal form K = QᵀTQ.

That form costs half an eigendecomposition, and like one it gives the LS-SVM's leave-one-out errors
for every ridge in closed form. A small matrix is reduced by Lanczos steps (`lanczos`), and a large
one by LAPACK's blocked Householder reflections (`householder`).
"""

import ctypes
import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import get_cython_function_address
from numpy.typing import ArrayLike

from fastimpute.kernels.matrices import dot, multiply_rows, subtract_rows
from fastimpute.kernels.policy import Floats, helper, integer, kernel
from fastimpute.kernels.public import as_numbers, compiled_as, contiguous, public_kernel
from fastimpute.kernels.simd import (
    DOUBLES,
    MANY_REGISTERS,
    aligned_zeros,
    exp2,
    item,
    lane_of,
    load,
    padded,
    put,
    scratch,
    splat,
    whole_lanes,
)
from fastimpute.kernels.threads import chunks, run_tasks

_LOG2_E = math.log2(math.e)
_TASK_WORK = 2**25
_PANEL_BYTES = 2**18


@helper(inline=True)
def _put(out: Floats, i: int, j: int, columns: int, value: Any) -> None:
    if j + DOUBLES <= columns:
        put(out, (i, j), value)
    else:
        for k in range(columns - j):
            out[i, j + k] = lane_of(value, k)


@kernel(exact=True)
def fill_gaussian(X: Floats, Y: Floats, gamma: float, out: Floats) -> None:
    """out[i, j] = exp(-gamma |X[i] - Y[j]|²). `out` may be larger than the result."""
    (n, d), m, rate = X.shape, len(Y), -gamma * _LOG2_E
    step = max(_PANEL_BYTES // (8 * DOUBLES * max(d, 1)), 1) * DOUBLES
    panel = scratch(d, min(step, m))
    for start in range(0, m, step):
        stop = min(start + step, m)
        for j in range(start, stop):
            for k in range(d):
                panel[k, j - start] = Y[j, k]
        for i0 in range(0, n, 4):
            i1, i2, i3 = min(i0 + 1, n - 1), min(i0 + 2, n - 1), min(i0 + 3, n - 1)
            for j in range(start, stop, DOUBLES):
                s0 = s1 = s2 = s3 = splat(0.0)
                for k in range(d):
                    y = load(panel, (k, j - start))
                    d0, d1 = y - item(X, (i0, k)), y - item(X, (i1, k))
                    d2, d3 = y - item(X, (i2, k)), y - item(X, (i3, k))
                    s0, s1, s2, s3 = s0 + d0 * d0, s1 + d1 * d1, s2 + d2 * d2, s3 + d3 * d3
                s0, s1 = exp2(s0 * rate), exp2(s1 * rate)
                s2, s3 = exp2(s2 * rate), exp2(s3 * rate)
                _put(out, i0, j, stop, s0)
                _put(out, i1, j, stop, s1)
                _put(out, i2, j, stop, s2)
                _put(out, i3, j, stop, s3)


@public_kernel
def gaussian_kernel(
    X: ArrayLike, Y: ArrayLike | None = None, gamma: float | None = None, n_jobs: int | None = None
) -> Floats:
    """K[i, j] = exp(-gamma |X[i] - Y[j]|²), for X (n, d) and Y (m, d).

    Y defaults to X, and gamma to 1 / d. Distances come from differences, so a large offset costs
    no accuracy. A point with a NaN gives NaN.

    >>> gaussian_kernel([[0.0], [1.0]], gamma=2.0).round(4).tolist()
    [[1.0, 0.1353], [0.1353, 1.0]]
    """
    X = as_numbers(X, "X", 2)
    Y = X if Y is None else as_numbers(Y, "Y", 2)
    (n, d), m = X.shape, len(Y)
    if Y.shape[1] != d:
        raise ValueError(f"X has {d} columns and Y has {Y.shape[1]}. They must be equal.")
    gamma = 1.0 / max(d, 1) if gamma is None else float(gamma)
    if not 0 <= gamma < math.inf:
        raise ValueError(f"gamma must be finite and not negative, not {gamma}.")
    K, row_work = np.empty((n, m)), m * (d + 16)
    if n * row_work <= _TASK_WORK:
        fill_gaussian(X, Y, gamma, K)
    else:
        tasks = chunks(n, max(_TASK_WORK // row_work, 64))
        run_tasks(lambda rows: fill_gaussian(X[rows], Y, gamma, K[rows]), tasks, n_jobs)
    return K


@compiled_as(gaussian_kernel)
def _in_numba(X: Any, Y: Any = None, gamma: Any = None) -> Floats:
    points = contiguous(X)
    others = points if Y is None else contiguous(Y)
    rate = 1.0 / max(X.shape[1], 1) if gamma is None else float(gamma)
    if points.shape[1] != others.shape[1] or not 0 <= rate < math.inf:
        raise ValueError("X and Y need the same columns, and gamma must not be negative.")
    K = np.empty((len(points), len(others)))
    fill_gaussian(points, others, rate, K)
    return K


BLOCK = 4  # the inverse is formed on this many diagonals
ALPHA, ONES = BLOCK, BLOCK + 1
_NEGLIGIBLE = 1e-11


class Spectrum(NamedTuple):
    """Q has orthonormal rows, as many as the numerical rank, and a spare row of zeros after them.
    T has `diagonal`, and `coupling[k]` between k - 1 and k."""

    Q: Floats
    diagonal: Floats
    coupling: Floats


@helper()
def _orthogonalise(Q: Floats, rows: int, v: Floats, overlaps: Floats) -> float:
    """Remove the rows of Q from v, twice if much cancels. Returns the length left."""
    before = dot(v, v)
    for _ in range(2):
        multiply_rows(Q, rows, v, overlaps)
        subtract_rows(Q, rows, overlaps, v, integer(0), len(v))
        after = dot(v, v)
        if after > 0.5 * before:
            break
    return np.sqrt(after)


@helper()
def lanczos(K: Floats) -> Spectrum:
    """Tridiagonalise a padded Gaussian kernel matrix, and stop once its trace is used up."""
    n = len(K)
    Q, work = scratch(n + 1, n), scratch(integer(4), n)
    v, overlaps, diagonal, coupling = work[0], work[1], work[2], work[3]
    rank, trace, link, state = integer(0), float(n), 0.0, 1
    while rank < n and (trace > _NEGLIGIBLE or link > _NEGLIGIBLE):
        length = link
        if link < 1e-13:  # start, or start again, in a direction with no symmetry
            for i in range(n):
                state = state * 48271 % 2147483647
                v[i] = state / 2147483647 - 0.5
            link, length = 0.0, _orthogonalise(Q, rank, v, overlaps)
        q, previous = Q[rank], Q[max(rank - 1, 0)]
        for j in range(0, len(v), DOUBLES):
            put(q, j, load(v, j) * (1.0 / length))
        multiply_rows(K, n, q, v)
        diagonal[rank], coupling[rank] = dot(v, q), link
        for j in range(0, len(v), DOUBLES):
            known = diagonal[rank] * load(q, j) + link * load(previous, j)
            put(v, j, load(v, j) - known)
        trace, rank = trace - diagonal[rank], rank + 1
        link = _orthogonalise(Q, rank, v, overlaps)
    return Spectrum(Q[: rank + 1], diagonal[:rank], coupling[:rank])


@helper(inline=True)
def _swept(Q: Floats, steps: Floats, j: int) -> Any:
    z0 = z1 = z2 = z3 = c0 = c1 = c2 = c3 = alpha = ones = splat(0.0)
    for k in range(len(steps)):
        l = item(steps, (k, 0))
        z0, z1 = load(Q, (k, j)) - l * z0, load(Q, (k, j + 1)) - l * z1
        z2, z3 = load(Q, (k, j + 2)) - l * z2, load(Q, (k, j + 3)) - l * z3
        w = z0 * item(steps, (k, 1))
        c0, c1, c2, c3 = c0 + w * z0, c1 + w * z1, c2 + w * z2, c3 + w * z3
        alpha, ones = alpha + z0 * item(steps, (k, 2)), ones + z0 * item(steps, (k, 3))
    return c0, c1, c2, c3, alpha, ones


@helper()
def _sweep(Q: Floats, steps: Floats, rest: Floats, share: float, out: Floats) -> None:
    """With z_k = q_k - l_k z_(k-1), for `steps` of (l, w, a, u): the band of Σ w z zᵀ, Σ a z and
    Σ u z, plus `share` of `rest`."""
    for j in range(0, Q.shape[1], DOUBLES):
        sums = _swept(Q, steps, j)
        if not MANY_REGISTERS:  # two passes, from each of which LLVM drops the unused sums
            again = _swept(Q, steps, j)
            sums = (sums[0], sums[1], again[2], again[3], sums[4], sums[5])
        for row in range(len(sums)):
            put(out, (row, j), sums[row] + share * load(rest, (row, j)))


@helper()
def project(spectrum: Spectrum, y: Floats) -> Floats:
    """What does not depend on the ridge: the band of I - QᵀQ, that matrix times y and 1, and then
    Q y and Q 1."""
    n, rank = len(y), len(spectrum.diagonal)
    given = scratch(integer(ONES + 1), n)
    out = scratch(integer(ONES + 3), n)
    steps = np.empty((rank, 4))
    for i in range(n):
        given[0, i], given[ALPHA, i], given[ONES, i] = 1.0, y[i], 1.0
    multiply_rows(spectrum.Q, rank, given[ALPHA], out[-2])
    multiply_rows(spectrum.Q, rank, given[ONES], out[-1])
    if rank < n:
        for k in range(rank):
            steps[k, 0], steps[k, 1], steps[k, 2], steps[k, 3] = 0, -1, -out[-2, k], -out[-1, k]
        _sweep(spectrum.Q, steps, given, 1.0, out)
    return out


@helper()
def invert(
    spectrum: Spectrum, projected: Floats, y: Floats, ridge: float, out: Floats
) -> tuple[float, float]:
    """Solve the LS-SVM for a ridge 1 / γ, through T + ridge = L D Lᵀ.

    `out[ALPHA]` takes α, and `out[d, i]` the entry (i, i + d) of C = A⁻¹ - u uᵀ / 1ᵀu, where
    A = K + ridge and u = A⁻¹1. Hiding readings B gives errors C_BB⁻¹ α_B with covariance C_BB⁻¹.
    Returns yᵀα and the restricted log determinant.
    """
    n, rank = len(y), len(spectrum.diagonal)
    steps, inverse, zy, z1 = np.empty((rank, 4)), 0.0, 0.0, 0.0
    log_det, product = (n - rank) * np.log(ridge), 1.0
    for k in range(rank):
        l = spectrum.coupling[k] * inverse
        pivot = spectrum.diagonal[k] + ridge - l * spectrum.coupling[k]
        inverse = 1.0 / pivot
        zy = projected[-2, k] - l * zy
        z1 = projected[-1, k] - l * z1
        steps[k, 0] = l
        steps[k, 1] = inverse
        steps[k, 2] = zy * inverse
        steps[k, 3] = z1 * inverse
        product *= pivot
        if k % 16 == 15:
            log_det, product = log_det + np.log(product), 1.0
    _sweep(spectrum.Q, steps, projected, 1.0 / ridge, out)
    weight = bias = fit = 0.0
    for i in range(n):
        weight, bias = weight + out[ONES, i], bias + out[ALPHA, i]
    for j in range(0, padded(n), DOUBLES):
        u = load(out, (ONES, j)) * (1.0 / weight)
        put(out, (ALPHA, j), load(out, (ALPHA, j)) - bias * u)
        for d in range(BLOCK):
            put(out, (d, j), load(out, (d, j)) - u * load(out, (ONES, j + d)))
    for i in range(n):
        fit += out[ALPHA, i] * y[i]
    return fit, log_det + np.log(product * weight)


_WORK_PER_ROW = 64
_LEAST_ENTRY = 1e-30  # products of smaller entries would be subnormal, and very slow


def _lapack(name: str, *arguments: np.ndarray) -> None:
    """Unlike the wrappers of `scipy.linalg.lapack`, ctypes releases the GIL."""
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    routine = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arguments))(address)
    routine(*(argument.ctypes.data for argument in arguments))


def householder(X: Floats, sigma2: float) -> Spectrum:
    """Tridiagonalise the Gaussian kernel matrix of the points X."""
    n = len(X)
    Q, T = aligned_zeros(n + 1, whole_lanes(n)), np.zeros((2, n))
    fill_gaussian(X, X, 0.5 / sigma2, Q)
    Q[Q < _LEAST_ENTRY] = 0
    reflections, work = np.empty(n), np.empty(_WORK_PER_ROW * n)
    size, width, room, status = (np.array([k], np.int32) for k in (n, Q.shape[1], len(work), 0))
    matrix = np.array([b"L"]), size, Q, width
    _lapack("dsytrd", *matrix, T[0], T[1, 1:], reflections, work, room, status)
    _lapack("dorgtr", *matrix, reflections, work, room, status)
    return Spectrum(Q, T[0], T[1])
