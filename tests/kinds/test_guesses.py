"""A guess stays only if the values confirm it, and yields to what the other sensors saw."""

import numpy as np
import pandas as pd
import pytest

import fastimpute
from fastimpute.kernels.guesses import traits_of
from fastimpute.kinds.trial import errors_left
from tests.generating import covered, dated, fill, gaps_of, wander, without

pytestmark = pytest.mark.filterwarnings("ignore::fastimpute.engine.notes.FillWarning")
NAMES = ["Crack (mm)", "Leak\u00a0(L/min)", "Day tank", "Min flow", "Qa", "air_quality", "Site"]
NAMES += ["Tilt direction (mm/m)", "Total pressure", "Time constant (s)", "Year class", "Station"]
NAMES += ["裂缝开度(mm)", "日降雨量", "库水位(m)", "Hour meter oil temp", "Energy slope", "mm", "h"]


@pytest.fixture
def rng():
    return np.random.default_rng(4)


def error_of(result, truth, name):
    return (result.filled[name] - truth[name]).abs().max()


def gappy_numbers(rng, rows, columns):
    values = rng.integers(-3, 3 + 40 * rng.random(columns) ** 3, (rows, columns)) * 1.0
    return np.where(rng.random(values.shape) < 0.3, np.nan, values)


@pytest.mark.parametrize("seed", range(5))
def test_traits_match_a_count_by_column(seed):
    values = gappy_numbers(np.random.default_rng(seed), 90, 7)
    traits = traits_of(values, np.array([0, 1, 40, 90]))
    for j, y in enumerate(values.T):
        changes = np.concatenate([np.diff(part[part == part]) for part in np.split(y, [1, 40])])
        expected = (changes > 0).sum(), (changes < 0).sum(), abs(changes).max(), (y == 0).sum()
        assert [trait[j] for trait in traits] == list(expected)


def test_the_trial_regresses_each_column_on_the_others(rng):
    departed = rng.normal(size=(3000, 4)) @ (np.eye(4) + 0.3) * [1, 1e4, 1e-3, 5]
    for j, errors in enumerate(errors_left(departed).T):
        others, y = np.delete(departed, j, axis=1), departed[:, j]
        expected = y - others @ np.linalg.lstsq(others, y, rcond=None)[0]
        assert np.abs(errors - expected).max() < 0.02 * y.std()


@pytest.mark.parametrize("seed", range(40))
def test_an_ordinary_name_or_unit_never_changes_which_cells_are_filled(seed):
    rng = np.random.default_rng(seed)
    rows, step = rng.choice([60, 150, 400]), rng.choice(["10min", "h", "D", "7D"])
    columns = {}
    for name in ("air_temperature", *rng.choice(NAMES, 4, replace=False).tolist()):
        y, (low, high) = wander(rng, rows), rng.choice([(0, 1), (1, 12), (0, 360), (1990, 2030)])
        decimals = 0 if high > 1 and rng.random() < 0.5 else 3
        columns[name] = (low + (high - low) * (y - y.min()) / np.ptp(y)).round(decimals)
    named = dated(columns, step).mask(rng.random((rows, 5)) < 0.1)
    for table in (named, named.set_axis(list("abcde"), axis=1)):
        assert fill(table, "linear" if seed % 5 else "auto").filled.notna().all().all()


def test_a_level_that_has_only_risen_is_no_counter(rng):
    level = 90 + (0.05 + 0.06 * wander(rng, 500, 0.9)).clip(0).cumsum()
    level[300:340] += 4 * np.hanning(40)
    truth = dated({"x": level, "p": level / 2 + rng.normal(0, 0.03, 500)}, "D").round(2)
    gappy = without(truth, "x", slice(295, 345))
    assert error_of(fill(gappy), truth, "x") < 0.5
    assert fill(gappy[["x"]]).sensors.kind.tolist() == ["counter"]
    assert fill(gappy[["x"]].set_axis(["库水位"], axis=1)).sensors.kind.tolist() == ["continuous"]


def test_an_inferred_counter_falls_where_its_inflow_was_negative(rng):
    inflow = (0.08 + 0.1 * wander(rng, 900, 0.9)).clip(0)
    inflow[500:540] += 0.5 * np.sin(np.arange(40) * np.pi / 20)
    truth = dated({"x": 400 + inflow.cumsum(), "q": inflow + rng.normal(0, 0.01, 900)}, "D")
    gappy = without(truth, "x", slice(490, 550))
    assert error_of(fill(gappy), truth, "x") < 1.5
    assert fill(gappy, kinds={"x": "counter"}).filled.x.is_monotonic_increasing


@pytest.mark.parametrize("dips", [[0.03], [2.0], [0.01] * 40])
def test_a_meter_may_dip_a_little(rng, dips):
    meter = 5000 + (rng.gamma(2, 0.4, 900) * (np.arange(900) % 24 > 8)).cumsum().round(2)
    meter[rng.choice(np.arange(2, 900, 6), len(dips), replace=False) // 24 * 24 + 3] -= dips
    result = fill(without(truth := dated({"kWh": meter}), "kWh", gaps_of(900, 3, 41)))
    assert result.sensors.kind["kWh"] == "counter"
    assert error_of(result, truth, "kWh") < 3


@pytest.mark.parametrize(
    ("step", "period", "late", "zone"),
    [("h", "D", "0h", None), ("h", "D", "7h", "Europe/Paris"), ("D", "M", "0h", None)],
)
def test_a_regular_reset_is_followed_through_a_gap(rng, step, period, late, zone):
    stamps = pd.date_range("2023-03-01", periods=900, freq=step, tz=zone)
    use = pd.Series(rng.gamma(9, 1, 900).round(1), stamps)
    periods = (stamps.tz_localize(None) - pd.Timedelta(late)).to_period(period)
    truth = pd.DataFrame({"use": use, "sum": use.groupby(periods).cumsum()})
    gappy = without(truth, "sum", np.r_[400:470, 820:890])
    imputer = fastimpute.AutoImputer(random_state=0)
    assert error_of(result := imputer.fit_impute(gappy), truth, "sum") < 3
    assert covered(result, truth, "sum").mean() > 0.97
    stream = imputer.fit(gappy.iloc[:800]).stream()
    live = [stream.push(row)["sum"] for _, row in gappy.iloc[800:].iterrows()]
    assert np.abs(live - truth["sum"].iloc[800:]).max() < 10


def test_bounds_allow_for_resets_that_come_often_but_at_no_set_time(rng):
    counts = np.concatenate([rng.gamma(9, 1, n).cumsum() for n in rng.integers(15, 45, 50)])
    truth, lost = dated({"x": counts}), gaps_of(len(counts), 35, 130)
    assert covered(fill(without(truth, "x", lost)), truth, "x")[lost].mean() > 0.9


def test_coarse_sensors_and_tipping_gauges_are_no_states(rng):
    wet = wander(rng, 2000, 0.9) > 1.2
    columns = {
        "gas": (1.8 + 0.08 * wander(rng, 2000) + rng.normal(0, 0.05, 2000)).round(1),
        "oktas": (4 + 1.2 * wander(rng, 2000)).round(),
        "gauge": 0.2 * rng.binomial(3, 0.3 * wet),
        "rain": 0.2 * wet,
        "alarm": rng.choice(5, 200, p=[0.8, 0.05, 0.05, 0.05, 0.05]).repeat(10) * 1.0,
    }
    kinds = "continuous continuous intermittent intermittent state"
    assert fill(dated(columns)).sensors.kind.tolist() == kinds.split()


def test_an_inferred_state_yields_to_a_value_that_the_others_saw(rng):
    gate = rng.choice([0.0, 25, 50], 60).repeat(10)
    gate[300:310] = 100
    truth = dated({"gate": gate, "flow": 2 * gate + rng.normal(size=600)})
    assert error_of(fill(without(truth, "gate", slice(300, 310))), truth, "gate") == 0


@pytest.mark.parametrize(("step", "part", "hours"), [("D", "month", 5), ("h", "hour", 8)])
def test_a_column_is_off_in_the_hours_or_seasons_when_it_always_was(rng, step, part, hours):
    stamps = pd.date_range("2020", periods=1460, freq=step)
    may_run = getattr(stamps, part) > hours
    flow = may_run * (rng.random(1460) < 0.45) * rng.gamma(9, 1, 1460)
    result = fill(without(pd.DataFrame({"q": flow}, stamps), "q", slice(700, 900)))
    is_off = np.isin(getattr(stamps, part), [2, 3])
    assert result.upper.q[is_off].max() == 0
    assert result.filled.q.iloc[700:900].sum() > 0


def test_an_order_that_the_readings_merely_kept_yields(rng):
    shared = wander(rng, 900)
    risen = shared + np.pad(3 * np.hanning(60), (500, 340))
    above = shared + 0.6 + 0.2 * wander(rng, 900, 0.9).clip(-2.5)
    truth = dated({"a": risen, "twin": 30 + risen + rng.normal(0, 0.02, 900), "b": above})
    result = fill(without(truth, "a", slice(500, 560)))
    assert error_of(result, truth, "a") < 0.3
    assert any("a ≤ b" in note for note in result.notes)


@pytest.mark.parametrize("least", [0, 1])
def test_a_flag_for_an_event_is_an_input_and_condemns_nothing(rng, least):
    rain = ((wander(rng, 900, 0.8) - 0.8).clip(0) * 4).round(1)
    truth = dated({"rain": rain, "rain_flag": 1 * (rain > least)})
    result = fill(without(truth, "rain", lost := gaps_of(900, 4, 20)))
    assert "flagged" not in result.faults.fault.tolist()
    assert (result.filled.rain[lost & (rain > least)] > 0).mean() > 0.9


def test_a_flag_on_readings_that_look_sound_is_noted(rng):
    table = dated({"a": wander(rng, 300), "a_flag": 1 * gaps_of(300, 4, 50)})
    result = fill(without(table, "a", [7]), "linear")
    assert result.faults.empty
    assert any("look sound" in note for note in result.notes)


@pytest.mark.parametrize(("name", "dtype"), [("well_id", int), ("Bore ID", float)])
def test_numbers_name_sites_if_the_readings_agree(rng, name, dtype):
    wells = rng.integers(4, size=400)
    table = dated({name: (wells + 101).astype(dtype), "head": 30.0 * wells + wander(rng, 400)})
    gappy = without(table, "head", slice(9, 390, 9))
    assert error_of(fill(gappy, "linear"), table, "head") < 2
    one_series = gappy.assign(head=gappy["head"] - 30.0 * wells)
    assert fill(one_series, "linear").filled.equals(fill(one_series, "linear", groups=[]).filled)


def test_fills_under_a_label_with_no_reading_are_weak(rng):
    rock, x = rng.choice(["shale", "coal", "sand"], 400), rng.normal(size=400)
    table = pd.DataFrame({"rock": rock, "x": x, "y": x + rng.normal(0, 0.1, 400)})
    gappy = without(table, "y", (rock == "coal") | (rng.random(400) < 0.1))
    model = fastimpute.AutoImputer(random_state=0).fit(gappy[rock != "coal"])
    for result in (fill(gappy), model.impute(gappy)):
        assert result.cells.weak.tolist() == (rock[gappy.y.isna()] == "coal").tolist()
        assert any("where 'rock' is 'coal'" in note for note in result.notes)


def test_fills_in_a_season_with_no_reading_are_weak(rng):
    shared = wander(rng, 800)
    table = dated({name: shared + rng.normal(0, 0.05, 800) for name in "ab"}, "D")
    is_winter = table.index.month.isin([12, 1, 2])
    result = fill(without(table, "a", lost := is_winter | gaps_of(800, 5, 60)))
    assert result.cells.weak.tolist() == is_winter[lost].tolist()
    assert any("'a' in Jan, Feb, Dec" in note for note in result.notes)


def test_a_floor_holds_for_the_bounds_unless_another_is_declared(rng):
    y = wander(rng, 600)
    gappy = without(dated({"a": y - y.min() + 0.6}), "a", slice(y.argmin() + 1, y.argmin() + 80))
    assert fill(gappy, kinds="continuous").lower.a.min() == 0
    assert fill(gappy, kinds="continuous", limits=(-40, None)).lower.a.min() < 0


def test_an_idle_reading_just_below_zero_is_a_floor(rng):
    sun = np.sin((np.arange(900) % 24 - 6) * np.pi / 12).clip(0) * rng.uniform(2e3, 5e3, 900)
    gappy = without(dated({"a": sun - rng.uniform(2, 4, 900)}), "a", slice(400, 460))
    assert fill(gappy).lower.a.min() == gappy.a.min()
