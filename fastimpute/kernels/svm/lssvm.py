"""Least-squares support vector regression: the solve, and closed-form leave-one-out tuning."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastimpute.kernels.matrices import forward
from fastimpute.kernels.policy import Floats, helper, kernel
from fastimpute.kernels.public import as_numbers, as_samples, compiled_as, contiguous, public_kernel
from fastimpute.kernels.simd import scratch
from fastimpute.kernels.svm.gaussian import (
    ALPHA,
    ONES,
    Spectrum,
    fill_gaussian,
    householder,
    invert,
    lanczos,
    project,
)
from fastimpute.kernels.threads import one_blas_thread, run_tasks

# Above this, a matrix leaves the cache and LAPACK's blocked routines win.
_SMALL = 320
_THREADED = 160
_NOT_DEFINITE = "K + I / gamma is not positive definite. Give a kernel matrix, or lower gamma."


class LSSVMFit(NamedTuple):
    """The prediction at x is Σ alpha[i] K(x, X[i]) + bias."""

    alpha: Floats
    bias: float


class LSSVMTuning(NamedTuple):
    """The best pair, and the leave-one-out mean squared `errors` (sigma2s, gammas) of all."""

    sigma2: float
    gamma: float
    errors: Floats


@kernel()
def _solve(K: Floats, y: Floats, gamma: float, alpha: Floats) -> float:
    n = len(y)
    U = scratch(n, n + 2)
    for i in range(n):
        for j in range(i, n):
            U[i, j] = K[i, j]
        U[i, i], U[i, n], U[i, n + 1] = K[i, i] + 1.0 / gamma, 1.0, y[i] - y[0]
    if not forward(U, n, U, n + 2, np.bool_(True)):
        raise ValueError(_NOT_DEFINITE)
    weight = bias = 0.0
    for i in range(n):
        weight, bias = weight + U[i, n] ** 2, bias + U[i, n] * U[i, n + 1]
    bias /= weight
    for i in range(n - 1, -1, -1):
        left = U[i, n + 1] - bias * U[i, n]
        for j in range(i + 1, n):
            left -= U[i, j] * alpha[j]
        alpha[i] = left / U[i, i]
    return bias + y[0]


def _solve_large(K: Floats, y: Floats, gamma: float) -> LSSVMFit:
    from scipy.linalg import LinAlgError, cho_factor, cho_solve

    A = K.copy()
    A.flat[:: len(y) + 1] += 1.0 / gamma
    try:
        factor = cho_factor(A.T, lower=True, overwrite_a=True)
    except LinAlgError:
        raise ValueError(_NOT_DEFINITE) from None
    u, v = cho_solve(factor, np.column_stack([np.ones(len(y)), y - y[0]]), check_finite=False).T
    bias = v.sum() / u.sum()
    return LSSVMFit(v - bias * u, float(bias + y[0]))


@public_kernel
def lssvm_solve(K: ArrayLike, y: ArrayLike, gamma: float) -> LSSVMFit:
    """Solve [[0, 1ᵀ], [1, K + I / gamma]] [bias; alpha] = [0; y] for a kernel matrix K (n, n).

    >>> fit = lssvm_solve(np.eye(2), [1.0, 3.0], gamma=1.0)
    >>> fit.alpha.round(9).tolist(), round(fit.bias, 9)
    ([-0.5, 0.5], 2.0)
    """
    K, y = as_numbers(K, "K", 2), as_numbers(y, "y", 1)
    if K.shape != (len(y), len(y)) or len(y) == 0:
        raise ValueError(
            f"K has the shape {K.shape}; y has {len(y)} rows. K must be square to fit."
        )
    if not gamma > 0 or not np.isfinite(y).all():
        raise ValueError("gamma must be positive, and y must have no NaN or infinity.")
    if len(y) > _SMALL:
        return _solve_large(K, y, gamma)
    alpha = np.empty(len(y))
    return LSSVMFit(alpha, _solve(K, y, float(gamma), alpha))


@helper()
def factorise(X: Floats, sigma2: float) -> Spectrum:
    K = scratch(len(X), len(X))
    fill_gaussian(X, X, 0.5 / sigma2, K)
    return lanczos(K)


@kernel()
def _score(spectrum: Spectrum, y: Floats, gammas: Floats, errors: Floats) -> None:
    projected, inverse = project(spectrum, y), scratch(ONES + 2, len(y))
    for g in range(len(gammas)):
        invert(spectrum, projected, y, 1.0 / gammas[g], inverse)
        squares = 0.0
        for i in range(len(y)):
            squares += (inverse[ALPHA, i] / inverse[0, i]) ** 2
        errors[g] = squares / len(y)


@kernel()
def _score_grid(X: Floats, y: Floats, sigma2s: Floats, gammas: Floats, errors: Floats) -> None:
    for s in range(len(sigma2s)):
        _score(factorise(X, sigma2s[s]), y, gammas, errors[s])


@kernel()
def _check_grid(X: Floats, y: Floats, sigma2s: Floats, gammas: Floats) -> None:
    for values in (X.reshape(X.size), y):
        for value in values:
            if not np.isfinite(value):
                raise ValueError("X or y has NaN or infinity. Fill or drop those rows.")
    for values in (sigma2s, gammas):
        valid = len(values) > 0
        for value in values:
            valid &= 0 < value < np.inf
        if not valid:
            raise ValueError("sigma2s and gammas must each hold one or more positive numbers.")


@public_kernel
def lssvm_tune(
    X: ArrayLike, y: ArrayLike, sigma2s: ArrayLike, gammas: ArrayLike, n_jobs: int | None = None
) -> LSSVMTuning:
    """Choose σ² and γ for K = exp(-|x - x'|² / 2σ²) on X (n, d) and y (n,), by leave-one-out.

    One factorisation for each σ² serves every γ, and no reading is refitted.

    >>> x = np.linspace(0, 6, 30)
    >>> lssvm_tune(x[:, None], np.sin(x), [0.001, 1.0], [1.0, 1000.0])[:2]
    (1.0, 1000.0)
    """
    X, y = as_samples(X, y, 2)
    widths, ridges = as_numbers(sigma2s, "sigma2s", 1), as_numbers(gammas, "gammas", 1)
    _check_grid(X, y, widths, ridges)
    y, errors = y - y.mean(), np.empty((len(widths), len(ridges)))

    def score(s: int) -> None:
        if len(y) > _SMALL:
            with one_blas_thread:
                _score(householder(X, widths[s]), y, ridges, errors[s])
        else:
            _score_grid(X, y, widths[s : s + 1], ridges, errors[s : s + 1])

    run_tasks(score, range(len(widths)), n_jobs if len(y) >= _THREADED else 1)
    s, g = divmod(int(np.nanargmin(errors)), len(ridges))
    return LSSVMTuning(float(widths[s]), float(ridges[g]), errors)


@compiled_as(lssvm_solve)
def _solve_in_numba(K: Any, y: Any, gamma: float) -> LSSVMFit:
    if K.shape != (len(y), len(y)) or len(y) == 0 or not gamma > 0:
        raise ValueError("K must be square with a row for each y, and gamma must be positive.")
    alpha = np.empty(len(y))
    return LSSVMFit(alpha, _solve(contiguous(K), contiguous(y), float(gamma), alpha))


@compiled_as(lssvm_tune)
def _tune_in_numba(X: Any, y: Any, sigma2s: Any, gammas: Any) -> LSSVMTuning:
    inputs, widths, ridges = contiguous(X), contiguous(sigma2s), contiguous(gammas)
    if len(inputs) != len(y) or len(y) < 2:
        raise ValueError("X and y need the same 2 or more rows.")
    response = contiguous(y - y.mean())
    errors = np.empty((len(widths), len(ridges)))
    _check_grid(inputs, response, widths, ridges)
    _score_grid(inputs, response, widths, ridges, errors)
    s, g = divmod(np.argmin(errors), len(ridges))
    return LSSVMTuning(widths[s], ridges[g], errors)
