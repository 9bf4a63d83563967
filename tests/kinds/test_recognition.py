import numpy as np
import pandas as pd
import pytest

from fastimpute import impute
from fastimpute.kinds.recognition import recognise_kinds
from fastimpute.tables.intake import take_in
from fastimpute.tables.opening import open_container
from tests.generating import dated, wander

N = 900
HOURS = np.arange(N)


def kinds_of(table, kinds="auto"):
    return dict(zip(table, recognise_kinds(take_in(open_container(table, {})), kinds), strict=True))


def spiked(y):
    return np.where(HOURS == 400, 9 * y.max(), y)


SERIES = {
    "angle": [
        lambda rng: (60 * wander(rng, N)) % 360,
        lambda rng: (180 + 70 * wander(rng, N) + 180) % 360 - 180,
        lambda rng: np.round(50 * wander(rng, N) + rng.normal(0, 15, N), -1) % 360,
    ],
    "counter": [
        lambda rng: 900 + rng.gamma(3, 2, N).cumsum(),
        lambda rng: 900 + rng.uniform(5, 15, N).cumsum(),
        lambda rng: rng.uniform(9, 11, (2, N // 2)).cumsum(axis=1).ravel(),
        lambda rng: spiked(rng.poisson(0.3, N).cumsum() * 0.2),
        lambda rng: rng.poisson(2, (N // 25, 25)).cumsum(axis=1).ravel(),
    ],
    "state": [
        lambda rng: 1.0 * (wander(rng, N) > 0),
        lambda rng: rng.choice([16, 19.5, 22], N // 30).repeat(30),
        lambda rng: rng.choice([10, 20, 30, 40, 70], N // 10).repeat(10),
    ],
    "intermittent": [
        lambda rng: (wander(rng, N, 0.8) > 1) * rng.gamma(1, 3, N),
        lambda rng: np.sin(HOURS * np.pi / 12).clip(0).round(6) * rng.uniform(300, 800, N),
        lambda rng: (HOURS % 200 > 12) * (80 + wander(rng, N)),
    ],
    "skewed": [lambda rng: np.exp(1.2 * wander(rng, N, 0.9))],
    "continuous": [
        lambda rng: 20 + wander(rng, N),
        lambda rng: 180 + 175 * np.sin(HOURS / 20),
        lambda rng: rng.uniform(0, 360, N),
        lambda rng: 0.1 * HOURS + rng.normal(0, 0.01, N),
        lambda rng: 0.1 * HOURS + rng.normal(0, 0.02, N),
        lambda rng: np.log1p(HOURS),
        lambda rng: (1 + HOURS / 700 + rng.normal(0, 0.0015, N) + 5 * (HOURS % 60 == 9)).round(3),
        lambda rng: (-1.52 + 0.01 * np.sin(HOURS / 90)).round(2),
        lambda rng: (20 + 2 * np.sin(HOURS / 30)).round(),
        lambda rng: 1000 + np.exp(wander(rng, N)),
    ],
}


@pytest.mark.parametrize(("kind", "make"), [(k, f) for k, some in SERIES.items() for f in some])
def test_values_show_the_kind(kind, make):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        table = dated({"x": np.where(rng.random(N) < 0.1, np.nan, make(rng))})
        assert kinds_of(table) == {"x": kind}


@pytest.mark.parametrize("rows", [25, 40, 120])
def test_a_level_that_merely_rose_is_no_counter(rows):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        rate = 0.17 + 0.08 * wander(rng, rows, 0.7)
        well = (52 + rate.cumsum() + rng.normal(0, 0.02, rows)).round(2)
        assert kinds_of(dated({"x": well}, "90D")) == {"x": "continuous"}


def test_a_quarter_of_uneven_daily_use_is_a_counter():
    for seed in range(10):
        reading = np.random.default_rng(seed).uniform(1, 9, 90).cumsum().round(2)
        assert kinds_of(dated({"x": reading}, "D")) == {"x": "counter"}


def test_a_steady_meter_needs_its_name_and_a_joint_meter_is_none():
    steady = np.random.default_rng(0).normal(7, 0.3, 60).cumsum().round(2)
    for name, kind in (("Water meter", "counter"), ("Meter 2", "counter"), ("Joint meter", None)):
        assert kinds_of(dated({name: steady}, "D")) == {name: kind or "continuous"}


def test_wild_echoes_make_no_counter_of_a_rising_surface():
    rng = np.random.default_rng(0)
    surface = (0.5 + HOURS / 1500 + rng.normal(0, 0.0005, N)).round(3)
    assert kinds_of(dated({"x": surface + 4 * (rng.random(N) < 0.1)}))["x"] != "counter"


def test_a_name_helps_where_the_values_cannot_tell():
    turns = np.random.default_rng(0).uniform(0, 360, (300, 3))
    table = pd.DataFrame(turns, columns=["WindDir", "wind_dir_sd", "height"])
    assert list(kinds_of(table).values()) == ["angle", "continuous", "continuous"]


def test_flags_codes_and_dates_are_no_sensors():
    rng = np.random.default_rng(0)
    table = dated({"TA": wander(rng, 99), "air_quality": rng.integers(20, 90, 99)})
    at = table.index
    table = table.assign(TA_QC=rng.integers(3, size=99), station_id=260, Hour=at.hour, day=at.day)
    table = table.assign(end=(at + pd.Timedelta("1h")).strftime("%Y%m%d%H%M").astype(int))
    table = table.assign(min=table.TA - 1)
    expected = ["continuous"] * 2 + ["flag", "code", "time", "time", "time", "continuous"]
    assert list(kinds_of(table).values()) == expected
    assert set(kinds_of(table, "continuous").values()) == {"continuous"}
    assert kinds_of(table, {"Hour": "State", "TA": "flag"}).items() >= {
        ("Hour", "state"),
        ("TA", "flag"),
    }


def test_the_target_of_a_table_of_samples_is_no_flag():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=200), "quality": rng.integers(3, 9, 200)})
    table["churn_flag"] = rng.integers(2, size=200)
    assert list(kinds_of(table).values()) == ["continuous", "state", "state"]


@pytest.mark.parametrize(
    ("kinds", "cause"),
    [("angle", "must be"), ({"y": "angle"}, "no column"), ({"x": "wind"}, "Unknown kind")],
)
def test_bad_kinds_are_named(kinds, cause):
    with pytest.raises(ValueError, match=cause):
        kinds_of(dated({"x": [1.0, 2, 3]}), kinds)


@pytest.mark.parametrize("name", ["Crack J1 (mm)", "Seepage (L/min)", "Rain (mm)", "flow m3/day"])
@pytest.mark.parametrize(("step", "rows"), [("D", 400), ("D", 45), ("h", 300), ("10min", 140)])
@pytest.mark.parametrize("level", [0.3, 1.6])
def test_a_unit_is_no_part_of_the_date(name, step, rows, level):
    readings = level + 0.05 * np.random.default_rng(0).normal(size=rows)
    table = pd.DataFrame({name: readings}, pd.date_range("2024", periods=rows, freq=step))
    table.iloc[20:23] = np.nan
    assert impute(table, "linear").filled[name].notna().all()
