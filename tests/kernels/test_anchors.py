"""Drafts, ladders and the conditioning of doubted inputs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from fastimpute.kernels.anchored import anchors, ladder
from fastimpute.kernels.anchored.drafts import Draft
from fastimpute.models import drafts
from fastimpute.tables.axis import Axis
from fastimpute.tables.gaps import Variogram, interpolated, spans_of
from fastimpute.tables.table import Table
from tests.reference import regressions as twin


@pytest.mark.parametrize("piece_cells", [4, 28, 1000])
def test_a_draft_is_the_interpolated_table_however_it_is_cut(monkeypatch, piece_cells):
    monkeypatch.setattr(drafts, "_PIECE_CELLS", piece_cells)
    rng = np.random.default_rng(0)
    X = np.where(rng.random((90, 4)) < [0.1, 0.6, 0.93, 1], np.nan, rng.random((90, 4)))
    at, blank = rng.random(90).cumsum(), np.zeros(4)
    table = Table(X, Axis(at, "position"), list("abcd"), blank, blank, blank, blank)
    draft, pieces = drafts.draft_of(table, Variogram(np.ones(1), np.ones((1, 4))), 2)
    assert_allclose(draft.values, np.nan_to_num(interpolated(X, at)))
    assert_array_equal(draft.doubt < 0, np.isnan(X))
    assert_array_equal(np.vstack(pieces).T, [*spans_of(X), np.arange(np.isnan(X).sum())])


def test_a_rung_is_the_regression_on_hidden_readings():
    rng, m = np.random.default_rng(0), 2001
    signal, residual = lfilter([1], [1, -0.8], rng.standard_normal((2, m + 8)))
    y, p = signal + 0.5 * residual, signal + 0.5 * rng.standard_normal(m + 8)
    rungs, edges = np.empty((ladder.RUNGS, ladder.RUNG_SIZE)), np.array([0, 700, m])
    ladder.calibrate(np.arange(m + 8.0), y, np.stack([p, p]), np.ones(m + 8), edges, True, rungs)
    for rung, lag in enumerate((1, 3)):
        assert rungs[rung, 0] == lag
        found = rungs[rung, ladder.TWO_ENDS :][:3]
        assert_allclose(found, twin.anchoring(y[:m], p[:m], lag), rtol=0.005)


def test_doubted_inputs_take_their_gaussian_conditional():
    rng = np.random.default_rng(0)
    root, coef, x = rng.standard_normal((4, 6)), rng.standard_normal(4), rng.standard_normal(4)
    covariance, doubt = root @ root.T / 20, np.array([0, -0.5, 0, -1.0, -1.0], np.float32)
    models = anchors.blank_models(1, 4, with_precision=True)
    models.inputs[0], models.coef[0, 1:] = np.arange(4), coef[:, None]
    models.ladders[0, 0, 0], models.precision[0, :, 1:] = 1.0, np.linalg.inv(covariance)
    draft, out = Draft(np.zeros(1), np.append(x, 0)[None], doubt[None]), np.empty((1, 6))
    anchors.estimate_gaps(draft, models, np.zeros(1, np.int64), np.array([[0, 4, -1, -1, 0]]), out)
    gain = covariance @ np.linalg.inv(covariance + np.diag(doubt[:4] ** 2))
    expected = coef @ gain @ x, coef @ (covariance - gain @ covariance) @ coef
    assert_allclose(out[0, :2], expected, rtol=1e-6)
