"""Levelling and restoring, later rows, and streams."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from fastimpute.faults.detector import learn_detector
from fastimpute.tables.axis import row_axis
from tests.faults.tables import listed, readings, wells


def levelled(findings, values):
    findings.level(values := values.copy())
    return values


def restored(findings, column):
    rows = np.arange(len(findings.at))
    return findings.restore(rows, np.full(len(rows), column), np.zeros(len(rows)))


def test_levelling_takes_out_steps_and_bursts_and_restoring_puts_them_back():
    truth = wells()
    values = truth.copy()
    values[:400, 0] -= 9
    values[600:620, 0] += 6
    values.flags.writeable = False
    findings = learn_detector(readings(values))[1]
    level = levelled(findings, values)
    assert np.abs(level - truth).max() < 0.4
    assert_array_equal(level[620:], truth[620:])
    assert_allclose(level[:, 0] + restored(findings, 0)[0], values[:, 0])


def test_bounds_inside_a_gap_with_a_step_reach_both_levels():
    values = wells()
    values[400:, 0] += 10
    values[390:410, 0] = np.nan
    shift, variance = restored(learn_detector(readings(values))[1], 0)
    assert np.flatnonzero(variance).tolist() == list(range(390, 410))
    reach = 1.96 * np.sqrt(variance[390:410])
    assert (shift[390:410] - reach < -10).all()
    assert (shift[390:410] + reach > 0).all()


@pytest.mark.parametrize("end", [720, None])
def test_a_neighbour_that_was_down_may_have_shared_a_jump(end):
    values = wells(columns=2)
    values[700:end, 0] += 10
    values[650:, 1] = np.nan
    shift, variance = restored(learn_detector(readings(values))[1], 1)
    assert not shift.any()
    assert np.flatnonzero(variance).tolist() == list(range(700, end or 800))
    assert 1.96 * np.sqrt(variance[700]) > 10 * values[:650, 1].std() / values[:650, 0].std()


@pytest.mark.parametrize("real", [False, True])
def test_a_neighbour_that_comes_back_tells_whether_a_step_was_real(real):
    values = wells(columns=2)
    values[400:, : 1 + real] += 10
    values[300:520, 1] = np.nan
    findings = learn_detector(readings(values))[1]
    assert [fault for fault in listed(findings) if fault[0] == 0] == [(0, 400, 400, "step")] * (
        not real
    )
    assert not findings.doubts


def test_distant_neighbours_cannot_deny_what_an_unread_twin_may_have_shared():
    values = wells()
    values[:, 1] = values[:, 0] + 0.003 * np.random.default_rng(0).standard_normal(800)
    values[300:325, 0] += 5
    values[290:340, 1] = np.nan
    variance = restored(learn_detector(readings(values))[1], 1)[1]
    assert (1.96 * np.sqrt(variance[300:325]) > 5).all()


def test_the_table_of_the_fit_and_any_part_of_it_are_levelled_alike():
    values = wells()
    values[400:, 0] += 9
    detector, findings = learn_detector(readings(values))
    assert detector.find(readings(values))[1:] == findings[1:]
    for start, stop in ((0, 50), (398, 402), (300, 500), (700, 701)):
        part = detector.find(readings(values[start:stop], start=start))
        assert_allclose(levelled(part, values[start:stop]), levelled(findings, values)[start:stop])
    assert not detector.find(readings(wells(1))).steps


@pytest.mark.parametrize("shifted", [slice(None, 150), slice(150, None)])
def test_undated_rows_are_levelled_to_the_side_that_the_fit_knows(shifted):
    def undated(values):
        return readings(values)._replace(axis=row_axis(len(values)))

    truth = wells()
    later = truth[500:].copy()
    later[shifted, 0] += 15
    findings = learn_detector(undated(truth[:500]))[0].find(undated(later))
    assert np.abs(levelled(findings, later) - truth[500:]).max() < 0.3


def test_later_rows_are_judged_by_the_end_of_the_fit():
    values = wells()
    values[497:, 2] = values[497, 2]
    detector, later = learn_detector(readings(values[:500]))[0], values[500:]
    assert listed(detector.find(readings(later[:1], start=500))) == []
    later[0, 0] += 20
    assert listed(detector.find(readings(later[:1], start=500))) == [(0, 0, 0, "spike")]
    later[:, 1] -= 7
    findings = detector.find(readings(later[:30], start=500))
    assert listed(findings) == [(0, 0, 0, "spike"), (1, 0, 0, "step"), (2, 0, 29, "frozen")]
    assert np.abs(levelled(findings, later[:30]) - wells()[500:530])[:, 1].max() < 0.3


def test_later_rows_may_leave_the_range_of_the_fit():
    values = (wells(columns=1) + np.arange(800)[:, None] / 20).round(1)
    detector = learn_detector(readings(values[:200]))[0]
    assert listed(detector.find(readings(values[200:], start=200))) == []
    watch = detector.watch()
    assert not any(watch.step(row, 200.0 + i) for i, row in enumerate(values[200:]))


def streamed(values, kind="continuous"):
    """Each run of one fault that a stream names after row 500, and the watch."""
    watch, seen = learn_detector(readings(values[:500], kind))[0].watch(), {}
    for i, row in enumerate(values[500:].copy()):
        for j, name in watch.faults.items() if watch.step(row, 500.0 + i) else ():
            start = seen.pop((j, name, i - 1), i)
            seen[j, name, i] = start
            assert np.isnan(row[j]) == (name not in ("step", "reset"))
    return sorted((j, start, end, name) for (j, name, end), start in seen.items()), watch


def test_a_stream_names_each_fault_once_it_can():
    values = wells()
    values[550, 0] += 9
    values[600:, 1] += 9
    values[620:780, 2], values[650:690, 3] = 85, values[650, 3]
    found, watch = streamed(values)
    assert found == [
        (0, 50, 50, "spike"),
        (1, 100, 100, "spike"),
        (1, 101, 101, "step"),
        (2, 120, 120, "spike"),
        (2, 121, 279, "far value"),
        (3, 155, 189, "frozen"),
    ]
    assert_allclose(watch.shift, [0, 9, 0, 0, 0], atol=0.5)


def test_a_stream_leaves_a_shared_event_and_a_pump_alone():
    values = wells()
    values[550:570, 0] = 0
    values[600:] += 9
    assert streamed(values)[0] == []


def test_a_stream_takes_storms_like_those_of_the_fit_as_they_come():
    rng = np.random.default_rng(0)
    flow = lfilter([1], [1, -0.7], rng.uniform(10, 40, 800) * (rng.random(800) < 0.02))
    flow += wells()[:, 0]
    flow[700] += 500
    assert streamed(flow[:, None], "skewed")[0] == [(0, 200, 200, "spike")]


def test_a_stream_lists_a_reset_and_a_code_among_rain():
    rain = np.random.default_rng(0).gamma(1, 5, 800) * (np.arange(800) % 7 < 2)
    values = np.column_stack([rain, rain.cumsum()])
    values[600:603, 0], values[700:, 1] = -99, values[700:, 1] - values[700, 1]
    found = streamed(values, ["intermittent", "counter"])[0]
    assert found == [(0, 100, 102, "far value"), (1, 200, 200, "reset")]


def test_a_stream_widens_the_bounds_of_a_neighbour_until_it_is_back():
    values = wells(columns=2)
    values[700:, 0] += 10
    values[650:, 1] = np.nan
    watch = streamed(values)[1]
    assert watch.variance[1] > 10
    watch.step(values[649].copy() + np.array([10, 0]), 800.0)
    assert not watch.variance.any()
