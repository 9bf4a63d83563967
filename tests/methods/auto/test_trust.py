"""Fills follow the readings beside them, and bounds answer to surprise. Tables are generated."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.ndimage import gaussian_filter1d

from fastimpute import AutoImputer, impute
from tests.generating import covered, dated, gaps_of, wander, without

pytestmark = pytest.mark.filterwarnings("ignore::fastimpute.engine.notes.FillWarning")


def gauges(rows=800, seed=0):
    """Five daily gauges of two slow causes, with a noise of 0.05."""
    rng = np.random.default_rng(seed)
    causes = np.array([np.cos(np.arange(rows) / 45), 0.04 * rng.standard_normal(rows).cumsum()])
    values = causes.T @ rng.uniform(0.6, 1.4, (2, 5)) + 0.05 * rng.standard_normal((rows, 5))
    return pd.DataFrame(50 + values, pd.date_range("2020-01-01", periods=rows), list("vwxyz"))


def inside(result, truth, gappy):
    return ((result.lower <= truth) & (truth <= result.upper)).to_numpy()[gappy.isna()].mean()


def worst(result, truth):
    return (result.filled - truth).abs().max().max()


@pytest.mark.parametrize(("size", "length"), [(1, 12), (-6, 8), (40, 25)])
def test_gaps_inside_an_event_follow_it(size, length):
    truth = gauges()
    truth.iloc[400 : 400 + length, 0] += size
    gappy = truth.copy()
    gappy.iloc[403:405, 0] = np.nan
    assert worst(impute(gappy, random_state=0), truth) < 0.25


@pytest.mark.parametrize("rate", [0.003, -0.05])
def test_a_fitted_model_follows_a_drift_and_keeps_it_out_of_the_other_gauges(rate):
    truth = gauges()
    truth.iloc[500:, 0] += rate * np.arange(300)
    later = truth.iloc[500:]
    gappy = later.mask(np.random.default_rng(0).random(later.shape) < 0.15)
    gappy.iloc[150:180, 0] = gappy.iloc[220:225] = np.nan
    result = AutoImputer(random_state=0).fit(truth.iloc[:500]).impute(gappy)
    assert (result.filled - later).abs().to_numpy()[gappy.isna()].mean() < 0.12
    assert inside(result, later, gappy) > 0.88


@pytest.mark.parametrize("live", [False, True])
def test_bounds_cover_a_long_gap_at_the_end_of_a_drift(live):
    truth = gauges()
    truth.iloc[500:, 0] += 0.03 * np.arange(300)
    later = truth.iloc[500:]
    gappy, imputer = later.copy(), AutoImputer(random_state=0).fit(truth.iloc[:500])
    gappy.iloc[200:, 0] = np.nan
    if live:
        stream = imputer.stream()
        rows = [stream.impute(row) for _, row in gappy.iterrows()]
        lower, upper = np.array([(row.lower.v, row.upper.v) for row in rows]).T
    else:
        result = imputer.impute(gappy)
        lower, upper = result.lower.v, result.upper.v
    assert later.v.between(lower, upper).iloc[200:].mean() > 0.9
    assert np.asarray(upper - lower)[200] < 1.5


@pytest.mark.parametrize("lost", [slice(0, 150), slice(650, 800)])
def test_fills_far_beyond_a_record_are_weak(lost):
    truth = gauges()
    truth["v"] += 2 * np.sqrt(np.arange(800)) if lost.start == 0 else (np.arange(800) / 400) ** 4
    gappy = truth.copy()
    gappy.iloc[lost, 0] = gappy.iloc[300:450, 1] = np.nan
    weak = impute(gappy, random_state=0).cells.groupby("column").weak.mean()
    assert weak["v"] > 0.7
    assert weak["w"] == 0


def test_inputs_beyond_their_fitted_range_are_followed():
    truth = gauges()
    truth.iloc[600:660] += 6 * np.sin(np.linspace(0, np.pi, 60))[:, None] * truth.std().to_numpy()
    gappy = truth.iloc[500:].copy()
    gappy.iloc[95:165, 0] = np.nan
    result = AutoImputer(random_state=0).fit(truth.iloc[:500]).impute(gappy)
    assert worst(result, truth.iloc[500:]) < 0.8
    assert inside(result, truth.iloc[500:], gappy) > 0.8


def test_bounds_stay_sharp_where_the_new_rows_have_readings_beyond_the_fitted_range():
    truth = gauges().add(np.linspace(0, 30, 800), axis=0)
    gappy = truth.iloc[400:].mask(np.eye(400, 5, -390, dtype=bool))
    result = AutoImputer(random_state=0).fit(truth.iloc[:400]).impute(gappy)
    assert (result.upper - result.lower).max().max() < 1


@pytest.mark.parametrize("rows", [6, 9, 30])
def test_a_small_table_uses_an_exact_relation(rows):
    table = pd.DataFrame(np.random.default_rng(rows).normal(size=(rows, 3)), columns=list("abc"))
    table.loc[rows - 1, "a"] = 5
    truth = table.assign(total=2 * table.a - table.b)
    gappy = truth.copy()
    gappy.iloc[-1, -1] = np.nan
    result = impute(gappy, random_state=0)
    assert worst(result, truth) < 0.02
    assert result.cells.source.tolist() == ["exact relation"]


def test_chance_is_not_taken_for_a_relation():
    rng = np.random.default_rng(0)
    tables = [
        np.where(np.eye(5, 4, dtype=bool)[::-1], np.nan, rng.normal(size=(5, 4))) for _ in range(30)
    ]
    assert all(set(impute(table).cells.source) == {"fallback"} for table in tables)


def test_a_stream_of_unordered_rows_gives_the_fills_of_the_batch():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 420)
    table = np.column_stack([x, np.abs(x), np.cos(3 * x)]) + 0.05 * rng.standard_normal((420, 3))
    imputer, later = AutoImputer(random_state=0).fit(table[:400]), table[400:].copy()
    later[::2, 1] = later[1::2, 2] = np.nan
    stream, batch = imputer.stream(), imputer.impute(later)
    rows = [stream.impute(row) for row in later]
    assert np.allclose([row.filled for row in rows], batch.filled)
    assert np.allclose([row.upper for row in rows], batch.upper)
    assert np.abs(batch.filled - table[400:]).max() < 0.35


def test_one_later_row_is_filled_as_the_first_of_two_and_leaves_the_model_as_it_was():
    truth = gauges()
    imputer = AutoImputer(effort="fast", random_state=0).fit(truth.iloc[:-1])
    row = truth.iloc[-1:].assign(v=np.nan)
    first = imputer.impute(row)
    two = imputer.impute(row.reindex([row.index[0], row.index[0] + np.ptp(truth.index[:2])]))
    assert first.upper.v.item() == pytest.approx(two.upper.v.iloc[0], abs=1e-3)
    assert_frame_equal(imputer.impute(row).upper, first.upper)
    assert worst(first, truth.iloc[-1:]) < 0.2


def test_later_rows_with_no_gap_come_back_as_they_are():
    truth = gauges(200).assign(gate=np.repeat(["open", "shut"], 100))
    gappy = truth.iloc[:190].mask(np.eye(190, 6, -180, dtype=bool))
    result = AutoImputer(random_state=0).fit(gappy).impute(truth.iloc[190:])
    assert_frame_equal(result.filled, truth.iloc[190:])
    assert result.cells.empty
    assert result.sensors.models.iloc[:5].str.contains("regression").all()


def test_a_fast_fill_is_nearly_as_good_and_its_bounds_hold():
    truth = gauges(5000)
    gappy = truth.mask(np.random.default_rng(0).random(truth.shape) < 0.1)
    fast, standard = (
        impute(gappy, effort=effort, random_state=0) for effort in ("fast", "standard")
    )
    errors = [np.square(result.filled - truth).mean().mean() for result in (fast, standard)]
    assert errors[0] < 1.1 * errors[1]
    assert 0.93 < inside(fast, truth, gappy) < 0.975
    with pytest.raises(ValueError, match="effort"):
        impute(gappy, effort="quick")


def test_a_stream_of_a_short_series_with_an_exact_relation_stays_close():
    truth = gauges(60).assign(twice=lambda table: 2 * table.v)
    stream = AutoImputer(random_state=0).fit(truth.iloc[:50]).stream()
    for _, row in truth.iloc[50:].iterrows():
        error = (stream.push(row.mask(row.index.isin(["twice", "x"]))) - row).abs()
        assert error["twice"] < 0.01
        assert error["x"] < 0.4


def test_a_long_gap_of_two_sensors_with_a_cycle_follows_the_third():
    rng, hours = np.random.default_rng(0), pd.date_range("2024-01-01", periods=720, freq="h")
    weather = np.convolve(rng.normal(size=749), 0.9 ** np.arange(30), "valid")
    signal = 6 * np.sin(np.arange(720) * np.pi / 12) + weather
    truth = pd.DataFrame(signal[:, None] + rng.normal(0, 0.15, (720, 3)), hours, list("abc"))
    gappy = truth.copy()
    gappy.iloc[320:400, 0] = gappy.iloc[300:500, 1] = np.nan
    assert (impute(gappy, random_state=0).filled - truth).a.iloc[320:400].abs().mean() < 0.25


def test_a_long_table_filled_in_blocks_is_filled_as_well_as_a_part_of_it():
    truth = gauges(88_000)
    gappy = truth.mask(np.random.default_rng(0).random(truth.shape) < 0.05)
    gappy.iloc[65_000:66_200, 0] = np.nan  # across the end of the first block
    imputer = AutoImputer(random_state=0).fit(gappy)
    in_blocks = imputer.impute(gappy)
    part = imputer.impute(gappy.iloc[40_000:]).filled.iloc[3000:]
    assert (in_blocks.filled.iloc[43_000:] - part).abs().max().max() < 0.05
    assert inside(in_blocks, truth, gappy) > 0.9


def test_the_bounds_follow_later_rows_that_are_far_noisier():
    rng = np.random.default_rng(0)
    noise = np.where(np.arange(1600) < 800, 0.03, 0.3)
    level = np.sin(np.arange(1600) / 70)
    truth = dated({name: level + noise * rng.standard_normal(1600) for name in "abc"})
    model, later = AutoImputer(random_state=0).fit(truth.iloc[:800]), truth.iloc[800:]
    lost = gaps_of(800, 3, 16)
    result = model.impute(without(later, ["a"], lost))
    assert covered(result, later, "a")[lost].mean() > 0.88


def test_a_long_loss_of_all_columns_is_weak_and_as_uncertain_as_its_driver():
    rng = np.random.default_rng(0)
    level = wander(rng, 2000, 0.98)
    heads = {name: level + 0.02 * wander(rng, 2000) for name in "ab"}
    truth, lost = dated({"level": level, **heads}, "D"), slice(900, 1300)
    result = impute(without(truth, list(truth), lost), drivers=["level"], random_state=0)
    assert covered(result, truth, "a").iloc[lost].mean() > 0.9
    assert result.cells.weak.mean() > 0.6


@pytest.mark.parametrize("row", [700, 900])
def test_a_jump_across_absent_rows_sets_no_swing_off_in_the_blackout_after_it(row):
    rng = np.random.default_rng(0)
    level = gaussian_filter1d(wander(rng, 1600), 4)
    heads = {name: np.roll(level, k) + rng.normal(0, 0.002, 1600) for k, name in enumerate("abcd")}
    truth = dated(heads, "D")[10:]
    gappy = without(truth, list(truth), slice(row + 1, row + 14)).drop(truth.index[row - 40 : row])
    assert (impute(gappy, random_state=0).filled - truth).abs().max(axis=None) < 0.4


def test_a_new_zero_in_one_input_does_not_move_the_fills_of_the_others():
    rng = np.random.default_rng(0)
    level = wander(rng, 1200)
    truth = dated({name: level + 0.03 * wander(rng, 1200, 0.9) for name in "abcd"})
    model = AutoImputer(random_state=0).fit(truth)
    gappy = without(truth, ["b", "c"], gaps_of(1200, 30, 150))
    errors = model.transform(gappy.assign(a=gappy.a + 2)) - truth
    assert errors[["b", "c"]].abs().max(axis=None) < 0.15


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("seed", range(2))
def test_a_column_computed_from_another_is_filled_by_that_formula(seed, noise):
    rng, index = np.random.default_rng(seed), pd.date_range("2021-05-01", periods=1200, freq="h")
    daylight = np.maximum(-np.cos(index.hour.to_numpy() * np.pi / 12), 0)
    current = daylight * rng.uniform(2, 8, 50).repeat(24) * rng.uniform(0.8, 1, 1200)
    truth = pd.DataFrame({"current": current, "power": 24 * current + 5}, index)
    truth["power"] += noise * rng.standard_normal(1200)
    gappy, gap = truth.copy(), index[500:540]
    gappy.loc[gap, "power"] = np.nan
    result = impute(gappy, random_state=0)
    true = truth.power[gap]
    assert (result.filled.power[gap] - true).abs().max() < 0.005 * truth.power.std()
    assert true.between(result.lower.power[gap], result.upper.power[gap]).mean() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_an_exact_twin_that_is_lost_too_does_not_tighten_the_bounds(seed):
    truth = gauges(seed=seed)
    truth["copy"] = 2 * truth.v
    gappy, gap = truth.copy(), truth.index[300:420]
    gappy.loc[gap, ["v", "copy"]] = np.nan
    result = impute(gappy, random_state=0)
    assert truth.v[gap].between(result.lower.v[gap], result.upper.v[gap]).mean() > 0.85


@pytest.mark.parametrize("length", [1, 2])
def test_later_rows_without_their_past_are_covered_where_the_response_is_delayed(length):
    rng = np.random.default_rng(0)
    air = dated({"air": 20 * gaussian_filter1d(rng.standard_normal(1200), 6)}, "D").air
    depths = {f"T{k}": air.ewm(halflife=1.5 * 2**k).mean() for k in range(5)}
    truth = pd.DataFrame(depths) + 0.002 * rng.standard_normal((1200, 5))
    imputer, inside = AutoImputer(random_state=0).fit(truth.iloc[:800]), []
    for i in range(850, 1200, 9):
        rows, j = truth.iloc[i - length : i].copy(), i % 5
        rows.iloc[-1, j] = np.nan
        result = imputer.impute(rows)
        inside.append(result.lower.iloc[-1, j] <= truth.iloc[i - 1, j] <= result.upper.iloc[-1, j])
    assert np.mean(inside) > 0.85


@pytest.mark.parametrize("period", [58, 75])
def test_a_cycle_near_a_high_harmonic_of_the_year_crosses_a_long_gap(period):
    noise = 0.05 * np.random.default_rng(0).standard_normal(900)
    truth = dated({"level": np.sin(np.arange(900) * 2 * np.pi / period) + noise}, "D")
    gappy = truth.copy()
    gappy.iloc[400:510] = np.nan
    assert (impute(gappy, random_state=0).filled - truth).level.abs().max() < 0.3


def test_a_floor_that_held_in_earlier_droughts_holds_in_a_deeper_one():
    rng, days = np.random.default_rng(0), np.arange(1100)
    pool = 6 + 8 * np.sin(days / 40) - 5 * np.exp(-np.square((days - 942) / 25))
    head = np.logaddexp(0, 2 * pool) / 2 + rng.uniform(0.05, 0.15, 1100)  # dry below its tip
    gappy = dated({"pool": pool + 300, "head": head}, "D")
    gappy.iloc[880:1000, 1] = np.nan
    result = impute(gappy, effort="fast", random_state=0)
    assert result.filled["head"].min() >= 0


def test_a_streamed_tide_does_not_lag_toward_its_last_reading():
    noise = 0.003 * np.random.default_rng(0).standard_normal(1300)
    tide = dated({"level": np.sin(np.arange(1300) * 2 * np.pi / 12.42) + noise})
    stream = AutoImputer(random_state=0).fit(tide.iloc[:1200]).stream()
    for k, (at, row) in enumerate(tide.iloc[1200:].iterrows()):
        filled = stream.push(row.mask([k % 20 > 14]), at)
        assert abs(filled.level - row.level) < 0.05


def test_a_gap_inside_a_burst_of_a_coarse_sensor_follows_the_readings_beside_it():
    rng = np.random.default_rng(0)
    air = 0.8 + 0.15 * gaussian_filter1d(rng.standard_normal(2000), 25) * 9
    gas = dated({name: air + rng.normal(0, 0.01, 2000) for name in ("near", "far")}).round(1)
    gas.iloc[900:914, 0] = [2.6] * 5 + [2.7] * 6 + [2.6] * 3
    gas.iloc[907, 0] = np.nan
    assert impute(gas, random_state=0).filled.near.iloc[907] == pytest.approx(2.7, abs=0.15)
