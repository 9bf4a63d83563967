"""Each reading has an expected value that it cannot pull, for every method and layout."""

import numpy as np
import pandas as pd
import pytest

import fastimpute
from tests.faults.tables import wells
from tests.generating import dated, fill

pytestmark = pytest.mark.filterwarnings("ignore::fastimpute.engine.notes.FillWarning")


@pytest.fixture
def truth():
    return dated(dict(zip("abcde", wells().T, strict=True)), "D")


def excess(expected, truth):
    """The worst sensor's median error, over that of least squares on all of the sound table."""
    precision = np.linalg.inv(truth.cov())
    least = ((truth - truth.mean()) @ precision / precision.diagonal()).abs()
    least = least.loc[expected.index].median().to_numpy()
    return ((expected - truth).abs().median() / least).max()


@pytest.mark.parametrize("method", ["auto", "linear"])
def test_departures_are_in_sds_whichever_inputs_were_read(truth, method):
    table = truth.mask(np.random.default_rng(0).random(truth.shape) < 0.2)
    result = fill(table, method)
    assert result.expected.notna().all(axis=None)
    assert result.departure.isna().equals(table.isna())
    assert result.departure.std().between(0.85, 1.25).all()
    assert excess(result.expected, truth) < 1.4


@pytest.mark.parametrize("change", [np.linspace(0, 3, 60), np.full(60, 0.5), np.full(300, 4.0)])
def test_a_change_shows_in_its_sensor_alone(truth, change):
    table = truth.copy()
    table.iloc[-len(change) :, 0] += change
    result = fill(table, "linear")
    assert excess(result.expected.iloc[-50:], truth) < 1.8
    assert result.departure.a.iloc[-20:].min() > 5
    assert result.departure.iloc[-20:, 1:].abs().median().max() < 2


def test_a_lone_sensor_is_expected_by_season_and_state():
    rng, hours = np.random.default_rng(0), np.arange(1000)
    mode = rng.integers(3, size=100).repeat(10)
    true = 5 * np.sin(hours * np.pi / 12) + np.array([0, 9, 2])[mode]
    table = dated({"load": true + rng.normal(0, 0.1, 1000), "mode": np.array(list("xyz"))[mode]})
    expected = fill(table, "linear").expected
    assert (expected.load - true).abs().max() < 0.1
    assert expected["mode"].isna().all()


def test_later_rows_are_expected_as_at_the_fit(truth):
    later = truth.iloc[700:705].assign(a=truth.a + 1)
    result = fastimpute.AutoImputer().fit(truth.iloc[:700]).impute(later)
    assert (result.expected.a - truth.a.iloc[700:705]).abs().max() < 0.15
    assert result.departure.a.min() > 5


@pytest.mark.parametrize("count", [2, 20])
def test_each_site_has_its_expected_values(truth, count):
    rows = len(truth) // count
    sites = {k: truth.iloc[k * rows : (k + 1) * rows] + 9 * k for k in range(count)}
    table = pd.concat(sites, names=["site", "time"]).sample(frac=1, random_state=0)
    errors = (fill(table, "linear").expected - table).sort_index().set_axis(truth.index)
    assert excess(truth + errors, truth) < 1.4
