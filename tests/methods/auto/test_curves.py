"""The candidates for curved relations, day types and clustered rows, on generated tables."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from fastimpute import AutoImputer, load, samples
from fastimpute.kernels.series.features import same_time_means
from fastimpute.methods.auto.candidates import CANDIDATES
from tests.generating import fitted_state
from tests.reference.boosting import same_time_mean


def wandering(rng, rows, memory=0.95):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.standard_normal(rows))


def hourly(**columns):
    table = pd.DataFrame(columns)
    return table.set_axis(pd.date_range("2024-01-01", periods=len(table), freq="h"))


def curved_series(rng, rows=2400):
    """An output that rises and falls with one input, and whose sign follows another."""
    a, b = wandering(rng, rows), wandering(rng, rows)
    return hourly(y=np.sin(2 * a) * np.tanh(2 * b) + 0.05 * rng.standard_normal(rows), a=a, b=b)


def counts(rng, days=42):
    """Two sharp rush hours on workdays, and one broad peak on days off, which fall at random."""
    hour = np.arange(24)
    rush = sum(np.exp(-((hour - peak) ** 2)) for peak in (8, 17))
    shapes = np.where(rng.random((days, 1)) < 0.3, np.exp(-((hour - 14) ** 2) / 20), 2 * rush + 0.3)
    return hourly(y=rng.poisson(400 * shapes * rng.uniform(0.8, 1.2, (days, 1)) + 20).ravel() * 1.0)


def clustered_rows(rng, rows=600):
    """Points on a ring, with the quarter of each as a label."""
    angle = rng.uniform(0, 2 * np.pi, rows)
    table = pd.DataFrame({"y": np.cos(2 * angle), "a": np.cos(angle), "b": np.sin(angle)})
    table += 0.03 * rng.standard_normal(table.shape)
    return table.assign(
        quarter=pd.Categorical(angle // (np.pi / 2)).rename_categories(list("nesw"))
    )


def in_runs(table, length):
    return table.assign(
        y=table.y.mask(np.arange(len(table)) % (11 * length + 1) >= 10 * length + 1)
    )


def error(filled, gappy, truth):
    return np.sqrt(np.mean((filled.y[gappy.y.isna()] - truth.y) ** 2))


@pytest.mark.parametrize(
    ("make", "length", "names", "ratio"),
    [
        (curved_series, 20, ["series trees"], 0.6),
        (counts, 5, ["daily shape"], 0.9),
        (clustered_rows, 1, ["mixture", "row trees"], 0.3),
    ],
)
def test_each_earns_its_place_and_survives_a_file(make, length, names, ratio, tmp_path):
    truth = make(np.random.default_rng(0))
    gappy = in_runs(truth, length)
    imputer = AutoImputer(random_state=0, n_jobs=1)
    result = imputer.fit_impute(gappy)
    assert all(name in fitted_state(imputer).candidates for name in names)
    assert ((result.lower.y <= truth.y) & (truth.y <= result.upper.y))[gappy.y.isna()].mean() > 0.87
    imputer.save(tmp_path / "model")
    pd.testing.assert_frame_equal(load(tmp_path / "model").transform(gappy), result.filled)
    threaded = AutoImputer(random_state=0, n_jobs=2).fit_transform(gappy)
    pd.testing.assert_frame_equal(threaded, result.filled, check_exact=True)
    others = {name: candidate for name, candidate in CANDIDATES.items() if name not in names}
    with patch.dict(CANDIDATES, others, clear=True):  # which restores their order too
        without = AutoImputer(random_state=0).fit_transform(gappy)
    assert error(result.filled, gappy, truth) < ratio * error(without, gappy, truth)


def test_a_dam_runs_none_of_them():
    imputer = AutoImputer(random_state=0).fit(samples.dam(days=900, sensors=6, gaps=True))
    assert not {"series trees", "daily shape", "mixture", "row trees"} & {
        *fitted_state(imputer).candidates
    }


def test_trees_fitted_on_a_whole_record_fill_later_rows_and_a_sensor_lost_throughout():
    truth = curved_series(np.random.default_rng(1), 3000)
    imputer, later = AutoImputer(random_state=0).fit(truth.iloc[:2400]), truth.iloc[2400:]
    for gappy in (in_runs(later, 20), later.assign(y=np.nan), later.assign(y=np.nan).iloc[100:]):
        assert error(imputer.transform(gappy), gappy, later) < 0.5 * truth.y.std()
    assert imputer.transform(later.assign(y=np.nan).iloc[:1]).notna().all().all()


def test_trees_stand_back_where_an_input_leaves_its_range():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 800)
    table = pd.DataFrame({"x": x, "y": x + 0.1 * np.sin(30 * x), "z": rng.random(800)})
    imputer = AutoImputer(random_state=0).fit(table)
    rows = imputer.impute(pd.DataFrame({"x": [0.5, 3.0], "y": np.nan, "z": 0.5}))
    assert "row trees" in fitted_state(imputer).candidates
    assert rows.source.y[1] != "row trees"
    assert rows.lower.y[1] < 3 < rows.upper.y[1]


def test_labels_of_many_classes_follow_the_rest_of_the_row():
    rng = np.random.default_rng(0)
    site = rng.integers(70, size=2000)
    table = pd.DataFrame({"site": site, "owner": rng.permutation(70)[site] % 30}).astype("category")
    hidden = rng.random(2000) < 0.1
    filled = AutoImputer(random_state=0).fit_transform(table.assign(owner=table.owner.mask(hidden)))
    assert (filled.owner == table.owner)[hidden].mean() > 0.97


def test_same_time_means_match_the_twin():
    rng = np.random.default_rng(0)
    y = np.where(rng.random(50) < 0.3, np.nan, rng.random(50))
    others, weights = rng.integers(-1, 50, (50, 3)), rng.random(3)
    rows, ends = rng.integers(50, size=(2, 40)), np.sort(rng.integers(-1, 51, (2, 40)), axis=0)
    expected = [
        [
            same_time_mean(y, others[row], weights, *pair)
            for row, pair in zip(own, ends.T, strict=True)
        ]
        for own in rows
    ]
    np.testing.assert_allclose(same_time_means(y, others, weights, rows, ends), expected)
