"""Regressors other than the linear one as the core of the correlation tiers."""

import warnings
from typing import Any

import numpy as np

from fastimpute.kernels.anchored.anchors import VALUE, VARIANCE, WEIGHTS, Models
from fastimpute.kernels.anchored.tiers import TrainingRows
from fastimpute.kernels.anchored.working import WorkingTable
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.methods.lssvm.dense import fit_lssvm

CORES = ("svr", "mlp", "lssvm")
_REMEMBERED = 512


def _fit_scikit(core: Any, X: Floats, y: Floats, seed: int) -> Any:
    """Fit a seeded copy of a scikit-learn regressor, which is given itself or by name."""
    from sklearn.base import clone
    from sklearn.exceptions import ConvergenceWarning

    if core == "svr":
        from sklearn.svm import SVR

        core = SVR(C=10.0, epsilon=0.05, gamma=0.1)
    elif core == "mlp":
        from sklearn.neural_network import MLPRegressor

        core = MLPRegressor(hidden_layer_sizes=(6,), activation="tanh", solver="lbfgs", max_iter=50)
    regressor = clone(core)
    for name, value in regressor.get_params().items():
        if name.endswith("random_state") and value is None:
            regressor.set_params(**{name: seed})
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return regressor.fit(X, y)


class Core:
    """Trains a regressor for each sensor and set of inputs, and remembers the latest ones."""

    def __init__(self, core: Any, history: TrainingRows, rows: int, seed: int) -> None:
        self._core = core
        self._history = history
        self._rows = rows
        self._seed = seed
        self._trained: dict[tuple[int, ...], Any] = {}

    def _regressor(self, target: int, inputs: Ints) -> Any:
        key = (target, *inputs.tolist())
        if key not in self._trained:
            _, values, read = self._history
            rows = np.flatnonzero(read[list(key)].all(axis=0))
            rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), self._rows)).astype(np.int64)]
            if len(self._trained) >= _REMEMBERED:
                del self._trained[next(iter(self._trained))]
            X, y = values[inputs][:, rows].T, values[target, rows]
            if self._core == "lssvm":
                self._trained[key] = fit_lssvm(X, y)
            else:
                self._trained[key] = _fit_scikit(self._core, X, y, self._seed)
        return self._trained[key]

    def revise(
        self, work: WorkingTable, models: Models, which: Ints, gaps: Ints, estimates: Floats
    ) -> None:
        """Swap the linear predictions in `estimates` for the core's.

        The bounds were calibrated for the linear fill, so they widen by the distance from it.
        """
        usable = np.flatnonzero(~np.isnan(estimates[:, VALUE]))
        order = usable[np.argsort(which[usable], kind="stable")]
        if not len(order):
            return
        for cells in np.split(order, np.flatnonzero(np.diff(which[order])) + 1):
            m = which[cells[0]]
            inputs = models.inputs[m, models.inputs[m] >= 0]
            weights = estimates[cells, WEIGHTS:]
            needed = weights != 0
            X = work.values[gaps[cells][:, [0, 2, 3]][needed][:, None], inputs]
            if len(X):
                linear = models.coef[m, 0, 0] + X @ models.coef[m, 1 : 1 + len(inputs), 0]
                regressor = self._regressor(int(gaps[cells[0], 1]), inputs)
                weights[needed] *= np.ravel(regressor.predict(X)) - linear
                estimates[cells, VALUE] += weights.sum(axis=1)
                estimates[cells, VARIANCE] += weights.sum(axis=1) ** 2
