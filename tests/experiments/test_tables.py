"""Angles, flags and detection limits; tables of sites and 3-D arrays."""

import numpy as np
import pandas as pd
import pytest
import xarray
from sklearn.impute import KNNImputer, SimpleImputer

import fastimpute
from fastimpute import compare
from fastimpute.experiments import Method, make_mask

RNG = np.random.default_rng(0)
DAYS = pd.date_range("2024-01-01", periods=60, name="date")
HEADS = np.array([[12], [48], [25]]) + 0.1 * RNG.normal(size=(3, 60)).cumsum(axis=1)
WELLS = pd.DataFrame(
    {"well": np.repeat(["W3", "W1", "W2"], 60), "date": np.tile(DAYS, 3), "head": HEADS.ravel()}
)
SAMPLES = RNG.normal(0, 30, (8, 1, 2)) + RNG.normal(size=(8, 40, 2)).cumsum(axis=1)


def scores(table, methods, column="mae", **options):
    runs = compare(table, methods, **{"runs": 1} | options).runs
    assert runs["error"].unique().tolist() == [""]
    return runs.groupby("method", observed=True)[column].mean()


@pytest.mark.parametrize(("name", "kinds"), [("wind_dir", "auto"), ("a", {"a": "angle"})])
def test_an_angle_is_scored_the_short_way_round(name, kinds):
    degrees = np.tile([350.0, 10.0, 355.0, 5.0], 15)

    def north(table):
        return table.fillna(0), table.fillna(352), table.fillna(8)

    table, everything = pd.DataFrame({name: degrees}, DAYS), np.arange(60)[:, None] < 40
    methods = {"north": north, "none": lambda table: table}
    runs = compare(table, methods, kinds=kinds, patterns=everything, runs=1).runs
    assert runs["mae"].tolist() == pytest.approx([7.5, 180])
    assert runs.loc[0, ["nrmse", "r2", "coverage"]].tolist() == pytest.approx([1, 0, 0.5])
    assert runs["interval_score"][0] == pytest.approx((16 + 40 * 1) / 62.5**0.5)


def test_our_methods_are_told_the_declared_kinds():
    table = ((5 * np.sin(np.arange(120) / 3)) % 360).reshape(-1, 1)
    assert scores(table, "linear", kinds={0: "angle"})["linear"] < 1
    assert scores(table, "linear", kinds="continuous")["linear"] > 10


def test_flags_and_detection_limits_are_no_truth():
    lead = np.exp(RNG.normal(size=60)).round(2).astype(str).astype(object)
    lead[:10] = "<0.05"
    table = pd.DataFrame({"lead": lead, "lead_qc": np.arange(60) % 2 + 1}, DAYS)
    hidden = make_mask(table, rate=0.9)
    assert (hidden[10:, 0].sum(), hidden.sum()) == (45, 45)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (WELLS.sample(frac=1, random_state=0), {}),
        (WELLS.set_index(["date", "well"]), {}),
        (WELLS.assign(well=np.repeat([7.5, 8.5, 9.5], 60)), {"groups": "well", "axis": "date"}),
        (WELLS.drop(columns="date"), {"groups": "well"}),
    ],
)
def test_every_method_can_tell_the_sites_apart(table, options):
    def by_well(table):
        filled = table.groupby("well").transform(lambda well: well.ffill().bfill())
        return filled.sort_index() if filled.index.is_unique else filled

    methods = {"linear": "linear", "grouped": by_well, "knn": KNNImputer(), "mean": SimpleImputer()}
    errors = scores(table, methods, "nrmse", patterns="block", rates=0.2, **options)
    assert errors.drop("mean").max() < 2
    assert errors["mean"] > 20  # in standard deviations within a well


def test_a_run_on_sites_can_be_repeated_by_hand():
    table = WELLS.sample(frac=1, random_state=0)
    hidden = make_mask(table, "block", 0.2)
    assert table["well"][hidden[:, 2]].value_counts().tolist() == [12] * 3
    errors = fastimpute.impute(table.mask(hidden), "linear").filled["head"] - table["head"]
    for patterns in ("block", hidden):
        found = scores(table, "linear", patterns=patterns, rates=0.2)["linear"]
        assert found == pytest.approx(errors.abs().sum() / 36)


def test_each_site_loses_its_own_extremes():
    hidden = make_mask(WELLS, "points:mechanism=mnar")[:, 2]
    assert WELLS["well"][hidden].nunique() == 3


def test_whole_sites_are_held_out():
    seen = []
    watch = Method(lambda table: seen.append(table.index.unique("well")) or table, labels=True)
    compare(WELLS, [watch], test_size=0.3, runs=1)
    assert (len(seen[0]), len(seen[1]), len(seen[0].union(seen[1]))) == (2, 1, 3)


@pytest.mark.parametrize("test_size", [None, 0.25])
def test_a_3d_array_reaches_a_function_as_it_came(test_size):
    def sample_means(array):
        assert array.shape[1:] == (40, 2)
        return np.where(np.isnan(array), np.nanmean(array, axis=1, keepdims=True), array)

    methods = {"linear": "linear", "means": sample_means, "pooled": SimpleImputer()}
    errors = scores(SAMPLES, methods, test_size=test_size, drivers=[1])
    assert errors["linear"] < errors["means"] < errors["pooled"] / 3
    if test_size is None:
        hidden = make_mask(SAMPLES, drivers=[1])
        misses = sample_means(np.where(hidden, np.nan, SAMPLES)) - SAMPLES
        assert errors["means"] == pytest.approx(np.abs(misses[hidden]).mean())


def test_xarray_scores_as_its_frame():
    data = xarray.Dataset(
        {"head": (("well", "date"), HEADS)}, {"well": ["W3", "W1", "W2"], "date": DAYS}
    )
    assert scores(data, "linear").equals(scores(WELLS, "linear"))
