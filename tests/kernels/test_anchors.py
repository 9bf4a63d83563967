"""Stand-ins, lag tables and the conditioning of uncertain inputs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from fastimpute.kernels.anchored import anchors
from fastimpute.kernels.anchored.anchors import ENTRY_SIZE, LAGS, TWO_ENDS, calibrate
from fastimpute.kernels.anchored.working import WorkingTable
from fastimpute.methods.anchored import working
from fastimpute.tables.axis import Axis
from fastimpute.tables.gaps import Variogram, interpolated, spans_of
from tests.generating import standard_table
from tests.reference import anchored
from tests.reference import regressions as twin


@pytest.mark.parametrize(("n", "count"), [(90, 1), (270_000, 3)])
def test_the_working_table_is_the_interpolated_table_however_it_is_cut(n, count):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((n, 4)) < [0.1, 0.6, 0.93, 1], np.nan, rng.random((n, 4)))
    at = rng.random(n).cumsum()
    variogram = Variogram(np.ones(1), np.ones((1, 4)))
    table = standard_table(X, Axis(at, "position"), list("abcd"), variogram=variogram)
    work, pieces = working.working_table(table)
    assert len(pieces) == count
    assert_allclose(work.values, np.nan_to_num(interpolated(X, at)))
    assert_array_equal(work.sd < 0, np.isnan(X))
    assert_array_equal(np.vstack(pieces).T, [*spans_of(X), np.arange(np.isnan(X).sum())])


def test_an_entry_is_the_regression_on_hidden_readings():
    rng, m = np.random.default_rng(0), 2001
    signal, residual = lfilter([1], [1, -0.8], rng.standard_normal((2, m + 8)))
    y, p = signal + 0.5 * residual, signal + 0.5 * rng.standard_normal(m + 8)
    entries, edges = np.empty((LAGS, ENTRY_SIZE)), np.array([0, 700, m])
    calibrate(np.arange(m + 8.0), y, np.stack([p, p]), np.ones(m + 8), edges, True, entries)
    for entry, lag in enumerate((1, 3)):
        assert entries[entry, 0] == lag
        found = entries[entry, TWO_ENDS:][:3]
        assert_allclose(found, twin.anchoring(y[:m], p[:m], lag), rtol=0.005)


def test_uncertain_inputs_take_their_gaussian_conditional():
    rng = np.random.default_rng(0)
    root, coef, x = rng.standard_normal((4, 6)), rng.standard_normal(4), rng.standard_normal(4)
    covariance, sd = root @ root.T / 20, np.array([0, -0.5, 0, -1.0, -1.0], np.float32)
    models = anchors.blank_models(1, 4, with_precision=True)
    models.inputs[0], models.coef[0, 1:] = np.arange(4), coef[:, None]
    models.lag_tables[0, 0, 0], models.precision[0, :, 1:] = 1.0, np.linalg.inv(covariance)
    work, out = WorkingTable(np.zeros(1), np.append(x, 0)[None], sd[None]), np.empty((1, 6))
    anchors.estimate_gaps(work, models, np.zeros(1, np.int64), np.array([[0, 4, -1, -1, 0]]), out)
    gain = covariance @ np.linalg.inv(covariance + np.diag(sd[:4] ** 2))
    expected = coef @ gain @ x, coef @ (covariance - gain @ covariance) @ coef
    assert_allclose(out[0, :2], expected, rtol=1e-6)


@pytest.mark.parametrize("seed", range(30))
def test_the_surprise_beside_a_gap_matches_the_twin(seed):
    rng, at = np.random.default_rng(seed), np.arange(40.0)
    x, start, length = rng.standard_normal(40), rng.integers(40), rng.choice([1, 2, 5, 40])
    y = 0.5 + 2 * x + rng.normal(0, rng.choice([0.1, 0.3]), 40) + rng.choice([0, 0.02]) * at
    y[start : start + length] += rng.normal(0, 3)
    before, after = 15, 17 + rng.integers(8)
    models = anchors.blank_models(1, 1)
    models.inputs[0], models.coef[0, :, :] = 0, [[0.5], [2.0]]
    # Gaps of any length take 0.3 of the residual at their ends, with an error variance of 0.01.
    models.lag_tables[0, :2] = [[reach, *[0.3, 0, 0.01, 9.0] * 2] for reach in (1, 99)]
    work = WorkingTable(at, np.column_stack([x, y]), np.zeros((40, 2), np.float32))
    gap, out = np.array([[16, 1, before, after, 0]]), np.empty((1, anchors.ESTIMATE_SIZE))
    anchors.estimate_gaps(work, models, np.zeros(1, np.int64), gap, out)
    p, line = 0.5 + 2 * x, np.array([after - 16, 1]) / (after - before)
    usual = 0.01, 0.01, 1, 0.3, 0, 0.3
    offset, added = anchored.surprise(y, p, 16, before, after, usual, 0.7 * line, 0.01)
    anchored_fill = p[16] + 0.3 * line @ (y - p)[[before, after]]
    assert_allclose(out[0, :2], [anchored_fill + offset, 0.01 + added], atol=1e-9)
