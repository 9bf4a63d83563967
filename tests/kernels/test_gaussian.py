import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics.pairwise import rbf_kernel

from fastimpute.kernels import gaussian_kernel
from tests.reference import regressions as twin


@settings(deadline=None, derandomize=True, max_examples=60)
@given(st.integers(0, 40), st.integers(0, 40), st.integers(1, 9), st.floats(0, 300))
def test_any_shape_matches_the_twin(n, m, d, gamma):
    X, Y = np.split(np.random.default_rng(n + m).standard_normal((n + m, d)), [n])
    K = gaussian_kernel(X, Y, gamma=gamma)
    np.testing.assert_allclose(K, twin.gaussian(X, Y, gamma), rtol=0, atol=1e-15)


def test_the_exponential_is_accurate_over_its_whole_range():
    x = np.sqrt(np.linspace(0, 700, 20_001))[:, None]
    relative = np.abs(gaussian_kernel([[0]], x, 1.0) / np.exp(-(x.T**2)) - 1)
    assert (relative < 1e-15 + 3e-16 * x.T**2).all()  # the second term is the argument's rounding
    assert gaussian_kernel([[0]], [[40], [1e200]], 1.0).tolist() == [[0, 0]]


def test_defaults_are_those_of_scikit_learn_on_any_layout():
    X = np.random.default_rng(0).integers(0, 3, (21, 5))
    for given_as in (X, np.asfortranarray(X, np.float32), pd.DataFrame(X), X.tolist()):
        np.testing.assert_allclose(gaussian_kernel(given_as), rbf_kernel(X), atol=1e-14)


def test_an_offset_costs_nothing_and_nan_stays_nan():
    X = np.arange(9.0)[:, None]
    np.testing.assert_array_equal(gaussian_kernel(X + 1e12), gaussian_kernel(X))
    X[2] = np.nan
    assert np.isnan(gaussian_kernel(X)).sum() == 17


def test_threads_and_panels_change_nothing():
    X = np.random.default_rng(0).standard_normal((900, 60))
    K = gaussian_kernel(X, n_jobs=2)
    np.testing.assert_array_equal(K, gaussian_kernel(X, n_jobs=1))
    np.testing.assert_array_equal(K, K.T)
    np.testing.assert_allclose(K, rbf_kernel(X), atol=1e-13)


@pytest.mark.parametrize(
    ("args", "message"),
    [(([1, 2],), "shape"), (([[1]], [[1, 2]]), "1 columns"), (([[1]], None, -1), "gamma")],
)
def test_bad_arguments_are_named(args, message):
    with pytest.raises(ValueError, match=message):
        gaussian_kernel(*args)
