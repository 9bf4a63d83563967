"""The kernels of the search for faults, against NumPy."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastimpute.faults.detector import learn_detector
from fastimpute.faults.search import Search
from fastimpute.kernels import faults, live_faults
from tests.faults.tables import readings, wells


@pytest.fixture(params=range(3))
def search(request):
    """A table with gaps, short enough that every change is sampled."""
    values = wells(request.param, 250, 6)
    values[np.random.default_rng(0).random(values.shape) < 0.02] = np.nan
    search = Search(readings(values))
    search.learn_neighbours()
    return search


def unexplained(search, j, a, b):
    """The change between two successive rows, less what the neighbours say of it."""
    x = search.Y[search.usual.neighbours[j], b] - search.Y[search.usual.neighbours[j], a]
    slopes = search.usual.slopes[j, 0, ~np.isnan(x) @ 2 ** np.arange(4)]
    return search.Y[j, b] - search.Y[j, a] - np.nan_to_num(x) @ slopes[:4]


def test_a_range_leaves_out_what_a_wide_gap_parts_from_it():
    y = wells()[:, 0]
    broken = np.concatenate([y, y[:90] + 900, [-127, 40]])
    assert Search(readings(broken)).usual.range.tolist() == [[y.min(), y.max()]]


def test_a_usual_change_is_a_quartile(search):
    for j, (a, lag) in itertools.product(range(6), enumerate((1, 4))):
        y = search.readings(j)[1]
        quartile = np.quantile(np.abs(y[lag:] - y[:-lag]), 0.75)
        assert search.usual.change[j, a] == pytest.approx(quartile / 1.15 * 1.02, rel=0.03)


@pytest.mark.parametrize("read", [1, 6, 15])
def test_slopes_predict_nearly_as_least_squares_does(search, read):
    used = [n for n in range(4) if read >> n & 1]
    changes = np.diff(search.Y[[0, *search.usual.neighbours[0, used]]])
    d, *x = changes[:, ~np.isnan(changes).any(axis=0)]
    least = np.sqrt(np.linalg.lstsq(np.transpose(x), d)[1] / len(d))
    slopes = search.usual.slopes[0, 0, read]
    assert (d - slopes[used] @ x).std() < 1.15 * least
    assert not np.delete(slopes[:4], used).any()


def test_what_is_left_of_each_change_with_and_without_a_neighbour(search):
    rows, out = np.arange(250), np.empty((2, 249))
    for without in (-1, 2):
        faults.unexplained(search.Y, search.at, search.usual, 0, rows, without, out)
        if without >= 0:
            search.Y[search.usual.neighbours[0, without]] = np.nan
        assert_allclose(out[0], [unexplained(search, 0, a, a + 1) for a in range(249)], atol=1e-12)


def test_a_jump_has_the_size_that_the_neighbours_leave(search):
    spike, step = (
        next(i for i in range(k, 250) if np.isfinite(search.Y[:, i - 3 : i + 3]).all())
        for k in (60, 160)
    )
    search.Y[0, spike] += 9
    search.Y[1, step:] -= 9
    found = search.run(faults.find_jumps, np.arange(6))
    assert found[:, :4].tolist() == [[0, 0, spike - 1, spike], [1, 1, step - 1, step]]
    bend = (unexplained(search, 0, spike - 1, spike) - unexplained(search, 0, spike, spike + 1)) / 2
    assert found[0, 4] == pytest.approx(bend)
    assert found[1, 4] == pytest.approx(unexplained(search, 1, step - 1, step), abs=0.15)


@pytest.mark.parametrize("memory", [1, 0.9])
def test_weighing_tells_a_step_from_a_recession_and_leaves_the_table(search, memory):
    before, row = search.readings(0)[0][100:102]
    search.Y[0, row:] += 9 * memory ** np.arange(250.0 - row)
    Y, steps, fades = search.Y.copy(), np.array([[0, 1, before, row, 7.0, 9]]), np.zeros(1, bool)
    faults.weigh_steps(search.Y, search.at, search.usual, steps, fades)
    assert_allclose(search.Y, Y)
    assert fades[0] == (memory < 1)
    assert steps[0, 4] == pytest.approx(9, abs=0.3)


def test_still_stretches_are_the_long_runs_of_a_zero_first_or_second_difference(search):
    y = np.nan_to_num(search.Y[0], copy=False, nan=20.5)
    y[20:26], y[50:54], y[230:] = y[20], y[50], y[230]
    y[100:130] = np.linspace(y[100], y[129], 30)
    found = search.run(faults.find_still, np.arange(1))
    equal = [list(run) for _, run in itertools.groupby(range(250), y.__getitem__)]
    long = [[run[0], run[-1]] for run in equal if len(run) >= search.usual.frozen[0]]
    assert found[found[:, 1] == faults.EQUAL, 2:4].tolist() == long
    assert found[found[:, 1] == faults.LINE, 2:4].tolist() == [[100, 129]]


def test_a_rough_stretch_is_where_the_readings_zigzag(search):
    assert not len(search.run(faults.find_rough, np.arange(6)))
    rows = search.readings(2)[0][100:130]
    search.Y[2, rows] += 5 * (-1.0) ** np.arange(30)
    ((column, first, last),) = search.run(faults.find_rough, np.arange(6))[:, :3]
    assert column == 2
    assert 0 <= rows[0] - first <= 5 >= last - rows[-1] >= 0


def test_block_means(search):
    faults.block_means(search.Y, means := np.empty((6, 10)))
    assert_allclose(means, np.nanmean(search.Y.reshape(6, 10, 25), axis=2))


def test_rows_are_suspect_if_a_search_finds_a_jump_in_them():
    values = wells()
    detector = learn_detector(readings(values[:700]))[0]

    def is_suspect(rows):
        state, at = detector.state.copy(), 700.0 + np.arange(len(rows))
        return live_faults.has_suspects(detector.usual, detector._rules, state, rows.copy(), at)

    assert not is_suspect(values[700:705])
    for size in (0.7, 3, -50):
        values[702, 0] = wells()[702, 0] + size
        assert is_suspect(values[700:705])
        assert (0, 2, 2) in [f[:3] for f in detector.find(readings(values[700:], start=700)).faults]
