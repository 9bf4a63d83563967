import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import scipy.linalg  # noqa: F401
from threadpoolctl import OpenBLASController, threadpool_info, threadpool_limits

from fastimpute.kernels.threads import (
    ThreadLimits,
    ThreadPool,
    one_blas_thread,
    run_jobs,
    run_tasks,
)


def test_rounds_run_side_by_side_in_order_and_leave_no_thread():
    before, both = threading.active_count(), threading.Barrier(2, timeout=120)
    with ThreadPool(2) as pool:
        for _ in range(3):
            assert pool.run(lambda k: (both.wait(), k)[1], range(6)) == list(range(6))
    assert threading.active_count() == before


@pytest.mark.parametrize("in_caller", [True, False])
def test_an_error_on_any_thread_ends_the_round(in_caller):
    done, caller = [], threading.current_thread()

    def task(k):
        if (threading.current_thread() is caller) == in_caller:
            raise KeyboardInterrupt
        time.sleep(0.01)
        done.append(k)

    with pytest.raises(KeyboardInterrupt), ThreadPool(2) as pool:
        pool.run(task, range(1000))
    assert len(done) < 500


def test_the_error_of_the_earliest_item_is_raised_whichever_fails_first():
    second_started = threading.Event()

    def task(k):
        if k == 0:
            second_started.wait(120)
            time.sleep(0.01)
        second_started.set()
        raise ValueError(f"item {k}")

    for _ in range(5):
        second_started.clear()
        with pytest.raises(ValueError, match="item 0"):
            run_tasks(task, range(2), n_jobs=2)


def test_a_thread_whose_job_is_done_takes_on_the_tasks_of_another():
    before, both = threading.active_count(), threading.Barrier(2, timeout=120)

    def long_job():
        return run_tasks(lambda k: (both.wait(), threading.get_ident())[1], range(4))

    short, threads = run_jobs([lambda: "done", long_job], n_jobs=2)
    assert (short, len(set(threads))) == ("done", 2)
    assert threading.active_count() == before


def test_an_error_in_one_job_stops_the_next_round_of_another():
    rounds = []

    def long_job():
        for _ in range(2000):
            rounds.append(run_tasks(time.sleep, [0.005] * 2))

    with pytest.raises(ZeroDivisionError):
        run_jobs([lambda: 1 / 0, long_job], n_jobs=2)
    assert len(rounds) < 1000


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def host_with_three_blas_threads():
    with threadpool_limits(3, user_api="blas"):
        OpenBLASController.clear_controlling_thread()  # as in a host that never set a limit
        yield


@pytest.mark.usefixtures("host_with_three_blas_threads")
@pytest.mark.parametrize("leaving", [(0, 1), (1, 0)])
def test_overlapping_calls_hold_blas_to_one_thread_and_give_it_back(leaving):
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        calls = [(one, ThreadLimits(None)), (other, ThreadLimits(2))]
        for thread, limits in calls:
            thread.submit(limits.__enter__).result()
        for thread, limits in (calls[k] for k in leaving):
            assert thread.submit(blas_threads).result() == {1}
            thread.submit(limits.__exit__).result()
        assert blas_threads() == {3}
        with threadpool_limits(2, user_api="blas"):  # the host can still set its own
            assert blas_threads() == {2}


@pytest.mark.usefixtures("host_with_three_blas_threads")
def test_many_calls_from_a_pool_leave_blas_as_it_was():
    def call(_):
        with ThreadLimits(None):
            time.sleep(0.0002)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, range(400)))
        assert blas_threads() == {3}


def test_a_blas_with_a_limit_for_each_thread_is_held_in_our_threads_too(monkeypatch):
    local, both = threading.local(), threading.Barrier(2, timeout=120)
    library = SimpleNamespace(
        get_num_threads=lambda: getattr(local, "count", 4),
        set_num_threads=lambda count: setattr(local, "count", count),
    )
    monkeypatch.setitem(vars(one_blas_thread), "_libraries", ([], [library]))
    with ThreadLimits(2):
        assert run_tasks(lambda _: (both.wait(), library.get_num_threads())[1], "ab") == [1, 1]
    assert library.get_num_threads() == 4
