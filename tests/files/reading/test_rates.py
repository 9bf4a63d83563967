"""Logging rates: which rows and cells are missing, local time, and coarser steps."""

import numpy as np
import pandas as pd
import pytest

from fastimpute.files.pace import between_readings
from fastimpute.files.survey import absent_rows

RANDOM = np.random.default_rng(0)
MINUTES = pd.date_range("2024-01-01", periods=720, freq="10min", name="time", unit="us")


def csv(index, **columns):
    return pd.DataFrame(columns or {"a": np.arange(len(index)) + 0.5}, index).to_csv()


def test_a_change_of_rate_is_no_run_of_absent_rows(reading):
    daily = pd.date_range("2024-01-06", periods=300, unit="us")
    whole = MINUTES.append(daily).rename("time")
    text = csv(whole.delete([100, 101, 900]))
    assert absent_rows(reading(text))[0] == 3
    assert list(reading(text, every="auto").table.index) == list(whole)


def test_visits_before_a_logger_was_put_in_skip_no_rows(reading):
    visits = MINUTES[0] - pd.to_timedelta(np.cumsum(RANDOM.integers(10, 90, 20)), "D")
    assert absent_rows(reading(csv(visits[::-1].append(MINUTES.delete(50)))))[0] == 1


@pytest.mark.parametrize("lost", [0.1, 0.5, 0.8])
def test_readings_lost_at_random_are_all_gaps(reading, lost):
    values = RANDOM.normal(size=(2, 720))
    values[1, RANDOM.random(720) < lost] = np.nan
    assert not between_readings(reading(csv(MINUTES, a=values[0], b=values[1]))).any(axis=None)


def test_a_slower_sensor_misses_only_the_readings_that_were_due(reading):
    hourly = np.where(np.arange(720) % 6 == 0, RANDOM.normal(size=720), np.nan)
    hourly[[0, 120, 126, 714]] = np.nan
    found = reading(csv(MINUTES, a=RANDOM.normal(size=720), b=hourly))
    is_gap = np.isnan(hourly) & ~between_readings(found)["b"]
    assert np.flatnonzero(is_gap).tolist() == [0, 120, 126, 714]


@pytest.mark.parametrize("step", ["1D", "6h"])
@pytest.mark.parametrize("offsets", [True, False])
def test_rows_added_across_a_clock_change_keep_to_the_local_clock(reading, step, offsets):
    wall = pd.date_range("2024-03-27", "2024-04-05", freq=step, name="time")
    kept = wall.delete([2, -3, -2]).tz_localize("Europe/Paris")
    found = reading(csv(kept), every=step, timezone=None if offsets else "Europe/Paris")
    written = found.lay_out(found.table).body[0].astype(str)
    assert written.tolist() == wall.tz_localize("Europe/Paris").astype(str).tolist()


@pytest.mark.parametrize(
    ("zone", "start"), [("Europe/Lisbon", "2023-03-25"), ("America/Denver", "2024-03-09")]
)
@pytest.mark.parametrize("step", ["1h", "15min"])
def test_the_hour_that_spring_skips_is_not_added(reading, zone, start, step):
    wall = pd.date_range(start, periods=200, freq=step, tz=zone, name="time").tz_localize(None)
    found = reading(csv(wall.delete([5, 150])), every=step)
    assert list(found.table.index) == list(wall)
    assert any("timezone" in note for note in found.notes)


def weather():
    rain = np.where(RANDOM.random(720) < 0.85, 0, RANDOM.gamma(2, 1, 720)).round(1)
    return pd.DataFrame(
        {
            "T": RANDOM.normal(10, 1, 720),
            "rain": rain,
            "sun (W/m2)": 100 * rain[::-1],
            "meter": 500 + RANDOM.gamma(2, 1, 720).cumsum(),
            "wind": np.tile([350.0, 20], 360),
        },
        MINUTES,
    )


def test_each_kind_has_its_own_coarser_reading(read):
    table = weather()
    found = read(table.to_csv(), resample="1h", kinds={"wind": "angle"})
    ways = {"T": "mean", "rain": "sum", "sun (W/m2)": "mean", "meter": "last"}
    expected = table.resample("1h").agg(ways).assign(wind=5.0)
    pd.testing.assert_frame_equal(found, expected, check_freq=False)


def test_a_period_with_too_few_readings_is_a_gap(read):
    table = weather()[["T", "rain"]].assign(T_flag="ok")
    table.loc[MINUTES[18:21], "T_flag"] = "bad"
    found = read(table.drop(MINUTES[[1, 6, 7, 8]]).to_csv(), resample="1h")
    assert found[:5].isna().T.to_numpy().tolist() == [[0, 1, 0, 1, 0], [1, 1, 0, 0, 0]]


@pytest.mark.parametrize("step", ["1D", "1month"])
def test_days_and_months_are_the_local_ones(read, step):
    hours = pd.date_range("2024-03-01", "2024-04-30 23:00", freq="h", tz="Europe/Paris", unit="us")
    table = pd.DataFrame({"a": RANDOM.normal(size=len(hours))}, hours.rename("time"))
    expected = table.resample({"1month": "MS"}.get(step, step)).mean()
    found = read(table.to_csv(), resample=step, timezone="Europe/Paris")
    pd.testing.assert_frame_equal(found, expected, check_freq=False)


def test_an_instrument_read_about_weekly_is_not_mostly_missing(reading):
    days = np.cumsum(np.random.default_rng(1).choice([1, 5, 6, 7, 7, 7, 8, 9], 100))
    weekly = pd.Series(RANDOM.normal(size=100), days).reindex(range(days[0], days[-1] + 1))
    index = pd.date_range("2020-01-01", periods=len(weekly), name="time")
    found = reading(csv(index, level=RANDOM.normal(size=len(index)), b=weekly.to_numpy()))
    assert (found.table["b"].isna() & ~between_readings(found)["b"]).sum() < 5


def test_resampling_makes_no_finer_step(read):
    with pytest.raises(ValueError, match="every='1min'"):
        read(csv(MINUTES), resample="1min")
