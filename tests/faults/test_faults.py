"""Each fault is found where it is, and what only looks like one is left alone."""

import numpy as np
import pytest
from scipy.signal import lfilter

from tests.faults.tables import faults, wander, wells

ALONE_OR_NOT = pytest.mark.parametrize("columns", [1, 2, 5])


def rain(seed=0, rows=800):
    rng = np.random.default_rng(seed)
    return (rng.gamma(0.7, 9, rows) * (wander(rng, rows, 0.7) > 0.7)).round(1)


def meter(rows=800):
    return 500 + rain(rows=rows).cumsum()


@pytest.mark.parametrize("rows", [1, 2, 5, 12, 30, 100, 3000])
def test_sound_tables_have_no_fault(rows):
    for seed in range(8):
        values = wells(seed, rows, 1 + seed % 5)
        values[np.random.default_rng(seed).random(values.shape) < 0.1 * (seed % 3)] = np.nan
        assert faults(values) == []


@pytest.mark.parametrize("value", [np.nan, 0, 7.5])
def test_an_empty_or_constant_column_has_no_fault(value):
    values = wells()
    values[:, 1] = value
    assert faults(values) == faults(values[:, 1]) == []


@ALONE_OR_NOT
@pytest.mark.parametrize("size", [2.5, -8, 1e12])
def test_spikes_are_found_beside_gaps_and_each_other(columns, size):
    values = wells(columns=columns)
    values[[100, 300, 302, 500], 0] += size * np.array([1, 1.1, 1.2, 1.3])
    values[501:504, 0] = np.nan
    assert faults(values) == [(0, row, row, "spike") for row in (100, 300, 302, 500)]


def test_spikes_are_found_at_both_ends_and_in_a_short_record():
    values = wells(rows=40, columns=1)
    values[[0, 17, 39], 0] += [30, 9, -20]
    assert faults(values) == [(0, row, row, "spike") for row in (0, 17, 39)]


def test_many_spikes_do_not_hide_each_other():
    rng, values = np.random.default_rng(0), wells(rows=2000)
    rows = np.sort(rng.choice(np.arange(5, 1995, 4), 80, replace=False))
    values[rows, 0] += rng.uniform(20, 90, 80)
    assert [fault[1] for fault in faults(values)] == rows.tolist()


def test_neighbours_reveal_a_spike_that_the_sensor_alone_would_hide():
    rng = np.random.default_rng(0)
    values = rng.uniform(-1, 1, (800, 1)) + 0.02 * rng.standard_normal((800, 3))
    values[400, 0] += 4.5
    assert faults(values[:, 0]) == []
    assert faults(values) == [(0, 400, 400, "spike")]


@pytest.mark.parametrize("event", [np.ones(1), np.ones(20), np.ones(400), 0.8 ** np.arange(400)])
def test_an_event_that_the_neighbours_share_is_no_fault(event):
    values = wells()
    values[400 : 400 + len(event)] += np.outer(event, [9, 12, 7, 10, 8])
    assert faults(values) == []


def test_two_sensors_that_spike_at_once_are_outvoted():
    values = wells()
    values[400, :2] += 30
    assert faults(values) == [(0, 400, 400, "spike"), (1, 400, 400, "spike")]


def test_a_jump_at_a_switch_is_a_fault_only_if_switches_bring_none():
    valve, heater = np.arange(800) >= 400, np.arange(800) // 10 % 2
    y, kinds = wells()[:, 0] + 9 * valve, ["continuous", "state"]
    assert faults(np.column_stack([y, valve]), kinds) == []
    gate = np.repeat(np.arange(16) % 2, 50) + (abs(np.arange(800) - 425) < 10) * 3.0
    flow = wells()[:, 0] + 9 * gate
    assert faults(np.column_stack([flow, np.where(gate > 1, np.nan, gate)]), kinds) == []
    assert faults(np.column_stack([y, heater]), kinds) == [(0, 400, 400, "step")]


def test_a_weekly_flush_is_no_spike():
    values = wells(rows=2000, columns=1)
    values[50::168] += 9 + np.random.default_rng(0).random((12, 1))
    assert faults(values) == []


@ALONE_OR_NOT
@pytest.mark.parametrize(("end", "last"), [(330, 329), (None, 799)])
def test_a_frozen_run_starts_at_its_first_repeat(columns, end, last):
    values = wells(columns=columns).round(3)
    values[300:end, 0] = values[300, 0]
    values[310:314, 0] = np.nan
    assert faults(values) == [(0, 301, last, "frozen")]


def test_a_rising_sensor_that_sticks_is_frozen_and_one_that_reaches_its_limit_is_not():
    y = (wells()[:, 0] / 20 + np.arange(800) / 8).round(2)
    assert faults(np.minimum(y, y[700])) == [(0, 701, 799, "frozen")]
    assert faults(np.minimum(y, 90)) == []


def test_a_logger_that_freezes_every_channel_is_found():
    values = wells(columns=3)
    values[300:340] = values[300]
    assert faults(values) == [(j, 301, 339, "frozen") for j in range(3)]


RESTING = {
    "saturation": lambda y: np.minimum(y, np.quantile(y, 0.9)),
    "coarse": lambda y: y.round(),
    "turning points": lambda y: (3 * np.sin(np.arange(len(y)) / 90)).round(2),
    "held setpoint": lambda y: np.where(abs(np.arange(len(y)) - 400) < 30, y[370].round(), y),
    "carried forward": lambda y: np.repeat(y[::24], 24),
    "pump off once": lambda y: np.where(abs(np.arange(len(y)) - 400) < 12, 0, y),
    "nights": lambda y: (y * np.sin(np.arange(len(y)) * np.pi / 12)).clip(0),
}


@pytest.mark.parametrize("name", RESTING)
@pytest.mark.parametrize("seed", range(3))
def test_a_sensor_at_rest_is_not_frozen(name, seed):
    assert "frozen" not in [fault[3] for fault in faults(RESTING[name](wells(seed)[:, 0].round(2)))]


@pytest.mark.parametrize("kind", ["continuous", "intermittent"])
def test_a_pump_that_stops_and_dry_spells_are_no_fault(kind):
    pump = (75 + wells()[:, 0]) * (np.arange(800) % 211 < 170)
    assert faults(pump, kind) == []
    assert all(faults(rain(seed), kind) == [] for seed in range(20))


def test_a_dead_zero_is_found_where_close_neighbours_carry_on():
    values = wells()
    values[300:360, 0] = 0
    assert faults(values) == [(0, 300, 359, "frozen")]


@ALONE_OR_NOT
@pytest.mark.parametrize("code", [85, -127, -888.888, -777, -3048.0])
@pytest.mark.parametrize("span", [(0, 2), (300, 329), (200, 699), (780, 799)])
def test_a_run_of_a_far_value_is_found(columns, code, span):
    values = wells(columns=columns).round(2)
    values[span[0] : span[1] + 1, 0] = code
    assert faults(values) == [(0, *span, "far value")]


def test_two_codes_are_found_however_often_they_come():
    rng, y = np.random.default_rng(0), wells()[:, 0]
    broken = np.where(rng.random(800) < 0.3, rng.choice([85, -127], 800), y)
    rows = [row for _, start, end, _ in faults(broken) for row in range(start, end + 1)]
    assert rows == np.flatnonzero(broken != y).tolist()


@pytest.mark.parametrize(
    ("kind", "y"),
    [
        ("intermittent", rain()),
        ("counter", meter()),
        ("state", np.arange(800) // 50 % 2.0),
        ("angle", 40 * wells()[:, 0].cumsum() % 360),
        ("skewed", np.exp(wells()[:, 0] - 20)),
    ],
)
def test_a_negative_code_is_found_in_every_kind(kind, y):
    assert faults(y, kind) == []
    assert faults(np.where(abs(np.arange(800) - 105) <= 5, -99, y), kind) == [
        (0, 100, 110, "far value")
    ]


def test_a_record_is_a_reading_of_rain_but_not_of_sun():
    sun = (40 * wells()[:, 0] * np.sin(np.arange(800) * np.pi / 12)).clip(0)
    wet = rain()
    sun[102], wet[102] = 3 * sun.max(), 3 * wet.max()
    assert faults(wet, "intermittent") == []
    assert faults(sun, "intermittent") == [(0, 102, 102, "far value")]


def test_a_top_code_is_a_reading():
    visibility = 600 * np.exp(wander(np.random.default_rng(0), 800, 0.8))
    assert faults(np.where(visibility > 2000, 9999, visibility.round()), "skewed") == []


def test_unordered_rows_lose_only_impossible_codes():
    income = np.random.default_rng(0).lognormal(3, 0.3, 800)
    income[::50], income[7], income[300:320] = 99999, 1e7, 21
    assert faults(income, ordered=False) == []
    income[[3, 90, 91]] = -777
    assert faults(income, ordered=False) == [(0, 3, 3, "far value"), (0, 90, 91, "far value")]


@ALONE_OR_NOT
@pytest.mark.parametrize(("gap", "span"), [(0, (400, 400)), (20, (379, 420))])
def test_a_step_is_found_also_inside_a_gap(columns, gap, span):
    values = wells(columns=columns)
    values[400:, 0] -= 12
    values[400 - gap : 400 + gap, 0] = np.nan
    assert faults(values) == [(0, *span, "step")]


@ALONE_OR_NOT
@pytest.mark.parametrize("fading", [6, 60])
def test_a_rise_that_recedes_is_no_step(columns, fading):
    values = wells(columns=columns)
    values[400:, 0] += 12 * np.exp(-np.arange(400) / fading)
    assert faults(values) == []


def test_a_jump_that_is_soon_undone_is_a_burst():
    values = wells()
    values[300:320, 0] -= 5
    assert faults(values) == [(0, 300, 319, "burst")]


def test_two_wild_readings_are_a_spike_unless_a_gap_hides_more():
    values = wells()
    values[300:302, 0] += [8, 9]
    values[500:503, 0] += [8, np.nan, 9]
    assert faults(values) == [(0, 300, 301, "spike"), (0, 500, 502, "burst")]


def test_a_sensor_that_often_changes_level_has_no_steps():
    rng, values = np.random.default_rng(0), wells(rows=3000, columns=1)
    values[:, 0] += 30 * (
        np.repeat(np.arange(40), 15 + rng.multinomial(2400, rng.dirichlet([1] * 40))) % 2
    )
    assert faults(values) == []


@pytest.mark.parametrize("seed", range(10))
def test_notches_setpoints_speeds_and_a_long_tail_are_no_faults(seed):
    rng = np.random.default_rng(seed)
    assert faults((2 * wander(rng, 1500, 0.995)).round()) == []
    assert faults(np.repeat(rng.integers(30, 90, 15) / 2, 100)) == []
    speeds = np.repeat([50, 95, 50, 95, 50], rng.integers(60, 400, 5))
    assert faults(speeds + rng.standard_normal(len(speeds))) == []
    assert faults(np.exp(wander(rng, 1500, 0.8)), "skewed") == []


@pytest.mark.parametrize("kind", ["skewed", "continuous"])
@pytest.mark.parametrize("recession", [0.5, 0.7, 0.9])
def test_storms_in_a_lone_river_are_no_faults_but_a_new_datum_is(kind, recession):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        storms = rng.lognormal(3, 1, 1000) * (rng.random(1000) < 0.04)
        flow = lfilter([1], [1, -recession], storms) + np.exp(0.4 * wander(rng, 1000, 0.99))
        # A small storm on the recession of a large one leaves no trail.
        assert [fault[3] for fault in faults(flow, kind)] in ([], ["spike"])
        flow[500:] += 2000
        assert [f for f in faults(flow, kind) if f[3] != "spike"] == [(0, 500, 500, "step")]


def test_a_downpour_in_a_short_record_is_a_reading():
    for seed in range(200):
        assert faults(rain(seed, 150), "intermittent") == []


def test_a_counter_has_resets_dropouts_and_spikes():
    y = meter()
    y[600:] -= y[600]
    y[100], y[200:204], y[300:302], y[595:605] = 9e4, 0, 99999, np.nan
    expected = [(100, 100, "spike"), (200, 203, "far value"), (300, 301, "far value")]
    assert [fault[1:] for fault in faults(y, "counter")] == [*expected, (594, 605, "reset")]


def test_a_daily_total_is_listed_only_where_a_gap_hides_its_reset():
    y = np.random.default_rng(0).uniform(1, 2, (30, 24)).cumsum(axis=1).ravel()
    y[238:243] = np.nan
    assert faults(y, "counter") == [(0, 237, 243, "reset")]


@pytest.mark.parametrize("columns", [3, 8])
@pytest.mark.parametrize("seed", range(4))
def test_drift_is_laid_at_the_sensor_that_drifts(columns, seed):
    values = wells(seed, columns=columns)
    values[450:, 1] += np.linspace(0, 4, 350)
    ((column, start, end, name),) = faults(values)
    assert (column, end, name) == (1, 799, "drift")
    assert abs(start - 450) < 50


CHANGED = {
    "gain": lambda y: y[600] + 2.5 * (y[600:] - y[600]),
    "lost gain": lambda y: y[600] + 0.4 * (y[600:] - y[600]),
    "sign": lambda y: 2 * y[600] - y[600:],
    "delay": lambda y: y[592:-8] + y[600] - y[592],
}


@pytest.mark.parametrize("change", CHANGED)
@pytest.mark.parametrize("seed", range(3))
def test_a_changed_gain_sign_or_delay_is_laid_at_its_sensor(change, seed):
    values = wells(seed, 1000)
    values[600:, 1] = CHANGED[change](values[:, 1])
    ((column, start, end, _),) = (f for f in faults(values) if f[3] == "changed response")
    assert (column, end) == (1, 999)
    assert abs(start - 600) < 70


@pytest.mark.parametrize("factor", [2.5, 0.01])
def test_a_stormy_or_calm_season_that_all_share_is_no_changed_response(factor):
    values = wells(rows=1000)
    values[600:] = values[600] + factor * (values[600:] - values[600])
    assert faults(values + np.random.default_rng(1).normal(0, 0.03, values.shape)) == []


def test_a_trend_that_all_share_or_that_has_no_neighbour_is_no_drift():
    values = wells()
    values[450:] += np.linspace(0, 6, 350)[:, None]
    assert faults(values) == faults(values[:, 0]) == []


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1, 1e9), (-1e-3, 10.85), (1e30, 0)])
def test_faults_do_not_depend_on_the_unit(scale, offset):
    values = wells()
    values[100, 0], values[300:330, 1], values[500:520, 3] = 30, values[300, 1], 85
    values[600:, 2] += 5
    assert faults(values * scale + offset) == faults(values)
    assert [fault[3] for fault in faults(values)] == ["spike", "frozen", "step", "far value"]


def test_vouched_periods_are_left_out():
    values = wells()
    values[100, 0], values[500:520, 1] = 30, 85
    values[600:, 2] += 5
    left = faults(values, vouched=[(0, 90, 110), (1, 500, 509), (2, 600, 600), (3, 0, 799)])
    assert left == [(1, 510, 519, "far value")]


@ALONE_OR_NOT
@pytest.mark.parametrize("decimals", [2, 12])
def test_a_stretch_that_was_joined_by_a_line_is_found(columns, decimals):
    values = wells(columns=columns)
    values[300:360, 0] = np.linspace(values[300, 0], values[359, 0], 60)
    ((column, start, end, name),) = faults(values.round(decimals))
    assert (column, name) == (0, "straight line")
    assert abs(start - 301) + abs(end - 358) <= 2


@ALONE_OR_NOT
def test_far_readings_need_not_repeat(columns):
    values = wells(columns=columns)
    values[100:160, 0] += 6553.6
    assert faults(values) == [(0, 100, 159, "far value")]


@pytest.mark.parametrize(("factor", "name"), [(1, "burst"), (-1, "far value")])
def test_an_offset_is_followed_only_if_it_keeps_the_signal(factor, name):
    values = wells()
    values[300:360, 0] = values[300, 0] + 25 + factor * (values[300:360, 0] - values[300, 0])
    assert faults(values) == [(0, 300, 359, name)]


def test_noise_is_a_fault_unless_the_neighbours_share_it():
    values, noise = wells(), np.random.default_rng(1).normal(0, 2, (60, 1))
    values[300:360, :1] += noise
    ((column, start, end, name),) = faults(values)
    assert (column, name) == (0, "noisy")
    assert 295 < start <= 300 < 359 <= end < 364
    values[300:360, 1:] += noise
    assert faults(values) == []


@ALONE_OR_NOT
def test_a_spell_of_false_echoes_is_listed(columns):
    rng, values = np.random.default_rng(0), wells(rows=1500, columns=columns)
    is_echo = np.pad((rng.random(75) < 0.45).repeat(2), (300, 1050))
    values[:, 0] += is_echo * rng.choice([30, 33], 1500)
    listed = [range(start, end + 1) for _, start, end, _ in faults(values)]
    assert np.isin(np.flatnonzero(is_echo), np.concatenate(listed)).all()


def test_a_turbulent_flood_far_above_the_record_is_no_noise():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        logs = 0.3 * wander(rng, 1000) + np.pad(4 * np.hanning(60), (600, 340))
        flow = np.exp(logs + rng.normal(0, 0.15, 1000))
        assert "noisy" not in [fault[3] for fault in faults(flow, "skewed")]


def test_repeated_zeros_are_a_fault_where_the_neighbours_carry_on():
    values = wells()
    for start in (100, 300, 500):
        values[start : start + 40, 0] = 0
    assert faults(values) == [(0, start, start + 39, "frozen") for start in (100, 300, 500)]
    assert faults(values[:, 0]) == []


def test_a_gauge_that_stays_dry_while_others_fill_is_frozen():
    gauges = rain()[:, None] * np.random.default_rng(0).lognormal(0, 0.2, (800, 3))
    assert faults(gauges, "intermittent") == []
    gauges[300:420, 0] = 0
    ((column, start, end, name),) = faults(gauges, "intermittent")
    assert (column, name) == (0, "frozen")
    assert start <= 300 < 419 <= end


def test_a_small_new_zero_after_an_outage_is_a_step():
    values = wells()
    values[500:, 0] += 1.5
    values[470:500, 0] = np.nan
    assert faults(values) == [(0, 469, 500, "step")]


def test_a_drift_at_the_end_of_the_record_is_found():
    values = wells(rows=2000)
    values[-120:, 0] += np.linspace(0, 2, 120)
    assert [(fault[0], *fault[2:]) for fault in faults(values)] == [(0, 1999, "drift")]


def test_zeros_are_found_in_a_coarse_sensor_that_often_rests():
    values = 20 + (wells() - 20).cumsum(axis=0) / 300
    values[:, 0] = values[:, 0].round(2)
    values[300:330, 0] = 0
    assert (0, 300, 329, "frozen") in faults(values)
