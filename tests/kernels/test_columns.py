import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastimpute.kernels import columns, threads


@pytest.fixture(params=[(1, 3), (40, 5), (700, 2), (250_000, 5)])
def frame(request):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(1e6 + rng.standard_normal(request.param))
    return frame.mask(rng.random(frame.shape) < 0.3).assign(empty=np.nan)


def test_the_summary_matches_pandas_on_any_number_of_threads(frame):
    summary = columns.summarise(frame.to_numpy())
    expected = frame.count(), frame.min(), frame.max(), frame.mean(), frame.std(ddof=0)
    assert_allclose(summary[:5], expected, rtol=1e-7)
    last = [frame[name].last_valid_index() for name in frame]
    assert summary.last.tolist() == [-1 if row is None else row for row in last]
    with threads.serial():
        assert_array_equal(columns.summarise(frame.to_numpy()), summary)


def test_gap_cells_and_their_ends_match_pandas(frame):
    X, rows = frame.to_numpy(), frame.mul(0).add(frame.index, axis=0)
    assert_array_equal(columns.gap_cells(X), np.nonzero(np.isnan(X)))
    ends = [filled.fillna(-1).to_numpy()[np.isnan(X)] for filled in (rows.ffill(), rows.bfill())]
    assert_array_equal(columns.gap_ends(*columns.gap_cells(X), X.shape), ends)
    assert_array_equal(columns.copy_of(X), X)


def test_semivariance_matches_pandas(frame):
    expected = [(frame.diff(lag) ** 2).mean() / 2 for lag in (1, 4)]
    assert_allclose(columns.semivariance(frame.to_numpy(), np.array([1, 4]), 10**6), expected)


def test_thread_counts_follow_caps_defaults_and_nesting(monkeypatch):
    pytest.importorskip("distributed")  # importing Dask must not lift a cap that the user sets
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)  # left by any earlier cluster
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (threads.thread_count(), threads.thread_count(3)) == (1, 3)
    with threads.ThreadLimits(5):
        assert threads.thread_count() == 5
    assert threads.run_tasks(lambda _: threads.thread_count(4), range(4), 2) == [1] * 4
    with pytest.raises(ValueError, match="n_jobs"):
        threads.thread_count(0)


def test_tasks_keep_their_order_and_leave_no_thread_behind():
    before = threading.active_count()
    assert threads.run_tasks(lambda k: k * k, range(50), 4) == [k * k for k in range(50)]
    with pytest.raises(ZeroDivisionError):
        threads.run_tasks(lambda k: 1 / k, range(50), 4)
    assert threading.active_count() == before


@pytest.mark.parametrize("seed", range(3))
def test_lines_across_gaps_are_numpy_s(seed):
    rng = np.random.default_rng(seed)
    X = np.where(rng.random((40, 4)) < [0.1, 0.6, 0.9, 1], np.nan, rng.normal(size=(40, 4)))
    X[20, :3] = 1.0
    at = rng.random(40).cumsum()
    cells = columns.gap_cells(X)
    columns.draw_lines(
        X, at, *cells, *columns.gap_ends(*cells, X.shape), out := np.empty(len(cells[0]))
    )
    lines = [np.interp(at, at[y == y], y[y == y]) for y in X.T[:3]]
    assert_allclose(out, np.column_stack([*lines, X[:, 3]])[cells])
