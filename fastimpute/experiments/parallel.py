"""Spread work over joblib's processes on this machine, or over a Dask cluster.

Both kinds of `Workers` run each task on one thread. With `share_disk`, they read this machine's
kernel cache. Dask is optional, so it is imported where it is used.
"""

import contextlib
import functools
import itertools
import os
import pkgutil
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from fastimpute.experiments.journal import code_version
from fastimpute.kernels.threads import one_blas_thread, serial
from fastimpute.messages import Message, Option

if TYPE_CHECKING:
    import distributed

_CONNECT_SECONDS = 5
_FIRST_WORKER_SECONDS = 30
# Tasks in flight for each thread: one runs, and the rest make an adaptive cluster grow.
_TASKS_A_THREAD = 3

T = TypeVar("T")
Scheduler: TypeAlias = "str | distributed.Client | None"


@functools.lru_cache(maxsize=1)
def _openmp(modules_loaded: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so look again only after an import."""
    return ThreadpoolController().select(user_api="openmp")


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Hold our kernels, BLAS and OpenMP to the calling thread."""
    with serial(), one_blas_thread, _openmp(len(sys.modules)).limit(limits=1):
        yield


@functools.cache
def _end_with(parent: int | None) -> None:
    """Exit when the parent dies. Otherwise a worker lingers for minutes, holding its pipes open."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.getppid() == parent:  # not so under a backend of threads or other machines
        threading.Thread(target=watch, daemon=True).start()


def _in_worker(parent: int | None, task: Callable[..., T], *arguments: Any) -> T:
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
        self.in_process = joblib.effective_n_jobs(jobs) == 1

    def share(self, value: Any) -> Any:
        """A stand-in for a large argument that many calls take. A cluster is sent it once."""
        return value

    def map(self, task: Callable[..., T], calls: Iterable[tuple]) -> Iterator[T]:
        """Yield `task(*arguments)` for each of `calls` as it finishes. One error stops them all."""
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


class Cluster:
    """The workers behind a Dask scheduler, with the interface of `LocalWorkers`."""

    in_process = share_disk = False

    def __init__(self, client: "distributed.Client") -> None:
        self.client = client

    def share(self, value: Any) -> Any:
        import cloudpickle

        # Unlike scattered data, a task's result outlives the workers that held it.
        future = self.client.submit(cloudpickle.loads, cloudpickle.dumps(value), pure=False)
        if error := future.exception():
            raise OSError(f"The workers cannot load what was sent to them: {error}.") from error
        return future

    def map(self, task: Callable[..., T], calls: Iterable[tuple]) -> Iterator[T]:
        import distributed

        calls = iter(calls)
        running = distributed.as_completed(loop=self.client.loop)
        try:
            while True:
                threads = sum(self.client.nthreads().values())  # workers come and go
                room = _TASKS_A_THREAD * max(threads, 1) - running.count()
                for call in itertools.islice(calls, max(room, 0)):
                    running.add(self.client.submit(_in_worker, None, task, *call, pure=False))
                if running.is_empty():
                    return
                yield from (future.result() for future in running.next_batch())
        except Exception as error:
            lost = isinstance(error, distributed.KilledWorker | CancelledError)
            if lost or self.client.status != "running":
                raise OSError(
                    "The cluster lost work: its scheduler stopped, or one task killed several "
                    "workers in turn. See the workers' logs."
                ) from error
            raise
        finally:
            running.clear()  # the scheduler drops a task that no client holds


def _open_client(address: str) -> "distributed.Client":
    import distributed

    if not re.fullmatch(r".+:\d+/?", address):
        raise ValueError(f"A scheduler's address looks like tcp://host:8786, not {address!r}.")
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        cause = error.__cause__ or error
        raise OSError(f"Cannot reach the scheduler at {address}: {cause}.") from error


def _check_workers(client: "distributed.Client") -> None:
    def version() -> str:  # local, so that it travels by value to a worker without the package
        try:
            return str(pkgutil.resolve_name("fastimpute.experiments.journal:code_version")())
        except ImportError:
            return "no fastimpute"

    try:
        # A task, because an adaptive cluster starts workers only when there is work.
        client.submit(int, pure=False).result(_FIRST_WORKER_SECONDS)
    except TimeoutError:
        raise OSError("The scheduler has no free worker. Start one.") from None
    for worker, installed in client.run(version).items():
        if installed != code_version():
            raise OSError(
                f"Worker {worker} has {installed}, but this machine has {code_version()}. "
                "Install the same versions on both."
            )


@contextlib.contextmanager
def connect(scheduler: "str | distributed.Client") -> Iterator[Cluster]:
    """Use the workers behind an address, or behind the caller's client, which stays open."""
    try:
        import distributed
    except ImportError as error:
        raise ImportError("A scheduler needs Dask: pip install 'fastimpute[dask]'.") from error

    with contextlib.ExitStack() as stack:
        client = scheduler
        if isinstance(client, str):
            client = stack.enter_context(contextlib.closing(_open_client(client)))
        if not isinstance(client, distributed.Client) or client.status != "running":
            cause = " must be an address, or an open Dask client such as cluster.get_client()."
            raise ValueError(Message(Option("scheduler"), cause))
        _check_workers(client)
        yield Cluster(client)


Workers = LocalWorkers | Cluster


def open_workers(
    jobs: int | None = None, scheduler: Scheduler = None
) -> contextlib.AbstractContextManager[Workers]:
    """Give `jobs` local workers, as joblib counts them, or those of a Dask address or client.

    >>> with open_workers() as workers:
    ...     sorted(workers.map(pow, [(2, 3), (3, 2)]))
    [8, 9]
    """
    local = LocalWorkers(jobs)
    return contextlib.nullcontext(local) if scheduler is None else connect(scheduler)
