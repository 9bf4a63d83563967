"""Inputs that break other imputers, through every method."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fastimpute import impute
from fastimpute.engine.notes import FillWarning
from fastimpute.imputers.estimators import make_imputer


def fill(table, method, **options):
    return impute(table, method, random_state=0, **options)


def test_a_blackout_follows_the_readings_on_both_sides(method, panel, gappy):
    week = slice(18, 25)  # at a crest, far from the column means
    gappy.iloc[week] = np.nan
    result = fill(gappy, method)
    if method == "mean":
        assert (result.source.iloc[week] == "mean").all().all()
        return
    assert (result.filled - panel).iloc[week].abs().max().max() < 0.35
    if result.lower is not None:
        width = (result.upper - result.lower).where(gappy.isna())
        assert width.iloc[week].mean().mean() > width.iloc[60:].mean().mean()
        assert ((result.lower <= panel) & (panel <= result.upper)).iloc[week].mean().mean() > 0.8


def test_one_temperature_in_two_units_and_a_constant(method, panel, gappy):
    table = gappy.assign(celsius=panel.a, fahrenheit=panel.a * 1.8 + 32, constant=4.2)
    table.iloc[7, -1] = np.nan
    filled = fill(table, method, drivers=["celsius", "fahrenheit", "constant"]).filled
    assert filled[panel.columns].abs().max().max() < 2
    assert (filled.constant == 4.2).all()


@pytest.mark.parametrize("method", ["auto", "correlation", "pls", "mcmc", "stepwise"])
def test_twin_sensors_fill_each_other(method):
    rng = np.random.default_rng(0)
    a = rng.standard_normal(300)
    twins = pd.DataFrame({"a": a, "b": 3 * a + 1e-9 * rng.standard_normal(300)})
    table = twins.copy()
    table.iloc[10:300:20, 0] = table.iloc[15:300:20, 1] = np.nan
    assert (fill(table, method).filled - twins).abs().max().max() < 0.05


def wide(rng):
    values = np.linspace(0, 1, 10)[:, None] * rng.uniform(1, 2, 16) + rng.normal(0, 0.01, (10, 16))
    return values, np.arange(160).reshape(10, 16) % 7 == 3


def gap_in_every_row(rng):
    values = np.sin(np.arange(90) / 9)[:, None] + rng.normal(0, 0.02, (90, 4))
    return values, np.arange(90)[:, None] % 4 == np.arange(4)


def gaps_in_one_column(rng):
    values, hidden = gap_in_every_row(rng)
    return values, hidden & (np.arange(4) == 0)


@pytest.mark.parametrize("shape", [wide, gap_in_every_row, gaps_in_one_column])
def test_awkward_shapes_are_filled_better_than_by_the_mean(method, shape):
    values, hidden = shape(np.random.default_rng(0))
    table = np.where(hidden, np.nan, values)
    error = np.abs(fill(table, method).filled - values)[hidden].mean()
    mean_error = np.abs(np.nanmean(table, axis=0) - values)[hidden].mean()
    assert error < mean_error * (1.001 if method == "mean" else 0.7)


def test_a_constant_with_rounding_noise_is_no_input(gappy):
    noisy = np.where(np.arange(160) % 3, 0.3, 0.1 + 0.2)
    filled = fill(gappy.assign(k=noisy), "knn").filled
    assert_frame_equal(filled[gappy.columns], fill(gappy, "knn").filled)


def test_a_single_series_and_a_single_reading(method, gappy):
    assert fill(gappy.a, method).filled.notna().all()
    result = fill(gappy.assign(once=[7.0, *[np.nan] * 159]), method)
    assert (result.filled.once == 7).all()
    assert (result.source.once.iloc[1:] == "fallback").all()


def test_a_column_with_no_reading_stays_empty(method, gappy):
    with pytest.warns(FillWarning, match="'dead' has no reading"):
        result = fill(gappy.assign(dead=np.nan), method)
    assert result.filled.dead.isna().all()
    assert (result.source.dead == "unfilled").all()


@pytest.mark.parametrize("labels", [list("abcde"), [4, 0, 3, 1, 2]])
def test_columns_in_another_order_are_matched_or_refused(method, gappy, labels):
    table = gappy.set_axis(labels, axis=1)
    imputer = make_imputer(method, random_state=0).fit(table)
    backwards = labels[::-1]
    assert_frame_equal(imputer.impute(table[backwards]).filled, imputer.transform(table)[backwards])
    with pytest.raises(ValueError, match="another order"):
        imputer.transform(table[backwards])
    with pytest.raises(ValueError, match=r"missing \[.+\]; unknown \['z'\]"):
        imputer.transform(table.rename(columns={labels[0]: "z"}))


def test_masks_nullable_dtypes_and_dates_are_respected(method, gappy):
    masked = np.ma.array(gappy.fillna(1e3).to_numpy(), mask=gappy.isna().to_numpy())
    assert np.abs(fill(masked, method).filled).max() < 2
    table = gappy.astype({"a": "Float64", "b": "double[pyarrow]"})
    table["visit"] = table.index.where(gappy.c.notna())
    filled = fill(table, method).filled
    assert filled.dtypes.equals(table.dtypes)
    assert filled.visit.equals(table.visit)
    assert_frame_equal(filled[gappy.columns].astype(float), fill(gappy, method).filled)


def test_jitter_time_zones_and_a_clock_change_move_nothing(method, gappy):
    hours = pd.date_range("2021-10-28", periods=len(gappy), freq="h", tz="Europe/Zurich")
    table = gappy.set_axis(hours + pd.to_timedelta(np.arange(len(gappy)) % 5, "s"))
    filled = fill(table, method).filled
    assert_frame_equal(filled.where(table.notna()), table, check_exact=True)
    assert filled.notna().all().all()


@pytest.mark.parametrize(
    ("hours", "readings", "expected"),
    [([0, 1, 10], [0, None, 10], [0, 1, 10]), ([2, 0, 4], [None, 0, 4], [2, 0, 4])],
)
def test_linear_follows_the_axis(hours, readings, expected):
    for index in (hours, pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")):
        assert fill(pd.Series(readings, index), "linear").filled.tolist() == pytest.approx(expected)


def test_max_gap_on_a_tiny_series(method):
    series = pd.Series([0, None, None, None, None, 10])
    assert fill(series, method, max_gap=2).filled.equals(series)


def test_logger_codes_are_not_fitted_on(method, gappy):
    with pytest.warns(FillWarning, match="-9999 counts as missing"):
        coded = fill(gappy.fillna(-9999), method)
    assert_frame_equal(coded.filled, fill(gappy, method).filled)
    fibre = (10.85 + gappy / 1000).fillna(0)
    with pytest.warns(FillWarning, match=r"missing=\[0\]"):
        assert_frame_equal(fill(fibre, method).filled, fibre)
    assert fill(fibre, method, missing=0).filled.min().min() > 10.8


def test_memory_is_linear_in_rows(method):
    rng = np.random.default_rng(0)
    values = np.sin(np.arange(200_000) / 50)[:, None] + rng.normal(0, 0.05, (200_000, 3))
    values[rng.random(values.shape) < 0.001] = np.nan
    light = {"missforest": {"n_estimators": 4, "max_iter": 1}}.get(method, {})
    fill(values[:3000], method, **light)  # compiling is not the job's memory
    tracemalloc.start()
    try:
        filled = fill(values, method, **light).filled
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.isfinite(filled).all()
    assert peak < 100 * values.nbytes
