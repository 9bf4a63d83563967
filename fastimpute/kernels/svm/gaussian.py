"""Gaussian kernel matrices."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastimpute.kernels.policy import Floats, helper, kernel
from fastimpute.kernels.public import as_numbers, compiled_as, contiguous, public_kernel
from fastimpute.kernels.simd.exponential import exp2
from fastimpute.kernels.simd.lanes import (
    DOUBLES,
    item,
    lane_of,
    load,
    put,
    splat,
)
from fastimpute.kernels.simd.padding import scratch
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
