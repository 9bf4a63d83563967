"""One factorisation K = QᵀTQ of a kernel matrix, which scores every ridge in closed form."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.linear.products import dot, multiply_rows, subtract_rows
from fastimpute.kernels.policy import Floats, helper, integer
from fastimpute.kernels.simd.lanes import DOUBLES, item, load, put, splat
from fastimpute.kernels.simd.padding import padded, scratch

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


@helper()
def _sweep(Q: Floats, steps: Floats, rest: Floats, share: float, out: Floats) -> None:
    """With z_k = q_k - l_k z_(k-1), for `steps` of (l, w, a, u): the band of Σ w z zᵀ, Σ a z and
    Σ u z, plus `share` of `rest`."""
    for j in range(0, Q.shape[1], DOUBLES):
        z0 = z1 = z2 = z3 = c0 = c1 = c2 = c3 = alpha = ones = splat(0.0)
        for k in range(len(steps)):
            l = item(steps, (k, 0))
            z0, z1 = load(Q, (k, j)) - l * z0, load(Q, (k, j + 1)) - l * z1
            z2, z3 = load(Q, (k, j + 2)) - l * z2, load(Q, (k, j + 3)) - l * z3
            w = z0 * item(steps, (k, 1))
            c0, c1, c2, c3 = c0 + w * z0, c1 + w * z1, c2 + w * z2, c3 + w * z3
            alpha, ones = alpha + z0 * item(steps, (k, 2)), ones + z0 * item(steps, (k, 3))
        sums = (c0, c1, c2, c3, alpha, ones)
        for row in range(len(sums)):
            put(out, (row, j), sums[row] + share * load(rest, (row, j)))


@helper()
def project(spectrum: Spectrum, y: Floats) -> Floats:
    """What does not depend on the ridge: the band of I - QᵀQ, that matrix times y and 1, and then
    Q y and Q 1."""
    n, rank = len(y), len(spectrum.diagonal)
    given, out, steps = (
        scratch(integer(ONES + 1), n),
        scratch(integer(ONES + 3), n),
        np.empty((rank, 4)),
    )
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
        inverse, zy, z1 = 1.0 / pivot, projected[-2, k] - l * zy, projected[-1, k] - l * z1
        steps[k, 0], steps[k, 1], steps[k, 2], steps[k, 3] = l, inverse, zy * inverse, z1 * inverse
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
