"""What every imputer promises."""

import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

from fastimpute import impute
from fastimpute.imputers.estimators import make_imputer


def fill(table, method, **options):
    return impute(table, method, random_state=0, **options)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks(method):
    check_estimator(make_imputer(method))


def test_readings_survive_and_gaps_are_filled_well(method, panel, gappy):
    before = gappy.copy()
    result = fill(gappy, method)
    assert_frame_equal(gappy, before, check_exact=True)
    assert_frame_equal(result.filled.where(gappy.notna()), gappy, check_exact=True)
    assert result.filled.notna().all().all()
    assert ((result.source == "observed") == gappy.notna()).all().all()
    error = (result.filled - panel).to_numpy()[gappy.isna()]
    assert np.sqrt(np.mean(error**2)) < (0.9 if method == "mean" else 0.3)


def test_bounds_surround_the_fills_and_cover_the_truth(method, panel, gappy):
    result = fill(gappy, method)
    if not make_imputer(method).has_bounds:
        assert (result.lower, result.upper, result.level) == (None, None, None)
        return
    assert ((result.lower <= result.filled) & (result.filled <= result.upper)).all().all()
    assert_frame_equal(result.lower.where(gappy.notna()), gappy, check_exact=True)
    assert ((result.lower <= panel) & (panel <= result.upper)).to_numpy()[gappy.isna()].mean() > 0.8
    half = fill(gappy, method, level=0.5)
    assert (half.upper - half.lower).sum().sum() < 0.7 * (result.upper - result.lower).sum().sum()


@pytest.mark.parametrize(
    "method", ["auto", "lssvm", "correlation", "pls", "missforest", "mcmc", "knn"]
)
def test_a_seed_repeats_the_fill_on_any_number_of_threads(method, monkeypatch):
    rng, started, start = np.random.default_rng(0), [], threading.Thread.start
    values = rng.normal(size=(100_000 if method in ("pls", "mcmc") else 5000, 2)).cumsum(
        axis=0
    ) @ rng.normal(size=(2, 12))
    values = np.where(
        rng.random(values.shape) < 0.2, np.nan, values + rng.normal(size=values.shape)
    )
    light = {"missforest": {"n_estimators": 8, "max_iter": 2}, "mcmc": {"burn_in": 5, "n_steps": 8}}
    monkeypatch.setattr(threading.Thread, "start", lambda own: (started.append(own), start(own)))
    one = fill(values, method, n_jobs=1, **light.get(method, {})).filled
    assert not started
    np.testing.assert_array_equal(
        fill(values, method, n_jobs=2, **light.get(method, {})).filled, one
    )
    assert started


@pytest.mark.parametrize(
    ("scale", "offset"),
    [(1, 1e9), (1e-6, 0), (1e-3, 10.85), ([1, 1e3, 1e-3, 7, 1], [0, 5, 0, -9, 1])],
)
def test_units_and_offsets_do_not_matter(method, gappy, scale, offset):
    converted = (fill(gappy * scale + offset, method).filled - offset) / scale
    assert (converted - fill(gappy, method).filled).abs().max().max() < 0.01


def test_row_order_does_not_matter(method, gappy):
    shuffled = gappy.sample(frac=1, random_state=0)
    assert_frame_equal(
        fill(shuffled, method).filled, fill(gappy, method).filled.loc[shuffled.index]
    )


def test_arrays_come_back_as_arrays(method, gappy):
    values = gappy.to_numpy(np.float32)
    values.flags.writeable = False
    result = fill(values, method)
    assert (result.filled.dtype, result.filled.shape) == (np.float32, values.shape)
    assert np.isfinite(result.filled).all()
    np.testing.assert_array_equal(result.source == "observed", ~np.isnan(values))


def test_transform_fills_columns_that_were_complete_and_learns_nothing(method, panel, gappy):
    imputer = make_imputer(method, random_state=0).fit(panel)
    first = imputer.transform(gappy)
    state = pickle.dumps(imputer)
    imputer.transform(gappy.iloc[::2] * 3)
    assert pickle.dumps(imputer) == state
    assert_frame_equal(pickle.loads(state).transform(gappy), first, check_exact=True)
    assert (first - panel).abs().to_numpy()[gappy.isna()].mean() < (
        0.8 if method == "mean" else 0.2
    )


def test_one_later_row_is_filled(method, panel):
    row = panel.iloc[[-1]].assign(a=np.nan)
    filled = make_imputer(method, random_state=0).fit(panel.iloc[:-1]).transform(row)
    assert abs(filled.a.item() - panel.a.iloc[-1]) < (1.2 if method == "mean" else 0.5)


def test_an_unfitted_imputer_says_so(method, gappy):
    with pytest.raises(NotFittedError):
        make_imputer(method).transform(gappy)


@pytest.mark.parametrize("max_gap", [5, "5D", pd.Timedelta(days=5)])
def test_a_longer_gap_is_left_whole(method, panel, max_gap):
    panel.iloc[20:25, 0] = panel.iloc[40:46, 0] = np.nan
    result = fill(panel, method, max_gap=max_gap)
    assert np.flatnonzero(result.filled.a.isna()).tolist() == list(range(40, 46))
    assert (result.source.a.iloc[40:46] == "unfilled").all()


def test_drivers_are_accepted_and_their_gaps_filled(method, gappy):
    assert fill(gappy, method, drivers=["a"]).filled.notna().all().all()
    with pytest.raises(ValueError, match="Unknown driver 'level'"):
        fill(gappy, method, drivers=["level"])


def test_infinity_repeated_stamps_and_text_are_named(method, gappy):
    with pytest.raises(ValueError, match=r"'c' has infinity at row 2021-01-01.*NaN"):
        fill(gappy.assign(c=np.inf), method)
    with pytest.raises(ValueError, match=r"2021-01-04.* repeated with different readings"):
        fill(pd.concat([gappy, gappy.iloc[[3]] + 1]), method)
    text = gappy.astype({"b": object})
    text.iloc[2, 1] = "ERR"
    with pytest.raises(ValueError, match=r"'b'.*2021-01-03.*'ERR'.*to_numeric"):
        fill(text, method)
