"""The kernels of the default method against their dense twins."""

from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.signal import lfilter

from fastimpute import AutoImputer
from fastimpute.kernels.series import features, fitting, process
from fastimpute.kernels.series.autoregression import solve_gaps
from fastimpute.kernels.series.blend import Weighting, blend, simplex_weights
from fastimpute.kernels.series.fitting import Design
from fastimpute.methods.auto.candidates.regressions import fit_regressions, predict, relation_of
from fastimpute.tables.axis import Axis
from tests.generating import fitted_state, standard_table
from tests.reference import series as twin

TAU = np.geomspace(0.8, 100, 6)
SEEDS = range(6)
Filtered = namedtuple("Filtered", "innovation variance shift")


def irregular(seed, rows=60):
    """Times, a valid covariance, the decay and a gappy series."""
    rng = np.random.default_rng(seed)
    t = np.cumsum(rng.exponential(1, rows) + 0.1)
    c = rng.exponential(1, 12) @ process.components(TAU)
    y = np.where(rng.random(rows) < rng.uniform(0.1, 0.6), np.nan, rng.standard_normal(rows))
    return t, c, process.decay_of(np.diff(t, prepend=t[0]), TAU), y


def run(decay, c, y, limit=np.inf, lane=3):
    """The filter's output, the gaps' means, and their variances, volatilities and surprises.

    The other lanes hold wild series, which must not matter.
    """
    fields, out = np.empty((process.FIELDS, len(y), 8)), np.empty((4, np.isnan(y).sum()))
    fields[process.INNOVATION] = np.random.default_rng(0).standard_cauchy((len(y), 8)) ** 3
    fields[process.INNOVATION, :, lane] = y
    fields[process.INNOVATION, 5, [lane - 1, lane - 2]] = np.inf, np.nan
    processes = np.where(np.arange(8) == lane, c[:, None], np.eye(8)[6, :, None])
    process.kalman_filter(decay, processes, limit, fields)
    found = fields[[process.INNOVATION, process.FORECAST_VARIANCE, process.SHIFT], :, lane]
    process.smooth(decay, processes, fields)
    process.describe_gaps(decay, c, fields, lane, np.flatnonzero(np.isnan(y)), out)
    return Filtered(*found), *out


def bridge_errors(t, y):
    out = np.empty((process.MOST_SCALES, 3))
    return out[: process.bridge_errors(t, y, np.empty((4, len(y) + 1)), out)]


@pytest.fixture(scope="module")
def fitted():
    """A model of four sensors at irregular times, and its workspace on the rows of the fit."""
    rng = np.random.default_rng(0)
    t = np.cumsum(rng.exponential(1, 70) + 0.3)
    values = rng.standard_normal((70, 2)).cumsum(axis=0) @ rng.standard_normal((2, 4))
    values += np.sin(t / 4)[:, None] + 0.2 * rng.standard_normal(values.shape)
    values[rng.random(values.shape) < 0.15] = values[30:48, 0] = np.nan
    frame = pd.DataFrame(values, pd.Timestamp("2024") + pd.to_timedelta(t, "h"))
    imputer = AutoImputer(random_state=0, kinds="continuous").fit(frame)
    model = fitted_state(imputer)
    table = standard_table(model.tail, Axis(model.tail_at, "time"), list(frame))
    return model, model.workspace(table, 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_filter_and_smoother_match_the_dense_process(seed):
    t, c, decay, y = irregular(seed)
    K, read = twin.covariance(t, TAU, c), ~np.isnan(y)
    filtered, smoothed, *_ = run(decay, c, y, lane=seed + 2)
    errors, variance = twin.innovations(K[read][:, read], y[read])
    assert_allclose(filtered.innovation[read], errors, atol=1e-9)
    assert_allclose(filtered.variance[read], variance)
    assert_allclose(smoothed, twin.conditional(K, y)[0], atol=1e-9)


def test_the_level_shifts_at_a_step_and_not_at_a_spike():
    t, y = np.arange(120.0), np.random.default_rng(0).standard_normal(120)
    y[40:70] += 30
    y[100], y[[20, 55, 67, 85, 110]] = 30, np.nan
    c, decay = np.eye(8)[6] + 0.01 * np.eye(8)[3], process.decay_of(np.ones(120), TAU)
    filtered, smoothed, *_ = run(decay, c, y, 9.0)
    assert np.flatnonzero(filtered.shift).tolist() == [40, 70]
    assert_allclose(smoothed, twin.conditional(twin.covariance(t, TAU, c, filtered.shift), y)[0])
    assert_allclose(smoothed, [0, 30, 30, 0, 0], atol=1.2)


def test_a_shift_at_the_end_of_a_gap_is_spread_over_it():
    y = np.repeat([0, np.nan, 40], [30, 3, 30])
    _, smoothed, variance, *_ = run(process.decay_of(np.ones(63), TAU), np.eye(8)[6], y, 9.0)
    assert_allclose(smoothed, [10, 20, 30], rtol=1e-3)
    assert (variance > 15**2).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_gap_variances_are_exact_for_a_markov_process_and_close_for_others(seed):
    t, c, decay, y = irregular(seed)
    for weights, tolerance in ((np.eye(8)[2] + 1e-9 * np.eye(8)[6], 1e-6), (c, 0.35)):
        expected = twin.conditional(twin.covariance(t, TAU, weights), y)[1]
        assert_allclose(run(decay, weights, y * 0.01)[2], expected, rtol=tolerance)


def test_gap_variances_notice_restless_readings_and_a_step():
    y = np.random.default_rng(0).standard_normal(300)
    y[100:200] *= 3
    y[[50, 150, 250]], y[251] = np.nan, 30
    *_, variance, volatility, surprise = run(process.decay_of(np.ones(300), TAU), np.eye(8)[6], y)
    assert volatility[1] > 4 * volatility[0]
    assert_allclose(surprise, np.minimum(y[[51, 151, 251]] ** 2, 64))
    assert variance[2] > 100 * variance[0]


@pytest.mark.parametrize("seed", SEEDS)
def test_bridge_errors_match_numpy(seed):
    y = np.random.default_rng(seed).standard_normal(200).cumsum()
    found = bridge_errors(np.arange(400.0), np.column_stack([y, y * np.nan]).ravel())
    lags = 2 ** np.arange(7)
    assert_allclose(found[:-1, 0], 2 * lags)
    assert_allclose(found[:, 1], [*(twin.bridge_error(y, lag) for lag in lags), np.mean(y**2)])


@pytest.mark.parametrize("memory", [0.0, 0.7, 0.97])
def test_the_fitted_process_forecasts_as_well_as_the_true_one(memory):
    y = lfilter([1], [1, -memory], np.random.default_rng(0).standard_normal(4000))
    errors, C, c = bridge_errors(np.arange(4000.0), y), process.components(TAU), np.empty(8)
    process.fit_mixture(errors, TAU, C, c)
    assert_allclose(c, twin.mixture(errors, TAU, C), atol=1e-9)
    filtered = run(process.decay_of(np.ones(4000), TAU), c, y)[0]
    assert np.mean(filtered.innovation**2) == pytest.approx(1, rel=0.04)
    assert filtered.variance[-1] == pytest.approx(1, rel=0.08)


@pytest.mark.parametrize("seed", SEEDS)
def test_seasonal_lags_match_their_definition(seed):
    y, period, rows, out = irregular(seed)[3], 5 + seed, np.arange(60), np.empty(60)
    cycle = np.array(
        [np.maximum(rows - period, -1), np.where(rows < 60 - period, rows + period, -1)]
    )
    features.seasonal_lag(y, cycle, np.full(60, 0.8), np.zeros((4, 60)), out)
    assert_allclose(out, twin.seasonal_lag(y, period, 0.8), atol=1e-12)


@pytest.mark.parametrize("width", [1, 7, 8, 19])
def test_the_bayesian_ridge_matches_a_dense_one(width):
    rng, side = np.random.default_rng(width), -(-(width + 1) // 8) * 8
    Z, prior = rng.standard_normal((80, width + 1)), rng.uniform(0.1, 1, width)
    Z[:, -1] += Z[:, 0]
    groups, (G, S), beta = rng.integers(3, size=(2, width)), np.zeros((2, side, side)), 0 * prior
    G[: width + 1, : width + 1] = np.triu(Z.T @ Z)
    assert fitting.bayesian_ridge(G, 80, 0.7, prior.copy(), groups, 2, beta, S)
    expected = twin.bayesian_ridge(Z[:, :-1], Z[:, -1], 0.7, prior, groups, 2)
    assert_allclose(beta, expected[0], atol=1e-9)
    assert_allclose(S[:width, :width], expected[1], atol=1e-9)


@pytest.mark.parametrize(("delayed", "count"), [(0, 5), (2, 5), (3, 6)])
def test_a_whole_fit_matches_dense_generalised_least_squares(fitted, delayed, count):
    panel, inputs = fitted[1].panel, (np.arange(4)[:, None] + [1, 2, 3]) % 4
    signals, clock = panel.signals, panel.layout.clock
    design = Design(delayed, count, False, 0.5, 0.2)
    model = fit_regressions(panel, inputs, np.ones((4, 3)), inputs >= 0, design)
    y, C = panel.readings[0], process.components(clock.tau)
    read, terms = ~np.isnan(y), len(signals.season)

    def process_of(X, beta):
        left = y - X @ beta
        left -= np.nansum(left) / (read.sum() + 20)
        return left, twin.mixture(bridge_errors(signals.t, left), clock.tau, C)

    X, spread = np.vstack([panel.inputs[1:], signals.season]).T, panel.inputs[1:, read].var(axis=1)
    spread = np.maximum(spread.clip(1e-3, 1), spread.clip(1e-3, 1).mean())
    prior = 30 / read.sum() / np.append(spread, np.ones(terms))
    prior[3] = 100
    left, c = process_of(X, twin.bayesian_ridge(X[read], y[read], 1, prior, [], 0)[0])
    c[6] += 0.5 * np.nanmean(left**2)

    widths = np.where(np.arange(3) < delayed, count, 1)
    parts = [
        twin.features(x, signals.fade)[:, :n] for x, n in zip(panel.inputs[1:], widths, strict=True)
    ]
    X, kinds = np.hstack([*parts, signals.season.T]), np.concatenate([np.arange(n) for n in widths])
    K = twin.covariance(signals.t[read], clock.tau, c)
    Z, variance = twin.innovations(K, np.column_stack([X, y, left])[read])
    Z = Z[:, :-1] * np.sqrt(twin.student_weights(Z[:, -1], variance) / variance)[:, None]
    prior = 0.2 * np.where(kinds == 1, 0.03, 1) / np.repeat(spread, widths)
    prior = np.concatenate([prior, [100], np.full(terms - 1, 0.2)])
    groups = np.append(kinds, 7 + clock.season_kinds), np.repeat([1, 2, 3, 0], [*widths, terms])
    noise = min(np.mean(Z[:, -1] ** 2), 1)
    left, c = process_of(X, twin.bayesian_ridge(Z[:, :-1], Z[:, -1], noise, prior, groups, 2)[0])
    assert_allclose(panel.readings[0] - relation_of(model, panel, 0), left, atol=1e-7)
    assert_allclose(model.process[0], c, atol=1e-7)


def test_a_whole_prediction_matches_its_definition(fitted):
    model, work = fitted
    panel, layout, wide = work.panel, model.layout, model.candidates["wide regression"].regressions
    signals, cells, inputs = panel.signals, work.by_column[0], wide.inputs[0, : wide.sizes[0]]
    mean, variance, _, _, isolation = predict(wide, panel, every=True)[:, cells]
    rows, _, before, after = panel.bridges.spans.take(cells)
    parts = [twin.features(x, signals.fade) for x in panel.inputs[inputs]]
    linear = wide.season[0] @ signals.season + np.einsum("kif,kf->i", parts, wide.response[0])
    linear += np.nansum(panel.readings[0] - linear) / (panel.counts[0] + 20)
    _, smoothed, own, volatility, _ = run(
        signals.decay, wide.process[0], panel.readings[0] - linear, 9.0
    )
    assert_allclose(mean, linear[rows] + smoothed, atol=1e-9)
    reach, share = panel.bridges.reach[cells], panel.bridges.share[cells, None]
    lost = np.minimum(panel.reach.T[inputs][:, rows] / reach, 1)
    assert_allclose(isolation, np.average(lost, 0, wide.shares[0]), atol=1e-6)
    X = np.hstack([signals.season.T, *(part[:, :2] for part in parts)])
    apart, readings = X[rows] - (1 - share) * X[before] - share * X[after], layout.readings[0]
    drift = (
        1
        + np.minimum(reach, layout.clock.span) * (1 + 40 / readings) / readings / layout.spacing[0]
    )
    own *= np.sqrt(volatility + 0.02)
    far = own * drift + 3 * np.sum(apart @ wide.covariance[0] * apart, axis=1)
    assert (reach > 4).sum() > 8
    assert_allclose(variance, np.where(reach > 4, far, own), rtol=1e-5)


def test_the_stream_matches_a_dense_one_after_every_row(fitted):
    model, work = fitted
    rng, clock, panel = np.random.default_rng(1), model.layout.clock, work.panel
    later = panel.inputs.T[::-1][:50] + np.outer(np.arange(50) > 15, [3, 0, 0, 0])
    later[rng.random(later.shape) < 0.2] = later[30:36] = np.nan
    t = np.append(panel.t, panel.t[-1] + np.cumsum(rng.uniform(0.5, 2, 50)))
    tracker, out = model.series_tracker(work.table, 2.0), np.full((50, 3, 4), np.nan)
    for row, at, found in zip(later, t[-50:], out, strict=True):
        tracker.step(row, clock.origin + at * clock.step, found)
    models = [
        [
            (r.season[j], r.inputs[j, :n], r.response[j, :n], r.process[j])
            for j, n in enumerate(r.sizes)
        ]
        for r in (model.candidates[name].regressions for name in ("own history", "wide regression"))
    ]
    rows, first = np.vstack([model.tail, later]), pd.DataFrame(model.tail).bfill().to_numpy()[0]
    state = first, t[0] - clock.span, model.low, model.high
    value, sd = twin.stream(rows, t, clock.season(t, rows), clock.tau, clock.memory, models, *state)
    assert_allclose(out[:, 0], value[-50:], atol=1e-7)
    assert_allclose(out[:, 2] - out[:, 0], 2.2 * sd[-50:], atol=1e-7)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_skyline_solve_matches_a_dense_one(seed):
    rng, n, p, lags = np.random.default_rng(seed), 25, 1 + 3 * seed, 1 + seed % 2
    A, B = rng.standard_normal(((lags + 1) * p, p)), rng.standard_normal((p, p))
    w, v = np.pad(rng.random(n - lags), lags), rng.random(n)
    missing = rng.random((n, p)) < 0.3
    missing[10:15] = True
    b, cells = rng.standard_normal(missing.sum()), missing.ravel()
    Q = twin.series_precision(n, A @ A.T, w, B @ B.T, v)[cells][:, cells]
    found = solve_gaps(*np.nonzero(missing), A @ A.T, w, B @ B.T, v, 0.01, b)
    assert_allclose(found, np.linalg.solve(Q + 0.01 * np.eye(len(b)), b), atol=1e-8)


@pytest.mark.parametrize("limit", [1.0, np.inf])
def test_the_blend_matches_its_definition(limit):
    rng = np.random.default_rng(0)
    means, variances = rng.standard_normal((4, 60)), rng.exponential(1, (4, 60))
    means[1:][rng.random((3, 60)) < 0.3] = variances[rng.random((4, 60)) < 0.5] = np.nan
    around = np.array([*rng.exponential(1, (2, 60)), rng.random(60), rng.lognormal(2, 2, 60)])
    columns, W, prior = rng.integers(3, size=60), rng.random((3, 4, 8)), rng.random(4)
    found = blend(columns, means, variances, around, Weighting(W, prior, limit))
    for i, j in enumerate(columns):
        expected = twin.blend(means[:, i], variances[:, i], *around[:, i], W[j], prior, limit)
        parts = found.mean[i], found.variance[i], found.disagreement[i]
        parts += found.weights[i], found.signs[i]
        assert_allclose(np.hstack(parts), np.hstack(expected), atol=1e-12)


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
