"""The extreme learning machine: a random hidden layer under a least-squares output layer."""

from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fastimpute.kernels.policy import Floats
from fastimpute.options import check_choice, check_count

ACTIVATIONS: dict[str, Any] = {"sigmoid": expit, "sine": np.sin, "step": lambda z: 1.0 * (z >= 0)}


@dataclass(eq=False, repr=False)
class ELMClassifier(ClassifierMixin, BaseEstimator):
    """An extreme learning machine: H = g(XW + b) with random W and b, then β = argmin |Hβ - T|².

    T is +1 for a row's class and -1 for the others. Features are standardised first, so their
    units do not matter.

    Parameters
    ----------
    n_hidden : int
        Hidden units.
    activation : "sigmoid", "sine" or "step"
    alpha : float
        A ridge penalty on β. With 0, β is the Moore-Penrose solution.
    random_state : int, optional

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [8.0], [9.0]], ["safe", "safe", "outburst", "outburst"]
    >>> ELMClassifier(random_state=0).fit(X, y).predict([[0.5], [8.5]]).tolist()
    ['safe', 'outburst']
    """

    n_hidden: int = 15
    _: KW_ONLY
    activation: str = "sigmoid"
    alpha: float = 1e-6
    random_state: int | np.random.RandomState | None = None
    classes_: np.ndarray = field(init=False)
    center_: Floats = field(init=False)
    scale_: Floats = field(init=False)
    weights_: Floats = field(init=False)
    biases_: Floats = field(init=False)
    coef_: Floats = field(init=False)

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from X (rows, features) and the classes y (rows,)."""
        check_count("n_hidden", self.n_hidden)
        check_choice("activation", self.activation, list(ACTIVATIONS))
        if not isinstance(self.alpha, Real) or not 0 <= float(self.alpha) < np.inf:
            raise ValueError(f"alpha must be a number of at least 0, not {self.alpha!r}.")
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.center_ = X.mean(axis=0)
        self.scale_ = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
        rng = check_random_state(self.random_state)
        # XW then has unit variance however many features there are, so units do not saturate.
        reach = np.sqrt(3 / X.shape[1])
        self.weights_ = rng.uniform(-reach, reach, (X.shape[1], self.n_hidden))
        self.biases_ = rng.uniform(-1, 1, self.n_hidden)
        T = np.where(codes[:, None] == np.arange(len(self.classes_)), 1.0, -1.0)
        U, s, Vt = np.linalg.svd(self._hidden(X), full_matrices=False)
        rank = np.count_nonzero(s > 1e-12 * s[0])
        U, s, Vt = U[:, :rank], s[:rank], Vt[:rank]
        self.coef_ = (Vt.T * (s / (s**2 + self.alpha))) @ (U.T @ T)
        return self

    def _hidden(self, X: Floats) -> Floats:
        z = (X - self.center_) / self.scale_ @ self.weights_ + self.biases_
        return np.asarray(ACTIVATIONS[self.activation](z))

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return np.asarray(self._hidden(X) @ self.coef_)

    def decision_function(self, X: Any) -> Floats:
        """Scores (rows, classes), or for two classes (rows,) in favour of the second."""
        scores = self._scores(X)
        return scores[:, 1] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score, for each row."""
        best = self._scores(X).argmax(axis=1)
        return np.asarray(self.classes_[best])
