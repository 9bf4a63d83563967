"""Real worker processes, and a real scheduler that these tests start on 127.0.0.1."""

import itertools
import os
import socket
import sys
import types

import distributed
import pandas as pd
import pytest

from fastimpute import compare, samples
from fastimpute.experiments import parallel
from fastimpute.experiments.parallel import open_workers

FIBRE = samples.fibre(steps=2)


def start_cluster(workers, processes=True):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=processes,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "allowed_failures": 1},
        silence_logs=50,
    )


@pytest.fixture(scope="module")
def address():
    with start_cluster(2) as cluster:
        yield cluster.scheduler_address


def test_a_dead_local_worker_is_an_error_with_advice():
    with open_workers(2) as workers, pytest.raises(OSError, match="fewer jobs"):
        list(workers.map(os._exit, [(1,), (1,)]))


def test_a_shared_value_leaves_this_process_once(address):
    sent = []

    class Table:
        def __reduce__(self):
            sent.append(1)
            return bytes, (100_000,)

    with open_workers(scheduler=address) as workers:
        table = workers.share(Table())
        calls = ((table, k) for k in range(12))
        outcomes = list(workers.map(lambda table, k: (len(table) + k, os.getpid()), calls))
    assert sorted(size for size, _ in outcomes) == list(range(100_000, 100_012))
    assert os.getpid() not in {pid for _, pid in outcomes}
    assert len(sent) == 1


def test_a_method_that_the_workers_cannot_import_is_named(address, monkeypatch):
    module = types.ModuleType("only_here")
    exec("def fill(table): return table", vars(module))
    monkeypatch.setitem(sys.modules, "only_here", module)
    with pytest.raises(OSError, match=r"cannot load.*only_here"):
        compare(FIBRE, [module.fill], runs=2, scheduler=address)


def test_workers_with_other_code_are_refused(address, monkeypatch):
    monkeypatch.setattr(parallel, "code_version", lambda: "another release")
    with pytest.raises(OSError, match="Install the same versions"):
        compare(FIBRE, "linear", scheduler=address)


def test_a_worker_killed_mid_run_changes_no_score(address, tmp_path):
    marker, here = tmp_path / "killed", os.getpid()

    def fill(table):
        if os.getpid() != here and table.isna().sum().sum() > 50:
            try:
                marker.touch(exist_ok=False)
                os.kill(os.getpid(), 9)
            except FileExistsError:
                pass
        return table.ffill().bfill()

    options = {"methods": ["linear", fill], "rates": [0.1, 0.3, 0.15], "runs": 8}
    spread = compare(FIBRE, scheduler=address, **options).runs.drop(
        columns=["seconds", "cpu_seconds"]
    )
    assert marker.exists()
    local = compare(FIBRE, **options).runs.drop(columns=["seconds", "cpu_seconds"])
    pd.testing.assert_frame_equal(spread, local, check_exact=True)


def test_a_task_that_kills_every_worker_is_an_error_and_no_hang(address):
    with open_workers(scheduler=address) as workers, pytest.raises(OSError, match="lost work"):
        list(workers.map(lambda: os._exit(1), [()]))


def test_one_worker_is_enough_to_take_the_work_from_this_process():
    with (
        start_cluster(1, processes=False) as cluster,
        open_workers(scheduler=cluster.scheduler_address) as workers,
    ):
        outcomes = workers.map(lambda: distributed.get_worker().address, [()] * 2)
        assert list(outcomes) == [cluster.workers[0].address] * 2


def test_a_client_is_used_and_left_open(address):
    with distributed.Client(address, set_as_default=False) as client:
        spread = compare(FIBRE, "linear", runs=4, scheduler=client).runs
        assert spread["rmse"].equals(compare(FIBRE, "linear", runs=4).runs["rmse"])
        with open_workers(scheduler=client) as workers, pytest.raises(ZeroDivisionError):
            list(workers.map(divmod, ((1, k) for k in itertools.count())))
        assert client.submit(abs, -1).result() == 1
    with pytest.raises(ValueError, match="an open Dask client"):
        compare(FIBRE, "linear", scheduler=client)


def test_a_scheduler_without_workers_is_refused(monkeypatch):
    wait = distributed.Future.result
    monkeypatch.setattr(distributed.Future, "result", lambda future, timeout: wait(future, 0.2))
    with start_cluster(0) as cluster, pytest.raises(OSError, match="no free worker"):
        compare(FIBRE, "linear", scheduler=cluster.scheduler_address)


def test_an_unreachable_scheduler_fails_before_any_work(tmp_path):
    calls = []
    with socket.socket() as reserved:  # bound but not listening, so no one else can answer
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(OSError, match=f"Cannot reach the scheduler at {address}"):
            compare(FIBRE, [calls.append], scheduler=address, journal=tmp_path / "runs")
    assert not calls
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("address", ["", "tcp://127.0.0.1", "127.0.0.1:port"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(ValueError, match="looks like tcp://host:8786"):
        compare(FIBRE, "linear", scheduler=address)


def test_a_mask_that_the_workers_cannot_import_is_named(address, monkeypatch):
    module = types.ModuleType("only_here")
    exec("def tail(table, rate, rng): return table.rank(pct=True) < rate", vars(module))
    monkeypatch.setitem(sys.modules, "only_here", module)
    with pytest.raises(OSError, match=r"cannot load.*only_here"):
        compare(FIBRE, "linear", patterns=module.tail, runs=2, scheduler=address)


def test_quick_runs_travel_many_to_a_task(monkeypatch):
    sizes = []

    def in_turn(workers, task, calls):
        return (sizes.append(len(call[-1])) or task(*call) for call in calls)

    monkeypatch.setattr(parallel.LocalWorkers, "map", in_turn)
    runs = compare(FIBRE, "linear", runs=200, n_jobs=2).runs
    assert runs["rmse"].equals(compare(FIBRE, "linear", runs=200).runs["rmse"])
    assert (sizes[0], sum(sizes)) == (1, 200)
    assert max(sizes) > 1
