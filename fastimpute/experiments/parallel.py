"""The one way to spread work: joblib's processes on this machine, or its Dask backend."""

import contextlib
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from numbers import Integral
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from fastimpute.kernels.threads import one_blas_thread, serial

Outcome = TypeVar("Outcome")


@functools.lru_cache(maxsize=1)
def _openmp(modules_loaded: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so look again only after an import."""
    return ThreadpoolController().select(user_api="openmp")


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Hold our kernels, BLAS and OpenMP to the calling thread."""
    with serial(), one_blas_thread, _openmp(len(sys.modules)).limit(limits=1):
        yield


def on_one_thread(task: Callable[..., Outcome], *arguments: Any) -> Outcome:
    with one_thread():
        return task(*arguments)


@functools.cache
def _end_with(parent: int) -> None:
    """A worker whose parent was killed would linger for minutes, holding its pipes open."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.getppid() == parent:  # not so under a backend of threads or other machines
        threading.Thread(target=watch, daemon=True).start()


def _in_worker(parent: int, task: Callable[..., Outcome], *arguments: Any) -> Outcome:
    _end_with(parent)
    return on_one_thread(task, *arguments)


class Workers:
    """This process, or `jobs` worker processes. A worker process uses one thread."""

    share_disk = True

    def __init__(self, jobs: int | None = None) -> None:
        if jobs is not None and (not isinstance(jobs, Integral) or jobs == 0):
            raise ValueError(f"jobs must be a number of workers, or -1 for all cores, not {jobs}.")
        self._jobs = jobs
        self.count = int(joblib.effective_n_jobs(jobs))
        self.in_process = self.count == 1

    def share(self, value: Any) -> Any:
        """Stand in for a large argument that many calls take. A cluster is sent it once."""
        return value

    def map(self, task: Callable[..., Outcome], calls: Iterable[tuple]) -> Iterator[Outcome]:
        """Yield `task(*arguments)` for each of `calls`, as they finish.

        `calls` is read as workers fall free. If a task raises, the others are stopped.
        """
        if self.in_process:
            yield from (task(*arguments) for arguments in calls)
            return
        parallel = joblib.Parallel(self._jobs, return_as="generator_unordered", batch_size=1)
        parent = os.getpid()
        try:
            yield from parallel(joblib.delayed(_in_worker)(parent, task, *call) for call in calls)
        except BrokenExecutor as error:
            raise OSError(
                "A worker process died or could not load its work. If memory ran out, use fewer "
                "jobs; one job shows any other cause."
            ) from error


@contextlib.contextmanager
def open_workers(jobs: int | None = None, scheduler: str | None = None) -> Iterator[Workers]:
    """Give `jobs` local workers, as joblib counts them, or those of a Dask `scheduler`.

    >>> with open_workers() as workers:
    ...     sorted(workers.map(pow, [(2, 3), (3, 2)]))
    [8, 9]
    """
    local = Workers(jobs)
    if scheduler is None:
        yield local
        return
    try:
        from fastimpute.experiments.cluster import connect
    except ImportError as error:
        raise ImportError("A scheduler needs Dask: pip install 'fastimpute[dask]'.") from error
    with connect(scheduler) as cluster:
        yield cluster
