"""Run every kernel once on small generated tables, which leaves it compiled in the disk cache."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np

from fastimpute import kernels, samples
from fastimpute.imputers.methods import METHODS, make_imputer
from fastimpute.imputers.stream import StreamingImputer
from fastimpute.kernels.ahead import compile_ahead
from fastimpute.kernels.svm.classification import svm_path
from fastimpute.models.lssvm import LSSVMRegressor
from fastimpute.models.pls import PLSRegressor

# The other baselines have no kernels of their own.
_COMPILED = [name for name in METHODS if name not in ("spline", "knn", "mlp", "stepwise", "mean")]


def _fill(method: str, stream: bool = False, **options: object) -> None:
    table = samples.dam(days=200).iloc[:, :8]
    table.index = table.index[0] + (table.index - table.index[0]) / 24  # hours bring a daily cycle
    hidden = np.random.default_rng(0).random(table.shape) < 0.1
    hidden[60:90, 5] = hidden[120:124] = True
    imputer = make_imputer(method, random_state=0, **options).fit(table.mask(hidden))
    imputer.transform(table.mask(hidden))
    if stream and isinstance(imputer, StreamingImputer):
        imputer.stream().push(np.where(hidden[60], np.nan, table.iloc[-1]))


def _streams() -> None:
    for method in ("auto", "correlation", "pls"):
        _fill(method, stream=True)
    _fill("correlation", stream=True, core="lssvm")


def _public_kernels() -> None:
    X = np.random.default_rng(0).standard_normal((364, 3))
    y = X.sum(axis=1)
    kernels.lssvm_solve(kernels.gaussian_kernel(X), y, 1.0)
    for rows in (40, len(X)):  # small and large problems take different kernels
        kernels.lssvm_tune(X[:rows], y[:rows], [1.0], [1.0])
    kernels.nan_corr(X)
    kernels.add_reading(sums := kernels.pair_sums(X), X[0], 0)
    kernels.corr_from_sums(sums)
    for regressor in (LSSVMRegressor(), PLSRegressor()):
        regressor.fit(X[:40], y[:40]).predict(X)
    svm_path(np.eye(3), [0, 1], [1.0, -1.0], [2], [1.0])


JOBS: dict[str, Callable[[], None]] = {
    **{name: partial(_fill, name) for name in _COMPILED},
    "streams": _streams,
    "public kernels": _public_kernels,
}


def warm_up(tell: Callable[[str, int, int], None] = lambda *step: None) -> None:
    """Compile everything, on all cores. `tell(activity, done, total)` is called before each job."""
    with warnings.catch_warnings(action="ignore"), compile_ahead(None):
        for done, (name, job) in enumerate(JOBS.items()):
            tell(f"Warming up {name}", done, len(JOBS))
            job()
