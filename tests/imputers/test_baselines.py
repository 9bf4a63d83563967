import numpy as np
import pandas as pd
import pytest
from sklearn.impute import KNNImputer

from fastimpute import impute


def test_knn_is_scikit_learns_on_standardised_columns(gappy):
    standard = (gappy - gappy.mean()) / gappy.std(ddof=0)
    expected = KNNImputer(n_neighbors=3, weights="distance").fit_transform(standard)
    filled = impute(gappy, "knn", n_neighbors=3, weights="distance").filled
    np.testing.assert_allclose((filled - gappy.mean()) / gappy.std(ddof=0), expected, atol=1e-6)


def test_knn_marks_sensors_that_are_never_read_together(panel):
    table = panel[["a", "b"]].mask(np.arange(160)[:, None] % 2 == [0, 1])
    result = impute(table, "knn")
    assert set(result.cells.source) == {"fallback"}
    assert (result.filled - panel).abs().max().max() < 0.2


def test_mlp_learns_a_profile_from_position_and_rock_layers():
    position = np.linspace(0, 60, 127)
    layer = np.where(position // 6 % 2, "shale", "coal")
    truth = np.sin(position / 9) + 2 * (layer == "coal")
    table = pd.DataFrame({"f": np.where(np.arange(127) % 5 == 2, np.nan, truth), "layer": layer})
    result = impute(table.set_axis(position), "mlp", drivers="layer", n_sensors=0, random_state=0)
    assert set(result.cells.source) == {"mlp"}
    assert np.abs(result.filled.f - truth).max() < 0.1


def test_stepwise_fills_a_long_gap_from_the_dam_factors():
    rng, days = np.random.default_rng(0), pd.date_range("2018-01-01", periods=1100)
    level = rng.uniform(0, 1, len(days))
    truth = 3 * level**2 + np.sin(2 * np.pi * np.arange(len(days)) / 365.25)
    table = pd.DataFrame({"level": level, "shift": truth + rng.normal(0, 0.02, len(days))}, days)
    table.iloc[500:700, 1] = np.nan
    result = impute(table, "stepwise", drivers="level")
    assert np.abs(result.filled["shift"] - truth).iloc[500:700].max() < 0.03
    assert "sin year" in result.sensors.inputs["shift"]


def test_stepwise_gives_no_silent_mean():
    noise = pd.Series(np.random.default_rng(0).standard_normal(50)).mask(lambda s: s.index == 9)
    assert impute(noise, "stepwise", p_enter=1e-4).source[9] == "fallback"


@pytest.mark.parametrize(
    ("method", "option"),
    [
        ("knn", {"n_neighbors": 0}),
        ("knn", {"weights": "equal"}),
        ("mlp", {"n_hidden": 2.5}),
        ("stepwise", {"p_enter": 0.5}),
    ],
)
def test_a_bad_option_is_named(gappy, method, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        impute(gappy, method, **option)
