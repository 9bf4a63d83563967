"""What the regressors share: scikit-learn's checks of their input."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fastimpute.kernels.policy import Floats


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
