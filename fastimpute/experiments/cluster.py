"""Workers behind a Dask scheduler, driven through its futures."""

import contextlib
import itertools
import socket
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any
from urllib.parse import urlsplit

import cloudpickle
import distributed

from fastimpute.experiments.fingerprints import code_version
from fastimpute.experiments.workers import Outcome, one_thread
from fastimpute.messages import Message, Option

_CONNECT_SECONDS = 5
_FIRST_WORKER_SECONDS = 30
# Tasks in flight for each thread: one runs, and the rest make an adaptive cluster grow.
_TASKS_A_THREAD = 3


def _unpack_and_call(packed: bytes, *shared: Any) -> Any:
    task, arguments, places = cloudpickle.loads(packed)
    for place, value in zip(places, shared, strict=True):
        arguments[place] = value
    with one_thread():
        return task(*arguments)


class Cluster:
    in_process = share_disk = False

    def __init__(self, client: distributed.Client) -> None:
        self.client = client
        self.count = sum(client.nthreads().values())

    def share(self, value: Any) -> Any:
        # Unlike scattered data, a task's result outlives the workers that held it.
        future = self.client.submit(cloudpickle.loads, cloudpickle.dumps(value), pure=False)
        if error := future.exception():
            raise OSError(f"The workers cannot load what was sent to them: {error}.") from error
        return future

    def _submit(self, task: Callable[..., Any], call: tuple) -> distributed.Future:
        """Pickle a call here, so that a class which the workers lack is an error of that call."""
        places = [k for k, value in enumerate(call) if isinstance(value, distributed.Future)]
        plain = [None if k in places else value for k, value in enumerate(call)]
        packed = cloudpickle.dumps((task, plain, places))
        return self.client.submit(_unpack_and_call, packed, *(call[k] for k in places), pure=False)

    def map(self, task: Callable[..., Outcome], calls: Iterable[tuple]) -> Iterator[Outcome]:
        calls, finished = iter(calls), distributed.as_completed(loop=self.client.loop)
        running: set[distributed.Future] = set()

        def top_up() -> None:
            self.count = sum(self.client.nthreads().values())  # workers come and go
            room = _TASKS_A_THREAD * max(self.count, 1) - len(running)
            for call in itertools.islice(calls, max(room, 0)):
                running.add(future := self._submit(task, call))
                finished.add(future)

        try:
            top_up()
            for batch in finished.batches():
                running.difference_update(batch)
                yield from (future.result() for future in batch)
                top_up()
        except Exception as error:
            lost = isinstance(error, distributed.KilledWorker | CancelledError)
            if lost or self.client.status != "running":
                raise OSError(
                    "The cluster lost work: its scheduler stopped, or one task killed several "
                    "workers in turn. See the workers' logs."
                ) from error
            raise
        finally:
            for future in running:  # the scheduler drops a task that no client wants
                future.release()


def _open_client(address: str) -> distributed.Client:
    parts = urlsplit(address if "://" in address else f"tcp://{address}")
    try:
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise ValueError(f"A scheduler's address looks like tcp://host:8786, not {address!r}.")
    try:
        # Fail at once on a closed port, where Dask would retry until its time is up.
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
        return distributed.Client(address, timeout=2 * _CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        cause = error.strerror or error
        raise OSError(f"Cannot reach the scheduler at {address}: {cause}.") from error


def _check_workers(client: distributed.Client) -> None:
    def version() -> str:  # local, so that it travels by value to a worker without the package
        try:
            from fastimpute.experiments.fingerprints import code_version
        except ImportError:
            return "no fastimpute"
        return code_version()

    try:
        # A task, because an adaptive cluster starts workers only when there is work.
        client.submit(int, pure=False).result(_FIRST_WORKER_SECONDS)
    except TimeoutError:
        raise OSError("The scheduler has no free worker. Start one.") from None
    for worker, theirs in client.run(version).items():
        if theirs != code_version():
            raise OSError(
                f"Worker {worker} has {theirs}, but this machine has {code_version()}. "
                "Install the same versions on both."
            )


@contextlib.contextmanager
def connect(scheduler: "str | distributed.Client") -> Iterator[Cluster]:
    """Use the workers behind an address, or behind the caller's client, which stays open."""
    with contextlib.ExitStack() as stack:
        client = scheduler
        if isinstance(client, str):
            client = stack.enter_context(contextlib.closing(_open_client(client)))
        if not isinstance(client, distributed.Client) or client.status != "running":
            cause = " must be an address, or an open Dask client such as cluster.get_client()."
            raise ValueError(Message(Option("scheduler"), cause))
        _check_workers(client)
        yield Cluster(client)
