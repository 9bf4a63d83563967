"""Regressors other than the linear one as the core of the correlation tiers."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from fastimpute.kernels.anchored.anchors import VALUE, VARIANCE, WEIGHTS, Models
from fastimpute.kernels.anchored.tiers import History
from fastimpute.kernels.anchored.working import WorkingTable
from fastimpute.kernels.policy import Floats, Ints

_REMEMBERED = 512


def _svr() -> Any:
    from sklearn.svm import SVR

    return SVR(C=10.0, epsilon=0.05, gamma=0.1)


def _mlp() -> Any:
    from sklearn.neural_network import MLPRegressor

    return MLPRegressor(hidden_layer_sizes=(6,), activation="tanh", solver="lbfgs", max_iter=50)


def _lssvm() -> Any:
    from fastimpute.imputers.regressors import LSSVMRegressor

    return LSSVMRegressor()


CORES = {"svr": _svr, "mlp": _mlp, "lssvm": _lssvm}


class Core:
    """Trains a copy of a regressor for each sensor and set of inputs, and remembers the latest."""

    def __init__(self, core: Any, history: History, rows: int, seed: int) -> None:
        self._prototype = clone(CORES[core]() if isinstance(core, str) else core)
        unseeded = [
            name
            for name, value in self._prototype.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        self._prototype.set_params(**dict.fromkeys(unseeded, seed))
        self._history, self._rows = history, rows
        self._trained: dict[tuple[int, ...], Any] = {}

    def _regressor(self, target: int, inputs: Ints) -> Any:
        key = (target, *inputs.tolist())
        if key not in self._trained:
            _, values, read = self._history
            rows = np.flatnonzero(read[list(key)].all(axis=0))
            rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), self._rows)).astype(np.int64)]
            if len(self._trained) >= _REMEMBERED:
                del self._trained[next(iter(self._trained))]
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                regressor = clone(self._prototype).fit(
                    values[inputs][:, rows].T, values[target, rows]
                )
            self._trained[key] = regressor
        return self._trained[key]

    def revise(
        self, work: WorkingTable, models: Models, which: Ints, gaps: Ints, estimates: Floats
    ) -> None:
        """Swap the linear predictions in `estimates` for the core's.

        The bounds were calibrated for the linear fill, so they widen by the distance from it.
        """
        usable = np.flatnonzero(~np.isnan(estimates[:, VALUE]))
        order = usable[np.argsort(which[usable], kind="stable")]
        for cells in (
            np.split(order, np.flatnonzero(np.diff(which[order])) + 1) if len(order) else ()
        ):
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
