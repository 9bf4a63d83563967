import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline
from sklearn.impute import KNNImputer

from fastimpute import impute
from fastimpute.imputers.estimators import make_imputer
from fastimpute.kernels.nearest import fill_from_nearest
from fastimpute.methods.knn import group_donors
from tests.reference import nearest as twin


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


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("rows", [60, 9000])
def test_knn_does_not_depend_on_the_unit_where_rows_tie(rows, weights):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(4, size=(rows, 4)), dtype=float)
    table[:60] = table[:60].mask(rng.random((60, 4)) < 0.2)
    scale, offset = [1.8, 1e-3, 7, 0.3048], [32, 10.85, 0, 1e6]
    converted = impute(table * scale + offset, "knn", weights=weights).filled
    expected = impute(table, "knn", weights=weights).filled
    np.testing.assert_allclose((converted - offset) / scale, expected, atol=1e-6)


@pytest.mark.parametrize("by_distance", [False, True])
def test_the_nearest_rows_match_the_twin_and_ties_share_a_place(by_distance):
    rng = np.random.default_rng(0)
    X = np.where(
        rng.random((150, 4)) < [0.2, 0.2, 0.5, 0.98], np.nan, rng.integers(5, size=(150, 4))
    )
    filled = fill_from_nearest(group_donors(X), X, 4, by_distance)
    np.testing.assert_allclose(filled, twin.nearest_means(X, 4, by_distance))


def test_a_partial_search_errs_no_more_and_reaches_a_rarely_read_column():
    rng = np.random.default_rng(0)
    truth = np.sin(rng.normal(size=(40_000, 3)) @ rng.normal(size=(3, 8)))
    X = np.where(rng.random(truth.shape) < [0.1] * 7 + [0.999], np.nan, truth)
    errors = [
        np.mean((filled - truth[:100])[np.isnan(X[:100])] ** 2)
        for filled in (
            fill_from_nearest(group_donors(X), X[:100], 5, False),
            KNNImputer().fit(X).transform(X[:100]),
        )
    ]
    assert errors[0] < 1.05 * errors[1]


@pytest.mark.parametrize("year", [1921, 2201])
@pytest.mark.parametrize("method", ["stepwise", "pls", "mlp"])
def test_one_mistyped_stamp_gives_no_wild_fill(panel, method, year):
    table = panel.assign(a=panel.a + np.arange(160) / 80)
    table = table.rename(index={table.index[70]: table.index[70].replace(year=year)})
    gappy = table.copy()
    gappy.iloc[[30, 70], 0] = np.nan
    errors = (impute(gappy, method, random_state=0).filled.a - table.a).abs()
    assert errors.iloc[70] < np.ptp(table.a)
    assert errors.iloc[30] < 0.3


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


@pytest.mark.parametrize("method", ["correlation", "pls", "stepwise", "mlp"])
def test_rows_in_no_order_say_nothing_about_each_other(method):
    rng = np.random.default_rng(0)
    hint = rng.standard_normal(300)
    table = pd.DataFrame({"hint": hint, "y": hint + rng.standard_normal(300)}).sort_values("y")
    gappy = table.assign(y=table.y.mask(np.arange(300) % 5 == 2)).reset_index(drop=True)
    imputer = make_imputer(method, ordered=False, random_state=0).fit(gappy)
    filled = imputer.transform(gappy)
    assert np.std((filled.y - table.y.to_numpy())[2::5]) > 0.8  # the sorting would give it away
    np.testing.assert_allclose(imputer.transform(gappy[::-1])[::-1], filled, atol=1e-9)
    if method in ("correlation", "pls"):
        stream = imputer.stream()
        np.testing.assert_allclose([stream.push(row) for row in gappy.to_numpy()], filled)
    assert impute(gappy.y, method, ordered=False).filled[2] == pytest.approx(gappy.y.mean())


@pytest.mark.parametrize("seed", range(5))
def test_the_spline_is_scipys_natural_one_on_any_axis(seed):
    rng = np.random.default_rng(seed)
    at = 1e4 + rng.exponential(size=40).cumsum()
    values = rng.normal(size=(40, 6))
    values[rng.random(values.shape) < [0, 0.1, 0.3, 0.5, 0.8, 0.9]] = np.nan
    values[[0, -1]] = rng.normal(size=(2, 6))
    filled = impute(pd.DataFrame(values, at), "spline", limits=(-1e9, 1e9)).filled
    for j, column in enumerate(values.T):
        read = ~np.isnan(column)
        expected = CubicSpline(at[read], column[read], bc_type="natural")(at)
        np.testing.assert_allclose(filled[j], expected, atol=1e-9)
