"""The LS-SVM and PLS regressors, as scikit-learn estimators."""

from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fastimpute.kernels.pls import pls_fit
from fastimpute.kernels.policy import Floats
from fastimpute.methods.lssvm.dense import DenseLSSVM, fit_lssvm
from fastimpute.options import check_positive


def _is_plain(array: Any, ndim: int) -> bool:
    return type(array) is np.ndarray and array.dtype == np.float64 and array.ndim == ndim


class Regressor(RegressorMixin, BaseEstimator):
    def _samples(self, X: Any, y: Any) -> tuple[Floats, Floats]:
        """Check training data. The kernels refuse NaN, so plain arrays need no slow check."""
        if _is_plain(X, 2) and _is_plain(y, 1) and len(X) == len(y) > 1 and X.shape[1]:
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_ = X.shape[1]
            return X, y
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        return X, y.astype(np.float64)

    def _inputs(self, X: Any) -> Floats:
        check_is_fitted(self, "intercept_")
        return validate_data(self, X, dtype=np.float64, reset=False)


# The fields of `DenseLSSVM`, under scikit-learn's names.
_RENAMED = {"points": "support_vectors", "alpha": "dual_coef", "bias": "intercept"}
_LSSVM_ATTRIBUTES = [f"{_RENAMED.get(name, name)}_" for name in DenseLSSVM._fields]


@dataclass(eq=False, repr=False)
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

    gamma: float | None = None
    sigma2: float | None = None
    _: KW_ONLY
    scale: bool = True
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from X (rows, features) and y (rows,), which have no gaps."""
        check_positive("gamma", self.gamma)
        check_positive("sigma2", self.sigma2)
        X, y = self._samples(X, y)
        fit = fit_lssvm(X, y, self.gamma, self.sigma2, bool(self.scale), self.n_jobs)
        self.__dict__.update(zip(_LSSVM_ATTRIBUTES, fit, strict=True))
        return self

    def predict(self, X: Any) -> Floats:
        X = self._inputs(X)
        model = DenseLSSVM(*(getattr(self, name) for name in _LSSVM_ATTRIBUTES))
        return model.predict(X, self.n_jobs)


@dataclass(eq=False, repr=False)
class PLSRegressor(Regressor):
    """NIPALS partial least squares, with the number of components chosen by cross-validity.

    Parameters
    ----------
    n_components : int, optional
        By default components are added while Q² is at least 0.0975. Either way they stop at the
        numerical rank, so repeated or constant columns are harmless.
    scale : bool
        Standardise the inputs, rather than only centre them.
    folds : int
        Interleaved folds for Q². As many as rows gives leave-one-out.
    n_jobs : int, optional
        Threads for large inputs. The result does not depend on it.

    Attributes
    ----------
    coef_, intercept_ : (features,) and float, in the original units
    n_components_ : the components used
    q2_ : the cross-validity of each, and of the first one refused; empty given `n_components`

    >>> model = PLSRegressor(2).fit([[0, 1], [1, 0], [2, 2], [3, 1]], [2, 1, 6, 5])
    >>> model.coef_.round(9).tolist()
    [1.0, 2.0]
    """

    n_components: int | None = None
    _: KW_ONLY
    scale: bool = True
    folds: int = 10
    n_jobs: int | None = None
    coef_: Floats = field(init=False)
    intercept_: float = field(init=False)

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from X (rows, features) and y (rows,), which have no gaps."""
        if not isinstance(self.n_components, Integral | None):
            raise ValueError(f"n_components must be a whole number, not {self.n_components!r}.")
        if not isinstance(self.folds, Integral):
            raise ValueError(f"folds must be a whole number, not {self.folds!r}.")
        fit = pls_fit(*self._samples(X, y), self.n_components, self.scale, self.folds, self.n_jobs)
        self.coef_, self.intercept_, self.n_components_, self.q2_ = fit
        return self

    def predict(self, X: Any) -> Floats:
        return self._inputs(X) @ self.coef_ + self.intercept_
