"""What users expect of the default method, on generated tables."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fastimpute import AutoImputer, impute, samples
from fastimpute.engine.notes import FillWarning


def fill(table, method="auto", **options):
    return impute(table, method, random_state=0, **options)


def rmse(result, truth, gappy):
    hidden = (gappy.isna() & truth.notna()).to_numpy()
    return np.sqrt(np.mean(((result.filled - truth) / truth.std()).to_numpy()[hidden] ** 2))


def wander(rng, shape, memory):
    from scipy.signal import lfilter

    return lfilter([(1 - memory**2) ** 0.5], [1, -memory], rng.standard_normal(shape), axis=0)


@pytest.fixture
def wells():
    """Eight daily sensors that share two slow causes, each with a drift and noise of its own."""
    rng = np.random.default_rng(0)
    values = wander(rng, (1200, 2), 0.98) @ rng.uniform(0.3, 1, (2, 8))
    values += 0.15 * wander(rng, (1200, 8), 0.95) + 0.02 * rng.standard_normal((1200, 8))
    return pd.DataFrame(values, pd.date_range("2019-01-01", periods=1200), list("abcdefgh"))


def hide(shape, pattern, rng):
    hidden = np.zeros(shape, bool)
    if pattern == "points":
        return rng.random(shape) < 0.1
    if pattern == "blackout":
        hidden[(rng.integers(shape[0] - 8, size=14)[:, None] + np.arange(8)).ravel()] = True
        return hidden
    length, count = (25, 4) if pattern == "runs" else (120, 1)
    for j in range(0, shape[1], 1 if pattern == "runs" else 2):
        for start in rng.integers(shape[0] - length, size=count):
            hidden[start : start + length, j] = True
    return hidden


@pytest.mark.parametrize("pattern", ["points", "runs", "outage", "blackout"])
def test_it_matches_the_best_baseline_and_its_bounds_hold(wells, pattern):
    errors, covered, expected = [], [], []
    for seed in range(3):
        gappy = wells.mask(hide(wells.shape, pattern, np.random.default_rng(seed)))
        result = fill(gappy)
        others = [rmse(fill(gappy, method), wells, gappy) for method in ("linear", "knn")]
        errors.append([rmse(result, wells, gappy), *others])
        covered.append(((result.lower <= wells) & (wells <= result.upper)).to_numpy()[gappy.isna()])
        expected.append((result.sensors.expected_error / wells.std())[gappy.isna().any()].mean())
    ours, *others = np.mean(errors, axis=0)
    assert ours < min(others) * (1.05 if pattern == "blackout" else 0.8)
    assert 0.9 < np.concatenate(covered).mean() < 0.995
    assert np.mean(expected) == pytest.approx(ours, rel=0.35)


def test_bounds_widen_inside_a_gap_in_a_blackout_and_past_the_end(wells):
    gappy = wells.copy()
    gappy.iloc[100:140, 0] = gappy.iloc[500:540] = gappy.iloc[-60:, 1] = np.nan
    result = fill(gappy)
    width = (result.upper - result.lower).to_numpy()
    assert width[120, 0] > 1.5 * width[100, 0]
    assert width[520, 0] > 2 * width[120, 0]
    assert width[-1, 1] > 1.5 * width[-60, 1]


@pytest.mark.parametrize("size", [15, 1e6])
def test_spikes_reach_no_fill(wells, size):
    gappy = wells.mask(hide(wells.shape, "runs", np.random.default_rng(0)))
    spiked = gappy + size * (np.random.default_rng(1).random(wells.shape) < 0.005) * 1.2345
    result = fill(spiked)
    assert_frame_equal(result.filled.where(spiked.notna()), spiked)
    assert (result.filled - fill(gappy).filled).where(gappy.isna()).abs().max().max() < 0.4
    assert set(result.faults.fault) <= {"spike", "far value"}


def test_a_step_in_one_sensor_stays_out_of_the_others(wells):
    wells.iloc[600:, 0] += 8
    gappy = wells.copy()
    gappy.iloc[560:640, 1:3] = gappy.iloc[200:260, 0] = gappy.iloc[900:960, 0] = np.nan
    result = fill(gappy)
    assert (result.filled - wells).abs().max().max() < 0.7
    assert result.sensors.steps.tolist() == [1] + [0] * 7


@pytest.mark.parametrize("length", [3, 60])
def test_a_step_inside_a_gap_is_bridged_with_wide_bounds(wells, length):
    wells.iloc[600 + length // 2 :, 0] += 8
    gappy = wells.copy()
    gappy.iloc[600 : 600 + length, 0] = gappy.iloc[100:160, 0] = np.nan
    result = fill(gappy)
    inside = slice(600, 600 + length)
    assert result.filled.a.iloc[inside].between(wells.a.min(), wells.a.max()).all()
    assert wells.a.between(result.lower.a, result.upper.a).iloc[inside].mean() > 0.6
    assert (result.filled.a - wells.a).iloc[100:160].abs().max() < 1


def test_rain_is_never_negative_and_is_flagged_as_a_guess(wells):
    rng = np.random.default_rng(2)
    wells["rain"] = rng.exponential(8, len(wells)) * (rng.random(len(wells)) < 0.25)
    wells["seepage"] = np.maximum(wells.a + 0.5, 0) ** 2
    gappy = wells.mask(rng.random(wells.shape) < 0.1)
    gappy.iloc[300:420, -1] = np.nan
    result = fill(gappy)
    assert result.lower[["rain", "seepage"]].min().min() == 0
    assert result.sensors.index[result.sensors.weak].tolist() == ["rain"]


@pytest.mark.parametrize("form", ["dates", "array"])
@pytest.mark.parametrize("period", [24, 37.3])
def test_a_single_series_keeps_its_cycle_across_a_long_gap(form, period):
    rng, t = np.random.default_rng(0), np.arange(1500)
    truth = np.sin(2 * np.pi * t / period) + 0.1 * wander(rng, 1500, 0.9)
    gappy = np.where((t >= 1200) & (t < 1290), np.nan, truth)
    table = pd.DataFrame(gappy, pd.date_range("2024-01-01", periods=1500, freq="h"))
    table = table if form == "dates" else table.to_numpy()
    later = AutoImputer(random_state=0).fit(table[:1003]).transform(table[1003:])
    for filled in (fill(table).filled[1003:], later):
        assert np.abs(np.ravel(filled) - truth[1003:]).max() < 0.45


def test_weekly_readings_follow_their_daily_drivers():
    truth = samples.dam()
    truth = truth[[*samples.DAM_DRIVERS, *truth.columns.difference(samples.DAM_DRIVERS)[::5]]]
    gappy = truth.copy()
    gappy.iloc[np.arange(len(truth)) % 7 > 0, len(samples.DAM_DRIVERS) :] = np.nan
    result = fill(gappy)
    assert rmse(result, truth, gappy) < 0.9 * rmse(fill(gappy, "linear"), truth, gappy)
    assert "autoregression" not in set(result.cells.source)
    assert result.sensors.inputs.str.contains("|".join(samples.DAM_DRIVERS)).sum() >= 3


def test_sensors_that_are_never_read_together_still_help(wells):
    gappy = wells.where(np.arange(1200)[:, None] % 8 == np.arange(8))
    gappy.iloc[400:560, 0] = np.nan
    assert rmse(fill(gappy), wells, gappy) < 0.8 * rmse(fill(gappy, "linear"), wells, gappy)


@pytest.mark.parametrize("bent", [False, True])
def test_rows_in_no_order_match_the_better_of_forest_and_normal(bent):
    rng = np.random.default_rng(0)
    z = rng.standard_normal((400, 2))
    values = z @ rng.standard_normal((2, 6))
    values = (
        np.column_stack([z[:, 0], np.abs(z[:, 0]), np.sin(2 * z[:, 0]), z[:, 0] > 0])
        if bent
        else values
    )
    truth = pd.DataFrame(values + 0.1 * rng.standard_normal(values.shape))
    gappy = truth.mask(rng.random(truth.shape) < 0.1)
    ours, forest, normal = (fill(gappy, method) for method in ("auto", "missforest", "mcmc"))
    assert rmse(ours, truth, gappy) < 1.05 * min(rmse(r, truth, gappy) for r in (forest, normal))
    assert not bent or not ours.sensors.models.str.startswith("normal").any()


def test_labels_are_filled_in_a_series_and_in_an_unordered_table(wells):
    labelled = wells.assign(side=np.where(wells.a > 0, "high", "low"))
    gappy = labelled.mask(np.random.default_rng(0).random(labelled.shape) < 0.1).iloc[:400]
    assert (fill(gappy).filled.side == labelled.side[:400])[gappy.side.isna()].mean() > 0.85
    shuffled = gappy.sample(frac=1, random_state=0)
    filled = fill(shuffled.reset_index(drop=True)).filled.set_axis(shuffled.index)
    assert (filled.side == labelled.side[shuffled.index])[shuffled.side.isna()].mean() > 0.85


def test_a_label_that_is_a_driver_shapes_the_fill():
    rng = np.random.default_rng(0)
    layer = np.repeat(rng.integers(3, size=30), 10)
    truth = pd.Series(layer * 2.0 + 0.1 * wander(rng, 300, 0.9), np.arange(300) / 2)
    table = pd.DataFrame({"strain": truth, "rock": np.array(["shale", "coal", "sand"])[layer]})
    table.iloc[100:150, 0] = np.nan
    assert (fill(table, drivers="rock").filled.strain - truth).abs().max() < 0.5


def test_later_rows_lean_on_the_end_of_the_history(wells):
    imputer = AutoImputer(random_state=0).fit(wells.iloc[:1000])
    result = imputer.impute(wells.iloc[1000:1002] * np.nan)
    assert (result.filled - wells.iloc[999]).abs().max().max() < 0.4
    assert (result.source != "fallback").all().all()


def test_fit_then_transform_repeats_the_one_call_fill(wells):
    gappy = wells.mask(hide(wells.shape, "runs", np.random.default_rng(0)))
    assert_frame_equal(AutoImputer(random_state=0).fit(gappy).transform(gappy), fill(gappy).filled)


def test_too_little_data_gives_a_marked_simple_fill():
    with pytest.warns(FillWarning, match="too few readings"):
        result = fill(pd.Series([1.0, None, 3.0, 5.0, None]))
    assert result.filled.tolist() == pytest.approx([1, 2, 3, 5, 5])
    assert result.source[[1, 4]].tolist() == ["fallback"] * 2


@pytest.mark.parametrize("life", [10, 60, 200])
def test_a_sensor_that_died_follows_its_neighbours_out_of_the_range_it_knew(wells, life):
    truth = wells.add(np.linspace(0, 5, len(wells)) ** 2, axis=0)
    gappy = truth.copy()
    gappy.iloc[life:, 0] = np.nan
    result = fill(gappy)
    assert truth.a.between(result.lower.a, result.upper.a).mean() > 0.85
    assert life < 200 or (result.filled.a - truth.a).abs().max() < 0.3 * truth.a.max()
    assert result.sensors.weak["a"]


def test_a_burst_of_nonsense_in_later_rows_reaches_no_fill(wells):
    imputer, later = AutoImputer(random_state=0).fit(wells.iloc[:1000]), wells.iloc[1000:].copy()
    later.iloc[50:62, 1:3], later.iloc[40:80, 0] = (1234.5, np.nan), np.nan
    assert (imputer.transform(later) - wells.iloc[1000:]).a.abs().max() < 0.7


def test_rows_from_before_a_replacement_keep_the_old_level(wells):
    wells.iloc[600:, 0] += 20
    earlier = wells.iloc[100:200]
    filled = AutoImputer(random_state=0).fit(wells).transform(earlier.assign(a=np.nan))
    assert (filled - earlier).a.abs().max() < 1


@pytest.mark.parametrize("real", [False, True])
def test_a_step_that_nobody_can_confirm_is_levelled_but_stays_within_the_bounds(wells, real):
    pair = wells[["a", "b"]] / wells[["a", "b"]].std()
    truth = pair.copy()
    truth.iloc[1100:, 1 - real :] += 12
    gappy = truth.copy()
    gappy.iloc[1050:, 0] = np.nan
    result = fill(gappy)
    assert (result.filled - pair).a.abs().max() < 1.5
    assert truth.a.between(result.lower.a, result.upper.a).iloc[1100:].all()


def test_a_spike_in_every_sensor_after_a_blackout_does_not_tilt_it(wells):
    wells.iloc[540] += 40
    gappy = wells.copy()
    gappy.iloc[500:540] = gappy.iloc[540, 0] = np.nan
    error = (fill(gappy).filled - wells).abs()
    assert error.iloc[500:540].max().max() < 4  # a line to the spike is off by up to 39
    assert error.iloc[540, 0] < 20


def test_a_sudden_rise_that_fades_is_no_step(wells):
    wells.iloc[600:, 0] += 6 * np.exp(-np.arange(600) / 60)
    assert "steps" not in fill(wells.mask(np.eye(1200, 8, dtype=bool))).sensors


def test_an_input_that_died_or_is_down_too_is_not_relied_on(wells):
    rng = np.random.default_rng(3)
    truth = wells.assign(dead=wells.a + 0.01 * rng.standard_normal(1200), twin=wells.b * 1.01)
    gappy = truth.copy()
    gappy.iloc[200:, -2] = gappy.iloc[700:850, 0] = gappy.iloc[400:550, [1, -1]] = np.nan
    result, without = fill(gappy), fill(gappy[wells.columns])
    assert "dead" not in result.sensors.inputs["a"]
    errors = [(r.filled - truth)[["a", "b"]].abs().mean() for r in (result, without)]
    assert (errors[0] < 1.3 * errors[1]).all()


@pytest.mark.parametrize("start", [400, 3000])
def test_close_periods_are_told_apart(start):
    rng, hours = np.random.default_rng(start), np.arange(4000)
    periods = {12.42: 1.0, 12.66: 0.3, 23.9: 0.4, 26.0: 0.2}
    level = sum(size * np.sin(2 * np.pi * hours / p + p) for p, size in periods.items())
    stamps = pd.date_range("2021-05-01", periods=len(hours), freq="h")
    truth = pd.DataFrame({"tide": level + 0.05 * wander(rng, len(hours), 0.9)}, stamps)
    gappy = truth.copy()
    gappy.iloc[start : start + 400] = np.nan
    assert rmse(fill(gappy), truth, gappy) < 0.12
