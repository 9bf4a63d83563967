import threading
import time

import pytest

from fastimpute.kernels.threads import ThreadPool, run_tasks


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
