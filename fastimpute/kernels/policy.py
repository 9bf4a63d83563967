"""The one compile policy: every flag, the disk cache, and the array layout kernels expect."""

import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would make every NaN test false. These flags keep NaN and still vectorise sums.
_REORDERING = {"reassoc", "contract", "nsz", "arcp"}
_AS_WRITTEN = {"contract"}
_SIBLING_IMPORT = re.compile(r"^from fastimpute\.kernels\.([\w.]+) import", re.MULTILINE)


@functools.cache
def _source_digest(module: str) -> str:
    """Hash a kernel module with every kernel module it imports, this one included."""
    source = (
        Path(__file__).parent.joinpath(*module.split(".")).with_suffix(".py").read_text("utf-8")
    )
    siblings = "".join(map(_source_digest, _SIBLING_IMPORT.findall(source)))
    return hashlib.sha256((source + siblings).encode()).hexdigest()[:12]


def _options(exact: bool) -> dict[str, Any]:
    return {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": _AS_WRITTEN if exact else _REORDERING,
    }


def kernel(*, exact: bool = False) -> Callable[[Function], Function]:
    """Compile a serial, GIL-free entry point on first call, and cache it on disk.

    `exact` forbids reassociation. Call a kernel with one set of types only (see `as_array`):
    each other layout compiles again, and the cache has no lock for a second signature.
    """

    def decorate(function: Function) -> Function:
        # numba names cache files after the function, and watches only the function's own file.
        function.__qualname__ += "_" + _source_digest(function.__module__.split(".", 2)[2])
        try:
            return cast(Function, numba.njit(cache=True, **_options(exact))(function))
        except RuntimeError:  # no writable cache folder
            return cast(Function, numba.njit(**_options(exact))(function))

    return decorate


def helper(*, exact: bool = False, inline: bool = False) -> Callable[[Function], Function]:
    """Compile a function that only kernels call. It is cached as part of its callers."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    options |= _options(exact)
    decorate = numba.njit(forceinline=inline, **options)
    return cast(Callable[[Function], Function], decorate)


def as_array(values: ArrayLike, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Give a kernel the one layout it is compiled for: C-ordered, aligned and writable."""
    array = np.asarray(values, dtype, order="C")
    return array if array.flags.writeable and array.flags.aligned else array.copy()
