"""The kernels of the default method against their dense twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.signal import lfilter

from fastimpute.kernels.series import process, responses, roughness
from fastimpute.kernels.series.autoregression import solve_gaps
from fastimpute.kernels.series.simplex import simplex_weights
from tests.reference import series as twin

TAU = np.geomspace(0.8, 100, 6)
SEEDS = range(8)


def irregular(seed, rows=60):
    """Times, a valid covariance, the decay and a gappy series."""
    rng = np.random.default_rng(seed)
    t = np.cumsum(rng.exponential(1, rows) + 0.1)
    c = np.append(rng.exponential(1, 12) @ roughness.components(TAU), 0)
    y = np.where(rng.random(rows) < rng.uniform(0.1, 0.6), np.nan, rng.standard_normal(rows))
    return t, c, process.decay_of(np.diff(t, prepend=t[0]), TAU), y


@pytest.mark.parametrize("seed", SEEDS)
def test_filter_and_smoother_match_the_dense_process(seed):
    t, c, decay, y = irregular(seed)
    K, read = twin.covariance(t, TAU, c), ~np.isnan(y)
    filtered = process.kalman_filter(decay, c, y)
    errors, variance = twin.innovations(K[read][:, read], y[read])
    assert_allclose(filtered.innovation[read], errors, atol=1e-9)
    assert_allclose(filtered.variance[read], variance)
    smoothed = process.smooth(decay, c, filtered, (~read).sum())
    assert_allclose(smoothed, twin.conditional(K, y)[0], atol=1e-9)


@pytest.mark.parametrize("seed", SEEDS)
def test_doubts_are_exact_for_a_markov_process_and_close_for_others(seed):
    t, c, decay, y = irregular(seed)
    for weights, tolerance in ((np.eye(8)[2] + 1e-9 * np.eye(8)[6], 1e-6), (c, 0.35)):
        filtered = process.kalman_filter(decay, weights, y * 0.01)
        variance = process.doubts(decay, weights, filtered, np.isnan(y).sum())[0]
        expected = twin.conditional(twin.covariance(t, TAU, weights), y)[1]
        assert_allclose(variance, expected, rtol=tolerance)


def test_doubts_notice_restless_readings_and_a_step():
    y = np.random.default_rng(0).standard_normal(300)
    y[100:200] *= 3
    y[[50, 150, 250]], y[251] = np.nan, 30
    decay, c = process.decay_of(np.ones(300), TAU), np.eye(8)[6]
    variance, volatility, surprise = process.doubts(decay, c, process.kalman_filter(decay, c, y), 3)
    assert volatility[1] > 4 * volatility[0]
    assert_allclose(surprise, np.minimum(y[[51, 151, 251]] ** 2, 64))
    assert variance[2] > 100 * variance[0]


@pytest.mark.parametrize("seed", SEEDS)
def test_bridge_errors_match_numpy(seed):
    y = np.random.default_rng(seed).standard_normal(200).cumsum()
    found = roughness.bridge_errors(np.arange(400.0), np.column_stack([y, y * np.nan]).ravel())
    lags = 2 ** np.arange(7)
    assert_allclose(found[:-1, 0], 2 * lags)
    assert_allclose(found[:, 1], [*(twin.bridge_error(y, lag) for lag in lags), np.mean(y**2)])


@pytest.mark.parametrize("memory", [0.0, 0.7, 0.97])
def test_the_fitted_process_forecasts_as_well_as_the_true_one(memory):
    y = lfilter([1], [1, -memory], np.random.default_rng(0).standard_normal(4000))
    c = roughness.fit_process(np.arange(4000.0), y, TAU, roughness.components(TAU))
    filtered = process.kalman_filter(process.decay_of(np.ones(4000), TAU), c, y)
    assert np.mean(filtered.innovation**2) == pytest.approx(1, rel=0.04)
    assert filtered.variance[-1] == pytest.approx(1, rel=0.08)


@pytest.mark.parametrize("seed", SEEDS)
def test_features_and_responses_match_their_definitions(seed):
    rng, rows = np.random.default_rng(seed), 20 + 300 * seed
    panel, fade = rng.standard_normal((3, rows)), rng.random((3, rows))
    expected = np.hstack([twin.features(x, fade) for x in panel])
    chosen, basis = np.sort(rng.choice(rows, 15, replace=False)), np.empty((15, 18))
    for j in range(3):
        responses.write_features(panel, fade, chosen, basis, j)
    assert_allclose(basis, expected[chosen], atol=1e-12)
    B, out = rng.standard_normal((2, 6)) * (rng.random((2, 6)) < 0.6), np.ones(rows)
    responses.add_response(panel, np.array([2, 0]), B, fade, out)
    assert_allclose(out, 1 + expected[:, 12:] @ B[0] + expected[:, :6] @ B[1], atol=1e-10)


@pytest.mark.parametrize("width", [1, 6, 7, 8, 14, 15, 19])
def test_whitened_gram_matches_a_dense_solve(width):
    t, c, decay, y = irregular(width)
    rng, read = np.random.default_rng(width), ~np.isnan(y)
    basis, columns = rng.standard_normal((len(t), 20)), rng.permutation(20)[:width]
    extra = np.array([rng.standard_normal(len(t)), y])
    Z, variance = twin.innovations(
        twin.covariance(t[read], TAU, c), np.hstack([basis[:, columns], extra.T])[read]
    )
    weights = twin.student_weights(Z[:, -1], variance) / variance
    found = responses.whitened_gram(
        basis, columns, extra, decay, process.kalman_filter(decay, c, y)
    )
    assert_allclose(found, Z.T * weights @ Z, atol=1e-8)


@pytest.mark.parametrize("seed", SEEDS)
def test_echo_matches_its_definition(seed):
    y, period, rows = irregular(seed)[3], 5 + seed, np.arange(60)
    cycle = np.array(
        [np.maximum(rows - period, -1), np.where(rows + period < 60, rows + period, -1)]
    )
    assert_allclose(
        responses.echo(y, cycle, np.full(60, 0.8)), twin.echo(y, period, 0.8), atol=1e-12
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_the_skyline_solve_matches_a_dense_one(seed):
    rng, n, p, lags = np.random.default_rng(seed), 25, 1 + 2 * seed, 1 + seed % 2
    A, B = rng.standard_normal(((lags + 1) * p, p)), rng.standard_normal((p, p))
    w, v = np.pad(rng.random(n - lags), lags), rng.random(n)
    missing = rng.random((n, p)) < 0.3
    missing[10:15] = True
    b, cells = rng.standard_normal(missing.sum()), missing.ravel()
    Q = twin.series_precision(n, A @ A.T, w, B @ B.T, v)[cells][:, cells]
    found = solve_gaps(*np.nonzero(missing), A @ A.T, w, B @ B.T, v, 0.01, b)
    assert_allclose(found, np.linalg.solve(Q + 0.01 * np.eye(len(b)), b), atol=1e-8)


@pytest.mark.parametrize("seed", SEEDS)
def test_simplex_weights_match_a_general_optimiser(seed):
    rng = np.random.default_rng(seed)
    errors = rng.standard_normal((5, 1)) * rng.standard_normal(30) + rng.standard_normal((5, 30))
    C, prior = errors @ errors.T, rng.dirichlet(np.ones(5))
    best = minimize(
        lambda w: w @ C @ w + 3 * np.sum((w - prior) ** 2),
        prior,
        bounds=[(0, 1)] * 5,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-10,
    )
    assert_allclose(simplex_weights(C[None], prior, 3)[0], best.x, atol=1e-4)
