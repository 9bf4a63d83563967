"""The compiler flags of all kernels, and the array layout that they expect."""

import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fastimpute.kernels.numba_internals import NO_C_ENTRY, NO_PYTHON_ENTRY, keep_on_disk

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Function = TypeVar("Function", bound=Callable[..., Any])
# A literal argument would compile its callee once more, so kernels pass integer(0) for 0.
integer = cast(Callable[[int], int], np.int64)

_SHARED = {"nogil": True, "error_model": "numpy", **NO_C_ENTRY}
# Full fastmath would make every NaN test false. These flags keep NaN and still vectorise sums.
_REORDERING = ("reassoc", "contract", "nsz", "arcp")
_AS_WRITTEN = ("contract",)
BOUNDS_CHECKED = os.environ.get("NUMBA_BOUNDSCHECK", "0") != "0"
_FLAGS = repr((_SHARED, _REORDERING, _AS_WRITTEN)) + "checked" * BOUNDS_CHECKED


def _options(exact: bool) -> dict[str, Any]:
    return {**_SHARED, "fastmath": set(_AS_WRITTEN if exact else _REORDERING)}


def kernel(*, exact: bool = False) -> Callable[[Function], Function]:
    """Compile a serial, GIL-free entry point on first call, and cache it on disk.

    `exact` forbids reassociation. Call a kernel with one set of types only (see `as_array`):
    each other layout compiles again.
    """
    compiler: Any = numba.njit(**_options(exact))
    return lambda function: keep_on_disk(compiler(function), _FLAGS)


def helper(*, exact: bool = False, inline: bool = False) -> Callable[[Function], Function]:
    """Compile a function that only kernels call. It is cached as part of its callers."""
    options: dict[str, Any] = _options(exact) | NO_PYTHON_ENTRY
    decorate = numba.njit(forceinline=inline, **options)
    return cast(Callable[[Function], Function], decorate)


def as_array(values: ArrayLike, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Give a kernel the one layout it is compiled for: C-ordered, aligned and writable."""
    array = np.asarray(values, dtype, order="C")
    return array if array.flags.writeable and array.flags.aligned else array.copy()
