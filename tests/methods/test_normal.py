"""EM, data augmentation and their kernels, against twins and known distributions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from fastimpute.kernels.normal import conditional
from fastimpute.kernels.normal.augmentation import ObservedScatter
from fastimpute.methods import normal
from fastimpute.methods.mcmc import chains
from fastimpute.methods.mcmc.chains import Sample, Schedule, posterior_fills, sample_posterior
from fastimpute.methods.normal import Normal, learn_indicators, learn_normal, normal_fills
from tests.reference import normals as twin


def related(seed, rows, columns, rate):
    rng = np.random.default_rng(seed)
    values = 0.7 * rng.standard_normal((rows, 1)) + 0.7 * rng.standard_normal((rows, columns))
    return np.where(rng.random(values.shape) < rate, np.nan, values + 0.3)


def open_limits(columns):
    return np.tile([[-np.inf], [np.inf]], columns)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 999), st.integers(1, 18), st.sampled_from([0, 0.1, 0.5, 1]))
def test_conditional_means_and_variances_match_the_twin(seed, columns, rate):
    rng, values = np.random.default_rng(seed), related(seed, 25, columns, rate)
    root = rng.standard_normal((columns, columns + 2))
    mean, covariance = rng.standard_normal(columns), root @ root.T
    model = Normal(mean, covariance, np.linalg.inv(covariance), 0, np.zeros(columns), True)
    expected = [twin.conditional(mean, covariance, row) for row in values]
    means, variances = normal_fills(model, values)
    np.testing.assert_allclose(means, np.concatenate([m for m, _ in expected]), atol=1e-8)
    np.testing.assert_allclose(variances, np.concatenate([np.diag(v) for _, v in expected]))


@pytest.mark.parametrize(("columns", "rate", "count"), [(1, 0.5, 1), (7, 0.6, 4), (19, 0.4, 6)])
def test_posterior_means_and_variances_mix_those_of_the_twin(columns, rate, count):
    rng, values = np.random.default_rng(0), np.tile(related(0, 15, columns, rate), (2, 1))
    roots, means = rng.normal(size=(count, columns, columns + 2)), rng.normal(size=(count, columns))
    normals = list(zip(means, roots @ roots.swapaxes(1, 2), strict=True))
    H = np.array([conditional.row_model(mean, np.linalg.inv(V)) for mean, V in normals])
    parts = [[twin.conditional(*own, row) for row in values] for own in normals]
    m = np.array([np.concatenate([a for a, _ in own]) for own in parts])
    v = np.array([np.concatenate([np.diag(b) for _, b in own]) for own in parts])
    found = posterior_fills(Sample(H, np.ones(columns), 0), values, open_limits(columns), 0, 0)
    np.testing.assert_allclose(found[:2], [m.mean(axis=0), v.mean(axis=0) + m.var(axis=0)], 1e-7)


def test_the_noise_is_standard_normal_and_independent_between_chains_and_rows():
    H = np.tile(conditional.row_model(np.zeros(1), np.eye(1)), (4, 1, 1))
    draws = posterior_fills(
        Sample(H, np.ones(1), 0), np.full((50_000, 1), np.nan), open_limits(1), 8, 0
    )[2]
    assert stats.kstest(draws.ravel(), "norm").pvalue > 0.01
    assert np.mean(np.abs(draws) > 3) == pytest.approx(2 * stats.norm.sf(3), rel=0.1)
    for moment in (draws, draws**2):
        assert np.abs(np.corrcoef([*moment[:, 1:], *moment[:, :-1]]) - np.eye(16)).max() < 0.02


def test_em_without_a_ridge_is_maximum_likelihood():
    values = related(0, 60, 4, 0.25)
    model = learn_normal(values, ridge=0, tol=1e-10)
    mean, covariance = twin.em(values, 100)
    assert model.converged
    np.testing.assert_allclose(model.mean, mean, atol=1e-7)
    np.testing.assert_allclose(model.covariance, covariance, atol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_em_stays_bounded_with_more_columns_than_rows(seed):
    model = learn_normal(related(seed, 10, 30, 0.2))
    assert model.converged
    assert model.covariance.diagonal().max() < 10


def test_a_table_cut_into_blocks_gives_the_same_chains():
    values = related(0, 300, 4, 0.2)
    start = learn_normal(values)
    H = conditional.row_model(start.mean, start.precision)[None]
    scatter = ObservedScatter(
        normal.observed_products(values, normal.ArrangedGaps(values)).copy(), 299.0
    )

    def run(gaps):
        four = chains.FourChains(gaps, H, open_limits(4), np.random.default_rng(0))
        return four.advance(scatter, 24), four.fills, chains.moments(gaps, four.models)

    whole, cut = normal.ArrangedGaps(values), normal.ArrangedGaps(values, block_work=9000)
    assert len(whole.blocks) == 1
    assert len(cut.blocks) > 2
    for found, expected in zip(run(cut), run(whole), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-9)


def sparse_table(seed, p):
    """Rows with 10% to 90% missing, and a pair of twin columns."""
    values, rng = related(seed, 600, p, 0), np.random.default_rng(seed)
    values[:, 0] = values[:, 1]
    values[rng.random(values.shape) < rng.uniform(0.1, 0.9, (600, 1))] = np.nan
    return normal.with_readings(values)


@pytest.mark.parametrize("p", [7, 8, 19])
def test_sparse_rows_give_the_same_em_as_any(p, monkeypatch):
    values = sparse_table(p, p)
    assert conditional.gappy_rows(values, for_sums=True)[0].first_sparse < 400
    found = learn_normal(values, max_iter=60, tol=0)
    monkeypatch.setattr(conditional, "_SPARSE_MODEL_WORK", np.inf)
    expected = learn_normal(values, max_iter=60, tol=0)
    np.testing.assert_allclose(found.mean, expected.mean, atol=1e-7)
    np.testing.assert_allclose(found.covariance, expected.covariance, atol=1e-7)
    np.testing.assert_allclose(found.precision.diagonal(), expected.precision.diagonal(), 1e-4)


@pytest.mark.parametrize(("p", "block_work"), [(7, 2e8), (8, 2e8), (19, 1e5)])
def test_sparse_rows_are_drawn_as_any(p, block_work):
    values = sparse_table(p, p) + 1
    models = [learn_normal(values * scale, max_iter=20) for scale in (1, 1.2, 0.8, 0.9)]
    H = np.array([conditional.row_model(model.mean, model.precision) for model in models])

    def sums(for_sums):
        gaps = normal.ArrangedGaps(values, block_work, for_sums)
        four = chains.FourChains(gaps, H, open_limits(p), np.random.default_rng(0))
        C, G = map(np.array, zip(*(four.draw_gaps() for _ in range(200)), strict=True))
        C, G = C.swapaxes(1, 2), G.transpose(0, 3, 1, 2)
        products = C[..., :p] + C[..., :p].swapaxes(2, 3) + G
        drawn = np.concatenate([np.tril(products), C[..., p, None]], axis=3)
        observed = normal.observed_products(values, gaps)[:p]
        return drawn + np.column_stack([np.tril(observed[:, :p]), observed[:, p]])

    found, expected = sums(for_sums=True), sums(for_sums=False)
    sd = expected.std(axis=0)
    assert (np.abs(found.mean(axis=0) - expected.mean(axis=0)) <= 0.45 * sd).all()
    np.testing.assert_allclose(found.std(axis=0), sd, rtol=0.35)


def test_parameters_are_drawn_from_the_normal_inverse_wishart():
    values, n, p = related(0, 30, 3, 0), 30, 3
    start, schedule = learn_normal(values, ridge=0), Schedule(5, 0, 1000, 5000)
    H = sample_posterior(values, start, open_limits(p), schedule, 0).models
    W, df = -H[:, :, :p], n - 1 - (p - 1) * (1 - p / n)
    wishart = stats.wishart(df, np.linalg.inv(n * np.cov(values.T, bias=True)))
    assert np.abs((W.mean(axis=0) - wishart.mean()) / np.sqrt(wishart.var())).max() < 0.06
    np.testing.assert_allclose(W.var(axis=0), wishart.var(), rtol=0.1)
    errors = np.linalg.solve(W, H[:, :, p, None])[..., 0] - values.mean(axis=0)
    assert (
        stats.kstest(n * np.einsum("di,dij,dj->d", errors, W, errors), stats.chi2(p).cdf)[1] > 0.01
    )


MEAN, COVARIANCE = (
    np.array([0.0, 1.0, 2.0]),
    np.array([[1, 0.6, 0.5], [0.6, 1, 0.7], [0.5, 0.7, 2]]),
)


def draw_rows(row, limits, count=4000):
    sample = Sample(conditional.row_model(MEAN, np.linalg.inv(COVARIANCE))[None], np.ones(3), 0)
    return posterior_fills(sample, np.tile(row, (count, 1)), limits, 1, 0)[2].reshape(count, -1)


@pytest.mark.parametrize("low", [-np.inf, 1.5])
def test_joint_gaps_are_drawn_from_their_conditional_within_limits(low):
    row, limits = np.array([0.5, np.nan, np.nan]), open_limits(3)
    limits[0, 1] = low
    rng = np.random.default_rng(0)
    expected = rng.multivariate_normal(*twin.conditional(MEAN, COVARIANCE, row), 40_000)
    expected, draws = expected[expected[:, 0] > low], draw_rows(row, limits)
    np.testing.assert_allclose(draws.mean(axis=0), expected.mean(axis=0), atol=0.06)
    np.testing.assert_allclose(np.cov(draws.T), np.cov(expected.T), atol=0.1)


@pytest.mark.parametrize(
    "ends", [(30, np.inf), (-np.inf, -4), (1.0, 1.01), (-0.2, 4), (2, 3), (-9, -8.95)]
)
def test_one_gap_follows_the_truncated_normal_even_far_in_a_tail(ends):
    row, limits = np.array([np.nan, 1.0, 2.0]), open_limits(3)
    limits[:, 0], sd = ends, np.sqrt(twin.conditional(MEAN, COVARIANCE, row)[1].item())
    expected = stats.truncnorm(*np.divide(ends, sd), scale=sd)
    assert stats.kstest(draw_rows(row, limits)[:, 0], expected.cdf).pvalue > 0.001


def test_r_hat_sees_chains_that_differ_or_drift():
    traces = np.random.default_rng(0).standard_normal((4, 500, 3))
    traces[0, :, 1] += 2
    traces[:, :, 2] += np.linspace(0, 3, 500)
    mixed, apart, drifting = chains.split_r_hat(traces)
    assert mixed < 1.01 < 1.2 < min(apart, drifting)


def test_labels_survive_the_trip_through_indicators():
    rng = np.random.default_rng(0)
    full = np.column_stack([rng.integers(4, size=50), rng.normal(size=50), np.zeros(50)])
    values = np.where(rng.random(full.shape) < 0.3, np.nan, full)
    indicators = learn_indicators(values, np.array([4, 0, 1]))
    fills = indicators.widen(full)[np.isnan(indicators.widen(values))]
    np.testing.assert_array_equal(indicators.narrow(values, fills), full[np.isnan(values)])
