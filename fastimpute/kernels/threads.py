"""Threads for serial GIL-free kernels. A pool lives for one call, so forks and hosts are safe."""

import contextlib
import ctypes
import functools
import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.machinery import PathFinder
from numbers import Integral
from typing import Any, Self, TypeVar

import joblib
import scipy
from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

from fastimpute.lazy import VARIABLES_AT_IMPORT

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_Counts = list[tuple[LibController, int]]

_BLOCK_CELLS = 2**18
_DASK_VARIABLE = "MALLOC_TRIM_THRESHOLD_"  # a user who only caps threads does not set it
_OPENMP_OPENBLAS = ("openblas", "openmp")


class _Settings(threading.local):
    def __init__(self) -> None:
        self.serial = False
        self.n_jobs: int | None = None
        self.pool: ThreadPool | None = None
        self.blas_before: list[_Counts] = []


_local = _Settings()


@functools.cache
def _cores() -> int:
    return int(joblib.cpu_count())


def _cap_left_by_dask() -> bool:
    """A local cluster sets its workers' variables in the calling process, and leaves them there."""
    if "OMP_NUM_THREADS" in VARIABLES_AT_IMPORT:
        return False
    return "distributed" in sys.modules and _DASK_VARIABLE in os.environ


def thread_count(n_jobs: int | None = None) -> int:
    """Threads to use: `n_jobs` as in joblib, or for None every core the thread caps allow."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be a non-zero whole number or None, not {n_jobs!r}.")
    if _local.serial:
        return 1
    if (n_jobs := n_jobs or _local.n_jobs) is not None:
        return n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)
    caps = [os.environ.get(name, "") for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS")]
    if caps[1] == "1" and _cap_left_by_dask():
        caps.pop()
    return max(1, min([_cores(), *(int(cap) for cap in caps if cap.isdigit())]))


@contextlib.contextmanager
def serial() -> Iterator[None]:
    """Keep all kernels called from this thread on this thread."""
    before = _local.serial
    _local.serial = True
    try:
        yield
    finally:
        _local.serial = before


class ThreadPool:
    """The calling thread and others, which start when first needed and end with the `with`.

    Keep one for many short rounds of tasks, where starting new threads would cost a tenth.
    """

    def __init__(self, n_jobs: int | None) -> None:
        self.size = thread_count(n_jobs)
        self.others = ThreadPoolExecutor(max(self.size - 1, 1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.others.shutdown()

    def run(self, task: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
        """One round of `run_tasks`. Of several errors, it raises that of the earliest item."""
        waiting = enumerate(items)
        outcomes: dict[int, Outcome] = {}
        errors: dict[int, Exception] = {}
        blas = one_blas_thread if _local.blas_before else contextlib.nullcontext()

        def work() -> None:
            try:
                with serial(), blas:
                    for place, item in waiting:
                        outcomes[place] = task(item)
            except Exception as error:
                errors[place] = error
            finally:
                deque(waiting, maxlen=0)  # after an error or Ctrl-C, nobody starts another task

        others = [self.others.submit(work) for _ in range(min(self.size, len(items)) - 1)]
        work()
        for other in others:
            if not other.cancel():  # it has not started if its thread is busy with another job
                other.result()
        if errors:
            raise errors[min(errors)]
        return [outcomes[place] for place in range(len(items))]


def run_tasks(
    task: Callable[[Item], Outcome], items: Iterable[Item], n_jobs: int | None = None
) -> list[Outcome]:
    """Apply `task` to each item and return the outcomes in order. Nested calls run serially.

    Split work by size, never by thread count, so that sums do not depend on `n_jobs`.
    Keep a task under a second: Ctrl-C waits for those that are running.
    """
    items = list(items)
    threads = min(thread_count(n_jobs), len(items)) if len(items) > 1 else 1
    if threads <= 1:
        return [task(item) for item in items]
    if _local.pool is not None:
        return _local.pool.run(task, items)
    with ThreadPool(threads) as pool:
        return pool.run(task, items)


def run_jobs(jobs: Sequence[Callable[[], Any]], n_jobs: int | None) -> list[Any]:
    """Run long jobs side by side. A thread with no job takes on the tasks of the others."""
    threads = thread_count(n_jobs)
    if threads == 1 or _local.pool is not None:
        return [job() for job in jobs]

    def run(job: Callable[[], Any]) -> Any:
        _local.pool, _local.n_jobs = pool, threads
        with one_blas_thread:
            return job()

    with ThreadPool(threads + 1) as pool:  # this thread only waits
        try:
            return [started.result() for started in [pool.others.submit(run, job) for job in jobs]]
        finally:
            pool.others.shutdown(wait=False)  # after an error or Ctrl-C, their next round fails


def chunks(size: int, step: int) -> list[slice]:
    """Cut `range(size)` into slices of `step`."""
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def over_rows(task: Callable[[slice], Outcome], shape: tuple[int, ...]) -> list[Outcome]:
    """Apply `task` to blocks of an array's rows that fit the cache. A small array is one block."""
    rows, cells = shape[0], max(math.prod(shape), 1)
    if cells <= 4 * _BLOCK_CELLS:
        return [task(slice(0, rows))]
    return run_tasks(task, chunks(rows, max(_BLOCK_CELLS * rows // cells, 1)))


def _hold_to_one(libraries: list[LibController]) -> _Counts:
    """Give each library one thread. Returns the counts that changed."""
    counts = [(library, n) for library in libraries if (n := library.get_num_threads()) != 1]
    _set_counts([(library, 1) for library, _ in counts])
    return counts


def _set_counts(counts: _Counts) -> None:
    for library, count in counts:
        library.set_num_threads(count)
    if counts:
        # threadpoolctl would ignore other threads from now on, and the last to leave may be one.
        OpenBLASController.clear_controlling_thread()


class _OneBlasThread:
    """Holds BLAS to one thread while any of our calls runs, and restores it after the last.

    BLAS threads would compete with ours, and make sums depend on their number.
    """

    def __init__(self) -> None:
        self._users = 0
        self._lock = threading.Lock()
        self._before: _Counts = []

    @functools.cached_property
    def _libraries(self) -> tuple[list[LibController], list[LibController]]:
        """Those with one limit for the process, and those with a limit for each thread."""
        # SciPy's BLAS must be loaded to be found. Importing scipy.linalg takes ten times as long.
        module = PathFinder.find_spec("cython_blas", [os.path.join(scipy.__path__[0], "linalg")])
        assert module is not None
        ctypes.CDLL(module.origin)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_parent_threads)
        found = ThreadpoolController().select(user_api="blas").lib_controllers
        by_thread = [
            library
            for library in found
            if library.internal_api == "mkl"
            or (library.internal_api, library.info().get("threading_layer")) == _OPENMP_OPENBLAS
        ]
        return [library for library in found if library not in by_thread], by_thread

    def _forget_parent_threads(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            by_process, by_thread = self._libraries
            if self._users == 0:
                self._before = _hold_to_one(by_process)
            self._users += 1
        _local.blas_before.append(_hold_to_one(by_thread) if by_thread else [])

    def __exit__(self, *error: object) -> None:
        _set_counts(_local.blas_before.pop())
        with self._lock:
            self._users -= 1
            if self._users == 0:
                _set_counts(self._before)


one_blas_thread = _OneBlasThread()


class ThreadLimits:
    """Within `with`, BLAS has one thread, and `n_jobs` stands for None in this thread."""

    def __init__(self, n_jobs: int | None) -> None:
        if n_jobs is not None:
            thread_count(n_jobs)  # refuses a bad value
        self._n_jobs = n_jobs

    def __enter__(self) -> None:
        one_blas_thread.__enter__()
        self._before = _local.n_jobs
        _local.n_jobs = self._n_jobs or self._before

    def __exit__(self, *error: object) -> None:
        _local.n_jobs = self._before
        one_blas_thread.__exit__()
