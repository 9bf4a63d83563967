"""The one way to spread work: joblib's processes on this machine, or a Dask cluster."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeAlias

import joblib

from fastimpute.experiments.workers import Outcome, Workers, one_thread
from fastimpute.messages import Message, Option

if TYPE_CHECKING:
    import distributed

Scheduler: TypeAlias = "str | distributed.Client | None"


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
    with one_thread():
        return task(*arguments)


class LocalWorkers:
    """This process, or `jobs` worker processes."""

    share_disk = True

    def __init__(self, jobs: int | None = None) -> None:
        if jobs is not None and (not isinstance(jobs, Integral) or jobs == 0):
            cause = f" must be a number of workers, or -1 for all cores, not {jobs}."
            raise ValueError(Message(Option("n_jobs"), cause))
        self._jobs = jobs
        self.count = int(joblib.effective_n_jobs(jobs))
        self.in_process = self.count == 1

    def share(self, value: Any) -> Any:
        return value

    def map(self, task: Callable[..., Outcome], calls: Iterable[tuple]) -> Iterator[Outcome]:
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
def open_workers(jobs: int | None = None, scheduler: Scheduler = None) -> Iterator[Workers]:
    """Give `jobs` local workers, as joblib counts them, or those of a Dask address or client.

    >>> with open_workers() as workers:
    ...     sorted(workers.map(pow, [(2, 3), (3, 2)]))
    [8, 9]
    """
    local = LocalWorkers(jobs)
    if scheduler is None:
        yield local
        return
    try:
        from fastimpute.experiments.cluster import connect
    except ImportError as error:
        raise ImportError("A scheduler needs Dask: pip install 'fastimpute[dask]'.") from error
    with connect(scheduler) as cluster:
        yield cluster
