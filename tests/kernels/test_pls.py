import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cross_decomposition import PLSRegression

from fastimpute.kernels import pls_fit
from tests.reference import regressions as twin


def problem(n, p):
    rng = np.random.default_rng(n + p)
    X = rng.standard_normal((n, p)) + rng.standard_normal((n, 1))
    y = X @ rng.standard_normal(p) + rng.standard_normal(n)
    return X * rng.uniform(0.1, 50, p) + rng.uniform(-99, 99, p), y + 30


@settings(deadline=None, derandomize=True, max_examples=60)
@given(st.integers(12, 200), st.integers(1, 40), st.integers(1, 7), st.booleans())
def test_coefficients_match_scikit_learn(n, p, components, scale):
    X, y = problem(n, p)
    peer = PLSRegression(min(components, p), scale=scale).fit(X, y)
    fit = pls_fit(X, y, components, scale)
    assert_allclose(fit.coef, peer.coef_.ravel(), rtol=1e-6, atol=1e-9)
    assert_allclose(X @ fit.coef + fit.intercept, peer.predict(X), rtol=1e-8)


@pytest.mark.parametrize(("n", "p", "folds"), [(60, 9, 60), (200, 12, 10), (25, 40, 5)])
def test_cross_validity_matches_real_refits(n, p, folds):
    X, y = problem(n, p)
    fit = pls_fit(X, y, folds=folds)
    q2 = [twin.cross_validity(X, y, h + 1, folds) for h in range(fit.n_components + 1)]
    assert_allclose(fit.q2, q2, atol=1e-7)
    assert min(q2[1:-1], default=1) >= 0.0975 > q2[-1]
    assert_allclose(fit.coef, twin.nipals(X, y, fit.n_components)[0], atol=1e-9)


@pytest.mark.parametrize("components", [None, 5])
def test_components_stop_at_the_rank(components):
    X, y = problem(80, 2)
    wider = np.column_stack([X, 1.8 * X[:, 0] + 32, np.full(80, 0.1), X[:, 1] + 1e6])
    fit = pls_fit(wider, y, components)
    assert fit.n_components <= 2
    assert fit.coef[3] == 0
    assert np.std(wider @ fit.coef + fit.intercept - y) < 1.2
    assert np.abs(fit.coef).max() < 10


def test_a_constant_response_or_constant_inputs_give_the_mean():
    X, y = problem(20, 3)
    for inputs, response in ((X, np.full(20, 0.7)), (X * 0 + 3, y)):
        fit = pls_fit(inputs, response)
        assert (fit.n_components, fit.coef.any()) == (0, False)
        assert fit.intercept == pytest.approx(response.mean())


def test_threads_change_nothing():
    X, y = problem(50_000, 100)
    assert_array_equal(pls_fit(X, y, n_jobs=1).coef, pls_fit(X, y, n_jobs=2).coef)
    assert_allclose(pls_fit(X, y, 2, n_jobs=2).coef, twin.nipals(X, y, 2)[0], atol=1e-10)


@pytest.mark.parametrize("shape", [(30, 4), (4, 30)])
def test_bad_arguments_are_named(shape):
    X, y = problem(*shape)
    with pytest.raises(ValueError, match="rows and y has"):
        pls_fit(X, y[1:])
    with pytest.raises(ValueError, match="at least 1 component"):
        pls_fit(X, y, 0)
    X[2, 1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        pls_fit(X, y)
