import numpy as np
import pytest

from fastimpute.kernels.columns import summarise_sites
from fastimpute.kernels.short_series import posterior
from tests.reference import short_series as twin


def problem(p, lags, share):
    rng = np.random.default_rng(p)
    starts = np.cumsum([0, lags + 1, 9, 30])
    Z = np.where(rng.random((starts[-1], p)) < share, np.nan, rng.normal(size=(starts[-1], p)))
    roots = rng.normal(size=(2, (lags + 2) * p, (lags + 4) * p))
    return Z, starts, roots @ roots.transpose(0, 2, 1)


@pytest.mark.parametrize("share", [0, 0.3, 1])
@pytest.mark.parametrize(("p", "lags"), [(1, 1), (3, 2), (6, 3)])
def test_the_posterior_is_that_of_the_dense_model(p, lags, share):
    arguments = problem(p, lags, share)
    for ours, theirs in zip(posterior(*arguments, None), twin.posterior(*arguments), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-10)


def test_draws_have_the_posterior_mean_and_variance():
    arguments, rng = problem(2, 1, 0.4), np.random.default_rng(0)
    draws = np.array([posterior(*arguments, rng).values for _ in range(2000)])
    mean, variance, _ = twin.posterior(*arguments)
    assert np.abs((draws.mean(axis=0) - mean) / np.sqrt(variance)).max() < 0.1
    np.testing.assert_allclose(draws.var(axis=0), variance, rtol=0.15)


def test_each_series_is_described_alone():
    Z, starts, _ = problem(6, 1, 0.6)
    found, rows = np.array(summarise_sites(Z, starts)), np.arange(len(Z))
    for k, j in np.ndindex(found.shape[1:]):
        own = np.where((rows >= starts[k]) & (rows < starts[k + 1]), Z[:, j], np.nan)
        np.testing.assert_allclose(found[:, k, j], twin.describe(own))
