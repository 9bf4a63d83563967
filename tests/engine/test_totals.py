"""Totals use only sound readings, and the rows that were due. All tables are generated."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import fastimpute
from tests.generating import dated, fill, wander, without

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def truth():
    rng = np.random.default_rng(0)
    level, use = 50 + wander(rng, 366), rng.gamma(4, 2, 366)
    columns = {name: level + rng.normal(0, 0.05, 366) for name in "ab"}
    return dated(columns | {"energy": use, "meter": 900 + use.cumsum()}, "D")


def monthly(truth):
    table = truth.assign(meter=truth.meter.diff())
    return table.resample("MS").agg({"a": "mean", "b": "mean", "energy": "sum", "meter": "sum"})


def assert_true_to(totals, truth):
    assert (totals.lower - 1e-6 <= monthly(truth)).all(axis=None)
    assert (totals.upper + 1e-6 >= monthly(truth)).all(axis=None)


@pytest.mark.parametrize("faults", ["keep", "replace"])
def test_no_reading_that_was_set_aside_counts(truth, faults):
    table = truth.copy()
    table.iloc[40:43, 0], table.iloc[60, 3] = -200, 0  # the last day of April
    totals = fill(table, faults=faults, limits={"a": (0, None)}).aggregate("MS")
    assert_true_to(totals, truth)
    assert totals.filled.loc["2023-04-01"].tolist() == pytest.approx([0.1, 0, 0, 1 / 30])
    assert totals.filled.drop("2023-04-01").eq(0).all(axis=None)


@pytest.mark.parametrize("method", ["linear", "mean", "pls"])
@pytest.mark.parametrize("by_site", [False, True])
def test_no_listed_fault_counts_or_steers_under_any_method(truth, method, by_site):
    def monthly_a(table):
        table = pd.concat({"x": table, "y": truth}, names=["site", "date"]) if by_site else table
        totals = fill(table[["a", "b"]], method).aggregate("MS")
        return totals.value.a, totals.filled.a

    table = without(truth, "a", slice(46, 50))
    table.iloc[40:46, 0] = -127
    careful = monthly_a(without(truth, "a", slice(40, 50)))
    for ours, theirs in zip(monthly_a(table), careful, strict=True):
        pd.testing.assert_series_equal(ours, theirs)


def test_no_listed_fault_of_later_rows_counts(truth):
    table = truth[["a", "b"]].copy()
    table.iloc[320:326, 0] = -127
    totals = fastimpute.LinearImputer().fit(table[:200]).impute(table[200:]).aggregate("MS")
    assert (totals.value.a - truth.a[200:].resample("MS").mean()).abs().max() < 0.2


@pytest.mark.parametrize("zone", [None, "Europe/Zurich"])
@pytest.mark.parametrize("absent", [slice(20, 30), slice(25, 70), slice(235, 250)])
def test_absent_rows_count_as_gaps(truth, absent, zone):
    truth = truth.tz_localize(zone)
    totals = fill(truth.drop(truth.index[absent])).aggregate("MS")
    lost = without(truth, list(truth), absent).isna().resample("MS").mean()
    pd.testing.assert_frame_equal(totals.filled, lost, check_freq=False)
    assert (totals.upper > totals.lower).a.equals(lost.a > 0)
    assert (
        monthly(truth).energy.between(totals.lower.energy - 1e-6, totals.upper.energy + 1e-6).all()
    )
    assert totals.value.meter.sum() == pytest.approx(np.ptp(truth.meter))


def test_absent_rows_of_sites_and_of_later_rows(truth):
    holed = truth.drop(truth.index[320:330])
    sites = pd.concat({"x": truth, "y": holed}, names=["site", "date"])
    assert fill(sites, "linear").aggregate("MS").filled.a.sum() == pytest.approx(10 / 31)
    assert fill(holed, "linear", max_gap=5).aggregate("MS").value.a.isna().sum() == 1


@pytest.mark.parametrize("step", ["B", "MS", "ME"])
def test_only_rows_that_were_due_are_absent(step):
    index = pd.date_range("2001-01-01", periods=120, freq=step)
    table = pd.DataFrame({"energy": 1.0}, index)
    period = "W" if step == "B" else "QS"
    totals = fill(table.drop(index[[13, 15, 16, 47]]), "linear").aggregate(period)
    np.testing.assert_allclose(totals.value, table.resample(period).sum())


def test_a_mistyped_year_adds_no_rows():
    table = dated({"a": np.arange(200.0)}, "s").rename(
        {pd.Timestamp("2023-03-01"): pd.Timestamp(0)}
    )
    assert fill(table, "linear").aggregate("YS").value.a.isna().all()


def test_a_counter_tells_resets_from_noise_and_from_an_overshoot(truth):
    meter = truth[["meter"]].copy()
    meter.iloc[200:] -= meter.iloc[199]
    result = fill(without(meter, "meter", slice(50, 70)), "linear", kinds={"meter": "counter"})
    ahead = {"row": range(50, 62), "column": "meter", "value": np.linspace(1400, 1900, 12)}
    rises = result.with_fills(pd.DataFrame(ahead).assign(source="old")).aggregate("MS").value.meter
    assert rises.sum() == pytest.approx(np.ptp(truth.meter))
    assert rises.min() > 0


def test_memory_does_not_grow_with_rows_times_draws():
    meter = np.random.default_rng(0).gamma(1, 1, 20_000).cumsum()
    result = fill(without(dated({"meter": meter}), "meter", slice(5, 9)), effort="fast")
    result.aggregate("YS")  # imports
    tracemalloc.start()
    result.aggregate("h")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * meter.nbytes


def test_daily_rain_in_an_outage_is_covered():
    rng = np.random.default_rng(0)
    rain = ((wander(rng, 4800, 0.9) - 1).clip(0) * rng.gamma(1, 2, 4800)).round(1)
    truth = dated({"rain": rain, "air": wander(rng, 4800)})
    lost = np.arange(4800) // 480 % 3 == 1
    totals = fill(without(truth, "rain", lost), effort="fast").aggregate("D")
    held = truth.rain.resample("D").sum().between(totals.lower.rain, totals.upper.rain)
    assert held[lost[::24]].mean() >= 0.9


def test_the_period_that_makes_up_for_an_overshoot_has_wide_bounds(truth):
    result = fill(without(truth, "meter", slice(50, 70)))
    ahead = truth.meter[50:61].to_numpy() + np.arange(11) * 5
    cells = pd.DataFrame({"value": ahead, "lower": ahead - 1, "upper": ahead + 1, "source": "old"})
    totals = result.with_fills(cells.assign(row=range(50, 61), column="meter")).aggregate("MS")
    may = monthly(truth).meter.iloc[2]
    assert totals.value.meter.iloc[2] + 40 < may < totals.upper.meter.iloc[2] + 0.1
