"""Tell a caller when kernels are being compiled, so that it can explain the wait."""

import contextlib
from collections.abc import Callable, Iterator

import numba
from numba.core import event


class _Listener(event.Listener):
    def __init__(self, tell: Callable[[bool], None]) -> None:
        self._tell = tell
        self._depth = 0  # a kernel's helpers compile inside it

    def on_start(self, event: event.Event) -> None:
        self._depth += 1
        self._tell(True)

    def on_end(self, event: event.Event) -> None:
        self._depth -= 1
        self._tell(self._depth > 0)


@contextlib.contextmanager
def watch_compiling(tell: Callable[[bool], None]) -> Iterator[None]:
    """Call `tell(True)` when a compile starts and `tell(False)` when it ends.

    Loading a kernel from the disk cache is no compile.
    """
    with event.install_listener("numba:compile", _Listener(tell)):
        yield


def is_cached() -> bool:
    """Whether compiled kernels can be kept on disk."""
    try:
        numba.njit(cache=True)(is_cached)
    except RuntimeError:
        return False
    return True
