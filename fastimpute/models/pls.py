"""Partial least squares regression of one response."""

from numbers import Integral
from typing import Any, Self

from fastimpute.kernels.linear.pls import pls_fit
from fastimpute.kernels.policy import Floats
from fastimpute.models.regression import Regressor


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

    coef_: Floats
    intercept_: float

    def __init__(
        self,
        n_components: int | None = None,
        *,
        scale: bool = True,
        folds: int = 10,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.folds = folds
        self.n_jobs = n_jobs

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
