import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastimpute.kernels import gaussian_kernel, lssvm_solve, lssvm_tune
from fastimpute.kernels.svm import profiles
from fastimpute.methods.lssvm.profiles import tune_profiles
from tests.reference import regressions as twin


def curve(n, d=1):
    rng = np.random.default_rng(n)
    X = np.sort(rng.uniform(-2, 2, (n, d)), axis=0) if d == 1 else rng.standard_normal((n, d))
    return X, 5 + np.sin(2 * X.sum(axis=1)) + 0.1 * rng.standard_normal(n)


@pytest.mark.parametrize("n", [1, 2, 7, 40, 127, 400])
def test_the_solve_matches_a_dense_one(n):
    X, y = curve(n, 2)
    K = gaussian_kernel(X)
    for ours, exact in zip(lssvm_solve(K, y, 50.0), twin.lssvm(K, y, 50.0), strict=True):
        assert_allclose(ours, exact, atol=1e-9)


def refitted_error(X, y, sigma2, gamma):
    fills = [twin.lssvm_refit(X, y, [i], sigma2, gamma)[0][0] for i in range(len(y))]
    return np.mean((fills - y) ** 2)


@settings(deadline=None, derandomize=True, max_examples=40)
@given(st.integers(2, 45), st.integers(1, 3), st.integers(-6, 3), st.integers(-1, 6), st.booleans())
def test_leave_one_out_matches_real_refits(n, d, width, ridge, repeats):
    X, y = curve(n, d)
    X = X.round() if repeats else X
    error = lssvm_tune(X, y, [10.0**width], [10.0**ridge]).errors.item()
    assert error == pytest.approx(refitted_error(X, y, 10.0**width, 10.0**ridge), rel=1e-5)


@pytest.mark.parametrize("n", [200, 330])
def test_large_grids_match_the_inverse_and_give_their_best(n):
    (X, y), sigma2s, gammas = curve(n), [1e-4, 0.3, 50.0], [0.01, 100.0]
    tuning = lssvm_tune(X, y, sigma2s, gammas, n_jobs=2)
    assert tuning[:2] == (0.3, 100.0)
    for s, g in np.ndindex(3, 2):
        C = np.linalg.inv(twin.bordered(twin.gaussian(X, X, 0.5 / sigma2s[s]), gammas[g]))[1:, 1:]
        assert tuning.errors[s, g] == pytest.approx(np.mean((C @ y / np.diag(C)) ** 2), rel=1e-7)


@pytest.mark.parametrize("sigma", [0.1, 1.5])
def test_hidden_blocks_and_the_likelihood_match_real_refits(sigma):
    (X, y), layers = curve(30), (np.arange(30.0)[:, None] // 12)
    points, out = np.hstack([X / sigma, 0.3 * layers]), np.empty((1, 1, 6, 1))
    window = np.arange(30)[None], y[None, None].copy(), np.ones((2, 1, 30))
    profile = profiles.Profile(X[:, 0].copy(), layers)
    tried = np.array([80.0]), np.array([0.3]), out[None, None], np.zeros((1, 1), bool)
    profiles.score_windows(profiles.Trials(profile, *window, *tried), sigma, 0.3, out)
    scores = out.ravel()
    for length, kind in ((1, profiles.SINGLE), (4, profiles.BLOCKS)):
        blocks = np.lib.stride_tricks.sliding_window_view(np.arange(30), length)
        fills, variances = np.stack([twin.lssvm_refit(points, y, b, 1, 80) for b in blocks], 1)
        squares = (fills - y[blocks]) ** 2 / length
        assert_allclose(
            scores[[kind, kind + 2]], [squares.sum(), (squares / variances).sum()], 1e-7
        )
    K = twin.gaussian(points, points, 0.5)
    signal = twin.lssvm(K, y, 80)[0] @ y / 29
    deviance = 29 * np.log(signal) + np.linalg.slogdet(twin.bordered(K, 80))[1]
    assert_allclose(scores[[profiles.SIGNAL, profiles.DEVIANCE]], [signal, deviance], 1e-7)


@pytest.mark.parametrize(("n", "tolerance"), [(127, 1e-9), (600, 2e-3)])
def test_fills_match_one_dense_solve(n, tolerance):
    X, y = curve(n)
    read, gaps = np.flatnonzero(np.arange(n) % 9 > 2), np.flatnonzero(np.arange(n) % 9 <= 2)
    y, sigma, out = y - np.sin(2 * X[:, 0]), 12 / n, np.empty((3, len(gaps)))
    profile, setting = profiles.Profile(X[:, 0].copy(), X[:, :0].copy()), (sigma, 30.0, 0.0, 1)
    after = np.searchsorted(read, gaps)
    both, setting = np.array([y, 2 * y + 1]), profiles.Setting(*setting)
    profiles.fill_profile(profile, both, read, gaps, after, setting, 1e9, out)
    values, variances = twin.lssvm_refit(X, y, gaps, sigma**2, 30.0)
    out[2] /= 1e9 * 16 / (16 + min(len(read), 128) - 1)  # the pooled signal outweighs the window's
    assert np.abs(out - [values, 2 * values + 1, variances]).mean() < tolerance


def test_the_walk_asks_for_each_error_that_it_needs_and_ends_at_the_lowest():
    truth, errors, asked = ((np.arange(33) - 9.2) ** 2, np.full(33, np.nan), [])
    while np.isnan(errors[place := profiles.walk(errors, 16)]):
        errors[place] = truth[place]
        asked.append(place)
    assert (place, asked) == (9, [16, 14, 12, 10, 8, 9])


def test_tuning_finds_the_best_width_of_refits():
    X, y = curve(30)
    at = X[:, 0].copy()
    profile = profiles.Profile(at, X[:, :0].copy())
    single, blocks = tune_profiles(profile, y[:, None], "blocks", 50.0, None)[0].classes

    def error(sigma, length):
        hidden = np.lib.stride_tricks.sliding_window_view(np.arange(1, 29), length)
        fills = [twin.lssvm_refit(X, y, rows, sigma**2, 50.0)[0] for rows in hidden]
        return np.sqrt(np.mean((fills - y[hidden]) ** 2))

    for tuned, length in ((single, 1), (blocks, 4)):
        errors = [error(tuned.setting.sigma * 2 ** (k / 2), length) for k in (-1, 0, 1)]
        assert tuned.error == pytest.approx(errors[1], rel=0.1)
        assert np.argmin(errors) == 1


def test_bad_arguments_are_named():
    X, y = curve(9)
    with pytest.raises(ValueError, match="positive definite"):
        lssvm_solve(-np.eye(9), y, 10.0)
    with pytest.raises(ValueError, match="square"):
        lssvm_solve(np.eye(8), y, 10.0)
    with pytest.raises(ValueError, match="NaN"):
        lssvm_tune(X, y * np.nan, [1], [1])
    with pytest.raises(ValueError, match="positive numbers"):
        lssvm_tune(X, y, [0], [1])
