"""Run every kernel once on small generated tables, which leaves it compiled in the disk cache."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fastimpute import kernels, samples
from fastimpute.imputers.estimators import make_imputer
from fastimpute.kernels.compiling import compile_ahead
from fastimpute.kernels.svm.classification import svm_path
from fastimpute.methods import METHODS
from fastimpute.methods.lssvm.dense import fit_lssvm

_NO_KERNELS = ("spline", "mlp", "stepwise", "mean")  # beyond those that every method uses
_STREAMS = [("auto", {}), ("correlation", {}), ("correlation", {"core": "lssvm"}), ("pls", {})]


def _with_gaps(table: pd.DataFrame) -> pd.DataFrame:
    hidden = np.random.default_rng(0).random(table.shape) < 0.1
    hidden[60:90, -1] = hidden[120:124] = True
    return table.mask(hidden)


def _fill(method: str, **options: Any) -> None:
    table = _with_gaps(samples.dam(days=800 if method == "auto" else 200).iloc[:, :8])
    make_imputer(method, random_state=0, **options).fit_impute(table)


def _later_rows() -> None:
    table = _with_gaps(samples.dam(days=200).iloc[:, :8])
    for method, options in _STREAMS:
        imputer: Any = make_imputer(method, random_state=0, **options).fit(table[:-1])
        row = table.iloc[-1].mask(table.columns == table.columns[0])
        imputer.transform(row.to_frame().T)
        imputer.stream().push(row)


def _station() -> None:
    """Kinds, faults, daily cycles, curves and draws."""
    table = samples.station(faults=True, gaps=True)
    make_imputer("auto", random_state=0, n_imputations=2).fit_impute(table)


def _unordered_rows() -> None:
    table = samples.outburst(gaps=True)
    make_imputer("auto", random_state=0, limits=(0, None)).fit_impute(table)
    numbers = table.select_dtypes(float).to_numpy()
    gappy_row = numbers[np.isnan(numbers).any(axis=1)][:1]
    make_imputer("auto", random_state=0, kinds="continuous").fit(numbers).transform(gappy_row)


def _field() -> None:
    make_imputer("auto", random_state=0).fit_impute(_with_gaps(samples.fibre()))


def _sites() -> None:
    table = _with_gaps(samples.dam(days=240).iloc[:, :3])
    make_imputer("auto", random_state=0, groups="site").fit_impute(
        table.assign(site=np.arange(240) // 12)
    )


def _public_kernels() -> None:
    X = np.random.default_rng(0).standard_normal((364, 3))
    y = X.sum(axis=1)
    kernels.lssvm_solve(kernels.gaussian_kernel(X), y, 1.0)
    for rows in (40, len(X)):  # small and large problems take different kernels
        kernels.lssvm_tune(X[:rows], y[:rows], [1.0], [1.0])
    kernels.nan_corr(X)
    kernels.add_reading(sums := kernels.pair_sums(X), X[0], 0)
    kernels.corr_from_sums(sums)
    fit_lssvm(X[:40], y[:40]).predict(X)
    kernels.pls_fit(X[:40], y[:40])
    svm_path(np.eye(3), np.arange(2), [1.0, -1.0], np.arange(3), [1.0])


JOBS: dict[str, Callable[[], None]] = {
    **{name: partial(_fill, name) for name in METHODS if name not in _NO_KERNELS},
    "later rows": _later_rows,
    "a station": _station,
    "unordered rows": _unordered_rows,
    "sites": _sites,
    "a field": _field,
    "public kernels": _public_kernels,
}


def warm_up(tell: Callable[[str, int, int], None] = lambda *step: None) -> None:
    """Compile everything, on all cores. `tell(activity, done, total)` is called before each job."""
    with warnings.catch_warnings(action="ignore"), compile_ahead(None):
        for done, (name, job) in enumerate(JOBS.items()):
            tell(f"Warming up {name}", done, len(JOBS))
            job()
