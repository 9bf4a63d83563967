"""`fastimpute warmup`."""

import time

from fastimpute.cli.progress import progress, say


def warmup() -> None:
    """Compile every kernel into the disk cache, so that no later run waits for it.

    \b
    In a container image, after installing:
      ENV NUMBA_CACHE_DIR=/var/cache/fastimpute
      RUN fastimpute warmup
    """
    start = time.perf_counter()
    with progress("Warming up") as update:
        from fastimpute.kernels.compiling import is_cached
        from fastimpute.warming import warm_up

        if not is_cached():
            raise OSError("No cache folder is writable. Set NUMBA_CACHE_DIR to one that is.")

        warm_up(update.tell)
    say([f"All kernels are compiled and cached ({time.perf_counter() - start:.0f} s)."])
