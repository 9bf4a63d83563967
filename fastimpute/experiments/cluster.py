"""Workers behind a Dask scheduler, driven through joblib's Dask backend."""

import contextlib
import socket
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import urlsplit

import cloudpickle
import distributed
import joblib

from fastimpute.experiments.fingerprints import code_version
from fastimpute.experiments.parallel import Outcome, Workers, on_one_thread

_CONNECT_SECONDS = 5
_FIRST_WORKER_SECONDS = 30


class _WatchedClient(distributed.Client):
    """Tells of a task that the cluster gave up on, for which joblib would wait for ever."""

    on_loss: Callable[[Any], None] | None = None

    def submit(self, *arguments: Any, **options: Any) -> Any:
        future = super().submit(*arguments, **options)
        if (tell := self.on_loss) is not None:
            future.add_done_callback(lambda done: done.status == "finished" or tell(done))
        return future

    def ncores(self, *arguments: Any, **options: Any) -> Any:
        # joblib would run the tasks on this machine if it counted a single core.
        return {**self.nthreads(*arguments, **options), "spare": 1}


def _unpack_and_call(packed: bytes, *shared: Any) -> Any:
    task, arguments, places = cloudpickle.loads(packed)
    for place, value in zip(places, shared, strict=True):
        arguments[place] = value
    return on_one_thread(task, *arguments)


def _pack(task: Callable[..., Any], call: tuple) -> Any:
    """Pickle a call here, so that a class which the workers lack is an error of that call."""
    places = [k for k, value in enumerate(call) if isinstance(value, distributed.Future)]
    plain = [None if k in places else value for k, value in enumerate(call)]
    packed = cloudpickle.dumps((task, plain, places))
    return joblib.delayed(_unpack_and_call)(packed, *(call[k] for k in places))


class Cluster(Workers):
    share_disk = False

    def __init__(self, client: _WatchedClient) -> None:
        self._client = client
        self.count = sum(client.nthreads().values())
        self.in_process = False

    def share(self, value: Any) -> Any:
        # Unlike scattered data, a task's result outlives the workers that held it.
        future = self._client.submit(cloudpickle.loads, cloudpickle.dumps(value), pure=False)
        if error := future.exception():
            raise OSError(f"The workers cannot load what was sent to them: {error}.") from error
        return future

    def map(self, task: Callable[..., Outcome], calls: Iterable[tuple]) -> Iterator[Outcome]:
        with joblib.parallel_config("dask", client=self._client):
            parallel = joblib.Parallel(-1, return_as="generator_unordered", batch_size=1)
        lost = []

        def give_up(future: Any) -> None:
            lost.append(future.status)
            parallel.timeout = 0

        self._client.on_loss = give_up
        try:
            yield from parallel(_pack(task, call) for call in calls)
        except Exception as error:
            if lost or self._client.status != "running":
                raise OSError(
                    "The cluster lost work: its scheduler stopped, or one task killed several "
                    "workers in turn. See the workers' logs."
                ) from error
            raise
        finally:
            self._client.on_loss = None


def _knock(address: str) -> None:
    """Fail at once on a closed port, where Dask would retry until its time is up."""
    parts = urlsplit(address if "://" in address else f"tcp://{address}")
    try:
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise ValueError(f"A scheduler's address looks like tcp://host:8786, not {address!r}.")
    socket.create_connection((host, port), _CONNECT_SECONDS).close()


def _check_workers(client: distributed.Client, address: str) -> None:
    try:
        # A task, because an adaptive cluster starts workers only when there is work.
        client.submit(int, pure=False).result(_FIRST_WORKER_SECONDS)
    except TimeoutError:
        raise OSError(f"The scheduler at {address} has no free worker. Start one.") from None
    for worker, version in client.run(_version_here()).items():
        if version != code_version():
            raise OSError(
                f"Worker {worker} has {version}, but this machine has {code_version()}. "
                "Install the same versions on both."
            )


def _version_here() -> Callable[[], str]:
    def version() -> str:  # local, so that it travels by value to a worker without the package
        try:
            from fastimpute.experiments.fingerprints import code_version
        except ImportError:
            return "no fastimpute"
        return code_version()

    return version


@contextlib.contextmanager
def connect(address: str) -> Iterator[Cluster]:
    try:
        _knock(address)
        client = _WatchedClient(address, timeout=2 * _CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        cause = error.strerror or error
        raise OSError(f"Cannot reach the scheduler at {address}: {cause}.") from error
    with contextlib.closing(client):
        _check_workers(client, address)
        yield Cluster(client)
