"""What local and remote workers share: one interface, and one thread for each task."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeVar

from threadpoolctl import ThreadpoolController

from fastimpute.kernels.threads import one_blas_thread, serial

Outcome = TypeVar("Outcome")


class Workers(Protocol):
    """`count` tasks run at a time. With `share_disk`, they read this machine's kernel cache."""

    count: int
    in_process: bool
    share_disk: bool

    def share(self, value: Any) -> Any:
        """Stand in for a large argument that many calls take. A cluster is sent it once."""

    def map(self, task: Callable[..., Outcome], calls: Iterable[tuple]) -> Iterator[Outcome]:
        """Yield `task(*arguments)` for each of `calls`, as they finish.

        `calls` is read as workers fall free. If a task raises, the others are stopped.
        """


@functools.lru_cache(maxsize=1)
def _openmp(modules_loaded: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so look again only after an import."""
    return ThreadpoolController().select(user_api="openmp")


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Hold our kernels, BLAS and OpenMP to the calling thread."""
    with serial(), one_blas_thread, _openmp(len(sys.modules)).limit(limits=1):
        yield
