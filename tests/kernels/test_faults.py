import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastimpute.faults.detector import learn_detector
from fastimpute.faults.sensor import Sensor
from fastimpute.kernels import faults, live_faults
from tests.faults.tables import readings, wells
from tests.reference import faults as twin


@pytest.fixture(params=range(4))
def sensor(request):
    """A gappy column on an uneven axis, with spikes and jumps on both sides of its thresholds."""
    rng = np.random.default_rng(request.param)
    values = wells(request.param, 500, 1 + request.param)
    table = readings(values)
    table.axis.at[:] = rng.choice([1, 1, 1, 1, 1.5, 6], 500).cumsum()
    usual = learn_detector(table)[0].usual
    for _ in range(16):
        struck = rng.normal(0, 2) * (rng.random(values.shape[1]) < 0.6)
        values[rng.integers(500)] += struck
        values[rng.integers(500) :] += struck[::-1] * (rng.random() < 0.5)
    values[[0, -1], 0] += 9
    values[rng.random(values.shape) < 0.05] = values[200:280, 2:] = np.nan
    return Sensor.of(table, usual, 0)


@pytest.mark.parametrize("name", ["spikes", "jumps"])
def test_departures_match_their_twins(sensor, name):
    expected = getattr(twin, name)(sensor.table.values, sensor.table.axis.at, sensor.usual, 0)
    assert sensor.search(getattr(faults, f"find_{name}")) == expected != []


def test_contrasts_match_their_twins(sensor):
    y, t, column = sensor.y, sensor.t, sensor.table.values[:, 0]
    assert_array_equal(y, column[~np.isnan(column)])
    near, far = np.zeros((5, len(y)), np.float32), np.zeros((3, len(y)), np.float32)
    faults.sample_contrasts(y, t, 2.0, near, far)
    inner = range(4, len(y) - 3)
    expected = [[twin.bend(y, t, k), twin.jump(y, t, k), twin.shift(y, k)] for k in inner]
    assert_allclose(2 * near[1:4, 3:-4].T, np.abs(expected), rtol=1e-5)
    assert_allclose(near[4, :-1], np.diff(t))
    for lag, sizes in zip(twin.LAGS, [near[0], *far], strict=True):
        assert_allclose(2 * sizes[:-lag], np.abs(y[lag:] - y[:-lag]), rtol=1e-5)
    faults.sample_changes(y, sensor.rows, 500, changes := np.zeros((2, 100)))
    assert_allclose(changes, twin.changes_at(column, range(0, 500, 5)))
    faults.block_means(y, sensor.rows, 500 / 64, means := np.empty(64))
    assert_allclose(means, twin.block_means(column, 64))


@pytest.mark.parametrize("seed", range(3))
def test_runs_match_their_twins(seed):
    rng = np.random.default_rng(seed)
    y = np.repeat(rng.integers(9, size=900), rng.choice([1] * 40 + [2, 9, 25], 900)).astype(float)
    found, every = np.empty((len(y), 2), np.int64), twin.runs(y)
    expected = [[a, b] for a, b in every if b - a >= 5 or y[a] in (0, 8)]
    found = found[: faults.find_runs(y, 6.0, 0.5, 7.5, found)]
    assert found.tolist() == expected
    abrupt = [run for run in expected if twin.is_abrupt(y, *run)]
    assert found[: faults.keep_abrupt(y, found)].tolist() == abrupt != []


def test_relations_match_numpy():
    rng = np.random.default_rng(0)
    z = 0.1 + 0.3 * (rng.standard_normal((1, 2, 200)) + rng.standard_normal((3, 2, 200)))
    z[rng.random(z.shape) < 0.1] = np.nan
    neighbours, found = np.array([[1, 2], [0, 2], [0, 1]]), np.zeros((2, 3, 2, 2))
    faults.relate(z, neighbours, *found)
    for j, n, lag in np.ndindex(3, 2, 2):
        expected = twin.relation(z[j, lag], z[neighbours[j, n], lag], centred=lag == 0)
        assert_allclose(found[:, j, n, lag], expected)


def test_ramps_match_least_squares():
    rng = np.random.default_rng(0)
    means = 100 + rng.standard_normal((4, 40))
    shapes = np.clip((np.arange(40.0) - np.arange(5, 35, 3)[:, None]) / 8, 0, 1)
    means[0] += 2 * means[1] + 6 * shapes[4]
    means[[0, 1, 3], [3, 17, 30]] = np.nan
    inputs, out = np.array([[1, -1, 3], [0, 1, 3]]), np.zeros((4, 2))
    faults.fit_ramps(means, np.array([0, 2]), inputs, shapes, np.empty((5, 40)), out)
    assert_allclose(out[:3, 0], twin.best_ramp(means[0], means[[1, 3]], shapes))
    assert_allclose(out[:3, 1], twin.best_ramp(means[2], means[[0, 1, 3]], shapes))


@pytest.mark.parametrize("seed", range(3))
def test_a_watched_row_matches_its_twin(seed):
    rng, values = np.random.default_rng(seed), wells(seed)
    detector, later = learn_detector(readings(values[:500]))[0], values[500:]
    for _ in range(20):
        start, struck = rng.integers(300), rng.normal(0, 4) * (rng.random(5) < 0.3)
        later[start : start + rng.choice([1, 12, 300])] += struck
    later[rng.random(later.shape) < 0.1] = np.nan
    at, watch = np.arange(500.0, 800), detector.watch()
    expected = twin.watched(later, at, detector.usual, values[499], np.full(5, 499.0))
    for row, t in zip(later, at, strict=True):
        watch.step(row, t)
    assert_allclose(later, expected)
    assert watch.shift.any()


def test_each_rule_makes_a_column_suspect():
    rows = np.array(
        [[5.1, 7, 5, 4.9, 5, -1], [5.2, 7.1, np.nan, 4.9, 5, -1.1], [5, 7, 5.1, 5, 5, -1]]
    )
    rules = np.tile([[1.0], [-np.inf], [np.inf], [np.inf]], 6)
    rules[live_faults.FALL, 3], rules[:2, 5] = 0.05, (np.inf, 0)
    state, found = np.zeros((live_faults.STATE_ROWS, 6)), np.empty(6, np.int64)
    state[[live_faults.LAST, live_faults.RAW]], state[live_faults.RUN] = 5, 1
    count = live_faults.find_suspects(rows, rules, np.full(6, 4.0), state, found)
    assert found[:count].tolist() == [1, 3, 4, 5]
