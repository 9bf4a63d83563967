import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray
from pandas.testing import assert_frame_equal

import fastimpute
from fastimpute.imputers.estimators import make_imputer
from fastimpute.methods import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
# Three sites stand side by side, and these are too many for that, so they share a model.
MANY = 252
both_layouts = pytest.mark.parametrize("count", [3, MANY])


def wells(count, days=60, seed=0):
    """Wells far apart in level that rise and fall together; `flow` follows `head`."""
    rng = np.random.default_rng(seed)
    shared, dates = 0.2 * rng.normal(size=days).cumsum(), pd.date_range("2024", periods=days)
    parts = []
    for k in range(count):
        head = 20 + 30 * (k % 7) + shared + 0.02 * rng.normal(size=days).cumsum()
        flow = 500 - 2 * head + 0.02 * rng.normal(size=days)
        parts.append(pd.DataFrame({"well": f"W{k}", "date": dates, "head": head, "flow": flow}))
    return pd.concat(parts, ignore_index=True)


def without(table, rows, columns=("head", "flow")):
    gappy = table.copy()
    gappy.loc[rows, list(columns)] = np.nan
    return gappy


def fill(table, method="auto", **options):
    return fastimpute.impute(table, method, random_state=0, **options)


def samples(count, steps=24, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.normal(0, 30, (count, 1, 3)) + rng.normal(size=(count, steps, 1)).cumsum(axis=1)
    truth += rng.normal(0, 0.1, truth.shape)
    return truth, np.where(rng.random(truth.shape) < 0.15, np.nan, truth)


SEAM = [57, 58, 59, 60, 61]  # the end of the first well and the start of the second


@both_layouts
def test_linear_is_interpolation_within_each_site_in_any_row_order(count):
    rng = np.random.default_rng(1)
    table = wells(count).sample(frac=0.8, random_state=0)
    table[["head", "flow"]] = table[["head", "flow"]].mask(rng.random((len(table), 2)) < 0.3)
    expected = table.copy()
    for _, own in table.sort_values("date").groupby("well"):
        line = own.set_index("date")[["head", "flow"]].interpolate("time", limit_direction="both")
        expected.loc[own.index, ["head", "flow"]] = line.to_numpy()
    assert_frame_equal(fill(table, "linear").filled, expected)


@both_layouts
def test_sites_that_share_time_fill_one_another_s_blackouts(count):
    truth, lost = wells(count), range(80, 95)
    result, line = fill(without(truth, lost)), fill(without(truth, lost), "linear")
    error, of_line = ((own.filled["head"] - truth["head"]).abs().mean() for own in (result, line))
    assert error < of_line / 3
    assert truth["head"].between(result.lower["head"], result.upper["head"])[lost].mean() > 0.6


def test_sites_read_at_other_times_are_filled_apart():
    truth = wells(3)
    truth["date"] += pd.to_timedelta(truth.index // 60 * 7, "h")
    assert (fill(without(truth, SEAM)).filled["head"] - truth["head"]).abs().max() < 2


@pytest.mark.parametrize("count", [2, 16])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_samples_back_as_they_came(method, count):
    truth, gappy = samples(count)
    gappy = gappy.astype(np.float32)
    result, lost = fill(gappy, method), np.isnan(gappy)
    assert (result.filled.shape, result.filled.dtype) == (gappy.shape, gappy.dtype)
    np.testing.assert_array_equal(result.filled[~lost], gappy[~lost])
    assert np.abs(result.filled - truth)[lost].mean() < 3  # the levels are 30 apart
    assert ((result.source == "observed") == ~lost).all()


def test_many_short_series_share_a_model_with_honest_bounds():
    truth, gappy = samples(300)
    result, lost = fill(gappy), np.isnan(gappy)
    line = np.abs(fill(gappy, "linear").filled - truth)[lost].mean()
    assert np.abs(result.filled - truth)[lost].mean() < line / 3
    assert 0.92 < ((result.lower <= truth) & (truth <= result.upper))[lost].mean() < 0.98


@pytest.mark.parametrize("count", [2, 40])
def test_later_samples_are_other_sites(count):
    imputer = fastimpute.AutoImputer(random_state=0).fit(samples(count)[1])
    truth, gappy = samples(2, seed=1)
    assert np.abs(imputer.transform(gappy) - truth).max() < 5


def test_a_model_of_one_series_fills_each_sample_alone():
    gappy = samples(3)[1]
    imputer = fastimpute.LinearImputer().fit(gappy[0])
    np.testing.assert_allclose(imputer.transform(gappy), [imputer.transform(own) for own in gappy])


@both_layouts
def test_max_gap_and_edges_stop_at_a_site_s_ends(count):
    table = without(wells(count), [*SEAM, 70, 71, 72, 90])
    for limit in (2, "2D"):
        left = fill(table, "linear", max_gap=limit).filled["head"].isna()
        assert left[left].index.tolist() == [57, 58, 59, 70, 71, 72]
    left = fill(table, "linear", edges="leave").filled["head"].isna()
    assert left[left].index.tolist() == SEAM


@both_layouts
@pytest.mark.parametrize("kinds", ["auto", {"meter": "counter"}])
def test_each_site_s_meter_counts_on_its_own(count, kinds):
    truth, rng = wells(count), np.random.default_rng(0)
    use = rng.gamma(2, 5, (count, 60)) * (rng.random((count, 60)) < 0.6)
    truth["meter"] = (rng.uniform(100, 9000, (count, 1)) + use.cumsum(axis=1)).ravel()
    result = fill(without(truth, [*SEAM, *range(80, 90)], ["meter"]), kinds=kinds)
    assert result.filled.groupby("well")["meter"].is_monotonic_increasing.all()
    assert (result.filled["meter"] - truth["meter"]).abs().max() < 60
    assert result.sensors.loc["meter", "kind"] == "counter"
    assert result.faults.empty


@both_layouts
def test_a_fault_is_listed_with_its_site_and_can_be_reviewed(count):
    truth = wells(count)
    table = without(truth, [91], ["head"])
    table.loc[90, "head"] += 25
    result, day = fill(table), truth["date"][90]
    assert result.faults.iloc[:, :6].to_numpy().tolist() == [
        ["W1", "head", day, day, "spike", "set aside"]
    ]
    assert_frame_equal(fastimpute.check(table), result.faults)
    assert fill(table, "linear").faults["action"].tolist() == ["listed"]
    assert result.filled["head"][90] == table["head"][90]
    assert abs(result.filled["head"][91] - truth["head"][91]) < 0.5
    replaced = fill(table, faults="replace")
    assert replaced.source["head"][90] == "replaced"
    assert abs(replaced.filled["head"][90] - truth["head"][90]) < 0.5
    assert fill(table, review=result.faults.assign(action="vouch")).faults.empty
    rejected = fill(table, "linear", review=result.faults.assign(action="reject"), faults="replace")
    assert rejected.cells[["site", "row"]].to_numpy().tolist() == [["W1", 90], ["W1", 91]]


@both_layouts
def test_flags_limits_and_drivers_name_columns_for_all_sites(count):
    table = without(wells(count), SEAM).assign(flag="good")
    table.loc[[119, 120], ["head", "flag"]] = 1000, "bad"
    result = fill(table, "pls", limits={"flow": (0, 470)}, drivers=["flow"], faults="replace")
    assert result.filled["head"].max() < 300
    assert result.upper["flow"].max() <= 470
    assert result.filled["flag"].equals(table["flag"])
    flagged = result.faults.query("fault == 'flagged' and sensor == 'head'")
    assert flagged["site"].tolist() == ["W1", "W2"]


@both_layouts
def test_the_result_counts_by_column_and_by_site(count):
    result = fill(without(wells(count), SEAM, ["head"]))
    assert result.sensors["filled"].to_dict() == {"well": 0, "date": 0, "head": 5, "flow": 0}
    assert result.sites["filled"].xs("head", level="column").tolist()[:3] == [3, 2, 0]
    assert result.sites.loc[("W0", "head"), "observed"] == 57
    assert result.cells["site"].tolist() == ["W0"] * 3 + ["W1"] * 2
    assert result.cells["extrapolated"].all()
    assert_frame_equal(pickle.loads(pickle.dumps(result)).cells, result.cells)


@both_layouts
@pytest.mark.parametrize("method", ["auto", "linear", "knn"])
def test_a_saved_model_carries_on_at_known_sites_and_takes_new_ones(count, method, tmp_path):
    truth = wells(count + 1, days=80)
    is_history = (truth["date"] < "2024-03-01") & (truth["well"] != "W1")
    imputer = make_imputer(method, random_state=0).fit(truth[is_history])
    imputer.save(tmp_path / "wells.fim")
    later = without(truth, [60, 61, 80, 81, 159])[~is_history].iloc[::-1]
    filled = fastimpute.load(tmp_path / "wells.fim").transform(later)
    assert_frame_equal(filled, imputer.transform(later))
    assert (filled["head"] - truth["head"]).abs().max() < 2
    one_row = imputer.impute(later.loc[[60], ::-1]).filled
    assert abs(one_row["head"][60] - truth["head"][60]) < 2


@pytest.mark.parametrize(
    ("method", "stays_empty"), [("auto", False), ("mean", False), ("linear", True)]
)
def test_a_sensor_that_a_site_never_read_is_weak_or_empty(method, stays_empty):
    result = fill(without(wells(MANY), range(60), ["head"]), method)
    assert result.filled["head"][:60].isna().all() == stays_empty
    assert stays_empty or np.ptp(result.filled["head"][:60]) < 5
    assert method != "auto" or result.cells["weak"].all()
    assert any("'W0'" in note for note in result.notes)


def test_polars_comes_back_with_whole_numbers():
    table = without(wells(3).round(), SEAM).astype({"head": "Int32"})
    filled = fill(pl.from_pandas(table), "linear").filled
    assert filled.equals(pl.from_pandas(fill(table, "linear").filled))
    assert filled["head"].dtype == pl.Int32


def test_a_stamp_repeated_at_a_site_names_it():
    table = wells(3)
    table.loc[61, "date"] = table["date"][60]
    with pytest.raises(ValueError, match="2024-01-01 00:00:00 of W1 is repeated"):
        fill(table, "linear")


def test_a_model_of_sites_has_no_stream():
    with pytest.raises(ValueError, match="one site"):
        fastimpute.PLSImputer().fit(wells(2)).stream()


def grid(dims):
    dates = pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-11", "2020-01-12"])
    cells = np.array([0, np.nan, 10, np.nan])[:, None, None] + [[0, 1], [50, 70], [200, 5]]
    coords = {"time": dates, "well": list("abc"), "sensor": ["x", "y"], "east": ("well", [1, 2, 3])}
    array = xarray.DataArray(cells, coords, ("time", "well", "sensor"), "head", {"units": "m"})
    return array.isel({dim: 0 for dim in array.dims if dim not in dims}).transpose(*dims)


@pytest.mark.parametrize(
    "dims", [["time"], ["sensor", "time"], ["time", "well", "sensor"], ["well", "sensor", "time"]]
)
def test_xarray_keeps_its_coordinates_and_attributes(dims):
    array = grid(dims)
    expected = array.fillna(
        array.isel(time=0, drop=True) + xarray.DataArray([0, 1, 0, 10], dims="time")
    )
    result = fill(array, "linear")
    xarray.testing.assert_identical(result.filled.round(9), expected)
    assert ((result.source == "observed") == array.notnull()).all()
    dataset = xarray.Dataset({"a": array, "b": -array, "depth": 3.5}, attrs={"title": "wells"})
    filled = fill(dataset, "linear").filled
    xarray.testing.assert_identical(filled.round(9), dataset.assign(a=expected, b=-expected))


@both_layouts
def test_totals_are_by_site_and_period(count):
    truth = wells(count)
    result = fill(without(truth, [*SEAM, *range(70, 80)]), n_imputations=3)
    totals = result.aggregate("MS", "mean")
    expected, true = (
        table.set_index("date").groupby("well", sort=False).resample("MS")[["head", "flow"]].mean()
        for table in (result.filled, truth)
    )
    assert_frame_equal(totals.value, expected.loc[totals.value.index])
    width = (totals.upper - totals.lower)["head"]
    assert width[width > 0].index.get_level_values("well").tolist() == ["W0", "W1"]
    assert ((totals.value - true)["head"].abs() <= width + 1e-9).all()
    assert len({table["head"][75] for table in result.imputations}) == 3


@both_layouts
def test_a_declared_counter_that_falls_is_refused_with_its_site(count):
    table = wells(count).assign(meter=lambda own: 900 + own.index % 60 * 5.0)
    table.loc[70:73, "meter"] -= [8, 16, 24, 32]
    with pytest.raises(ValueError, match=r"W1"):
        fill(table, "linear", kinds={"meter": "counter"})


@both_layouts
def test_states_and_angles_keep_their_kinds(count):
    rng, truth = np.random.default_rng(0), wells(count)
    truth["mode"] = np.repeat(rng.choice([0.0, 2, 5], count * 4), 15)
    truth["wind_dir"] = (60 * np.sin(truth.index / 5) + rng.normal(0, 3, len(truth))) % 360
    truth.loc[::60, "wind_dir"] = 180
    lost = np.arange(7, len(truth), 15)
    result = fill(without(truth, lost, ["mode", "wind_dir"]))
    assert result.filled["mode"].equals(truth["mode"])
    assert ((result.filled["wind_dir"] - truth["wind_dir"] + 180) % 360 - 180).abs().max() < 45


def test_one_site_may_come_alone_later():
    table = without(wells(3), [61]).set_index(["well", "date"]).rename_axis([None, None])
    imputer = fastimpute.LinearImputer().fit(table)
    assert_frame_equal(imputer.transform(table[60:63]), imputer.transform(table)[60:63])
    gappy = samples(20)[1]
    imputer = fastimpute.LinearImputer().fit(gappy)
    np.testing.assert_allclose(imputer.transform(gappy[3]), imputer.transform(gappy)[3])


@pytest.mark.parametrize("method", ["auto", "missforest"])
def test_a_label_may_be_blank_at_a_whole_site(method):
    table = without(wells(2), [30]).assign(sky=["sun", "rain"] * 30 + [None] * 60)
    filled = fill(table, method, drivers="sky").filled
    assert filled["head"].notna().all()
    assert filled["sky"].equals(table["sky"])


@pytest.mark.parametrize("method", ["correlation", "pls", "stepwise", "spline", "lssvm"])
def test_a_short_site_is_filled_the_same_in_any_company(method):
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(60, 20, 2)).cumsum(axis=1) @ rng.normal(size=(2, 4))
    samples = np.where(rng.random(walks.shape) < 0.2, np.nan, walks + rng.normal(size=walks.shape))
    imputer = make_imputer(method, drivers=[0], random_state=0).fit(samples)
    together = imputer.transform(samples)
    np.testing.assert_allclose(imputer.transform(samples[::-3]), together[::-3], atol=1e-9)
