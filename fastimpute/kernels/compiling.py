"""Compile on the other cores. numba compiles one kernel at a time, so that takes other processes.

`signatures.json` lists the kernels that each job needs, in the order of their first use. The job
compiles from the start of its list as it runs, helpers from the end, and they meet in the cache.

Tell a caller when kernels are being compiled, so that it can explain the wait.
"""

import contextlib
import json
import os
import pkgutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import event
from numba.extending import is_jitted

from fastimpute.kernels.cache import files_of
from fastimpute.kernels.threads import thread_count

SIGNATURES = Path(__file__).with_name("signatures.json")
_MOST_HELPERS = 7  # each takes 200 MB, and a second to start


def described(kind: Any) -> Any:
    """A numba type as JSON."""
    if isinstance(kind, types.Array):
        return f"{kind.dtype} {kind.ndim} {kind.layout}" + " readonly" * (not kind.mutable)
    if hasattr(kind, "instance_class"):
        named = kind.instance_class
        return {f"{named.__module__}:{named.__qualname__}": [described(part) for part in kind]}
    if isinstance(kind, types.Tuple | types.UniTuple):
        return [described(part) for part in kind.types]
    return "generator" if isinstance(kind, types.NumPyRandomGeneratorType) else str(kind)


def type_of(description: Any) -> Any:
    """The inverse of `described`."""
    if isinstance(description, dict):
        ((path, parts),) = description.items()
        return types.BaseTuple.from_types(list(map(type_of, parts)), pkgutil.resolve_name(path))
    if isinstance(description, list):
        return types.BaseTuple.from_types(list(map(type_of, description)))
    if description == "generator":
        return numba.typeof(np.random.default_rng())
    if description.startswith("Literal[int]"):  # a constant that one kernel gives another
        return types.literal(int(description.removeprefix("Literal[int]").strip("()")))
    name, *array = description.split()
    element = types.boolean if name == "bool" else getattr(types, name)
    return types.Array(element, int(array[0]), array[1], len(array) > 2) if array else element


def _listed(job: str | None) -> list[tuple[str, list[str], list[Any]]]:
    """Each kernel's name, jobs and arguments, the last to be needed first."""
    listed = json.loads(SIGNATURES.read_text("utf-8"))
    return [entry for entry in reversed(listed) if job is None or job in entry[1]]


def kernel_named(name: str) -> Any:
    return pkgutil.resolve_name(f"fastimpute.kernels.{name}")


def _awaits_compiling(name: str) -> bool:
    try:
        kernel = kernel_named(name)
    except (ImportError, AttributeError):  # a developer has yet to write the list again
        return False
    return is_jitted(kernel) and bool(kernel.stats.cache_path) and not files_of(kernel)


@contextlib.contextmanager
def compile_ahead(job: str | None, n_jobs: int | None = None) -> Iterator[None]:
    """While the block runs, other processes compile for `job`: a method, or None for everything.

    Nothing starts if that is already cached. Only for a process of our own, never a host's.
    """
    listed = _listed(job)
    count = min(thread_count(n_jobs) - 1, _MOST_HELPERS, len(listed) // 4)
    if count and job is not None:
        least_shared = min(listed, key=lambda entry: len(entry[1]))[0]
        count *= _awaits_compiling(least_shared)
    command = [sys.executable, "-P", "-m", __name__, job or "", str(count)]
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    silent: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    with contextlib.ExitStack() as helpers:
        for k in range(count):
            helper = subprocess.Popen([*command, str(k)], env=settings, **silent)
            helpers.enter_context(helper)
            helpers.callback(helper.kill)
        yield


def _help(job: str, helpers: str, place: str) -> None:
    for name, _, arguments in _listed(job or None)[int(place) :: int(helpers)]:
        kernel_named(name).compile(tuple(map(type_of, arguments)))


if __name__ == "__main__":
    import gc

    gc.disable()
    _help(*sys.argv[1:])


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
