"""An LS-SVM on any inputs, with one dense kernel matrix and tuning by leave-one-out."""

import functools
from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats
from fastimpute.kernels.svm.gaussian import gaussian_kernel
from fastimpute.kernels.svm.lssvm import LSSVMTuning, lssvm_solve, lssvm_tune
from fastimpute.kernels.svm.profiles import DOUBLINGS, GAMMAS, REACH, START_SIGMA2, walk
from fastimpute.kernels.threads import chunks

MAX_ROWS = 12_000
_TUNING_ROWS = 1000
_KERNEL_ENTRIES = 2**22  # held at a time while predicting


class DenseLSSVM(NamedTuple):
    """f(x) = Σ alpha[i] exp(-|z - points[i]|² / 2σ²) + bias, where z = (x - center) / scale."""

    center: Floats
    scale: Floats
    points: Floats
    sigma2: float
    gamma: float
    loo_error: float
    alpha: Floats
    bias: float

    def predict(self, X: Floats, n_jobs: int | None = None) -> Floats:
        z = (X - self.center) / self.scale
        sums = [
            gaussian_kernel(z[rows], self.points, 0.5 / self.sigma2, n_jobs) @ self.alpha
            for rows in chunks(len(z), max(_KERNEL_ENTRIES // len(self.alpha), 1))
        ]
        return np.concatenate(sums) + self.bias


def _tune(points: Floats, y: Floats, gamma: float | None, sigma2: float | None) -> LSSVMTuning:
    rows = np.random.default_rng(0).permutation(len(y))[:_TUNING_ROWS]
    points, y = points[rows], y[rows]
    gammas = GAMMAS if gamma is None else [gamma]
    if sigma2 is not None:
        return lssvm_tune(points, y, [sigma2], gammas)
    # Distances grow with the number of inputs, so the published start does too.
    start = START_SIGMA2 * (points.var(axis=0).sum() or 1.0)

    @functools.cache
    def tuned(place: int) -> LSSVMTuning:
        return lssvm_tune(points, y, [start * DOUBLINGS[place]], gammas)

    def error_at(place: int) -> float:
        return float(np.fmin(tuned(place).errors.min(), np.inf))

    # The error is flat far from the right width, so try a much finer and a coarser start too.
    place = first = min((REACH, REACH - 6, REACH + 4), key=error_at)
    errors = np.full(len(DOUBLINGS), np.nan)
    while np.isnan(errors[place]):
        errors[place] = error_at(place)
        place = walk(errors, first)
    return tuned(place)


def fit_lssvm(
    X: Floats,
    y: Floats,
    gamma: float | None = None,
    sigma2: float | None = None,
    standardise: bool = True,
    n_jobs: int | None = None,
) -> DenseLSSVM:
    """Fit X (rows, inputs) to y (rows,). `gamma` and `sigma2` are tuned where they are None."""
    if not (np.isfinite(X).all() and np.isfinite(y).all()):
        raise ValueError("X or y has NaN or infinity. Fill or drop those rows.")
    if len(y) > MAX_ROWS:
        raise ValueError(
            f"LSSVMRegressor takes up to {MAX_ROWS:,} rows, not {len(y):,}. "
            "Fit it on a sample, or fill a long profile with LSSVMImputer."
        )
    center = X.mean(axis=0)
    sd = (X - X[0]).std(axis=0)
    scale = np.where((sd > 1e-15 * np.abs(center)) & standardise, sd, 1.0)
    points = (X - center) / scale
    loo_error = np.nan
    if gamma is None or sigma2 is None:
        sigma2, gamma, errors = _tune(points, y, gamma, sigma2)
        loo_error = float(errors.min())
    alpha, bias = lssvm_solve(gaussian_kernel(points, points, 0.5 / sigma2, n_jobs), y, gamma)
    return DenseLSSVM(center, scale, points, sigma2, gamma, loo_error, alpha, bias)
