"""Compile kernels ahead of their use in other processes, since numba compiles one at a time.

`signatures.json` lists the kernels that each job needs, in the order of their first use. The job
compiles from the start of its list as it runs, the workers from the end, and they share the cache.
"""

import contextlib
import gc
import json
import os
import pkgutil
import subprocess
import sys
from collections.abc import Iterator
from importlib import resources
from typing import Any

from numba.extending import is_jitted

from fastimpute.kernels.numba_internals import cache_folders, compile_for, is_on_disk
from fastimpute.kernels.threads import thread_count

SIGNATURES = resources.files("fastimpute.kernels") / "signatures.json"
_MOST_WORKERS = 7  # each takes 200 MB, and a second to start


def _listed(job: str | None) -> list[tuple[str, list[str], list[Any]]]:
    """Each kernel's name, jobs and arguments, the last to be needed first."""
    listed = json.loads(SIGNATURES.read_text("utf-8"))
    return [entry for entry in reversed(listed) if job is None or job in entry[1]]


def kernel_named(name: str) -> Any:
    return pkgutil.resolve_name(f"fastimpute.kernels.{name}")


def _awaits_compiling(name: str, arguments: list[Any]) -> bool:
    try:
        kernel = kernel_named(name)
        return is_jitted(kernel) and not is_on_disk(kernel, arguments)
    except (ImportError, AttributeError):  # a developer has yet to write the list again
        return False


@contextlib.contextmanager
def compile_ahead(job: str | None, n_jobs: int | None = None) -> Iterator[None]:
    """While the block runs, other processes compile for `job`: a method, or None for everything.

    Nothing starts if the job is already cached. Call it from the command line only: a program that
    embeds the package does not expect child processes.
    """
    listed = _listed(job)
    count = min(thread_count(n_jobs) - 1, _MOST_WORKERS, len(listed) // 4)
    if cache_folders()[1] is None:
        count = 0
    if count and job is not None:
        name, _, arguments = min(listed, key=lambda entry: len(entry[1]))  # the least shared
        count *= _awaits_compiling(name, arguments)
    command = [sys.executable, "-P", "-m", __name__, job or "", str(count)]
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    silent: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    with contextlib.ExitStack() as workers:
        for k in range(count):
            worker = subprocess.Popen([*command, str(k)], env=settings, **silent)
            workers.enter_context(worker)
            workers.callback(worker.kill)
        yield


def _compile_share(job: str, workers: str, place: str) -> None:
    for name, _, arguments in _listed(job or None)[int(place) :: int(workers)]:
        compile_for(kernel_named(name), arguments)


if __name__ == "__main__":
    gc.disable()
    _compile_share(*sys.argv[1:])
