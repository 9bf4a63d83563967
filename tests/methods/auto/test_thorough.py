"""The cross-spectra, the curved regression and the thorough effort, on generated tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.fft import next_fast_len
from scipy.linalg import circulant
from scipy.signal import lfilter

from fastimpute import AutoImputer, load
from fastimpute.methods.auto.candidates import cross_spectra
from fastimpute.methods.auto.candidates.cross_spectra import LAGS, TETHER, Spectra, moves_of
from tests.generating import covered, dated, fill, fitted_state, wander, without


def rmse(result, truth, gappy):
    return np.sqrt(np.mean((result.filled - truth).to_numpy()[gappy.isna()] ** 2))


def dense_moves(model, x, missing):
    """The same minimum, from the whole precision matrix of the padded series."""
    (p, n), size = x.shape, next_fast_len(x.shape[1] * 9 // 8 + 2 * LAGS, True)
    frequency = np.fft.fftfreq(size)
    band = np.rint(model.edges * size).searchsorted(np.rint(np.abs(frequency) * size), "right") - 1
    inverse = (model.precision[0] + 1j * model.precision[1])[band]
    inverse[frequency < 0] = inverse[frequency < 0].conj()
    ties = np.fft.ifft(inverse, axis=0).real
    Q = np.block([[circulant(ties[:, a, b]) for b in range(p)] for a in range(p)])
    D, errors = np.zeros(Q.shape), np.zeros((p, size))
    for a, taps in enumerate(model.taps):
        rows = slice(a * size, (a + 1) * size)
        D[rows, rows] = circulant(np.pad(taps[::-1], (0, size - len(taps))))
        found = [taps @ x[a, i - LAGS : i + 1] for i in range(LAGS, n)]
        errors[a, LAGS:n] = found - np.mean(found)
    D = D[:, np.pad(missing, ((0, 0), (0, size - n))).ravel()]
    return np.linalg.solve(D.T @ Q @ D + TETHER * np.eye(D.shape[1]), -D.T @ Q @ errors.ravel())


@pytest.mark.parametrize("seed", range(3))
def test_the_gaps_reach_the_minimum_of_the_dense_problem(seed, monkeypatch):
    monkeypatch.setattr(cross_spectra, "_TOLERANCE", 1e-6)
    monkeypatch.setattr(cross_spectra, "_STEPS", 200)
    rng = np.random.default_rng(seed)
    common = wander(rng, 160, 0.8)
    x = np.array([common[k : k + 150] + 0.3 * wander(rng, 150, 0.5) for k in range(3)])
    missing, even = rng.random(x.shape) < 0.2, np.ones(150 - LAGS, bool)
    taps = np.array(
        [cross_spectra._whitening(*one, even)[0] for one in zip(x, missing, strict=True)]
    )
    spectra = cross_spectra._precision(cross_spectra._errors(x, taps, even, 150))
    model = Spectra(np.arange(3), np.zeros((3, 2)), taps, *spectra)
    assert_allclose(moves_of(model, x, missing, even), dense_moves(model, x, missing), atol=2e-3)


def delayed(rng, rows=1500):
    """A rough signal that reaches the second sensor three rows after the first."""
    signal = wander(rng, rows + 3, 0.7)
    return dated({"a": signal[3:], "b": signal[:-3]}) + 0.05 * rng.standard_normal((rows, 2))


def test_thorough_follows_a_lead_and_its_bounds_hold():
    truth = delayed(rng := np.random.default_rng(0))
    gappy = truth.mask(rng.random(truth.shape) < 0.1)
    usual, thorough = fill(gappy), fill(gappy, effort="thorough")
    assert rmse(thorough, truth, gappy) < 0.7 * rmse(usual, truth, gappy)
    assert 0.9 < covered(thorough, truth, "a")[gappy.a.isna()].mean() < 0.995


def test_the_probe_passes_only_a_sensor_with_a_long_echo():
    rng = np.random.default_rng(0)
    echo = lfilter([1], [1, 0, 0, 0, 0, -0.8], rng.standard_normal(1500))
    truth = dated({"plain": wander(rng, 1500, 0.8), "echo": echo, "slow": wander(rng, 1500)})
    imputer = AutoImputer(random_state=0)
    result = imputer.fit_impute(gappy := truth.mask(rng.random(truth.shape) < 0.1))
    (group,) = fitted_state(imputer).candidates["cross-spectra"].groups
    assert group.sensors.tolist() == [1]
    assert (result.filled - truth).echo[gappy.echo.isna()].std() < 0.65 * echo.std()


def test_a_relation_that_flattens_goes_on_flat_past_the_readings():
    rng = np.random.default_rng(0)
    a, b = wander(rng, 3000, 0.9), wander(rng, 3000, 0.9)
    a[1500:1540] = b[1500:1540] + 6 * np.hanning(40)
    y = 10 * np.logaddexp(0, 2 + b - a) + 0.2 * rng.standard_normal(3000)
    truth = dated({"y": y + 100, "a": a, "b": b})
    gappy = truth.assign(y=truth.y.mask((np.abs(np.arange(3000) - 1520) < 60) | (a - b > 3)))
    assert fill(gappy).filled.y.iloc[1500:1540].min() > 90  # a straight relation reaches 70


def test_a_thorough_model_is_stored_whole_and_fills_any_rows(tmp_path):
    truth = delayed(rng := np.random.default_rng(1), 700)
    gappy = truth.mask(rng.random(truth.shape) < 0.1)
    model = AutoImputer(effort="thorough", random_state=0, n_jobs=2).fit(gappy.iloc[:500])
    assert {"cross-spectra", "curved regression"} <= fitted_state(model).candidates.keys()
    model.save(tmp_path / "model.npz")
    stored = load(tmp_path / "model.npz")
    for rows in (gappy.iloc[500:], gappy.iloc[:5], gappy.iloc[::7], gappy.assign(a=np.nan)):
        assert_frame_equal(stored.transform(rows), filled := model.transform(rows))
        assert pd.notna(filled).all(axis=None)


def test_the_parts_of_a_thorough_fill_add_up():
    truth = delayed(np.random.default_rng(2), 600).assign(b=lambda table: np.tanh(table.a))
    result = fill(without(truth, ["b"], slice(300, 330)), effort="thorough")
    parts = result.explain("b", truth.index[315]).set_index("term").contribution
    assert parts.sum() == pytest.approx(result.filled.b.iloc[315])
    assert parts["curve in the relation"] != 0
