"""Partial least squares for one response, worked on Gram matrices so rows are read only once.

A Gram matrix is G = ZᵀZ for Z = [X - shift, y - shift, 1], padded with zeros. A model is a
vector e with Z e = prediction - y: the coefficients, then -1, then the intercept.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastimpute.kernels.matrices import add_gram, dot, multiply_rows, subtract_rows, sum_over_rows
from fastimpute.kernels.policy import Floats, helper, kernel
from fastimpute.kernels.public import as_samples, compiled_as, contiguous, public_kernel
from fastimpute.kernels.simd import DOUBLES, first, load, padded, put, scratch, whole_lanes
from fastimpute.kernels.threads import one_blas_thread

Q2_LIMIT = 0.0975
_BLOCK = 64
# A Gram matrix holds half the digits of the data, so directions weaker than this are rounding.
_RANK_TOLERANCE = 1e-13
_NOT_FINITE = "X or y has NaN, infinity or numbers too large to square. Fill or drop those rows."


class PLSFit(NamedTuple):
    """A model in the original units. `q2[h - 1]` is the cross-validity of component h, and is
    empty if the number of components was given."""

    coef: Floats
    intercept: float
    n_components: int
    q2: Floats


@kernel()
def add_fold_grams(X: Floats, y: Floats, start: int | np.int64, stop: int, grams: Floats) -> None:
    """Add rows `start` to `stop`, shifted by row 0, to `grams`. Row i is in fold i mod folds."""
    (n, p), folds = X.shape, len(grams)
    Z, shift = scratch(_BLOCK, p + 2), y[0]
    whole = (n * p - padded(p)) // p + 1  # rows that can be loaded by lanes without leaving X
    for fold in range(folds):
        for top in range(start + (fold - start) % folds, stop, folds * _BLOCK):
            rows = min((stop - top + folds - 1) // folds, _BLOCK)
            fast = max(min((whole - top + folds - 1) // folds, rows), 0)
            for j in range(0, p if fast else 0, DOUBLES):
                origin = load(X, (0, j))
                for r in range(fast):
                    put(Z, (r, j), first(p - j, load(X, (top + r * folds, j)) - origin))
            for r in range(fast, rows):
                for j in range(p):
                    Z[r, j] = X[top + r * folds, j] - X[0, j]
            for r in range(rows):
                Z[r, np.uint64(p)] = y[np.uint64(top + r * folds)] - shift
                Z[r, np.uint64(p + 1)] = 1.0
            add_gram(Z, rows, grams[fold])
        for j in range(p + 2):
            for k in range(j):
                grams[fold, j, k] = grams[fold, k, j]


@helper()
def scales_of(G: Floats, p: int, offset: Floats, scale: bool | np.bool_) -> Floats:
    """1 / SD of each input, or 1 without scaling; 0 if it varies only by rounding."""
    scales, n = np.zeros(p), G[p + 1, p + 1]
    for j in range(p):
        sd = np.sqrt((G[j, j] - G[j, p + 1] ** 2 / n) / n)
        if sd > 1e-15 * abs(offset[j]):
            scales[j] = 1.0 / sd if scale else 1.0
    return scales


@helper()
def nipals(G: Floats, scales: Floats, path: Floats) -> int:
    """Write the model with h components to `path[h]`, and return how many the rank allows.

    With S = XᵀX and s = Xᵀy, centred and scaled, each component is
    r = s - Σ (pᵢᵀs) rᵢ,  tᵀt = rᵀS r,  p = S r / tᵀt,  q = rᵀs / tᵀt,  s ← s - q tᵀt p.
    Rows past the rank repeat the last model.
    """
    p, most = len(scales), len(path) - 1
    work = scratch(p + 2 * most + 3, max(p, 1))
    S, R, P = work[:p], work[p : p + most], work[p + most : -3]
    s, beta, overlaps = work[-3], work[-2], work[-1]
    n, largest = G[p + 1, p + 1], 0.0
    for j in range(p):
        mean = G[j, p + 1] / n
        for k in range(p):
            S[j, k] = (G[j, k] - mean * G[p + 1, k]) * scales[j] * scales[k]
        s[j] = (G[j, p] - mean * G[p, p + 1]) * scales[j]
        largest = max(largest, S[j, j])
    found, negligible = 0, 1e-28 * dot(s, s)
    for h in range(most + 1):
        if 0 < h <= p and found == h - 1 and dot(s, s) > negligible:
            r, loading = R[found], P[found]
            for j in range(p):
                r[j] = s[j]
            multiply_rows(P, found, s, overlaps)
            subtract_rows(R, found, overlaps, r, np.int64(0), p)
            multiply_rows(S, p, r, loading)
            tt = dot(r, loading)
            if tt > _RANK_TOLERANCE * p * largest * dot(r, r):
                q = dot(r, s) / tt
                for j in range(p):
                    beta[j] += q * r[j]
                    s[j] -= q * loading[j]
                    loading[j] /= tt
                found += 1
        intercept = G[p, p + 1]
        for j in range(p):
            path[h, j] = beta[j] * scales[j]
            intercept -= path[h, j] * G[j, p + 1]
        path[h, p], path[h, p + 1] = -1.0, intercept / n
    return found


@helper()
def squared_error(G: Floats, model: Floats) -> float:
    """eᵀG e: the model's sum of squared errors on the rows of G."""
    product = np.zeros(len(G))
    multiply_rows(G, len(G), model, product)
    return dot(product, model)


@helper()
def summed(grams: Floats, but: int | np.int64) -> Floats:
    """The sum of the Gram matrices of all folds except `but`, or of all folds if that is -1."""
    G = scratch(grams.shape[1], grams.shape[1])
    for fold in range(len(grams)):
        if fold != but:
            for j in range(len(G)):
                for k in range(0, len(G), DOUBLES):
                    put(G, (j, k), load(G, (j, k)) + load(grams, (fold, j, k)))
    return G


@helper()
def cross_validate(grams: Floats, scales: Floats, path: Floats, press: Floats, q2: Floats) -> int:
    """For a `path` fitted on all folds, write PRESS(h) to `press[h]` and
    Q² = 1 - PRESS(h) / RSS(h - 1) to `q2[h - 1]`. Returns the components that pass the limit."""
    G = summed(grams, np.int64(-1))
    p = len(scales)
    fold_path = np.zeros(path.shape)
    rounding = _RANK_TOLERANCE * G[p, p]
    press.fill(rounding)
    for fold in range(len(grams)):
        nipals(summed(grams, fold), scales, fold_path)
        for h in range(len(path)):
            press[h] += max(squared_error(grams[fold], fold_path[h]), 0.0)
    passed = 0
    for h in range(1, len(path)):
        q2[h - 1] = 1.0 - press[h] / (max(squared_error(G, path[h - 1]), 0.0) + rounding)
        if h == 1 or (passed == h - 1 and q2[h - 1] >= Q2_LIMIT):
            passed = h
    return passed


@kernel()
def _solve(grams: Floats, X: Floats, y: Floats, most: int, scale: bool, out: Floats) -> int:
    """Write the coefficients, the intercept and, given several folds, `most` Q² to `out`."""
    p = X.shape[1]
    G, path = summed(grams, np.int64(-1)), scratch(most + 1, p + 2)
    for j in range(p + 1):
        if not np.isfinite(G[j, j]):
            raise ValueError(_NOT_FINITE)
    scales = scales_of(G, p, X[0], scale)
    found = nipals(G, scales, path)
    if len(grams) > 1:
        found = cross_validate(grams, scales, path[: found + 1], np.empty(found + 1), out[p + 1 :])
    out[p] = y[0] + path[found, p + 1]
    for j in range(p):
        out[j] = path[found, j]
        out[p] -= out[j] * X[0, j]
    return found


def _fit_wide(X: Floats, y: Floats, n_components: int | None, scale: bool, folds: int) -> PLSFit:
    """For more columns than rows. PLS is invariant to rotation, so QR reduces X to a square."""
    if not np.isfinite(X).all():
        raise ValueError(_NOT_FINITE)
    shifted = X - X[0]
    sd = shifted.std(axis=0)
    scales = np.divide(1.0, sd if scale else 1.0, out=0 * sd, where=sd > 1e-15 * np.abs(X[0]))
    with one_blas_thread:
        basis, triangle = np.linalg.qr((shifted * scales).T)
        fit = pls_fit(triangle.T, y, n_components, False, folds)
        coef = scales * (basis @ fit.coef)
    return fit._replace(coef=coef, intercept=fit.intercept - float(X[0] @ coef))


@public_kernel
def pls_fit(
    X: ArrayLike,
    y: ArrayLike,
    n_components: int | None = None,
    scale: bool = True,
    folds: int = 10,
    n_jobs: int | None = None,
) -> PLSFit:
    """Regress y (n,) on X (n, p) by NIPALS, with never more components than the numerical rank.

    Without `n_components`, components after the first are added while their cross-validity
    Q² = 1 - PRESS(h) / RSS(h - 1) is at least 0.0975, over interleaved `folds`.

    >>> fit = pls_fit([[0, 32], [10, 50], [20, 68], [30, 86]], [1, 2, 3, 4], n_components=2)
    >>> fit.n_components, round(float(fit.coef @ [40, 104] + fit.intercept), 9)
    (1, 5.0)
    """
    X, y = as_samples(X, y, 2)
    n, p = X.shape
    if (n_components is not None and n_components < 1) or folds < 2:
        raise ValueError(f"Give at least 1 component and 2 folds, not {n_components} and {folds}.")
    if p > n:
        return _fit_wide(X, y, n_components, scale, folds)
    most, folds = (min(p, 30), min(folds, n)) if n_components is None else (min(n_components, p), 1)
    width = whole_lanes(p + 2)

    def add(rows: slice, grams: Floats) -> None:
        add_fold_grams(X, y, rows.start, rows.stop, grams)

    grams = sum_over_rows(add, n, width * (width + 16) // 2, (folds, width, width), n_jobs)
    out = np.zeros(p + 1 + (most if folds > 1 else 0))
    found = _solve(grams, X, y, int(most), bool(scale), out)
    return PLSFit(out[:p], float(out[p]), found, out[p + 1 : p + 2 + found])


@compiled_as(pls_fit)
def _in_numba(
    X: Any, y: Any, n_components: Any = None, scale: bool = True, folds: int = 10
) -> PLSFit:
    inputs, response = contiguous(X), contiguous(y)
    n, p = inputs.shape
    most = min(p, 30 if n_components is None else n_components)
    parts = min(folds, n) if n_components is None else 1
    if len(response) != n or n < 2 or most < 1 or folds < 2:
        raise ValueError("X and y need the same 2 or more rows, a component and 2 folds.")
    grams = np.zeros((parts, padded(p + 2), padded(p + 2)))
    add_fold_grams(inputs, response, np.int64(0), n, grams)
    out = np.zeros(p + 1 + (most if parts > 1 else 0))
    found = _solve(grams, inputs, response, most, bool(scale), out)
    return PLSFit(out[:p], float(out[p]), found, out[p + 1 : p + 2 + found])
