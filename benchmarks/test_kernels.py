"""The four public kernels, each beside its peer. All inputs are generated."""

import time

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.cross_decomposition import PLSRegression
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

from fastimpute import PLSRegressor, kernels


def regression(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns)) + rng.standard_normal((rows, 1))
    return X, X @ rng.standard_normal(columns) + rng.standard_normal(rows)


def gappy(rows, columns):
    X, _ = regression(rows, columns)
    X[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
    return X


@pytest.mark.parametrize("side", ["fastimpute", "scikit-learn rbf_kernel"])
@pytest.mark.parametrize(("rows", "columns", "target", "aim"), [(1000, 4, 3, 5), (127, 2, 10, 25)])
def test_gaussian_kernel(race, side, rows, columns, target, aim):
    X, work = regression(rows, columns)[0], f"gaussian_kernel, {rows:,} × {columns}"
    if side == "fastimpute":
        exact = np.exp(-0.5 * ((X[:, None] - X) ** 2).sum(axis=2))
        assert np.abs(kernels.gaussian_kernel(X, gamma=0.5) - exact).max() < 1e-13
        race(work, side, lambda: kernels.gaussian_kernel(X, gamma=0.5))
    else:
        race(work, side, lambda: rbf_kernel(X, gamma=0.5), target=target, aim=aim)


@pytest.mark.parametrize("side", ["fastimpute", "GridSearchCV(KernelRidge), 5 folds"])
def test_lssvm_tuning(race, side):
    rng = np.random.default_rng(0)
    X = np.sort(rng.uniform(-1.7, 1.7, (100, 1)), axis=0)
    y = np.sin(4 * X[:, 0]) + 0.1 * rng.standard_normal(100)
    sigma2s, gammas = np.logspace(-3, 1, 10), np.logspace(-1, 5, 10)
    work = "LS-SVM tuned over a 10 × 10 grid and refitted, 100 points"

    def ours():
        sigma2, gamma, _ = kernels.lssvm_tune(X, y, sigma2s, gammas)
        return kernels.lssvm_solve(kernels.gaussian_kernel(X, gamma=0.5 / sigma2), y, gamma)

    if side == "fastimpute":
        race(work, side, ours)
    else:
        grid = {"gamma": 0.5 / sigma2s, "alpha": 1 / gammas}
        search = GridSearchCV(KernelRidge(kernel="rbf"), grid, scoring="neg_mean_squared_error")
        options = {"target": 200, "aim": 1000, "warm_up": lambda: search.fit(X[:20], y[:20])}
        race(work, side, lambda: search.fit(X, y), rounds=2, **options)


def errors_by_eigh(X, y, sigma2s, gammas):
    """Leave-one-out errors in closed form, with every γ in one matrix product."""
    distances, errors = cdist(X, X, "sqeuclidean"), []
    for sigma2 in sigma2s:
        values, V = np.linalg.eigh(np.exp(distances * (-0.5 / sigma2)))
        W = 1 / (values[:, None] + 1 / gammas)
        alpha, u = V @ (W * (y @ V)[:, None]), V @ (W * V.sum(axis=0)[:, None])
        alpha -= u * alpha.sum(axis=0) / u.sum(axis=0)
        errors.append(np.mean((alpha / ((V * V) @ W - u * u / u.sum(axis=0))) ** 2, axis=0))
    return np.array(errors)


@pytest.mark.parametrize("side", ["fastimpute", "NumPy, one eigh for each σ²"])
def test_lssvm_tuning_at_full_rank(race, side):
    X, y = regression(1000, 4)
    grid = np.logspace(-1, 0.5, 10), np.logspace(-1, 5, 10)
    work = "lssvm_tune, 1,000 × 4 at full rank, 10 × 10 grid"
    tune = kernels.lssvm_tune if side == "fastimpute" else errors_by_eigh
    if side == "fastimpute":
        widest = grid[0][-1:], grid[1]
        np.testing.assert_allclose(tune(X, y, *widest).errors, errors_by_eigh(X, y, *widest), 1e-6)
    options = {"target": 1.5, "aim": 3, "warm_up": lambda: tune(X[:400], y[:400], *grid)}
    race(work, side, lambda: tune(X, y, *grid), rounds=3, **options)


@pytest.mark.parametrize("side", ["fastimpute", "scikit-learn PLSRegression"])
def test_pls_kernel(race, side):
    (X, y), work = regression(798, 12), "pls_fit, 798 × 12, 6 components"
    if side == "fastimpute":
        race(work, side, lambda: kernels.pls_fit(X, y, 6))
    else:
        race(work, side, lambda: PLSRegression(6).fit(X, y), target=40, aim=100)


@pytest.mark.parametrize("side", ["fastimpute", "ikpls, algorithm 2"])
@pytest.mark.parametrize(("rows", "columns", "components"), [(798, 12, 6), (20_000, 100, 15)])
def test_pls_regressor(race, side, rows, columns, components):
    X, y = regression(rows, columns)
    work = f"PLSRegressor.fit, {rows:,} × {columns}, {components} components"
    if side == "fastimpute":
        race(work, side, lambda: PLSRegressor(components).fit(X, y))
    else:
        peer = pytest.importorskip("ikpls.numpy").PLS
        race(work, side, lambda: peer(algorithm=2).fit(X, y, components), target=2, aim=4)


@pytest.mark.parametrize("side", ["fastimpute", "DataFrame.corr", "numbagg"])
def test_nan_corr(race, side):
    X, work = gappy(20_000, 200), "nan_corr, 20,000 × 200, 10% missing"
    if side == "fastimpute":
        race(work, side, lambda: kernels.nan_corr(X))
    elif side == "DataFrame.corr":
        race(
            work,
            side,
            pd.DataFrame(X).corr,
            target=12,
            aim=40,
            rounds=2,
            warm_up=pd.DataFrame(X[:99]).corr,
        )
    else:
        numbagg, by_column = pytest.importorskip("numbagg"), np.ascontiguousarray(X.T)
        numbagg.nancorrmatrix(by_column[:3, :10].copy())
        race(work, side, lambda: numbagg.nancorrmatrix(by_column), rounds=2)


def best_time(call, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def test_kernels_on_two_threads(figure):
    X, (A, y), points = gappy(60_000, 200), regression(100_000, 100), regression(4000, 4)[0]
    grid = np.logspace(-1, 2, 8)
    calls = {
        "gaussian_kernel, 4,000 × 4": lambda n: kernels.gaussian_kernel(points, n_jobs=n),
        "lssvm_tune, 300 × 4": lambda n: kernels.lssvm_tune(points[:300], y[:300], grid, grid, n),
        "pls_fit, 100,000 × 100": lambda n: kernels.pls_fit(A, y, 15, n_jobs=n),
        "nan_corr, 60,000 × 200": lambda n: kernels.nan_corr(X, n_jobs=n),
    }
    for work, call in calls.items():
        one, two = (best_time(lambda n=n, call=call: call(n), 5) for n in (1, 2))
        figure(f"{work}: two threads against one", f"{one / two:.2f}×", "1.7×")
