import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.utils.estimator_checks import check_estimator

from fastimpute import LSSVMRegressor, PLSRegressor
from fastimpute.methods.lssvm.dense import MAX_ROWS
from tests.reference import regressions as twin


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [LSSVMRegressor(), PLSRegressor(), PLSRegressor(2)], ids=repr)
def test_scikit_learn_checks(model):
    check_estimator(model)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (300, 3))
    return X * [1, 1e3, 1e-3] + 50, np.sin(2 * X[:, 0]) + X[:, 1] + 0.05 * rng.standard_normal(300)


def test_pls_predicts_as_scikit_learn_and_forgets_old_names(data):
    X, y = data
    model = PLSRegressor(2).fit(pd.DataFrame(X, columns=list("abc")), y).fit(X, y)
    assert not hasattr(model, "feature_names_in_")
    assert_allclose(model.predict(X), PLSRegression(2).fit(X, y).predict(X), atol=1e-8)


def test_lssvm_with_fixed_values_is_the_dense_solve(data):
    X, y = data
    model = LSSVMRegressor(gamma=20, sigma2=0.7).fit(X[:200], y[:200])
    points = (X - X[:200].mean(axis=0)) / X[:200].std(axis=0)
    expected = twin.lssvm_refit(points, y, np.arange(200, 300), 0.7, 20)[0]
    assert_allclose(model.predict(X[200:]), expected, atol=1e-8)


def test_lssvm_tunes_for_new_rows_and_knows_its_error(data):
    X, y = data
    model = LSSVMRegressor().fit(X[:200], y[:200])
    error = np.mean((model.predict(X[200:]) - y[200:]) ** 2)
    assert error < 0.15**2
    assert 0.4 < model.loo_error_ / error < 2.5
    assert LSSVMRegressor(gamma=3).fit(X, y).gamma_ == LSSVMRegressor(sigma2=3).fit(X, y).sigma2_


def test_lssvm_finds_detail_far_finer_than_its_start():
    x = np.linspace(0, 1, 300)[:, None]
    between = (x[1:] + x[:-1]) / 2
    predicted = LSSVMRegressor().fit(x, np.sin(200 * x[:, 0])).predict(between)
    assert np.abs(predicted - np.sin(200 * between[:, 0])).mean() < 0.01


def test_bad_options_and_sizes_are_named(data):
    for model in (LSSVMRegressor(gamma=0), LSSVMRegressor(sigma2="a"), PLSRegressor(1.5)):
        with pytest.raises(ValueError, match="must be a"):
            model.fit(*data)
    with pytest.raises(ValueError, match="LSSVMImputer"):
        LSSVMRegressor().fit(np.ones((MAX_ROWS + 1, 1)), np.ones(MAX_ROWS + 1))
