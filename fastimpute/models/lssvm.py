"""Least-squares support vector regression with a Gaussian kernel."""

import functools
from typing import Any, Self

import numpy as np

from fastimpute.kernels.policy import Floats
from fastimpute.kernels.svm.gaussian import gaussian_kernel
from fastimpute.kernels.svm.lssvm import LSSVMTuning, lssvm_solve, lssvm_tune
from fastimpute.kernels.svm.search import GAMMAS, PLACES, REACH, START_SIGMA2, walk
from fastimpute.kernels.threads import chunks
from fastimpute.models.options import check_positive
from fastimpute.models.regression import Regressor

MAX_ROWS = 12_000
_TUNING_ROWS = 1000


class LSSVMRegressor(Regressor):
    """LS-SVM with K = exp(-|x - x'|² / 2σ²), tuned by leave-one-out error in closed form.

    It keeps a dense kernel matrix, so it takes up to 12,000 rows and tunes on up to 1,000 of
    them. `LSSVMImputer` fills profiles of any length.

    Parameters
    ----------
    gamma, sigma2 : float, optional
        The weight of the fit against smoothness, and the squared width. Each is tuned if absent.
    scale : bool
        Standardise the inputs; `sigma2` is then in standard deviations.
    n_jobs : int, optional
        Threads for large kernel matrices.

    Attributes
    ----------
    gamma_, sigma2_ : the values used
    dual_coef_, intercept_ : α (rows,) and the bias
    loo_error_ : the leave-one-out mean squared error found by tuning; NaN without tuning

    >>> x = np.linspace(0, 6, 40)[:, None]
    >>> LSSVMRegressor().fit(x, np.sin(x[:, 0])).predict([[np.pi / 2]]).round(3).tolist()
    [1.0]
    """

    def __init__(
        self,
        gamma: float | None = None,
        sigma2: float | None = None,
        *,
        scale: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.gamma = gamma
        self.sigma2 = sigma2
        self.scale = scale
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from X (rows, features) and y (rows,), which have no gaps."""
        check_positive("gamma", self.gamma)
        check_positive("sigma2", self.sigma2)
        X, y = self._samples(X, y)
        if not (np.isfinite(X).all() and np.isfinite(y).all()):
            raise ValueError("X or y has NaN or infinity. Fill or drop those rows.")
        if len(y) > MAX_ROWS:
            raise ValueError(
                f"LSSVMRegressor takes up to {MAX_ROWS:,} rows, not {len(y):,}. "
                "Fit it on a sample, or fill a long profile with LSSVMImputer."
            )
        self.center_, sd = X.mean(axis=0), (X - X[0]).std(axis=0)
        varies = sd > 1e-15 * np.abs(self.center_)
        self.scale_ = np.where(varies & bool(self.scale), sd, 1.0)
        self.support_vectors_ = points = (X - self.center_) / self.scale_
        if self.gamma is None or self.sigma2 is None:
            self.sigma2_, self.gamma_, errors = self._tune(points, y)
            self.loo_error_ = float(errors.min())
        else:
            self.sigma2_, self.gamma_, self.loo_error_ = self.sigma2, self.gamma, np.nan
        self.dual_coef_, self.intercept_ = lssvm_solve(self._kernel(points), y, self.gamma_)
        return self

    def _tune(self, points: Floats, y: Floats) -> LSSVMTuning:
        rows = np.random.default_rng(0).permutation(len(y))[:_TUNING_ROWS]
        points, y = points[rows], y[rows]
        gammas = GAMMAS if self.gamma is None else [self.gamma]
        if self.sigma2 is not None:
            return lssvm_tune(points, y, [self.sigma2], gammas)
        # Distances grow with the number of inputs, so the published start does too.
        start = START_SIGMA2 * (points.var(axis=0).sum() or 1.0)

        @functools.cache
        def tuned(place: int) -> LSSVMTuning:
            return lssvm_tune(points, y, [start * 2.0 ** (place - REACH)], gammas)

        def error_at(place: int) -> float:
            return float(np.fmin(tuned(place).errors.min(), np.inf))

        # Detail much finer or coarser than the start shows no slope there.
        place = first = min((REACH, REACH - 6, REACH + 4), key=error_at)
        errors = np.full(PLACES, np.nan)
        while np.isnan(errors[place]):
            errors[place] = error_at(place)
            place = walk(errors, first)
        return tuned(place)

    def _kernel(self, points: Floats) -> Floats:
        return gaussian_kernel(points, self.support_vectors_, 0.5 / self.sigma2_, self.n_jobs)

    def predict(self, X: Any) -> Floats:
        points = (self._inputs(X) - self.center_) / self.scale_
        batches = chunks(len(points), max(2**22 // len(self.dual_coef_), 1))
        sums = [self._kernel(points[rows]) @ self.dual_coef_ for rows in batches]
        return np.concatenate(sums) + self.intercept_
